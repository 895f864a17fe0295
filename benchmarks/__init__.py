"""Benchmarks of mlgate and its alternatives. See docs/performance.md."""
