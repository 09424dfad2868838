"""Edits top-level keys of a YAML settings file, and leaves the rest of its text as it is."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from orchestra.config.formats.yaml_json import read_settings
from orchestra.config.layers import as_layer
from orchestra.config.located import Findings, Location, Map
from orchestra.core.atomic import write_atomically
from orchestra.core.errors import UsageError


def parse_settings(text: str, location: Location) -> Map:
    """Return the settings in a file's text, without validating them. Raises `UsageError`."""
    findings = Findings()
    settings = as_layer(read_settings(text, location, findings), findings)
    findings.raise_problems()
    return settings


def with_sections(text: str, location: Location, sections: Mapping[str, str]) -> str:
    """Return the text with each key's lines replaced by its section, or removed if that is empty.

    Raises `UsageError` if anything else would change.
    """
    for key, section in sections.items():
        text = _with_section(text, location, key, section)
    return text


def _with_section(text: str, location: Location, key: str, section: str) -> str:
    before = parse_settings(text, location)
    lines = [f"{line}\n" for line in text.removesuffix("\n").split("\n")] if text else []
    start = end = len(lines)
    if key in before:
        start = (before.places[key].line or 1) - 1
        later = [place.line - 1 for place in before.places.values() if place.line and place.line - 1 > start]
        end = min(later, default=len(lines))
        while lines[end - 1].strip()[:1] in ("", "#"):
            end -= 1
    edited = "".join([*lines[:start], section, *lines[end:]])
    with suppress(UsageError):
        after, wanted = parse_settings(edited, location), parse_settings(section, location)
        if after.without(key) == before.without(key) and after.get(key) == wanted.get(key):
            return edited
    raise UsageError(f"{location.file} is laid out in a way that cannot be edited safely. Edit it by hand.")


def rewrite(path: Path, text: str) -> None:
    """Write a file's edited text, with the line ends that it had."""
    uses_crlf = path.exists() and b"\r\n" in path.read_bytes()
    write_atomically(path, (text.replace("\n", "\r\n") if uses_crlf else text).encode())
