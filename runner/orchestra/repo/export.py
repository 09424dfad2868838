"""Lists a folder of someone else's commit as plain files that are safe to write to disk."""

import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from orchestra.core.errors import Problem, UsageError
from orchestra.core.text import one_line
from orchestra.repo.trees import LINK, SUBMODULE, CommitTree

MAX_LISTED = 200_000
MAX_LINKS = 1_000
MAX_DEPTH = 20
_MAX_PATH_BYTES = 250


@dataclass
class FolderListing:
    """A folder's files with its links followed. Paths start from the folder."""

    files: dict[str, str] = field(default_factory=dict)
    """Each file's real path in the commit."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """What each other entry is, such as "a submodule"."""


def list_folder(tree: CommitTree, folder: str) -> FolderListing:
    """Return the files under a folder, given by its real path. Raises `UsageError` if there are too many."""
    listing, seen, links = FolderListing(), 0, 0
    pending: list[tuple[str, tuple[str, ...]]] = [("", (folder,))]
    while pending:
        prefix, chain = pending.pop()
        for name, path in tree.under(chain[-1]).items():
            is_link = tree.entries[path].mode == LINK
            seen, links = seen + 1, links + is_link
            if seen > MAX_LISTED or links > MAX_LINKS:
                cause = f"This holds over {MAX_LISTED:,} files or {MAX_LINKS:,} links."
                raise UsageError(Problem(cause, "Tell its author.", one_line(folder, 200)))
            real = tree.real_path(path) if is_link else path
            if real is None:
                listing.unreadable[prefix + name] = "a link that leaves the repository or never ends"
            elif real in tree.entries and tree.entries[real].mode == SUBMODULE:
                listing.unreadable[prefix + name] = "a submodule"
            elif real in tree.entries:
                listing.files[prefix + name] = real
            elif not tree.under(real):
                listing.unreadable[prefix + name] = "a link to nothing"
            elif real in chain or is_within(path, real) or len(chain) > MAX_DEPTH:
                listing.unreadable[prefix + name] = "a link to a folder that holds it"
            else:
                pending.append((f"{prefix}{name}/", (*chain, real)))
    return listing


def is_within(path: str, folder: str) -> bool:
    """Return whether a path is a folder or lies under it. The empty folder is the root."""
    return not folder or f"{path}/".startswith(f"{folder}/")


def is_portable(path: str) -> bool:
    """Return whether a relative path stays in its folder and can be written on any host."""
    parts = path.split("/")
    return (
        # File systems ignore some invisible characters, so these could also spell `.git`.
        not any(unicodedata.category(letter) in ("Cc", "Cf", "Cs", "Zl", "Zp") for letter in path)
        and "\\" not in path
        and len(parts) <= MAX_DEPTH
        and len(path.encode()) <= _MAX_PATH_BYTES
        and not any(part.lower().rstrip(". ") in ("", ".git", "git~1") for part in parts)
    )


def require_portable(paths: Iterable[str], shown: Callable[[str], str]) -> None:
    """Raise `UsageError` unless each path is portable, and no two are the same on macOS."""
    spellings: dict[str, str] = {}
    for path in paths:
        if not is_portable(path):
            remedy = (
                f"A path has up to {_MAX_PATH_BYTES} bytes and {MAX_DEPTH} levels, and no `.git`, "
                "backslash or control character. Tell its author."
            )
            raise UsageError(Problem("This path cannot be written safely.", remedy, shown(path)))
        parts = path.split("/")
        for start in ("/".join(parts[: length + 1]) for length in range(len(parts))):
            other = spellings.setdefault(unicodedata.normalize("NFC", start).casefold(), start)
            if other != start:
                cause = f"This and {shown(other)} are one name on some systems."
                raise UsageError(Problem(cause, "Tell its author.", shown(start)))
