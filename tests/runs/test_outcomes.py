import json
from pathlib import Path

import pytest

from orchestra import FunctionTool, Workspace
from orchestra.core.errors import UsageError
from orchestra.core.extensions import Extensions
from orchestra.report.result import result_of
from tests.support.providers import call, finish, quota, say
from tests.support.repos import commit_files, git, write_files
from tests.support.runs import CHECK, FINISH, FIX, events_of, run, serving


def changed(repo, run_state):
    return git(repo, "diff", "--name-only", run_state.spec.base, run_state.branch).split()


async def test_a_fix_lands_as_one_checked_commit_and_the_checkout_is_untouched(buggy):
    before = git(buggy, "rev-parse", "HEAD"), (buggy / ".git/index").read_bytes()
    with serving([call("shell", command=f"env -u PYTHONDONTWRITEBYTECODE {CHECK}"), FIX, FINISH]):
        run_state = await run(buggy, checks=[CHECK])

    assert (git(buggy, "rev-parse", "HEAD"), (buggy / ".git/index").read_bytes()) == before
    assert git(buggy, "status", "--porcelain") == ""
    assert run_state.branch == f"orchestra/fix-add-{run_state.spec.id}"
    assert git(buggy, "log", "--format=%s", f"main..{run_state.branch}") == "Make add add"
    assert changed(buggy, run_state) == ["calc.py"]

    folder = Path(run_state.spec.artifacts)
    result = json.loads((folder / "result.json").read_text())
    assert (result["status"], result["steps"], result["verified"]) == ("succeeded", 4, True)
    assert result["checks"] == [{"command": CHECK, "base": "failed", "head": "passed"}]
    assert result["head"] == git(buggy, "rev-parse", run_state.branch)
    assert result["cost_usd"] > 0
    git(buggy, "apply", "--check", folder / "changes.patch")
    assert len((folder / "events.jsonl").read_text().splitlines()) == len(events_of(run_state))
    assert any("add is wrong" in log.read_text() for log in (folder / "checks").iterdir())


async def test_a_question_gets_its_answer_and_no_branch_or_checks(buggy):
    with serving([call("read_file", path="calc.py"), finish("It subtracts.")]):
        run_state = await run(buggy, "What does add do?", checks=["false"])
    assert (run_state.status, run_state.summary, run_state.branch, run_state.proof) == (
        "succeeded",
        "It subtracts.",
        None,
        None,
    )


async def test_failed_checks_go_back_to_the_same_conversation(buggy):
    wrong = call("write_file", path="calc.py", content="def add(a, b):\n    return a - b - 1\n")
    right = call("write_file", path="calc.py", content="def add(a, b):\n    return a + b\n")
    with serving([wrong, FINISH, right, FINISH]) as fake:
        run_state = await run(buggy, checks=[CHECK])
    assert "add is wrong" in fake.requests[2].last.text
    assert fake.requests[2].step == 2
    assert run_state.status == "succeeded"
    assert git(buggy, "rev-list", "--count", f"main..{run_state.branch}") == "1"


@pytest.mark.parametrize("repairs", [0, 2])
async def test_a_claim_of_success_does_not_survive_failing_checks(buggy, repairs):
    script = [call("write_file", path="note.txt", content="x"), *[finish("All tests pass!")] * (1 + repairs)]
    with serving(script) as fake:
        run_state = await run(buggy, checks=[CHECK], max_repairs=repairs)
    assert (run_state.status, run_state.status.exit_code) == ("checks_failed", 3)
    assert len(fake.requests) == 2 + repairs
    assert changed(buggy, run_state) == ["note.txt"]


async def test_undoing_a_failed_change_is_not_a_success(buggy):
    script = [call("shell", command="touch x"), FINISH, call("shell", command="rm x"), FINISH]
    with serving(script):
        run_state = await run(buggy, checks=[CHECK])
    assert (run_state.status, run_state.branch) == ("checks_failed", None)


async def test_checks_do_not_see_what_the_agent_left_outside_the_commit(buggy):
    commit_files(buggy, {".gitignore": "ok\n"})
    with serving([call("shell", command="touch ok new && test -f ok"), FINISH]):
        run_state = await run(buggy, checks=["test -f ok"], max_repairs=0)
    assert run_state.status == "checks_failed"


@pytest.mark.slow
async def test_what_setup_and_checks_create_stays_out_with_no_gitignore(buggy):
    check = f"echo 1 > coverage.out; {CHECK}"
    with serving([FIX, call("shell", command=f"{check}; touch mine.txt"), FINISH]):
        run_state = await run(buggy, setup=["mkdir built && touch built/lib"], checks=[check])
    assert run_state.status == "succeeded"
    assert changed(buggy, run_state) == ["calc.py", "mine.txt"]


