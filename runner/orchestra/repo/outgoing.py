"""The commits that a push would send."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestra.repo.git import Git, lines

MAX_COMMITS = 200


@dataclass(frozen=True)
class Commit:
    id: str
    parents: tuple[str, ...]
    email: str
    """Its author's."""
    message: str

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]


def commits_between(git: Git, known: Sequence[str], *tips: str) -> list[Commit]:
    """Return the commits that `tips` reach and `known` do not, newest first.

    It stops at one more than `MAX_COMMITS`, and ignores a `known` commit that the repository lacks.
    """
    options = ("-z", "--ignore-missing", f"--max-count={MAX_COMMITS + 1}", "--format=%H %P%n%ae%n%B")
    revisions = lines(*tips, *(f"^{commit}" for commit in known))
    listing = git("log", "--no-show-signature", *options, "--stdin", stdin=revisions)
    entries = (entry.split("\n", 2) for entry in listing.fields)
    return [Commit(ids.split()[0], tuple(ids.split()[1:]), email, text) for ids, email, text in entries]
