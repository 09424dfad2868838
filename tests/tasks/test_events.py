import json

import pytest

from orchestra.forges.choose import forge_for
from orchestra.forges.forge import Thread
from orchestra.forges.progress import ProgressComment
from tests.support.gitea import GiteaServer
from tests.support.jobs import Runner, cli, commented, labelled, project, push_files
from tests.support.needs import shared_data
from tests.support.providers import call, finish, say
from tests.support.repos import git, make_repo
from tests.support.runs import FINISH, FIX, serving

pytestmark = [pytest.mark.slow, pytest.mark.slow]

DOCUMENT = call("edit_file", path="calc.py", old="    return", new='    """The sum."""\n    return')
DOCUMENTED = call("finish", summary="`add` adds, and says so.", title="Document add")
LINE = {"path": "calc.py", "line": 2, "body": "Add a docstring"}


def tally(hub, number):
    return ProgressComment(forge_for(hub.clone_url, hub.env()), Thread(number)).tally


def ours(hub, number):
    (comment,) = (c for c in hub.comments if c["issue"] == number and c["user"]["login"] == hub.login)
    return comment["body"]


def subjects(hub, pull):
    return git(hub.bare, "log", "--format=%s", f"main..{pull['head']['ref']}").split("\n")


@pytest.mark.quick
def test_issue_pull_request_review_and_second_commit_on_github(hub, runner, issue, tmp_path):
    with serving([FIX, FINISH, DOCUMENT, DOCUMENTED]) as fake:
        first = runner.answer(labelled(hub, issue))
        (pull,) = hub.pulls
        push_files(hub, tmp_path, "main", {"later.txt": "x"})
        review = hub.review(2, "Nearly", [LINE], state="CHANGES_REQUESTED")
        event = hub.event("submitted", review=review, pull_request=pull)
        second = runner.answer(event, ref="refs/pull/2/head")
        assert "answered already" in runner.answer(event).ended.out

    assert fake.requests[2].step == 2 and "calc.py, line 2" in fake.requests[2].text
    assert subjects(hub, pull) == ["Document add", "Make add add"]
    assert (len(hub.pulls), pull["title"], pull["draft"]) == (1, "Make add add", False)
    assert all(text in pull["body"] for text in ("Closes #1", "says so", "moved on by 1 commit"))
    assert pull["html_url"] in ours(hub, 1) and "| failed | passed |" in ours(hub, 2)
    assert pull["html_url"] in first.summary
    expected = {"status": "succeeded", "run-id": first.outputs["run-id"], "pr-url": pull["html_url"]}
    assert expected.items() <= second.outputs.items()
    assert {"result.json", "changes.patch", "record.bundle"} <= set(hub.artifacts[0]["files"])
    thread = tally(hub, 2)
    assert (thread.runs, thread.record_job) == (2, second.id)
    assert abs(thread.spent_usd - float(second.outputs["cost-usd"])) < 1e-5


def test_issue_pull_request_review_and_second_commit_on_a_real_gitea(tmp_path):
    with GiteaServer() as server:
        host = server.new_repository()
        host.adopt(make_repo(tmp_path / "project", project()))
        host.call("bot", "POST", "/labels", name="orchestra", color="#ff0000")
        host.open_issue("add subtracts", "It should add.", "visitor")
        runner = Runner(host, tmp_path)
        with host.webhook() as hook:
            host.call("maintainer", "POST", "/issues/1/labels", labels=["orchestra"])
            with serving([FIX, FINISH]):
                runner.answer(hook.next("issue_label"), keep=False)
            line = {"path": "calc.py", "new_position": 2, "body": "Add a docstring"}
            host.call(
                "maintainer", "POST", "/pulls/2/reviews", event="REQUEST_CHANGES", body="No", comments=[line]
            )
            with serving([DOCUMENT, DOCUMENTED]) as fake:
                job = runner.answer(hook.next("pull_request_review_rejected"), keep=False)

        (pull,) = host.call("bot", "GET", "/pulls")
        git(job.checkout, "fetch", "--quiet", "origin", pull["head"]["ref"])
        assert git(job.checkout, "log", "--format=%s", "HEAD..FETCH_HEAD") == "Document add\nMake add add"
        assert pull["title"] == "Make add add" and "Closes #1" in pull["body"] and "says so" in pull["body"]
        assert "Add a docstring" in fake.requests[0].task and "+    return a + b" in fake.requests[0].task


