"""Reads a Claude Code plugin marketplace, and fetches the repository that holds one of its plugins."""

import posixpath
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from orchestra.config.formats.yaml_json import read_json
from orchestra.config.installed_plugins import MANIFEST
from orchestra.config.located import Findings, Location, Map, Seq
from orchestra.core.errors import UsageError
from orchestra.core.home import OrchestraHome
from orchestra.core.text import inert, one_line
from orchestra.repo.addresses import is_on_origin_host
from orchestra.repo.git import GitError
from orchestra.repo.remotes import cached_clone, host_of, without_login
from orchestra.repo.repository import Repository
from orchestra.repo.trees import SUBMODULE, CommitTree

MARKETPLACE = ".claude-plugin/marketplace.json"
MAX_JSON_BYTES = 8 * 2**20
TELL_AUTHOR = "Tell its author."
PLUGIN_NAME = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9_.-]{0,62}[A-Za-z0-9])?")
_PUBLIC_HOSTS = ("github.com", "gitlab.com", "bitbucket.org", "codeberg.org")
_GITHUB_NAME = re.compile(r"[A-Za-z0-9][\w-]*/\w[\w.-]*", re.ASCII)
_HOST = r"[A-Za-z0-9][\w.-]*"
_ADDRESS = re.compile(
    rf"(?:(?:https?|git)://{_HOST}(?::\d+)?/|ssh://(?:\w[\w.-]*@)?{_HOST}(?::\d+)?/|file:///"
    rf"|\w[\w.-]*@{_HOST}:(?!-))(?:[\w.~/+-]|%20)+",
    re.ASCII,
)


@dataclass(frozen=True)
class RepositoryCommit:
    """One commit of a repository."""

    address: str
    commit: str
    tree: CommitTree


@dataclass(frozen=True)
class Plugin:
    """A plugin as its marketplace lists it. Most of its entry is checked only when it is installed."""

    name: str
    entry: Map
    marketplace: RepositoryCommit
    plugin_root: str = ""

    @property
    def description(self) -> str:
        return shown(self.entry.get("description") or "", 300)

    @property
    def keywords(self) -> str:
        return " ".join(str(self.entry.get(key) or "") for key in ("category", "keywords", "tags"))

    @property
    def is_in_marketplace(self) -> bool:
        return isinstance(self.entry.get("source"), str)


def shown(text: object, limit: int = 200) -> str:
    """Return a marketplace's text as one line that is safe to print."""
    return one_line(inert(str(text)), limit)


def github_address(name: str) -> str:
    """Return the URL that `owner/repository` stands for, or any other text as it is."""
    return f"https://github.com/{name.removesuffix('.git')}.git" if _GITHUB_NAME.fullmatch(name) else name


def read_marketplace(checkout: RepositoryCommit, findings: Findings) -> list[Plugin] | None:
    """Return the plugins that a repository offers, or None if it is neither a marketplace nor a plugin."""
    document = read_object(checkout.tree, MARKETPLACE)
    if document is None:
        if (manifest := read_object(checkout.tree, MANIFEST)) is None:
            return None
        manifest.put("source", "./", manifest.location)
        return [Plugin(shown(manifest.get("name") or ""), manifest.without("agents", "skills"), checkout)]
    entries, metadata = document.get("plugins"), document.get("metadata")
    if not isinstance(entries, Seq):
        raise UsageError(document.location.problem("This has no list of `plugins`.", TELL_AUTHOR))
    root = str(metadata.get("pluginRoot") or "") if isinstance(metadata, Map) else ""
    plugins = []
    for entry, location in zip(entries, entries.places, strict=True):
        if isinstance(entry, Map) and isinstance(entry.get("name"), str) and entry["name"].strip():
            plugins.append(Plugin(shown(entry["name"]), entry, checkout, root))
        else:
            findings.warn(location, "This plugin is left out, since it has no `name`.")
    return plugins


def read_object(tree: CommitTree, path: str) -> Map | None:
    """Return the object in a JSON file, or None if there is no such file. Raises `UsageError`."""
    location, findings, real = Location(shown(path)), Findings(), tree.real_path(path)
    if real is None:
        raise UsageError(location.problem("This is a link that leaves the repository.", TELL_AUTHOR))
    if real not in tree.entries or tree.entries[real].mode == SUBMODULE:
        return None
    if tree.sizes([real])[real] > MAX_JSON_BYTES:
        raise UsageError(location.problem(f"The file is over {MAX_JSON_BYTES // 2**20} MiB.", TELL_AUTHOR))
    try:
        text = (tree.read(real) or b"").decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(location.problem("This is not UTF-8 text.", "Save it as UTF-8.")) from error
    document = read_json(text, location, findings)
    findings.raise_problems()
    if not isinstance(document, Map):
        raise UsageError(location.problem("This is not a JSON object.", TELL_AUTHOR))
    return document


