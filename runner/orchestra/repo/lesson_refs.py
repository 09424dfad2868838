"""The refs that hold a repository's lessons, and the Git commands that read and write them."""

from collections.abc import Sequence

from orchestra.repo.git import Git, lines

LESSONS = "refs/orchestra/lessons"
FETCHED_LESSONS = "refs/orchestra/remote/lessons"
"""The remote's lessons as they were last fetched, so that a fetch never overwrites local ones."""
FILE = "lessons.json"


def file_in(git: Git, commit: str, max_bytes: int) -> bytes:
    """Return the lessons file of a commit. Raise `ValueError` if it is missing or too large."""
    names = lines(commit, f"{commit}:{FILE}")
    kind, file = git("cat-file", "--batch-check=%(objecttype) %(objectsize)", stdin=names).text.split("\n")
    if not kind.startswith("commit ") or not file.startswith("blob "):
        raise ValueError(f"it is not a commit that holds {FILE}")
    if int(file.split()[1]) > max_bytes:
        raise ValueError(f"its {FILE} is larger than {max_bytes:,} bytes")
    return git("cat-file", "blob", f"{commit}:{FILE}").data


def commit_file(git: Git, content: bytes, parents: Sequence[str], subject: str) -> str:
    """Write a commit that holds only the lessons file, and return its id."""
    blob = git("hash-object", "-w", "--stdin", stdin=content).text
    tree = git("mktree", stdin=lines(f"100644 blob {blob}\t{FILE}")).text
    options = (part for parent in parents for part in ("-p", parent))
    return git("commit-tree", tree, *options, "-m", subject).text


def move_if_unchanged(git: Git, old: str, new: str) -> None:
    """Move the local ref, or raise `GitError` if it is no longer at `old`. Empty stands for no ref."""
    git("update-ref", LESSONS, new, old)
