"""A message's advice, followed to the letter, does what the message says."""

import re
import shlex
import subprocess
import sys
import tomllib
from importlib.metadata import PathDistribution

import pytest

from orchestra.cli.summary import next_steps
from orchestra.core.extras import install_command
from orchestra.forges.errors import REMEDIES
from tests.support.docs import ROOT
from tests.support.puppet import NAME, Puppet, finish, use
from tests.support.repos import commit_files, git
from tests.support.runs import MODEL, orchestra, serving

TALKER = [{"id": "lead", "tools": []}]


@pytest.mark.slow
def test_the_flag_that_accounts_add_names_holds_a_run_to_the_accounts_budget(buggy):
    added = orchestra(buggy, "accounts", "add", "work", "--provider", "anthropic", "--daily-budget", "0")
    flag = shlex.split(re.search(r"a run with (.*)\.", added.stdout)[1])
    (buggy / "team.yaml").write_text("agents: [{id: lead, tools: []}]")
    run = ["run", "--goal", "Say hello", "--config", "team.yaml", "--model", MODEL]
    with serving(["Hello."] * 3) as fake:
        assert "--account ID" in orchestra(buggy, *run, "--set", "account_id=work").stderr
        held = orchestra(buggy, *run, *flag)
        assert "daily budget of account `work`" in held.stdout + held.stderr and not fake.requests
        assert orchestra(buggy, *run).returncode == 0 and fake.requests


@pytest.mark.slow
async def test_the_price_that_a_stopped_run_asks_for_lets_it_go_on(buggy, home):
    model = Puppet("Done.")
    home.config_file.write_text("")
    # Each byte of the request is reserved as a token, which at the assumed price is over $10.
    agents = [TALKER[0] | {"instruction": "word " * 140_000, "context_window": 10**6}]
    run, result = await model.run(buggy, agents=agents, prices={})
    assert result.status == "limit_reached" and not model.requests
    assert next(next_steps(await run.run_state()))[0] == f"orchestra resume {run.id}"
    file, setting = re.search(r"to (\S+): `(prices: .*)`", result.reason).groups()
    assert NAME in setting and file == str(home.config_file)
    home.config_file.write_text(setting.replace("DOLLARS", "0"))
    await run.resume()
    result = await run.wait()
    assert (result.status, result.cost_usd) == ("succeeded", 0)


@pytest.mark.slow
async def test_the_command_that_lifts_an_agents_limit_quotes_its_id(buggy):
    agents = [{"id": "the lead", "max_steps": 1}, {"id": "aide"}]
    run, _ = await Puppet(**{"the lead": [use("list_files"), finish("Done.")]}).run(buggy, agents=agents)
    words = shlex.split(next(next_steps(await run.run_state()))[0])
    assert words[3:] == ["--agent", "the lead", "--max-steps", "2"]


@pytest.mark.parametrize(
    ("installer", "marker", "start"),
    [
        ("pip", "", [sys.executable, "-m", "pip", "install"]),
        ("uv", "", ["uv", "pip", "install", "--python", sys.executable]),
        ("pip", "pipx_metadata.json", ["pipx", "inject", "my env"]),
    ],
)
def test_an_extra_is_added_by_whatever_installed_orchestra(installer, marker, start, tmp_path, monkeypatch):
    (prefix := tmp_path / "my env").mkdir()
    (prefix / (marker or "other")).touch()
    (prefix / "INSTALLER").write_text(f"{installer}\n")
    requires = [
        "click",
        "a>=1; extra == 'x'",
        'b[c]; os_name == "posix" and extra == "x"',
        "d; extra == 'xy'",
    ]
    (prefix / "METADATA").write_text("".join(f"Requires-Dist: {each}\n" for each in requires))
    monkeypatch.setattr(sys, "prefix", str(prefix))
    monkeypatch.setattr("importlib.metadata.distribution", lambda name: PathDistribution(prefix))
    assert shlex.split(install_command("x")) == [*start, "a>=1", 'b[c]; os_name == "posix"']


def test_each_extras_command_names_its_packages():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
    for extra in extras.keys() - {"dev"}:
        assert set(extras[extra]) <= set(shlex.split(install_command(extra))), extra


def test_the_command_for_a_private_email_gives_each_commit_the_new_one(buggy):
    base = git(buggy, "rev-parse", "HEAD")
    for name in "ab":
        commit_files(buggy, {name: name})
    git(buggy, "config", "user.name", "Test")
    git(buggy, "config", "user.email", "no-reply@example.com")
    advised = re.search(r"`(git [^`]+)`", REMEDIES["private_email"])[1].replace("BASE", base)
    subprocess.run(advised, shell=True, cwd=buggy, check=True, capture_output=True)
    assert git(buggy, "log", "--format=%ae %ce", f"{base}..").split() == ["no-reply@example.com"] * 4
