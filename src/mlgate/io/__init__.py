"""Reading users' tables into Arrow, across file formats and locale conventions."""
