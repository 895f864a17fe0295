"""The code that runs in a model's worker.

It may run in another Python (3.9 or later), with other versions of every library and without
mlgate installed. So it imports only the few mlgate modules that have no further dependencies, and
exchanges only built-in values and serialized Arrow tables with the parent.
"""
