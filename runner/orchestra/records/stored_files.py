"""Checks the stored files that someone else's record or message names, and sends a message's files ahead of it.

These functions block.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress

from orchestra.core.attachments import plain_name
from orchestra.core.media import MAX_FILE_BYTES, Media
from orchestra.records.format import COMMIT
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.git import NETWORK_TIMEOUT, Git, GitError, lines
from orchestra.repo.remotes import Login

# A live run's record belongs to its worker, so files wait under these refs until the record has them.
REFS = "refs/orchestra/files/"


def require_well_formed(files: Iterable[Media], *, attached: bool) -> None:
    """Raise `ValueError` for a reference that we could not have made. An `attached` file's name becomes a path."""
    for media in files:
        if not COMMIT.fullmatch(media.commit):
            raise ValueError("a commit is not given by its full id")
        if attached and media.name != plain_name(media.name):
            raise ValueError("an attachment's name is not a plain one")
        if not all(0 <= size <= 2**26 for size in (media.width, media.height, media.pages)):
            raise ValueError("a file's dimensions are impossible")


def require_stored(git: Git, files: Collection[Media]) -> None:
    """Raise `ValueError` unless each well-formed reference names a file of its stated size, within the limit."""
    if not files:
        return
    names = lines(*(f"{media.commit}:data" for media in files))
    found = git("cat-file", "--batch-check=%(objecttype) %(objectsize)", stdin=names).text.splitlines()
    if found != [f"blob {media.size}" for media in files] or any(
        media.size > MAX_FILE_BYTES for media in files
    ):
        raise ValueError("a stored file is missing, too large or not of its stated size")


def push(
    checkpoints: CheckpointRepo, run_id: str, files: Iterable[Media], remote: str, login: Login | None
) -> None:
    """Push a message's files, for the worker that has the run."""
    for commit in {media.commit for media in files}:
        checkpoints.send([commit], [checkpoints.base])
        checkpoints.repository.push(remote, commit, f"{REFS}{run_id}/{commit}", login)


def fetch(
    checkpoints: CheckpointRepo, run_id: str, files: Collection[Media], remote: str, login: Login | None
) -> None:
    """Fetch what `push` sent. Raises `ValueError` or `GitError`."""
    require_well_formed(files, attached=True)
    missing = {media.commit for media in files if not checkpoints.has(media.commit)}
    if missing:
        checkpoints.repository.fetch(
            remote, [f"{REFS}{run_id}/{commit}" for commit in missing], login, strict=True
        )
    require_stored(checkpoints.git, files)


def delete(
    checkpoints: CheckpointRepo, run_id: str, commits: Iterable[str], remote: str, login: Login | None
) -> None:
    """Delete the refs that `push` made, once the remote's record holds their files. A failure only leaves them."""
    git = checkpoints.repository.git_for_remote(remote, login, "--push")
    with suppress(GitError):
        refs = (f":{REFS}{run_id}/{commit}" for commit in commits)
        git("push", "--quiet", "--", remote, *refs, timeout=NETWORK_TIMEOUT)
