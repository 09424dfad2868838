"""Orchestra's own cost, beside mini-swe-agent in Docker and a bare loop, against one scripted model.

python -m benchmarks.overhead IMAGE [--peer VENV] [--only PART ...]

IMAGE needs bash, Git and Python. Without --peer, mini-swe-agent is installed from PyPI into a temporary folder.
"""

import argparse
import json
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from benchmarks.scripted_model import ORCHESTRA, PEER, ScriptedModel
from benchmarks.warm_sandbox import make_history
from orchestra.core.home import OrchestraHome
from orchestra.workspace.snapshots import prune

ROUNDS = 3
PROGRAMS = Path(sys.executable).parent
# Priced and capped, so that every call is reserved and settled.
SETTINGS = {
    "prices": {"openai/scripted": {"input": 1, "output": 1}},
    "max_budget": 10_000,
    "auto_review": False,
    "max_steps": 10_000,
}


@dataclass
class Measured:
    model: ScriptedModel
    first_request: float
    peak_memory: int
    seconds: float
    output: str


class Bench:
    def __init__(self, folder: Path, image: str, peer: Path) -> None:
        self.folder, self.image, self.peer = folder, image, peer
        self.home = OrchestraHome(folder / "home")
        self.home.create()
        self.home.config_file.write_text(json.dumps(SETTINGS))
        self.env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        self.env |= {"ORCHESTRA_HOME": str(self.home), "OPENAI_API_KEY": "unused"}

    def orchestra(self, files: int, steps: int, delay: float = 0) -> Measured:
        project = self.folder / str(files)
        if not project.exists():
            project.mkdir()
            make_history(project, files)
            self.orchestra(files, 1)
        command = [PROGRAMS / "orchestra-run", "--goal", "Work.", "--repo", project / "repo", "--json"]
        command += ["--model", "openai/scripted", "--sandbox", "docker", "--image", self.image, "--no-checks"]
        measured = self._measure([*command, "--setup", "true"], ScriptedModel(ORCHESTRA, steps, delay))
        assert json.loads(measured.output)["branch"], measured.output
        return measured

    def mini(self, steps: int, delay: float = 0) -> Measured:
        """It takes no checkpoints, so the size of the repository is nothing to it."""
        command = [self.peer / "bin/mini", "-y", "--exit-immediately", "-m", "openai/scripted", "-t", "Work."]
        command += [
            "--environment-class",
            "docker",
            "-c",
            "mini.yaml",
            "-c",
            f"environment.image={self.image}",
        ]
        offline = {
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "MSWEA_CONFIGURED": "true",
            "MSWEA_COST_TRACKING": "ignore_errors",
            "MSWEA_GLOBAL_CONFIG_DIR": str(self.folder / "mini"),
        }
        return self._measure(command, ScriptedModel(PEER, steps, delay), **offline)

    def bare(self, steps: int) -> Measured:
        return self._measure(
            [sys.executable, Path(__file__).with_name("bare_loop.py")], ScriptedModel(ORCHESTRA, steps)
        )

    def journal_bytes(self, measured: Measured) -> int:
        with closing(sqlite3.connect(self.home.database)) as database:
            query = "SELECT sum(length(data)) FROM events WHERE run_id = ?"
            return database.execute(query, (json.loads(measured.output)["id"],)).fetchone()[0]

    def _measure(self, command: list, model: ScriptedModel, **env: str) -> Measured:
        with model, tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            env = self.env | env | {"OPENAI_BASE_URL": model.url}
            started = time.perf_counter()
            process = subprocess.Popen(
                command, cwd=self.folder, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=errors
            )
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            seconds = time.perf_counter() - started
            output.seek(0)
            errors.seek(0)
            if process.returncode or len(model.asked) != model.steps + 1:
                sys.exit(f"{command[0]} stopped after {len(model.asked)} requests:\n{errors.read()[-2000:]}")
            return Measured(model, model.asked[0] - started, usage.ru_maxrss * 1024, seconds, output.read())


def report(measure: str, ours: float, theirs: float, target: float, unit: str, scale: float = 1) -> None:
    ratio = ours / theirs
    figures = f"{ours * scale:,.1f} / {theirs * scale:,.1f} {unit}"
    print(
        f"| {measure} | {figures} | {ratio:.2f}x | {target:g}x | {'met' if ratio <= target else 'NOT met'} |"
    )


