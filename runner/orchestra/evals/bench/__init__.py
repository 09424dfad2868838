"""A benchmark whose tasks come from a repository's own history, or from SWE-bench instances."""
