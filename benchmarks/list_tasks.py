"""`orchestra tasks` with 10,000 stored runs against ten. Each run is a task of its own, with a branch and 50 steps.

python -m benchmarks.list_tasks

The first listing, which fills the cache, is shown apart. The other figures are medians of processor time.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from orchestra.core.home import OrchestraHome
from orchestra.core.notes import ProgressNote
from orchestra.journal.database import transaction
from orchestra.journal.store import Store, new_id
from tests.support.boards import store_run
from tests.support.repos import git, make_repo

ROUNDS = 3
STEPS = [ProgressNote("x" * 200)] * 50
COPY_RUN = """INSERT INTO runs (id, repository, goal, status, created, updated, branch)
SELECT :id, repository, goal, status, created, updated, :branch FROM runs WHERE id = :model"""
COPY_EVENTS = """INSERT INTO events (run_id, seq, time, elapsed, kind, path, data)
SELECT :id, seq, time, elapsed, kind, path, replace(replace(data, :old_head, :head), :old_branch, :branch)
FROM events WHERE run_id = :model"""


def fill(home: Path, repository: Path, runs: int) -> None:
    base = git(repository, "rev-parse", "HEAD")
    commits = (
        f"commit refs/heads/orchestra/{runs}-{number}\ncommitter A <a@example.com> 0 +0000\ndata 0\nfrom {base}\n"
        f"M 644 inline {number}\ndata 0\n\n"
        for number in range(runs)
    )
    subprocess.run(
        ["git", "-C", repository, "fast-import", "--quiet"], input="".join(commits).encode(), check=True
    )
    listed = git(
        repository, "for-each-ref", "--format=%(objectname) %(refname:lstrip=2)", "refs/heads/orchestra"
    )
    first, *others = map(str.split, listed.splitlines())
    model = store_run(OrchestraHome(home), repository, head=first[0], branch=first[1], base=base, more=STEPS)
    # Copying that run in SQL is much quicker than storing each.
    with Store(OrchestraHome(home)) as store, transaction(store.database):
        for head, branch in others:
            values = {"id": new_id(), "model": model, "head": head, "branch": branch}
            store.database.execute(COPY_RUN, values)
            store.database.execute(COPY_EVENTS, values | {"old_head": first[0], "old_branch": first[1]})


def seconds(home: Path, repository: Path) -> float:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    command, before = [str(Path(sys.executable).with_name("orchestra")), "tasks"], used()
    environment = os.environ | {"ORCHESTRA_HOME": str(home)}
    subprocess.run(command, cwd=repository, env=environment, capture_output=True, check=True)
    return used() - before


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        places = []
        for runs in (10, 10_000):
            folder = Path(name, str(runs)).resolve()
            places.append((folder / "home", make_repo(folder / "project", {"README.md": "Sums.\n"})))
            fill(*places[-1], runs)
            git(places[-1][1], "pack-refs", "--all")
        first = [seconds(*place) for place in places][-1]
        rounds = [[seconds(*place) for place in places] for _ in range(ROUNDS)]
    few, many = map(statistics.median, zip(*rounds, strict=True))
    print(f"tasks, 10 runs                {few * 1000:5.0f} ms")
    print(f"tasks, 10,000 runs            {many * 1000:5.0f} ms  {many / few:.1f}x ten runs")
    print(f"tasks, 10,000 runs, no cache  {first * 1000:5.0f} ms  {first / few:.1f}x ten runs")


if __name__ == "__main__":
    main()
