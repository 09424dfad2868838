"""A real Temporal server on loopback, and workers for it."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import time
from contextlib import asynccontextmanager, contextmanager, suppress

from tests.support.runs import command

PATIENCE = 120


@contextmanager
def temporal_server(program, folder):
    """Yields its address."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address, log = f"127.0.0.1:{port}", folder / "temporal.log"
    start = [program, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
    ask = [program, "workflow", "count", "--address", address]
    with log.open("w") as output, subprocess.Popen(start, stdout=output, stderr=output) as server:
        try:
            deadline = time.monotonic() + PATIENCE
            while subprocess.run(ask, capture_output=True).returncode:
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
            yield address
        finally:
            server.kill()


def configure(home, temporal, **settings):
    home.create()
    home.config_file.write_text(json.dumps({"temporal": temporal, **settings}))
    return home


@asynccontextmanager
async def worker_here(home, slots=2, served=()):
    """In this event loop. Leaving the block stops it as SIGTERM would."""
    from orchestra.runs.fleet import fleet_settings
    from orchestra.workers.worker import serve

    serving = asyncio.create_task(serve(fleet_settings(home), home, slots, served))
    try:
        yield
    finally:
        serving.cancel()
        with suppress(asyncio.CancelledError):
            await serving


class WorkerProcess(subprocess.Popen):
    def __init__(self, home, env, *options):
        self.log = home.root / "worker.log"
        with self.log.open("w") as output:
            variables = os.environ | env | {"ORCHESTRA_HOME": str(home)}
            super().__init__(command("orchestra", "worker", *options), env=variables, stderr=output)

    def __exit__(self, *_):
        self.send_signal(signal.SIGCONT)
        self.terminate()
        try:
            self.wait(30)
        finally:
            self.kill()


async def until(condition):
    """Its first true value. It may be async."""
    async with asyncio.timeout(PATIENCE):
        while True:
            value = condition()
            if value := await value if asyncio.iscoroutine(value) else value:
                return value
            await asyncio.sleep(0.05)