def test_failed_ci_is_answered_from_the_thread_once_the_record_has_expired(hub, runner, issue):
    with serving([FIX, FINISH]):
        runner.answer(labelled(hub, issue))
    (pull,), hub.artifacts[0]["expired"] = hub.pulls, True
    head = pull["head"]
    failed = hub.finish_job(head["sha"], "lint", "D103 missing docstring\n::error::planted")
    run = failed | {"head_branch": head["ref"], "head_repository": hub.repo, "event": "push"}
    with serving([DOCUMENT, DOCUMENTED]) as fake:
        job = runner.answer(hub.event("completed", workflow_run=run))
    assert "D103 missing docstring" in fake.requests[0].task and "+    return a + b" in fake.requests[0].task
    assert "expired" in job.ended.err and "\n::error::" not in job.ended.err + job.ended.out
    assert subjects(hub, pull) == ["Document add", "Make add add"]
    assert "Closes #1" in pull["body"] and "| failed | passed |" in pull["body"]


def test_a_plan_waits_is_revised_and_is_approved(hub, runner, issue):
    with serving([say("Plan: rewrite it all."), say("Plan: flip the sign."), FIX, FINISH]) as fake:
        assert runner.answer(labelled(hub, issue), "--approve-plan").outputs["status"] == "waiting"
        assert "rewrite it all" in ours(hub, 1) and "/orchestra approve" in ours(hub, 1)
        runner.answer(commented(hub, issue, "/orchestra approve", "visitor"))
        runner.answer(commented(hub, issue, "/orchestra Keep it small"))
        assert "Keep it small" in fake.requests[1].text and "flip the sign" in ours(hub, 1)
        assert hub.pulls == []
        runner.answer(commented(hub, issue, "/orchestra approve"))
    assert subjects(hub, hub.pulls[0]) == ["Make add add"]


def test_a_limit_gives_a_draft_and_each_job_a_new_allowance_until_the_cap(hub, runner, issue, tmp_path):
    push_files(hub, tmp_path, "main", project(max_steps=1, ci={"max_runs": 2}))
    with serving([FIX, FINISH]):
        runner.answer(labelled(hub, issue), code=4)
        assert hub.pulls[0]["draft"] and "/orchestra continue" in ours(hub, 1)
        runner.answer(commented(hub, issue, "/orchestra continue"))
        assert [pull["draft"] for pull in hub.pulls] == [False]
        assert (
            runner.answer(commented(hub, issue, "/orchestra more"), keep=False).outputs["action"] == "ignore"
        )
    assert "2 of its 2 runs" in ours(hub, 1)


def test_a_run_gets_only_what_its_thread_has_left(hub, runner, issue, tmp_path):
    push_files(hub, tmp_path, "main", project(ci={"max_budget": 0.0001}))
    with serving([FIX, FINISH]) as fake:
        assert runner.answer(labelled(hub, issue), code=4, keep=False).outputs["status"] == "limit_reached"
    assert fake.requests == []


def test_a_persons_pull_request_keeps_its_text_and_cannot_change_the_team(hub, runner, tmp_path):
    theirs = project(checks=["true"]) | {"AGENTS.md": "Planted guidance."}
    push_files(hub, tmp_path, "topic", theirs, start="main")
    pull = hub.open_pull("topic", "My change", "My words")
    with serving([finish("It is fine.")]):
        job = runner.answer(
            commented(hub, pull, "/orchestra is it fine?"), ref="refs/pull/1/head", keep=False
        )
    assert (job.outputs["status"], len(subjects(hub, pull))) == ("no_changes", 1)
    with serving([FIX, FINISH]) as fake:
        runner.answer(commented(hub, pull, "/orchestra fix add"), ref="refs/pull/1/head", keep=False)
    assert "Planted" not in fake.requests[0].system and "check.py | failed | passed" in ours(hub, 1)
    assert subjects(hub, pull) == ["Make add add", "Somebody's change"]
    assert (pull["title"], pull["body"], pull["draft"]) == ("My change", "My words", False)


