"""`orchestra list` with 10,000 stored runs against ten, and against `python -c "import click"`.

python benchmarks/list_runs.py

The targets are 1.5 times and 4 times. The commands take turns, and each figure is a median of wall time.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from orchestra.core.events import Event
from orchestra.core.home import OrchestraHome
from orchestra.core.status import Status
from orchestra.journal.store import Store, new_id

ROUNDS = 25
EVENTS = [Event(seq, 0.0, 0.0, "progress", {"text": "x" * 500}) for seq in range(1, 21)]


def fill(home: Path, repository: Path, runs: int) -> None:
    with Store(OrchestraHome(home)) as store:
        for number in range(runs):
            store.create(new_id(), str(repository), f"Mend fault number {number}", EVENTS)
        store.database.execute("UPDATE runs SET status = ?", (Status.SUCCEEDED,))


def seconds(command: list[str], home: Path, repository: Path) -> float:
    started = time.perf_counter()
    environment = os.environ | {"ORCHESTRA_HOME": str(home)}
    subprocess.run(command, cwd=repository, env=environment, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


def main() -> None:
    listing = [str(Path(sys.executable).with_name("orchestra")), "list"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        subprocess.run(["git", "init", "-q", folder], check=True)
        fill(folder / "few", folder, 10)
        fill(folder / "many", folder, 10_000)
        jobs = [([sys.executable, "-c", "import click"], "few"), (listing, "few"), (listing, "many")]
        rounds = [[seconds(command, folder / home, folder) for command, home in jobs] for _ in range(ROUNDS)]
    bare, few, many = map(statistics.median, zip(*rounds, strict=True))
    print(f"import click        {bare * 1000:5.0f} ms")
    print(f"list, 10 runs       {few * 1000:5.0f} ms  {few / bare:.2f}x import click (target 4)")
    print(f"list, 10,000 runs   {many * 1000:5.0f} ms  {many / few:.2f}x ten runs (target 1.5)")


if __name__ == "__main__":
    main()
