"""A watcher whose machine has no key hands its runs to a worker."""

import os
import subprocess

import pytest

from orchestra.core.home import OrchestraHome
from orchestra.forges.bodies import is_marked
from tests.support import backlog
from tests.support.fleet import PATIENCE, WorkerProcess, configure
from tests.support.people import hosted
from tests.support.runs import MODEL, command, serving

pytestmark = pytest.mark.xdist_group("fleet")


def test_an_issue_goes_from_its_label_to_its_merge_on_a_worker(settings, home, tmp_path):
    configure(home, settings, sandbox="host", model=MODEL)
    own = configure(OrchestraHome(tmp_path / "worker"), settings, sandbox="host")
    files = backlog.project(pull_request={"merge": "when_approved"})
    with (
        hosted("github", tmp_path, files) as people,
        serving(backlog.team),
        WorkerProcess(own, people.env()),
    ):
        clone = people.clone(tmp_path / "clone")

        def watch_once():
            env = os.environ | people.env()
            del env["ANTHROPIC_API_KEY"]
            watch = command("orchestra", "watch", "--once")
            done = subprocess.run(watch, cwd=clone, env=env, capture_output=True, text=True, timeout=PATIENCE)
            assert done.returncode == 0, done.stderr
            return done.stderr

        people.label(people.open_issue("Add one"), "orchestra")
        assert "has ended: succeeded" in watch_once()

        (pull,) = people.pulls()
        people.review(
            pull, "changes_requested", "One thing.", [("one.txt", 1, "Please say thanks in one.txt")]
        )
        assert "has ended: succeeded" in watch_once()
        lines = [line for review in people.forge.reviews(pull.number) for line in review.comments]
        assert ["It now says thanks" in line.body for line in lines if is_marked(line.body)] == [True]

        people.push("main", {"news.txt": "The base has moved.\n"})
        people.review(people.pulls()[0], "approved")
        said = watch_once() + watch_once()
        assert f"Merged pull request {pull.number}" in said
        assert people.read("main", "one.txt").split() == ["one", "thanks"]
