"""Decides which steps the runner plays: those of the `preview` setting, or else an agent's walk-through."""

from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from orchestra.config.sections import MAX_SCREENS, Preview
from orchestra.core.browsing import App, Browsed, BrowserStep
from orchestra.core.text import one_line


@dataclass(frozen=True)
class Plan:
    """An app, and the steps after each of which a picture is taken."""

    app: App
    steps: tuple[BrowserStep, ...]
    whole_pages: bool = False


def plan_of(setting: Preview | None, browsed: Sequence[Browsed]) -> Plan | None:
    """Return the plan, or None if nobody has said how to start the app."""
    if setting:
        steps = (
            BrowserStep("open", f"http://localhost:{setting.port}{path}")
            for path in dict.fromkeys(setting.paths)
        )
        return Plan(App(setting.command, setting.port), tuple(steps), whole_pages=True)
    for index, first in reversed(list(enumerate(browsed))):
        if first.app:
            own = (
                each
                for each in browsed[index:]
                if (each.agent, each.workspace) == (first.agent, first.workspace)
            )
            return Plan(first.app, tuple(each.step for each in own)[:MAX_SCREENS])
    return None


def name_of(step: BrowserStep) -> str:
    """Return a step in a few words: a page's path, or an action with its element."""
    if step.action == "open":
        return one_line(urlsplit(step.target)._replace(scheme="", netloc="").geturl() or "/", 100)
    # What was typed may be a password.
    text = "" if step.action == "type" else step.text
    is_inside = step.action in ("type", "select", "press") and (step.target or step.role)
    words = (step.action, text, "in" if is_inside else "", step.role)
    target = step.target and f'"{step.target}"'
    return one_line(" ".join(word for word in (*words, target) if word), 100)
