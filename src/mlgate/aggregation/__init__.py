"""Reduction of a batch of complete series to small aggregates that merge in any order."""
