"""Clients for GitHub, GitLab and Gitea behind one interface, the events that start runs, and the sanitiser."""
