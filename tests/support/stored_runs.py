"""Runs as a released version stored them: the scripts that they follow, and how they are saved and loaded.

To store a new release's runs, run this with that release's code, and never edit what it writes:

    python -m tests.support.stored_runs tests/journal/releases/RELEASE
"""

import asyncio
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import orchestra
from orchestra.core.home import OrchestraHome
from tests.support.puppet import FINISH, FIX, PLAN, Puppet, use
from tests.support.repos import git, make_repo

# The store holds this path, and `load` replaces it.
MADE_IN = Path("/tmp/stored-runs")
FILES = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "test_calc.py": "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n",
    "check.sh": "grep -q 'a + b' calc.py || { echo 'add is wrong'; exit 1; }\n",
}


def append(word, path="log.txt"):
    """A call that would show if it were made twice."""
    return use("shell", command=f"echo {word} >> {path}")


@dataclass(frozen=True)
class Scenario:
    """A run that stops with `status` after `steps`. Carried on, it fixes `add` and logs each word once."""

    status: str
    steps: int
    scripts: dict
    settings: dict = field(default_factory=dict)

    def model(self):
        return Puppet(**self.scripts)


PLAIN = {"lead": [append("one"), FIX, append("two"), FINISH]}
SCENARIOS = {
    "finished": Scenario("succeeded", 4, PLAIN),
    "stopped": Scenario("limit_reached", 2, PLAIN, {"max_steps": 2}),
    "killed": Scenario("interrupted", 2, PLAIN),
    "parked for a plan": Scenario("waiting", 1, {"lead": [PLAN, *PLAIN["lead"]]}, {"approve_plan": True}),
    "parked for an answer": Scenario(
        "waiting",
        2,
        {"lead": [append("one"), use("ask_user", question="Which sign?"), FIX, append("two"), FINISH]},
        {"ask_user": True},
    ),
    "team": Scenario(
        "limit_reached",
        3,
        {
            "lead": [append("one"), use("delegate", agent="coder", task="Fix it"), FINISH],
            "coder": [append("two"), FIX, "Fixed."],
        },
        {"agents": [{"id": "lead"}, {"id": "coder"}], "max_steps": 3},
    ),
    "parallel team": Scenario(
        "succeeded",
        5,
        {"coder": [FIX, "Fixed."], "writer": [append("one"), append("two"), "Written."]},
        {"agents": [{"id": "coder"}, {"id": "writer"}], "topology": "parallel"},
    ),
    "in a repair": Scenario(
        "limit_reached",
        3,
        {"lead": [append("one"), FINISH, append("two"), FIX, FINISH]},
        {"max_steps": 3, "checks": ["python3 -m pytest -q --tb=no"]},
    ),
    "repaired": Scenario("succeeded", 5, {"lead": [append("one"), FINISH, append("two"), FIX, FINISH]}),
}


def path_with_pytest():
    """A PATH on which `python3` has pytest."""
    return os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])


def load(release, home, repo):
    """Puts the release's runs into an empty store, and their repository at `repo`."""
    repo.mkdir()
    git(repo, "init", "--quiet", "--initial-branch=main")
    git(repo, "fetch", "--quiet", "--update-head-ok", release / "project.bundle", "refs/*:refs/*")
    git(repo, "reset", "--quiet", "--hard")
    script = (release / "store.sql").read_text().replace(str(MADE_IN / "project"), str(repo))
    with closing(sqlite3.connect(home.database)) as connection:
        connection.executescript(script)


def load_checkpoints(release, home, repo, run_id):
    folder = home.checkpoint_repo(run_id)
    git(home.root, "init", "--quiet", "--bare", "--template=", folder)
    (folder / "objects/info/alternates").write_text(f"{repo}/.git/objects\n")
    pack = (release / f"{run_id}.pack").read_bytes()
    subprocess.run(
        ["git", "-C", folder, "index-pack", "--stdin"], input=pack, check=True, capture_output=True
    )


def _make(name, repo):
    scenario = SCENARIOS[name]
    model = scenario.model()
    if scenario.status == "interrupted":
        model.scripts["lead"] = [*PLAIN["lead"][: scenario.steps], _die]
    if (child := os.fork()) == 0:
        asyncio.run(model.run(repo, goal=name, **{"checks": ["sh check.sh"], **scenario.settings}))
        os._exit(0)
    os.waitpid(child, 0)


async def _die(request):
    """Kills the run once its last tool call is in the journal."""
    run = await orchestra.find(repo=MADE_IN / "project")
    while sum(event.kind == "tool" for event in await run.events()) < SCENARIOS["killed"].steps:
        await asyncio.sleep(0.02)
    os.kill(os.getpid(), signal.SIGKILL)


async def _save(release, home, repo):
    for row in await orchestra.list_runs():
        assert (row.status, row.steps) == (SCENARIOS[row.goal].status, SCENARIOS[row.goal].steps), row
        command = ["git", "-C", home.checkpoint_repo(row.id)]
        (repo / ".git/objects").rename(repo / ".git/hidden")
        listing = ["cat-file", "--batch-all-objects", "--batch-check=%(objectname)"]
        own = subprocess.run([*command, *listing], check=True, capture_output=True).stdout
        (repo / ".git/hidden").rename(repo / ".git/objects")
        pack = subprocess.check_output([*command, "pack-objects", "-q", "--stdout"], input=own)
        (release / f"{row.id}.pack").write_bytes(pack)
        if row.goal == "team":
            await (await orchestra.find(row.id)).push(to_file=release / "record.bundle")
    git(repo, "bundle", "create", "--quiet", release / "project.bundle", "--all")
    with closing(sqlite3.connect(home.database)) as connection:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        lines = [*connection.iterdump(), f"PRAGMA user_version = {version};", "PRAGMA journal_mode = WAL;"]
    (release / "store.sql").write_text("\n".join(lines) + "\n")


def main(release):
    release.mkdir(parents=True)
    MADE_IN.mkdir()
    home = OrchestraHome(MADE_IN / "home")
    path = path_with_pytest()
    os.environ.clear()
    os.environ.update(PATH=path, ORCHESTRA_HOME=str(home), GIT_CONFIG_GLOBAL=os.devnull)
    try:
        repo = make_repo(MADE_IN / "project", FILES)
        for name in SCENARIOS:
            _make(name, repo)
        asyncio.run(_save(release, home, repo))
    finally:
        shutil.rmtree(MADE_IN)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
