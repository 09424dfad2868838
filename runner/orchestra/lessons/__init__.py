"""Lessons: sentences from reviews that later runs are told when they touch the same files."""
