"""The model's replies in a suite's cases, kept in the repository so that the suite can run with no key."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from orchestra.agents.optional_rounds import optional_rounds_in
from orchestra.config.formats.write import inside
from orchestra.config.schema import Team
from orchestra.core.accounts import Price
from orchestra.core.codec import from_data, to_data
from orchestra.core.effects import ModelCalled
from orchestra.core.errors import Problem, UsageError
from orchestra.core.events import Event
from orchestra.core.messages import Reply
from orchestra.core.secrets import Redactor, secret_values
from orchestra.core.spec import RunSpec
from orchestra.evals.results import Response, total_cost
from orchestra.evals.schema import Case, Suite
from orchestra.evals.storage import digest, read_stored, write_stored
from orchestra.evals.suites import FOLDER
from orchestra.evals.trials import all_on
from orchestra.repo.committed import is_committed
from orchestra.repo.git import Git
from orchestra.runs.resume_options import members_of

RECORDED = "recorded/replies"
MAX_BYTES = 32 * 2**20
_AGAIN = "Record it again, with `orchestra test --record`."
_SHAPES_REPLIES = {
    "id",
    "role",
    "instruction",
    "tools",
    "output_schema",
    "output_key",
    "topology",
    "supervisor",
}


@dataclass(frozen=True)
class RecordedRun:
    """One run of one case."""

    replies: dict[str, list[Reply]]
    """By the agent's path."""
    opinion: str = ""
    """The judge's reply."""
    optional_rounds: int = 0
    """How many optional rounds the run had, such as a second ask. Their replies are among the others."""

    def as_recorded(self, response: Response, events: Sequence[Event]) -> Response:
        """A replay is free, but `max_cost` is about what the same replies cost from the real model."""
        paths = [event.path for event in events if isinstance(event.payload, ModelCalled)]
        used = [reply for path, replies in self.replies.items() for reply in replies[: paths.count(path)]]
        models = tuple(dict.fromkeys(reply.model for reply in used))
        return replace(response, cost_usd=total_cost(reply.cost_usd for reply in used), models=models)


@dataclass(frozen=True)
class RecordedCase:
    fingerprint: str
    takes: list[RecordedRun] = field(default_factory=list)


def take_of(events: Sequence[Event], opinion: str) -> RecordedRun:
    replies: dict[str, list[Reply]] = {}
    specs = RunSpec.all_in(events)
    redact = Redactor(
        secret_values(os.environ),
        lambda text: any(is_committed(Git(Path(spec.repository)), spec.base, text) for spec in specs),
    )

    def redacted(value: object) -> object:
        if isinstance(value, dict):
            return {key: redacted(item) for key, item in value.items()}
        if isinstance(value, list):
            return [redacted(item) for item in value]
        return redact(value) if isinstance(value, str) else value

    for event in events:
        if isinstance(event.payload, ModelCalled):
            reply = to_data(replace(event.payload.reply, raw={}))
            replies.setdefault(event.path, []).append(from_data(Reply, redacted(reply)))
    return RecordedRun(replies, opinion, optional_rounds_in(events))


def fingerprint(suite: Suite, case: Case, team: Team) -> str:
    """What the replies were an answer to. Other assertions may change without a new recording."""
    members = [
        each.model_dump(mode="json", include=_SHAPES_REPLIES) for each in (team, *members_of(team).values())
    ]
    rubric = case.expected.judge and case.expected.judge.rubric
    return digest(case.input.model_dump(mode="json"), suite.files, members, rubric)


def on_recording(team: Team) -> Team:
    return all_on(team, RECORDED).model_copy(update={"prices": {RECORDED: Price(0, 0)}, "accounts": ()})


class SuiteRecording:
    """One suite's file. Its calls block."""

    def __init__(self, root: Path, suite: Suite) -> None:
        self._suite = suite
        self._name = f"{FOLDER}/recordings/{suite.id}.json"
        self._path = inside(root, self._name)
        self._cases: dict[str, RecordedCase] = {}

    def load(self) -> None:
        if not self._path.is_file():
            remedy = "Make it with `orchestra test --record`, and commit it."
            raise UsageError(Problem("There is no such recording.", remedy, self._name))
        if self._path.stat().st_size > MAX_BYTES:
            raise UsageError(Problem("This is larger than 32 MiB.", "Split the suite.", self._name))
        self._cases = read_stored(dict[str, RecordedCase], self._path, _AGAIN)

    def takes(self, case: Case, team: Team) -> list[RecordedRun]:
        recorded = self._cases.get(case.name)
        if not recorded or not recorded.takes:
            raise UsageError(Problem(f"This has no case `{case.name}`.", _AGAIN, self._name))
        if recorded.fingerprint != fingerprint(self._suite, case, team):
            cause = f"The input, rubric or agents of `{case.name}` have changed since it was recorded."
            raise UsageError(Problem(cause, _AGAIN, self._name))
        return recorded.takes

    def save(self, new: dict[str, RecordedCase]) -> None:
        """Cases that were not run keep their replies, and those that left the suite lose them."""
        try:
            self.load()
        except UsageError:
            self._cases = {}
        known = self._cases | new
        names = (case.name for case in self._suite.test_cases)
        write_stored(self._path, {name: known[name] for name in names if name in known})
