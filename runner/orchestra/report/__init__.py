"""Artifacts, progress lines and pull request text, all rendered from events."""
