"""`evaluation.run_evaluation`, and the commands that call it with a model version and a window."""
