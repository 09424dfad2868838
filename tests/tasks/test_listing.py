import json
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

import orchestra
from orchestra.cli.tasks import tasks as tasks_command
from orchestra.core.errors import UsageError
from orchestra.journal.ownership import Ownership
from orchestra.journal.store import Store
from orchestra.tasks import actions
from orchestra.tasks.board import glance_at
from orchestra.tasks.listing import current_listing
from orchestra.tasks.watched import WatchedTask, save_watched
from tests.support import stored_runs
from tests.support.boards import published, states_in, store_run, tasks_in
from tests.support.people import hosted
from tests.support.repos import commit_files, git

RELEASE = Path(__file__).parents[1] / "journal/releases/e5d009f"


@pytest.fixture
def people(request, tmp_path, monkeypatch):
    with hosted(getattr(request, "param", "github"), tmp_path, {"README.md": "Sums.\n"}) as people:
        for name, value in people.env().items():
            monkeypatch.setenv(name, value)
        yield people


def on_a_branch(home, repo, title, *changes, **more):
    base, branch = git(repo, "rev-parse", "main"), f"orchestra/{title}"
    git(repo, "switch", "--quiet", "--create", branch)
    head = [commit_files(repo, files) for files in changes or [{title: title}]][-1]
    git(repo, "switch", "--quiet", "main")
    store_run(home, repo, title, head=head, base=base, branch=branch, **more)
    return branch


def test_each_status_gives_a_state_and_those_that_need_a_person_come_first(home, buggy):
    needs_you = ["waiting", "failed", "limit_reached", "incomplete", "checks_failed", "running"]
    for status in (*needs_you, "cancelled", "no_changes", "succeeded"):
        store_run(home, buggy, status, status)
    on_a_branch(home, buggy, "changed")
    with Ownership.take(home, store_run(home, buggy, "live", "running")):
        assert list(states_in(home, buggy).items()) == [
            *((status, "needs_you") for status in reversed(needs_you)),
            ("live", "working"),
            ("changed", "in_review"),
            *((status, "closed") for status in ("succeeded", "no_changes", "cancelled")),
        ]


def test_runs_are_grouped_by_issue_or_branch_and_some_are_no_task(home, buggy, monkeypatch):
    first = store_run(home, buggy, "# Add subtracts\n\nIt should add.", "failed", issue=3, branch="a")
    again = store_run(home, buggy, "Again", "failed", issue=3, branch="b")
    update = store_run(home, buggy, "Update", "waiting", branch="b")
    review = store_run(home, buggy, "Review", issue=3, read_only=True)
    goal = [store_run(home, buggy, name, "cancelled", branch="c", cost=None) for name in ("Goal", "More")]
    for kind in ({"trial": True}, {"setup_only": True}, {"label": f"A replay of run {first}: it"}):
        store_run(home, buggy, issue=3, **kind)
    monkeypatch.chdir(buggy)
    fields = ("id", "issue", "title", "state", "pr_url", "runs", "cost_usd")
    assert json.loads(CliRunner().invoke(tasks_command, ["--json"]).stdout) == [
        dict(zip(fields, values, strict=True))
        for values in [
            ("issue-3", 3, "Add subtracts", "needs_you", None, [first, again, update, review], 1.0),
            (goal[0], None, "Goal", "closed", None, goal, None),
        ]
    ]
    assert f"issue-3     needs_you: waiting  {update}  $1.00" in CliRunner().invoke(tasks_command).stdout


def test_the_runs_of_an_earlier_release_are_tasks(home, tmp_path):
    stored_runs.load(RELEASE, home, repo := tmp_path / "old")
    scenarios = stored_runs.SCENARIOS.items()
    assert states_in(home, repo) == {
        name: "in_review" if scenario.status == "succeeded" else "needs_you" for name, scenario in scenarios
    }
    assert all(glance_at(home, task).why for task in tasks_in(home, repo))


def test_a_stopped_runs_events_are_read_once_and_a_damaged_cache_does_no_harm(home, buggy, monkeypatch):
    on_a_branch(home, buggy, "changed")
    read, last_fields = [], Store.last_fields
    monkeypatch.setattr(Store, "last_fields", lambda *given: read.append(1) or last_fields(*given))
    before, first_reads = tasks_in(home, buggy), len(read)
    assert tasks_in(home, buggy) == before and len(read) == first_reads > 0
    for file in home.task_cache.iterdir():
        file.write_text("[1")
    assert tasks_in(home, buggy) == before and len(read) == 2 * first_reads


