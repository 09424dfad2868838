"""The tool that uses the project's app in a browser."""

import asyncio
import re
from dataclasses import replace
from urllib.parse import urljoin, urlsplit

from orchestra.core.browsing import Action, App, Browsed, Browser, BrowserStep, PortTaken, Screen
from orchestra.core.errors import ToolError
from orchestra.core.tool import ToolOutput
from orchestra.core.workspace import Workspace
from orchestra.tools.context import ToolContext
from orchestra.tools.fetch import web_address

MAX_OUTLINE = 8000
"""Characters."""


async def browser(
    context: ToolContext,
    workspace: Workspace,
    action: Action,
    url: str | None = None,
    start: str | None = None,
    target: str | None = None,
    text: str | None = None,
) -> ToolOutput:
    """Use the project's web app in Chromium. Returns an outline, errors and a screenshot. First `open` a localhost
    `url` with `start`, the command that serves it: that (re)starts the app and records your next steps, which the
    runner replays before and after your change, in fresh sandboxes: so `start` must also make any data. `target`: a
    ref like e3, a name or a CSS selector. `text`: what to type, select or `look` for, a key, up/down, or a size like
    375x667.
    """
    run = context.run
    earlier = [
        each
        for each in run.journal.payloads(Browsed)
        if (each.agent, each.workspace) == (context.agent, workspace.name)
    ]
    if action != "open" and (url or start):
        raise ToolError("`url` and `start` go with the action `open`.")
    step, app = BrowserStep(action, target or "", text or ""), None
    if action == "open":
        step = BrowserStep(action, _address(url or target or "", earlier))
        app = _app(start, step.target) if start else None
    async with workspace.browser(context.agent) as page:
        remarks = await _restart(page, app) if app else ()
        if action == "open" and not app:
            await _revive(page, step.target, earlier)
        step = await page.take(step)
        if action != "look":
            step = replace(step, target=run.redact(step.target), text=run.redact(step.text))
            app = app and replace(app, command=run.redact(app.command))
            run.journal.note(Browsed(context.agent, workspace.name, step, app))
        screen = await page.look()
    screen = replace(screen, remarks=(*remarks, *screen.remarks))
    wanted = step.text if action == "look" else ""
    said = _describe(screen, wanted, min(MAX_OUTLINE, context.output_limit // 2))
    if not screen.picture:
        return ToolOutput(f"{said}\n[No screenshot, since the page shows a secret.]")
    return ToolOutput(said, (await asyncio.to_thread(run.media.put, "screenshot.png", screen.picture),))


def _address(url: str, earlier: list[Browsed]) -> str:
    """Return the full address. A path is on the site that was opened last, and no address opens that again."""
    opened = [each.step.target for each in earlier if each.step.action == "open"]
    if opened and (not url or url.startswith("/")):
        url = urljoin(opened[-1], url)
    if not url or url.startswith(("/", "file:")) or re.fullmatch(r"[^:]+\.html?", url):
        raise ToolError(
            "Give a `url` like http://localhost:8000/. To see plain files, add `start`: `python3 -m http.server 8000`."
        )
    return web_address(url)


def _local_port(url: str) -> int | None:
    parts = urlsplit(url)
    host = parts.hostname or ""
    is_local = host in ("127.0.0.1", "::1") or host.rpartition(".")[2] == "localhost"
    return parts.port if is_local else None


def _app(command: str, url: str) -> App:
    if not (port := _local_port(url)) or "\0" in command:
        raise ToolError(
            "`start` takes a shell command, and a `url` with its port, like http://localhost:8000/."
        )
    return App(command, port)


async def _restart(page: Browser, app: App) -> tuple[str, ...]:
    """Start the app and the page afresh, and return any remark on that."""
    await page.reset()
    try:
        await page.serve(app)
    except PortTaken as error:
        return (f"{error} This page is that program's, and `start` was only recorded.",)
    return ()


async def _revive(page: Browser, url: str, earlier: list[Browsed]) -> None:
    """Start the app again if it has ended, as it does with its sandbox."""
    if (port := _local_port(url)) and not await page.is_listening(port):
        apps = [each.app for each in earlier if each.app and each.app.port == port]
        if not apps:
            raise ToolError(f"Nothing listens on port {port}. Give `start`, the command that serves the app.")
        await page.serve(apps[-1])


def _describe(screen: Screen, wanted: str, room: int) -> str:
    lines = [line for line in screen.outline if wanted.lower() in line.lower()]
    shown = []
    for line in lines:
        if (room := room - len(line) - 1) < 0:
            break
        shown.append(line)
    if left_out := len(lines) - len(shown):
        shown.append(f"[{left_out:,} more lines. `look` with `text` shows the lines that hold it.]")
    heading = f'{screen.url} "{screen.title}"' if screen.title else screen.url
    nothing = "[No line of the outline holds that text.]" if wanted else "[The page is empty.]"
    return "\n".join([heading, *(f"! {remark}" for remark in screen.remarks), "", *(shown or [nothing])])
