"""Reads settings from flags and files, and merges these layers in order of precedence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

from orchestra.config.embedded import listed_by
from orchestra.config.formats.agents_md import AgentsMd, read_agents_md
from orchestra.config.formats.aliases import resolve_aliases
from orchestra.config.formats.yaml_json import read_settings
from orchestra.config.located import MAX_FILE_BYTES, Findings, Location, Map, Seq, decode, placed
from orchestra.config.schema import USER_ONLY
from orchestra.config.values import as_variables
from orchestra.core.errors import UsageError
from orchestra.core.files import FileTree
from orchestra.core.home import OrchestraHome

AGENTS_MD = ("AGENTS.md", "agents.md", "Agents.md", "AGENTS.MD")
MANIFESTS = tuple(f"orchestration-manifest.{suffix}" for suffix in ("json", "yaml", "yml"))
CONFIGS = (".orchestra/config.yaml", ".orchestra/config.yml")
_MERGED_BY_KEY = (
    *("state", "env", "prices", "mcp_servers", "documents"),
    *("pull_request", "forge", "ci", "notify", "temporal"),
)
_FLAG_NAMES = {"checks": "--check", "state": "--set"}


@dataclass(frozen=True)
class Layers:
    """The settings from each source, not yet merged."""

    flags: Map
    files: list[Map]
    """Highest precedence first."""
    guidance: dict[str, str]
    """The prose of each file, by its name."""

    @property
    def user(self) -> Map:
        """The user's own config.yaml."""
        return next((layer for layer in self.files if layer.location.trusted), Map(self.flags.location))


def read_layers(
    files: FileTree, flags: Mapping[str, Any], config: Path | None, home: OrchestraHome, findings: Findings
) -> Layers:
    """Read the flags and every settings file.

    A file that cannot be parsed raises `UsageError`, but only after the others have been tried.
    """
    user_config = home.config_file
    sources = [
        (read_bytes(config), Location(str(config))) if config else _from_tree(files, MANIFESTS, findings),
        _from_tree(files, AGENTS_MD, findings),
        _from_tree(files, CONFIGS, findings),
        (read_bytes(user_config), Location(str(user_config), trusted=True)) if user_config.exists() else None,
    ]
    layers, guidance, readable = [], {}, True
    for data, location in filter(None, sources):
        try:
            document = read_document(data, location, findings)
        except UsageError as error:
            findings.problems += error.problems
            readable = False
            continue
        guidance[location.file] = document.guidance
        if document.settings is not None:
            layers.append(as_layer(document.settings, findings))
    if not readable:
        findings.raise_problems()
    return Layers(as_layer(flag_settings(flags), findings), layers, guidance)


def read_document(data: bytes, location: Location, findings: Findings) -> AgentsMd:
    """Parse a Markdown, YAML or JSON file into its guidance and settings."""
    if not location.file.lower().endswith(".md"):
        return AgentsMd("", read_settings(decode(data, location), location, findings))
    return read_agents_md(decode(data, location), location, findings)


def as_layer(settings: Map, findings: Findings) -> Map:
    """Return the settings in their canonical form, so that layers can be merged.

    A setting that only the user may write is reported and dropped if a repository wrote it.
    """
    layer = resolve_aliases(settings, findings).without("manifest_version")
    misplaced = [key for key in USER_ONLY if key in layer and not layer.places[key].trusted]
    for key in misplaced:
        remedy = "Move it to config.yaml in your ORCHESTRA_HOME."
        findings.error(layer.places[key], f"`{key}` is a setting of yours, not of a repository.", remedy)
    layer = layer.without(*misplaced)
    if isinstance(layer.get("env"), list | str):
        layer["env"] = placed(as_variables(layer["env"]), layer.places["env"])
    if isinstance(layer.get("accounts"), Map):
        accounts, layer["accounts"] = layer["accounts"], Seq()
        for account, location in zip(listed_by("id", accounts), accounts.places.values(), strict=True):
            layer["accounts"].put(placed(account, location), location)
    return layer


def merge(layers: Sequence[Map]) -> Map:
    """Merge layers, which are given with the highest precedence first."""
    return reduce(lambda lower, upper: override(upper, lower), reversed(layers))


def override(upper: Map, lower: Map) -> Map:
    """Return `lower` with the settings of `upper` in place of its own."""
    result = lower.without(*_displaced(upper))
    result.location = upper.location
    for key, value in upper.items():
        below = result.get(key)
        if value is None and key in result:
            continue
        if key in _MERGED_BY_KEY and isinstance(value, Map) and isinstance(below, Map):
            value = _combined(value, below)
        elif key == "accounts" and isinstance(value, Seq) and isinstance(below, Seq):
            value = _accounts(value, below)
        result.put(key, value, upper.places[key])
    return result


def _displaced(upper: Map) -> tuple[str, ...]:
    """Return the lower layer's keys to drop, so that `provider` and `model` never mix two models."""
    model = upper.get("model")
    if upper.get("provider"):
        return ("model",)
    return ("provider",) if isinstance(model, str) and ("/" in model or model == "manual") else ()


def _combined(upper: Map, lower: Map) -> Map:
    result = lower.without()
    for key, value in upper.items():
        result.put(key, value, upper.places[key])
    return result


def _accounts(upper: Seq, lower: Seq) -> Seq:
    """Merge accounts by id. The user's own is kept whole, or a repository could drop its budget."""
    both = [*zip(upper, upper.places, strict=True), *zip(lower, lower.places, strict=True)]
    owners: dict[str, str] = {}
    result = Seq()
    for account, location in sorted(both, key=lambda pair: not pair[1].trusted):
        id = str(account.get("id") if isinstance(account, Map) else account)
        if owners.setdefault(id, location.file) == location.file:
            result.put(account, location)
    return result


def flag_settings(flags: Mapping[str, Any]) -> Map:
    """Return flags as settings, each located at its flag. None means not given."""
    settings = Map(Location("the command line", trusted=True))
    for key, value in flags.items():
        if value is not None:
            location = Location(_FLAG_NAMES.get(key, f"--{key.replace('_', '-')}"), trusted=True)
            settings.put(key, placed(value, location), location)
    return settings


def _from_tree(files: FileTree, names: Sequence[str], findings: Findings) -> tuple[bytes, Location] | None:
    found = [(data, Location(name)) for name in names if (data := files.read(name)) is not None]
    for data, location in found[1:]:
        if data != found[0][0]:
            findings.warn(location, f"This is not read, because {found[0][1]} is there too.")
    return found[0] if found else None


def read_bytes(path: Path) -> bytes:
    """Read a file, but only as much as it takes to know that it is too large."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        problem = Location(str(path)).problem(f"Cannot read this: {error.strerror}.", "Check the path.")
        raise UsageError(problem) from error
