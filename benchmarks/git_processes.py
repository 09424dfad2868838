"""Counts the Git processes that the smallest run starts, on the host and in the sandbox.

python -m benchmarks.git_processes

The run changes one file with one command, in the `host` sandbox, with no setup, checks or reviewer. A script called
`git`, first on PATH, records each call. What Git starts by itself is not counted.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.scripted_model import ORCHESTRA, ScriptedModel

TARGET = 26
_ORCHESTRA_RUN = Path(sys.executable).with_name("orchestra-run")


def make_repository(folder: Path) -> None:
    folder.mkdir()
    (folder / "steps.txt").write_text("0\n")
    for arguments in (
        "init -q -b main",
        "config user.name Bench",
        "config user.email bench@example.com",
        "add .",
        "commit -q --no-gpg-sign -m Start",
    ):
        subprocess.run(["git", *arguments.split()], cwd=folder, check=True)


def install_recorder(folder: Path, log: Path) -> None:
    """Write a `git` into `folder` that appends its arguments to `log`, and then runs the real one."""
    folder.mkdir()
    real = shlex.quote(shutil.which("git"))
    script = folder / "git"
    script.write_text(f'#!/bin/sh\nprintf "%s\\0" "$*" >> {shlex.quote(str(log))}\nexec {real} "$@"\n')
    script.chmod(0o755)


def git_calls(folder: Path) -> list[str]:
    """Make the smallest run in an empty folder, and return the arguments of each Git process."""
    repository, home, log = folder / "repo", folder / "home", folder / "calls"
    make_repository(repository)
    install_recorder(folder / "bin", log)
    home.mkdir()
    (home / "config.yaml").write_text(json.dumps({"auto_review": False}))
    command = [_ORCHESTRA_RUN, "--goal", "Work.", "--model", "openai/scripted", "--json"]
    command += ["--sandbox", "host", "--no-checks"]
    with ScriptedModel(ORCHESTRA, steps=1) as model:
        env = os.environ | {
            "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "ORCHESTRA_HOME": str(home),
            "OPENAI_API_KEY": "unused",
            "OPENAI_BASE_URL": model.url,
        }
        run = subprocess.run(command, cwd=repository, env=env, capture_output=True, text=True)
    if run.returncode or not json.loads(run.stdout)["branch"]:
        raise RuntimeError(f"The run made no branch:\n{run.stderr}")
    return log.read_text().split("\0")[:-1]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        calls = git_calls(Path(folder))
    print(*calls, sep="\n")
    print(f"{len(calls)} Git processes (target: {TARGET} or fewer)")


if __name__ == "__main__":
    main()
