"""Addresses of other repositories, and how a token reaches them."""

import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from orchestra.core.errors import UsageError
from orchestra.core.home import OrchestraHome
from orchestra.core.locks import locked
from orchestra.repo.git import NETWORK_TIMEOUT, Git, GitError
from orchestra.repo.lesson_refs import FETCHED_LESSONS, LESSONS

_BRANCHES = "+refs/heads/*:refs/remotes/origin/*"
_URL = re.compile(r"(?:https?|ssh|git|file|git\+ssh)://(?:[^/]*@)?(\[[^\]/]*\]|[^/:?#\\]*)", re.I)
_SCP_STYLE = re.compile(r"(?:[\w.-]+@)?(\w[\w.-]+):(?!:|//)")
_LOGIN = re.compile(r"^(https?://)[^/]*@", re.I)
_HELPER = '!f() { printf "username=%s\\npassword=%s\\n" "$ORCHESTRA_GIT_USER" "$ORCHESTRA_GIT_TOKEN"; }; f'


@dataclass(frozen=True)
class Login:
    token: str = field(repr=False)
    user: str = "x-access-token"


def host_of(address: str) -> str | None:
    """Return an address's host: None for a path, and empty for a `file://` URL."""
    match = _URL.match(address) or _SCP_STYLE.match(address)
    return match[1].lower() if match else None


def without_login(address: str) -> str:
    return _LOGIN.sub(r"\1", address)


def logged_in(git: Git, url: str, login: Login | None) -> Git:
    """Offer the token to this URL's host alone, in place of whatever Git would have sent there."""
    if login is None or not url.lower().startswith(("http://", "https://")):
        return git
    parts = urlsplit(without_login(url))
    return git.with_config(
        ("credential.helper", ""),
        (f"credential.{parts.scheme}://{parts.netloc}.helper", _HELPER),
        (f"http.{parts.geturl()}.extraHeader", ""),
    ).with_env(ORCHESTRA_GIT_USER=login.user, ORCHESTRA_GIT_TOKEN=login.token)


def cached_clone(url: str, home: OrchestraHome, login: Login | None = None) -> Path:
    """Return the folder of an up-to-date bare clone. Its own branches are only those that runs have made."""
    address = without_login(url)
    name = re.sub(r"[^\w.-]", "-", address.rstrip("/").rpartition("/")[2].removesuffix(".git"))[:40]
    folder = home.clones / f"{name}-{hashlib.sha256(address.encode()).hexdigest()[:12]}.git"
    with locked(folder.with_suffix(".lock")):
        git = logged_in(Git(folder, bare=True), address, _login_in(url) or login)
        try:
            _refresh(git, address)
        except GitError as error:
            raise UsageError(f"Could not fetch {address}: {error.reason}") from None
    return folder


def _refresh(git: Git, address: str) -> None:
    outside = Git(git.folder.parent, env=git.env)
    head = outside("ls-remote", "--symref", "--", address, "HEAD", timeout=NETWORK_TIMEOUT).text
    tip = re.search(r"^([0-9a-f]+)\tHEAD$", head, re.M)
    object_format = "sha256" if tip and len(tip[1]) == 64 else "sha1"
    outside("init", "--quiet", "--bare", "--template=", f"--object-format={object_format}", str(git.folder))
    git("config", "remote.origin.url", address)
    git("config", "remote.origin.fetch", _BRANCHES)
    # A pattern, since asking by name for a ref that the remote lacks is an error.
    refspecs = (_BRANCHES, f"+{LESSONS}*:{FETCHED_LESSONS}*")
    git("fetch", "--quiet", "--prune", "--force", "--tags", "origin", *refspecs, timeout=NETWORK_TIMEOUT)
    if default := re.search(r"^ref: refs/heads/(.+)\tHEAD$", head, re.M):
        git("symbolic-ref", "refs/remotes/origin/HEAD", f"refs/remotes/origin/{default[1]}")
    if tip:
        git("update-ref", "--no-deref", "HEAD", "refs/remotes/origin/HEAD" if default else tip[1])


def _login_in(url: str) -> Login | None:
    if not _LOGIN.match(url):
        return None
    parts = urlsplit(url)
    user = unquote(parts.username or "")
    return Login(unquote(parts.password), user) if parts.password else Login(user)
