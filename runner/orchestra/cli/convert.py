"""`orchestra convert`: a manifest into AGENTS.md, or back."""

from pathlib import Path

import click

from orchestra.cli.output import json_option, print_json, say
from orchestra.config.formats.convert import convert as converted
from orchestra.config.formats.write import inside, write_file
from orchestra.config.layers import AGENTS_MD, MANIFESTS, read_bytes
from orchestra.config.library import NoFiles
from orchestra.core.errors import UsageError
from orchestra.core.files import FileTree
from orchestra.core.home import orchestra_home
from orchestra.repo.repository import Repository


@click.command()
@click.argument("source", required=False, type=click.Path(path_type=Path))
@click.argument("target", required=False, type=click.Path(path_type=Path))
@click.option("--print", "only_print", is_flag=True, help="Print the result instead of writing it.")
@click.option("--force", is_flag=True, help="Overwrite conflicting settings in TARGET.")
@json_option
def convert(source: Path | None, target: Path | None, only_print: bool, force: bool, as_json: bool) -> None:
    """Convert a manifest to AGENTS.md, or back. SOURCE and the rest of TARGET are kept.

    SOURCE defaults to the repository's manifest, or else its AGENTS.md. TARGET defaults to the other, in the
    same folder.
    """
    root, files = _project(source.absolute().parent if source else Path.cwd())
    source = source or _first(root, (*MANIFESTS, *AGENTS_MD))
    if source is None:
        raise UsageError(f"{root} has no {MANIFESTS[0]} or AGENTS.md. Name the file to convert.")
    names = MANIFESTS if source.suffix.lower() == ".md" else AGENTS_MD
    path = target or inside(source.parent, (_first(source.parent, names) or Path(names[0])).name)
    target = target or _first(source.parent, names) or source.parent / names[0]
    if target.suffix.lower() not in (".md", ".json", ".yaml", ".yml"):
        raise UsageError(f"{target} is not a format for teams. Use a name that ends in .md, .json or .yaml.")
    present = read_bytes(path) if path.exists() else None
    text = converted(read_bytes(source), str(source), present, str(target), files, force=force)
    if not only_print:
        write_file(path.resolve(), text)
    if as_json:
        print_json({"source": str(source), "target": str(target), "written": not only_print, "text": text})
    elif only_print:
        say(text.rstrip())
    else:
        say(f"Wrote {target}.")
        say("If both files define a team, the manifest wins. Keep the team in only one of them.")


def _project(folder: Path) -> tuple[Path, FileTree]:
    """Return the root and files of the folder's repository.

    A file outside any repository can be converted too, unless it refers to a repository's definitions.
    """
    try:
        repository = Repository.open(folder, orchestra_home())
    except UsageError:
        return folder, NoFiles()
    return repository.root, repository.working_files()


def _first(folder: Path, names: tuple[str, ...]) -> Path | None:
    return next((folder / name for name in names if (folder / name).is_file()), None)
