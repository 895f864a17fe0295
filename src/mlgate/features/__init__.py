"""Everything that uses Feast: its registry, its offline stores and the point-in-time join."""
