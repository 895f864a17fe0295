"""`mlgate init`, which writes an initial configuration for an existing project."""
