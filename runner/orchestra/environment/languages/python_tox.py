"""Reads tox's environments, from `tox.ini`, `setup.cfg`, `pyproject.toml` or `tox.toml`."""

import configparser
import posixpath
import re
import shlex
from collections.abc import Iterable
from typing import Any

from orchestra.environment.languages.python_session import (
    MAX_DEPTH,
    MAX_TEXT,
    TEST_NAME,
    UNKNOWN,
    PythonSession,
    names_in,
    split_command,
    strings,
)
from orchestra.environment.project import Project, string, table

_MAX_ENVIRONMENTS = 500
_MAX_READ = 20
_MAX_SUBSTITUTIONS = 500
_PYTHON = re.compile(r"(?:py(?:thon)?)?3\.?(\d+)|py3?")
_UNUSUAL = re.compile(
    r"main|master|dev|latest|pre\b|nightly|min|oldest|lowest|lint|mypy|typ|doc|flake|integr"
)
_CONDITION = re.compile(r"([\w!{},.-][\w!{},. -]{0,200}):(?:\s+(.*)|$)")
_ROOT = "\1"
_CONSTANTS = {
    "toxinidir": _ROOT,
    "toxroot": _ROOT,
    "envpython": "python",
    "basepython": "python",
    "envbindir": "\2",
    "/": "/",
    ":": ":",
}
Sections = dict[str, dict[str, str]]


def tox_sessions(project: Project, pyproject: dict[str, Any], python: str) -> list[PythonSession]:
    """Return the test environment for this version of Python, and then those that have a section of their own."""
    file, sections = _settings(project, pyproject)
    if not sections:
        return []
    core = sections.get("tox") or sections.get("tox:tox", {})
    listed = expand(re.sub(r"#.*", "", core.get("envlist", "")))
    named = [name for section in sections if section.startswith("testenv:") for name in expand(section[8:])]
    others = [name for name in named if not _PYTHON.match(name)]
    names = list(dict.fromkeys([_test_environment(listed, named, python), *others]))
    return [_Environment(sections, name).session(file) for name in names[:_MAX_READ]]


def expand(text: str) -> list[str]:
    """Return the names that a list such as `py{311,312}-dj{42,52}, docs` stands for, up to a limit."""
    items = re.findall(r"(?:\{[^{}]*\}|[^\s,{}])+", text)[::-1]
    names: list[str] = []
    while items and len(names) < _MAX_ENVIRONMENTS:
        item = items.pop()
        if len(item) > 1000:
            continue
        if not (group := re.search(r"\{([^{}]*)\}", item)):
            names.append(item)
            continue
        choices = []
        for choice in re.sub(r"\s", "", group[1]).split(","):
            span = re.fullmatch(r"(\d{1,3})-(\d{1,3})", choice)
            choices += [str(n) for n in range(int(span[1]), int(span[2]) + 1)] if span else [choice]
        items += [item[: group.start()] + choice + item[group.end() :] for choice in choices[::-1] or [""]]
    return names


def _test_environment(listed: list[str], named: list[str], python: str) -> str:
    """Return the first ordinary environment for this Python or, failing that, for the nearest one."""
    wanted = int(python.partition(".")[2])

    def distance(name: str) -> int | None:
        found = next(filter(None, map(_PYTHON.fullmatch, name.split("-"))), None)
        return abs(int(found[1] or wanted) - wanted) if found and len(name) < 200 else None

    ranked = [
        (bool(_UNUSUAL.search(name)), away, index, name)
        for index, name in enumerate(listed)
        if (away := distance(name)) is not None
    ]
    by_name = next((name for name in [*listed, *named] if TEST_NAME.fullmatch(name) or name == "unit"), None)
    if ranked and not min(ranked)[0]:
        return min(ranked)[-1]
    return by_name or (min(ranked)[-1] if ranked else "py")


def _settings(project: Project, pyproject: dict[str, Any]) -> tuple[str, Sections]:
    """Return the file that tox would read, and its settings as an INI file has them."""
    native = table(pyproject, "tool", "tox")
    if "tox.ini" in project.paths:
        return "tox.ini", _from_ini(project.text("tox.ini"))
    if "[tox:tox]" in (text := project.text("setup.cfg")):
        return "setup.cfg", _from_ini(text)
    if legacy := string(native, "legacy_tox_ini"):
        return "pyproject.toml", _from_ini(legacy)
    if native:
        return "pyproject.toml", _from_toml(native)
    return "tox.toml", _from_toml(project.toml("tox.toml")) if "tox.toml" in project.paths else {}


def _key(name: str) -> str:
    # tox takes both `set_env` and `setenv`.
    return name.replace("_", "").lower()


def _from_ini(text: str) -> Sections:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(text)
    except configparser.Error:
        return {}
    if not any(name.startswith("testenv") for name in parser.sections()):
        return {}
    return {name: {_key(key): value for key, value in parser[name].items()} for name in parser.sections()}


