"""`publish --merge`: giving a run's branch back to its team, merged with what others have pushed since."""

import asyncio
from dataclasses import replace
from pathlib import Path

from orchestra.config.risks import environment_risks
from orchestra.config.schema import USER_ONLY
from orchestra.core.errors import UsageError
from orchestra.core.extensions import Extensions
from orchestra.core.home import OrchestraHome
from orchestra.core.notes import WarningNote
from orchestra.core.spec import BACKGROUND, VERDICT_VERSION, RunSpec
from orchestra.core.status import Status
from orchestra.core.text import clip
from orchestra.journal.store import Store, new_id
from orchestra.publish.continue_branch import merge_task, merged
from orchestra.publish.destination import destination_of
from orchestra.publish.local_work import require_consent
from orchestra.publish.push_checks import fetch_remote_state
from orchestra.publish.republish import publishable_head
from orchestra.records.run_secrets import private_env
from orchestra.records.stored_settings import team_of
from orchestra.records.trust import require_trust
from orchestra.repo.repository import Repository
from orchestra.repo.submodules import untrusted_addresses
from orchestra.report.run_state import RunState
from orchestra.runs import preflight
from orchestra.runs.prepare import Prepared


async def prepare_merge(run_id: str, home: OrchestraHome, *, allow_local: bool = False) -> Prepared | None:
    """Prepare a run that finishes the merge, or return None if there is nothing to merge.

    It is a new run on the same branch, since its proof is against a new base.
    """
    prepared = await asyncio.to_thread(_prepare, run_id, home, allow_local)
    if prepared:
        await preflight.check(prepared.spec, prepared.team, Extensions(), home)
    return prepared


def _prepare(run_id: str, home: OrchestraHome, allow_local: bool) -> Prepared | None:
    require_trust(run_id, home)
    with Store(home) as store:
        events = store.events(run_id)
    run_state, team = RunState.of(events), team_of(events)
    old, head = run_state.spec, publishable_head(run_state, finished=False)
    repository = Repository.open(old.repository, home)
    destination = destination_of(repository, team)
    base_branch = old.base_branch or destination.require_forge("tell the base branch").default_branch()
    remote, tips = fetch_remote_state(destination, old.branch, base_branch)
    local = repository.find(f"refs/heads/{old.branch}")
    others = filter(None, [local, tips.get(old.branch), tips.get(base_branch)])
    start = merged(repository, home, [head, *others])
    if len(start.parents) == 1:
        return None
    base = tips.get(base_branch, old.base)
    _refuse_new_risks(repository, old, base)
    background = (
        f"The team has done this already, and reported:\n\n{clip(run_state.summary, 10_000)}\n\n{merge_task(start)}"
        "\n\nThen finish with a summary of the whole change, and a title for the merge."
    )
    earned = run_state.earned or run_state.status
    if earned is Status.INCOMPLETE or not earned.is_finished:
        background += (
            " The goal was not met when the team stopped. Unless you do the rest of it too, your `outcome` is"
            " `partial`."
        )
    new = new_id()
    spec = replace(
        old,
        id=new,
        goal=old.goal.partition(BACKGROUND)[0] + BACKGROUND + background,
        base=base,
        base_branch=base_branch,
        start=start,
        artifacts=str(Path(old.artifacts.replace(old.id, new))),
        team=team.model_dump(mode="json", exclude=set(USER_ONLY)),
        approve_plan=False,
        attempts=1,
        pr=True,
        from_ci=False,
        verdict_version=VERDICT_VERSION,
    )
    spec, warnings = require_consent(repository, spec, remote, allow=allow_local)
    return Prepared(spec, team, tuple(map(WarningNote, warnings)), private_env(home, run_id))


def _refuse_new_risks(repository: Repository, spec: RunSpec, base: str) -> None:
    """Raise `UsageError` if the new base would reach the host in a way that the user has not trusted."""

    def risks(commit: str) -> set[object]:
        images = environment_risks(spec.environment, repository.files(commit))
        return {*((risk.value, risk.pin) for risk in images), *untrusted_addresses(repository, commit)}

    if risks(base) - risks(spec.base):
        raise UsageError(
            "The base has changed its Dockerfile, or an address for submodules or LFS, since the run was trusted."
            f" Merge it into `{spec.branch}` yourself, or start a new run."
        )
