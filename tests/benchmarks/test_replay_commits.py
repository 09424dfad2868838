import os
import random
import subprocess

import pytest

from benchmarks.replay_commits import CHUNK, Replay, code_commits, main, replies, totals
from orchestra.core.tool import ToolSpec
from orchestra.models.providers.manual_format import ReplyReader
from tests.support.repos import commit_files, git, make_repo


def test_only_commits_that_change_code_are_taken(tmp_path):
    repo = make_repo(tmp_path, {"calc.py": "def add(a, b):\n    return a - b\n"})
    fix = commit_files(repo, {"calc.py": "def add(a, b):\n    return a + b\n"})
    commit_files(repo, {"README.md": "Adds.\n"})
    commit_files(repo, {"calc.py": 'def add(a, b):\n    """Add."""\n    return (a + b)  # Sum.\n'})
    git(repo, "switch", "--quiet", "--create", "side")
    commit_files(repo, {"main.go": "package main\n"})
    git(repo, "switch", "--quiet", "main")
    git(repo, "merge", "--quiet", "--no-ff", "--no-edit", "side")
    merge = git(repo, "rev-parse", "HEAD")
    removal = commit_files(repo, {"calc.py": None})

    assert list(code_commits(repo)) == [removal, merge, fix]


def test_the_first_reply_applies_a_large_binary_patch_exactly(tmp_path):
    repo = make_repo(tmp_path / "project", {"a.txt": "one\r\n"})
    files = {"a.txt": b"one\r\n.\n@finish 'two' \n", "b.bin": random.Random(1).randbytes(2 * CHUNK)}
    commit_files(repo, files)
    patch = subprocess.check_output(["git", "diff-tree", "-p", "--binary", "HEAD^", "HEAD"], cwd=repo)
    git(repo, "checkout", "--quiet", "HEAD^")

    reader = ReplyReader([ToolSpec("shell", "", {})])
    assert any(reader.feed(line) for line in replies(patch).splitlines())
    environment = os.environ | {"HOME": str(tmp_path)}
    for call in reader.reply().calls:
        subprocess.run(call.arguments["command"], shell=True, cwd=repo, env=environment, check=True)

    assert {name: (repo / name).read_bytes() for name in files} == files


def test_a_run_with_an_error_counts_as_neither_passed_nor_failed():
    replays = [
        Replay("a", "", 1, "succeeded", verified=True),
        Replay("b", "", 1, "succeeded", flags=["unchecked"]),
        Replay("c", "", 1, "checks_failed", flags=["tests_weakened"]),
        Replay("d", "", 1, "succeeded", verified=True, error="the run's files differ from the commit's"),
    ]

    assert totals(replays).startswith(
        "Replayed 4: 1 failed, 1 passed with flags, 1 passed with none, 1 errors.\nVerified 1,"
    )


def test_a_commit_that_was_not_taken_cannot_be_redone(tmp_path, capsys):
    repo = make_repo(tmp_path / "project", {"calc.py": "a = 1\n"})
    commit_files(repo, {"calc.py": "a = 2\n"})
    notes = commit_files(repo, {"README.md": "Adds.\n"})

    with pytest.raises(SystemExit):
        main([str(repo), str(tmp_path / "output"), "--only", notes])

    assert "is not among the commits taken" in capsys.readouterr().err
