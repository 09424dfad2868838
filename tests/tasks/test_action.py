"""The action's own `run:` steps, in Bash. The steps that it borrows from GitHub have stand-ins here."""

import json
import os
import re
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from tests.support.jobs import cli, commented, labelled, push_files, read_outputs
from tests.support.needs import program
from tests.support.providers import call
from tests.support.repos import commit_files, git
from tests.support.runs import FINISH, FIX, serving

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


class Composite:
    def __init__(self, runner, job, **inputs):
        self.runner, self.job, self.failed = runner, job, False
        defaults = {name: declared["default"] for name, declared in ACTION["inputs"].items()}
        self.values = {f"inputs.{name}": value for name, value in (defaults | inputs).items()}
        self.values |= {"inputs.github-token": job.env["GITHUB_TOKEN"], "runner.temp": str(job.temp)}

    def evaluate(self, expression):
        python = re.sub(
            r"\b(?:inputs|steps|runner|github)\.[\w.-]+",
            lambda m: repr(self.values.get(m[0], "")),
            expression,
        )
        functions = {"always": lambda: True, "format": str.format, "contains": str.__contains__}
        return eval(python.replace("&&", "and").replace("||", "or"), functions)

    def fill(self, text):
        return re.sub(r"\$\{\{(.*?)}}", lambda match: self.evaluate(match[1].strip()), text)

    def run(self, kill_when=None, installed=None):
        for step in ACTION["runs"]["steps"]:
            condition = step.get("if", "True")
            if not self.evaluate(condition) or (self.failed and "always()" not in condition):
                continue
            if step.get("id") == "install" and installed:
                (self.job.temp / "orchestra").mkdir()
                (self.job.temp / "orchestra/venv").symlink_to(installed)
            elif "run" in step:
                self.shell(step, kill_when if step["id"] == "run" else None)
            elif "setup-python" in step["uses"]:
                self.values["steps.python.outputs.python-path"] = sys.executable
            elif "upload-artifact" in step["uses"]:
                self.runner.upload(self.job, step["with"]["name"], Path(self.fill(step["with"]["path"])))
        return {name: self.fill(output["value"]) for name, output in ACTION["outputs"].items()}

    def shell(self, step, kill_when):
        outputs = self.job.temp / f"outputs-{step['id']}"
        outputs.touch()
        env = {name: value for name, value in (os.environ | self.job.env).items() if name != "GITHUB_TOKEN"}
        env |= {name: self.fill(value) for name, value in step.get("env", {}).items()}
        env |= {"GITHUB_OUTPUT": str(outputs), "GITHUB_ACTION_PATH": str(ROOT)}
        folder = self.fill(step.get("working-directory", str(self.job.checkout)))
        command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        with subprocess.Popen(command, cwd=folder, env=env) as process:
            while kill_when and process.poll() is None:
                if kill_when():
                    process.send_signal(signal.SIGKILL)
                time.sleep(0.05)
        self.failed |= process.returncode != 0
        self.values[f"steps.{step['id']}.outcome"] = "failure" if process.returncode else "success"
        self.values |= {f"steps.{step['id']}.outputs.{k}": v for k, v in read_outputs(outputs).items()}


def test_the_steps_install_survive_a_kill_and_carry_on_in_the_next_job(hub, runner, issue, tmp_path):
    planted = "raise SystemExit('the checkout was imported')\n"
    push_files(
        hub, tmp_path, "main", {"venv.py": planted, "orchestra.py": planted, "uv.toml": "not settings"}
    )
    issue["title"] = '"; touch pwned; $(touch pwned) add subtracts'
    job = runner.check_out(labelled(hub, issue))
    assert git(job.checkout, "rev-parse", "--is-shallow-repository", "--abbrev-ref", "HEAD") == "true\nHEAD"
    stalled = call("read_file", path="calc.py")

    def pointed_at():
        return bool(hub.comments) and '"record_job":7001' in hub.comments[0]["body"]

    with serving([FIX, stalled, FINISH.after(300), FINISH]) as fake:
        killed = Composite(runner, job, goal="$(touch pwned)")
        killed.run(kill_when=lambda: len(fake.requests) == 3 and pointed_at())
        assert killed.failed and killed.values["steps.collect.outcome"] == "success"
        assert b"a + b" in hub.artifacts[0]["files"]["changes.patch"]
        assert git(job.checkout, "status", "--porcelain") == ""

        later = Composite(runner, runner.check_out(commented(hub, issue, "/orchestra continue")))
        outputs = later.run(installed=job.temp / "orchestra/venv")
    assert (later.failed, len(fake.requests), fake.requests[3].step) == (False, 4, 2)
    assert (outputs["action"], outputs["status"]) == ("follow_up", "succeeded")
    assert (outputs["pr-url"], outputs["branch"]) == (hub.pulls[0]["html_url"], hub.pulls[0]["head"]["ref"])


