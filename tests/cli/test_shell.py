"""`orchestra shell` as a process, on a real pseudo-terminal and through pipes."""

import itertools
import os
import re
import socket
import subprocess
import urllib.request

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import orchestra as api
from orchestra.cli.main import orchestra as command_line
from orchestra.cli.terminal import ScreenModes
from tests.support.docker import base_image
from tests.support.needs import program
from tests.support.puppet import FINISH, FIX, Puppet
from tests.support.repos import git
from tests.support.runs import CHECK, command
from tests.support.terminals import TerminalSession

pytestmark = pytest.mark.slow

PROMPT = r"\(sandbox\) \S+ \$ "
SERVER = """python3 -c 'import http.server as h, socket
class S(h.ThreadingHTTPServer): address_family = socket.{family}
server = S(("{address}", {port}), h.SimpleHTTPRequestHandler)
print("list" + "ening", flush=True)
server.serve_forever()' &"""


def finished(repo, **settings):
    return api.block(Puppet(FIX, FINISH).run(repo, checks=[CHECK], **settings))[1]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


def page(port):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}/calc.py", timeout=60) as response:
        return response.read().decode()


def invoke(*arguments):
    return CliRunner().invoke(command_line, arguments, catch_exceptions=False)


@pytest.mark.parametrize("kind", ["bubblewrap", "docker"])
def test_a_person_works_at_a_real_terminal_and_keeps_an_edit(buggy, kind):
    if kind == "bubblewrap":
        program("bwrap")
    image = {"image": base_image()} if kind == "docker" else {}
    result = finished(buggy, sandbox=kind, env={"COLOUR": "teal"}, **image)
    outer, inner = free_port(), free_port()
    arguments = command("orchestra", "shell", "last", "--keep", "--port", f"{outer}:{inner}")
    with TerminalSession(arguments, buggy) as terminal:
        terminal.expect(f"(?s)its last files.*Check  {CHECK}.*localhost:{outer}.*{PROMPT}")
        assert not terminal.is_as_it_was
        terminal.ask("\x1b[A; echo status=$?", f"(?s){CHECK}.*status=0")
        terminal.ask("echo $COLOUR $TERM é${PAGER-none} $(stty size)", "teal xterm-256color énone 31 107")
        terminal.resize(40, 120)
        terminal.ask("until stty size | grep 40; do sleep 0.02; done", "40 120")

        terminal.ask("python3 -c 'print(6 * 7, flush=True); input()'", "42")
        terminal.type("\x1a")
        terminal.expect(f"(?s)Stopped.*{PROMPT}")
        terminal.ask("kill -9 %1; wait; python3 -c 'print(6 * 8, flush=True); input()'", r"48\r")
        terminal.type("\x03")
        terminal.expect(f"(?s)KeyboardInterrupt.*{PROMPT}")

        # An older Docker gives its containers no ::1.
        on_v6 = kind != "docker" and has_ipv6()
        family, address = ("AF_INET6", "::1") if on_v6 else ("AF_INET", "127.0.0.1")
        terminal.ask(SERVER.format(family=family, address=address, port=inner), "listening")
        assert "a + b" in page(outer)
        terminal.type("echo mine > mine.txt; exit 7\r")
        assert terminal.wait() == 7
        assert terminal.is_as_it_was
    assert "not verified: mine.txt" in terminal.screen
    assert git(buggy, "show", f"{result.branch}:mine.txt") == "mine"


def test_edits_and_the_terminal_outlive_a_dead_sandbox_and_a_closed_terminal(buggy, home):
    result = finished(buggy)
    before, arguments = (
        git(buggy, "rev-parse", result.branch),
        command("orchestra", "shell", "last", "--keep"),
    )
    packs = f"ls {home.checkpoint_repo(result.id)}/objects/pack/*.idx | wc -l"
    with TerminalSession(arguments, buggy) as terminal:
        terminal.expect(PROMPT)
        checkpoint = f"n=$({packs}); echo 1 > one.txt; until [ $({packs}) != $n ]; do sleep 0.05; done"
        terminal.type(checkpoint + r"; printf '\033[?1049h'; sleep 0.2; kill -9 $PPID; exit" + "\r")
        assert terminal.wait() == 1
        assert terminal.is_as_it_was
    assert "\x1b[?1049l" in terminal.screen and "may be incomplete" in terminal.screen
    assert git(buggy, "show", re.search(r"refs/\S+", terminal.screen)[0] + ":one.txt") == "1"
    assert git(buggy, "rev-parse", result.branch) == before

    with TerminalSession(arguments, buggy) as terminal:
        terminal.expect(PROMPT)
        terminal.ask("echo 2 > two.txt; echo $((6 * 7)); sleep 600", "42")
        terminal.hang_up()
        assert terminal.wait() in (129, 130)
    assert git(buggy, "show", f"{result.branch}:two.txt") == "2"


def test_streams_pass_through_and_later_commands_do_not_call_a_kept_commit_verified(buggy, tmp_path):
    git(tmp_path, "init", "-q", "--bare", "remote.git")
    git(buggy, "remote", "add", "origin", tmp_path / "remote.git")
    git(buggy, "push", "-q", "origin", "HEAD")
    result, data = finished(buggy), os.urandom(3_000_000)

    def shell(*arguments, stdin=b""):
        done = subprocess.run(
            command("orchestra", "shell", "last", *arguments), cwd=buggy, input=stdin, capture_output=True
        )
        return done.returncode, done.stdout, done.stderr

    script = r'cat; printf "%s\r\n" "$0" >&2; sleep 600 & exit 3'
    assert shell("--", "sh", "-c", script, "a $b", stdin=data) == (3, data, b"a $b\r\n")
    assert invoke("show", result.id).stdout.startswith("Verified")
    assert shell("--keep", stdin=b"echo '# Mine' >> calc.py; echo done")[:2] == (0, b"done\n")
    shown = invoke("show", result.id).stdout
    assert shown.startswith("Not verified") and "take it, though it is not verified" in shown

    assert f"orchestra publish {result.id} --merge" in invoke("publish", result.id).stderr
    assert "Mine" not in git(tmp_path / "remote.git", "show", f"{result.branch}:calc.py")


@pytest.mark.quick
@pytest.mark.parametrize(
    "flags",
    ["--port 0", "--port 65536", "--port 0.0.0.0:80:80", "--port 80:1 --port 80:2", "--at -1", "--at end"],
)
def test_a_bad_flag_is_refused(flags):
    done = invoke("shell", "last", *flags.split())
    assert done.exit_code == 2 and f"Invalid value for '{flags.split()[0]}'" in done.output


@pytest.mark.quick
@given(st.lists(st.integers(0, 60)))
def test_screen_modes_are_undone_wherever_the_output_is_split(cuts):
    output, modes = b"a\x1b[?1049;1000h\x1b[?25l\x1b[?2004hb\x1b[?1000l\x1b[?2004l\x1b[?999h", ScreenModes()
    edges = [0, *sorted(cuts), 60]
    for start, end in itertools.pairwise(edges):
        modes.follow(output[start:end])
    assert modes.undo() == b"\x1b[?25h\x1b[?1049l\x1b[m"
