"""Runs checks in a sandbox, and gathers what each test did."""

import re
import shlex
from asyncio import to_thread
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from importlib.resources import files

from orchestra.core.errors import RunFailed, ToolError
from orchestra.core.secrets import Redactor
from orchestra.core.text import clip, inert, one_line
from orchestra.core.workspace import CommandResult, Workspace, Workspaces
from orchestra.proof.commands import goes_on_after_tests, with_reporters
from orchestra.proof.parsers import read_cargo_log, read_go_log, read_report
from orchestra.proof.results import CheckRun, Outcome, record
from orchestra.proof.secret_scan import hide_secrets

MAX_OUTPUT = 8 * 2**20
MAX_KEPT_LOG = 30_000
MAX_REPORTS = 5_000
MAX_REPORT_BYTES = 64 * 2**20
_CHORE_TIMEOUT = 120
_HOOKS = {"python_hook.py": "sitecustomize.py", "node_hook.cjs": "node_hook.cjs"}
_STOPPED = "the test runner stopped before its last test"
_OTHER_CAUSES = {
    r"^!+ (?:stopping after|Interrupted|_pytest|xdist|Keyboard)|^INTERNALERROR>|^panic: ": _STOPPED,
    r"Required test coverage .{1,20} not reached": "coverage is too low",
    r"coverage threshold for|Coverage for .{1,40} does not meet": "coverage is too low",
    r"^error: could not compile": "some code does not compile",
    r"^Caused by:\n +process didn't exit|Vitest caught \d+ unhandled": "there is an error outside the tests",
}


async def run_checks(
    workspaces: Workspaces,
    commit: str,
    commands: Sequence[str],
    *,
    timeout: float,
    redactor: Redactor,
    name: str = "checks",
    ignored: Sequence[str] = (),
) -> list[CheckRun]:
    """Each command's results on `commit`, in one fresh sandbox. Raises `SetupFailed`."""
    async with checks_workspace(workspaces, name, commit) as workspace:
        return [await run_check(workspace, command, timeout, redactor, ignored) for command in commands]


@asynccontextmanager
async def checks_workspace(workspaces: Workspaces, name: str, commit: str) -> AsyncIterator[Workspace]:
    workspace = workspaces.open(name, commit, for_checks=True)
    try:
        await workspace.start()
        yield workspace
    finally:
        await workspace.close()


async def run_check(
    workspace: Workspace, command: str, timeout: float, redactor: Redactor, ignored: Sequence[str] = ()
) -> CheckRun:
    try:
        scratch, root = await _prepare(workspace)
        script = with_reporters(command, scratch, [f"{root}/{path}" for path in ignored])
        result = await workspace.run(script, timeout=timeout, output_limit=MAX_OUTPUT)
        run = await _read_reports(workspace, await to_thread(_read_log, command, result), scratch, root)
        await _chore(workspace, f"rm -rf {shlex.quote(scratch)}")
        created = tuple(await workspace.by_products())
    except ToolError as error:
        return CheckRun(command, None, str(error), problem="its sandbox died")
    if result.exit_code is None:
        run = replace(run, problem=f"it timed out after {timeout:g} seconds")
    tests = {inert(hide_secrets(name, redactor)): outcome for name, outcome in run.tests.items()}
    log = await to_thread(hide_secrets, run.log, redactor)
    return replace(run, tests=tests, log=clip(log, MAX_KEPT_LOG), created=created)


async def _chore(workspace: Workspace, script: str) -> str:
    return (await workspace.run(script, timeout=_CHORE_TIMEOUT, output_limit=MAX_OUTPUT)).output


async def _prepare(workspace: Workspace) -> tuple[str, str]:
    """A folder outside the clone with the hooks in it, and the clone's own path."""
    # File times are coarse: the pause makes whatever the command writes newer than the marker.
    script = (
        'd=$(mktemp -d "${TMPDIR:-/tmp}/orchestra-check.XXXXXX") && mkdir "$d/reports" "$d/nested" '
        '&& touch "$d/started" && sleep 0.02 && echo "$d" && pwd -P'
    )
    result = await workspace.run(script, timeout=_CHORE_TIMEOUT)
    if result.exit_code != 0:
        raise RunFailed(f"The sandbox has no room for test reports: {result.output.strip()}")
    scratch, root = result.output.splitlines()[-2:]
    for source, name in _HOOKS.items():
        await workspace.write(f"{scratch}/{name}", (files("orchestra.proof.hooks") / source).read_bytes())
    return scratch, root