@pytest.mark.slow
async def test_a_file_that_any_writing_tool_made_stays_though_a_check_creates_it_too(buggy):
    async def snap(workspace: Workspace, target: str) -> str:
        """Write a snapshot."""
        await workspace.write(target, b"expected\n")
        return "Written."

    check = f"touch a.snap b.snap; {CHECK}"
    agents = [{"id": "lead", "tools": ["edit_file", "shell", "snap"]}]
    with serving([FIX, call("snap", target="a.snap"), call("shell", command="touch b.snap"), FINISH]):
        extensions = Extensions([FunctionTool(snap, writes=True)])
        run_state = await run(buggy, checks=[check], agents=agents, extensions=extensions)
    assert changed(buggy, run_state) == ["a.snap", "calc.py"]


async def test_with_no_checks_every_report_says_not_verified(buggy):
    with serving([FIX, FINISH]):
        run_state = await run(buggy, no_checks=True)
    assert (run_state.status, result_of(run_state).verified) == ("succeeded", False)
    assert "not verified" in Path(run_state.spec.artifacts, "report.md").read_text()


async def test_read_only_runs_no_setup_and_keeps_nothing(buggy):
    with serving([call("shell", command="touch x"), say("Looked.")]) as fake:
        run_state = await run(buggy, read_only=True, setup=["false"], checks=["false"])
    assert (run_state.status, run_state.branch) == ("succeeded", None)
    assert "write_file" not in fake.requests[0].tools


async def test_a_failed_setup_costs_at_most_the_first_call(buggy):
    with serving(lambda asked: call("update_plan", steps=[f"step {asked.step}"])) as fake:
        run_state = await run(buggy, setup=["echo no such package; exit 7"])
    assert run_state.status == "failed"
    assert "no such package" in run_state.reason
    assert len(fake.requests) <= 1


async def test_a_provider_failure_is_a_failure_and_keeps_the_work(buggy):
    with serving([FIX, quota()]):
        run_state = await run(buggy, checks=[CHECK])
    assert (run_state.status, run_state.status.exit_code, run_state.verified) == ("failed", 1, False)
    assert changed(buggy, run_state) == ["calc.py"]


async def test_a_protected_path_fails_the_run(buggy):
    with serving([FIX, call("write_file", path=".github/workflows/x.yml", content="on: push\n"), FINISH]):
        run_state = await run(buggy, checks=[CHECK], max_repairs=0)
    assert run_state.status == "checks_failed"
    assert [flag.kind for flag in run_state.proof.flags] == ["protected_path"]


async def test_uncommitted_changes_are_warned_of_or_included(buggy):
    write_files(buggy, {"draft.txt": "unsaved"})
    with serving(
        lambda asked: finish(asked.last.text) if asked.step else call("read_file", path="draft.txt")
    ):
        without, including = await run(buggy), await run(buggy, include_dirty=True)
    assert any("uncommitted" in warning for warning in without.warnings)
    assert "unsaved" not in without.summary
    assert "unsaved" in including.summary


async def test_a_secret_reaches_no_request_event_or_artifact(buggy, home):
    secret, ordinary = "tok-1f4c9e77d2a0b6", "plain-5b8e1c0a93"
    with serving([call("shell", command="echo $DEPLOY_TOKEN $COLOUR; env"), finish("Seen.")]) as fake:
        run_state = await run(buggy, env={"DEPLOY_TOKEN": secret, "COLOUR": ordinary})
    stored = repr(events_of(run_state)) + "".join(
        path.read_text() for path in Path(run_state.spec.artifacts).rglob("*") if path.is_file()
    )
    assert ordinary in fake.requests[1].last.text
    assert ordinary in stored
    for text in (fake.requests[1].raw.decode(), stored):
        assert secret not in text
        assert fake.key not in text


async def test_artifacts_do_not_follow_a_link_out_of_the_repository(buggy, tmp_path, home):
    (tmp_path / "elsewhere").mkdir()
    (buggy / ".orchestra").symlink_to(tmp_path / "elsewhere")
    with serving([finish("Done.")]):
        run_state = await run(buggy)
    assert list((tmp_path / "elsewhere").iterdir()) == []
    assert Path(run_state.spec.artifacts, "result.json").is_relative_to(home.root)


async def test_a_repository_cannot_drop_the_sandbox_without_trust(buggy):
    commit_files(buggy, {".orchestra/config.yaml": "sandbox: host\n"})
    with serving([finish("Done.")]) as fake:
        with pytest.raises(UsageError, match="orchestra trust"):
            await run(buggy, sandbox=None)
        assert fake.requests == []
        assert (await run(buggy, sandbox=None, trust=True)).spec.sandbox == "host"
