"""Clones in sandboxes: their setup, snapshots and checkpoints."""
