"""A run's portable record: saving it, moving it, and starting new runs from it."""
