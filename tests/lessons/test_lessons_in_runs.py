from dataclasses import replace

import pytest

from orchestra.agents.touched_paths import touched_paths
from orchestra.core.messages import ToolCall
from orchestra.lessons import for_run
from orchestra.lessons.by_hand import add_lesson
from orchestra.lessons.lesson import LessonSet
from orchestra.lessons.store import change_lessons
from orchestra.repo.lesson_refs import LESSONS
from tests.support.providers import call
from tests.support.repos import git
from tests.support.runs import run, serving

DONE = call("finish", summary="Read it.")
READ = call("read_file", path="calc.py")


def touched(command):
    return touched_paths(ToolCall("1", "shell", {"command": command}))


@pytest.mark.parametrize(
    ("command", "path"),
    [
        ("cat calc.py", "calc.py"),
        ("sed -i 's/a/b/' src/app.py|head", "src/app.py"),
        ("cd src && cd deep; cat app.py", "src/deep/app.py"),
        ("(cd src; ls); cat calc.py", "calc.py"),
        ("pytest test_calc.py::test_add", "test_calc.py"),
        ("echo x >>Makefile", "Makefile"),
        ("cat 'docs/read me.md'", "docs/read me.md"),
        ("git show HEAD:src/app.py", "src/app.py"),
        ("python -c \"open('calc.py')\"", "calc.py"),
    ],
)
def test_a_command_touches_the_files_that_it_names(command, path):
    assert path in touched(command)


def test_a_command_that_names_no_file_touches_none():
    assert touched("echo hello; sleep 0.5") == []


def test_any_spelling_of_a_path_finds_the_newest_lessons(ours, monkeypatch):
    monkeypatch.setattr(for_run, "MAX_TOLD", 1)
    repository = ours.repository
    _, newest = (add_lesson(repository, text, ["src/app.py"]) for text in ("Old.", "New."))
    lessons = for_run.RunLessons(repository, repository.files("HEAD"), pytest.fail)
    for path in ("src/app.py", "./src/../src/app.py", "/workspace/src/app.py"):
        assert [name for name, _ in lessons.for_path(path)] == [f"lesson {newest.id}"]
    assert lessons.for_path("app.py") == lessons.for_path("other/src/app.py") == []


@pytest.mark.slow
async def test_a_run_is_told_once_of_the_lessons_that_hold(repo, ours, in_memory):
    kept = add_lesson(ours.repository, "Use Decimal.", ["calc.py"])
    lapsed = replace(kept, id="0123abcd", text="Use float.", line_hashes=("0" * 12,))
    change_lessons(ours.repository, LessonSet((lapsed,)).merge, "Add")
    with serving([call("read_file", path="src/app.py"), READ, READ, DONE]) as fake:
        await run(repo)
    other, first, second = (request.results[-1].text for request in fake.requests[1:4])
    assert first.endswith(f"[Guidance from lesson {kept.id}]\nAbout calc.py, from Orchestra: Use Decimal.")
    assert "Guidance" not in other + second and "Use float" not in first


@pytest.mark.slow
async def test_only_a_run_that_uses_a_file_reads_the_ref_and_damage_is_a_warning(repo, in_memory):
    git(repo, "update-ref", LESSONS, "HEAD")
    for script, times in (([DONE], 0), ([READ, READ, DONE], 1)):
        with serving(script):
            run_state = await run(repo)
        assert run_state.summary == "Read it."
        assert sum(f"{LESSONS} is ignored" in text for text in run_state.warnings) == times
