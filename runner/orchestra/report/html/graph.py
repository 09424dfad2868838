"""A team as nested nodes: who is at work, on what task, and which state each reads and writes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from orchestra.config.rules import PLACEHOLDER
from orchestra.core.events import Event
from orchestra.report.lines import describe_call

Settings = Mapping[str, Any]
_IN_A_ROW = ("sequential", "loop")


@dataclass
class Node:
    id: str
    role: str = ""
    topology: str = ""
    """Empty for an agent."""
    children: list["Node"] = field(default_factory=list)
    then: "Node | None" = None
    """The member that gets what all the others made: a synthesizer or a judge."""
    reads: list[str] = field(default_factory=list)
    writes: str | None = None
    state: str = "idle"
    """Else `working`, `waiting` (for others, or for a person), `stopped`, `failed` or `done`."""
    tasks: int = 0
    task: str = ""
    doing: str = ""

    @property
    def is_chain(self) -> bool:
        return self.topology in _IN_A_ROW


class _Activity:
    def __init__(self, events: Sequence[Event], status: str) -> None:
        self._status = status
        self._given: Counter[str] = Counter()
        self._open: dict[str, str] = {}
        self._last: dict[tuple[str, str], Event] = {}
        for event in events:
            if event.kind in ("task", "task_ended", "model"):
                self._last[event.agent, event.kind] = event
            if event.kind == "task":
                self._given[event.agent] += 1
                self._open[event.path] = event.agent
            elif event.kind == "task_ended":
                self._open.pop(event.path, None)

    def apply(self, node: Node) -> None:
        if not (given := self._last.get((node.id, "task"))):
            return
        node.tasks, node.task = self._given[node.id], given.data["text"].partition("\n\n[Runner]")[0]
        paths = [path for path, member in self._open.items() if member == node.id]
        if not paths:
            ended = self._last.get((node.id, "task_ended"))
            node.state = "failed" if ended and ended.data["failed"] else "done"
            if self._status == "waiting" and not any(self._open):
                # Nobody is in the middle of a task, so it is this one's plan that waits.
                node.state = "waiting"
        elif self._status not in ("running", "waiting"):
            node.state = "stopped"
        elif self._status == "waiting" or all(map(self._has_others_at_work, paths)):
            node.state = "waiting"
        else:
            node.state = "working"
            step = self._last.get((node.id, "model"))
            calls = step.data["reply"]["calls"] if step and step.seq > given.seq else []
            node.doing = describe_call(calls[-1]["name"], calls[-1]["arguments"]) if calls else ""

    def _has_others_at_work(self, path: str) -> bool:
        return any(other.startswith(f"{path}/") for other in self._open)


def graph_of(team: Settings, events: Sequence[Event] = (), status: str = "") -> Node:
    """`team` is a resolved team, as JSON."""
    root, activity = _group(team), _Activity(events, status)
    nodes = list(_walk(root))
    keys = {*team.get("state", ()), *(node.writes for node in nodes)}
    for node in nodes:
        node.reads = [key for key in node.reads if key in keys]
        activity.apply(node)
    for node in nodes:
        # Each member of a workflow is given the same goal, so its role says more.
        for member in filter(None, (*node.children, node.then)) if node.topology else ():
            member.task = ""
    return root


def _group(group: Settings) -> Node:
    members = [_member(each) for each in group.get("agents", ())]
    topology = group.get("topology", "hierarchical")
    node = Node(group.get("id", "team"), topology=topology, writes=group.get("output_key"))
    named = {member.id: member for member in members}
    if topology == "hierarchical" and members:
        leader = named.get(group.get("supervisor") or "", members[0])
        leader.children += [member for member in members if member is not leader]
        members = [leader]
    elif not node.is_chain:
        node.then = named.get(group.get("synthesizer") or group.get("judge") or "")
    node.children = [member for member in members if member is not node.then]
    return node


def _member(member: Settings) -> Node:
    if "agents" in member:
        return _group(member)
    reads = list(dict.fromkeys(PLACEHOLDER.findall(member.get("instruction", ""))))
    node = Node(member["id"], member.get("role", ""), reads=reads, writes=member.get("output_key"))
    if team := member.get("team"):
        is_flat = team["topology"] == "hierarchical"
        node.children = [_member(each) for each in team["agents"]] if is_flat else [_group(team)]
    return node


def _walk(node: Node) -> list[Node]:
    return [node, *(each for child in (*node.children, node.then) if child for each in _walk(child))]
