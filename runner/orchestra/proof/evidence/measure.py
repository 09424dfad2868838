"""Measures a change in a checks sandbox of its own, so that tracing never alters a check's result."""

from asyncio import to_thread
from collections.abc import Sequence

from orchestra.core.errors import SetupFailed, ToolError
from orchestra.core.events import Note
from orchestra.core.secrets import Redactor
from orchestra.core.workspace import Workspace, Workspaces
from orchestra.proof.commands import only_lints
from orchestra.proof.evidence.change import read_change
from orchestra.proof.evidence.check_scope import CommandScope, steps_of
from orchestra.proof.evidence.languages import is_document, language
from orchestra.proof.evidence.measurement import Measurement
from orchestra.proof.evidence.mutation_run import try_mutants
from orchestra.proof.evidence.tracer import Tracer, install
from orchestra.proof.evidence.unchecked import out_of_reach
from orchestra.proof.paths import is_lock_file, is_test_file
from orchestra.proof.run_checks import checks_workspace, died_twice
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.trees import CommitTree

_TRACED = ("Python", "JavaScript", "Go")
_PROBE_SECONDS = 120


async def measure(
    workspaces: Workspaces,
    history: CheckpointRepo,
    base: str,
    commit: str,
    commands: Sequence[str],
    *,
    timeout: float,
    redactor: Redactor,
    note: Note,
) -> Measurement:
    """A fault of the project's, such as a failed setup, raises nothing: the result then knows nothing."""
    for is_retry in (False, True):
        found, runs = await to_thread(plan, history, base, commit, commands)
        if not runs:
            return found
        try:
            async with checks_workspace(workspaces, "checks-evidence", commit) as workspace:
                try:
                    tracer = await install(workspace, found.change, history.files(commit), redactor)
                    for command, steps in runs.items():
                        found.traces.append(await tracer.run(command, steps, timeout))
                except ToolError:
                    found.problem = found.problem or "the sandbox of the measured run failed"
                    tracer = None
                if death := await _death_of(workspace):
                    if is_retry:
                        raise died_twice("the change's coverage was measured", death)
                    continue
                if tracer and any(code.mutants for code in found.change.code) and found.is_sure_of_python:
                    note("progress", {"text": "Trying small faults in the changed lines against their tests"})
                    await _mutate(found, tracer, timeout)
                    # A mutant may itself use up the memory, so a second death here does not fail the run.
                    if not is_retry and await _death_of(workspace):
                        continue
        except SetupFailed:
            found.problem = "the setup failed"
        break
    return found


async def _mutate(found: Measurement, tracer: Tracer, timeout: float) -> None:
    try:
        found.survivors, found.mutants_left = await try_mutants(tracer, found.traces, timeout)
    except ToolError:
        found.problem = found.problem or "the sandbox of the measured run failed"
        found.mutants_left = "Mutants were not tried: the sandbox failed."


async def _death_of(workspace: Workspace) -> str:
    """Why the sandbox has ended; empty while it lives."""
    try:
        await workspace.run("true", timeout=_PROBE_SECONDS)
    except ToolError as error:
        return str(error)
    return ""


def plan(
    history: CheckpointRepo, base: str, commit: str, commands: Sequence[str]
) -> tuple[Measurement, dict[str, list[CommandScope]]]:
    """What is known without a run, and the commands that are worth one."""
    change, tree = read_change(history, base, commit), history.files(commit)
    found = Measurement(change)
    steps = {command: list(steps_of(command, tree)) for command in commands}
    every_step = [step for each in steps.values() for step in each]
    written = [*(code.path for code in change.code if code.pieces), *change.unread]
    found.out_of_reach = out_of_reach(written, every_step, tree)
    found.languages_named = {step.language for step in every_step}
    kinds = {language(code.path) for code in change.code if code.watched_lines}
    if kinds - set(_TRACED) and not _may_write_reports(commands, tree):
        kinds &= set(_TRACED)
    if "Go" in kinds and any(map(is_test_file, tree.containing(("os/exec", "testscript")))):
        go_files = (code.path for code in change.code if language(code.path) == "Go")
        found.doubts = dict.fromkeys(
            go_files, "the tests start programs, which Go's coverage does not follow"
        )
    testing = [
        command
        for command in commands
        if not only_lints(command)
        and any(not step.lints and step.language in (None, *kinds) for step in steps[command])
    ]
    if not (kinds and testing):
        found.problem = "no check gives line coverage of it" if commands else "there are no checks"
        return found, {}
    # A build stays, since later checks may need what it makes.
    before = commands[: commands.index(testing[-1]) + 1]
    return found, {
        command: steps[command] if command in testing else []
        for command in before
        if command in testing or "build" in command
    }


def _may_write_reports(commands: Sequence[str], tree: CommitTree) -> bool:
    if any(word in command.lower() for command in commands for word in ("cov", "cobertura", "tarpaulin")):
        return True
    mentions = tree.containing(("lcov", "cobertura", "gcovr"))
    return any(not (is_document(path) or is_lock_file(path)) for path in mentions)
