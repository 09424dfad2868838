"""`orchestra tui`: runs in a full-screen terminal."""
