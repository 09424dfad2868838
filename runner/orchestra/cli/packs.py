"""`orchestra packs`: agents, workflows and skills to reuse, built in or from a Git repository."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import click

from orchestra.cli.output import json_option, print_json, print_table, say, warn
from orchestra.config.installed_plugins import PLUGINS
from orchestra.config.library import Library
from orchestra.config.located import Findings
from orchestra.config.marketplace import (
    MARKETPLACE,
    TELL_AUTHOR,
    Plugin,
    RepositoryCommit,
    fetch_plugin,
    folder_in_marketplace,
    github_address,
    read_marketplace,
    shown,
)
from orchestra.config.packs import (
    INDEX,
    InstalledPack,
    Pack,
    add_pack,
    built_in_packs,
    install,
    installed_packs,
    read_index,
    remove_pack,
)
from orchestra.config.plugin_files import plugin_files
from orchestra.config.plugin_layout import read_layout
from orchestra.core.codec import to_data
from orchestra.core.errors import Problem, UsageError
from orchestra.core.files import FileTree
from orchestra.core.home import orchestra_home
from orchestra.core.text import count, nearest, suggest
from orchestra.repo.remotes import without_login
from orchestra.repo.repository import Repository

_BUILT_IN = "built in"
_repo = click.option("--repo", default=".", type=click.Path(path_type=Path), help="Your repository.")
_from = click.option(
    "--from",
    "address",
    metavar="PATH|URL",
    help="A Git repository of packs, or a Claude Code plugin marketplace.",
)
_ref = click.option("--ref", metavar="REF", help="The branch, tag or commit of --from.  [default: HEAD]")
_force = click.option("--force", is_flag=True, help="Discard your edits to the pack's files.")


@dataclass(frozen=True)
class _Row:
    name: str
    description: str
    source: str
    commit: str | None
    agents: list[str] | None = None
    """With `skills`, the names in a marketplace's plugin, where they are known without fetching it."""
    skills: list[str] | None = None


@dataclass(frozen=True)
class _Offer:
    """What one repository offers, and the address and commit to record."""

    packs: list[Pack]
    files: FileTree
    origin: tuple[str, str | None]
    plugins: list[Plugin] = field(default_factory=list)


@click.group()
def packs() -> None:
    """Find and install agents, workflows and skills."""


@packs.command("list")
@_repo
@json_option
def list_packs(repo: Path, as_json: bool) -> None:
    """List the built-in packs, and those that this repository has installed."""
    _print(_known(repo), as_json)


@packs.command()
@click.argument("words", nargs=-1)
@_from
@_ref
@_repo
@json_option
def search(words: tuple[str, ...], address: str | None, ref: str | None, repo: Path, as_json: bool) -> None:
    """List the packs and plugins whose name, description or contents have all of WORDS."""
    offer = _offer_at(address, ref)
    rows = (
        [_Row(pack.name, pack.description, *offer.origin) for pack in offer.packs]
        if address
        else _known(repo)
    )
    found = [*((row, "") for row in rows), *((_plugin_row(each), each.keywords) for each in offer.plugins)]
    texts = (
        (
            row,
            " ".join([row.name, row.description, more, *(row.agents or ()), *(row.skills or ())]).casefold(),
        )
        for row, more in found
    )
    _print([row for row, text in texts if all(word.casefold() in text for word in words)], as_json)


@packs.command()
@click.argument("name")
@_from
@_ref
@_force
@click.option("--trust", is_flag=True, help="Fetch a plugin from whichever host its marketplace names.")
@_repo
@json_option
def add(
    name: str, address: str | None, ref: str | None, force: bool, trust: bool, repo: Path, as_json: bool
) -> None:
    """Copy a pack or plugin into .orchestra/, or update it. Without --from, copy a built-in one to edit."""
    repository = _working_repository(repo)
    offer = _offer_at(address, ref)
    by_name = {pack.name: pack for pack in offer.packs}
    if name not in by_name:
        _add_plugin(repository, _plugin_called(name, offer), force, trust, as_json)
        return
    pack = add_pack(
        repository.root, repository.working_files(), by_name[name], offer.files, offer.origin, force=force
    )
    if as_json:
        print_json({"name": name, **to_data(pack)})
        return
    say(f"Added {name}{f' at {pack.commit[:12]}' if pack.commit else ''}. Read these, then commit them:")
    for path in (*pack.files, "packs.lock"):
        say(f"  .orchestra/{path}")


@packs.command()
@click.argument("name")
@_force
@_repo
@json_option
def remove(name: str, force: bool, repo: Path, as_json: bool) -> None:
    """Delete the files that a pack installed."""
    pack = remove_pack(_working_repository(repo).root, name, force=force)
    print_json({"name": name, **to_data(pack)}) if as_json else say(f"Removed {name}.")


def _working_repository(repo: Path) -> Repository:
    repository = Repository.open(repo.absolute(), orchestra_home())
    if repository.bare:
        raise UsageError(f"{repository.root} is bare. Run this in a clone that has a working tree.")
    return repository


