"""Whole runs for tests: in this process, or through the installed commands."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from orchestra.config.run_request import RunRequest
from orchestra.core.extensions import Extensions
from orchestra.core.home import orchestra_home
from orchestra.journal.ownership import Ownership
from orchestra.journal.store import Store
from orchestra.runs.executor import drive
from orchestra.runs.prepare import create, prepare
from tests.support.providers import FakeProvider, call

MODEL = "anthropic/claude-sonnet-5-5"
BUGGY = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "check.py": "from calc import add\n\nassert add(2, 3) == 5, 'add is wrong'\n",
}
CHECK = "python3 check.py"
FIX = call("edit_file", path="calc.py", old="a - b", new="a + b")
FINISH = call("finish", summary="`add` subtracted; now it adds.", title="Make add add")


def team_file(*agents, **settings):
    """A repository's team. Each agent is an id, or its settings."""
    listed = [{"id": each} if isinstance(each, str) else each for each in agents]
    return {".orchestra/config.yaml": json.dumps({"agents": listed, **settings})}


def by_agent(**scripts):
    """A script that answers each agent from its own list, by how far its conversation has got."""

    def answer(asked):
        script = scripts[speaker(asked)]
        return script(asked) if callable(script) else script[asked.step]

    return answer


def speaker(asked):
    return asked.system.split("`")[1]


@contextmanager
def serving(script, **options):
    """A strict fake provider that this process and its children are pointed at."""
    with FakeProvider(script, **options) as fake:
        with mock.patch.dict(os.environ, fake.env() | {"ORCHESTRA_RETRY_SECONDS": "1"}):
            yield fake
        assert fake.rejections == [], fake.rejections


async def run(repo, goal="Fix add", *, extensions=None, listeners=(), **given):
    """Keywords are fields of the request, or else settings. Returns the run's run_state."""
    fields = {name: given.pop(name) for name in list(given) if name in RunRequest.__annotations__}
    settings = {"sandbox": "host", "model": MODEL, "setup": [], "auto_setup": False, **given}
    extensions = extensions or Extensions()
    request = RunRequest(goal=goal, repo=repo, settings=settings, **fields)
    with create(await prepare(request, extensions, orchestra_home()), orchestra_home()) as ownership:
        return await drive(ownership, orchestra_home(), extensions, listeners=listeners)


async def resume(run_state, *, extensions=None, **settings):
    with Ownership.take(orchestra_home(), run_state.spec.id) as ownership:
        return await drive(ownership, orchestra_home(), extensions or Extensions(), changed_settings=settings)


def events_of(run_state, kind=None):
    with Store(orchestra_home()) as store:
        return [event for event in store.events(run_state.spec.id) if kind in (None, event.kind)]


def command(name, *arguments):
    return [str(Path(sys.executable).with_name(name)), *map(str, arguments)]


def orchestra(repo, *arguments, env=None, stdin=""):
    return subprocess.run(
        command("orchestra", *arguments),
        cwd=repo,
        env=os.environ | (env or {}),
        input=stdin,
        capture_output=True,
        text=True,
    )
