"""The agent loop, and the shapes that teams take."""
