"""The checks, which are pure functions of a `CheckContext`. Start at `verdict.run_checks`."""
