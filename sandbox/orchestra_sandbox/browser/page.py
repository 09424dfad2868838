"""One page in Chromium, with the things that a person can do in it."""

import asyncio
import base64
import json
import re
from collections.abc import Sequence
from typing import Any

from orchestra_sandbox.browser import scripts
from orchestra_sandbox.browser.activity import PageActivity
from orchestra_sandbox.browser.devtools import BrowserError, BrowserLost, DevTools, Message
from orchestra_sandbox.browser.keys import key_event
from orchestra_sandbox.browser.outline import Element, elements
from orchestra_sandbox.sandbox import Sandbox

VIEWPORT = (1280, 800)
MAX_PAGE_HEIGHT = 4000
_MAX_FRAMES = 10
_STEADY_TRIES = 6
_STEADY_SECONDS = 0.1
_ARGUMENTS = (
    *("--headless", "--no-first-run", "--no-startup-window", "--disable-gpu", "--mute-audio"),
    *("--disable-extensions", "--disable-breakpad", "--password-store=basic", "--use-mock-keychain"),
    *("--hide-scrollbars", "--force-color-profile=srgb", "--font-render-hinting=none", "--disable-lcd-text"),
    *("--disable-partial-raster", "--disable-smooth-scrolling", "--lang=en-US", "--allow-insecure-localhost"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-pings"),
    "--disable-features=AutofillServerCommunication,OptimizationHints,Translate,MediaRouter,HttpsUpgrades,"
    "BackForwardCache,PreconnectToSearch",
    # Frames then share the page's process, and so its outline.
    "--disable-site-isolation-trials",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    # No switch stops all of Chromium's own requests, so they get a proxy that does not exist. Pages get the real one.
    "--proxy-server=http://nowhere.invalid",
    # Those that it makes in a page's name, such as the one about its search engine's features, go there too.
    *("--google-base-url=http://nowhere.invalid", "--gaia-url=https://nowhere.invalid"),
    "--host-resolver-rules=MAP nowhere.invalid ~NOTFOUND",
)
# `<-loopback>` drops the built-in exceptions, which include link-local addresses.
_DIRECT = "<-loopback>;localhost;*.localhost;127.0.0.1;[::1];nowhere.invalid"


class BrowserPage:
    """A Chromium process with one page."""

    def __init__(self, sandbox: Sandbox, program: str, *, may_confine_itself: bool) -> None:
        """Start Chromium. Its own sandbox needs privileges that an isolated sandbox does not have."""
        self.activity = PageActivity()
        arguments = _ARGUMENTS if may_confine_itself else (*_ARGUMENTS, "--no-sandbox")
        self._tools = DevTools(sandbox, program, arguments, self._hear)
        self._proxy = sandbox.env["http_proxy"]
        self._size = VIEWPORT
        self._is_repeatable = False
        self._references: dict[int, str] = {}
        self._referenced_document = 0

    async def start(self, moment: float | None = None) -> None:
        """Open an empty page. With a `moment`, pages have that date and look the same each time."""
        tools, ask = self._tools, self._tools.ask
        context = await ask("Target.createBrowserContext", proxyServer=self._proxy, proxyBypassList=_DIRECT)
        await ask("Browser.setDownloadBehavior", behavior="deny", **context)
        target = (await ask("Target.createTarget", url="about:blank", **context))["targetId"]
        tools.session = (await ask("Target.attachToTarget", targetId=target, flatten=True))["sessionId"]
        self.activity.frame = target
        for domain in ("Page", "Runtime", "Network", "Log"):
            tools.post(f"{domain}.enable")
        # The agent edits files between two visits.
        tools.post("Network.setCacheDisabled", cacheDisabled=True)
        tools.post("Page.setInterceptFileChooserDialog", enabled=True)
        tools.post("Emulation.setFocusEmulationEnabled", enabled=True)
        tools.post("Page.addScriptToEvaluateOnNewDocument", source=scripts.ONE_TAB)
        if moment is not None:
            self._is_repeatable = True
            source = f"({scripts.REPEATABLE})({int(moment * 1000)})"
            tools.post("Page.addScriptToEvaluateOnNewDocument", source=source)
            tools.post("Emulation.setTimezoneOverride", timezoneId="UTC")
        await self.resize(*VIEWPORT)

    async def close(self) -> None:
        await self._tools.close()

    async def open(self, url: str) -> None:
        if "#" in url:
            # Otherwise the page that is open would only scroll, and not be loaded again.
            await self._tools.ask("Page.navigate", url="about:blank")
        result = await self._tools.ask("Page.navigate", url=url)
        if (error := result.get("errorText")) and error != "net::ERR_HTTP_RESPONSE_CODE_FAILURE":
            self.activity.take_remarks()
            raise BrowserError(f"Could not open {url}: {error}.")

    async def back(self) -> None:
        history = await self._tools.ask("Page.getNavigationHistory")
        earlier = history["entries"][: history["currentIndex"]]
        if not (earlier := [entry for entry in earlier if entry["url"] != "about:blank"]):
            raise BrowserError("There is no earlier page.")
        await self._tools.ask("Page.navigateToHistoryEntry", entryId=earlier[-1]["id"])

    async def resize(self, width: int, height: int) -> None:
        self._size = width, height
        await self._tools.ask(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )

    async def hover(self, node: int) -> Message:
        """Move the pointer to the middle of an element, and return that point."""
        await self.reveal(node)
        if not (quads := (await self._tools.ask("DOM.getContentQuads", backendNodeId=node))["quads"]):
            raise BrowserError("The element is not visible.")
        point = {"x": sum(quads[0][::2]) / 4, "y": sum(quads[0][1::2]) / 4}
        await self._tools.ask("Input.dispatchMouseEvent", type="mouseMoved", **point)
        return point

    async def click(self, node: int) -> None:
        point = await self.hover(node)
        if cover := await self._call(node, scripts.COVERED_BY):
            self.activity.remark(f"The click landed on `{cover}`, which covers the element.")
        for kind in ("mousePressed", "mouseReleased"):
            await self._tools.ask("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **point)

    async def fill(self, node: int, text: str) -> None:
        """Replace a field's text. The last character is a key press, since some pages listen only for those."""
        if await self._call(node, scripts.PREPARE_FIELD, text):
            if text[:-1]:
                await self._tools.ask("Input.insertText", text=text[:-1])
            await self.press({"": "Delete", "\n": "Enter"}.get(text[-1:], text[-1:]))

    async def choose(self, node: int, option: str) -> None:
        await self._call(node, scripts.CHOOSE, option)

    async def press(self, combination: str) -> None:
        event = key_event(combination)
        await self._tools.ask(
            "Input.dispatchKeyEvent", type="keyDown" if event["text"] else "rawKeyDown", **event
        )
        await self._tools.ask("Input.dispatchKeyEvent", type="keyUp", **event)

    async def focus(self, node: int) -> None:
        await self._tools.ask("DOM.focus", backendNodeId=node)

    async def reveal(self, node: int) -> None:
        await self._tools.ask("DOM.scrollIntoViewIfNeeded", backendNodeId=node)

    async def scroll(self, right: float, down: float) -> None:
        """Turn the mouse wheel in the middle of the window, by these shares of its size."""
        width, height = self._size
        turn = {"deltaX": right * width, "deltaY": down * height}
        await self._tools.ask(
            "Input.dispatchMouseEvent", type="mouseWheel", x=width / 2, y=height / 2, **turn
        )

    async def place(self) -> tuple[str, str]:
        """Return the page's address and title."""
        history = await self._tools.ask("Page.getNavigationHistory")
        entry = history["entries"][history["currentIndex"]]
        return str(entry["url"]), str(entry["title"])

    async def elements(self) -> list[Element]:
        """Return the page's elements, with those of its first frames."""
        found, frames = [], 0
        for element in elements((await self._tools.ask("Accessibility.getFullAXTree"))["nodes"]):
            found.append(element)
            if element.role == "Iframe" and (frames := frames + 1) <= _MAX_FRAMES:
                found += await self._frame_elements(element)
        return found

    def reference(self, element: Element) -> str:
        """Return the short name by which an element is known for as long as its document is open."""
        known = self._current_references()
        return known.setdefault(element.node, f"e{len(known) + 1}")

    async def find(self, target: str, among: Sequence[Element]) -> int:
        """Return the node that a reference, a name or a CSS selector stands for."""
        if match := re.fullmatch(r"\[?(?:ref=)?(e\d+)\]?", target):
            nodes = {name: node for node, name in self._current_references().items()}
            if not any(element.node == nodes.get(match[1]) for element in among):
                raise BrowserError(f"The page has no {match[1]} now. Use `look` for a new outline.")
            return nodes[match[1]]
        if named := [element for element in among if element.name == target and element.node]:
            return min(
                named, key=lambda element: element.role in ("text", "heading", "cell", "listitem")
            ).node
        found = await self._tools.ask(
            "Runtime.evaluate", expression=f"document.querySelector({json.dumps(target)})"
        )
        if found["result"].get("subtype") != "node":
            raise BrowserError(f"The page has no element with the name or selector `{target}`.")
        described = await self._tools.ask("DOM.describeNode", objectId=found["result"]["objectId"])
        return int(described["node"]["backendNodeId"])

    async def screenshot(self, *, whole_page: bool = False) -> bytes:
        """Return a PNG file of the window, or of the page down to `MAX_PAGE_HEIGHT`."""
        options: Message = {}
        if self._is_repeatable:
            await self._tools.ask(
                "Runtime.evaluate", expression=f"({scripts.HOLD_STILL})()", awaitPromise=True
            )
        if whole_page:
            height = (await self._tools.ask("Page.getLayoutMetrics"))["cssContentSize"]["height"]
            if height > self._size[1]:
                clip = {
                    "x": 0,
                    "y": 0,
                    "width": self._size[0],
                    "height": min(height, MAX_PAGE_HEIGHT),
                    "scale": 1,
                }
                options = {"clip": clip, "captureBeyondViewport": True}
        data = ""
        # A page may still be drawing what it has loaded.
        for attempt in range(_STEADY_TRIES):
            await asyncio.sleep(_STEADY_SECONDS * attempt)
            earlier, data = data, (await self._tools.ask("Page.captureScreenshot", **options))["data"]
            if data == earlier:
                break
        return base64.b64decode(data)

    def _current_references(self) -> dict[int, str]:
        if self._referenced_document != self.activity.documents:
            self._references, self._referenced_document = {}, self.activity.documents
        return self._references

    async def _frame_elements(self, frame: Element) -> list[Element]:
        try:
            node = (await self._tools.ask("DOM.describeNode", backendNodeId=frame.node))["node"]
            tree = await self._tools.ask("Accessibility.getFullAXTree", frameId=node.get("frameId", ""))
        except BrowserLost:
            raise
        except BrowserError:
            return []
        return list(elements(tree["nodes"], frame.depth + 1))

    async def _call(self, node: int, function: str, *arguments: str) -> Any:
        remote = (await self._tools.ask("DOM.resolveNode", backendNodeId=node))["object"]["objectId"]
        done = await self._tools.ask(
            "Runtime.callFunctionOn",
            objectId=remote,
            functionDeclaration=function,
            arguments=[{"value": argument} for argument in arguments],
        )
        result = done["result"]
        if "exceptionDetails" in done:
            raise BrowserError(str(result.get("value") or result.get("description")))
        return result.get("value")

    def _hear(self, method: str, event: Message) -> None:
        if method == "Page.javascriptDialogOpening":
            self.activity.remark(f"Accepted the page's {event['type']} dialog: {event['message']}")
            self._tools.post(
                "Page.handleJavaScriptDialog", accept=True, promptText=event.get("defaultPrompt", "")
            )
        else:
            self.activity.hear(method, event)
