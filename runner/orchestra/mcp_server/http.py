"""Serves MCP over streamable HTTP on loopback, with a bearer token. The SDK checks Host and Origin."""

import os
import re
import secrets
import socket
from collections.abc import Callable

import uvicorn
from mcp.server import MCPServer
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from orchestra.core.errors import UsageError

TOKEN_VARIABLE = "ORCHESTRA_MCP_TOKEN"
_HOST = "127.0.0.1"


def serve(server: MCPServer[None], port: int, say: Callable[[str], None]) -> None:
    """Print the address and the token with `say`, then serve until interrupted."""
    chosen = os.environ.get(TOKEN_VARIABLE, "").strip()
    if chosen and not re.fullmatch(r"[!-~]{16,}", chosen):
        raise UsageError(f"{TOKEN_VARIABLE} must be 16 or more ASCII characters with no spaces, or unset.")
    token = chosen or secrets.token_urlsafe(32)
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise UsageError(f"Cannot listen on port {port}: {cause}. Choose another with --port.") from None
    with listener:
        say(f"http://{_HOST}:{listener.getsockname()[1]}/mcp")
        say(f"Authorization: Bearer {f'${TOKEN_VARIABLE}' if chosen else token}")
        app = _guarded(server.streamable_http_app(host=_HOST), token)
        config = uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=2)
        uvicorn.Server(config).run([listener])


def _guarded(app: ASGIApp, token: str) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            scheme, _, offered = Headers(scope=scope).get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(offered.encode(), token.encode()):
                text = "Send the token of `orchestra mcp --http` as `Authorization: Bearer TOKEN`."
                await PlainTextResponse(text, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)
                return
        await app(scope, receive, send)

    return guard
