"""Looks inside the script or task runner that a check calls, for steps that a failing test can hide.

A wrapper has one exit code. If an old failing test accounts for it, the wrapper's later steps may have failed
too, or never run.
"""

import posixpath
import re
import shlex
from collections.abc import Awaitable, Callable, Iterator, Sequence

from orchestra.proof.commands import may_run_tests, names_test_runner, only_lints, split_steps
from orchestra.proof.runners.table import LAUNCHER, RUNNERS

Shell = Callable[[str], Awaitable[str]]
"""Runs a command in the clone, and returns its output."""

MAX_SCRIPTS = 20
MAX_SCRIPT_BYTES = 2**16
MAX_STEPS = 2_000
# What tox and nox print for a command of theirs that failed.
_FAILED_STEP = re.compile(
    r"^\S+: exit -?[1-9]\d* \([\d.]+ seconds\) [^>\n]*> (.*)|^nox > Command (.*) failed with exit code", re.M
)
_LIST_SCRIPT = r"""
const { scripts = {} } = require("./package.json");
const expand = (name, depth) =>
  [`pre${name}`, name, `post${name}`].map((key) => scripts[key] || "").join("\n")
    .replace(/\b(?:npm|pnpm|yarn)(?: run)? ([\w:.-]+)/g, (call, other) =>
      depth < 4 && scripts[other] ? expand(other, depth + 1) : call);
console.log(expand(process.argv[1], 0));
"""
_SCRIPT_CALL = re.compile(
    r"(?:(?:\w+=\S*|env|exec|time|timeout \S+|(?:uv|poetry|pdm|pipenv) run) )*"
    r"(?:(?:\S*/)?(?:(?P<shell>(?:ba|da|z)?sh|source|\.)|(?P<other>python[\d.]*|node))(?: -\w+)* )?"
    r"(?P<path>[\w.-]*[./][\w./-]+|(?(shell)[\w-]+|(?!)))(?: |$)"
)
_SHELL_SHEBANG = re.compile(r"#!.*\b(?:ba|da|z)?sh\b")
_STARTS_PROGRAMS = re.compile(r"subprocess|os\.(?:system|spawn)|child_process|execa")
_FUNCTION = re.compile(r"^(?:function +)?([\w-]+) *\(\)\s*\{(?:([^\n]*)\} *$|(.*?)^\})", re.M | re.S)
_KEYWORDS = re.compile(r"^(?:(?:if|then|elif|else|do|while|until|!|\{) |[(@] ?|[\w*|\"-]+\) )+")
_CHECKS_NOTHING = re.compile(
    r"(?:echo|printf|cd|pushd|popd|rm|mv|cp|mkdir|touch|cat|set|unset|export|local|trap|exit|return|kill|sleep"
    r"|true|:|\[\[?|command -v|which|deactivate|then|else|fi|for|do|done|case|esac|make(?:\[\d+])?:"
    r"|coverage (?:xml|html|lcov|json|combine|erase))(?: |$)"
    r"|\w+=(?:\S*|\"[^\"]*\")$|[(){}]$|\S+\)$|.*\b(?:install|uninstall)\b"
)
# Orchestra makes tox run all of its commands, and the others do nothing but start a runner.
_ONLY_TESTS = re.compile(rf"{LAUNCHER}(?:tox|hatch test|python[\d.]* setup\.py test)(?: |$)")


def another_step_failed(log: str) -> bool:
    """Return whether tox or nox says that something other than a test runner failed."""
    return any(not may_run_tests(tox or nox) for tox, nox in _FAILED_STEP.findall(log))


def stops_before_a_check(command: str, later: Sequence[str]) -> bool:
    """Return whether make or a package script has a linter or test runner among its `later` steps."""
    is_certain = bool(_listing_command(command)) and not command.startswith("just")
    return is_certain and any(names_test_runner(step) or only_lints(step) for step in later)


async def steps_after_tests(command: str, shell: Shell, runner_calls: int) -> list[str] | None:
    """Return the steps that follow the tests in the check and its scripts, or None if no step runs tests.

    `runner_calls` is how many times a test runner is known to have started, so those calls are not returned.
    """
    reader = _ScriptReader(shell)
    steps = await reader.expand(command)

    def runs_tests(step: str) -> bool:
        return _KEYWORDS.sub("", step) in reader.test_programs or _starts_runner(step)

    starts = [index for index, step in enumerate(steps) if runs_tests(step)]
    for start in starts:
        later = list(_following(steps, start))
        finished = [index + 1 for index, step in enumerate(later) if runs_tests(step)][: runner_calls - 1]
        if later := later[max(finished, default=0) :]:
            return later
    return [] if starts else None