def relative_path(written: Any, location: Location) -> str:
    """Return a path in normal form, empty for the folder itself. Raises `UsageError` if it leaves the folder."""
    if not isinstance(written, str):
        raise UsageError(location.problem(f"`{shown(written)}` is not a path.", TELL_AUTHOR))
    path = written.strip()
    if path.startswith("/") or "\\" in path or ".." in path.split("/"):
        remedy = f"A path is relative, and has no `..` or backslash. {TELL_AUTHOR}"
        raise UsageError(location.problem(f"`{shown(path)}` may lead out of its folder.", remedy))
    return "" if (normal := posixpath.normpath(path)) == "." else normal


def folder_in_marketplace(plugin: Plugin) -> str:
    """Return the real folder of a plugin whose source is a path."""
    written, location = plugin.entry["source"].strip(), plugin.entry.places["source"]
    tree, path = plugin.marketplace.tree, relative_path(written, location)
    # Marketplaces disagree on whether `pluginRoot` applies to a path that starts with `./`.
    if not (written.startswith(".") and tree.under(tree.real_path(path) or path)):
        path = posixpath.join(relative_path(plugin.plugin_root, location), path).rstrip("/")
    return _real_folder(tree, path, location)


def fetch_plugin(plugin: Plugin, home: OrchestraHome, *, trusted: bool) -> tuple[RepositoryCommit, str]:
    """Return the commit that holds a plugin, and its folder there. Raises `UsageError`."""
    if plugin.is_in_marketplace:
        return plugin.marketplace, folder_in_marketplace(plugin)
    source, location = plugin.entry.get("source"), plugin.entry.places.get("source", plugin.entry.location)
    if not isinstance(source, Map):
        raise UsageError(location.problem(f"`{plugin.name}` has no `source`.", TELL_AUTHOR))
    if (kind := source.get("source")) not in ("github", "url", "git-subdir"):
        cause = f"`{plugin.name}` has a source of the kind `{shown(kind)}`, which names no Git commit."
        raise UsageError(location.problem(cause, "If it has a Git repository, give that to --from."))
    address = github_address(str(source.get("repo" if kind == "github" else "url") or "").strip())
    _check_address(address, plugin.marketplace.address, location, trusted)
    path = relative_path(source.get("path") or "", location)
    sha = str(source.get("sha") or "").strip().lower()
    if sha and not re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", sha):
        raise UsageError(location.problem(f"`{shown(sha)}` is not a commit's full id.", TELL_AUTHOR))
    if not re.fullmatch(r"\w[\w./@+-]{0,199}", ref := sha or str(source.get("ref") or "HEAD").strip()):
        raise UsageError(location.problem(f"`{shown(ref)}` is not a branch or tag.", TELL_AUTHOR))
    repository = Repository.open(cached_clone(address, home), home)
    if sha and not repository.find(sha):
        # A pinned commit may be on no branch any more.
        with suppress(GitError):
            repository.fetch("origin", [sha])
    commit = repository.find(ref) or (None if sha else repository.find(f"refs/remotes/origin/{ref}"))
    if commit is None:
        raise UsageError(location.problem(f"{address} has no `{ref}`.", TELL_AUTHOR))
    tree = repository.files(commit)
    return RepositoryCommit(address, commit, tree), _real_folder(tree, path, location)


def _check_address(address: str, marketplace: str, location: Location, trusted: bool) -> None:
    """Raise `UsageError` unless a marketplace may send Git, with the user's credentials, to this address."""
    if not _ADDRESS.fullmatch(address):
        cause = f"`{shown(without_login(address))}` is not a plain Git URL."
        raise UsageError(location.problem(cause, TELL_AUTHOR))
    is_encrypted = not address.startswith(("http:", "git:", "file:"))
    hosts = (marketplace, *(f"https://{host}" for host in _PUBLIC_HOSTS))
    if not (trusted or (is_encrypted and any(is_on_origin_host(address, host) for host in hosts))):
        why = "is on this machine" if not host_of(address) else "is not encrypted"
        cause = f"Its source, {address}, {'is on another host' if is_encrypted else why}."
        remedy = "A marketplace cannot send Git there without your trust. If you agree to it, pass --trust."
        raise UsageError(location.problem(cause, remedy))


def _real_folder(tree: CommitTree, path: str, location: Location) -> str:
    real = tree.real_path(path)
    if real is None:
        cause = f"`{shown(path)}` is a link that leaves the repository."
        raise UsageError(location.problem(cause, TELL_AUTHOR))
    if not tree.under(real):
        what = "is a file or a submodule" if real in tree.entries else "is not there"
        raise UsageError(location.problem(f"The folder `{shown(path)}` {what}.", TELL_AUTHOR))
    return real
