"""Drives Chromium in a sandbox from the host, which distrusts all that it answers."""
