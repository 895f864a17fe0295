"""A seeded generator of projects on public data, with simulated events and faults.

`sources` loads the data, `events` adds what happens to real teams, `project` trains the models and
draws a policy, and `faults` breaks the test. `benchmarks.guards` runs the gate on them.
"""
