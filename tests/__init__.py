"""The tests are a package because some libraries install a top-level `tests` package."""