def _from_toml(settings: dict[str, Any]) -> Sections:
    def word(value: object) -> str:
        if string(value, "replace") == "posargs":
            return shlex.join(strings(table(value).get("default")))
        return shlex.quote(value) if isinstance(value, str) and value != "{posargs}" else line(value)

    def line(value: object) -> str:
        if isinstance(value, list):
            return " ".join(map(word, value))
        return string(value, "default") or UNKNOWN if isinstance(value, dict) else str(value)

    def text(value: object) -> str:
        if isinstance(value, dict) and "replace" not in value:
            return "\n".join(f"{name}={line(each)}" for name, each in value.items())
        return "\n".join(map(line, value if isinstance(value, list) else [value]))

    tables = {"testenv": table(settings, "env_run_base")}
    tables |= {f"testenv:{name}": table(each) for name, each in table(settings, "env").items()}
    sections = {
        name: {_key(key): text(value) for key, value in each.items()} for name, each in tables.items()
    }
    return sections | {
        "tox": {"envlist": "\n".join(strings(settings.get("env_list", settings.get("envlist"))))}
    }


class _Environment:
    """One environment's settings, with conditions and substitutions applied."""

    def __init__(self, sections: Sections, name: str) -> None:
        self._sections, self._name = sections, name
        self._factors = set(name.split("-"))
        own = [each for each in sections if each.startswith("testenv:") and name in expand(each[8:])]
        self._own = [*own[:1], "testenv"]
        self._substitutions = 0

    def session(self, file: str) -> PythonSession:
        place = f"[{self._own[0]}]" if file.endswith((".ini", ".cfg")) else f"tox's environment {self._name}"
        session = PythonSession(self._name, f"{file}, {place}")
        # The image has one Python, which need not be the one in the name.
        name = "-".join("py" if _PYTHON.fullmatch(factor) else factor for factor in self._name.split("-"))
        session.own_setup = (f"tox devenv --recreate -e {shlex.quote(name)} ~/.venv",)
        session.folder = posixpath.normpath(_from(".", self._value("changedir").strip() or "."))
        for line in _from(".", self._value("deps")).splitlines():
            session.install(line.split() if line.startswith("-") else [line])
        session.extras += names_in(self._value("extras"))
        session.groups += names_in(self._value("dependencygroups"))
        for line in _from(session.folder, self._value("setenv")).splitlines():
            name, _, value = line.partition("=")
            session.variables[name.strip()] = value.strip()
        commands = _from(session.folder, f"{self._value('commandspre')}\n{self._value('commands')}")
        for line in commands.splitlines():
            for words in split_command(line.lstrip("-! ")):
                session.run(words)
        return session

    def _value(self, key: str, sections: Iterable[str] = (), depth: int = 0) -> str:
        for section in sections or self._own:
            if (raw := self._sections.get(section, {}).get(key)) is not None:
                text = re.sub(r"\\\n\s*", " ", raw[:MAX_TEXT])
                lines = (re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines())
                return self._substitute("\n".join(filter(None, map(self._if_it_applies, lines))), depth)
        return ""

    def _if_it_applies(self, line: str) -> str:
        if not (found := _CONDITION.fullmatch(line)) or re.search(r"\w \w|\{(posargs|env)$", found[1]):
            return line
        applies = any(
            all((factor.lstrip("!") in self._factors) != factor.startswith("!") for factor in each.split("-"))
            for each in expand(found[1])
        )
        return found[2] or "" if applies else ""

    def _substitute(self, text: str, depth: int) -> str:
        text = text.replace(" []", " ")
        # Innermost first, since a default may hold another substitution.
        while found := re.search(r"(?<!\\)\{([^{}]*)\}", text):
            self._substitutions += 1
            if depth > MAX_DEPTH or len(text) > MAX_TEXT or self._substitutions > _MAX_SUBSTITUTIONS:
                return UNKNOWN
            text = text[: found.start()] + self._lookup(found[1], depth) + text[found.end() :]
        return text

    def _lookup(self, name: str, depth: int) -> str:
        kind, _, rest = name.partition(":")
        if reference := re.fullmatch(r"\[([^\]]+)\]([\w-]+)", name):
            return self._value(_key(reference[2]), [reference[1]], depth + 1)
        if kind == "posargs":
            return rest
        if kind == "tty":
            return rest.partition(":")[2]
        if kind == "env":
            variable, has_default, default = rest.partition(":")
            own = next(filter(None, (self._sections.get(each, {}).get("setenv") for each in self._own)), "")
            lines = (self._if_it_applies(line.strip()).partition("=") for line in own.splitlines())
            values = [value.strip() for key, _, value in lines if key.strip() == variable]
            if values and f"{{env:{variable}" not in values[-1]:
                return self._substitute(values[-1], depth + 1)
            return default if has_default else UNKNOWN
        return self._name if _key(name) == "envname" else _CONSTANTS.get(_key(name), UNKNOWN)


def _from(folder: str, text: str) -> str:
    """Return the text with its paths as seen from a folder of the project."""
    root = "." if folder == "." or UNKNOWN in folder else "/".join(".." for _ in folder.split("/"))
    text = text.replace("\2/", "").replace("\2", UNKNOWN)
    return text.replace(f"{_ROOT}/", "" if root == "." else f"{root}/").replace(_ROOT, root)
