"""Runs a check in a sandbox, and gathers what each test did with the help of the test `runners`."""

import json
import re
import shlex
from asyncio import to_thread
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from importlib.resources import files

from orchestra.core.errors import RunFailed, ToolError
from orchestra.core.secrets import Redactor
from orchestra.core.text import clip, inert, one_line
from orchestra.core.workspace import CommandResult, Workspace, Workspaces
from orchestra.proof import wrappers
from orchestra.proof.commands import goes_on_after_tests, independent_steps, may_run_tests, with_reporters
from orchestra.proof.errors import with_lacks
from orchestra.proof.findings import read_findings
from orchestra.proof.results import (
    SANDBOX_DIED,
    STOPPED_EARLY,
    UNREADABLE_REPORT,
    CheckRun,
    ReportedTest,
    gather,
)
from orchestra.proof.runners.runner import ReportRequest
from orchestra.proof.runners.table import RUNNERS
from orchestra.proof.secret_scan import hide_secrets

MAX_OUTPUT = 8 * 2**20
MAX_KEPT_LOG = 30_000
MAX_REPORTS = 5_000
MAX_REPORT_BYTES = 64 * 2**20
_SHELL_TIMEOUT = 120
_MORE_STEPS = "the command has more steps after its tests"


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
    """Return each command's results on `commit`, from one fresh sandbox. Raises `SetupFailed`."""
    async with checks_workspace(workspaces, name, commit) as workspace:
        return [await run_check(workspace, command, timeout, redactor, ignored) for command in commands]


def died_twice(during: str, cause: str) -> RunFailed:
    """Return the error that ends a run whose checks sandbox died on both attempts."""
    return RunFailed(
        f"The sandbox died twice while {during}, so the change has not been judged."
        f" If it ran out of memory, give it more. Then resume the run. {cause}"
    )


@asynccontextmanager
async def checks_workspace(workspaces: Workspaces, name: str, commit: str) -> AsyncIterator[Workspace]:
    """Open a fresh sandbox at `commit`, and close it at the end."""
    workspace = workspaces.open(name, commit, for_checks=True)
    try:
        await workspace.start()
        yield workspace
    finally:
        await workspace.close()


async def run_check(
    workspace: Workspace,
    command: str,
    timeout: float,
    redactor: Redactor,
    ignored: Sequence[str] = (),
    *,
    only: Collection[str] = (),
    apart_seconds: float = 0,
    watch: bool = False,
    env: Mapping[str, str] | None = None,
) -> CheckRun:
    """Run one check, and read what each test did.

    A runner that can select tests runs `only` those, if any are named. With `apart_seconds`, pytest and
    unittest give each a process of its own, and leave out those that have not started within that time. With
    `watch`, their errors name the program or network that a test looked for and did not find.
    """
    runs = []
    selection = (
        {"names": sorted(only), "apart_seconds": apart_seconds, "watch": watch} if only or watch else None
    )
    try:
        for step in independent_steps(command):
            scratch, root = await _prepare(workspace, selection)
            request = ReportRequest(scratch, only, [f"{root}/{path}" for path in ignored], bool(selection))
            script = with_reporters(step, request)
            result = await workspace.run(script, timeout=timeout, env=env, output_limit=MAX_OUTPUT)
            runs.append(await _read(workspace, step, result, scratch, root))
            if watch:
                notes = await _shell(workspace, f"cat {shlex.quote(scratch)}/lacks.jsonl 2>/dev/null")
                runs[-1] = replace(runs[-1], errors=with_lacks(runs[-1].errors, notes))
            await _shell(workspace, f"rm -rf {shlex.quote(scratch)}")
            if result.exit_code is None:
                runs[-1] = replace(runs[-1], problem=f"it timed out after {timeout:g} seconds")
                break
        created = tuple(await workspace.by_products())
    except ToolError as error:
        return CheckRun(command, None, str(error), problem=SANDBOX_DIED)
    return await to_thread(_without_secrets, replace(_joined(command, runs), created=created), redactor)


def _joined(command: str, steps: Sequence[CheckRun]) -> CheckRun:
    """Return the results of a command's independent steps as those of the whole command."""
    if len(steps) == 1:
        return steps[0]
    tests, errors = gather(
        ReportedTest(name, outcome, step.errors.get(name))
        for step in steps
        for name, outcome in step.tests.items()
    )
    failed = [step for step in steps if step.exit_code != 0]
    unexplained = [f"`{step.command}` exited with {step.exit_code}" for step in failed if not step.explained]
    return CheckRun(
        command,
        failed[-1].exit_code if failed else 0,
        "\n".join(step.log for step in steps),
        tests,
        any(step.reported for step in steps),
        next(filter(None, [*(step.problem for step in reversed(steps)), *unexplained]), ""),
        errors=errors,
        seconds=sum(step.seconds for step in steps),
        findings=tuple(finding for step in steps for finding in step.findings or ()) or None,
        hidden_steps=next((step.hidden_steps for step in steps if step.hidden_steps), ""),
    )


def _without_secrets(run: CheckRun, redactor: Redactor) -> CheckRun:
    def hide(text: str) -> str:
        return inert(hide_secrets(text, redactor))

    return replace(
        run,
        log=clip(hide_secrets(run.log, redactor), MAX_KEPT_LOG),
        findings=run.findings
        and tuple(replace(finding, message=hide(finding.message)) for finding in run.findings),
        hidden_steps=one_line(hide(run.hidden_steps), 200),
        tests={hide(name): outcome for name, outcome in run.tests.items()},
        errors={
            hide(name): replace(error, text=hide(error.text), name=hide(error.name))
            for name, error in run.errors.items()
        },
    )


