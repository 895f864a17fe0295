"""Renderers of a `Report`. They compute no scores, and escape all user-provided text."""
