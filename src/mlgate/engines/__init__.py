"""Engines, which run a scoring job over every batch: locally, on Spark, or on a forecast file."""
