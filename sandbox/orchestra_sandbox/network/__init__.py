"""The only way out of a sandbox: an HTTP proxy on the host, reached through the guest."""
