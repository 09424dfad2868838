"""The web server: its socket, routes and middleware."""

import ipaddress
import secrets
import socket
from contextlib import suppress
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from orchestra.core.errors import UsageError
from orchestra.core.home import OrchestraHome
from orchestra.journal.store import Store
from orchestra.report.html.jinja import STATIC
from orchestra.runs.fleet import fleet_of
from orchestra.tasks.board import Board
from orchestra.web import actions, board, builder, history, run_page, suites, task_page
from orchestra.web.app_state import AppState, FleetWatch
from orchestra.web.failures import HANDLERS
from orchestra.web.guards import Guards

DEFAULT_PORT = 7420
MAX_BODY_BYTES = 2_000_000


class WebServer:
    """The server behind `orchestra ui`."""

    def __init__(
        self, home: OrchestraHome, here: str | None, host: str = "127.0.0.1", port: int | None = 0
    ) -> None:
        """Start listening, so that `address` is usable before `run`. `here` is the current repository."""
        # Report a store that cannot be opened now, rather than on every page.
        Store(home).close()
        fleet = FleetWatch(fleet_of(home), here)
        self._socket = _listen(host, port)
        bound, port = self._socket.getsockname()[:2]
        address, token = ipaddress.ip_address(bound), secrets.token_urlsafe(24)
        self.is_loopback = address.is_loopback
        shown = "localhost" if address.is_unspecified else f"[{bound}]" if address.version == 6 else bound
        self.address = f"http://{shown}:{port}/?token={token}"

        static = Path(__file__).with_name("static")
        pages = (board, task_page, run_page, actions, builder, suites, history)
        routes = [route for module in pages for route in module.ROUTES]
        files = [
            Mount("/shared", StaticFiles(directory=STATIC)),
            Mount("/static", StaticFiles(directory=static)),
        ]
        app = Starlette(routes=[*routes, *files], exception_handlers=HANDLERS, max_body_size=MAX_BODY_BYTES)
        app.state.orchestra = AppState(home, here, lambda: self._uvicorn.should_exit, fleet, Board(home))
        guarded = Guards(app, token, f"orchestra-{port}", also_host=None if self.is_loopback else host)
        self._uvicorn: uvicorn.Server = uvicorn.Server(
            uvicorn.Config(
                guarded,
                log_level="error",
                lifespan="off",
                ws="none",
                proxy_headers=False,
                server_header=False,
            )
        )

    def run(self) -> None:
        """Serve requests until `stop` is called or a signal arrives."""
        with self._socket:
            self._uvicorn.run([self._socket])

    def stop(self) -> None:
        """Ask the server to stop. Any thread may call this."""
        self._uvicorn.should_exit = True


def _listen(host: str, port: int | None) -> socket.socket:
    """Return a listening socket. With no port, use the default one if it is free, or else any."""
    if port is None:
        with suppress(UsageError):
            return _listen(host, DEFAULT_PORT)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listening = socket.create_server((host, port or 0), family=family)
    except (OSError, TypeError) as error:
        raise UsageError(
            f"Cannot listen on {host}, port {port or 0}: {error}. `--port 0` takes any free port."
        ) from error
    # Connections inherit this. Without it, each small reply waits 40 ms for an acknowledgement.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening
