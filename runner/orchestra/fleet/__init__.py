"""Runs on many machines: Temporal queues them, and a Git remote carries their code and records."""
