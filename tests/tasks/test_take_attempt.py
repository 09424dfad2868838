import pytest

import orchestra
from orchestra.core.errors import UsageError
from orchestra.tasks.take_attempt import take_attempt
from tests.support import runs
from tests.support.boards import tasks_in
from tests.support.providers import call
from tests.support.repos import commit_files, git
from tests.support.runs import CHECK, serving


@pytest.mark.slow
async def test_a_taken_attempt_is_proved_before_it_counts(home, buggy, monkeypatch):
    take_on = orchestra.Run.take_on
    monkeypatch.setattr(orchestra.Run, "take_on", lambda run, ownership, detach: take_on(run, ownership))
    sums = iter(["a + b", "a * b"])

    def reply(asked):
        if asked.step or "one attempt at this goal" in str(asked.messages):
            return runs.FINISH
        return call("edit_file", path="calc.py", old="a - b", new=next(sums))

    with serving(reply):
        first = await runs.run(buggy, attempts=2, checks=[CHECK], max_repairs=0, auto_review=False)
        run = await orchestra.find(first.spec.id)
        [lost] = first.kept
        assert first.verified and tasks_in(home, buggy)[0].state == "in_review"
        with pytest.raises(UsageError, match="no such attempt"):
            await take_attempt(run, "refs/heads/main")
        taken = await (await take_attempt(run, lost.ref)).wait()

    assert (taken.status, taken.verified, taken.branch) == ("checks_failed", False, first.branch)
    assert "a * b" in git(buggy, "show", f"{taken.branch}:calc.py")
    assert git(buggy, "rev-parse", f"{taken.branch}^@") == first.head
    [task] = tasks_in(home, buggy)
    assert (task.state, task.runs, task.verified) == ("needs_you", (first.spec.id, taken.id), False)

    git(buggy, "switch", "--quiet", first.branch)
    commit_files(buggy, {"mine.txt": "Mine"})
    git(buggy, "switch", "--quiet", "main")
    with pytest.raises(UsageError, match="has newer commits"):
        await take_attempt(run, lost.ref)