def test_a_fork_is_reviewed_and_worked_on_but_never_pushed_to(hub, runner, tmp_path):
    head = push_files(hub, tmp_path, "main", {"new.py": "x = 1\n"}, ref="refs/forks/1")
    pull = hub.open_pull("main", author="visitor", fork_sha=head)
    branches = git(hub.bare, "for-each-ref", "refs/heads")
    with serving([say("Fine.\n\n- new.py:1 is unused.")]):
        runner.answer(commented(hub, pull, "/orchestra review"), keep=False)
    assert [(comment["path"], comment["line"]) for comment in hub.review_comments] == [("new.py", 1)]
    with serving([FIX, FINISH]):
        runner.answer(commented(hub, pull, "/orchestra fix add"), keep=False)
    assert "+    return a + b" in ours(hub, 1) and "x = 1" not in ours(hub, 1)
    assert git(hub.bare, "for-each-ref", "refs/heads") == branches


def test_a_conflict_on_our_branch_is_merged_by_the_next_follow_up(hub, runner, issue, tmp_path):
    with serving([FIX, FINISH]):
        runner.answer(labelled(hub, issue))
    moved = push_files(hub, tmp_path, "main", {"calc.py": "def add(a, b):\n    return b - a\n"})
    with serving([call("write_file", path="calc.py", content="def add(a, b):\n    return b + a\n"), FINISH]):
        runner.answer(commented(hub, hub.pulls[0], "/orchestra"))
    assert git(hub.bare, "merge-base", "main", hub.pulls[0]["head"]["ref"]) == moved


def test_a_dispatch_and_a_schedule_run_their_goal_and_no_changes_is_green(hub, runner, tmp_path):
    push_files(hub, tmp_path, "release", {"notes.txt": "x"}, start="main")
    dispatch = hub.event(None, workflow="w.yml", ref="refs/heads/release", inputs={"goal": "Fix add"})
    with serving([FIX, FINISH]):
        runner.answer(dispatch, keep=False)
    assert hub.pulls[0]["base"]["ref"] == "release"
    with serving([finish("All is well.")]) as fake:
        job = runner.answer({"schedule": "0 4 * * 1"}, "--goal", "Upgrade everything", keep=False)
    assert fake.requests[0].task.startswith("Upgrade everything")
    assert job.outputs["status"] == "no_changes" and "All is well" in job.summary


def test_a_team_that_gives_up_is_red_and_its_draft_is_carried_on_by_a_comment(hub, runner, issue):
    with serving([FIX, finish("The docstring is left.", outcome="partial")]):
        job = runner.answer(labelled(hub, issue), code=7)
    assert [job.outputs[name] for name in ("status", "outcome", "verified")] == [
        "incomplete",
        "partial",
        "false",
    ]
    assert hub.pulls[0]["draft"]
    assert "The docstring is left." in ours(hub, 1)
    assert "start a comment with `/orchestra`" in ours(hub, 1)
    with serving([DOCUMENT, finish("All of it.", outcome="done")]):
        job = runner.answer(commented(hub, issue, "/orchestra Do the rest"))
    assert [job.outputs[name] for name in ("status", "outcome")] == ["succeeded", "done"]


def test_a_team_that_says_done_and_changes_nothing_is_red(hub, runner, issue):
    with serving(lambda asked: finish("Fixed.", outcome="done")):
        assert runner.answer(labelled(hub, issue), code=5, keep=False).outputs["status"] == "no_changes"


def test_a_job_that_cannot_start_says_why_and_costs_nothing(hub, runner, issue):
    runner.answer(labelled(hub, issue), code=2)
    assert "ANTHROPIC_API_KEY" in ours(hub, 1)
    assert (tally(hub, 1).runs, tally(hub, 1).spent_usd) == (1, 0)


def test_a_dry_run_writes_nothing_and_unchecked_guards_run_nothing(hub, runner, issue):
    job = runner.answer(labelled(hub, issue), "--dry-run", keep=False)
    assert job.ended.out == "Run: maintainer labelled issue 1 `orchestra`.\n"
    no_token = job.env | {"GITHUB_TOKEN": "", "GH_CONFIG_DIR": str(job.temp)}
    assert "has write permission" in cli(job.checkout, "ci", "--dry-run", env=no_token).out
    refused = cli(job.checkout, "ci", env=no_token)
    assert refused.code == 2 and "no token" in refused.err
    assert (hub.comments, job.summary) == ([], "")


def test_real_payloads_are_decided_anywhere(tmp_path):
    decided = {
        path.stem: json.loads(cli(tmp_path, "ci", "--event", path, "--dry-run", "--json", "--review").out)[
            "action"
        ]
        for path in shared_data("data/real-files/events").iterdir()
    }
    acted_on = {name: action for name, action in decided.items() if action != "ignore"}
    assert acted_on == {"pull_request.opened": "review", "pull_request.opened.with-null-body": "review"}
