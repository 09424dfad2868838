"""What a command costs in each sandbox, against a bare `bash -c` and `docker exec` in the same run.

python benchmarks/sandbox_commands.py IMAGE
"""

import asyncio
import statistics
import subprocess
import sys
import time
from contextlib import AsyncExitStack, closing
from functools import partial

from orchestra_sandbox.backends.daemon import connect
from orchestra_sandbox.launch import KINDS, launch
from orchestra_sandbox.spec import SandboxSpec

ROUNDS = 100
BARE = "bare bash -c"


async def main(image):
    async def bare():
        subprocess.run(["bash", "-c", "true"], check=True, capture_output=True)

    async def docker_exec():
        assert container.exec_run(["bash", "-c", "true"]).exit_code == 0

    async def in_sandbox(sandbox):
        assert (await sandbox.run("true", timeout=60)).exit_code == 0

    async with AsyncExitStack() as stack:
        sandboxes = {
            kind: await stack.enter_async_context(await launch(kind, SandboxSpec(image))) for kind in KINDS
        }
        container = stack.enter_context(closing(connect())).containers.get(sandboxes["docker"].container_id)
        ways = {BARE: bare, "docker exec": docker_exec}
        ways |= {f"{kind} sandbox": partial(in_sandbox, sandbox) for kind, sandbox in sandboxes.items()}
        seconds = {name: [] for name in ways}
        # In turns, so that other load on the machine falls on all alike.
        for _ in range(ROUNDS):
            for name, way in ways.items():
                started = time.perf_counter()
                await way()
                seconds[name].append(time.perf_counter() - started)

    medians = {name: statistics.median(each) for name, each in seconds.items()}
    for name, median in medians.items():
        print(f"{name:20}{median * 1000:8.1f} ms{median / medians[BARE]:8.1f}x")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__))
