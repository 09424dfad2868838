"""One schema for a team and its run, and a reader for each format that can spell it."""
