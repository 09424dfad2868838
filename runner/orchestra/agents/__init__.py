"""The agent loop, and the topologies that arrange agents into teams.

Start with `loop.py`, which runs one agent, and `context.py`, through which topologies call on their members.
"""
