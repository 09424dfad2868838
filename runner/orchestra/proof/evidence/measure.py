"""Measures a change in a checks sandbox of its own, so that tracing never alters a check's result."""

from dataclasses import replace

from orchestra.core.errors import SetupFailed, ToolError
from orchestra.core.notes import ProgressNote
from orchestra.core.workspace import Workspace
from orchestra.proof.check_runner import CheckRunner
from orchestra.proof.evidence.measurement import Measurement
from orchestra.proof.evidence.mutation_run import try_mutants
from orchestra.proof.evidence.plan import MeasurementPlan
from orchestra.proof.evidence.tracer import Tracer, install
from orchestra.proof.run_checks import checks_workspace, died_twice

_PROBE_SECONDS = 120


async def measure(runner: CheckRunner, plan: MeasurementPlan) -> Measurement:
    """Run the planned checks with coverage, and then try mutants of the changed lines.

    A fault of the project's, such as a failed setup, raises nothing: it becomes the result's `problem`.
    """
    if not plan.runs:
        return plan.known
    for is_retry in (False, True):
        found = replace(plan.known, traces=[])
        try:
            async with checks_workspace(runner.workspaces, "checks-evidence", plan.commit) as workspace:
                try:
                    tracer = await install(workspace, found.change, plan.tree, runner.redactor)
                    for command, steps in plan.runs.items():
                        found.traces.append(await tracer.run(command, steps, runner.timeout))
                except ToolError:
                    found.problem = found.problem or "the sandbox of the measured run failed"
                    tracer = None
                if death := await _why_dead(workspace):
                    if is_retry:
                        raise died_twice("the change's coverage was measured", death)
                    continue
                if tracer and any(code.mutants for code in found.change.code) and found.is_sure_of_python:
                    runner.note(ProgressNote("Trying small faults in the changed lines against their tests"))
                    await _mutate(found, tracer, runner.timeout)
                    # A mutant may itself use up the memory, so a second death here does not fail the run.
                    if not is_retry and await _why_dead(workspace):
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


async def _why_dead(workspace: Workspace) -> str:
    """Return why the sandbox has ended, or "" while it lives."""
    try:
        await workspace.run("true", timeout=_PROBE_SECONDS)
    except ToolError as error:
        return str(error)
    return ""
