"""Builds prompts from the templates in `prompts/`."""

from collections.abc import Sequence
from pathlib import Path
from string import Template

from orchestra.config.schema import Agent
from orchestra.core.codec import to_json
from orchestra.core.tool import Tool

_PROMPTS = Path(__file__).with_name("prompts")


def prompt(name: str, **values: str) -> str:
    """Return the template `prompts/<name>.md` with its `$placeholders` filled in."""
    return Template((_PROMPTS / f"{name}.md").read_text(encoding="utf-8")).substitute(values).strip()


def system_prompt(
    agent: Agent,
    instruction: str,
    tools: Sequence[Tool],
    supervisor_prompt: str,
    surroundings: str,
    guidance: str,
) -> str:
    """Return an agent's system prompt. `surroundings` describes this run's checks and network."""
    opening = [
        prompt("base", identity=_identity(agent)),
        prompt("writer" if any(tool.writes for tool in tools) else "reader") if tools else "",
        supervisor_prompt,
    ]
    return _joined(opening, agent, instruction, surroundings if tools else "", guidance)


def engine_prompt(agent: Agent, instruction: str, surroundings: str, guidance: str, *, writes: bool) -> str:
    """Return what is added to an engine's own system prompt."""
    opening = [
        prompt("engine", identity=_identity(agent)),
        prompt("engine_writer" if writes else "engine_reader"),
    ]
    return _joined(opening, agent, instruction, surroundings, guidance)


def _identity(agent: Agent) -> str:
    return f"`{agent.id}`" + (f" ({agent.role})" if agent.role else "")


def _joined(opening: Sequence[str], agent: Agent, instruction: str, surroundings: str, guidance: str) -> str:
    sections = [
        *opening,
        surroundings and f"# This run\n\n{surroundings}",
        guidance and f"# The project's guidance\n\n{guidance.strip()}",
        instruction and f"# Your instructions\n\n{instruction.strip()}",
        agent.output_schema
        and "Unless it says what blocks you, your final answer must be only JSON that fits this schema:\n"
        + to_json(agent.output_schema),
    ]
    return "\n\n".join(section for section in sections if isinstance(section, str) and section)
