"""Each test edits an honest record, as anyone who can push to the remote could."""

import asyncio
import copy
import json
import os
import random
import subprocess
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest

import orchestra
from orchestra import UsageError
from orchestra.cli.summary import print_outcome
from orchestra.records.format import REFS
from orchestra.records.receive import receive
from orchestra.repo.repository import Repository
from tests.support.machines import Machine
from tests.support.puppet import FINISH, FIX, PLAN, Puppet
from tests.support.repos import git, make_repo
from tests.support.runs import BUGGY, CHECK

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("hostile-records")]


@dataclass
class Forgery:
    repo: Path
    id: str
    honest: str
    events: list

    @property
    def spec(self):
        return self.events[0]["data"]

    def first(self, kind):
        return next(each for each in self.events if each["kind"] == kind)

    def plumb(self, *arguments, stdin):
        done = subprocess.run(
            ["git", "-C", self.repo, *arguments], input=stdin, capture_output=True, text=True
        )
        return done.stdout.strip()

    def tree(self, files):
        def entry(name, content):
            if isinstance(content, dict):
                return f"040000 tree {self.tree(content)}\t{name}\n"
            return f"100644 blob {self.plumb('hash-object', '-w', '--stdin', stdin=content)}\t{name}\n"

        return self.plumb("mktree", stdin="".join(entry(*each) for each in files.items()))

    def publish(self, header=None, files=None):
        header = {"format": 1, "id": self.id, "events": len(self.events), **(header or {})}
        honest = {
            "record.json": json.dumps(header | {"time": self.events[-1].get("time")}),
            "inbox.jsonl": "",
            "events": {"0000001.jsonl": "".join(json.dumps(each) + "\n" for each in self.events)},
        }
        commit = git(
            self.repo, "commit-tree", self.tree(honest | (files or {})), "-p", self.honest, "-m", "x"
        )
        git(self.repo, "update-ref", REFS + self.id, commit)
        return commit


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    async def run():
        run, _ = await Puppet(PLAN, FIX, FINISH).run(repo, checks=[CHECK])
        return run.id

    repo = make_repo(tmp_path_factory.mktemp("original"), BUGGY)
    variables = {"ORCHESTRA_HOME": str(tmp_path_factory.mktemp("home")), "GIT_CONFIG_GLOBAL": os.devnull}
    with mock.patch.dict(os.environ, variables):
        id = asyncio.run(run())
    events = map(json.loads, git(repo, "show", f"{REFS}{id}:events/0000001.jsonl").splitlines())
    return Forgery(repo, id, git(repo, "rev-parse", REFS + id), list(events))


@pytest.fixture
def forgery(original):
    return copy.deepcopy(original)


@pytest.fixture
def victim(original, tmp_path):
    machine = Machine.cloning(original.repo, tmp_path / "victim")
    machine.use()
    return machine


def nested(depth):
    return [nested(depth - 1)] if depth else 0


KEPT = {"ref": "refs/heads/main", "reason": "", "unfinished": False}
EDITS = {
    "not a branch's name": lambda f: f.spec.update(branch="--upload-pack=x"),
    "another branch": lambda f: f.first("landed")["data"].update(branch="main"),
    "of another run": lambda f: f.spec.update(id="../../../x"),
    "outside the repository": lambda f: f.spec.update(subfolder="a/../../b"),
    "not a package's name": lambda f: f.spec["environment"].update(packages=["x; id"]),
    "full id": lambda f: f.first("tool").update(checkpoint="--output=x"),
    "not among its ancestors": lambda f: f.first("tool").update(checkpoint="1" * 40),
    "cost is impossible": lambda f: f.first("model")["data"]["reply"].update(cost_usd=-100.0),
    "NaN is not a number": lambda f: f.first("model")["data"]["reply"].update(cost_usd=float("nan")),
    "used twice": lambda f: f.first("tool").update(key=f.first("model")["key"]),
    "nested more than": lambda f: f.first("plan")["data"].update(more=nested(200)),
    "in order": lambda f: f.events.pop(3),
    "not one of the run's": lambda f: f.first("landed").update(
        kind="kept", data=KEPT | {"commit": f.spec["base"]}
    ),
}
ENTRIES = {
    "Upgrade it": ({"format": 2}, {}),
    "more than 200,000 events": ({"events": 10**12}, {}),
    "is named": ({"id": "0123456789"}, {}),
    "lacks record.json": ({}, {"events": {"other.jsonl": ""}}),
    "a message is malformed": ({}, {"inbox.jsonl": "[1]\n"}),
    "too large": ({}, {"record.json": " " * 2**19}),
    "hasDotgit": ({}, {".git": {"config": ""}}),
}


