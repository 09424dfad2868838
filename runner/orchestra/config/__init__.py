"""The schema of a team and its run's settings, and the code that loads them from files and flags."""
