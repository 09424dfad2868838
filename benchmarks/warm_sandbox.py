"""A warm sandbox's first answer against a bare container's start, and what a checkpoint costs in it.

python benchmarks/warm_sandbox.py IMAGE [FILES ...]

The target for the first answer is three times the bare start, at 500 and at 50,000 files.
"""

import asyncio
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager, closing
from pathlib import Path

from orchestra.core.environment import Environment
from orchestra.core.home import OrchestraHome
from orchestra.core.secrets import Redactor
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.repository import Repository
from orchestra.workspace.pool import SandboxWorkspaces
from orchestra.workspace.snapshots import prune
from orchestra_sandbox.backends.daemon import connect

ROUNDS = 5
STEPS = 40


def make_history(folder: Path, files: int) -> CheckpointRepo:
    stream = ["commit refs/heads/main\ncommitter Bench <bench@example.com> 0 +0000\ndata 5\nStart\n"]
    for number in range(files):
        text = f"VALUE = {number}\n" * 40
        stream.append(f"M 100644 inline src/part{number // 50}/file{number}.py\ndata {len(text)}\n{text}")
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", folder / "repo"], check=True)
    subprocess.run(
        ["git", "fast-import", "--quiet"], input="".join(stream).encode(), cwd=folder / "repo", check=True
    )
    repository = Repository.open(folder / "repo", OrchestraHome(folder))
    return CheckpointRepo(repository, OrchestraHome(folder), "bench", repository.resolve())


def bare_start(image: str) -> float:
    with closing(connect()) as client:
        started = time.perf_counter()
        container = client.containers.run(image, ["true"], network_mode="none", detach=True)
        container.wait()
        seconds = time.perf_counter() - started
        container.remove()
    return seconds


@asynccontextmanager
async def workspace_of(history: CheckpointRepo, home: OrchestraHome, image: str):
    environment = Environment(image=image, setup=("touch ~/installed",))
    pool = SandboxWorkspaces(
        history, environment, kind="docker", redactor=Redactor(), note=lambda *_: None, home=home
    )
    try:
        yield pool.open("main", history.base)
    finally:
        await pool.close()


async def first_answer(history: CheckpointRepo, home: OrchestraHome, image: str) -> float:
    started = time.perf_counter()
    async with workspace_of(history, home, image) as workspace:
        assert (await workspace.run("test -f ~/installed", timeout=60)).exit_code == 0
        return time.perf_counter() - started


async def step(workspace, command: str, changes: bool) -> float:
    started = time.perf_counter()
    await workspace.run(command, timeout=60)
    assert bool(await workspace.checkpoint()) == changes
    return time.perf_counter() - started


async def measure(folder: Path, image: str, files: int) -> None:
    history = make_history(folder, files)
    cold = await first_answer(history, OrchestraHome(folder), image)
    pairs = [
        (bare_start(image), await first_answer(history, OrchestraHome(folder), image)) for _ in range(ROUNDS)
    ]
    bare, warm = map(statistics.median, zip(*pairs, strict=True))
    print(f"{files:,} files: cold {cold:.2f} s, warm {warm:.2f} s, bare {bare:.2f} s: {warm / bare:.1f}x")
    async with workspace_of(history, OrchestraHome(folder), image) as workspace:
        for command, changes in (("true", False), ("echo x >> src/part0/file0.py", True)):
            median = statistics.median([await step(workspace, command, changes) for _ in range(STEPS)])
            print(f"  `{command}` and its checkpoint: {median * 1000:.1f} ms")


def main(image: str, *sizes: str) -> None:
    for files in map(int, sizes or (500, 50_000)):
        with tempfile.TemporaryDirectory() as folder:
            try:
                asyncio.run(measure(Path(folder), image, files))
            finally:
                prune(OrchestraHome(Path(folder)), unused_days=0)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])
