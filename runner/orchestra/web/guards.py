"""Who may ask, and what a browser may do with the answer."""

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
    """The token allows everything, and the cookie that it earns only reading.

    Browsers send a cookie to every port of a host, so any other local server that the user visits gets it.
    """

    def __init__(self, app: ASGIApp, token: str, cookie: str, also_host: str | None = None) -> None:
        """With `also_host`, the server is beyond loopback, and answers to that name and to any address."""
        self._app = app
        self._token = token
        self._cookie = cookie
        self._reading_key = hashlib.sha256(token.encode()).hexdigest()
        self._also_host = also_host

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                if not refusal and "token" in request.query_params:
                    cookie = f"{self._cookie}={self._reading_key}; Path=/; HttpOnly; SameSite=Strict"
                    headers.append("Set-Cookie", cookie)
            await send(message)

        refusal = self._refusal(request)
        await (refusal or self._app)(scope, receive, send_guarded)

    def _refusal(self, request: Request) -> Response | None:
        host = request.headers.get("host", "").lower()
        if not self._is_ours(host):
            return PlainTextResponse("This server does not answer to that host name.", 403)
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse("Requests from other sites are refused.", 403)
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        token = request.query_params.get("token", bearer)
        may_read = not token and _same(request.cookies.get(self._cookie, ""), self._reading_key)
        if _same(token, self._token) or (may_read and request.method in ("GET", "HEAD")):
            return None
        return PlainTextResponse("Open the whole address that `orchestra ui` printed, with its token.", 401)

    def _is_ours(self, host: str) -> bool:
        """A stranger's name can be pointed at this machine. The port is free, for tunnels."""
        name, _, port = host.rpartition(":")
        name = (name if port.isdecimal() else host).removeprefix("[").removesuffix("]")
        try:
            return ipaddress.ip_address(name).is_loopback or self._also_host is not None
        except ValueError:
            return name in ("localhost", (self._also_host or "localhost").lower())


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
