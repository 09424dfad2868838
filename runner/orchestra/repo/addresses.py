"""The addresses that a repository's own files name, and whether the host may go there."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

from orchestra.repo.git import Git, GitError
from orchestra.repo.remotes import host_of
from orchestra.repo.trees import CommitTree

# With any other character, Git, curl and ssh may each see another host in an address than we do.
_PLAIN = re.compile(r"([\w.~:/@+-]|%20)+", re.ASCII)
_LFS_ADDRESS = re.compile(r"lfs\.(push)?url|remote\..*\.lfs(push)?url")


def settings_in(git: Git, commit: str, path: str) -> list[tuple[str, str]]:
    """Return the keys and values of a committed file in Git's config format; none if it is missing or broken."""
    with suppress(GitError):
        if path not in CommitTree(git, commit).entries:
            return []
    found = git("config", "-z", "--no-includes", "--blob", f"{commit}:{path}", "--list", ok=(0, 1, 128))
    pairs = (field.partition("\n") for field in found.fields)
    return [(key, value) for key, _, value in pairs]


def lfs_addresses(git: Git, commit: str) -> list[tuple[str, str]]:
    """Return the keys and server addresses in a commit's .lfsconfig."""
    return [pair for pair in settings_in(git, commit, ".lfsconfig") if _LFS_ADDRESS.fullmatch(pair[0])]


def resolved(address: str, origin: str) -> str:
    """Return an address made absolute as Git does it: each `..` takes one part off origin's."""
    if not address.startswith(("./", "../")):
        return address
    base = origin.rstrip("/")
    while address.startswith(("./", "../")):
        step, _, address = address.partition("/")
        if step == "..":
            base = base[: max(base.rfind("/"), base.rfind(":") + 1, 0)]
    return base + address if base.endswith(":") else f"{base}/{address}"


def is_on_origin_host(address: str, origin: str) -> bool:
    """Return whether an address is on origin's host. A path on this machine never is."""
    host = host_of(address) if _PLAIN.fullmatch(address) and address.count("@") < 2 else None
    try:
        return bool(host) and host == host_of(origin) and _port(address) in (None, _port(origin))
    except ValueError:
        return False


def _port(address: str) -> int | None:
    return urlsplit(address).port if "://" in address else None
