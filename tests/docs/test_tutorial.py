"""The tutorial, followed as it is written, ends as it says."""

import re
import shlex
import subprocess
import sys

import pytest

from tests.support.docs import DOCS, blocks
from tests.support.repos import git
from tests.support.runs import orchestra

PAGE = DOCS / "tutorial.md"


@pytest.mark.slow
def test_the_fix_and_the_team_get_the_verdicts_shown(tmp_path, home):
    # The tests' own pytest stands in for the one that setup would download.
    home.config_file.write_text(f"sandbox: host\nsetup: []\nchecks: ['{sys.executable} -m pytest -q']\n")
    *make_files, _commit, fix = blocks(PAGE, "sh")[1].splitlines()
    subprocess.run("\n".join(make_files), shell=True, check=True, cwd=tmp_path)
    shop = tmp_path / "shop"
    git(shop, "add", ".")
    git(shop, "commit", "-m", "Start")
    replies, verdict, team_replies = blocks(PAGE, "text")

    done = orchestra(shop, "run", *shlex.split(fix)[1:], stdin=replies)
    assert done.stdout.strip().startswith(verdict.partition("Checks:")[0]), done.stderr

    (shop / "AGENTS.md").write_text(blocks(PAGE, "markdown")[0])
    text = PAGE.read_text("utf-8")
    done = orchestra(
        shop, "run", *shlex.split(re.search("`orchestra-run (.*?)`", text)[1]), stdin=team_replies
    )
    assert re.search('The verdict is now "(.*?)"', text)[1] in done.stdout, done.stderr
