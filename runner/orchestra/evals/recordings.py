"""Records the models' replies in a suite's cases, so that the suite can be replayed with no key."""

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
from orchestra.evals.eval_run import with_only_model
from orchestra.evals.results import Response, total_cost
from orchestra.evals.schema import Case, Suite
from orchestra.evals.storage import digest, read_stored, write_stored
from orchestra.evals.suites import FOLDER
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
    """The replies in one run of one case."""

    replies: dict[str, list[Reply]]
    """By the agent's path."""
    opinion: str = ""
    """The judge's reply."""
    optional_rounds: int = 0
    """How many optional rounds the run had, such as a second ask. Their replies are among the others."""

    def as_recorded(self, response: Response, events: Sequence[Event]) -> Response:
        """Return the response with the cost and models of the recorded replies.

        A replay is free, but `max_cost` is about what the same replies cost from the real model.
        """
        paths = [event.path for event in events if isinstance(event.payload, ModelCalled)]
        used = [reply for path, replies in self.replies.items() for reply in replies[: paths.count(path)]]
        models = tuple(dict.fromkeys(reply.model for reply in used))
        return replace(response, cost_usd=total_cost(reply.cost_usd for reply in used), models=models)


@dataclass(frozen=True)
class RecordedCase:
    """The recorded runs of one case. This is a stored format."""

    fingerprint: str
    takes: list[RecordedRun] = field(default_factory=list)
    """One for each repeat."""


def recorded_run_of(events: Sequence[Event], opinion: str) -> RecordedRun:
    """Return the replies in a run's events, with secrets redacted."""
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
    """Return a hash of all that shapes a case's replies.

    Assertions other than the rubric can change without a new recording.
    """
    members = [
        member.model_dump(mode="json", include=_SHAPES_REPLIES)
        for member in (team, *members_of(team).values())
    ]
    rubric = case.expected.judge and case.expected.judge.rubric
    return digest(case.input.model_dump(mode="json"), suite.files, members, rubric)


def with_recorded_model(team: Team) -> Team:
    """Return the team with every agent on the free model that replays a recording."""
    return with_only_model(team, RECORDED).model_copy(
        update={"prices": {RECORDED: Price(0, 0)}, "accounts": ()}
    )


class SuiteRecording:
    """The file that holds one suite's recorded replies. Its methods block."""

    def __init__(self, root: Path, suite: Suite) -> None:
        self._suite = suite
        self._name = f"{FOLDER}/recordings/{suite.id}.json"
        self._path = inside(root, self._name)
        self._cases: dict[str, RecordedCase] = {}

    def load(self) -> None:
        """Read the file. Raises `UsageError` if it is missing, too large or damaged."""
        if not self._path.is_file():
            remedy = "Make it with `orchestra test --record`, and commit it."
            raise UsageError(Problem("There is no such recording.", remedy, self._name))
        if self._path.stat().st_size > MAX_BYTES:
            raise UsageError(Problem("This is larger than 32 MiB.", "Split the suite.", self._name))
        self._cases = read_stored(dict[str, RecordedCase], self._path, _AGAIN)

    def runs_of(self, case: Case, team: Team) -> list[RecordedRun]:
        """Return a case's recorded runs. Raises `UsageError` if there are none, or they are out of date."""
        recorded = self._cases.get(case.name)
        if not recorded or not recorded.takes:
            raise UsageError(Problem(f"This has no case `{case.name}`.", _AGAIN, self._name))
        if recorded.fingerprint != fingerprint(self._suite, case, team):
            cause = f"The input, rubric or agents of `{case.name}` have changed since it was recorded."
            raise UsageError(Problem(cause, _AGAIN, self._name))
        return recorded.takes

    def save(self, new: dict[str, RecordedCase]) -> None:
        """Write newly recorded cases.

        Cases that were not run keep their replies, and those that left the suite lose them.
        """
        try:
            self.load()
        except UsageError:
            self._cases = {}
        known = self._cases | new
        names = (case.name for case in self._suite.test_cases)
        write_stored(self._path, {name: known[name] for name in names if name in known})
