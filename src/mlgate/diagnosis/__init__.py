"""Diagnosis of a model's errors from the row sample and the aggregates.

The entry point is `causes.try_diagnose`.
"""
