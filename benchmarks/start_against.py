"""Compares the start of a plain run with that of an earlier commit of Orchestra.

python -m benchmarks.start_against COMMIT IMAGE

Both versions run in turn on the same 500 files, in a warm Docker sandbox, against an instant scripted model. The
figures are medians. The run has no attachment, browser, preview or engine.
"""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.overhead import Bench, report
from orchestra.workspace.snapshots import prune

ROUNDS = 15
# "No slower", with an allowance for noise.
NOISE = 1.03


def bench_of(commit: str, folder: Path, image: str) -> Bench:
    """Return a bench that runs the source of `commit`, with this environment's libraries."""
    folder.mkdir()
    archive = subprocess.run(["git", "archive", commit], capture_output=True, check=True).stdout
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    bench = Bench(folder, image, peer=folder)
    bench.env["PYTHONPATH"] = f"{folder / 'runner'}:{folder / 'sandbox'}"
    return bench


def main(commit: str, image: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        benches = [
            bench_of(name, Path(folder, side), image) for side, name in (("new", "HEAD"), ("old", commit))
        ]
        try:
            rounds = [[bench.orchestra(500, 1) for bench in benches] for _ in range(ROUNDS)]
        finally:
            for bench in benches:
                prune(bench.home, unused_days=0)
    for measure, figure in (
        ("Start to first request", lambda run: run.first_request),
        (
            "Start to first tool result",
            lambda run: run.first_request + run.model.asked[1] - run.model.asked[0],
        ),
    ):
        new, old = (statistics.median(map(figure, runs)) for runs in zip(*rounds, strict=True))
        report(measure, new, old, NOISE, "ms", 1e3)


if __name__ == "__main__":
    main(*sys.argv[1:])
