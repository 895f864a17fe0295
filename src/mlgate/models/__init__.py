"""Model versions: resolving their inputs, running them in workers, and parsing their output."""
