"""Authenticates requests, and adds security headers to responses."""

import hashlib
import hmac
import ipaddress

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self';"
        " base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-cache",
}


class Guards:
    """Middleware that checks a request's host, origin and token.

    The token allows everything. The cookie that is set in exchange allows only reading, because browsers send
    a cookie to every port of a host, so any other local server that the user visits gets it.
    """

    def __init__(self, app: ASGIApp, token: str, cookie: str, also_host: str | None = None) -> None:
        """Pass `also_host` for a server beyond loopback. It then accepts that name and any IP address."""
        self._app = app
        self._token = token
        self._cookie = cookie
        self._read_only_key = hashlib.sha256(token.encode()).hexdigest()
        self._also_host = also_host

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                if not refusal and "token" in request.query_params:
                    cookie = f"{self._cookie}={self._read_only_key}; Path=/; HttpOnly; SameSite=Strict"
                    headers.append("Set-Cookie", cookie)
            await send(message)

        refusal = self._refusal(request)
        await (refusal or self._app)(scope, receive, send_guarded)

    def _refusal(self, request: Request) -> Response | None:
        """Return the response that refuses a request, or None if it is allowed."""
        host = request.headers.get("host", "").lower()
        if not self._is_ours(host):
            return PlainTextResponse("This server does not answer to that host name.", 403)
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse("Requests from other sites are refused.", 403)
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        token = request.query_params.get("token", bearer)
        may_read = not token and _same(request.cookies.get(self._cookie, ""), self._read_only_key)
        if _same(token, self._token) or (may_read and request.method in ("GET", "HEAD")):
            return None
        return PlainTextResponse("Open the whole address that `orchestra ui` printed, with its token.", 401)

    def _is_ours(self, host: str) -> bool:
        """Return whether a Host header names this server.

        An attacker can point any DNS name at this machine, so names are checked. Ports are not, to allow
        tunnels.
        """
        name, _, port = host.rpartition(":")
        name = (name if port.isdecimal() else host).removeprefix("[").removesuffix("]")
        try:
            return ipaddress.ip_address(name).is_loopback or self._also_host is not None
        except ValueError:
            return name in ("localhost", (self._also_host or "localhost").lower())


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
