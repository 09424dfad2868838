"""Measures a change to a real repository, in real host sandboxes."""

from orchestra.proof.check_runner import CheckRunner
from orchestra.proof.definitions import Side, find_definitions
from orchestra.proof.evidence.measure import measure
from orchestra.proof.evidence.plan import plan_measurement
from tests.support.proof import PYTEST, Project


def planned(project, change, checks):
    commit, checkpoints = project.commit(change), project.history
    sides = (Side.of(checkpoints.files(side), change) for side in (project.base, commit))
    not_code = find_definitions(change, *sides, checks).not_code
    return plan_measurement(checkpoints, project.base, commit, checks, not_code)


async def measure_in(workspaces, project, change, checks, timeout=120):
    runner = CheckRunner(workspaces, checks, timeout, project.redactor, lambda *note: None)
    return await measure(runner, planned(project, change, checks))


async def measured(folder, files, change, *checks, setup=(), timeout=120):
    """The measurement, with the names of the sandboxes that it opened as `opened`."""
    project = Project(folder, files, checks or [PYTEST], setup)
    async with project.sandboxes():
        found = await measure_in(project, project, change, project.environment.checks, timeout)
    found.opened = project.opened
    return found


def gaps(evidence):
    return [(gap.path, gap.line) for gap in evidence.gaps]
