"""Pushing a branch, opening its pull request and posting reviews. Nothing here is async: call it in a thread."""
