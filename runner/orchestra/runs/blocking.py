"""Temporary: these have moved to `runs.api`."""

from orchestra.runs.api import block, run

__all__ = ["block", "run"]
