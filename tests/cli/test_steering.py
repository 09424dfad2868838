import json
import os
import pty
import subprocess
import sys
import threading

import pytest

from tests.support import runs
from tests.support.providers import call
from tests.support.puppet import Puppet
from tests.support.repos import git
from tests.support.runs import CHECK, FINISH, FIX, MODEL, by_agent, command, orchestra, serving

pytestmark = pytest.mark.slow

ON_HOST = ["--sandbox", "host", "--no-auto-setup", "--model", MODEL]
PLAN = call("update_plan", steps=["Use a plus"])


def test_a_piped_goal_is_detached_steered_followed_and_awaited(buggy):
    go_on = threading.Event()

    def script(asked):
        go_on.wait(200)
        return [FIX, FINISH][asked.step]

    with serving(script) as fake:
        started = orchestra(buggy, "run", *ON_HOST, "--detach", stdin="\ufeffFix add\r\n")
        run = started.stdout.strip()
        assert (started.returncode, len(run)) == (0, 10), started.stderr
        assert orchestra(buggy, "wait", "--timeout", "0.1").returncode == 124
        assert "Sent." in orchestra(buggy, "send", run[:5], "Be brief.").stderr
        go_on.set()
        followed = orchestra(buggy, "logs", "-f").stdout
    assert "Be brief." in fake.requests[-1].text
    assert followed.splitlines()[0].endswith(f"Run {run}: Fix add")
    assert followed.splitlines()[-1].endswith("Stopped: succeeded.")

    waited = orchestra(buggy, "wait", run, "--json")
    result = json.loads(waited.stdout)
    assert (waited.returncode, result) == (0, json.loads(orchestra(buggy, "show", "--json").stdout))
    [row] = json.loads(orchestra(buggy, "list", "--json", "--goal", "FIX", "-s", "succeeded").stdout)
    assert (row["id"], row["branch"], row["steps"]) == (run, result["branch"], 3)
    events = orchestra(buggy, "logs", "--json", "--after", "2").stdout.splitlines()
    assert json.loads(events[0])["seq"] == 3
    subprocess.run(["git", "apply"], input=orchestra(buggy, "diff").stdout, text=True, cwd=buggy, check=True)
    assert git(buggy, "diff", result["branch"]) == ""


def test_a_typed_model_parks_when_input_ends_and_each_command_exits_as_the_run_does(buggy):
    def typed(*arguments, stdin=""):
        done = orchestra(buggy, *arguments, stdin=stdin)
        return done.returncode, done.stdout + done.stderr

    code, screen = typed(
        "run", "--goal", "Fix add", "--sandbox", "host", "--model", "manual", "--approve-plan"
    )
    assert (code, "orchestra resume" in screen) == (6, True)
    assert typed("resume", "--detach")[0] == typed("approve")[0] == 2
    code, screen = typed("resume", stdin="Change the sign.\n.\n")
    assert (code, "orchestra approve" in screen) == (6, True)
    code, screen = typed("reject", "-m", "Which sign?", stdin="The minus.\n.\n")
    assert (code, "Which sign?" in screen) == (6, True)
    assert typed("approve", stdin="It is fine as it is.\n.\n")[0] == 0
    code, screen = typed("send", "last", "Sure?", "--max-steps", "3")
    assert (code, "would stop again at once" in screen) == (2, True)
    assert typed("send", "last", "Sure?")[0] == 6
    assert json.loads(orchestra(buggy, "cancel", "last", "--json").stdout)["status"] == "cancelled"
    assert typed("wait")[0] == 130
    assert "Would remove 1 run" in typed("gc", "--older-than", "0", "--dry-run")[1]


def test_on_a_terminal_a_parked_run_prompts(buggy, home):
    home.config_file.write_text("ask_user: true\n")
    ours, theirs = pty.openpty()
    script = [PLAN, PLAN, call("ask_user", question="Really?"), FIX, FINISH]
    with serving(by_agent(lead=script)) as fake:
        arguments = command("orchestra-run", "--goal", "Fix add", *ON_HOST, "--approve-plan")
        with subprocess.Popen(arguments, cwd=buggy, stdin=theirs, stdout=theirs, stderr=theirs) as process:
            os.close(theirs)
            for prompt, reply in (
                (b"Approve?", b"Smaller"),
                (b"Approve?", b"Y"),
                (b"Your answer", b"Really."),
            ):
                read_until(ours, prompt)
                os.write(ours, reply + b"\n")
            read_until(ours, b"follow up")
    os.close(ours)
    assert process.returncode == 0
    for said in ("rejected that plan. Smaller", "approved the plan", "Really."):
        assert said in fake.requests[-1].text


def read_until(terminal, text):
    screen = b""
    while text not in screen:
        screen += os.read(terminal, 65536)


async def test_list_tells_a_verified_change_from_one_that_is_not(buggy):
    with serving([FIX, FINISH, FIX, FINISH]):
        await runs.run(buggy, checks=[CHECK])
        await runs.run(buggy, no_checks=True, checks=None)
    unchecked, checked = orchestra(buggy, "list").stdout.splitlines()[1:]
    assert "succeeded, not verified" in unchecked and "succeeded, verified" in checked
    rows = json.loads(orchestra(buggy, "list", "--json").stdout)
    assert [(row["status"], row["verified"]) for row in rows] == [("succeeded", False), ("succeeded", True)]


async def test_list_imports_no_library_and_obeys_no_escape_code(buggy, tmp_path):
    await Puppet("Done.").run(buggy, goal="Fix\x1b]0;title\x07 add\nnow", read_only=True)
    arguments = [sys.executable, "-X", "importtime", *command("orchestra", "list")]
    done = subprocess.run(arguments, cwd=buggy, capture_output=True, text=True)
    assert done.stdout.splitlines()[1].endswith("Fix add now")
    imported = {line.rpartition(" ")[2] for line in done.stderr.splitlines()}
    assert "sqlite3" in imported
    assert not imported & {"asyncio", "pydantic", "rich", "yaml"}
    assert "project" in orchestra(tmp_path, "list").stdout
