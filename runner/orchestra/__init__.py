"""A Git-native runner for teams of coding agents."""
