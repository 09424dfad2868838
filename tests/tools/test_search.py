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
