"""One file for each provider, which defines its `PROVIDER` record. `models/registry.py` lists them.

Reading the settings imports all of these files, so each imports its adapter only when a model is first used.
"""
