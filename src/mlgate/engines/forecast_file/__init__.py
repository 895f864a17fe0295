"""The engine for `mlgate score`, whose labels and forecasts both come from one table."""
