"""Plain types and Protocols. They are quick to import."""
