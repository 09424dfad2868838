"""Reads what a project's CI files, task runners and files for agents say about testing it. Nothing is run."""
