"""CI jobs for tests: each has a new shallow, detached checkout and an empty home, as on a hosted runner."""

import base64
import io
import itertools
import json
import os
import re
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest

from orchestra.cli.main import main
from tests.support.repos import commit_files, git
from tests.support.runs import BUGGY, CHECK, MODEL

TEAM = {"sandbox": "host", "model": MODEL, "setup": [], "checks": [CHECK]}


def project(**settings):
    return BUGGY | {".orchestra/config.yaml": json.dumps(TEAM | settings)}


@dataclass
class Ended:
    code: int
    out: str
    err: str


def cli(folder, *arguments, env=None):
    """The command line in this process, which saves importing an SDK for each command."""
    out, err = io.StringIO(), io.StringIO()
    with (
        chdir(folder),
        mock.patch.dict(os.environ, env or {}),
        mock.patch.object(sys, "argv", ["orchestra", *map(str, arguments)]),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as ending,
    ):
        main()
    return Ended(ending.value.code or 0, out.getvalue(), err.getvalue())


def read_outputs(path):
    return {
        name: value for name, _, value in re.findall(r"^(.+)<<(\w+)\n((?s:.*?))\n\2$", path.read_text(), re.M)
    }


@dataclass
class Job:
    id: int
    checkout: Path
    temp: Path
    env: dict
    ended: Ended | None = None

    @property
    def outputs(self):
        return read_outputs(Path(self.env["GITHUB_OUTPUT"]))

    @property
    def summary(self):
        return Path(self.env["GITHUB_STEP_SUMMARY"]).read_text()


class Runner:
    def __init__(self, host, folder):
        self.host, self._folder, self._ids = host, folder, itertools.count(7001)

    def check_out(self, payload, ref="refs/heads/main"):
        """As actions/checkout does, which also leaves its token in the Git settings."""
        number, host = next(self._ids), self.host
        checkout, temp = self._folder / f"job-{number}" / "checkout", self._folder / f"job-{number}" / "temp"
        for folder in (checkout, temp):
            folder.mkdir(parents=True)
        basic = base64.b64encode(f"x-access-token:{host.token}".encode()).decode()
        git(checkout, "init", "--quiet")
        git(checkout, "remote", "add", "origin", host.clone_url)
        git(checkout, "config", f"http.{host.url}/.extraheader", f"AUTHORIZATION: basic {basic}")
        git(checkout, "fetch", "--quiet", "--no-tags", "--depth=1", "origin", ref)
        git(checkout, "checkout", "--quiet", "--detach", "FETCH_HEAD")
        files = {"GITHUB_EVENT_PATH": json.dumps(payload), "GITHUB_OUTPUT": "", "GITHUB_STEP_SUMMARY": ""}
        for name, text in files.items():
            (temp / name).write_text(text)
        env = {"GITHUB_ACTIONS": "true", "GITHUB_RUN_ID": str(number), "RUNNER_TEMP": str(temp)}
        return Job(number, checkout, temp, host.env() | env | {name: str(temp / name) for name in files})

    def answer(self, payload, *options, ref="refs/heads/main", code=0, keep=True):
        """`orchestra ci`, and then its artifact's upload where the host takes one."""
        job = self.check_out(payload, ref)
        env = job.env | {"ORCHESTRA_HOME": str(job.temp / "home")}
        job.ended = cli(job.checkout, "ci", *options, env=env)
        assert job.ended.code == code, job.ended.out + job.ended.err
        if keep:
            collected = cli(job.checkout, "ci", "--collect", job.temp / "artifact", env=env)
            assert (collected.code, "Warning" in collected.err) == (0, False), collected.err
            self.upload(job, "orchestra", job.temp / "artifact")
        return job

    def upload(self, job, name, folder):
        files = {
            str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()
        }
        if files and hasattr(self.host, "upload_artifact"):
            self.host.upload_artifact(job.id, name, files)


def labelled(hub, issue, sender="maintainer"):
    return hub.event("labeled", sender, issue=issue, label={"name": "orchestra"})


def commented(hub, thread, text, sender="maintainer"):
    issue = thread | ({"pull_request": {"url": thread["html_url"]}} if "head" in thread else {})
    return hub.event("created", sender, issue=issue, comment=hub.comment(thread["number"], text, sender))


def push_files(hub, folder, branch, files, start=None, ref=None):
    """Somebody else's commit, on top of `start` or else the branch."""
    clone = folder / "somebody"
    if not clone.exists():
        git(folder, "clone", "--quiet", hub.bare, clone)
    git(clone, "fetch", "--quiet")
    git(clone, "checkout", "--quiet", "--detach", f"origin/{start or branch}")
    commit = commit_files(clone, files, "Somebody's change")
    git(clone, "push", "--quiet", "origin", f"HEAD:{ref or f'refs/heads/{branch}'}")
    return commit