def _read_log(command: str, result: CommandResult) -> CheckRun:
    log = inert(result.output)
    tests: dict[str, Outcome] = {}
    for name, outcome in (*read_go_log(log), *read_cargo_log(log)):
        record(tests, name, outcome)
    problem = next((cause for pattern, cause in _OTHER_CAUSES.items() if re.search(pattern, log, re.M)), "")
    if "error: test failed, to rerun" in log and not re.search(r"error: \d+ targets? failed", log):
        problem = _STOPPED
    if tests and result.full_output_path:
        problem = "its output is too long to read"
    if goes_on_after_tests(command):
        problem = "the command has more steps after its tests"
    empty = re.search(r"^running 0 tests$|\[no test files\]|\[no tests to run\]", log, re.M)
    return CheckRun(command, result.exit_code, log, tests, bool(tests or empty), problem)


async def _read_reports(workspace: Workspace, run: CheckRun, scratch: str, root: str) -> CheckRun:
    paths = await _find_reports(workspace, run, scratch)
    tests, room = dict(run.tests), MAX_REPORT_BYTES
    problem = _STOPPED if any(path.endswith(".stopped.jsonl") for path in paths) else run.problem
    try:
        if len(paths) > MAX_REPORTS:
            raise ValueError(f"there are more than {MAX_REPORTS:,} files")
        for path in paths:
            data = await workspace.read(path, limit=room)
            room -= len(data)
            for name, outcome in await to_thread(read_report, path, data, root):
                record(tests, name, outcome)
    except (ToolError, ValueError) as error:
        # Half of the results could hide a failure behind a zero exit.
        tests, problem = {}, f"its test report cannot be read ({one_line(str(error), 200)})"
    return replace(run, tests=tests, reported=run.reported or bool(paths), problem=problem)


async def _find_reports(workspace: Workspace, run: CheckRun, scratch: str) -> list[str]:
    """Ours, or else the JUnit files that the command wrote in the clone or names."""
    folder = shlex.quote(scratch)
    if (ours := await _chore(workspace, f"find {folder}/reports -type f 2>/dev/null")) or run.tests:
        return sorted(ours.splitlines())
    named = re.findall(r"(?<![\w.])/[\w./-]+\.xml\b", run.command)
    search = (
        f"find . {shlex.join(named)} '(' -name .git -o -name node_modules ')' -prune -o -type f "
        f"-name '*.xml' -newer {folder}/started -exec grep -l '<testsuite' {{}} + 2>/dev/null"
    )
    return sorted((await _chore(workspace, search)).splitlines())


async def rerun(workspace: Workspace, first: CheckRun, timeout: float, redactor: Redactor) -> CheckRun:
    """Run a failed check again. What fails only once is flaky, and counts as passing."""
    # A formatter passes its second run by having mended the files, which mends nothing in the commit.
    if not first.tests and await _chore(workspace, "git diff --name-only 2>&1"):
        return first
    second = await run_check(workspace, first.command, timeout, redactor)
    log = f"{first.log}\n[second run]\n{second.log}"
    if not first.tests:
        passed = second.verdict == "passed"
        return replace(second, log=log, flaky=(first.command,)) if passed else first
    flaky = (first.failing & second.passing) | (first.passing & second.failing)
    if not flaky or first.passing - set(second.tests):
        return first
    tests = {name: first.tests[name] for name in first.having("failed", "outdated")} | second.tests
    tests |= dict.fromkeys(flaky, "passed")
    run = replace(second, log=log, tests=tests, flaky=tuple(sorted(flaky)))
    explained = second.failing and not second.problem and not run.failing
    return replace(run, exit_code=0) if explained else run
