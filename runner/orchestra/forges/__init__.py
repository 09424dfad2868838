"""GitHub, GitLab and Gitea behind one interface; their triggers; the text sanitiser."""
