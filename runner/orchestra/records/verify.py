"""Checks that a record's events are consistent, and name only commits and refs that belong to it."""

import posixpath
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError

from orchestra.config.resolve import complete
from orchestra.core.codec import to_data
from orchestra.core.effects import Effect, EnvironmentChosen, Kept, Landed, Previewed, ToolUsed
from orchestra.core.errors import UsageError
from orchestra.core.events import Event
from orchestra.core.media import Media
from orchestra.core.messages import Usage
from orchestra.core.notes import PackagesAdded, Publishing
from orchestra.core.old_events import upgrade
from orchestra.core.spec import RunSpec
from orchestra.core.spending import Bill
from orchestra.core.text import encodable
from orchestra.records.format import COMMIT, REFS, commits_of, media_of
from orchestra.records.reader import BadRecord, Record
from orchestra.records.stored_files import require_stored, require_well_formed
from orchestra.records.stored_settings import team_of
from orchestra.repo.checkpoints import pack_of
from orchestra.repo.git import Git, GitError, lines
from orchestra.report.artifacts import result_files
from orchestra.report.lines import log_lines
from orchestra.report.run_state import RunState

MAX_FILE_BYTES = 2 * 2**30
"""The limit on the unpacked size of everything that the run added to its base."""
_PACKAGE = re.compile(r"[A-Za-z0-9][\w.+:=~*/-]*")
_SANDBOXES = (None, "docker", "bubblewrap", "host")


def validate(record: Record, git: Git) -> None:
    """Raise `BadRecord` unless the record is valid. Whether its settings are trusted is decided later."""
    first, *rest = record.events
    with _errors_about(first):
        _require(isinstance(first.payload, RunSpec), "it does not create a run")
        run_state = RunState.of([first])
        _require(_agrees(first.data, to_data(run_state.spec)), "a field has the wrong type")
        _require_text(
            run_state.spec.goal,
            *(text for message in record.inbox for text in (message.id, message.kind, message.text)),
        )
        _check_spec(run_state.spec, record.id, git)
        require_well_formed(_sent_files(record), attached=True)
    keys: set[str | None] = set()
    for event in record.events:
        with _errors_about(event):
            _require(all(map(COMMIT.fullmatch, commits_of([event]))), "a commit is not given by its full id")
            _require(event.key is None or event.key not in keys, "its key is used twice")
            _require(0 <= event.elapsed < 2**35 and 0 <= event.time < 2**35, "its time is impossible")
            _require_text(event.kind, event.path, event.key, event.digest, event.workspace)
            require_well_formed(media_of(event), attached=not isinstance(event.payload, ToolUsed | Previewed))
            keys.add(event.key)
    for event in rest:
        with _errors_about(event):
            _check_event(event, run_state.spec)
            run_state.add(event)
            if isinstance(event.payload, EnvironmentChosen | PackagesAdded):
                _check_environment(run_state.spec)
    with _errors_about(first):
        complete(team_of(record.events))
        result_files(run_state)
    _check_commits(record, run_state.spec.base, git)
    _check_objects(record, git)
    try:
        require_stored(
            git, {*_sent_files(record), *(media for event in record.events for media in media_of(event))}
        )
    except ValueError as error:
        raise BadRecord(f"{error}.") from None


def _sent_files(record: Record) -> list[Media]:
    return [media for message in record.inbox for media in message.media]


def _check_spec(spec: RunSpec, run_id: str, git: Git) -> None:
    _require(spec.id == run_id, f"it is of another run than {run_id}")
    _require(spec.sandbox in _SANDBOXES, "its sandbox is unknown")
    for branch in (spec.branch, spec.base_branch or "main"):
        plain = branch.isprintable() and not branch.startswith("-")
        valid = plain and not git("check-ref-format", f"refs/heads/{branch}", ok=(0, 1)).status
        _require(valid, f"`{branch}` is not a branch's name")
    _check_environment(spec)


