"""Runs that are written straight into the store, for tests of the list of tasks."""

import itertools
import time
from dataclasses import replace

from orchestra.core.codec import to_data
from orchestra.core.effects import Landed, Published
from orchestra.core.events import Event
from orchestra.core.notes import RunEnded, RunStarted
from orchestra.core.status import Status
from orchestra.journal.store import Store, new_id
from orchestra.tasks.listing import known_listing
from tests.support.run_states import SPEC

_ticks = itertools.count()


def store_run(
    home, repo, goal="Fix add", status="succeeded", *, head=None, pr_url=None, cost=0.25, more=(), **spec
):
    """Returns the run's id. `more` are payloads from before its end, and `spec` may also hold `ended`."""
    run_id, status, ended = new_id(), Status(status), spec.pop("ended", {})
    usual = {"id": run_id, "goal": goal, "repository": str(repo), "branch": f"orchestra/{run_id}"}
    spec = replace(SPEC, **usual | spec)
    payloads = [spec, RunStarted({}), *more]
    payloads += [Landed(head, spec.branch)] * bool(head) + [Published(head, pr_url)] * bool(pr_url)
    payloads += [RunEnded(status, **ended)] * (not status.is_live)
    now = time.time() + next(_ticks) * 1e-6
    events = [Event(seq, now, 0.0, each.kind, to_data(each)) for seq, each in enumerate(payloads, 1)]
    with Store(home) as store:
        store.create(run_id, str(repo), goal, events)
        store.database.execute(
            "UPDATE runs SET status = ?, cost_usd = ?, branch = ? WHERE id = ?",
            (status, cost, spec.branch if head else None, run_id),
        )
    return run_id


def tasks_in(home, repo):
    """The tasks as this machine knows them, with no look at the forge."""
    return known_listing(home, [str(repo)]).tasks


def states_in(home, repo):
    return {task.title: task.state for task in tasks_in(home, repo)}


def published(home, people, repo, title, *, draft=False, **more):
    """Opens a pull request as the bot, stores a run that published it, and returns the pull request."""
    from orchestra.forges.forge import Proposal

    branch = f"orchestra/{new_id()}"
    head = people.push(branch, {f"{new_id()}.txt": title})
    pull = people.forge.create_pull_request(Proposal(branch, "main", title, "", draft))
    store_run(home, repo, title, head=head, pr_url=pull.url, branch=branch, ended={"verified": True}, **more)
    return pull
