"""Describes members and their answers to other agents."""

from collections.abc import Iterable, Sequence

from orchestra.agents.context import Context, Member
from orchestra.agents.outcome import Outcome
from orchestra.config.schema import Agent
from orchestra.core.errors import ToolError
from orchestra.core.text import one_line, suggest


def about(member: Member) -> str:
    """Return a description of a member, from its role, instruction or name."""
    if isinstance(member, Agent):
        return member.role or member.instruction or member.name
    return member.role or member.name or "; ".join(filter(None, map(about, member.agents)))


def roster(context: Context, members: Iterable[Member]) -> str:
    """Return a Markdown list of the members, saying what each is for and whether it can change files."""

    def introduce(member: Member) -> str:
        access = "can change files" if context.writes(member) else "cannot change files"
        return f"- `{member.id}` ({access}): {one_line(about(member), 300)}".removesuffix(": ")

    return "\n".join(map(introduce, members))


def named(name: str, members: Sequence[Member]) -> Member:
    """Return the member that a model named, in any letter case. Raises `ToolError`."""
    for member in members:
        if member.id.casefold() == name.strip().casefold():
            return member
    raise ToolError(
        f"`{name}` is not one of your choices. {suggest(name, [member.id for member in members])}"
    )


def quoted(member: Member, outcome: Outcome) -> str:
    """Return a member's answer under a heading that names it."""
    note = " (failed)" if outcome.failed else f" ({outcome.outcome})" if outcome.is_incomplete else ""
    return f"## {member.id}{note}\n\n{outcome.text}"
