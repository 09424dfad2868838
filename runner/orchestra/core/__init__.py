"""The types, Protocols and small helpers that every other package uses. They are quick to import."""
