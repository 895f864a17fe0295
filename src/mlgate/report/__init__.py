"""`Report`, its construction from an evaluation result, and its renderers."""
