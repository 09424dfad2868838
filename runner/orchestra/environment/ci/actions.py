"""Picks from a job the commands that install, build, test and lint, following the tasks and scripts it calls."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from orchestra.environment.ci.job import MAX_TEXT, SECRET, WORKSPACE, DeclaredJob, DeclaredStep
from orchestra.environment.ci.known import REACHES_OUT, Kind, recognise, unwrap
from orchestra.environment.ci.shell import ParsedCommand, read_script
from orchestra.environment.ci.tasks import task_file
from orchestra.environment.project import Project, string, table

MAX_COMMANDS = 300
"""How many commands of a job are read, with those of the tasks and scripts that it calls."""
_MAX_CALLS = 12
_MAX_MANIFESTS = 10
_TEST_TASK = re.compile(r"((run|unit|ci)[-_]?)?(tests?|check|pytest|unittests?)([-_:](unit|all|ci|start))?")
_SETUP_TASK = re.compile(r"(dev[-_])?(install|setup|bootstrap|deps|init)([-_](dev|deps|env))?")
_NEEDS_MORE = re.compile(r"\b(sudo|docker|podman|kubectl|ssh|scp|aws|gcloud|gh)\s")


@dataclass(frozen=True)
class JobCommand:
    """A command that may be taken from a job."""

    kind: Kind
    ecosystem: str
    """Empty where the command does not show it, as with `make test`."""
    command: ParsedCommand
    origin: str


def actions_of(project: Project, job: DeclaredJob) -> list[JobCommand]:
    """Return a job's known commands, in order, each with all the variables that it is given.

    A step that is handed a secret is left out whole.
    """
    reader = _Reader(project, dict(job.env))
    steps = (step for step in job.steps if not any(SECRET in value for value in step.env.values()))
    return [action for step in steps for action in reader.step(step, job.origin) if action]


def _with_own_folder(script: str, path: str) -> str:
    """Return a script with the usual ways to find its own folder, or the repository's root, worked out."""
    if len(script) > MAX_TEXT or not re.fullmatch(r"[\w./-]+", path):
        return script
    own = posixpath.join(WORKSPACE, posixpath.dirname(path))
    script = re.sub(r"""\$\(dirname "?\$(0|\{0\}|\{BASH_SOURCE(\[0\])?\})"?\)""", own, script)
    script = script.replace("$(git rev-parse --show-toplevel)", WORKSPACE)
    return re.sub(rf"""\$\(cd "?({WORKSPACE}[\w./-]*)"? && pwd\)""", r"\1", script)


