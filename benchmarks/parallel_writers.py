"""Four writers side by side against one alone, with a slow model and real sandboxes.

python benchmarks/parallel_writers.py SANDBOX [IMAGE]

Each run is timed whole, from its settings to its branch. The target is 1.3 times the time of one writer.
"""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import orchestra
from orchestra import Agent, Reply, Request, Stop, Team, ToolCall, Usage
from orchestra.core.home import OrchestraHome
from orchestra.workspace.snapshots import prune

ROUNDS = 3
FILES = 500
COMMANDS = 5
SECONDS_A_REPLY = 2.0


class SlowModel:
    """Writes a file with each reply, and then finishes."""

    async def complete(self, request: Request) -> Reply:
        await asyncio.sleep(SECONDS_A_REPLY)
        step = sum(isinstance(each, Reply) for each in request.messages)
        if step == COMMANDS:
            return Reply("Done.", usage=Usage(1, 1))
        writer = request.conversation.rpartition("/")[2].partition("#")[0]
        call = ToolCall(f"call{step}", "shell", {"command": f"echo {step} > {writer}-{step}.txt"})
        return Reply(calls=(call,), stop=Stop.TOOLS, usage=Usage(1, 1))

    async def close(self) -> None:
        """There is nothing to release."""


def git(repo: Path, *arguments: str) -> str:
    identity = ["-c", "user.name=Bench", "-c", "user.email=bench@example.com"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=repo, text=True)


def timed(repo: Path, writers: int, sandbox: str, image: str | None) -> float:
    started = time.perf_counter()
    result = orchestra.run(
        "Write your files",
        repo=repo,
        models={"bench/slow": SlowModel()},
        team=Team(topology="parallel", agents=[Agent(id=f"writer{number}") for number in range(writers)]),
        sandbox=sandbox,
        image=image,
        setup=[],
        checks=[],
    )
    seconds = time.perf_counter() - started
    assert result.status == "succeeded", result.reason
    assert len(git(repo, "diff", "--name-only", result.base, str(result.head)).split()) == writers * COMMANDS
    return seconds


def main(sandbox: str, image: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        home, repo = OrchestraHome(Path(folder, "home")), Path(folder, "repo")
        os.environ["ORCHESTRA_HOME"] = str(home)
        repo.mkdir()
        for number in range(FILES):
            (repo / f"file{number}.txt").write_text(f"{number}\n" * 40)
        for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
            git(repo, *command)
        try:
            timed(repo, 1, sandbox, image)  # Pays for the imports and the image.
            pairs = [[timed(repo, writers, sandbox, image) for writers in (1, 4)] for _ in range(ROUNDS)]
        finally:
            if sandbox == "docker":
                prune(home, unused_days=0)
    one, four = map(statistics.median, zip(*pairs, strict=True))
    print(f"{sandbox}: one writer {one:.1f} s, four {four:.1f} s: {four / one:.2f}x")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
