"""The one table of run options reaches every front, and only the fronts that each row names."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from orchestra.cli.run import run
from orchestra.cli.run_options import request_from
from orchestra.config.formats.aliases import TOP_LEVEL_SPELLINGS
from orchestra.config.run_options import RUN_OPTIONS, Front, build_request, offered_by, scheduled_fields
from orchestra.config.schema import Team
from orchestra.core.errors import UsageError

# The fronts read the table as they are imported, so the rows are added in a new process.
WITH_TOY_OPTIONS = """
import asyncio, json
from pathlib import Path
from orchestra.config import run_options as table
from orchestra.config.run_options import Front, RunOption

everywhere = Front.RUN | Front.MCP | Front.WEB | Front.TUI
table.RUN_OPTIONS += (
    RunOption("toy_size", int, everywhere, "The toy's size.", resume_help="A new size."),
    RunOption("toy_hidden", bool, Front.RUN, "Only for the command line."),
)

import click
from textual.app import App
from orchestra.cli.control import resume
from orchestra.cli.run import run
from orchestra.cli.run_options import request_from
from orchestra.mcp_server.project import ServedRepository
from orchestra.mcp_server.server import create_server
from orchestra.tui.dialogs import new_run
from orchestra.web.actions import ActionForm, StartForm
from orchestra.web.app_state import fill

async def dialog_fields():
    async with App().run_test() as pilot:
        await pilot.app.push_screen(dialog := new_run(".", [], [], print))
        return [widget.id for widget in dialog.query("Input, Checkbox")]

flags = run.make_context("run", ["--toy-size", "3", "--toy-hidden"]).params
for name in ("goal_file", "detach", "as_json", "version"):
    flags.pop(name, None)
tools = {tool.name: tool for tool in asyncio.run(create_server(ServedRepository(Path())).list_tools())}
print(json.dumps({
    "run": request_from(**flags).settings,
    "resume": resume.make_context("resume", ["--toy-size", "4"]).params,
    "mcp": tools["run_goal"].input_schema["$defs"]["Options"]["properties"],
    "page": fill("new.html", address="/new", repositories=[], given={}),
    "web": StartForm(repo=".", toy_size=" 5 ").options(),
    "web resume": ActionForm(toy_size="6").options(),
    "tui": asyncio.run(dialog_fields()),
}))
"""


@pytest.mark.slow
def test_a_new_row_reaches_the_fronts_that_it_names_and_no_others():
    done = subprocess.run([sys.executable, "-c", WITH_TOY_OPTIONS], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert (seen["run"]["toy_size"], seen["run"]["toy_hidden"]) == ("3", True)
    assert seen["resume"]["toy_size"] == "4"
    assert seen["mcp"]["toy_size"]["description"] == "The toy's size."
    assert 'name="toy_size"' in seen["page"] and "toy_size" in seen["tui"]
    assert (seen["web"], seen["web resume"]) == ({"toy_size": "5"}, {"toy_size": "6"})
    assert [front for front in ("resume", "mcp", "page", "tui") if "toy_hidden" in seen[front]] == []


def test_every_option_is_a_field_of_the_request_or_a_setting():
    settings = {option.name for option in RUN_OPTIONS if option.is_setting}
    # `load_team` applies `account` to the agents itself.
    assert settings - Team.model_fields.keys() == {"account"}


@pytest.mark.parametrize("front", [Front.MCP, Front.WEB])
def test_clients_are_offered_nothing_that_reaches_the_host(front):
    risky = {"trust", "sandbox", "image", "network", "env", "config", "repo", "setup", "allow_local"}
    assert risky <= {option.name for option in offered_by(Front.RUN)}
    assert not risky & {option.name for option in offered_by(front)}


def test_a_schedule_stores_the_released_fields():
    released = (
        "goal base agent workflow settings attempts models read_only no_checks must_pass approve_plan pr"
    )
    assert set(scheduled_fields()) == {*released.split(), "engine"}


def request_of_flags(*arguments):
    values = run.make_context("run", list(arguments)).params
    return request_from(
        **{k: v for k, v in values.items() if k not in ("goal_file", "stack", "detach", "as_json")}
    )


def test_absent_flags_leave_every_setting_to_the_files():
    request = request_of_flags()
    assert set(request.settings.values()) == {None}
    assert request == build_request({}, request.settings)


def test_flags_with_another_spelling_set_their_option():
    request = request_of_flags(
        "--no-auto-review", "--set", "a=b", "--check", "make", "--env", "A=1", "--env", "B"
    )
    given = {name: value for name, value in request.settings.items() if value is not None}
    assert given == {"auto_review": False, "state": {"a": "b"}, "checks": ["make"], "env": ["B"]}
    assert request.env == {"A": "1"}
    with pytest.raises(UsageError, match="takes numbers"):
        request_of_flags("--issue", "0")


def test_keywords_are_sorted_into_fields_and_settings():
    request = build_request(
        {"pr": True, "config": "team.yaml", "max_steps": 3}, {"max_steps": 9, "timeout": 5}
    )
    assert (request.pr, request.config) == (True, Path("team.yaml"))
    assert request.settings == {"max_steps": 3, "timeout": 5}


def test_a_misspelt_keyword_is_refused_and_no_setting_is():
    with pytest.raises(UsageError, match="Did you mean `approve_plan`"):
        build_request({"aprove_plan": True})
    names = {*Team.model_fields, *TOP_LEVEL_SPELLINGS} - {"goal", "env", "models"}
    assert names - build_request(dict.fromkeys(names)).settings.keys() <= {"agent", "workflow", "engine"}
