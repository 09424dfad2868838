import os
import shutil

from tests.support.providers import call
from tests.support.repos import commit_files, git, write_files
from tests.support.tools import given, results

WITHOUT_PCRE = """#!/bin/sh
for argument; do
    if [ "$argument" = -P ]; then
        echo "fatal: cannot use Perl-compatible regexes when not compiled with USE_LIBPCRE" >&2
        exit 128
    fi
done
exec {git} "$@"
"""


async def test_every_kind_of_file_is_listed_as_it_is_now(buggy):
    odd = {"d/empty": "", "d/blob": b"\0", 'd/a "b" \\é': "", "d/gone": "", "d/kept.log": ""}
    write_files(buggy, odd)
    (buggy / "d/link").symlink_to("nowhere")
    git(buggy, "add", "d")
    commit_files(buggy, {".gitignore": "*.log\n"})
    _, (_, listed, nothing, outside) = await results(
        buggy,
        call("shell", command="rm d/gone; touch d/new d/new.log"),
        call("list_files", path="d"),
        call("list_files", path="*.zig"),
        call("list_files", path="/etc"),
        **given("shell", "list_files"),
    )
    assert listed.split("\n") == sorted({*odd, "d/link", "d/new"} - {"d/gone"})
    assert nothing == "No files in *.zig."
    assert "outside repository" in outside


async def test_a_git_without_pcre_still_searches_and_says_how(buggy, tmp_path, monkeypatch):
    write_files(tmp_path, {"bin/git": WITHOUT_PCRE.format(git=shutil.which("git"))})
    (tmp_path / "bin/git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    _, (found, lookahead, listed) = await results(
        buggy,
        call("search", pattern="(?i)DEF (add|sub)"),
        call("search", pattern="add(?=[(]"),
        call("list_files"),
        **given("search", "list_files"),
    )
    assert found.startswith("calc.py:1:def add(a, b):\n[The Git here was built without PCRE")
    assert "no lookaround" in lookahead
    assert listed == "calc.py\ncheck.py"


async def test_a_wrong_path_is_not_an_empty_result(buggy, tmp_path):
    write_files(tmp_path, {"logs/out.log": "one\ntwo\n"})
    _, answers = await results(
        buggy,
        call("search", pattern="add", path="source"),
        call("list_files", path="source"),
        call("read_file", path="src/Calc.py"),
        call("search", pattern="mul", path="calc.py"),
        call("search", pattern="tw.", path=str(tmp_path / "logs/out.log")),
        call("search", pattern="add("),
        call("write_file", path="$TMPDIR/try.py", content=""),
        call("write_file", path="$id/route.tsx", content=""),
        **given("search", "list_files", "read_file", "write_file"),
    )
    assert answers[:5] == [
        "source: No such file or directory.",
        "source: No such file or directory.",
        "src/Calc.py: No such file or directory. Did you mean calc.py?",
        "No matches in calc.py.",
        "out.log:2:two",
    ]
    assert answers[5].startswith("The pattern is not valid")
    assert "Spell it out" in answers[6] and answers[7].startswith("Created")
