"""Reads Hatch's environments and PDM's scripts."""

import re
import shlex
from typing import Any

from orchestra.environment.languages.python_session import (
    MAX_DEPTH,
    UNKNOWN,
    PythonSession,
    split_command,
    strings,
)
from orchestra.environment.project import Project, string, table

_MAX_STEPS = 100
_HATCH_TEST = {"dependencies": ["pytest", "pytest-mock"], "scripts": {"run": "pytest{env:ARGS:} {args}"}}


def hatch_sessions(project: Project, pyproject: dict[str, Any]) -> list[PythonSession]:
    """Return a session for each script of each environment. One called `test` is named after its environment."""
    file = "hatch.toml" if "hatch.toml" in project.paths else "pyproject.toml"
    environments = table(
        project.toml(file) if file == "hatch.toml" else table(pyproject, "tool", "hatch"), "envs"
    )
    sessions = []
    for name in list(environments)[:_MAX_STEPS]:
        settings = _inherited(environments, name)
        scripts = table(settings, "scripts")
        for script in list(scripts)[:_MAX_STEPS] or [""]:
            label = "test" if name == "hatch-test" and script == "run" else script or name
            session = PythonSession(label, f"{file}, Hatch's environment {name}")
            for key in ("dependencies", "extra-dependencies"):
                session.install([_filled(each) for each in strings(settings.get(key))])
            session.extras += strings(settings.get("features"))
            session.groups += strings(settings.get("dependency-groups"))
            session.variables = {key: _filled(str(each)) for key, each in table(settings, "env-vars").items()}
            listing = f"hatch --env {shlex.quote(name)} dep show requirements --all"
            session.own_setup = (f"{listing} > ~/requirements.txt", "pip install -e . -r ~/requirements.txt")
            _run(session, {key: strings(each) for key, each in scripts.items()}, script)
            sessions.append(session)
    return sessions


def _inherited(environments: dict[str, Any], name: str) -> dict[str, Any]:
    chain = [name]
    while name != "hatch-test" and not table(environments, chain[-1]).get("detached"):
        if (parent := string(environments, chain[-1], "template") or "default") in chain:
            break
        chain.append(parent)
    settings: dict[str, Any] = dict(_HATCH_TEST) if name == "hatch-test" else {}
    for own in (table(environments, each) for each in reversed(chain)):
        settings |= own | {"scripts": table(settings, "scripts") | table(own, "scripts")}
    return settings


def pdm_sessions(pyproject: dict[str, Any]) -> list[PythonSession]:
    """Return a session for each script. What it needs is in the project's groups, which it does not name."""
    settings = table(pyproject, "tool", "pdm", "scripts")
    scripts = {}
    for name, script in settings.items():
        command = table(script).get("cmd")
        whole = shlex.join(strings(command)) if isinstance(command, list) else command
        scripts[name] = strings(whole or string(script, "shell") or table(script).get("composite") or script)
    sessions = []
    for name in list(scripts)[:_MAX_STEPS]:
        session = PythonSession(name, "pyproject.toml, [tool.pdm.scripts]")
        variables = table(settings, "_", "env") | table(settings, name, "env")
        session.variables = {key: str(value) for key, value in variables.items()}
        session.folder = string(settings, name, "working_dir") or "."
        _run(session, scripts, name)
        sessions.append(session)
    return sessions


def _run(session: PythonSession, scripts: dict[str, list[str]], name: str) -> None:
    """Give the session the commands of a script, in which a command may be another script's name."""
    pending: list[tuple[list[str], tuple[str, ...]]] = [([name], ())] if name else []
    for _ in range(_MAX_STEPS):
        if not pending:
            return
        words, callers = pending.pop()
        if words[0] in scripts and words[0] not in callers and len(callers) < MAX_DEPTH:
            steps = [step for line in scripts[words[0]] for step in split_command(_filled(line.lstrip("- ")))]
            pending += [([*step, *words[1:]], (*callers, words[0])) for step in reversed(steps) if step]
        else:
            session.run(words)


def _filled(text: str) -> str:
    """Return the text with each field, such as `{args:tests}`, replaced by its default."""

    def value(found: re.Match[str]) -> str:
        kind, _, rest = found[1].partition(":")
        if kind == "args":
            return rest
        if kind == "env" and ":" in rest:
            return rest.partition(":")[2]
        return (
            "." if kind == "root" and rest != "uri" else "" if found[1] == "env:HATCH_TEST_ARGS" else UNKNOWN
        )

    for _ in range(MAX_DEPTH):
        text = re.sub(r"\{([^{}]*)\}", value, text)
    return text