def steps(bench: Bench) -> None:
    bench.mini(1)
    rounds = [(bench.orchestra(500, 200), bench.mini(200), bench.bare(200)) for _ in range(ROUNDS)]

    def medians(figure) -> list[float]:
        return [statistics.median(map(figure, runs)) for runs in zip(*rounds, strict=True)]

    for measure, figure, target, unit, scale in (
        ("A file-changing step, 500 files", lambda run: run.model.step, 0.1, "ms", 1e3),
        ("Start to first request", lambda run: run.first_request, 0.2, "ms", 1e3),
    ):
        ours, mini, bare = medians(figure)
        report(f"{measure} (bare loop: {bare * scale:,.1f} {unit})", ours, mini, target, unit, scale)
    # A child's peak starts at this process's own, which is above the bare loop's.
    report("Peak memory", *medians(lambda run: run.peak_memory)[:2], 0.5, "MB", 1e-6)
    last, first = (
        medians(lambda run, part=part: statistics.mean(run.model.gaps[part]))[0]
        for part in (slice(-20, None), slice(20))
    )
    report("The last 20 steps against the first 20", last, first, 1.5, "ms", 1e3)
    share = rounds[0][0].model.repeated_share()
    print(
        f"| Input that repeats the previous request | | {share:.0%} | 90% | {'met' if share >= 0.9 else 'NOT met'} |"
    )


def start(bench: Bench) -> None:
    """Compare the time to the first request with a Python that only imports the provider's SDK."""

    def import_sdk() -> float:
        started = time.perf_counter()
        subprocess.run([sys.executable, "-c", "import openai"], env=bench.env, check=True)
        return time.perf_counter() - started

    rounds = [(bench.orchestra(500, 1).first_request, import_sdk()) for _ in range(3 * ROUNDS)]
    ours, floor = map(statistics.median, zip(*rounds, strict=True))
    report("Start to first request, against importing `openai`", ours, floor, 1.5, "ms", 1e3)


def large(bench: Bench) -> None:
    ours, mini = bench.orchestra(50_000, 20, delay=1), bench.mini(20, delay=1)
    report("Added to a 1 s step, 50,000 files", ours.model.step, mini.model.step, 1, "ms", 1e3)


def long(bench: Bench) -> None:
    short, long = bench.orchestra(500, 200), bench.orchestra(500, 2000)
    report(
        "Journal size, 2,000 steps against 200",
        bench.journal_bytes(long),
        bench.journal_bytes(short),
        12,
        "kB",
        1e-3,
    )
    report("Time in steps, 2,000 against 200", sum(long.model.gaps), sum(short.model.gaps), 12, "s")


def commands(bench: Bench) -> None:
    def seconds(*command: object) -> float:
        started = time.perf_counter()
        subprocess.run(command, cwd=bench.folder / "500/repo", env=bench.env, capture_output=True, check=True)
        return time.perf_counter() - started

    bench.orchestra(500, 1)
    ours = PROGRAMS / "orchestra"
    rounds = [
        (seconds(sys.executable, "-c", "import click"), seconds(ours, "--help"), seconds(ours, "list"))
        for _ in range(20)
    ]
    floor, showing_help, listing = map(statistics.median, zip(*rounds, strict=True))
    report("`orchestra --help` against importing click", showing_help, floor, 2, "ms", 1e3)
    report("`orchestra list` against importing click", listing, floor, 4, "ms", 1e3)


PARTS = {part.__name__: part for part in (steps, start, large, long, commands)}


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("image")
    parser.add_argument("--peer", type=Path)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        peer = given.peer or folder / "peer"
        if not given.peer and {"steps", "large"}.intersection(given.only):
            subprocess.run([sys.executable, "-m", "venv", peer], check=True)
            subprocess.run([peer / "bin/pip", "install", "--quiet", "mini-swe-agent"], check=True)
        bench = Bench(folder, given.image, peer)
        print("| Measure | Orchestra / reference | Ratio | Target | |\n|---|---|---|---|---|")
        try:
            for part in given.only:
                PARTS[part](bench)
        finally:
            prune(bench.home, unused_days=0)


if __name__ == "__main__":
    main()
