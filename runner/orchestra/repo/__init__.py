"""The only code that calls Git on the host. Everything here blocks."""
