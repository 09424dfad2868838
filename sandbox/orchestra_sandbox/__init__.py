"""Isolated places to run commands, all behind one protocol."""