def test_every_extra_that_a_job_can_use_is_installed_at_its_tested_version():
    script = "".join(step["run"] for step in ACTION["runs"]["steps"] if "install" in step.get("id", ""))
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    # `diagrams` has no wheel for ARM runners.
    wanted = extras.keys() - {"dev", "diagrams", "fleet"}
    assert set(",".join(re.findall(r"PATH}\[(.*)]", script)).split(",")) == wanted
    assert all("/constraints.txt" in line for line in script.splitlines() if " install " in line)


@pytest.mark.parametrize(
    ("event", "action", "fills", "saves_after_a_run"),
    [
        ("push", "ignore", True, False),
        ("schedule", "ignore", True, True),
        ("schedule", "run", False, True),
        ("workflow_dispatch", "run", False, True),
        *((event, "run", False, False) for event in ("issues", "issue_comment", "workflow_run")),
        ("issue_comment", "ignore", False, False),
    ],
)
def test_only_a_job_that_may_write_the_cache_tries_to(event, action, fills, saves_after_a_run):
    steps = {step.get("id"): step for step in ACTION["runs"]["steps"]}
    composite = Composite(None, SimpleNamespace(env={"GITHUB_TOKEN": ""}, temp="temp"))
    composite.values |= {"github.event_name": event, "steps.decide.outputs.action": action}
    assert composite.evaluate(steps["fill"]["if"]) == fills
    assert bool(composite.fill(steps["collect"]["env"]["ORCHESTRA_CI_CACHE"])) == saves_after_a_run


def test_no_script_holds_an_expression():
    scripts = [step["run"] for step in ACTION["runs"]["steps"] if "run" in step]
    assert scripts and not any("${{" in script for script in scripts)


def lint(repo):
    return subprocess.run([program("actionlint"), "-oneline"], cwd=repo, capture_output=True, text=True)


@pytest.mark.parametrize(
    "watched",
    [
        {},
        {
            'Tests: it\'s "all"': 'Tests: it\'s "all"',
            "C/C++ CI": r"C/C\+\+ CI",
            "![a] *? @LABEL": r"\!\[a\] \*\? @LABEL",
        },
    ],
)
def test_the_written_workflow_passes_actionlint(buggy, watched):
    job = "jobs: {a: {runs-on: ubuntu-latest, steps: [{run: 'true'}]}}\n"
    files = {
        f".github/workflows/{n}.yml": f"name: {json.dumps(name)}\non: [push]\n{job}"
        for n, name in enumerate(watched)
    }
    settings = {"model": "openai/gpt-5", "ci": {"label": "bot's job"}}
    commit_files(
        buggy,
        files
        | {"action.yml": (ROOT / "action.yml").read_text(), ".orchestra/config.yaml": json.dumps(settings)},
    )
    ended = cli(buggy, "init", "--github", "--action", "./")
    assert "OPENAI_API_KEY" in ended.out and "create and approve pull requests" in ended.out

    path = buggy / ".github/workflows/orchestra.yml"
    workflow = yaml.safe_load(path.read_text())
    assert workflow[True].get("workflow_run", {}).get("workflows", []) == list(watched.values())
    assert workflow[True]["push"] == {"branches": ["main"]}
    assert workflow["permissions"] == {} and "concurrency" in workflow["jobs"]["orchestra"]
    assert (lint(buggy).stdout, lint(buggy).returncode) == ("", 0)

    path.write_text(path.read_text() + "        with: {no-such-input: x}\n")
    assert "nothing was written" in cli(buggy, "init", "--github").out
    assert "no-such-input" in lint(buggy).stdout


def test_the_manuals_workflows_pass_actionlint(buggy):
    blocks = re.findall(
        r"^```yaml\n(name: .*?)^```", (ROOT / "docs/guides/github-actions.md").read_text(), re.M | re.S
    )
    files = {
        f".github/workflows/{n}.yml": re.sub(r"YOUR_ORG/\S+", "./", block) for n, block in enumerate(blocks)
    }
    commit_files(buggy, files | {"action.yml": (ROOT / "action.yml").read_text()})
    assert (len(blocks), lint(buggy).stdout) == (2, "")
