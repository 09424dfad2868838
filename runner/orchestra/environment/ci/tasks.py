"""Reads the tasks of make, just and mise as shell scripts."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from orchestra.environment.ci.job import MAX_TEXT, UNKNOWN
from orchestra.environment.ci.yaml_file import text_of
from orchestra.environment.project import MISE_FILES, Project, items, string, table

_MAX_LINES = 5000
_MAX_TASKS_CALLED = 20
_MAKE_VARIABLE = re.compile(r"\$\$|\$[({]([\w.-]+)[)}]|\$[^\n]*")
_MAKE_ASSIGNMENT = re.compile(r"(export +)?([\w.-]+) *([:?+!]{0,2})= *(.*)")
_MAKE_RULE = re.compile(r"([^\s:=#][^:=#]*+)::?(?!=)([^#;=]*+)(?:;(.*)|#.*)?")
_JUST_ASSIGNMENT = re.compile(r"(export +)?([\w-]+) *:= *(.*)")
_JUST_RULE = re.compile(r"@?([A-Za-z_][\w-]*+)((?:'[^']*+'|\"[^\"]*+\"|[^:'\"])*+):(?!=)([^#]*+).*")


@dataclass
class NamedTask:
    """The commands of one task, each of which runs in its own shell."""

    needs: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class TaskFile:
    """A Makefile or its like. Its first task is the default."""

    path: str
    tasks: dict[str, NamedTask]
    env: dict[str, str] = field(default_factory=dict)

    def lines(self, name: str) -> list[str]:
        """Return a task's commands, after those of the tasks that it needs."""
        return list(self._lines(name, set()))

    def _lines(self, name: str, seen: set[str]) -> Iterator[str]:
        if name in self.tasks and name not in seen:
            seen.add(name)
            for needed in self.tasks[name].needs:
                yield from self._lines(needed, seen) if len(seen) < _MAX_TASKS_CALLED else [UNKNOWN]
            yield from self.tasks[name].lines


def task_file(project: Project, program: str, given: Mapping[str, str]) -> TaskFile | None:
    """Return the tasks that `make`, `just` or `mise` would find. `given` is the variables on its command line."""
    if program == "make":
        paths = project.present("GNUmakefile", "makefile", "Makefile")
        return _makefile(paths[0], project.text(paths[0]), given) if paths else None
    if program == "just":
        paths = project.present("justfile", "Justfile", ".justfile")
        return _justfile(paths[0], project.text(paths[0])) if paths else None
    return next((_mise(project, path) for path in project.present(*MISE_FILES)), None)


def _logical_lines(text: str) -> list[str]:
    lines = re.sub(r"\\\n[ \t]*", " ", text).split("\n")[:_MAX_LINES]
    return [line.rstrip() if len(line) < 2000 else f"\t{UNKNOWN}" for line in lines]


def _makefile(path: str, text: str, given: Mapping[str, str]) -> TaskFile:
    variables = {"MAKE": "make", "CURDIR": "$$PWD", "PWD": "$$PWD"}
    tasks: dict[str, NamedTask] = {}
    exported, current, conditions = [], NamedTask(), 0
    for line in _logical_lines(text):
        if line.startswith("\t"):
            current.lines.append(UNKNOWN if conditions and current.needs[-1:] == [""] else line.strip())
        elif re.match(r" *(ifn?(eq|def)|define)\b", line):
            conditions += 1
            current.needs.append("")
        elif re.match(r" *(endif|endef)\b", line):
            conditions = max(conditions - 1, 0)
        elif match := _MAKE_ASSIGNMENT.fullmatch(line.strip()):
            name, value = match[2], match[4].partition("#")[0].strip()
            if conditions or match[3] == "!":
                value = UNKNOWN
            if match[3] != "?" or name not in variables:
                variables[name] = (
                    f"{variables.get(name, '')} {value}"[:MAX_TEXT] if match[3] == "+" else value
                )
            exported += [name] if match[1] else []
        elif match := _MAKE_RULE.fullmatch(line):
            current = NamedTask(match[2].split(), [match[3]] if match[3] else [])
            tasks |= {name: current for name in match[1].split() if name[0] != "." and "%" not in name}
    variables |= given
    # An included file may set any variable. Without one, a variable that is never set is empty.
    unset = UNKNOWN if re.search(r"(?m)^-?include ", text) else ""

    def filled(line: str) -> str:
        def value(match: re.Match[str]) -> str:
            return match[0] if match[0] == "$$" else variables.get(match[1], unset) if match[1] else UNKNOWN

        for _ in range(5):
            line = _MAKE_VARIABLE.sub(value, line) if len(line) < 2000 and line.count("$") < 50 else UNKNOWN
        return line.replace("$$", "$").lstrip("@-+ ") if len(line) < 2000 else UNKNOWN

    default = variables.get(".DEFAULT_GOAL", "")
    return TaskFile(
        path,
        {
            name: NamedTask(tasks[name].needs, [filled(line) for line in tasks[name].lines[:100]])
            for name in [default, *tasks][:500]
            if name in tasks
        },
        {name: filled(variables[name]) for name in exported[:100]},
    )


def _justfile(path: str, text: str) -> TaskFile:
    lines = _logical_lines(text)
    assignments = [match for line in lines if (match := _JUST_ASSIGNMENT.fullmatch(line))][:100]
    variables = {match[2]: _just_value(match[3]) for match in assignments}
    tasks: dict[str, NamedTask] = {}
    current, parameters = NamedTask(), dict[str, str]()

    def value(match: re.Match[str]) -> str:
        return parameters.get(match[1].strip(), variables.get(match[1].strip(), UNKNOWN))

    for line in lines:
        if line.startswith((" ", "\t")):
            filled = re.sub(r"\{\{([^{}]*+)\}\}", value, line.strip().lstrip("@-"))
            current.lines.append(filled if len(filled) < 2000 else UNKNOWN)
        elif match := _JUST_RULE.fullmatch(line):
            current = tasks[match[1]] = NamedTask(re.findall(r"[\w-]+", match[3].partition("&&")[0]))
            parameters = {
                name: _just_value(default) if default else "" if mark == "*" else UNKNOWN
                for mark, name, default in re.findall(
                    r"""([*+]?)\$?([\w-]+)(?:=('[^']*'|"[^"]*"|\S+))?""", match[2]
                )
            }
    for task in tasks.values():
        if task.lines and task.lines[0].startswith("#!"):
            task.lines = ["\n".join(task.lines) if task.lines[0].endswith("sh") else UNKNOWN]
    return TaskFile(path, tasks, {match[2]: variables[match[2]] for match in assignments if match[1]})


def _just_value(typed: str) -> str:
    match = re.fullmatch(r"""(?:'([^']*)'|"([^"\\]*)") *(?:#.*)?""", typed)
    return match[1] or match[2] or "" if match else UNKNOWN


def _mise(project: Project, path: str) -> TaskFile:
    settings = project.toml(path)
    tasks = {}
    for name, task in table(settings, "tasks").items():
        lines = [
            text_of(line) or UNKNOWN for line in items(table(task).get("run", [] if table(task) else task))
        ]
        if folder := string(task, "dir"):
            lines = [f"cd {folder}\n{line}" for line in lines]
        is_plain = not table(task, "env") and not any("{{" in line or "{%" in line for line in lines)
        tasks[name] = NamedTask(
            list(map(text_of, items(table(task).get("depends")))), lines if is_plain else [UNKNOWN]
        )
    env = {name: value for name, value in table(settings, "env").items() if isinstance(value, str)}
    return TaskFile(path, tasks, {name: UNKNOWN if "{{" in value else value for name, value in env.items()})
