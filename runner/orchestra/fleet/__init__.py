"""The client of a fleet: sends runs to workers through Temporal, and keeps a copy of each."""