def _check_environment(spec: RunSpec) -> None:
    environment = spec.environment
    paths = (spec.subfolder, environment.dockerfile, environment.build_context, *environment.dependency_files)
    for path in filter(None, paths):
        _require(
            not posixpath.normpath(f"./{path}").startswith("..") and path[0] != "/",
            f"{path} is outside the repository",
        )
    for name in (*environment.packages, *environment.programs):
        _require(_PACKAGE.fullmatch(name), f"`{name}` is not a package's name")


def _check_event(event: Event, spec: RunSpec) -> None:
    payload = event.payload
    _require(_agrees(upgrade(event.kind, event.data), to_data(payload)), "a field has the wrong type")
    if not isinstance(payload, Effect):
        _require(event.key is None, "this Orchestra does not know that kind of step. Upgrade it")
    if bill := Bill.of(event):
        amounts = [bill.cost_usd or 0, *vars(bill.usage or Usage()).values()]
        _require(all(0 <= amount < 2**40 for amount in amounts), "its cost is impossible")
    match payload:
        case RunSpec():
            raise ValueError("a run is created only once")
        case Landed(branch=branch) | Publishing(branch=branch):
            _require(branch == ("" if spec.trial else spec.branch), "it names another branch than the run's")
        case Kept(ref=ref):
            is_own = re.fullmatch(rf"refs/orchestra/kept/{spec.id}/[\w+-]+", ref)
            _require(is_own, "its ref is not one of the run's")
    # An event that cannot be shown is refused now, rather than crashing `orchestra logs` later.
    list(log_lines(event))


def _check_commits(record: Record, base: str, git: Git) -> None:
    named = commits_of(record.events) | {media.commit for media in _sent_files(record)}
    kinds = git("cat-file", "--batch-check=%(objecttype)", stdin=lines(*named)).text.splitlines()
    if (
        set(kinds) != {"commit"}
        or git("rev-list", "-n1", "--stdin", stdin=lines(*named, f"^{record.commit}")).data
    ):
        raise BadRecord("its events name commits that are not among its ancestors.")
    objects = git("rev-list", "--objects", "--no-object-names", record.commit, f"^{base}").data
    if (
        sum(map(int, git("cat-file", "--batch-check=%(objectsize)", stdin=objects).data.split()))
        > MAX_FILE_BYTES
    ):
        raise BadRecord(f"its files are larger than {MAX_FILE_BYTES // 2**30} GB.")


def _check_objects(record: Record, git: Git) -> None:
    """Have Git check the record's objects.

    A fetch does not check objects that were already here, nor, before Git 2.46, those in a bundle.
    """
    known = git("rev-parse", "--not", "--branches", "--remotes", f"--glob={REFS}").text.split()
    with pack_of(git, [record.commit, *known]) as pack, tempfile.TemporaryDirectory() as folder:
        try:
            git("index-pack", "--strict", "--stdin", f"{folder}/record.pack", stdin=pack)
        except GitError as error:
            raise BadRecord(error.reason) from None


def _agrees(given: Any, typed: Any) -> bool:
    """Return whether decoding converted no value. Some readers, such as SQL queries, use the stored JSON as it is."""
    if isinstance(given, dict) and isinstance(typed, dict):
        return all(_agrees(value, typed[name]) for name, value in given.items() if name in typed)
    if isinstance(given, list) and isinstance(typed, list):
        return all(map(_agrees, given, typed))
    return bool(given == typed)


def _require_text(*columns: str | None) -> None:
    """Refuse lone surrogates, which JSON can spell and the store cannot hold."""
    _require(all(encodable(text) == text for text in columns if text), "it holds text that is not Unicode")


def _require(condition: object, cause: str) -> None:
    if not condition:
        raise ValueError(cause)


@contextmanager
def _errors_about(event: Event) -> Iterator[None]:
    """Turn an error in the block into a `BadRecord` that names the event."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, UsageError) as error:
        raise BadRecord(f"event {event.seq} ({event.kind[:40]}) is not valid: {_cause(error)}.") from None


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"`{'.'.join(map(str, first['loc']))}`: {first['msg']}"
    return f"it lacks {error}" if isinstance(error, KeyError) else str(error)
