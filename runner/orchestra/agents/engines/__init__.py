"""Engines: other makers' agents, run in the sandbox as members of a team."""
