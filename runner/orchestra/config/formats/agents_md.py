"""Splits AGENTS.md into its front matter, its `## Agent:` sections and the remaining guidance."""

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from orchestra.config.formats.yaml_json import put_once, read_settings
from orchestra.config.located import Findings, Location, Map, Seq
from orchestra.config.schema import Team
from orchestra.core.errors import UsageError

if TYPE_CHECKING:
    from markdown_it.token import Token

_FRONT_MATTER = re.compile(
    r"(?P<above>(?:(?:# .*|<!--.*-->|[ \t]*)\n)*+)---[ \t]*\n"
    r"(?P<settings>(?:.*\n)*?)(?P<end>(?:---|\.\.\.)[ \t]*(?:\n|\Z)|.*\Z)"
)
_OUR_KEY = re.compile(r"""^["']?orchestra["']?[ \t]*:""", re.I | re.M)
_BELOW_OUR_KEY = re.compile(r"^orchestra:\s*\n(\w+):", re.I | re.M)
_AGENT_HEADING = re.compile(r"agent\s*:(.*)", re.I)


@dataclass(frozen=True)
class FrontMatter:
    """A Markdown file's front matter, with the text above and below it."""

    text: str
    line: int
    above: str
    body: str
    closed: bool


@dataclass(frozen=True)
class AgentsMd:
    """What a settings file holds: guidance for agents, and settings."""

    guidance: str
    settings: Map | None = None
    """None where the file is only guidance."""
    other_front_matter: list[str] = field(default_factory=list)
    """The lines of the front matter that belong to other tools."""


def front_matter(text: str) -> FrontMatter | None:
    """Return the front matter, if there is any. Blank lines, a title or a comment may come before it."""
    match = _FRONT_MATTER.match(text)
    if not match:
        return None
    above, closed = match["above"], match["end"].strip() in ("---", "...")
    return FrontMatter(match["settings"], above.count("\n") + 2, above, text[match.end() :], closed)


def holds_settings(text: str) -> bool:
    """Return whether the text has front matter with an `orchestra:` key."""
    front = front_matter(text)
    return bool(front and _OUR_KEY.search(front.text))


def read_agents_md(text: str, location: Location, findings: Findings) -> AgentsMd:
    """Parse AGENTS.md. Without an `orchestra:` key in its front matter, all of it is guidance."""
    front = front_matter(text)
    if not front or not holds_settings(text):
        _warn_of_unread_settings(text, location, findings)
        return AgentsMd(text.strip())
    if not front.closed:
        cause, remedy = "The front matter never ends.", "Add a line of `---` after the settings."
        raise UsageError(location.at(front.line - 1).problem(cause, remedy))
    ours, others = _split_front_matter(front.text)
    settings = _our_settings(ours, location.at(front.line), findings)
    _refuse_unindented(front, location, findings)
    first_line = front.line + front.text.count("\n") + 1
    guidance, agents = _split_body(front.body, location.at(first_line), findings)
    if agents and (listed := next((key for key in ("agents", "team") if settings.get(key)), None)):
        cause = f"Agents are defined both under `{listed}` and in `## Agent:` sections."
        findings.error(settings.places[listed], cause, "Keep one of the two.")
    elif agents:
        settings.put("agents", agents, agents.places[0])
    return AgentsMd(f"{front.above.strip()}\n\n{guidance.strip()}".strip(), settings, others)


def _warn_of_unread_settings(text: str, location: Location, findings: Findings) -> None:
    defined = re.search(r"^## +agent *:.*\n\s*```ya?ml", text, re.I | re.M)
    misplaced = re.search(r"^(?<!```\n)(?<!yaml\n)(?<!markdown\n)---\n *orchestra:", text, re.I | re.M)
    if match := misplaced or defined:
        findings.warn(
            location.at(text.count("\n", 0, match.start()) + 1),
            "This is read as guidance only. To define a team, open the file with front matter that has "
            "an `orchestra:` key.",
        )