def _offer_at(address: str | None, ref: str | None) -> _Offer:
    """Return what the repository at an address offers. None means the built-in packs."""
    if address is None:
        if ref:
            raise UsageError("--ref needs --from, to say which repository it is in.")
        return _Offer(*built_in_packs(), (_BUILT_IN, None))
    address = address if Path(address).exists() else github_address(address)
    repository, findings = Repository.open(address, orchestra_home()), Findings()
    commit = repository.resolve(ref or "HEAD")
    checkout = RepositoryCommit(without_login(address), commit, repository.files(commit))
    offered, plugins = read_index(checkout.tree), read_marketplace(checkout, findings)
    if offered is None and plugins is None:
        raise UsageError(Problem(f"That repository has no {INDEX} or {MARKETPLACE}.", "Check the address."))
    for warning in findings.warnings:
        warn(warning)
    return _Offer(offered or [], checkout.tree, (checkout.address, commit), plugins or [])


def _plugin_called(name: str, offer: _Offer) -> Plugin:
    found = [plugin for plugin in offer.plugins if plugin.name == name]
    if len(found) > 1:
        cause = f"The plugin at line {found[0].entry.location.line} is also called `{name}`."
        raise UsageError(found[1].entry.location.problem(cause, TELL_AUTHOR))
    if not found:
        names = [*(pack.name for pack in offer.packs), *(plugin.name for plugin in offer.plugins)]
        is_long = len(names) > 30 and not nearest(name, names)
        remedy = "Look for it with `orchestra packs search`." if is_long else suggest(name, names)
        remedy += "" if offer.origin[1] else " Name another repository with --from."
        raise UsageError(Problem(f"No pack is called `{name}`.", remedy))
    return found[0]


def _plugin_row(plugin: Plugin) -> _Row:
    row = _Row(plugin.name, plugin.description, plugin.marketplace.address, plugin.marketplace.commit)
    if not plugin.is_in_marketplace:
        return row
    try:
        layout = read_layout(plugin, plugin.marketplace, folder_in_marketplace(plugin))
    except UsageError as error:
        warn(f"`{plugin.name}` cannot be installed. {error}")
        return row
    agents = [shown(Path(path).stem) for path in layout.agents]
    skills = [shown(Path(path).parent.name or plugin.name) for path in layout.skills]
    return replace(row, agents=agents, skills=skills)


def _add_plugin(repository: Repository, plugin: Plugin, force: bool, trust: bool, as_json: bool) -> None:
    checkout, folder = fetch_plugin(plugin, orchestra_home(), trusted=trust)
    files, prefix = plugin_files(plugin, checkout, folder), f"plugins/{plugin.name}/"
    for entry in Library(repository.working_files()).entries:
        if entry.id in files.agents and entry.plugin not in (None, plugin.name):
            raise UsageError(Problem(f"`{entry.plugin}` installed `{entry.id}`.", "Remove that pack first."))
    pack = install(
        repository.root,
        plugin.name,
        InstalledPack(plugin.description, checkout.address, checkout.commit, {}, plugin.marketplace.address),
        {prefix + path: data for path, data in files.contents.items()},
        {prefix + path for path in files.executable},
        force=force,
    )
    if as_json:
        parts = {"agents": files.agents, "skills": files.skills, "left_out": files.left_out}
        print_json({"name": plugin.name, **to_data(pack), **parts})
        return
    say(f"Added {plugin.name} from {checkout.address} at {checkout.commit[:12]}.")
    for title, names in (("Agents", files.agents), ("Skills", files.skills), ("Left out", files.left_out)):
        if names:
            say("\n  ".join([f"{title}:", *names]))
    say("Read these, then commit them:")
    say(f"  {PLUGINS}/{plugin.name}/ ({count(len(pack.files), 'file')})\n  .orchestra/packs.lock")


def _known(repo: Path) -> list[_Row]:
    """Return the built-in and the installed packs."""
    try:
        root = Repository.open(repo.absolute(), orchestra_home()).root
    except UsageError:
        # The built-in packs can be listed from anywhere.
        root = repo
    rows = {pack.name: _Row(pack.name, pack.description, _BUILT_IN, None) for pack in built_in_packs()[0]}
    for name, pack in installed_packs(root).items():
        rows[name] = _Row(name, pack.description, pack.source if pack.commit else "your copy", pack.commit)
    return list(rows.values())


def _print(rows: list[_Row], as_json: bool) -> None:
    if as_json:
        print_json(rows)
    elif rows:
        cells = ((row.name, f"{row.source} {(row.commit or '')[:12]}", _summary(row)) for row in rows)
        print_table(("PACK", "FROM", "DESCRIPTION"), cells)
    else:
        say("No pack matches.")


def _summary(row: _Row) -> str:
    if row.agents is None or row.skills is None:
        return row.description
    return f"({count(len(row.agents), 'agent')}, {count(len(row.skills), 'skill')}) {row.description}"
