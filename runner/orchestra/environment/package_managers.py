"""Makes package managers work in a sandbox: as an ordinary user, with the host's mirrors, under its home."""

import asyncio
import hashlib
import re
import shlex
from pathlib import Path

from orchestra.core.environment import Environment
from orchestra.core.errors import RunFailed
from orchestra.core.text import inert
from orchestra.environment.languages.registry import LANGUAGES
from orchestra.environment.network import GENERAL_BUNDLE_VARIABLES, HostNetwork
from orchestra_sandbox.sandbox import Sandbox

_HERE = Path(__file__).parent
_PYTHON_TOOLS = ("uv", "poetry", "pipenv", "pdm", "tox", "nox", "hatch", "pre-commit")
_SHIMMED = ("python", "python3", "pip", "pip3", *_PYTHON_TOOLS, "corepack", "pnpm", "yarn")
# The shims come first, because a project may install uv or Poetry into its own environment.
_PATH = (".orchestra/bin", ".venv/bin", ".local/bin", ".cargo/bin", "go/bin")
_JAVASCRIPT = re.compile(r"\b(?:npm|npx|pnpm|yarn|bun|node|jest|vitest)\b")
_APPLY_PATCH = '#!/bin/sh\nexec {python} -I -S -X utf8 "${{0%/*}}/../apply_patch.py" "$@"\n'
_SECONDS = 120


async def equip(sandbox: Sandbox, environment: Environment, host: HostNetwork, *, reaches_more: bool) -> None:
    """Install the package managers' shims and settings in a new sandbox, and fill `sandbox.env`.

    Call it after each launch and before any setup. It writes only under the sandbox's home folder.
    `reaches_more` says that the user lets commands reach other hosts than setup does.
    """
    home = sandbox.paths.home
    files = {
        ".orchestra/shim.sh": (_HERE / "shim.sh").read_bytes(),
        ".orchestra/make_venv.py": (_HERE / "make_venv.py").read_bytes(),
        ".orchestra/apply_patch.py": (_HERE / "apply_patch.py").read_bytes(),
        ".orchestra/bin/apply_patch": _APPLY_PATCH.format(python=shlex.quote(sandbox.python)).encode(),
        **host.files(),
    }
    stamp = shlex.quote(f"{home}/.orchestra/{hashlib.sha256(repr(files).encode()).hexdigest()[:16]}")
    if await _run(sandbox, f"[ -e {stamp} ] || echo new"):
        await asyncio.gather(*(sandbox.write(f"{home}/{name}", content) for name, content in files.items()))
        links = "".join(f" && ln -sf ../shim.sh bin/{name}" for name in _SHIMMED)
        await _run(
            sandbox, f'cd "$HOME/.orchestra" && chmod +x shim.sh bin/apply_patch{links} && : > {stamp}'
        )
    # An image's packages were put there for the project. A host's would hide what the setup forgot.
    inherits = sandbox.kind == "docker" or not environment.setup
    network = host.variables(home)
    if "pypi" in environment.indexes and not reaches_more:
        # The tests of Python's HTTP libraries fail with these. Setup and the package managers still get them.
        network = {name: value for name, value in network.items() if name not in GENERAL_BUNDLE_VARIABLES}
    # JavaScript's test runners would watch for changes. Other projects take `CI` to promise services and secrets.
    commands = " ".join([*environment.programs, *environment.setup, *environment.checks])
    sandbox.env.update(
        {
            **({"CI": "true"} if "npm" in environment.indexes or _JAVASCRIPT.search(commands) else {}),
            **{
                name: re.sub("^~", lambda _: home, value)
                for language in LANGUAGES
                for name, value in language.variables.items()
            },
            "PATH": ":".join([*(f"{home}/{folder}" for folder in _PATH), sandbox.search_path]),
            "ORCHESTRA_PYTHON_PACKAGES": "inherited" if inherits else "isolated",
            **network,
            **environment.env,
        }
    )


def setup_variables(sandbox: Sandbox, host: HostNetwork) -> dict[str, str]:
    """Return the certificate variables that `equip` kept from other commands."""
    return {
        name: value for name, value in host.variables(sandbox.paths.home).items() if name not in sandbox.env
    }


async def _run(sandbox: Sandbox, command: str) -> str:
    result = await sandbox.run(command, timeout=_SECONDS)
    output = (result.head + result.tail).decode(errors="replace")
    if result.exit_code != 0:
        raise RunFailed(f"Could not prepare the sandbox's home folder: {inert(output)}")
    return output
