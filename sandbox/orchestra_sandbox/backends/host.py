"""No isolation: commands run as the user, in a temporary folder, with no keys in their variables."""

import os
import sys
from pathlib import Path

from orchestra_sandbox.backends.local import make_folder, spawn
from orchestra_sandbox.backends.machine import Machine
from orchestra_sandbox.shipment import PYTHON_ARGUMENTS
from orchestra_sandbox.spec import Paths, SandboxSpec

INHERITED = (
    *("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "USER", "LOGNAME"),
    *("JAVA_HOME", "GOROOT", "SDKROOT", "DEVELOPER_DIR", "PYENV_VERSION"),
)
# Version managers look under HOME, which the sandbox replaces.
TOOLCHAINS = {
    "RUSTUP_HOME": ".rustup",
    "PYENV_ROOT": ".pyenv",
    "RBENV_ROOT": ".rbenv",
    "VOLTA_HOME": ".volta",
}


async def check() -> None:
    """Do nothing, since this backend needs only what Orchestra itself does."""


async def start(spec: SandboxSpec) -> Machine:
    folder = make_folder("workspace", "home", "scratch", "tmp")
    paths = Paths(str(folder / "workspace"), str(folder / "home"), str(folder / "scratch"))
    env = {**_inherited(), "HOME": paths.home, "TMPDIR": str(folder / "tmp")}
    return await spawn([sys.executable, *PYTHON_ARGUMENTS], folder, paths, env)


def _inherited() -> dict[str, str]:
    usual = {name: Path.home() / folder for name, folder in TOOLCHAINS.items()}
    return {
        **{name: str(folder) for name, folder in usual.items() if folder.is_dir()},
        **{name: os.environ[name] for name in (*INHERITED, *TOOLCHAINS) if name in os.environ},
    }