async def _shell(workspace: Workspace, script: str) -> str:
    return (await workspace.run(script, timeout=_SHELL_TIMEOUT, output_limit=MAX_OUTPUT)).output


async def _prepare(workspace: Workspace, selection: Mapping[str, object] | None) -> tuple[str, str]:
    """Make a folder outside the clone with the hooks in it. Return its path and the clone's."""
    # File times are coarse: the pause makes whatever the command writes newer than the marker.
    script = (
        'd=$(mktemp -d "${TMPDIR:-/tmp}/orchestra-check.XXXXXX") && mkdir "$d/reports" "$d/nested" '
        '&& touch "$d/started" && sleep 0.02 && echo "$d" && pwd -P'
    )
    result = await workspace.run(script, timeout=_SHELL_TIMEOUT)
    if result.exit_code != 0:
        raise RunFailed(f"The sandbox has no room for test reports: {result.output.strip()}")
    scratch, root = result.output.splitlines()[-2:]
    hooks = {name: source for runner in RUNNERS for name, source in runner.hooks.items()}
    if selection:
        hooks |= {name: source for runner in RUNNERS for name, source in runner.selection_hooks.items()}
        await workspace.write(f"{scratch}/selection.json", json.dumps(selection).encode())
    for name, source in hooks.items():
        await workspace.write(f"{scratch}/{name}", (files("orchestra.proof.hooks") / source).read_bytes())
    return scratch, root


async def _read(
    workspace: Workspace, command: str, result: CommandResult, scratch: str, root: str
) -> CheckRun:
    """Return what one step showed, from its log and its reports."""
    run = await to_thread(_read_log, command, result, root)
    requested = await _shell(workspace, f"find {shlex.quote(scratch)}/reports -type f 2>/dev/null")
    paths = requested.splitlines()
    by_known_runner = bool(paths or run.tests)
    found = paths if by_known_runner else await _find_junit_files(workspace, command, scratch)
    run = await _read_reports(workspace, run, sorted(found), root)
    if run.exit_code and run.failing and not run.problem:
        later = await wrappers.steps_after_tests(command, partial(_shell, workspace), max(len(paths), 1))
        if later and wrappers.stops_before_a_check(command, later):
            return replace(run, problem=_MORE_STEPS)
        if later:
            return replace(run, hidden_steps=f"its later steps, starting with `{later[0]}`,")
        # A runner that the command does not name was started by a wrapper which cannot be read.
        return replace(run, hidden_steps="any later steps") if later is None and by_known_runner else run
    if not run.exit_code or run.reported or result.full_output_path or may_run_tests(command):
        return run
    findings = await to_thread(read_findings, run.log, root)
    return replace(run, findings=tuple(findings)) if findings else run


def _read_log(command: str, result: CommandResult, root: str) -> CheckRun:
    log = inert(result.output)
    tests, errors = gather(RUNNERS.read_log(log, root))
    problem = RUNNERS.problem_in(log)
    if tests and result.full_output_path:
        problem = "its output is too long to read"
    if wrappers.another_step_failed(log):
        problem = "a step other than its tests failed"
    if goes_on_after_tests(command):
        problem = _MORE_STEPS
    empty = RUNNERS.no_tests.search(log)
    total = re.search(r"not reached\. Total coverage: (\d+(?:\.\d+)?)%", log)
    run = CheckRun(command, result.exit_code, log, tests, bool(tests or empty), problem, errors=errors)
    return replace(run, seconds=result.seconds, coverage=float(total[1]) if total else None)


async def _read_reports(workspace: Workspace, run: CheckRun, paths: Sequence[str], root: str) -> CheckRun:
    results = [ReportedTest(name, outcome, run.errors.get(name)) for name, outcome in run.tests.items()]
    bytes_left = MAX_REPORT_BYTES
    problem = STOPPED_EARLY if any(path.endswith(".stopped.jsonl") for path in paths) else run.problem
    try:
        if len(paths) > MAX_REPORTS:
            raise ValueError(f"there are more than {MAX_REPORTS:,} files")
        for path in paths:
            data = await workspace.read(path, limit=bytes_left)
            bytes_left -= len(data)
            results += await to_thread(RUNNERS.read_report, path, data, root)
    except (ToolError, ValueError) as error:
        # Half of the results could hide a failure behind a zero exit.
        results, problem = [], f"{UNREADABLE_REPORT} ({one_line(str(error), 200)})"
    tests, errors = gather(results)
    return replace(run, tests=tests, errors=errors, reported=run.reported or bool(paths), problem=problem)


async def _find_junit_files(workspace: Workspace, command: str, scratch: str) -> list[str]:
    """Return the JUnit files that the command wrote, in the clone or at a path that it names."""
    named = re.findall(r"(?<![\w.])/[\w./-]+\.xml\b", command)
    # Bazel's folder is a link, which `find` enters only when it is named.
    search = (
        f"find . bazel-testlogs/ {shlex.join(named)} '(' -name .git -o -name node_modules ')' -prune -o -type f "
        f"-iname '*.xml' -newer {shlex.quote(scratch)}/started -exec grep -l '<testsuite' {{}} + 2>/dev/null"
    )
    return (await _shell(workspace, search)).splitlines()