class _ScriptReader:
    """Replaces each call of a script or task with its steps, without running any."""

    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._reads_left = MAX_SCRIPTS
        self.test_programs: set[str] = set()
        """Calls of a Python or Node script, such as `runtests.py`, that runs tests in its own process."""

    async def expand(self, script: str, folder: str = ".") -> list[str]:
        steps = []
        for step in _steps_of(script):
            call = _KEYWORDS.sub("", step)
            if moved := re.fullmatch(r"cd ([\w./-]+)", call):
                folder = posixpath.join(folder, moved[1])
            text = await self._text_behind(call, folder)
            if text:
                # The step's keywords stay, in front of a command that does nothing.
                steps += [f"{step.removesuffix(call)}:", *await self.expand(text, folder)]
            else:
                steps.append(step)
        return steps[:MAX_STEPS]

    async def _text_behind(self, call: str, folder: str) -> str:
        listing, script = _listing_command(call), _SCRIPT_CALL.match(call)
        if not self._reads_left or names_test_runner(call):
            return ""
        if listing:
            return await self._read(folder, listing)
        if not script:
            return ""
        text = await self._read(folder, f"head -c {MAX_SCRIPT_BYTES} ./{script['path']} 2>/dev/null")
        if script["shell"] or _SHELL_SHEBANG.match(text) or script["path"].endswith(".sh"):
            return text
        if re.search(r"unittest|pytest|django|node:test", text) and not _STARTS_PROGRAMS.search(text):
            self.test_programs.add(call)
        return ""

    async def _read(self, folder: str, command: str) -> str:
        self._reads_left -= 1
        return await self._shell(f"cd {shlex.quote(folder)} 2>/dev/null; {command}")


def _listing_command(command: str) -> str | None:
    """Return a command that prints the steps behind make, just or a package script, and runs none."""
    if task := re.fullmatch(r"(make|just)((?: [\w./=:-]+)*)", command):
        return f"{task[1]} --dry-run{task[2]}"
    if script := re.fullmatch(r"(?:npm|pnpm|yarn)(?: run)? (\w[\w:.-]*)", command):
        return f"node -e {shlex.quote(_LIST_SCRIPT)} {script[1]}"
    return None


def _steps_of(script: str) -> list[str]:
    """Return a shell script's steps, without comments and with its functions written out where they are called."""
    script = re.sub(r"(?:^|[ \t])#.*", "", script.replace("\r\n", "\n"), flags=re.M).replace("\\\n", " ")
    bodies = {name: short or long for name, short, long in _FUNCTION.findall(script)}
    # The next branch of a `case` is an alternative, as after `else`.
    steps = split_steps(_FUNCTION.sub("", script).replace(";;", ";else;"))
    for _ in bodies:
        steps = [
            inner
            for step in steps[:MAX_STEPS]
            for inner in split_steps(bodies.get(_KEYWORDS.sub("", step).partition(" ")[0], step))
        ]
    return steps


def _may_check(call: str) -> bool:
    """Return whether a step does more than print, tidy up or steer the script. `cat out | diff - good` does."""
    return names_test_runner(call) or " | " in call or not _CHECKS_NOTHING.match(call)


def _starts_runner(step: str) -> bool:
    """Return whether a step starts a test runner, even behind a launcher that is unknown: `$PYTHON -m pytest`."""
    call = _KEYWORDS.sub("", step)
    if not _may_check(call):
        return False
    return bool(_ONLY_TESTS.match(call)) or any(
        re.search(rf"(?<![\w.-])(?:{runner.command})(?=[ )\"']|$)", call) for runner in RUNNERS
    )


def _following(steps: Sequence[str], start: int) -> Iterator[str]:
    """Yield the steps that can run after `steps[start]` and check something. Other branches cannot."""
    depth, in_other_branch, loops = 0, False, 0
    for step in steps[start + 1 :]:
        word, call = step.removeprefix("then ").partition(" ")[0], _KEYWORDS.sub("", step)
        loops += (word in ("for", "while", "until")) - (word == "done")
        if word in ("if", "case"):
            depth += 1
        elif word in ("fi", "esac"):
            in_other_branch, depth = in_other_branch and depth > 0, max(depth - 1, 0)
        elif word in ("else", "elif") and not depth:
            in_other_branch = True
        if loops < 0:
            # The tests are in a loop, whose later turns may not have run.
            loops = 0
            yield _KEYWORDS.sub("", steps[start])
        elif not in_other_branch and _may_check(call):
            yield call
