"""`orchestra packs`: agents and workflows to reuse, built in or from a Git repository."""

from dataclasses import dataclass
from pathlib import Path

import click

from orchestra.cli.output import json_option, print_json, print_table, say
from orchestra.config.packs import Pack, add_pack, built_in_packs, installed_packs, read_index, remove_pack
from orchestra.core.codec import to_data
from orchestra.core.errors import Problem, UsageError
from orchestra.core.files import FileTree
from orchestra.core.home import orchestra_home
from orchestra.core.text import suggest
from orchestra.repo.remotes import without_login
from orchestra.repo.repository import Repository

_BUILT_IN = "built in"
_repo = click.option("--repo", default=".", type=click.Path(path_type=Path), help="Your repository.")
_from = click.option("--from", "address", metavar="PATH|URL", help="A Git repository that offers packs.")
_ref = click.option("--ref", metavar="REF", help="The branch, tag or commit of --from.  [default: HEAD]")
_force = click.option("--force", is_flag=True, help="Discard your edits to the pack's files.")


@dataclass(frozen=True)
class _Row:
    name: str
    description: str
    source: str
    commit: str | None


@click.group()
def packs() -> None:
    """Find and install agents and workflows."""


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
    """List the packs whose name or description contains all of WORDS."""
    offered, _, origin = _source_of(address, ref)
    rows = [_Row(pack.name, pack.description, *origin) for pack in offered] if address else _known(repo)
    texts = ((row, f"{row.name} {row.description}".casefold()) for row in rows)
    _print([row for row, text in texts if all(word.casefold() in text for word in words)], as_json)


@packs.command()
@click.argument("name")
@_from
@_ref
@_force
@_repo
@json_option
def add(name: str, address: str | None, ref: str | None, force: bool, repo: Path, as_json: bool) -> None:
    """Copy a pack into .orchestra/, or update it. Without --from, copy a built-in one to edit."""
    repository = _working_repository(repo)
    offered, source, origin = _source_of(address, ref)
    by_name = {pack.name: pack for pack in offered}
    if name not in by_name:
        remedy = suggest(name, by_name) + ("" if address else " Name another repository with --from.")
        raise UsageError(Problem(f"No pack is called `{name}`.", remedy))
    pack = add_pack(repository.root, repository.working_files(), by_name[name], source, origin, force=force)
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


def _source_of(address: str | None, ref: str | None) -> tuple[list[Pack], FileTree, tuple[str, str | None]]:
    """Return the packs at an address, their files, and the address and commit to record. None means built in."""
    if address is None:
        if ref:
            raise UsageError("--ref needs --from, to say which repository it is in.")
        return *built_in_packs(), (_BUILT_IN, None)
    repository = Repository.open(address, orchestra_home())
    commit = repository.resolve(ref or "HEAD")
    files = repository.files(commit)
    return read_index(files), files, (without_login(address), commit)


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
        cells = ((row.name, f"{row.source} {(row.commit or '')[:12]}", row.description) for row in rows)
        print_table(("PACK", "FROM", "DESCRIPTION"), cells)
    else:
        say("No pack matches.")