def _split_front_matter(text: str) -> tuple[str, list[str]]:
    """Return our part of the front matter, and the lines of other tools.

    Their keys need not be valid YAML, so they are blanked in our part, which keeps its line numbers.
    """
    ours, others, is_ours = [], [], False
    for line in text.removesuffix("\n").split("\n"):
        if re.match(r"[^\s#}\]-]", line):
            is_ours = bool(_OUR_KEY.match(line))
        ours.append(line if is_ours else "")
        if not is_ours:
            others.append(line)
    return "\n".join(ours) + "\n", others


def _refuse_unindented(front: FrontMatter, location: Location, findings: Findings) -> None:
    """Report a setting right below an empty `orchestra:`, which has lost its indentation."""
    if (match := _BELOW_OUR_KEY.search(front.text)) and match[1] in Team.model_fields:
        here = location.at(front.line + front.text.count("\n", 0, match.end()))
        findings.error(here, f"`{match[1]}` is not under `orchestra:`.", "Indent it by two spaces.")


def _our_settings(text: str, location: Location, findings: Findings) -> Map:
    top = read_settings(text, location, findings)
    key, *repeats = top
    for repeat in repeats:
        findings.error(top.places[repeat], "`orchestra` is already set.", "Keep one.")
    if isinstance(settings := top[key], Map):
        return settings
    if settings is not None:
        findings.error(top.places[key], "`orchestra:` must hold settings.", "Indent `key: value` under it.")
    return Map(top.places[key])


def _split_body(body: str, location: Location, findings: Findings) -> tuple[str, Seq]:
    """Return the guidance, and the agents that `## Agent:` sections define."""
    from markdown_it import MarkdownIt

    lines = body.split("\n")
    tokens = MarkdownIt("commonmark").disable("inline").parse(body)
    blocks = [
        (index, token, token.map) for index, token in enumerate(tokens) if token.map and not token.level
    ]
    headings = [number for number, (_, token, _) in enumerate(blocks) if token.tag in ("h1", "h2")]
    for _, token, (start, _) in blocks:
        if token.tag != "h2" and re.match(r"#+\s*agent\s*:", lines[start], re.I):
            findings.warn(
                location.at((location.line or 1) + start), "This defines no agent: write `## Agent: ID`."
            )
    guidance, agents, kept_to = [], Seq(), 0
    for number, following in zip(headings, [*headings[1:], None], strict=False):
        index, heading, (start, text_start) = blocks[number]
        match = _AGENT_HEADING.fullmatch(tokens[index + 1].content.strip())
        if heading.tag != "h2" or not match:
            continue
        end = len(lines) if following is None else blocks[following][2][0]
        here = location.at((location.line or 1) + start)
        fence = blocks[number + 1][1] if number + 1 < len(blocks) else None
        agent = Map(here)
        if fence and fence.map and fence.type == "fence" and fence.info.strip().lower() in ("yaml", "yml"):
            agent, text_start = _block_settings(fence, location, findings), fence.map[1]
        _add_id_and_instruction(
            agent, match[1].strip().strip("`"), "\n".join(lines[text_start:end]), here, findings
        )
        agents.put(agent, here)
        guidance += lines[kept_to:start]
        kept_to = end
    return "\n".join(guidance + lines[kept_to:]), agents


def _block_settings(fence: "Token", body: Location, findings: Findings) -> Map:
    location = body.at((body.line or 1) + (fence.map or [0])[0] + 1)
    try:
        return read_settings(fence.content, location, findings)
    except UsageError as error:
        findings.problems += error.problems
        return Map(location)


def _add_id_and_instruction(agent: Map, id: str, prose: str, location: Location, findings: Findings) -> None:
    agent.location = location
    if str(agent.get("id", id)) != id:
        findings.error(agent.places["id"], f"The heading already gives the id `{id}`.", "Remove this line.")
    agent.put("id", id, location)
    if instruction := prose.strip():
        put_once(agent, "instruction", instruction, location, findings)
