"""A run's portable record in Git: saving, validating, sending and receiving it."""
