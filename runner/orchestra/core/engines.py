"""What settings, checks and images must know of an engine: another maker's program that works as an agent."""

from collections.abc import Sequence
from dataclasses import dataclass

OWN_LOOP = "orchestra"
"""Names Orchestra's own agent loop, wherever an engine can be named."""


@dataclass(frozen=True, kw_only=True)
class Program:
    """A program that its maker ships in a Python wheel, and that is copied into the sandbox."""

    distribution: str
    """The wheel's name in the package index."""
    folder: str
    """The folder to copy, as a path within the wheel."""
    executable: str
    """Its path within `folder`. It must answer `--version`."""
    glibc: tuple[int, int] | None = None
    """The oldest glibc that it runs on, or None if it is linked statically."""


@dataclass(frozen=True, kw_only=True)
class EngineInfo:
    """The facts about one engine that are needed before it runs."""

    name: str
    """What `engine` and `--engine` take."""
    title: str
    apis: tuple[str, ...]
    """The model APIs that it can call, best first: `messages`, `responses` or `chat`."""
    default_model: str | None = None
    """A provider, or `provider/name`, for an agent that has no model which this engine can call."""
    program: Program | None = None


CLAUDE_CODE = EngineInfo(
    name="claude-code",
    title="Claude Code",
    apis=("messages",),
    default_model="anthropic",
    program=Program(
        distribution="claude-agent-sdk",
        folder="claude_agent_sdk/_bundled",
        executable="claude",
        glibc=(2, 26),
    ),
)
CODEX = EngineInfo(
    name="codex",
    title="Codex",
    apis=("responses",),
    default_model="openai",
    program=Program(distribution="openai-codex-cli-bin", folder="codex_cli_bin", executable="bin/codex"),
)
ACP = EngineInfo(name="acp", title="An ACP agent", apis=("messages", "responses", "chat"))

BUILT_IN_ENGINES = {engine.name: engine for engine in (CLAUDE_CODE, CODEX, ACP)}


def engine_names(values: str | Sequence[str] | None) -> tuple[str, ...]:
    """Return the engines in the values of `--engine`. Commas separate them, except within `acp:COMMAND`."""
    found: list[str] = []
    for value in [values] if isinstance(values, str) else values or ():
        names, colon, command = str(value).partition(":")
        listed = [name.strip().lower() for name in names.split(",")]
        listed[-1] += colon + command.strip()
        found += filter(None, listed)
    return tuple(dict.fromkeys(found))


def split_engine(engine: str) -> tuple[str, str]:
    """Return an engine's name, and the command if it is written as `acp:COMMAND`."""
    name, _, command = engine.partition(":")
    return (name, command) if name == ACP.name else (engine, "")
