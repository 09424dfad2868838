"""Replaying: creating a new run that is given another run's model replies, and runs its tools for real."""

import asyncio
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from orchestra.config.resolve import each_agent
from orchestra.config.schema import USER_ONLY, Agent, Team
from orchestra.config.user_settings import from_flags, user_settings
from orchestra.core.codec import to_data
from orchestra.core.effects import AgentStarted, Committed, Effect, Heard, ModelCalled, TaskGiven, ToolUsed
from orchestra.core.errors import UsageError
from orchestra.core.events import Event
from orchestra.core.extensions import Extensions
from orchestra.core.home import OrchestraHome
from orchestra.core.messages import Usage
from orchestra.core.spec import RunSpec
from orchestra.journal.ownership import Ownership
from orchestra.journal.scope import key_of
from orchestra.journal.store import Store
from orchestra.records.recording import Recording
from orchestra.records.run_secrets import private_env
from orchestra.records.stored_settings import team_of
from orchestra.records.trust import require_trust
from orchestra.report.run_state import RunState
from orchestra.runs import preflight
from orchestra.runs.fork import copy_commits, spec_after
from orchestra.runs.prepare import Prepared, create
from orchestra.runs.resume import missing_tools
from orchestra.tools.registry import CONTROL_TOOLS, TOOLS, mcp_server_of

# This tool's results are replayed too, since running it may need an embedding model's key or a database.
_SEARCH = "search_documents"


@dataclass(frozen=True)
class NewReplay:
    """A replay that is in the store and has not started."""

    ownership: Ownership
    extensions: Extensions
    """The caller's, with the recording added."""
    original: Sequence[Event]


async def create_replay(
    run_id: str,
    extensions: Extensions,
    home: OrchestraHome,
    *,
    sandbox: str | None = None,
    trust: bool = False,
) -> NewReplay:
    """Store a replay of a run. Raise `UsageError`, and leave nothing behind, if it cannot run here."""
    events = await asyncio.to_thread(_events, run_id, home)
    run_state = RunState.of(events)
    if missing := list(missing_tools(run_state, extensions)):
        raise UsageError(*missing)
    kind = from_flags({"sandbox": sandbox}).sandbox if sandbox else run_state.spec.sandbox
    team = _offline(team_of(events)).model_copy(update={"sandbox": kind})
    if team.budget > (own := user_settings(home, "max_budget")).budget:
        # A replay spends nothing, so the record's budget is dropped and needs no trust.
        team = team.model_copy(update={"max_budget": own.max_budget})
    spec = spec_after(
        run_state.spec, f"A replay of run {run_id}: its replies are recorded, and its tools real."
    )
    spec = replace(spec, team=team.model_dump(mode="json", exclude=set(USER_ONLY)), sandbox=kind)
    # A sandbox that the caller names is not the record's choice.
    vetted = replace(events[0], data=to_data(replace(spec, sandbox=None) if sandbox else spec))
    await asyncio.to_thread(require_trust, run_id, home, accept=trust, events=[vetted], unused=["account_id"])

    extensions = replace(extensions, recording=_recording(events, run_state.spec))
    spec = replace(spec, sandbox=await preflight.check(spec, team, extensions, home))
    await asyncio.to_thread(copy_commits, events, run_state.spec, spec, home)
    ownership = await asyncio.to_thread(create, Prepared(spec, team, (), private_env(home, run_id)), home)
    return NewReplay(ownership, extensions, events)


def _events(run_id: str, home: OrchestraHome) -> list[Event]:
    with Store(home) as store:
        return store.events(run_id)


def _offline(team: Team) -> Team:
    """Return the team without its outside services. Calling one again could, say, file a ticket twice."""

    def offline(agent: Agent) -> Agent:
        tools = tuple(name for name in agent.tools or () if name != _SEARCH and not mcp_server_of(name))
        return agent.model_copy(update={"tools": tools})

    unused = {
        "accounts": (),
        "prices": {},
        "mcp_servers": {},
        "documents": team.documents.model_copy(update={"store": None}),
    }
    return each_agent(team, offline).model_copy(update=unused)


def _recording(events: Sequence[Event], spec: RunSpec) -> Recording:
    """Collect the results that the replay takes from the original's events."""
    real = {*TOOLS, *CONTROL_TOOLS, *spec.python_tools} - {_SEARCH}
    # An engine runs its own tools, whatever they are called.
    engines = {
        event.path for event in events if isinstance(event.payload, AgentStarted) and event.payload.engine
    }
    answers = {
        event.key: _unpaid(Effect.of(event))
        for event in events
        if event.key and _is_given(event, real, engines)
    }
    calls = Counter(event.path for event in events if isinstance(event.payload, ToolUsed))
    ends = {
        key_of(event.path, "tool", calls[event.path] + 1)
        for event in events
        if isinstance(event.payload, ModelCalled)
    }
    edits, commit = {}, None
    for event in events:
        if isinstance(event.payload, Committed) and event.checkpoint:
            commit = event.checkpoint
        elif isinstance(event.payload, TaskGiven) and event.key and commit:
            edits[event.key], commit = commit, None
    return Recording(answers, ends, edits)


def _is_given(event: Event, real_tools: Collection[str], engines: Collection[str]) -> bool:
    """Return whether the replay takes this effect's result from the original instead of running it."""
    if isinstance(event.payload, ToolUsed):
        return event.payload.result.name not in real_tools and event.path not in engines
    series = str(event.key).removeprefix(f"{event.path}:")
    return isinstance(event.payload, Heard) or series.startswith(("step:", "aside:", "remember_"))


def _unpaid(effect: Effect) -> Effect:
    """Return the effect with no usage or cost."""
    if not isinstance(effect, ModelCalled):
        return effect
    return replace(effect, reply=replace(effect.reply, usage=Usage(), cost_usd=0.0), caps=(), seconds=0.0)
