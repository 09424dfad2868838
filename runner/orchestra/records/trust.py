"""Applies the trust rule to the settings of a run that came from another machine."""

import json
import re
from collections.abc import Collection, Iterator, Sequence

from orchestra.config import trust
from orchestra.config.resolve import with_model
from orchestra.config.risks import Risk, environment_risks, price_risk, risks_of
from orchestra.config.run_settings import address_risks
from orchestra.config.user_limits import CEILINGS, loosened
from orchestra.config.user_settings import user_settings
from orchestra.core.effects import EnvironmentChosen
from orchestra.core.engines import split_engine
from orchestra.core.errors import UsageError
from orchestra.core.events import Event
from orchestra.core.home import OrchestraHome
from orchestra.core.proof import DEFAULT_PROTECTED
from orchestra.core.spec import RunSpec
from orchestra.journal.store import Store
from orchestra.models.pricing import lowered_prices
from orchestra.records.stored_settings import SETTING_KINDS, team_of
from orchestra.repo.repository import Repository


def risks_in(events: Sequence[Event], repository: Repository, home: OrchestraHome) -> list[Risk]:
    """Return the settings that would reach past the sandbox or the user's limits if this run went on."""
    spec, team = RunSpec.of(events[0]), team_of(events)
    risks = []
    # The events hold what is really used, and forged ones need not agree with their team.
    for environment in (
        spec.environment,
        *(chosen.environment for chosen in EnvironmentChosen.all_in(events)),
    ):
        used = {"image": environment.image, "services": environment.services}
        risks += risks_of(team.model_copy(update=used | {"sandbox": spec.sandbox}))
        risks += environment_risks(environment, repository.files(spec.base))
    risks += (risk for model in spec.models for risk in risks_of(with_model(team, model)))
    for engine in spec.engines:
        risks += risks_of(team.model_copy(update={"engine": split_engine(engine)[0]}))
    own = user_settings(home, *CEILINGS)
    risks += (price_risk(name, team.prices[name]) for name in lowered_prices(team.prices, home, own.prices))
    risks += (risk for _, risk in loosened(team, own))
    risks += address_risks(repository, spec.base)
    return list(dict.fromkeys([*risks, *_delivery_risks(spec, team.protected)]))


def imported_risks(
    run_id: str, home: OrchestraHome, events: Sequence[Event] | None = None
) -> tuple[list[Risk], list[Risk]]:
    """Return the risks in the fetched part of a run, and those of them that the user has not accepted.

    A fork or a replay passes the `events` that it copies, whose settings may not be the run's latest.
    """
    with Store(home) as store:
        if not (count := store.imported(run_id)):
            return [], []
        events = events or store.events(run_id, kinds=SETTING_KINDS)
    repository = Repository.open(RunSpec.of(events[0]).repository, home)
    risks = risks_in([event for event in events if event.seq <= count], repository, home)
    own = risks_of(user_settings(home))
    refused = trust.untrusted(home, repository.git_dir, (risk for risk in risks if risk not in own))
    return risks, trust.untrusted(home, home.run_folder(run_id), refused)


def require_trust(
    run_id: str,
    home: OrchestraHome,
    *,
    accept: bool = False,
    events: Sequence[Event] | None = None,
    unused: Collection[str] = (),
) -> None:
    """Raise `UsageError` if the run has risks that the user has not accepted, or with `accept`, accept them.

    Risks in the settings named by `unused` are ignored.
    """
    refused = [risk for risk in imported_risks(run_id, home, events)[1] if risk.setting not in unused]
    if accept:
        grant(run_id, home, refused)
    elif refused:
        raise UsageError(
            *(risk.description for risk in refused),
            f"Run {run_id} came from elsewhere, and cannot do this without your trust."
            f" If you agree to it, pass --trust, or run `orchestra trust {run_id}`.",
        )


def grant(run_id: str, home: OrchestraHome, risks: Sequence[Risk] | None = None) -> None:
    """Trust this run's current settings. If a later fetch changes them, they need trust again."""
    trust.grant(home, home.run_folder(run_id), imported_risks(run_id, home)[0] if risks is None else risks)


def revoke(run_id: str, home: OrchestraHome) -> None:
    """Withdraw the trust that was given to this run."""
    trust.revoke(home, home.run_folder(run_id))


def has_own_branch(spec: RunSpec) -> bool:
    """Return whether the run's branch is one that Orchestra named for it."""
    return spec.branch.startswith("orchestra/") and spec.branch.endswith(f"-{spec.id}")


def is_on_task_branch(spec: RunSpec) -> bool:
    """Return whether the run's branch is its own, or one that it continues and Orchestra named for an earlier run."""
    is_named_by_us = re.fullmatch(r"orchestra/[a-z0-9-]+-[0-9a-f]{10}", spec.branch)
    return has_own_branch(spec) or bool(spec.start and is_named_by_us)


def _delivery_risks(spec: RunSpec, protected: Sequence[str]) -> Iterator[Risk]:
    if not has_own_branch(spec):
        yield Risk("branch", json.dumps(spec.branch), "is added to, though it is not this run's own")
    if not set(DEFAULT_PROTECTED) <= set(protected):
        yield Risk("protected", json.dumps(protected), "lets changes to CI workflows or settings be pushed")
