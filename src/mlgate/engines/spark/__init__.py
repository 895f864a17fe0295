"""The engine for a Spark cluster. Only aggregates are collected on the driver."""
