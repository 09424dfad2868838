"""The store of runs and their events."""
