"""Prepares an ACP agent's variables, home folder and command line from its settings."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from orchestra.agents.engines.engine import Launch
from orchestra.config.sections import Acp
from orchestra.environment.engines.installed import install_prefix
from orchestra.models.registry import BUILT_IN

SESSION_FILE = ".orchestra-session.json"

_REFERENCE = re.compile(r"\$(?:(\w+)|\{(\w+)\})", re.A)
_FIRST_WORD = re.compile(r"\s*(\w[\w.+-]*)(?=\s|$)", re.A)
_XDG_FOLDERS = {
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
}
_LINK_HOME = """\
for folder in {folders}; do
  mkdir -p "$HOME/$folder" || exit
  for entry in {home}/"$folder"/* {home}/"$folder"/.[!.]*; do
    name=$folder/${{entry##*/}}
    case $name in {own}) ;; *) [ ! -e "$entry" ] || ln -s "$entry" "$HOME/$name" ;; esac
  done
done"""


async def prepare(launch: Launch, settings: Acp) -> tuple[list[str], dict[str, str]]:
    """Write the agent's `files`, and return the arguments and the variables to start it with."""
    prefix = f"{launch.sandbox.home}/{install_prefix(settings.install)}"
    given = _gateway_variables(launch) | {"HOME": launch.folder, "PREFIX": prefix}
    # With the project's own key or address, the agent could get its model past the gateway.
    keys = [name for provider in BUILT_IN.values() for name in provider.key_variables]
    inherited = launch.variables(without=["ANTHROPIC_", "OPENAI_", *keys, *_XDG_FOLDERS])
    known = inherited | given
    own = {name: expand(value, known) for name, value in settings.env.items()}
    for path, text in settings.files.items():
        await launch.sandbox.write(f"{launch.folder}/{path}", expand(text, given).encode())
    links = _link_home(launch.sandbox.home, [SESSION_FILE, *settings.files, *settings.state])
    return in_shell(f"{links}\n{_prefer_installed(settings.command, prefix)}"), known | own


def in_shell(script: str) -> list[str]:
    """Return the arguments that run a script in Bash, as other commands are, or else in `sh`."""
    return ["/bin/sh", "-c", 'exec "$(command -v bash || echo /bin/sh)" -c "$1"', "sh", script]


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Replace `$NAME` and `${NAME}` for these variables. Any other `$`, as in `"$schema"`, stays."""
    return _REFERENCE.sub(lambda found: variables.get(found[1] or found[2], found[0]), text)


def _gateway_variables(launch: Launch) -> dict[str, str]:
    # OpenAI's SDKs expect the version in the base address, and Anthropic's add it themselves.
    maker, version = ("ANTHROPIC", "") if launch.api == "messages" else ("OPENAI", "/v1")
    return {
        "GATEWAY_URL": launch.url,
        "GATEWAY_KEY": launch.key,
        "GATEWAY_MODEL": launch.model,
        f"{maker}_BASE_URL": launch.url + version,
        f"{maker}_API_BASE": launch.url + version,
        f"{maker}_API_KEY": launch.key,
        f"{maker}_MODEL": launch.model,
    }


def _link_home(home: str, own: Sequence[str]) -> str:
    """Return a script that links all of the sandbox's `home` into the agent's, except the paths in `own`.

    The agent's commands then find the project's tools and caches, and no two conversations share a file.
    """
    parents = {str(parent) for path in own for parent in PurePosixPath(path).parents}
    folders = sorted({".", ".local", *_XDG_FOLDERS.values(), *parents})
    names = [path if "/" in path else f"./{path}" for path in (*folders, *own)]
    shared = [folder for folder in folders if not any(map(PurePosixPath(folder).is_relative_to, own))]
    return _LINK_HOME.format(
        folders=shlex.join(shared), home=shlex.quote(home), own="|".join(map(shlex.quote, names))
    )


def _prefer_installed(command: str, prefix: str) -> str:
    """Return `command` as a script that takes its program from `prefix`/bin if it is there.

    That folder stays off PATH, where the agent's own `python` or `node` would hide the project's.
    """
    if not (first := _FIRST_WORD.match(command)):
        return command
    installed = shlex.quote(f"{prefix}/bin/{first[1]}")
    return f"if [ -x {installed} ]; then\n{installed}{command[first.end() :]}\nelse\n{command}\nfi"