class _Reader:
    """Its methods yield None for a command that is not known, and nothing for a harmless one."""

    def __init__(self, project: Project, variables: dict[str, str]) -> None:
        self._project = project
        self._variables = variables
        self._commands_left = MAX_COMMANDS
        self._calls_left = _MAX_CALLS
        self._json = cache(project.json)

    def step(self, step: DeclaredStep, origin: str) -> Iterator[JobCommand | None]:
        if self._commands_left <= 0 or not self._project.spend(100 + 4 * len(step.script)):
            yield None
            return
        for command in read_script(step, self._variables, self._project.paths)[: self._commands_left]:
            self._project.spend(100 + len(step.env) + sum(map(len, command.words)))
            self._commands_left -= 1
            for words in unwrap(command.words):
                yield from self._command(replace(command, words=words), origin)

    def _command(self, command: ParsedCommand, origin: str) -> Iterator[JobCommand | None]:
        known = recognise(command.words)
        if command.words[:1] in (("echo",), ("printf",), ()) or (known and known.kind == "harmless"):
            return
        if not command.is_known or any(SECRET in value for value in command.env.values()):
            yield None
        elif not known:
            yield from self._call(command, origin)
        elif self._script_is_unsafe(command, known.ecosystem, known.kind):
            yield None
        else:
            plain = ParsedCommand(
                self._frozen(known.words), command.folder, {**self._variables, **command.env}
            )
            yield JobCommand(known.kind, known.ecosystem, plain, origin)

    def _frozen(self, words: tuple[str, ...]) -> tuple[str, ...]:
        """Keep uv from rewriting or refusing the lock file, as it would wherever the host uses a mirror."""
        if words[:2] != ("uv", "sync") or not self._project.matching(r"(.*/)?uv\.lock"):
            return words
        return "uv", "sync", "--frozen", *(word for word in words[2:] if word not in ("--locked", "--frozen"))

    def _script_is_unsafe(self, command: ParsedCommand, ecosystem: str, kind: Kind) -> bool:
        """Return whether a script of package.json or its like, despite its name, uploads or rewrites files."""
        manifest, key = {
            "node": ("package.json", "scripts"),
            "php": ("composer.json", "scripts"),
            "deno": ("deno.json", "tasks"),
        }.get(ecosystem, ("", ""))
        if not manifest or kind == "install":
            return False
        # A script may call others, also those of a workspace's members.
        paths = self._project.within(command.folder).matching(rf"(.*/)?{re.escape(manifest)}")
        paths = sorted(paths, key=len)[:_MAX_MANIFESTS]
        tables = [table(self._json(posixpath.join(command.folder, path)), key) for path in paths]
        bodies = " ".join(command.words)
        for _ in range(3):
            names = {start + word for word in re.findall(r"[\w:-]+", bodies) for start in ("", "pre", "post")}
            bodies = " ".join(
                str(body) for scripts in tables for name, body in scripts.items() if name in names
            )
            if REACHES_OUT.search(bodies) or (kind == "lint" and re.search(r"--(fix|write)\b", bodies)):
                return True
        return False

    def _call(self, command: ParsedCommand, origin: str) -> Iterator[JobCommand | None]:
        self._calls_left -= 1
        program, *arguments = command.words
        if self._calls_left < 0:
            yield None
        elif program in ("make", "just", "mise"):
            yield from self._tasks(command, origin)
        else:
            script = arguments[0] if program in ("bash", "sh") and arguments else program
            path = posixpath.normpath(posixpath.join(command.folder, script))
            text = self._project.text(path)
            if text and (path.endswith(".sh") or re.match(r"#!.*\b(ba)?sh\b", text)):
                name = posixpath.basename(path).removesuffix(".sh")
                takes_arguments = command.words[-1] != script and re.search(r"\$\{?[1@*]", text)
                yield from self._inline(
                    command, name, [_with_own_folder(text, path)], {}, path, origin, bool(takes_arguments)
                )
            else:
                yield from self._pdm_script(command, origin)

    def _pdm_script(self, command: ParsedCommand, origin: str) -> Iterator[JobCommand | None]:
        path = posixpath.join(command.folder, "pyproject.toml")
        scripts = table(self._project.toml(path), "tool", "pdm", "scripts")
        name = command.words[0]
        if line := string(scripts, name) or string(scripts, name, "cmd") or string(scripts, name, "shell"):
            yield from self.step(
                DeclaredStep(line.replace("{args}", ""), command.folder, command.env), origin
            )
        else:
            yield None

    def _tasks(self, command: ParsedCommand, origin: str) -> Iterator[JobCommand | None]:
        program, *arguments = command.words
        if program == "make" and arguments[:1] == ["-C"] and arguments[1:]:
            folder = posixpath.normpath(posixpath.join(command.folder, arguments[1]))
            command, arguments = ParsedCommand((program, *arguments[2:]), folder, command.env), arguments[2:]
        given = dict(word.split("=", 1) for word in arguments if "=" in word)
        names = [word for word in arguments if re.fullmatch(r"[A-Za-z][^=]*", word)]
        start = (program, "run") if program == "mise" else (program,)
        if program != "make":
            names = [name for name in names if name != "run"][:1]
        file = task_file(self._project.within(command.folder), program, {**command.env, **given})
        if not file or not command.is_known or "-f" in arguments:
            yield self._generated_makefile(command, names, origin) if program == "make" else None
            return
        self._project.spend(10 * sum(len(task.lines) + 1 for task in file.tasks.values()))
        for name in names[:5] or list(file.tasks)[:1]:
            call = replace(command, words=(*start, name, *(f"{key}={value}" for key, value in given.items())))
            source = f"{posixpath.join(command.folder, file.path)}, {name}"
            if name in file.tasks:
                yield from self._inline(call, name, file.lines(name), file.env, source, origin, False)
            else:
                yield None

    def _generated_makefile(self, command: ParsedCommand, names: list[str], origin: str) -> JobCommand | None:
        """Return the action for `make` in a folder that CMake writes."""
        if "CMakeLists.txt" not in self._project.paths or not command.is_known or names not in ([], ["test"]):
            return None
        words = ("ctest", "--output-on-failure") if names else ("make",)
        return JobCommand("test" if names else "build", "cmake", replace(command, words=words), origin)

    def _inline(
        self,
        call: ParsedCommand,
        name: str,
        lines: Sequence[str],
        env: Mapping[str, str],
        source: str,
        origin: str,
        is_opaque: bool,
    ) -> Iterator[JobCommand | None]:
        """Yield a task's own commands if they are all known, and otherwise the call, if its name is known."""
        steps = (DeclaredStep(line, call.folder, {**env, **call.env}) for line in lines)
        inner = [action for step in steps for action in self.step(step, source)]
        tests = [index for index, action in enumerate(inner) if action and action.kind == "test"]
        # What follows the tests only reports on them.
        if all(inner[: tests[-1]] if tests else inner) and not is_opaque:
            yield from filter(None, inner)
            return
        body = re.sub(r"(?m)^[ \t]*#.*", "", "\n".join(lines))
        kind: Kind | None = "test" if _TEST_TASK.fullmatch(name) else None
        kind = "install" if _SETUP_TASK.fullmatch(name) and call.words[:2] != ("make", "install") else kind
        if not kind or REACHES_OUT.search(body) or _NEEDS_MORE.search(body):
            yield from (action for action in inner if action and action.kind in ("packages", "install"))
            yield None
        elif any(action and action.kind == "environments" for action in inner):
            yield from filter(None, inner)
        else:
            yield JobCommand(kind, "", replace(call, env={**self._variables, **call.env}), origin)
