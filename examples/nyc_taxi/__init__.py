"""Example: next-hour taxi pickups in each zone of New York. Each stage is a make target."""
