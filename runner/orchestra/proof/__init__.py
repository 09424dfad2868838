"""Checks, and what they show."""
