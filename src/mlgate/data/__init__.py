"""Reading the label table, inferring its calendar, and splitting it by time."""
