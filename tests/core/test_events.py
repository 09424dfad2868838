"""Every event has a typed payload, and so do those that earlier versions stored."""

import json
import random
import sqlite3
import types
import typing
from contextlib import closing
from dataclasses import fields, is_dataclass
from enum import Enum
from pathlib import Path

import pytest

from orchestra.core import effects, notes
from orchestra.core.codec import to_data
from orchestra.core.event_kinds import EventPayload
from orchestra.core.events import Event
from orchestra.core.notes import CheckProgress, ProgressNote, RunEnded, UnknownNote, WarningNote
from orchestra.core.payload import Payload
from orchestra.core.spec import RunSpec
from orchestra.core.status import ReachedLimit, Status
from orchestra.records.format import commits_of

STORES = sorted((Path(__file__).parents[1] / "journal").rglob("*.sql"))
CLASSES = [RunSpec] + [
    cls
    for module in (effects, notes)
    for cls in vars(module).values()
    if is_dataclass(cls) and issubclass(cls, Payload)
]


def event_of(payload):
    return Event(1, 0, 0, payload.kind, to_data(payload))


def sample(hint, rng):
    """Return a random value of a type."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if is_dataclass(hint):
        hints = typing.get_type_hints(hint)
        return hint(**{field.name: sample(hints[field.name], rng) for field in fields(hint)})
    if origin in (typing.Union, types.UnionType):
        return sample(rng.choice(arguments), rng)
    if origin is typing.Literal:
        return rng.choice(arguments)
    if origin in (tuple, frozenset):
        return origin(sample(arguments[0], rng) for _ in range(rng.randrange(3)))
    if origin is dict:
        return {sample(str, rng): sample(arguments[1], rng) for _ in range(rng.randrange(3))}
    if issubclass(hint, Enum):
        return rng.choice(list(hint))
    text = "".join(rng.choices('a é"\\\n\0😀\udce9', k=rng.randrange(6)))
    values = {str: text, int: rng.randrange(10**6), float: rng.random(), bool: rng.random() < 0.5}
    return (values | {type(None): None, typing.Any: [text, {"n": 1}]})[hint]


@pytest.mark.parametrize("cls", CLASSES, ids=lambda cls: cls.__name__)
def test_a_payload_is_read_back_as_it_was_written(cls):
    assert issubclass(cls, EventPayload)
    for seed in range(25):
        payload = sample(cls, random.Random(seed))
        assert event_of(payload).payload == payload


@pytest.mark.parametrize("cls", CLASSES, ids=lambda cls: cls.__name__)
def test_a_record_holds_every_commit_that_a_payload_names(cls):
    event = event_of(sample(cls, random.Random(0)))
    holders = [event.data, event.data.get("proof") or {}, event.data.get("start") or {}]
    named = {holder[name] for holder in holders for name in ("commit", "head", "base") if name in holder}
    assert named <= commits_of([event])


def test_payloads_are_picked_by_class():
    written = [ProgressNote("a"), WarningNote("b"), CheckProgress("c", "pytest")]
    events = [*map(event_of, written), Event(4, 0, 0, "from_the_future", {"text": 1})]
    assert ProgressNote.all_in(events) == [written[0], written[2]]
    assert CheckProgress.all_in(events) == [written[2]]
    assert events[3].payload == UnknownNote()
    with pytest.raises(TypeError, match="`warning` event holds no ProgressNote"):
        ProgressNote.of(events[1])


def stored_events(path):
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(path.read_text())
        rows = database.execute("SELECT kind, data FROM events ORDER BY run_id, seq").fetchall()
    return [Event(1, 0, 0, kind, json.loads(data)) for kind, data in rows]


def holds(typed, stored):
    if isinstance(stored, dict):
        return all(name in typed and holds(typed[name], value) for name, value in stored.items())
    if isinstance(stored, list):
        return len(typed) == len(stored) and all(map(holds, typed, stored))
    return typed == stored


@pytest.mark.parametrize("path", STORES, ids=lambda path: path.parent.name)
def test_no_field_of_a_stored_event_is_lost(path):
    for event in stored_events(path):
        assert holds(to_data(event.payload), event.data), event


def test_stored_stops_get_their_limits():
    events = [event for path in STORES for event in stored_events(path)]
    limits = [(end.status, end.limit) for end in RunEnded.all_in(events) if end.limit]
    assert limits == [(Status.LIMIT_REACHED, ReachedLimit("max_steps", "run", n, n, 1)) for n in (2, 3, 3)]
    assert not any("limit" in event.data for event in events)


def released_sentences(rng):
    """Yield random limits, each with the sentence that e5d009f wrote for it."""

    def dollars(amount):
        return f"${amount:,.2f}" if round(amount, 2) == round(amount, 4) or amount >= 1 else f"${amount:.4f}"

    n, owner = rng.randrange(10**4), rng.choice(["coder", "a b", "max_steps: 7", "é-1"])
    seconds = rng.choice([n, n / 4, 2e6])
    yield (
        ReachedLimit("timeout", "run", seconds, seconds),
        f"The run used up its time (timeout: {seconds:g} s).",
    )
    yield ReachedLimit("max_steps", "run", n, n, 1), f"The run used up its steps (max_steps: {n})."
    yield (
        ReachedLimit("max_steps", "agent", n, n, 1, owner),
        f"`{owner}` used up its steps (its max_steps: {n}).",
    )
    for what in ("handoffs", "rounds of delegation"):
        sentence = f"The team used up its {what} (max_routing_loops: {n})."
        yield ReachedLimit("max_routing_loops", "team", n, n, 1), sentence
    amounts = [rng.choice([rng.randrange(10**4) / 10**4, rng.randrange(10**6) / 100]) for _ in range(3)]
    money = "is {}: {} is spent, and the next call could take {}. Resume.".format(*map(dollars, amounts))
    yield ReachedLimit("max_budget", "run", *amounts), f"The run's budget {money}"
    for scope in ("agent", "workflow"):
        yield ReachedLimit("max_budget", scope, *amounts, owner), f"The budget of {scope} `{owner}` {money}"
    for period in ("daily", "monthly"):
        sentence = f"The {period} budget of account `{owner}` {money}"
        yield ReachedLimit(f"{period}_budget", "account", *amounts, owner), sentence


def old_end(reason, status="limit_reached"):
    data = {"status": status, "reason": reason, "wants_approval": False, "asker": "", "state": {}}
    return Event(1, 0, 0, "run_ended", data).payload


def test_every_released_sentence_gives_its_limit():
    for seed in range(50):
        for limit, sentence in released_sentences(random.Random(seed)):
            assert old_end(sentence).limit == limit, sentence
            assert old_end(sentence, status="waiting").limit is None
    assert old_end("Something else ran out.").limit is None


def test_a_stored_limit_wins_over_the_sentence():
    limit = ReachedLimit("max_steps", "agent", 9, 9, 1, "coder")
    ended = RunEnded(Status.LIMIT_REACHED, "The run used up its steps (max_steps: 2).", limit=limit)
    assert event_of(ended).payload.limit == limit


def test_an_old_warning_about_local_commits_counts_as_one_from_publishing():
    text = "Publishing also sends 1 commit from before the run that `main` lacks (Fix)."
    assert event_of(WarningNote(text)).payload == notes.PublishWarning(text)
