"""Whether a text is already committed, and so is no secret from whoever has the repository."""

import os

from orchestra.repo.git import Git, GitError
from orchestra.repo.repository import UNCOMMITTED
from orchestra.repo.trees import CommitTree


def is_committed(git: Git, commit: str, text: str) -> bool:
    """Return whether a file or a path of `commit` holds the text.

    What --include-dirty adds does not count: an untracked `.env` is where real keys are.
    """
    try:
        header, _, message = git("cat-file", "commit", commit).text.partition("\n\n")
        if message.strip() == UNCOMMITTED and "\nparent " in header:
            commit = f"{commit}^"
        wanted, files = os.fsencode(text), CommitTree(git, commit)
        # Git searches by line. The text goes on stdin, where other users cannot see it.
        line = max(wanted.splitlines(), key=len, default=b"")
        found = git("grep", "-lzF", "-f", "-", commit, "--", stdin=line + b"\n", ok=(0, 1)).fields
        contents = (files.read(name.partition(":")[2]) or b"" for name in found)
        return any(
            wanted in content.replace(b"\r\n", b"\n") or wanted in content for content in contents
        ) or any(text in path for path in files.entries)
    except GitError:
        return False