async def test_a_forged_record_is_refused_and_leaves_nothing(original, victim):
    refs = git(victim.repo, "for-each-ref")
    for cause in (*EDITS, *ENTRIES):
        forgery = copy.deepcopy(original)
        EDITS.get(cause, id)(forgery)
        forgery.publish(*ENTRIES.get(cause, ()))
        with pytest.raises(UsageError, match=cause):
            await victim.fetch(forgery)
    assert (await orchestra.list_runs(), git(victim.repo, "for-each-ref")) == ([], refs)

    original.publish()
    git(original.repo, "update-ref", f"{REFS}{'0' * 10}", "main")
    fetched = await orchestra.fetch(repo=victim.repo)
    assert [each.outcome for each in fetched] == ["refused", "new"]


def test_objects_are_checked_however_they_arrived(forgery, victim):
    commit = forgery.publish(files={".git": {"config": ""}})
    git(victim.repo, "fetch", "--quiet", "origin", REFS + forgery.id)
    with pytest.raises(UsageError, match="hasDotgit"):
        receive(
            Repository.open(victim.repo, victim.home),
            commit,
            forgery.id,
            victim.home,
            trusted=False,
            force=False,
        )


async def test_a_record_chooses_no_place_on_this_machine(forgery, victim, tmp_path):
    forgery.spec.update(artifacts=str(tmp_path / "elsewhere"), repository=str(forgery.repo), branch="release")
    forgery.first("landed")["data"].update(branch="release")
    forgery.first("plan").update(kind="artifact", data={"agent": "", "name": "../../../../x", "content": ""})
    forgery.publish()
    fetched = await victim.fetch(forgery)
    assert any('`branch: "release"`' in each for each in fetched.untrusted)
    assert git(victim.repo, "status", "--short", "--branch").splitlines() == ["## main...origin/main"]
    assert (git(victim.repo, "branch", "--list", "release"), (tmp_path / "elsewhere").exists()) == ("", False)
    assert (victim.repo / ".orchestra/runs" / forgery.id / "report.md").exists()


async def test_nothing_of_a_record_runs_on_the_host_until_it_is_trusted(forgery, victim, tmp_path):
    """Its team names a harmless sandbox, and its spec, which is what counts, the host."""
    forgery.spec["team"]["sandbox"] = "docker"
    forgery.spec["environment"]["setup"] = [f"touch {tmp_path}/ran"]
    del forgery.events[forgery.first("verified")["seq"] - 1 :]
    forgery.publish()
    run = await victim.take(forgery, Puppet(), trust=False)
    for attempt in (run.resume, run.replay, lambda: run.fork(1), lambda: run.send("Go on")):
        with pytest.raises(UsageError, match='sandbox: "host"'):
            await attempt()
    assert ((await run.cancel()).branch, (tmp_path / "ran").exists()) == (None, False)
    assert (await run.replay(trust=True)).same
    assert (tmp_path / "ran").exists()


async def test_trust_does_not_cover_settings_that_a_later_fetch_brings(forgery, victim):
    forgery.publish()
    assert (await victim.fetch(forgery, trust=True)).untrusted == ()
    later = {"seq": len(forgery.events) + 1, "data": {"settings": {"env": {"HOME": None}}}}
    forgery.events.append(forgery.first("run_started") | later)
    forgery.publish()
    assert ["env.HOME" in each for each in (await victim.fetch(forgery)).untrusted] == [True]


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


async def test_any_value_anywhere_is_either_refused_or_harmless(original, victim):
    dice = random.Random(5)
    for _ in range(25):
        forgery = copy.deepcopy(original)
        holder, key = dice.choice(list(places(dice.choice(forgery.events))))
        holder[key] = dice.choice([None, -1, 2**70, 1e300, "", "\0", "\ud800", "../x", [], [[]], {}, True])
        forgery.publish()
        try:
            await victim.fetch(forgery, force=True)
        except UsageError as refusal:
            assert "cannot be accepted" in str(refusal)
        else:
            print_outcome(await (await orchestra.find(forgery.id)).run_state(), as_json=False)
