"""The ways to start a guest."""
