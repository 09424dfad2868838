"""Orchestra's one comment on a thread, which shows progress and stores what the thread has used."""

import json
import math
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Literal

from orchestra.core.codec import from_data, to_json
from orchestra.forges.bodies import MARK
from orchestra.forges.errors import unless_gone
from orchestra.forges.forge import Comment, Forge, Thread

_TALLY = re.compile(rf"{MARK} (\{{[^>\n]*}}) -->")
_ACTIONS_USERS = ("github-actions[bot]", "gitea-actions", "forgejo-actions")
ACTIONS_JOB = "actions"
"""The `Claim.owner` of an Actions job."""


@dataclass(frozen=True)
class Claim:
    """Work that has begun on a thread and has not been reported. It lets a watcher that was killed finish the job."""

    owner: str
    event_key: str
    reserved_usd: float
    expires: float
    """When another owner may take the work to have been abandoned."""
    kind: Literal["work", "review", "update", "proof"] = "work"
    run_id: str = ""
    branch: str = ""
    head: str = ""
    """The pull request's head when the work began."""
    reviews: tuple[int, ...] = ()
    """The reviews that it answers."""
    events_before: int = 0
    cost_before: float | None = 0.0
    """How many events, and what cost, the run had before this follow-up."""
    limits: dict[str, Any] = field(default_factory=dict)
    """The limits that the follow-up gives the run."""

    @property
    def is_current(self) -> bool:
        return time.time() < self.expires

    @property
    def keys(self) -> tuple[str, ...]:
        """The keys of all the events that it answers."""
        return self.event_key, *(f"review:{review}" for review in self.reviews)

    @property
    def counts_as_run(self) -> bool:
        """Keeping a pull request mergeable is limited by money alone, since nobody asked for it."""
        return self.kind in ("work", "review")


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
    claim: Claim | None = None
    began: float = 0.0
    """When the latest work began."""
    day_usd: float = 0.0
    """What was spent on work that began on the same UTC day as the latest."""
    pull: int | None = None
    """The issue's pull request."""
    needs_you: str = ""
    """Why the latest work needs a person, if it does."""
    accepted: str = ""
    """An event's key, and a digest of the issue's text when a writer asked for it to be worked on."""
    proved: str = ""
    """The head and the base commit that last passed the checks together, with a space between."""

    @property
    def spent_today(self) -> float:
        return self.day_usd if _day(self.began) == _day(time.time()) else 0.0


class ProgressComment:
    """Finds or creates the comment, and updates it. Each `text` must be sanitised already."""

    def __init__(self, forge: Forge, thread: Thread, comments: Sequence[Comment] | None = None) -> None:
        """Pass the thread's `comments` if they have just been read."""
        self._forge = forge
        self._thread = thread
        self._comment_id: int | None = None
        self._others: dict[str, ThreadUsage] = {}
        self.tally = ThreadUsage()
        login = forge.login().lower()
        for comment in forge.comments(thread) if comments is None else comments:
            # Anyone can type the marker; only its author shows that it is ours.
            if not (tally := _read_tally(comment.body)):
                continue
            if (author := comment.author.lower()) == login:
                if self._comment_id is None:
                    self._comment_id, self.tally = comment.id, tally
            elif author not in self._others and (author in _ACTIONS_USERS or forge.can_write(comment.author)):
                self._others[author] = tally

    @property
    def combined(self) -> ThreadUsage:
        """Our tally, with those of any Actions job or watcher that works here under another login."""
        tallies = [self.tally, *self._others.values()]
        claims = (tally.claim for tally in tallies)
        return replace(
            self.tally,
            runs=sum(tally.runs for tally in tallies),
            spent_usd=sum(tally.spent_usd for tally in tallies),
            events=tuple(key for tally in tallies for key in tally.events),
            claim=self.tally.claim or next((claim for claim in claims if claim and claim.is_current), None),
            began=max(tally.began for tally in tallies),
            pull=next((tally.pull for tally in tallies if tally.pull), None),
        )

    def begin(self, text: str, claim: Claim, job: int | None = None) -> None:
        """Count a run, and charge its whole budget until it finishes, since a killed one has spent money too."""
        tally = self.tally
        self.tally = replace(
            tally,
            runs=tally.runs + claim.counts_as_run,
            spent_usd=tally.spent_usd + claim.reserved_usd,
            day_usd=tally.spent_today + claim.reserved_usd,
            events=tuple(dict.fromkeys(filter(None, (*tally.events, *claim.keys)))),
            job=job,
            claim=claim,
            began=time.time(),
        )
        self.update(text)

    def has_lost_race(self) -> bool:
        """Return whether someone else began on the thread at the same moment as we did, and goes first."""
        now = ProgressComment(self._forge, self._thread)
        if now._comment_id != self._comment_id and self._comment_id is not None:
            self._forge.update_comment(self._thread, self._comment_id, "Another job is on this already.")
            return True
        if any(tally.claim and tally.claim.is_current for tally in now._others.values()):
            self.withdraw("Another job is on this already.", cost_usd=0)
            return True
        return now.tally.claim != self.tally.claim

    def point_to(self, run_id: str, job: int | None) -> None:
        """Record where a follow-up can find the run. The next update stores it."""
        self.tally = replace(self.tally, run_id=run_id, record_job=job)

    def finish(self, text: str, *, cost_usd: float) -> None:
        """Replace the budget that `begin` charged with what was really spent, and end the claim."""
        tally = self.tally
        change = cost_usd - (tally.claim.reserved_usd if tally.claim else 0)
        spent, today = (max(0.0, round(amount + change, 6)) for amount in (tally.spent_usd, tally.day_usd))
        self.tally = replace(tally, spent_usd=spent, day_usd=today, claim=None)
        self.update(text)

    def withdraw(self, text: str, *, cost_usd: float) -> None:
        """End the claim with its event unanswered, so that the event is taken up again."""
        if claim := self.tally.claim:
            events = tuple(key for key in self.tally.events if key not in claim.keys)
            self.tally = replace(self.tally, events=events, runs=self.tally.runs - claim.counts_as_run)
        self.finish(text, cost_usd=cost_usd)

    def update(self, text: str) -> None:
        """Set the comment's text, posting a new comment if there is none or it was deleted."""
        hidden = to_json(self.tally).replace(">", r"\u003e")
        body = f"{MARK} {hidden} -->\n\n{text}"
        if self._comment_id is not None:
            with unless_gone():
                return self._forge.update_comment(self._thread, self._comment_id, body)
        self._comment_id = self._forge.add_comment(self._thread, body).id
        return None


def _day(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).date().isoformat()


def _read_tally(body: str) -> ThreadUsage | None:
    if not (match := _TALLY.match(body)):
        return None
    try:
        tally = from_data(ThreadUsage, json.loads(match[1]))
    except ValueError:
        return None
    amounts = (tally.runs, tally.spent_usd, tally.day_usd)
    return tally if all(0 <= amount < math.inf for amount in amounts) and 0 <= tally.began < 2**35 else None
