"""The tools that agents call. `registry.py` lists the built-in ones.

The name, signature and docstring of a tool's function are sent to models, so editing them changes behaviour.
"""
