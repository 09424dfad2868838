"""Decides whether a run has a use for `browser` and `fetch_url`, and whether they can work in it."""

from orchestra.config.schema import Team
from orchestra.core.errors import Problem
from orchestra.core.files import FileTree
from orchestra.core.spec import RunSpec
from orchestra_sandbox.browser.program import find_chromium

_WEB_FILES = (
    *(".html", ".htm", ".css", ".scss", ".sass", ".less", ".jsx", ".tsx", ".vue", ".svelte", ".astro"),
    *(".erb", ".haml", ".ejs", ".hbs", ".pug", ".twig", ".blade.php", ".heex", ".cshtml", ".razor", ".jsp"),
)


def web_tools(spec: RunSpec, team: Team, files: FileTree) -> list[str]:
    """Return those of the two that an agent with the default tools gets. Each costs tokens on every call."""
    names = []
    has_pages = (
        team.preview
        or any(media.is_picture for media in spec.attachments)
        or any(path.lower().endswith(_WEB_FILES) for path in files.paths())
    )
    if has_pages and spec.sandbox and _has_chromium(spec.sandbox):
        names.append("browser")
    if team.network not in ("none", "setup"):
        names.append("fetch_url")
    return names


def chromium_problem(spec: RunSpec, team: Team) -> Problem | None:
    """Return the problem of a team that lists `browser` on a machine where it cannot work."""
    is_listed = any("browser" in (agent.tools or ()) for agent in team.all_agents())
    kind = spec.sandbox or team.sandbox
    if not is_listed or "browser" in spec.python_tools or not kind or _has_chromium(kind):
        return None
    return Problem(
        f"`browser` needs this machine's Chromium in a {kind} sandbox, and there is none.",
        "Install Chromium or Chrome (not as a snap), or use `--sandbox docker`.",
    )


def _has_chromium(kind: str) -> bool:
    return kind == "docker" or find_chromium(kind) is not None
