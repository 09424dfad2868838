"""Runs of teams that have some shape."""

from tests.support.providers import call
from tests.support.repos import commit_files, git
from tests.support.runs import BUGGY, by_agent, run, serving, speaker, team_file


def talker(id, **settings):
    """An agent that needs no sandbox."""
    return {"id": id, "tools": [], **settings}


def write(path, content="x\n"):
    return call("write_file", path=path, content=content)


async def play(repo, agents, scripts, settings=None, **given):
    """Commit a team, and run it against each agent's script. Returns the run_state and the fake."""
    commit_files(repo, team_file(*agents, **settings or {}))
    with serving(by_agent(**scripts)) as fake:
        return await run(repo, **{"trust": True, **given}), fake


def asked_of(fake, agent):
    return [asked for asked in fake.requests if speaker(asked) == agent]


def speakers(fake):
    return [speaker(asked) for asked in fake.requests]


def changed(repo, run_state, ref=None):
    """The text of each file that the run's branch, or another ref, changes."""
    ref = ref or run_state.branch
    paths = git(repo, "diff", "--name-only", run_state.spec.base, ref).splitlines() if ref else []
    return {path: git(repo, "show", f"{ref}:{path}") for path in paths}


FIXED = BUGGY["calc.py"].replace("a - b", "a + b").strip()
