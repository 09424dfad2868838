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
from tests.support.boards import store_run
from tests.support.repos import git, make_repo

ROUNDS = 5
STEPS = [ProgressNote("x" * 200)] * 50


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
    for head, branch in map(str.split, listed.splitlines()):
        store_run(OrchestraHome(home), repository, head=head, branch=branch, base=base, more=STEPS)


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
