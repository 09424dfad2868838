"""Which repository a folder is in, without the cost of starting Git."""

from pathlib import Path


def repository_at(folder: str | Path | None) -> str | None:
    """Return the root of the repository that holds a folder, as runs record it, or None."""
    if folder is None:
        return None
    start = Path(folder).expanduser().resolve()
    for candidate in (start, *start.parents):
        if (candidate / ".git").exists() or (
            (candidate / "HEAD").is_file() and (candidate / "objects").is_dir()
        ):
            return str(candidate)
    return None
