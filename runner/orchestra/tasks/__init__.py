"""Work that comes from a forge: an issue or a comment, with its branch and pull request."""
