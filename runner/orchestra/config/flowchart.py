"""Draws a team as a Mermaid flowchart."""

import re
from itertools import count, pairwise

from orchestra.config.schema import Agent, Group


def mermaid(team: Group) -> str:
    """Return the Mermaid source of a team's flowchart."""
    chart = _Chart()
    chart.members(team, 1)
    return "\n".join(["flowchart TD", *chart.lines])


def _label(text: str) -> str:
    """Quote a name so that Mermaid shows it as text, whatever it holds."""
    return '"' + re.sub(r"[^\w .:-]", lambda match: f"#{ord(match[0])};", text) + '"'


class _Chart:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._numbers = count(1)

    def members(self, group: Group, depth: int, leader: str | None = None) -> None:
        nodes = {member.id: self._member(member, depth) for member in group.agents}
        if group.topology == "hierarchical":
            leader = leader or nodes[group.supervisor or group.agents[0].id]
            edges = [f"{leader} -->|delegates| {node}" for node in nodes.values() if node != leader]
        else:
            edges = self._edges(group, nodes)
        self.lines += ["    " * depth + edge for edge in edges]

    def _member(self, member: Agent | Group, depth: int) -> str:
        node, indent = f"n{next(self._numbers)}", "    " * depth
        if isinstance(member, Group):
            self._subgraph(node, member, depth)
            return node
        self.lines.append(f"{indent}{node}[{_label(member.id)}]")
        if member.team and member.team.topology == "hierarchical":
            self.members(member.team, depth, node)
        elif member.team:
            self._subgraph(f"{node}team", member.team, depth)
            self.lines.append(f"{indent}{node} -->|delegates| {node}team")
        return node

    def _subgraph(self, node: str, group: Group, depth: int) -> None:
        title = group.id if group.id == group.topology else f"{group.id}: {group.topology}"
        self.lines.append(f"{'    ' * depth}subgraph {node} [{_label(title)}]")
        self.members(group, depth + 1)
        self.lines.append(f"{'    ' * depth}end")

    def _edges(self, group: Group, nodes: dict[str, str]) -> list[str]:
        sequence = list(nodes.values())
        if group.topology in ("sequential", "loop"):
            steps = zip(group.agents, pairwise(sequence), strict=False)
            edges = [
                f"{source} -->{f'|{_label(step.output_key)}|' if step.output_key else ''} {target}"
                for step, (source, target) in steps
            ]
            return edges + ([f"{sequence[-1]} -.->|again| {sequence[0]}"] if group.topology == "loop" else [])
        hub = f"n{next(self._numbers)}"
        gatherer = nodes.get(group.synthesizer or group.judge or "")
        arrow = "<-->" if group.topology in ("mesh", "debate") else "-->"
        edges = [f"{hub}{{{_label(group.topology)}}}"]
        edges += [f"{hub} {arrow} {node}" for node in sequence if node != gatherer]
        return edges + [f"{node} --> {gatherer}" for node in sequence if gatherer and node != gatherer]
