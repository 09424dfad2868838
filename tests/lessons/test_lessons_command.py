import json

import pytest
from click.testing import CliRunner

from orchestra.cli.lessons import lessons
from orchestra.config.formats.agents_md import read_agents_md
from orchestra.config.located import Findings, Location
from orchestra.core.errors import UsageError
from orchestra.lessons.agents_md import append_lesson
from orchestra.lessons.lesson import Lesson
from tests.support.repos import commit_files, git

LESSON = Lesson("0123abcd", "Use Decimal.", ("calc.py",), "maintainer")
ITEM = b"- `calc.py`: Use Decimal."


def invoke(*arguments):
    result = CliRunner().invoke(lessons, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


@pytest.mark.slow
def test_lessons_are_added_listed_moved_and_removed_and_pushed_only_when_asked(repo, theirs, monkeypatch):
    monkeypatch.chdir(repo / "src")
    first = invoke("add", "Log, don't print.", "app.py", "--json")
    second = invoke("add", "Use Decimal.", repo / "calc.py", "--json")
    assert (first["files"], second["files"]) == (["src/app.py"], ["calc.py"])
    assert git(repo, "ls-remote", "origin", "refs/orchestra/*") == ""
    invoke("push")
    elsewhere = ("list", "--repo", theirs.repository.root, "--fetch", "--json")
    assert invoke(*elsewhere) == [first | {"lapsed": False}, second | {"lapsed": False}]

    head = commit_files(repo, {"calc.py": None})
    assert f"{second['id']}  (lapsed) Use Decimal." in invoke()
    invoke("move", first["id"][:6])
    assert (repo / "AGENTS.md").read_text() == "## Lessons\n\n- `src/app.py`: Log, don't print.\n"
    assert (git(repo, "status", "--short"), git(repo, "rev-parse", "HEAD")) == ("?? AGENTS.md", head)
    invoke("remove", second["id"], "--push")
    assert invoke(*elsewhere) == invoke("--json") == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["add", "Rule.", "calk.py"], "Did you mean `calc.py`"),
        (["add", " ", "calc.py"], "one line of 1 to 300"),
        (["add", "x" * 301, "calc.py"], "at most 300"),
        (["add", "Log in with s3cr3t-value-1234.", "calc.py"], "holds a secret"),
        (["remove", "abc"], "There is no lesson `abc`"),
    ],
)
def test_bad_input_is_refused(repo, monkeypatch, arguments, message):
    monkeypatch.setenv("DEPLOY_TOKEN", "s3cr3t-value-1234")
    with pytest.raises(UsageError, match=message):
        invoke(*arguments, "--repo", repo)
    assert git(repo, "for-each-ref", "refs/orchestra") == ""


@pytest.mark.parametrize(
    ("old", "added"),
    [
        (b"\xef\xbb\xbf# Rules\r\n\r\nBe kind.", b"\r\n\r\n## Lessons\r\n\r\n" + ITEM + b"\r\n"),
        (b"## Lessons\n\n- Old.\n", ITEM + b"\n"),
        (b"## Lessons\n\n" + ITEM + b"\n", b""),
    ],
)
def test_moving_appends_with_the_files_own_line_ends(tmp_path, old, added):
    (tmp_path / "AGENTS.md").write_bytes(old)
    assert append_lesson(tmp_path, LESSON).read_bytes() == old + added


def test_a_moved_lesson_is_guidance_for_all_and_not_the_last_agents_instruction(tmp_path):
    (tmp_path / "AGENTS.md").write_text("---\norchestra:\n---\n## Lessons\n\n## Agent: lead\n\nLead.\n")
    text = append_lesson(tmp_path, LESSON).read_text()
    assert "Use Decimal." in read_agents_md(text, Location("AGENTS.md"), Findings()).guidance


def test_moving_follows_a_link_only_within_the_working_tree(tmp_path):
    (root := tmp_path / "project").mkdir()
    (root / "AGENTS.md").symlink_to("CLAUDE.md")
    append_lesson(root, LESSON)
    assert ITEM in (root / "CLAUDE.md").read_bytes()
    (root / "AGENTS.md").unlink()
    (root / "AGENTS.md").symlink_to("../notes.md")
    with pytest.raises(UsageError, match="leaves the working tree"):
        append_lesson(root, LESSON)
    assert not (tmp_path / "notes.md").exists()
