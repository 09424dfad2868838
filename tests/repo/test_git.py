import os
import shutil

import pytest

from orchestra.repo.git import Git, GitError


def dying_once(signal, folder, monkeypatch):
    program = folder / "git"
    real = shutil.which("git")
    program.write_text(f'#!/bin/sh\nmkdir "$0.died" 2>/dev/null && kill -{signal} $$\nexec {real} "$@"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    return Git(folder)


def test_a_command_that_ctrl_c_caught_at_its_start_is_run_again(tmp_path, monkeypatch):
    assert dying_once("INT", tmp_path, monkeypatch)("stripspace", stdin=b"kept \n").text == "kept"


def test_one_that_died_otherwise_is_not(tmp_path, monkeypatch):
    with pytest.raises(GitError):
        dying_once("KILL", tmp_path, monkeypatch)("stripspace")
