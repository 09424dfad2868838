import os
from dataclasses import dataclass, field
from unittest import mock

import pytest

from orchestra.forges.forge import Thread
from orchestra.tasks.checkout import Checkout, Inputs
from orchestra.tasks.watch.dispatch import Limits
from orchestra.tasks.watch.watcher import Watcher
from orchestra.tasks.watched import load_watched
from tests.support import backlog
from tests.support.people import hosted
from tests.support.runs import serving


@dataclass
class Watched:
    """A repository on a fake forge. Each pass is made by a new watcher, as with `--once`."""

    people: object
    clone: object
    home: object
    model: object
    log: list = field(default_factory=list)

    def issue(self, title, body="", **by):
        number = self.people.open_issue(title, body, **by)
        self.people.label(number, "orchestra")
        return number

    def watcher(self, daily_budget=50, max_open=20):
        checkout = Checkout.on_this_machine(str(self.clone), self.home, Inputs())
        return Watcher([checkout], Limits(daily_budget, max_open), self.log.append)

    def once(self, **limits):
        with self.watcher(**limits) as watcher:
            watcher.make_pass()
            watcher.wait_for_runs()
        assert not watcher.has_failed, self.log
        return {task.issue: task.state for task in load_watched(self.home, str(self.clone))}

    def said(self, number):
        return "\n".join(comment.body for comment in self.people.forge.comments(Thread(number)))

    @property
    def started(self):
        return sum("has started" in line for line in self.log)


@pytest.fixture
def watched(request, tmp_path, home):
    """The parameter, if there is one, is the team's settings."""
    backlog.own_settings(home)
    with (
        hosted("github", tmp_path, backlog.project(**getattr(request, "param", {}))) as people,
        serving(backlog.team) as model,
        mock.patch.dict(os.environ, people.env()),
    ):
        yield Watched(people, people.clone(tmp_path / "clone"), home, model)


@pytest.fixture
def runs_never_end(monkeypatch):
    """Runs are stored and claimed, but no process is started for them, and they count as live."""
    monkeypatch.setattr("orchestra.runs.detach.start_detached", lambda ownership, *_: ownership.release())
    monkeypatch.setattr("orchestra.tasks.watch.claims.Claims.is_under_way", lambda *_: True)
    monkeypatch.setattr(Watcher, "wait_for_runs", lambda self: None)
