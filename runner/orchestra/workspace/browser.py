"""A `Browser` in a sandbox: takes steps in a page, and turns what it shows into text that is safe to keep."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace

from orchestra.core.browsing import App, BrowserStep, Screen
from orchestra.core.errors import ToolError
from orchestra.core.secrets import Redactor
from orchestra.core.text import inert, one_line
from orchestra.workspace.apps import Apps
from orchestra_sandbox.browser.devtools import BrowserError, BrowserLost
from orchestra_sandbox.browser.outline import Element
from orchestra_sandbox.browser.page import BrowserPage

SIZES = range(200, 2561)
_LINE_LENGTH = 300
_MAX_INDENT = 12
_SCROLLS = {"down": (0, 0.8), "up": (0, -0.8), "right": (0.8, 0), "left": (-0.8, 0)}
_SCROLLS |= {"bottom": (0, 1000), "top": (0, -1000)}
_UNREFERENCED = {"text", "list", "listitem", "table", "row", "separator", "option", "main", "navigation"}
_UNREFERENCED |= {"banner", "contentinfo", "sectionheader", "sectionfooter", "form"}


class SandboxBrowser:
    """One user's page. Chromium starts when the first address is opened."""

    def __init__(self, new_page: Callable[[], Awaitable[BrowserPage]], apps: Apps, redact: Redactor) -> None:
        self._new_page = new_page
        self._apps = apps
        self._redact = redact
        self._page: BrowserPage | None = None
        self._moment: float | None = None

    async def serve(self, app: App) -> None:
        await self._apps.start(app)

    async def is_listening(self, port: int) -> bool:
        return await self._apps.is_listening(port)

    async def reset(self, *, moment: float | None = None) -> None:
        self._moment = moment
        await self._close_page()

    async def take(self, step: BrowserStep) -> BrowserStep:
        async with self._using(may_start=step.action == "open") as page:
            if step.action in ("open", "back", "resize", "look") or not (step.target or step.role):
                await _act_on_page(page, step)
            else:
                node, step = await _located(page, step)
                await _act_on_element(page, node, step)
            await page.activity.settle()
            return step

    async def look(self, *, whole_page: bool = False) -> Screen:
        async with self._using() as page:
            picture = await page.screenshot(whole_page=whole_page)
            elements = await page.elements()
            url, title = await page.place()
            shows_secret = self._redact.finds("".join(each.name + each.value for each in elements))
            return Screen(
                self._safe(url),
                self._safe(title),
                tuple(self._line(page, element) for element in elements),
                tuple(map(self._safe, page.activity.take_remarks())),
                None if shows_secret else picture,
            )

    def _line(self, page: BrowserPage, element: Element) -> str:
        parts = [
            self._safe(element.role),
            element.name and f'"{self._safe(element.name)}"',
            element.value and f'= "{self._safe(element.value)}"',
            element.states and f"({', '.join(element.states)})",
            element.node and element.role not in _UNREFERENCED and f"[{page.reference(element)}]",
        ]
        return " " * min(element.depth, _MAX_INDENT) + " ".join(str(part) for part in parts if part)

    def _safe(self, text: str) -> str:
        # Redacted first, since a cut could leave half a secret.
        return one_line(inert(self._redact(text)), _LINE_LENGTH)

    @asynccontextmanager
    async def _using(self, *, may_start: bool = False) -> AsyncIterator[BrowserPage]:
        try:
            if may_start and not self._page:
                self._page = await self._new_page()
                try:
                    await self._page.start(self._moment)
                except BrowserError as error:
                    raise BrowserLost(str(error)) from None
            if not self._page:
                raise ToolError("No page is open. Begin with `open`.")
            yield self._page
        except BrowserError as error:
            if isinstance(error, BrowserLost):
                await self._close_page()
            raise ToolError(inert(self._redact(str(error)))[:1500]) from None
        except (ValueError, LookupError, TypeError, AttributeError):
            await self._close_page()
            raise ToolError("Chromium sent a malformed answer, so the page was closed.") from None

    async def _close_page(self) -> None:
        page, self._page = self._page, None
        if page:
            await page.close()


async def _located(page: BrowserPage, step: BrowserStep) -> tuple[int, BrowserStep]:
    """Return a step's element, and the step with that element's role and name in place of a reference."""
    elements = await page.elements()

    def alike(role: str, name: str) -> list[int]:
        return [each.node for each in elements if (each.role, each.name) == (role, name)]

    if step.role:
        if len(nodes := alike(step.role, step.target)) <= step.index:
            raise BrowserError(f'The page has no {step.role} "{step.target}".')
        return nodes[step.index], step
    node = await page.find(step.target, elements)
    if element := next((each for each in elements if each.node == node), None):
        index = alike(element.role, element.name).index(node)
        step = replace(step, target=element.name, role=element.role, index=index)
    return node, step


async def _act_on_element(page: BrowserPage, node: int, step: BrowserStep) -> None:
    match step.action:
        case "click":
            await page.click(node)
        case "type":
            await page.fill(node, step.text)
        case "select":
            await page.choose(node, step.text)
        case "hover":
            await page.hover(node)
        case "scroll":
            await page.reveal(node)
        case "press":
            await page.focus(node)
            await page.press(step.text)


async def _act_on_page(page: BrowserPage, step: BrowserStep) -> None:
    match step.action:
        case "open":
            await page.open(step.target)
        case "back":
            await page.back()
        case "press":
            await page.press(step.text)
        case "resize":
            size = re.fullmatch(r"\s*(\d{1,5})\D{1,3}(\d{1,5})\s*", step.text)
            if not size or any(int(side) not in SIZES for side in size.groups()):
                raise BrowserError(f"Give `text` like `375x667`, with sides from {SIZES[0]} to {SIZES[-1]}.")
            await page.resize(int(size[1]), int(size[2]))
        case "scroll":
            if not (turn := _SCROLLS.get(step.text.strip().lower() or "down")):
                raise BrowserError(
                    f"Give a `target` to scroll to, or as `text` one of: {', '.join(_SCROLLS)}."
                )
            await page.scroll(*turn)
        case "look":
            pass
        case _:
            raise BrowserError(f"`{step.action}` needs a `target`.")
