"""Stored conversations with one model. Each is a file under ORCHESTRA_HOME, so any server can continue it."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from orchestra.agents.model_choice import choice_of
from orchestra.core.errors import UsageError
from orchestra.core.extensions import Extensions
from orchestra.core.home import orchestra_home
from orchestra.core.locks import locked
from orchestra.core.messages import Reply, Usage, UserMessage
from orchestra.core.secrets import Redactor, secret_values
from orchestra.core.spending import dollars
from orchestra.core.text import one_line
from orchestra.evals.ask import Answer, SingleModel, checked_prompt
from orchestra.evals.shared_budget import OutOfMoney, Share
from orchestra.evals.storage import read_stored, write_stored
from orchestra.journal.store import new_id
from orchestra.runs.resources import model_pool


@dataclass(frozen=True)
class Turn:
    message: str
    reply: str


@dataclass
class Session:
    """A conversation and its spending. This is a stored format: give any new field a default."""

    id: str
    name: str
    model: str
    account_id: str | None
    system: str
    budget: float
    updated: float
    spent: float = 0.0
    unpriced: bool = False
    tokens: Usage = field(default_factory=Usage)
    turns: list[Turn] = field(default_factory=list)


async def create(name: str, system: str, **settings: Any) -> Session:
    """Store a new session. Its model is chosen now, so that a key exported later does not change it."""
    team = (await SingleModel.of(settings, Extensions())).team
    agent, home = next(team.all_agents()), orchestra_home()
    model = model_pool("", team, Extensions(), home).for_agent(choice_of(agent)).name
    session = Session(new_id(), name, model, agent.account_id, _redacted(system), team.budget, time.time())
    for folder in (home.root, home.mcp_sessions):
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    write_stored(_path(session.id), session)
    return session


def load(id: str) -> Session:
    """Read a session."""
    return read_stored(Session, _existing(id), "End it with kill_session.")


def stored() -> list[Session]:
    """Return the readable sessions, the most recently used first."""
    found = []
    for path in orchestra_home().mcp_sessions.glob("*.json"):
        with suppress(UsageError):
            found.append(load(path.stem))
    return sorted(found, key=lambda session: session.updated, reverse=True)


def remove(id: str) -> None:
    """Delete a session."""
    path = _existing(id)
    path.unlink()
    path.with_suffix(".lock").unlink(missing_ok=True)


async def converse(id: str, message: str) -> Answer:
    """Send a message, and return the answer.

    A message that gets no answer is left out of the conversation, but its cost is counted.
    """
    with _session_lock(id):
        session, message = load(id), _redacted(checked_prompt(message))
        history = [part for turn in session.turns for part in (UserMessage(turn.message), Reply(turn.reply))]
        model = await SingleModel.of({"model": session.model, "account_id": session.account_id}, Extensions())
        share = Share(session.budget, spent=session.spent, unpriced=session.unpriced)
        try:
            answer = await model.say(message, share, session.system, history)
            session.turns.append(Turn(message, answer.text))
            session.tokens += answer.tokens
            return answer
        except OutOfMoney:
            left = f"{dollars(share.left)} of its {dollars(session.budget)}"
            raise UsageError(
                f"Session {id} has {left} left, too little for a reply. Spawn another."
            ) from None
        finally:
            session.spent, session.unpriced, session.updated = share.spent, share.unpriced, time.time()
            # It may have been killed meanwhile.
            if _path(id).exists():
                write_stored(_path(id), session)


@contextmanager
def _session_lock(id: str) -> Iterator[None]:
    """Hold the session's lock, or refuse if another call has it."""
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(_existing(id).with_suffix(".lock"), wait=False))
        except BlockingIOError:
            raise UsageError(
                f"Session {id} is still answering a message. Send this one after that."
            ) from None
        yield


def _path(id: str) -> Path:
    return orchestra_home().mcp_sessions / f"{id}.json"


def _existing(id: str) -> Path:
    if not (re.fullmatch("[0-9a-f]{10}", id) and _path(id).exists()):
        raise UsageError(f"There is no session `{one_line(id, 40)}`. list_active shows those there are.")
    return _path(id)


def _redacted(text: str) -> str:
    return Redactor(secret_values(os.environ))(text)
