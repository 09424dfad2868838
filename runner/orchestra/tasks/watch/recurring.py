"""Opens an issue for each turn of a recurring goal, which then is a task like any other."""

import hashlib
import re
import time
from collections.abc import Callable
from datetime import UTC, datetime

from orchestra.forges import sanitise
from orchestra.forges.bodies import MARK
from orchestra.forges.decision import Action, Decision
from orchestra.forges.forge import Forge
from orchestra.tasks.checkout import Checkout
from orchestra.tasks.watch.memory import Memory
from orchestra.tasks.watch.requests import ThreadView

_MARK = re.compile(rf"{MARK} recurring (\w+) \d+ -->")
_TITLE_LENGTH = 80


def goal_key(forge: Forge, author: str, body: str) -> str:
    """Return the key of the recurring goal that opened an issue, or "" for any other issue."""
    match = _MARK.match(body)
    return match[1] if match and author.lower() == forge.login().lower() else ""


def request(view: ThreadView) -> Decision | None:
    """Return the request to work on an issue that we opened."""
    issue = view.issue
    if issue is None or not goal_key(view.forge, issue.author, issue.body):
        return None
    reason = f"The goal of issue {issue.number} came due."
    return Decision(Action.RUN, reason, thread=view.thread, issue=issue, event_key="due")


def open_due_issues(checkout: Checkout, memory: Memory, say: Callable[[str], None]) -> None:
    """Open an issue for each goal that has none in this period, unless its last one is still open."""
    forge = checkout.forge
    for entry in checkout.team.ci.recurring:
        key, period = hashlib.sha256(entry.goal.encode()).hexdigest()[:12], int(time.time() // entry.every)
        if memory.periods.get(key) == period:
            continue
        if any(tracked.recurring == key and tracked.is_open for tracked in memory.threads.values()):
            continue
        mark, start = (
            f"{MARK} recurring {key} {period} -->",
            datetime.fromtimestamp(period * entry.every, UTC),
        )
        recent = forge.threads(since=start.isoformat())
        if not any(
            found.body.startswith(mark) and goal_key(forge, found.author, found.body) for found in recent
        ):
            title = sanitise.title(entry.goal.strip().partition("\n")[0], _TITLE_LENGTH)
            say(
                f"Opened issue {forge.create_issue(title, f'{mark}{chr(10) * 2}{entry.goal}').number}: {title}"
            )
        memory.periods[key] = period
