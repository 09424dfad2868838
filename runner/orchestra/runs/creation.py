"""Temporary: these have moved to `runs.prepare`."""

from orchestra.runs.prepare import create

__all__ = ["create"]
