"""Worker processes. The registry client and each model run in a separate one."""
