"""Which files a Git filter, such as git-crypt, should transform. The sandbox has none but the one for LFS."""

from __future__ import annotations

from .store import GuestGit, fields, listing

_NO_FILTER = ("unspecified", "unset", "set", "lfs")


class Filters:
    """Finds the files that a Git filter covers.

    The base's .gitattributes count beside the present ones: deleting a line must not publish a secret.
    """

    def __init__(self, git: GuestGit, commit: str) -> None:
        self._git = git
        self._first_commit = commit
        self._base: GuestGit | None = None
        self._blobs: dict[str, list[str]] = {}
        self._answers: dict[str, bool] = {}

    @property
    def on_base(self) -> bool:
        return self._base is not None

    def use_base(self, commit: str) -> None:
        if self._base is None:
            base = GuestGit(self._git.git_dir, self._git.workdir, index="base-index")
            base("read-tree", commit)
            for line in fields(base("ls-files", "--stage", "-z")):
                details, _, path = line.partition("\t")
                self._blobs.setdefault(details.split()[1], []).append(path)
            self._base = base

    def forget(self) -> None:
        """Clear the cached answers, after a .gitattributes has changed."""
        self._answers.clear()

    def covered(self, paths: list[str]) -> set[str]:
        if unknown := [path for path in paths if path not in self._answers]:
            self._git.ensure_index(self._first_commit)
            found = _filtered(self._git, unknown) | self._covered_on_base(unknown)
            self._answers.update({path: path in found for path in unknown})
        return {path for path in paths if self._answers[path]}

    def has_transformed(self, blob: str) -> bool:
        """Return whether the base holds this content under a filter, as when an encrypted file is moved."""
        return bool(self._covered_on_base(self._blobs.get(blob, [])))

    def _covered_on_base(self, paths: list[str]) -> set[str]:
        return _filtered(self._base, paths, "--cached") if self._base and paths else set()


def _filtered(git: GuestGit, paths: list[str], *options: str) -> set[str]:
    answer = fields(git("check-attr", *options, "-z", "--stdin", "filter", stdin=listing(paths)))
    return {answer[at] for at in range(0, len(answer), 3) if answer[at + 2] not in _NO_FILTER}
