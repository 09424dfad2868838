import asyncio
import json
from unittest.mock import Mock

import pytest

from orchestra.config.run_request import RunRequest
from orchestra.config.schema import Team
from orchestra.core.extensions import Extensions
from orchestra.core.home import orchestra_home
from orchestra.forges.errors import ForgeError
from orchestra.publish.destination import destination_of
from orchestra.publish.task_pull import open_pull_of_issue
from orchestra.records.trust import is_on_task_branch
from orchestra.repo.repository import Repository
from orchestra.report.task_story import read_story
from orchestra.runs.executor import drive
from orchestra.runs.prepare import create, prepare
from orchestra.runs.update import is_proved, update_request
from tests.support.jobs import TEAM, cli
from tests.support.people import hosted
from tests.support.providers import call, finish
from tests.support.repos import commit_files, git
from tests.support.runs import BUGGY, FINISH, FIX, MODEL, serving

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_memory")]

SETTINGS = TEAM | {"checks": ["sh check.sh"], "auto_setup": False}
FILES = {"calc.py": BUGGY["calc.py"], "check.sh": "grep -q 'a + b' calc.py && test ! -e broken\n"}
FLAGS = ("--sandbox", "host", "--model", MODEL, "--check", "sh check.sh", "--no-auto-setup")
NOTE = call("edit_file", path="calc.py", old="a + b", new="a + b  # sum")


@pytest.fixture
def people(tmp_path, monkeypatch):
    with hosted("github", tmp_path, FILES) as people:
        for name, value in people.env().items():
            monkeypatch.setenv(name, value)
        yield people


def started(clone, script, *arguments):
    with serving(script):
        return cli(clone, "run", *FLAGS, *arguments)


def prepared(clone, **fields):
    request = RunRequest(repo=clone, settings=SETTINGS, **fields)
    return asyncio.run(prepare(request, Extensions(), orchestra_home()))


def executed(run):
    with create(run, orchestra_home()) as ownership:
        return asyncio.run(drive(ownership, orchestra_home(), Extensions()))


def test_an_issue_has_one_pull_request_from_any_clone_until_it_is_merged(people, tmp_path, monkeypatch):
    clone, issue = people.clone(tmp_path / "one"), people.open_issue("add subtracts")
    with serving([FIX, FINISH, FIX, FINISH]):
        first, rival = (prepared(clone, issue=issue, pr=True) for _ in range(2))
        first, rival = executed(first), executed(rival)
    assert (first.status, rival.status, first.pr_url in rival.reason) == ("succeeded", "failed", True)
    assert people.statuses(first.head)["orchestra/verdict"].state == "passed"

    monkeypatch.setenv("ORCHESTRA_HOME", str(tmp_path / "other-home"))
    other = people.clone(tmp_path / "two")
    monkeypatch.setattr(type(people.forge), "set_status", Mock(side_effect=ForgeError("forbidden", "No")))
    with serving([NOTE, finish("Noted.")]) as fake:
        again = prepared(other, issue=issue, goal="Add a note", pr=True)
        with create(again, orchestra_home()) as ownership:
            assert f"orchestra send {again.spec.id}" in cli(other, "run", *FLAGS, "--issue", issue).err
            second = asyncio.run(drive(ownership, orchestra_home(), Extensions()))
    (pull,) = people.pulls()
    story = read_story(pull.body)
    assert "now it adds" in fake.requests[0].task and is_on_task_branch(second.spec)
    assert second.status == "succeeded" and "Could not set the verdict" in second.warnings[-1]
    assert (story.run_ids, story.commit) == ((first.spec.id, second.spec.id), pull.head_sha)
    assert story.cost_usd == pytest.approx(first.spending.total.cost_usd + second.spending.total.cost_usd)
    assert "## Goal\n\nadd subtracts\n\n## " in pull.body and first.head[:12] in pull.body

    people.merge(pull, squash=True)
    with serving([]):
        refused = cli(other, "send", "last", "More")
    assert refused.code == 2 and "was merged" in refused.err and "--base origin/main" in refused.err


def test_dependent_issues_are_stacked_and_a_squashed_parent_costs_no_call(people, tmp_path):
    clone = people.clone(tmp_path / "clone")
    for body in ("Depends on #2", "", "Depends on #4", "Depends on #3"):
        people.open_issue("Work", body)
    assert "has no pull request yet" in started(clone, [], "--issue", 1, "--pr").err
    assert "#3 → #4 → #3" in started(clone, [], "--issue", "2,3", "--pr").err
    assert started(clone, [FIX, FINISH, NOTE, FINISH], "--issue", 1, 2, "--pr").code == 0
    parent, child = people.pulls()
    assert (child.base, read_story(child.body).after) == (parent.head, parent.number)

    people.merge(parent, squash=True)
    destination = destination_of(Repository.open(clone, orchestra_home()), Team())
    with serving([]):
        updated = cli(clone, "update", "last", "--json")
        child = people.pulls()[1]
        assert (updated.code, json.loads(updated.out)["verified"], child.base) == (0, True, "main")
        assert read_story(child.body).after is None and "# sum" in people.read(child.head, "calc.py")
        request = RunRequest(repo=clone, settings=SETTINGS)
        assert update_request(request, destination, child) is None
        for files, holds in (({"other.txt": "x"}, True), ({"broken": "x"}, False)):
            people.push("main", files)
            proof = update_request(request, destination, child, prove_only=True)
            run_state = executed(asyncio.run(prepare(proof, Extensions(), orchestra_home())))
            assert (is_proved(run_state), run_state.head) == (holds, None)
    with serving([call("finish", summary="A note.", outcome="answered")]) as fake:
        assert cli(clone, "send", json.loads(updated.out)["id"], "What is it?").code == 0
    assert "The goal: Work" in fake.requests[0].task


def test_a_strangers_copy_of_the_mark_is_not_ours(people):
    for author, issue in ((people.stranger, 8), (people.maintainer, 9)):
        people.push(f"orchestra/{author}", {"x": "x"})
        people.host.open_pull(
            f"orchestra/{author}", body=f"<!-- orchestra -->\n\nCloses #{issue}", author=author
        )
    assert (open_pull_of_issue(people.forge, 8), open_pull_of_issue(people.forge, 9).number) == (None, 2)


def test_a_checklist_is_a_local_stack_that_stops_at_a_failure_and_can_be_updated(people, tmp_path):
    clone, goal = people.clone(tmp_path / "clone"), tmp_path / "goal.md"
    goal.write_text("- [ ] Fix\n- [ ] Note\n- [ ] Impossible\n- [ ] Never\n")
    blocked = call("finish", summary="No.", outcome="blocked")
    ended = started(clone, [FIX, FINISH, NOTE, FINISH, blocked], "--goal-file", goal, "--json")
    first, second, _ = json.loads(ended.out)
    assert ended.code == 7 and "Step 4. Skipped: it depends on step 3" in ended.err
    assert second["base"] == git(clone, "rev-parse", first["branch"])

    git(clone, "merge", "--squash", first["branch"])
    moved = commit_files(clone, {"broken": "x"})
    with serving([call("shell", command="rm broken"), FINISH]) as fake:
        assert cli(clone, "update", second["id"]).code == 0
    assert "with no conflict" in fake.requests[0].task and "sh check.sh" in fake.requests[0].task
    assert (git(clone, "rev-parse", f"{second['branch']}^2"), people.pulls()) == (moved, [])
