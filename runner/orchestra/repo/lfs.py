"""Git LFS: which large files a commit points at, and moving them to and from the server."""

import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from orchestra.repo.addresses import is_on_origin_host, lfs_addresses
from orchestra.repo.git import NETWORK_TIMEOUT, Git, GitError, lines
from orchestra.repo.remotes import without_login

_POINTER = re.compile(
    rb"\nversion https://git-lfs.github.com/spec/v1\noid sha256:([0-9a-f]{64})\nsize \d+\n\n"
)
_POINTER_SIZES = range(126, 146)


def is_used(git: Git, commit: str) -> bool:
    return (
        git("grep", "-q", "-F", "filter=lfs", commit, "--", ":(glob)**/.gitattributes", ok=(0, 1)).status == 0
    )


def pointers(git: Git, commit: str) -> set[str]:
    """Return the ids of the LFS objects that a commit points at."""
    rows = (line.partition("\t")[0].split() for line in git("ls-tree", "-r", "-l", "-z", commit).fields)
    blobs = [name for _, kind, name, size in rows if kind == "blob" and int(size) in _POINTER_SIZES]
    return {name.decode() for name in _POINTER.findall(git("cat-file", "--batch", stdin=lines(*blobs)).data)}


def object_path(git_dir: Path, name: str) -> Path:
    return git_dir / "lfs" / "objects" / name[:2] / name[2:4] / name


def transfer(
    git: Git, git_dir: Path, action: str, remote: str, commit: str, *, origin: str, trusted: Sequence[str]
) -> None:
    """Run `git lfs fetch` or `push` for one commit.

    Git LFS sees only the addresses that were checked here.
    """
    if not shutil.which("git-lfs"):
        raise GitError(f"lfs {action}", "the repository uses Git LFS: install it, and put `git-lfs` on PATH.")
    with tempfile.TemporaryDirectory(prefix="orchestra-") as folder:
        settings = Path(folder, ".lfsconfig")
        settings.touch()
        for key, url in lfs_addresses(git, commit):
            if without_login(url) not in trusted and not is_on_origin_host(url, origin):
                remedy = "`orchestra trust` allows it."
                raise GitError(f"lfs {action}", f"{without_login(url)} is not on origin's host. {remedy}")
            git("config", "--file", str(settings), "--", key, url)
        elsewhere = Git(Path(folder), env=git.env).with_env(GIT_DIR=str(git_dir), GIT_WORK_TREE=folder)
        elsewhere("lfs", action, "--", remote, commit, timeout=NETWORK_TIMEOUT)
