import asyncio

import pytest

from orchestra.core.errors import UsageError
from orchestra.repo.repository import Repository
from orchestra.runs.handle import Run
from tests.support.providers import call
from tests.support.repos import git
from tests.support.runs import FINISH, FIX, run, serving

pytestmark = pytest.mark.slow
PLAIN = {"no_checks": True, "auto_review": False}


def test_a_follow_up_with_no_title_keeps_the_last_and_each_commit_is_signed_off(buggy, home):
    async def twice():
        run_state = await run(buggy, "The function that adds seems to be wrong", sign_off=True, **PLAIN)
        handle = Run(run_state.spec.id, home)
        await handle.send("Add a note")
        await handle.wait()
        return await handle.run_state()

    note = call("write_file", path="note.txt", content="x")
    with serving(
        [FIX, call("finish", summary="Done.", title="Make add add"), note, call("finish", summary="Noted.")]
    ):
        run_state = asyncio.run(twice())
    lines = git(
        buggy,
        "log",
        "--format=%s|%(trailers:key=Signed-off-by,valueonly,separator=)",
        f"..{run_state.branch}",
    )
    author = git(buggy, "log", "-1", "--format=%an <%ae>", run_state.branch)
    assert (run_state.subject, lines.split("\n")) == ("Make add add", [f"Make add add|{author}"] * 2)


def test_a_url_works_where_bare_repositories_must_be_named(buggy, home, tmp_path, monkeypatch):
    git(buggy, "clone", "--quiet", "--bare", ".", tmp_path / "other.git")
    for name, value in (("COUNT", "1"), ("KEY_0", "safe.bareRepository"), ("VALUE_0", "explicit")):
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    monkeypatch.chdir(tmp_path)
    with serving([FIX, FINISH]):
        run_state = asyncio.run(run(buggy.as_uri(), **PLAIN))
    assert run_state.status == "succeeded"
    assert "Signed-off-by" not in Repository.open(buggy.as_uri(), home).git("show", run_state.branch).text
    with pytest.raises(UsageError, match=r"safe\.bareRepository"):
        Repository.open(tmp_path / "other.git", home)
