"""Reads and swaps the part of a file that defines a check, where the rest is dependencies, metadata or code."""

import configparser
import io
import json
import posixpath
import re
import tomllib
from typing import Any

_PYTHON_TOOLS = (
    "pytest coverage tox ruff black isort flake8 pylint bandit codespell mypy pyright basedpyright ty pyrefly"
    " importlinter poe taskipy pdm.scripts"
)
_NODE_KEYS = "scripts jest mocha ava tap nyc c8 eslintConfig eslintIgnore prettier xo standard"
_KEYS: dict[str, list[tuple[str, ...]]] = {
    "pyproject.toml": [("tool", *tool.split(".")) for tool in _PYTHON_TOOLS.split()],
    "Cargo.toml": [
        ("lints",),
        ("workspace", "lints"),
        ("package", "autotests"),
        ("lib", "test"),
        ("lib", "doctest"),
    ],
    "package.json": [(key,) for key in _NODE_KEYS.split()],
    "composer.json": [("scripts",)],
}
_INI_SECTION = re.compile(r"tool:pytest|coverage:|flake8|mypy|isort|pylint|pycodestyle|tox:|testenv")
_RUST_TESTS = re.compile(rb"^#\[cfg\(test\)\]\s+mod \w+ \{.*?^\}", re.M | re.S)
_ALWAYS_PASSES = re.compile(
    r"^\s*(?:echo\b[^&|;]*|true|:|exit 0|)\s*$|(?:\|\||;)\s*(?:true|:|exit 0|echo\b[^&|;]*)\s*$"
)
_UNREADABLE = (ValueError, configparser.Error, RecursionError)


def has_sections(path: str) -> bool:
    """Return whether only a part of such a file can define a check, as in `pyproject.toml`."""
    return posixpath.basename(path) in (*_KEYS, "setup.cfg") or path.endswith(".rs")


def differ(path: str, old: bytes | None, new: bytes | None) -> bool:
    """Return whether the sections differ. False for a file that cannot be parsed: its own check will say so."""
    if path.endswith(".rs") and (old is None or new is None):
        return False
    try:
        return _sections(path, old or b"") != _sections(path, new or b"")
    except _UNREADABLE:
        return False


def transplant(path: str, source: bytes | None, target: bytes | None) -> bytes:
    """Return `target` with the sections of `source`. `differ` must have parsed both."""
    wanted, target = _sections(path, source or b""), target or b""
    if path.endswith(".rs"):
        return b"\n".join([_RUST_TESTS.sub(b"", target), *wanted.values()])
    if path.endswith(".cfg"):
        parser, out = _ini(target), io.StringIO()
        for name in filter(_INI_SECTION.match, parser.sections()):
            parser.remove_section(name)
        parser.read_dict(wanted)
        parser.write(out)
        return out.getvalue().encode()
    document = _load(path, target)
    for *parents, key in _KEYS[posixpath.basename(path)]:
        table, value = document, wanted.get((*parents, key))
        for parent in parents:
            table = table.get(parent, {}) if value is None else table.setdefault(parent, {})
        table.pop(key, None)
        if value is not None:
            table[key] = value
    if path.endswith(".json"):
        return json.dumps(document, indent=2).encode() + b"\n"
    import tomli_w

    return tomli_w.dumps(document).encode()


def scripts(package_json: bytes | None) -> dict[str, str]:
    """Return the scripts of a `package.json` by name; none if it cannot be parsed."""
    try:
        found = _load("package.json", package_json or b"").get("scripts")
    except _UNREADABLE:
        return {}
    return {name: str(text) for name, text in found.items()} if isinstance(found, dict) else {}


def disabled_scripts(old: bytes | None, new: bytes | None) -> list[str]:
    """Return the scripts of a `package.json` that could fail, and no longer can."""
    before = scripts(old)
    return [
        name
        for name, text in scripts(new).items()
        if _ALWAYS_PASSES.search(text) and not _ALWAYS_PASSES.search(before.get(name, ""))
    ]


def _sections(path: str, data: bytes) -> dict[Any, Any]:
    if path.endswith(".rs"):
        return dict(enumerate(_RUST_TESTS.findall(data)))
    if path.endswith(".cfg"):
        parser = _ini(data)
        return {name: dict(parser[name]) for name in filter(_INI_SECTION.match, parser.sections())}
    document, found = _load(path, data), {}
    for keys in _KEYS[posixpath.basename(path)]:
        value: Any = document
        for key in keys:
            if not isinstance(value, dict):
                raise ValueError(f"{key} is in something that is not a table")
            value = value.get(key, {})
        if value != {}:
            found[keys] = value
    return found


def _load(path: str, data: bytes) -> dict[str, Any]:
    text = data.decode("utf-8-sig")
    document = json.loads(text or "{}") if path.endswith(".json") else tomllib.loads(text)
    if not isinstance(document, dict):
        raise ValueError("it is not an object")
    return document


def _ini(data: bytes) -> configparser.RawConfigParser:
    parser = configparser.RawConfigParser()
    parser.read_string(data.decode("utf-8-sig"))
    return parser
