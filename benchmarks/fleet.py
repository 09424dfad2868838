"""What a run costs a worker and the Git remote, with a real Temporal server and Docker sandboxes.

python -m benchmarks.fleet IMAGE [--runs N] [--steps N] [--slots N]

The model answers at once and the check is `true`, so the figures are the runner's own. It needs `temporal` on PATH.
"""

import argparse
import asyncio
import os
import shutil
import tempfile
import time
from pathlib import Path

import orchestra
from benchmarks.scripted_model import command
from benchmarks.warm_sandbox import make_history
from orchestra.core.home import OrchestraHome
from orchestra.workspace.snapshots import prune
from tests.support.fleet import WorkerProcess, configure, temporal_server
from tests.support.providers import call
from tests.support.repos import git
from tests.support.runs import FINISH, MODEL, serving


def busy_seconds() -> float:
    """Of every core, for every process: Docker's and the sandboxes' work counts too."""
    user, nice, system, *_ = map(int, Path("/proc/stat").read_text().split()[1:5])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK")


def bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


async def finish(runs: int, options: dict) -> float:
    started = time.perf_counter()
    for run in [await orchestra.start("Work.", detach=True, **options) for _ in range(runs)]:
        result = await run.wait()
        assert result.status == "succeeded" and result.branch, result.reason
    return time.perf_counter() - started


async def measure(folder: Path, address: str, given: argparse.Namespace) -> None:
    make_history(folder, 500)
    repo, remote, settings = folder / "repo", folder / "remote.git", {"address": address}
    git(folder, "clone", "--quiet", "--bare", repo, remote)
    git(repo, "remote", "add", "origin", remote)
    git(repo, "fetch", "--quiet", "origin")
    os.environ["ORCHESTRA_HOME"] = str(configure(OrchestraHome(folder / "sender"), settings))
    options = {"repo": repo, "model": MODEL, "image": given.image, "setup": ["true"], "checks": ["true"]}
    with WorkerProcess(
        configure(OrchestraHome(folder / "worker"), settings), {}, "--slots", str(given.slots)
    ) as worker:
        await finish(1, options)  # Pays for the clone and the snapshot.
        busy, stored = busy_seconds(), bytes_in(remote)
        seconds = await finish(given.runs, options)
        busy, stored = busy_seconds() - busy, bytes_in(remote) - stored
        peak = int(Path(f"/proc/{worker.pid}/status").read_text().partition("VmHWM:")[2].split()[0])
    print(f"{given.runs} runs of {given.steps} steps, {given.slots} at once, on {os.cpu_count()} cores")
    print(f"runs a day, at this rate    {given.runs / seconds * 86400:,.0f}")
    print(f"CPU seconds a run, in all   {busy / given.runs:.1f}")
    print(f"the remote grows by, a run  {stored / given.runs / 1e3:,.0f} kB")
    print(f"the worker's peak memory    {peak / 1e3:,.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("image")
    for name, default in (("runs", 24), ("steps", 50), ("slots", 4)):
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()

    def script(asked):
        return call("shell", command=command(asked.step)) if asked.step < given.steps - 1 else FINISH

    with tempfile.TemporaryDirectory() as name, serving(script):
        folder = Path(name)
        try:
            with temporal_server(shutil.which("temporal"), folder) as address:
                asyncio.run(measure(folder, address, given))
        finally:
            prune(folder / "worker", unused_days=0)


if __name__ == "__main__":
    main()