def test_work_with_no_pull_request_follows_its_branch(home, buggy):
    lines = [f"{number}\n" for number in range(9)]
    commit_files(buggy, {"list": "".join(lines)})
    merged, gone, _ = (on_a_branch(home, buggy, name) for name in ("merged", "gone", "open"))
    squashed = on_a_branch(home, buggy, "squashed", {"one": "1"}, {"list": "".join([*lines, "9\n"])})
    resolved = on_a_branch(home, buggy, "resolved", status="checks_failed")
    git(buggy, "switch", "--quiet", "orchestra/open")
    assert set(states_in(home, buggy).values()) == {"in_review", "needs_you"}

    git(buggy, "switch", "--quiet", "main")
    commit_files(buggy, {"list": "".join(lines).replace("6", "six\n6")})
    git(buggy, "merge", "--quiet", "--no-edit", merged)
    git(buggy, "merge", "--quiet", "--squash", squashed)
    git(buggy, "commit", "--quiet", "-m", "In other words")
    git(buggy, "merge", "--quiet", "--squash", resolved)
    (buggy / "resolved").write_text("Changed by hand")
    git(buggy, "commit", "--quiet", "--all", "--no-edit")
    git(buggy, "branch", "-D", squashed, gone)
    expected = dict.fromkeys(["merged", "squashed", "resolved"], "merged")
    assert states_in(home, buggy) == expected | {"gone": "closed", "open": "in_review"}


def test_the_watcher_adds_tasks_runs_and_cost_until_a_later_run_overtakes_it(home, buggy):
    known = store_run(home, buggy, "Mine", "cancelled", issue=1)
    watched = [
        WatchedTask("One", "needs_you", time.time(), "CI fails.", 1, runs=("lost", known), cost_usd=2.0),
        WatchedTask("Two", "blocked", time.time(), "It depends on #1.", 2),
    ]
    save_watched(home, str(buggy), watched)
    one, two = tasks_in(home, buggy)
    assert (one.title, one.state, one.runs, one.cost_usd) == ("One", "needs_you", ("lost", known), 2.0)
    assert glance_at(home, one).why == "CI fails."
    assert (two.id, two.state, two.runs) == ("issue-2", "blocked", ())
    later = store_run(home, buggy, "Mine", "cancelled", issue=1)
    one = tasks_in(home, buggy)[1]
    assert (one.state, one.runs[-1], one.cost_usd) == ("closed", later, 2.25)


@pytest.mark.parametrize("people", ["github", "gitlab"], indirect=True)
async def test_the_state_follows_the_forge_which_is_asked_little(home, people, monkeypatch, caplog):
    repo, requests = people.repo, people.host.requests
    squashed, closed, _ = (published(home, people, repo, name) for name in ("squashed", "closed", "open"))

    async def look():
        requests.clear()
        return {task.title: task.state for task in await orchestra.list_tasks(repo=repo)}, len(requests)

    assert await look() == (dict.fromkeys(["squashed", "closed", "open"], "in_review"), 1)
    people.merge(squashed, squash=True)
    people.close(closed)
    states = {"squashed": "merged", "closed": "closed", "open": "in_review"}
    assert await look() == (states, 3)
    assert await look() == (states, 1)
    assert not caplog.text
    for name in people.env():
        if "TOKEN" in name:
            monkeypatch.setenv(name, "")
    assert await look() == (states, 0)
    assert "as last seen. There is no token" in caplog.text


async def test_a_merge_is_of_the_head_that_was_shown_and_never_of_a_draft(home, people):
    repo = people.repo
    published(home, people, repo, "draft", draft=True)
    pull = published(home, people, repo, "ready")
    ready, draft = (await current_listing(repo)).tasks
    assert (ready.can_merge, draft.can_merge) == (True, False)
    assert actions.merge_question(ready)[1] == "That commit is verified."
    with pytest.raises(UsageError, match="is a draft"):
        actions.merge(home, draft, draft.pull.head, "main")
    pushed = people.push(pull.head, {"more.txt": "Unseen"})
    with pytest.raises(UsageError, match="has changed since it was shown"):
        actions.merge(home, ready, ready.pull.head, "main")
    assert not any(each.merged for each in people.pulls())

    ready = (await current_listing(repo)).tasks[0]
    assert (ready.verified, glance_at(home, ready).badge.label) == (None, "In review")
    assert "No run on this machine made that commit" in actions.merge_question(ready)[1]
    actions.merge(home, ready, pushed, "main")
    assert people.read("main", "more.txt") == "Unseen"
    assert states_in(home, repo) == {"ready": "merged", "draft": "in_review"}


@pytest.mark.parametrize("text", ["0", "-1", "1e3", "##1", "\u0661", "9" * 30])
def test_an_issue_is_a_plain_number(text):
    assert (actions.issue_number(" #17 "), actions.issue_number(" ")) == (17, None)
    with pytest.raises(UsageError, match="must be a number"):
        actions.issue_number(text)
