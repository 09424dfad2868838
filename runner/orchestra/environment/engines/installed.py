"""Finds an engine's program in the wheel that is installed beside Orchestra, without importing its code."""

import hashlib
import json
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestra.core.engines import BUILT_IN_ENGINES, EngineInfo, Program
from orchestra.core.errors import Problem, UsageError
from orchestra.core.extras import install_command

# Not under /opt or /usr, which bubblewrap shows read-only.
ROOT = "/engines"
LAYER_REPOSITORY = "orchestra-engine"
_ELF_MACHINES = {62: "amd64", 183: "arm64"}


@dataclass(frozen=True)
class Installed:
    """An engine's program on this machine."""

    engine: EngineInfo
    program: Program
    version: str
    """The wheel's."""
    folder: Path

    @property
    def architecture(self) -> str | None:
        """Docker's name for its architecture, or None if it is not a Linux program."""
        return linux_architecture(self.folder / self.program.executable)


def find_installed(engine: EngineInfo) -> Installed:
    """Return the installed program of an engine that has one, or raise `UsageError`."""
    from importlib.metadata import PackageNotFoundError, distribution

    program = engine.program
    assert program
    try:
        wheel = distribution(program.distribution)
    except PackageNotFoundError:
        is_extra = engine.name in BUILT_IN_ENGINES
        remedy = f"Run `{install_command(engine.name)}`." if is_extra else "Install it beside Orchestra."
        raise UsageError(
            Problem(f"The engine {engine.name} needs the package {program.distribution}.", remedy)
        ) from None
    return Installed(engine, program, wheel.version, Path(str(wheel.locate_file(program.folder))).resolve())


def program_folder(engine: EngineInfo, sandbox: str) -> str:
    """Return the folder in which commands find an engine's program, in this kind of sandbox."""
    return str(find_installed(engine).folder) if sandbox == "host" else posixpath.join(ROOT, engine.name)


def program_path(engine: EngineInfo, sandbox: str) -> str:
    """Return the path by which commands run an engine's program, in this kind of sandbox."""
    assert engine.program
    return posixpath.join(program_folder(engine, sandbox), engine.program.executable)


def install_prefix(commands: Sequence[str]) -> str:
    """Return the folder, within the sandbox's home, that these install commands get as `PREFIX`."""
    return f".orchestra/engines/{hashlib.sha256(json.dumps(list(commands)).encode()).hexdigest()[:12]}"


def linux_architecture(path: Path) -> str | None:
    """Return Docker's name for the architecture of a Linux program, or None for any other file."""
    try:
        with path.open("rb") as file:
            header = file.read(20)
    except OSError:
        return None
    return _ELF_MACHINES.get(int.from_bytes(header[18:], "little")) if header[:4] == b"\x7fELF" else None
