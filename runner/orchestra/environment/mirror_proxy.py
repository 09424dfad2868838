"""Fetches from a package mirror on a sandbox's behalf, so that the mirror's credentials stay on the host."""

import html
import re
import socket
import ssl
import threading
from contextlib import suppress
from functools import cached_property
from http.server import BaseHTTPRequestHandler
from typing import TYPE_CHECKING
from urllib.parse import unquote, urljoin, urlsplit

from orchestra.environment.registries import Registry

if TYPE_CHECKING:
    from httpx2 import Response

MAX_PAGE_BYTES = 256 * 2**20
_SECONDS = 180
_REQUEST_HEADERS = ("Accept", "User-Agent", "Range", "If-None-Match", "If-Modified-Since")
_REPLY_HEADERS = ("Content-Type", "Content-Range", "Accept-Ranges", "ETag", "Last-Modified", "Cache-Control")
_LINK = re.compile(r"""(?:href=|"(?:url|tarball|dl)"\s*:\s*)["']([^"'<>\s]{1,2000})["']""")
_ESCAPES_FOLDER = re.compile(r"(^|/)\.\.?(/|;|$)|\\|%2[ef5]|%5c", re.I)


class MirrorProxy:
    """Answers a sandbox's requests for one mirror.

    It only reads, and only at or below the mirror's address or where the mirror's own pages point.
    """

    def __init__(self, name: str, registry: Registry, bundle: bytes) -> None:
        parts = urlsplit(registry.url)
        self.address = f"http://{name}{parts.path}"
        """The mirror's address inside a sandbox."""
        self.authorization = registry.authorization
        self.origin = f"{parts.scheme}://{parts.netloc}"
        self._name, self._bundle = name, bundle
        # A Python index keeps its files beside its pages, not below them.
        self._folder = re.sub(r"/\+?simple/?$", "", parts.path).rstrip("/") + "/"
        self._linked: set[str] = set()

    def connect(self) -> socket.socket:
        """Return a socket on which one request is answered. No port is opened that others on the host could use."""
        ours, theirs = socket.socketpair()
        threading.Thread(target=self._serve, args=(ours,), daemon=True).start()
        return theirs

    def allows(self, target: str) -> bool:
        path = unquote(target.partition("?")[0])
        if not target.startswith("/") or _ESCAPES_FOLDER.search(path):
            return False
        return path.startswith(unquote(self._folder)) or path.removesuffix(".metadata") in self._linked

    def rewrite_page(self, page: str, target: str) -> str:
        """Return a page with its links pointing back at this proxy."""
        for link in _LINK.findall(page):
            self._allow_link(html.unescape(link), target)
        page = re.sub(r'("auth-required"\s*:\s*)true', r"\1false", page)
        return page.replace(f"{self.origin}/", f"http://{self._name}/")

    def rewrite_redirect(self, location: str, target: str) -> str:
        self._allow_link(location, target)
        return location.replace(f"{self.origin}/", f"http://{self._name}/", 1)

    @cached_property
    def tls(self) -> ssl.SSLContext:
        return ssl.create_default_context(cadata=self._bundle.decode() or None)

    def _allow_link(self, link: str, target: str) -> None:
        with suppress(ValueError):
            address = urljoin(self.origin + target, link)
            if address.startswith(f"{self.origin}/") and not self.allows(path := urlsplit(address).path):
                self._linked.add(unquote(path))

    def _serve(self, connection: socket.socket) -> None:
        with connection, suppress(OSError):
            _Handler(connection, self)


class _Handler(BaseHTTPRequestHandler):
    timeout = _SECONDS

    def __init__(self, connection: socket.socket, proxy: MirrorProxy) -> None:
        self._proxy = proxy
        super().__init__(connection, ("", 0), None)  # type: ignore[arg-type]

    def do_GET(self) -> None:
        import httpx2

        proxy = self._proxy
        if not proxy.allows(self.path):
            self.send_error(403, "That is outside the package mirror")
            return
        headers = {name: self.headers[name] for name in _REQUEST_HEADERS if name in self.headers}
        headers["Accept-Encoding"] = "identity"
        if proxy.authorization:
            headers["Authorization"] = proxy.authorization
        self._has_replied = False
        try:
            url = proxy.origin + self.path
            with httpx2.stream(
                self.command, url, headers=headers, verify=proxy.tls, timeout=_SECONDS
            ) as reply:
                self._relay(reply)
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            if not self._has_replied:
                self.send_error(502, f"The host could not read {proxy.origin} ({type(error).__name__})")

    do_HEAD = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing, since the terminal shows the run's progress."""

    def _relay(self, reply: "Response") -> None:
        if reply.status_code >= 400:
            # An error page may quote the request, credentials and all.
            refused = reply.status_code == 401
            cause = "The mirror refused the credentials in the host's package manager settings"
            self.send_error(403 if refused else reply.status_code, cause if refused else None)
            return
        headers = {name: reply.headers[name] for name in _REPLY_HEADERS if name in reply.headers}
        if location := reply.headers.get("Location"):
            headers["Location"] = self._proxy.rewrite_redirect(location, self.path)
        is_page = re.search("html|json", headers.get("Content-Type", "")) or self.path.endswith("config.json")
        if is_page and reply.status_code == 200 and self.command == "GET":
            self._relay_page(reply, headers)
            return
        headers |= {
            name: reply.headers[name]
            for name in ("Content-Length", "Content-Encoding")
            if name in reply.headers
        }
        self._start(reply.status_code, headers)
        for chunk in reply.iter_raw():
            self.wfile.write(chunk)

    def _relay_page(self, reply: "Response", headers: dict[str, str]) -> None:
        page = bytearray()
        for chunk in reply.iter_bytes():
            page += chunk
            if len(page) > MAX_PAGE_BYTES:
                self.send_error(502, "The mirror's page is over 256 MiB")
                return
        # Latin-1 maps every byte to itself, and the links are ASCII.
        body = self._proxy.rewrite_page(page.decode("latin-1"), self.path).encode("latin-1")
        # A cached page would name files that a later run's proxy has not seen linked.
        kept = {"Content-Type": headers.get("Content-Type", "application/json"), "Cache-Control": "no-store"}
        self._start(200, {**kept, "Content-Length": str(len(body))})
        self.wfile.write(body)

    def _start(self, status: int, headers: dict[str, str]) -> None:
        self._has_replied = True
        self.send_response(status)
        for name, value in {**headers, "Connection": "close"}.items():
            self.send_header(name, value)
        self.end_headers()
