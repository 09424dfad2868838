"""Builds the team's graph: who is working, on what task, and which state each member reads and writes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from orchestra.config.rules import PLACEHOLDER
from orchestra.core.effects import ModelCalled, TaskEnded, TaskGiven
from orchestra.core.events import Event
from orchestra.core.messages import ToolCall
from orchestra.report.lines import describe_call

_Definition = Mapping[str, Any]
_IN_A_ROW = ("sequential", "loop")


@dataclass
class Node:
    """An agent or a group in the graph."""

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
    """`idle`, `working`, `waiting` (for others, or for a person), `stopped`, `failed` or `done`."""
    tasks: int = 0
    task: str = ""
    doing: str = ""

    @property
    def is_chain(self) -> bool:
        return self.topology in _IN_A_ROW


class _Activity:
    """What each agent is doing, according to a run's events."""

    def __init__(self, events: Sequence[Event], status: str) -> None:
        self._status = status
        self._tasks: dict[str, list[TaskGiven]] = defaultdict(list)
        self._open: dict[str, str] = {}
        """The agent of each path whose task has not ended."""
        self._failed: dict[str, bool] = {}
        self._last_calls: dict[str, tuple[ToolCall, ...]] = {}
        for event in events:
            match event.payload:
                case TaskGiven() as task:
                    self._tasks[event.agent].append(task)
                    self._open[event.path] = event.agent
                    self._last_calls[event.agent] = ()
                case ModelCalled(reply=reply):
                    self._last_calls[event.agent] = reply.calls
                case TaskEnded(failed=failed):
                    self._failed[event.agent] = failed
                    self._open.pop(event.path, None)

    def apply(self, node: Node) -> None:
        """Fill in the node's state and task."""
        if not (tasks := self._tasks.get(node.id)):
            return
        node.tasks, node.task = len(tasks), tasks[-1].text.partition("\n\n[Runner]")[0]
        paths = [path for path, member in self._open.items() if member == node.id]
        if not paths:
            node.state = "failed" if self._failed.get(node.id) else "done"
            if self._status == "waiting" and not any(self._open):
                # Nobody is in the middle of a task, so it is this one's plan that waits.
                node.state = "waiting"
        elif self._status not in ("running", "waiting"):
            node.state = "stopped"
        elif self._status == "waiting" or all(map(self._has_others_at_work, paths)):
            node.state = "waiting"
        else:
            node.state = "working"
            calls = self._last_calls[node.id]
            node.doing = describe_call(calls[-1].name, calls[-1].arguments) if calls else ""

    def _has_others_at_work(self, path: str) -> bool:
        return any(other.startswith(f"{path}/") for other in self._open)


def graph_of(team: _Definition, events: Sequence[Event] = (), status: str = "") -> Node:
    """Return the graph of a resolved team, given as JSON. With `events`, it shows what each member is doing."""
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


def _group(group: _Definition) -> Node:
    members = [_member(agent) for agent in group.get("agents", ())]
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


def _member(member: _Definition) -> Node:
    if "agents" in member:
        return _group(member)
    reads = list(dict.fromkeys(PLACEHOLDER.findall(member.get("instruction", ""))))
    node = Node(member["id"], member.get("role", ""), reads=reads, writes=member.get("output_key"))
    if team := member.get("team"):
        is_flat = team["topology"] == "hierarchical"
        node.children = [_member(worker) for worker in team["agents"]] if is_flat else [_group(team)]
    return node


def _walk(node: Node) -> list[Node]:
    return [node, *(below for child in (*node.children, node.then) if child for below in _walk(child))]
