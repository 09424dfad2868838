"""The commits that led up to one."""

from dataclasses import dataclass

from orchestra.repo.repository import Repository


@dataclass(frozen=True)
class PastCommit:
    id: str
    parent: str
    message: str


def past_commits(repository: Repository, tip: str, count: int) -> list[PastCommit]:
    """Return the commits up to `tip`, newest first, without merges and those whose parent is missing."""
    options = ("-z", "--no-show-signature", "--no-notes", "--encoding=UTF-8", "--format=%H %P%n%B")
    only = ("--min-parents=1", "--max-parents=1", f"--max-count={count}")
    entries = repository.git("log", *options, *only, "--end-of-options", tip, "--").fields
    parts = (entry.partition("\n") for entry in entries)
    return [PastCommit(ids.split()[0], ids.split()[1], message.strip()) for ids, _, message in parts]


def changed_paths(repository: Repository, old: str, new: str) -> list[str]:
    return repository.git(
        "diff-tree", "-r", "-z", "--no-renames", "--name-only", "--end-of-options", old, new
    ).fields
