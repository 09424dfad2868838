"""Which of an issue and its pull request gives the task its state."""

import pytest

from orchestra.forges.forge import Thread
from orchestra.forges.progress import ThreadUsage
from orchestra.tasks.watch.memory import Memory, Tracked
from orchestra.tasks.watch.tasks import watched_tasks


@pytest.mark.parametrize(
    ("issue", "pull", "last_work_on_pull", "state"),
    [
        ("needs_you", "in_review", False, "needs_you"),
        ("needs_you", "in_review", True, "in_review"),
        ("working", "merged", False, "working"),
        ("closed", "merged", False, "merged"),
        ("in_review", "closed", False, "closed"),
    ],
)
def test_the_latest_work_decides(issue, pull, last_work_on_pull, state):
    threads = {
        "#1": Tracked(Thread(1), state=issue, issue=1, tally=ThreadUsage(began=1)),
        "!2": Tracked(
            Thread(2, True), state=pull, issue=1, branch="b", tally=ThreadUsage(began=2 * last_work_on_pull)
        ),
    }
    assert [task.state for task in watched_tasks(Memory(threads=threads))] == [state]
