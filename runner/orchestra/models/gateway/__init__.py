"""The gateway, through which an engine's program in a sandbox calls models without holding a key."""
