"""Turns Chromium's accessibility tree into the elements that a person would name."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from orchestra_sandbox.browser.devtools import Message

_NEVER_SHOWN = {"InlineTextBox", "LineBreak", "ListMarker", "RootWebArea", "MenuListPopup"}
_SHOWN_IF_NAMED = {
    "generic",
    "none",
    "paragraph",
    "LabelText",
    "strong",
    "emphasis",
    "code",
    "rowgroup",
    "group",
    "graphics-symbol",
    "graphics-object",
}
_STATES = ("checked", "disabled", "expanded", "selected", "pressed", "invalid")


@dataclass(frozen=True)
class Element:
    """One line of a page's outline."""

    role: str
    name: str
    node: int
    """Chromium's id for it, or 0 if it has none."""
    depth: int = 0
    value: str = ""
    states: tuple[str, ...] = ()


def elements(nodes: Sequence[Message], depth: int = 0) -> Iterator[Element]:
    """Yield a frame's elements in the order of reading, without those that only group or repeat others."""
    unseen = {node["nodeId"]: node for node in nodes}
    pending = [(node["nodeId"], depth, "") for node in nodes[:1]]
    while pending:
        key, level, said = pending.pop()
        if (node := unseen.pop(key, None)) is None:
            continue
        role, name, value = (_text(node, part) for part in ("role", "name", "value"))
        properties = {each["name"]: each["value"].get("value") for each in node.get("properties", ())}
        if role == "StaticText":
            role, is_shown = "text", name not in said
        else:
            is_plain = role in _SHOWN_IF_NAMED or role.startswith("Layout")
            is_shown = role not in _NEVER_SHOWN and bool(name or not is_plain or properties.get("focusable"))
        if is_shown and not node.get("ignored"):
            states = tuple(state for state in _STATES if properties.get(state) in (True, "true"))
            yield Element(role, name, int(node.get("backendDOMNodeId", 0)), level, value, states)
            level, said = level + 1, f"{name} {value}"
        if properties.get("editable") != "plaintext":
            pending += ((child, level, said) for child in reversed(node.get("childIds", ())))


def _text(node: Message, part: str) -> str:
    return " ".join(str(node.get(part, {}).get("value", "")).split())
