"""Pushing a branch, opening its pull request and leaving reviews."""
