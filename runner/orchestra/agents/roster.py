"""Members and their answers, as other agents are told of them."""

from collections.abc import Iterable, Sequence

from orchestra.agents.context import Context, Member
from orchestra.agents.outcome import Outcome
from orchestra.config.schema import Agent
from orchestra.core.errors import ToolError
from orchestra.core.text import one_line, suggest


def about(member: Member) -> str:
    if isinstance(member, Agent):
        return member.role or member.instruction or member.name
    return member.role or member.name or "; ".join(filter(None, map(about, member.agents)))


def roster(context: Context, members: Iterable[Member]) -> str:
    def introduce(member: Member) -> str:
        access = "can change files" if context.writes(member) else "cannot change files"
        return f"- `{member.id}` ({access}): {one_line(about(member), 300)}".removesuffix(": ")

    return "\n".join(map(introduce, members))


def named(name: str, members: Sequence[Member]) -> Member:
    """The member that a model named, in any letter case."""
    for member in members:
        if member.id.casefold() == name.strip().casefold():
            return member
    raise ToolError(f"`{name}` is not one of your choices. {suggest(name, [each.id for each in members])}")


def quoted(member: Member, outcome: Outcome) -> str:
    note = " (failed)" if outcome.failed else f" ({outcome.outcome})" if outcome.is_incomplete else ""
    return f"## {member.id}{note}\n\n{outcome.text}"
