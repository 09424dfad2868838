"""Attachments in whole runs."""

import pytest

from orchestra import Attachment, UsageError
from tests.support import samples
from tests.support.providers import call
from tests.support.repos import git
from tests.support.runs import CHECK, FINISH, FIX, run, serving

pytestmark = pytest.mark.slow

SHOT = Attachment("shot.png", samples.picture())
SECRET = "correct-horse-battery-staple"
LOG = Attachment("server log.txt", f"started with {SECRET}\n".encode() + b"fine\n" * 3000 + b"ERROR 42\n")


def colours(asked):
    return [file.image.getpixel((0, 0)) for file in asked.files if not file.pages]


async def test_attachments_reach_the_team_and_the_reviewer_and_stay_out_of_the_change(buggy, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", SECRET)
    grep = call("shell", command="grep -v fine ~/attachments/server_log.txt")
    script = [grep, call("shell", command="rm -r ~/attachments"), grep, FIX, FINISH]
    with serving(script) as fake:
        state = await run(buggy, attach=[SHOT, LOG, Attachment("a.pdf", samples.pdf("Add"))], checks=[CHECK])
    assert state.status == "succeeded"
    first, last = fake.requests[0], fake.requests[-1]
    assert colours(first) == colours(last) == colours(fake.reviews[0]) == [samples.RED]
    assert [file.pages for file in first.files] == [0, 1]
    assert "~/attachments/server_log.txt (text, 15,033 bytes; not shown)" in first.task
    for result in (last.results[0], last.results[2]):
        assert "started with [redacted]\nERROR 42" in result.text
    assert git(buggy, "diff", "--name-only", "HEAD", state.branch).split() == ["calc.py"]


@pytest.mark.quick
async def test_bad_attachments_are_refused_together_before_anything_is_spent(buggy, tmp_path):
    with serving([]) as fake, pytest.raises(UsageError) as refusal:
        await run(buggy, attach=[tmp_path / "gone.png", tmp_path, Attachment("cut.png", SHOT.data[:60])])
    causes = [problem.cause for problem in refusal.value.problems]
    assert ["No such file" in causes[0], "folder" in causes[1], "damaged" in causes[2]] == [True] * 3
    assert fake.requests == []
