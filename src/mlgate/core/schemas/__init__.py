"""The schema of a `Report` and of `report.json`. Users archive those files, so only add fields."""
