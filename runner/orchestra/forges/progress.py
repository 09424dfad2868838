"""Orchestra's one comment on a thread, which shows progress and stores what the thread has used."""

import json
import math
import re
from dataclasses import dataclass, replace

from orchestra.core.codec import from_data, to_json
from orchestra.forges.bodies import MARK
from orchestra.forges.errors import unless_gone
from orchestra.forges.forge import Forge, Thread

_TALLY = re.compile(rf"{MARK} (\{{[^>\n]*}}) -->")


@dataclass(frozen=True)
class ThreadUsage:
    """The runs and money that one issue or pull request has used.

    It is stored in a hidden line of the comment.
    """

    runs: int = 0
    spent_usd: float = 0.0
    events: tuple[str, ...] = ()
    """The keys of the events that have been answered."""
    job: int | None = None
    """The workflow run that began the latest run."""
    run_id: str | None = None
    record_job: int | None = None
    """The workflow run whose artifact holds the record of `run_id`."""


class ProgressComment:
    """Finds or creates the comment, and updates it. Each `text` must be sanitised already."""

    def __init__(self, forge: Forge, thread: Thread) -> None:
        self._forge = forge
        self._thread = thread
        self._reserved = 0.0
        self._comment_id: int | None = None
        self.tally = ThreadUsage()
        login = forge.login().lower()
        for comment in forge.comments(thread):
            # Anyone can type the marker; only its author shows that it is ours.
            if comment.author.lower() == login and (tally := _read_tally(comment.body)):
                self._comment_id, self.tally = comment.id, tally
                break

    def begin(self, text: str, *, event_key: str, budget_usd: float, job: int | None) -> None:
        """Count a run, and charge its whole budget until it finishes, since a job that is killed has still
        spent money.
        """
        tally = self.tally
        self._reserved = budget_usd
        events = tuple(dict.fromkeys(filter(None, (*tally.events, event_key))))
        self.tally = replace(
            tally, runs=tally.runs + 1, spent_usd=tally.spent_usd + budget_usd, events=events, job=job
        )
        self.update(text)

    def point_to(self, run_id: str, job: int | None) -> None:
        """Record where a follow-up can find the run. The next update stores it."""
        self.tally = replace(self.tally, run_id=run_id, record_job=job)

    def finish(self, text: str, *, cost_usd: float) -> None:
        """Replace the budget that `begin` charged with what the job really spent."""
        spent = max(0.0, round(self.tally.spent_usd - self._reserved + cost_usd, 6))
        self._reserved = 0.0
        self.tally = replace(self.tally, spent_usd=spent)
        self.update(text)

    def update(self, text: str) -> None:
        """Set the comment's text, posting a new comment if there is none or it was deleted."""
        hidden = to_json(self.tally).replace(">", r"\u003e")
        body = f"{MARK} {hidden} -->\n\n{text}"
        if self._comment_id is not None:
            with unless_gone():
                return self._forge.update_comment(self._thread, self._comment_id, body)
        self._comment_id = self._forge.add_comment(self._thread, body).id
        return None


def _read_tally(body: str) -> ThreadUsage | None:
    if not (match := _TALLY.match(body)):
        return None
    try:
        tally = from_data(ThreadUsage, json.loads(match[1]))
    except ValueError:
        return None
    return tally if tally.runs >= 0 and 0 <= tally.spent_usd < math.inf else None
