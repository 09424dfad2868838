import json
import os
import pty
import signal
import subprocess
import threading
from contextlib import suppress

import pytest

from tests.support.docker import base_image
from tests.support.github import FakeGitHub
from tests.support.providers import call, finish, say
from tests.support.repos import commit_files, git
from tests.support.runs import CHECK, FINISH, FIX, MODEL, command, orchestra, run, serving, team_file

pytestmark = pytest.mark.slow

ON_HOST = ["--sandbox", "host", "--no-auto-setup", "--model", MODEL]


@pytest.fixture
def hub(buggy, tmp_path, monkeypatch):
    with FakeGitHub(tmp_path / "hub") as hub:
        hub.adopt(buggy)
        for name, value in hub.env().items():
            monkeypatch.setenv(name, value)
        yield hub


@pytest.mark.parametrize(
    ("model", "api"),
    [
        (MODEL, "anthropic"),
        ("openai", "responses"),
        ("openai", "chat"),
        ("gemini/gemini-3.8-flash", "gemini"),
    ],
)
def test_a_goal_becomes_a_pull_request_in_docker_through_each_sdk(buggy, hub, tmp_path, model, api):
    config = tmp_path / "team.yaml"
    config.write_text(f"model: gpt-6.1-terra\napi: {api}\n" if model == "openai" else f"model: {model}\n")
    flags = ["--config", config, "--sandbox", "docker", "--image", base_image(), "--check", CHECK]
    with serving([call("shell", command=f"id -u; env; {CHECK}"), FIX, FINISH]) as fake:
        arguments = command("orchestra-run", "--goal", "Fix add", *flags, "--pr", "--json")
        done = subprocess.run(arguments, cwd=buggy, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert {asked.api for asked in fake.requests} == {api}
    seen = fake.requests[1].last.text
    assert not seen.startswith("0\n")
    assert "add is wrong" in seen
    assert "API_KEY" not in seen
    assert "GITHUB_TOKEN" not in seen
    result, [pull] = json.loads(done.stdout), hub.pulls
    assert (pull["title"], pull["draft"], pull["html_url"]) == ("Make add add", False, result["pr_url"])
    assert f"| {CHECK} | failed | passed |" in pull["body"]
    assert "a + b" in git(hub.bare, "show", f"{result['branch']}:calc.py")


@pytest.mark.quick
@pytest.mark.parametrize(("checks", "status"), [(["false"], "checks_failed"), ([], "succeeded")])
async def test_the_pull_request_is_a_draft_unless_the_checks_pass(buggy, hub, checks, status):
    with serving([FIX, FINISH]):
        run_state = await run(buggy, pr=True, checks=checks, max_repairs=0)
    assert (run_state.status, hub.pulls[0]["draft"]) == (status, True)


async def test_a_pull_request_with_nothing_in_it_is_not_a_success(buggy, hub):
    with serving([finish("Nothing to do.")]):
        run_state = await run(buggy, pr=True)
    assert (run_state.status.exit_code, hub.pulls) == (5, [])


@pytest.mark.parametrize(
    ("place", "arguments", "env", "expected"),
    [
        ("project", ["--sandbox", "host", "--model", MODEL], {"ANTHROPIC_API_KEY": ""}, "ANTHROPIC_API_KEY"),
        ("project", ["--sandbox", "docker"], {"DOCKER_HOST": "unix://{tmp}/none.sock"}, "Docker"),
        ("project", [*ON_HOST, "--pr"], {}, "no remote `origin`"),
        ("project", [*ON_HOST, "--max-steps", "many"], {}, "max"),
        ("project", [*ON_HOST, "--base", "mian"], {}, "`main`?"),
        ("project", [*ON_HOST, "--env", "UNSET_HERE"], {}, "UNSET_HERE"),
        ("empty", ON_HOST, {}, "no commits"),
        (".", ON_HOST, {}, "not in a Git repository"),
    ],
)
def test_what_is_missing_stops_the_run_with_one_sentence(buggy, tmp_path, place, arguments, env, expected):
    git(tmp_path, "init", "--quiet", "empty")
    env = {name: value.format(tmp=tmp_path) for name, value in env.items()}
    with serving([]) as fake:
        done = orchestra(tmp_path / place, "run", "--goal", "Fix add", *arguments, env=env)
    assert (done.returncode, done.stdout, fake.requests) == (2, "", [])
    assert expected in done.stderr
    assert len(done.stderr.splitlines()) == 1


def test_ctrl_c_stops_cleanly_and_keeps_the_work(buggy):
    stalled = threading.Event()

    def script(asked):
        if asked.step == 0:
            return FIX
        stalled.set()
        return FINISH.after(600)

    with serving(script):
        arguments = command("orchestra-run", "--goal", "Fix add", *ON_HOST, "--json")
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(arguments, cwd=buggy, text=True, start_new_session=True, **pipes) as process:
            assert stalled.wait(200)
            os.killpg(process.pid, signal.SIGINT)
            stdout, stderr = process.communicate()
    result = json.loads(stdout)
    assert (process.returncode, result["status"]) == (130, "cancelled")
    assert "Traceback" not in stderr
    assert "a + b" in git(buggy, "show", f"{result['branch']}:calc.py")


def test_a_terminal_gets_live_progress_and_none_of_a_models_escape_codes(buggy):
    ours, theirs = pty.openpty()
    with serving([say("\x1b]0;owned\x07[bold]Look[/]") + FIX, FINISH.after(0.5)]):
        arguments = command("orchestra-run", "--goal", "Fix add", *ON_HOST)
        with subprocess.Popen(
            arguments, cwd=buggy, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}
        ):
            os.close(theirs)
            screen = b""
            with suppress(OSError):
                while chunk := os.read(ours, 65536):
                    screen += chunk
    os.close(ours)
    for expected in (b"lead: thinking", b"1 step, ", b"lead: edit_file calc.py", b"[bold]Look[/]", b"Next:"):
        assert expected in screen
    assert b"\x1b]0;" not in screen


def test_a_goal_file_may_have_a_byte_order_mark_and_crlf(buggy, tmp_path):
    commit_files(buggy, team_file({"id": "lead", "tools": []}))
    (tmp_path / "goal.md").write_bytes("\ufeff\r\nFix add\r\nplease\r\n".encode())
    done = orchestra(buggy, "run", "--goal-file", tmp_path / "goal.md", "--model", "manual", "--json")
    assert json.loads(done.stdout)["goal"] == "Fix add\nplease"


def test_a_goal_without_its_flag_is_pointed_to_the_flag(buggy):
    done = orchestra(buggy, "run", "Fix add")
    assert (done.returncode, "--goal" in done.stderr.splitlines()[-1]) == (2, True)
