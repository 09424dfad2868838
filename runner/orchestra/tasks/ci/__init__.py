"""Answering a forge's event from a CI job."""
