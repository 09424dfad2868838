"""Which repository a folder is in, without the cost of starting Git."""

from pathlib import Path


def repository_at(folder: str | Path | None) -> str | None:
    """The root as runs record it. None outside a repository."""
    if folder is None:
        return None
    start = Path(folder).expanduser().resolve()
    for each in (start, *start.parents):
        if (each / ".git").exists() or ((each / "HEAD").is_file() and (each / "objects").is_dir()):
            return str(each)
    return None
