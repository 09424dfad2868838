"""The tools that talk to a model directly. They read the user's settings, and no repository's."""

from dataclasses import dataclass
from typing import Annotated

from mcp.server import MCPServer
from pydantic import Field

from orchestra.config.user_settings import user_settings
from orchestra.core.home import orchestra_home
from orchestra.core.messages import Usage
from orchestra.evals.ask import Answer, ask
from orchestra.mcp_server import sessions
from orchestra.mcp_server.arguments import ADDS, READS, REPLACES, SPENDS, Account, Budget, Model, System
from orchestra.mcp_server.sessions import Session, Turn
from orchestra.models.available import AvailableModel, survey


@dataclass(frozen=True)
class Models:
    models: list[AvailableModel]


@dataclass(frozen=True)
class SessionStatus:
    id: str
    name: str
    model: str
    turns: int
    tokens: Usage
    cost_usd: float | None
    max_budget: float
    updated: float
    last_turns: list[Turn]


@dataclass(frozen=True)
class Sessions:
    sessions: list[SessionStatus]


@dataclass(frozen=True)
class Killed:
    id: str


def register(server: MCPServer[None]) -> None:
    """Add the tools for prompts and sessions to the server."""

    @server.tool(annotations=READS)
    def list_available_models(
        everything: Annotated[bool, Field(description="Every priced model, not just the defaults.")] = False,
    ) -> Models:
        """List the models that the user's keys, accounts and Ollama make usable, with prices in dollars per
        million tokens, and why each other provider is not."""
        home = orchestra_home()
        user = user_settings(home)
        return Models(survey(home, user.accounts, user.prices, everything=everything))

    @server.tool(annotations=SPENDS)
    async def ai_prompt(
        prompt: str,
        model: Model = None,
        system: System = "",
        account_id: Account = None,
        temperature: float | None = None,
        max_output_tokens: int | None = None,
        max_budget: Budget = None,
    ) -> Answer:
        """Make one call to a model of any provider. It has no tools, and sees nothing of the repository."""
        return await ask(
            prompt,
            system=system,
            model=model,
            account_id=account_id,
            temperature=temperature,
            max_output_tokens=max_output_tokens,
            max_budget=max_budget,
        )

    @server.tool(annotations=ADDS)
    async def spawn_session(
        model: Model = None,
        system: System = "",
        name: Annotated[str, Field(max_length=200, description="To know it by in list_active.")] = "",
        account_id: Account = None,
        max_budget: Budget = None,
    ) -> SessionStatus:
        """Begin a stored conversation with a model, for send_message. The budget is for all of it."""
        return _status(
            await sessions.create(name, system, model=model, account_id=account_id, max_budget=max_budget)
        )

    @server.tool(annotations=SPENDS)
    async def send_message(session_id: str, message: str) -> Answer:
        """Send a session its next message, and get the reply."""
        return await sessions.converse(session_id, message)

    @server.tool(annotations=READS)
    def session_status(
        session_id: str, last_turns: Annotated[int, Field(ge=0, description="How many to quote.")] = 1
    ) -> SessionStatus:
        """A session's model, what it has spent, and how its conversation ends."""
        return _status(sessions.load(session_id), last_turns)

    @server.tool(annotations=REPLACES)
    async def kill_session(session_id: str) -> Killed:
        """End a session, and delete its conversation."""
        sessions.remove(session_id)
        return Killed(session_id)

    @server.tool(annotations=READS)
    def list_active() -> Sessions:
        """List the sessions that have not been killed, the most recently used first."""
        return Sessions([_status(session) for session in sessions.stored()])


def _status(session: Session, quoted: int = 0) -> SessionStatus:
    return SessionStatus(
        id=session.id,
        name=session.name,
        model=session.model,
        turns=len(session.turns),
        tokens=session.tokens,
        cost_usd=None if session.unpriced else round(session.spent, 10),
        max_budget=session.budget,
        updated=session.updated,
        last_turns=session.turns[-quoted:] if quoted else [],
    )
