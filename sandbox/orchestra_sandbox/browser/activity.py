"""Follows a page's events: whether it is still loading, and what went wrong."""

import asyncio
import time

from orchestra_sandbox.browser.devtools import Message

MAX_REMARKS = 20
QUIET_SECONDS = 0.25
REQUEST_SECONDS = 5.0
"""How long a request is waited for. One that takes longer may be meant never to end."""
LOAD_SECONDS = 15.0
_MAX_REQUESTS = 2000
_MAX_LENGTH = 20_000


class PageActivity:
    """What one page has been doing."""

    def __init__(self) -> None:
        self.frame = ""
        """The id of the page's main frame."""
        self.documents = 0
        self._is_loading = False
        self._requests: dict[str, tuple[str, float]] = {}
        self._last_change = 0.0
        self._remarks: dict[str, None] = {}

    def hear(self, method: str, event: Message) -> None:
        if method.startswith("Network."):
            self._hear_network(method, event)
        elif method in ("Page.frameStartedLoading", "Page.frameStoppedLoading"):
            if event["frameId"] == self.frame:
                self._is_loading, self._last_change = "Started" in method, time.monotonic()
        elif method == "Page.frameNavigated" and event["frame"]["id"] == self.frame:
            self.documents += 1
        elif method == "Runtime.exceptionThrown":
            details = event["exceptionDetails"]
            self.remark(f"Uncaught {_shown(details.get('exception', {})) or details['text']}")
        elif method == "Runtime.consoleAPICalled" and event["type"] in ("error", "assert", "warning"):
            self.remark(f"Console {event['type']}: {' '.join(map(_shown, event['args']))}")
        elif method == "Log.entryAdded":
            entry = event["entry"]
            if entry["level"] == "error" and entry["source"] != "network":
                self.remark(f"Console error: {entry['text']}")

    def remark(self, text: str) -> None:
        if len(self._remarks) < MAX_REMARKS:
            self._remarks[text[:_MAX_LENGTH]] = None
        else:
            self._remarks["Further errors are left out."] = None

    def take_remarks(self) -> list[str]:
        remarks, self._remarks = list(self._remarks), {}
        return remarks

    async def settle(self) -> None:
        """Wait until the page has loaded and its requests have ended, or for as long as that is worth."""
        started = self._last_change = time.monotonic()
        while (now := time.monotonic()) - started < (LOAD_SECONDS if self._is_loading else REQUEST_SECONDS):
            is_busy = any(now - sent < REQUEST_SECONDS for _, sent in self._requests.values())
            if not (self._is_loading or is_busy) and now - self._last_change >= QUIET_SECONDS:
                return
            await asyncio.sleep(0.03)
        if self._is_loading:
            self.remark(f"The page was still loading after {LOAD_SECONDS:g} s.")

    def _hear_network(self, method: str, event: Message) -> None:
        if method == "Network.requestWillBeSent":
            request = event["request"]
            is_awaited = event.get("type") != "EventSource" and not request["url"].endswith("/favicon.ico")
            if is_awaited and len(self._requests) < _MAX_REQUESTS:
                name = f"{request['method']} {request['url']}"[:_MAX_LENGTH]
                self._requests[event["requestId"]] = name, time.monotonic()
        elif known := self._requests.get(event.get("requestId", "")):
            if method == "Network.responseReceived" and event["response"]["status"] >= 400:
                self.remark(f"Request failed with {event['response']['status']}: {known[0]}")
            elif method in ("Network.loadingFinished", "Network.loadingFailed"):
                del self._requests[event["requestId"]]
                self._last_change = time.monotonic()
                if event.get("errorText") and not event.get("canceled"):
                    self.remark(f"Request failed with {event['errorText']}: {known[0]}")


def _shown(value: Message) -> str:
    return str(value.get("value", value.get("description", "")))
