"""`orchestra lessons`."""

from typing import TYPE_CHECKING

import click

from orchestra.cli.output import json_option, print_json, say, warn
from orchestra.cli.run_options import flag
from orchestra.core.errors import UsageError
from orchestra.core.home import orchestra_home

if TYPE_CHECKING:
    from orchestra.lessons.lesson import Lesson
    from orchestra.publish.destination import Destination
    from orchestra.repo.repository import Repository

_push_option = click.option("--push", is_flag=True, help="Also push the lessons to the remote.")
_id_argument = click.argument("name", metavar="ID")


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def lessons(context: click.Context, as_json: bool) -> None:
    """List, add or remove the lessons that runs are told when they touch a file."""
    if context.invoked_subcommand is None:
        context.invoke(list_lessons, repo=".", as_json=as_json)
    elif as_json:
        context.fail(f"Put --json after `{context.invoked_subcommand}`.")


@lessons.command("list")
@flag("repo")
@click.option("--fetch", is_flag=True, help="First fetch the remote's lessons.")
@json_option
def list_lessons(repo: str, fetch: bool, as_json: bool) -> None:
    """List the lessons, oldest first, and mark those that have lapsed at HEAD."""
    from orchestra.lessons.cited_code import has_lapsed
    from orchestra.lessons.store import read_lessons

    repository, _ = _open(repo, with_remote=fetch)
    files = repository.files(repository.resolve())
    found = [(lesson, has_lapsed(lesson, files)) for lesson in read_lessons(repository, warn)]
    if as_json:
        print_json([_as_data(lesson) | {"lapsed": lapsed} for lesson, lapsed in found])
        return
    for lesson, lapsed in found:
        say(f"{lesson.id}  {'(lapsed) ' * lapsed}{lesson.text}")
        say(f"{'':10}{', '.join(lesson.files)}; from {lesson.author}{lesson.url and ', '}{lesson.url}")
    if not found:
        hint = "" if fetch else " `orchestra lessons list --fetch` gets the remote's."
        say(f"No lessons here.{hint}", err=True)


@lessons.command()
@click.argument("sentence")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@flag("repo")
@_push_option
@json_option
def add(sentence: str, files: tuple[str, ...], repo: str, push: bool, as_json: bool) -> None:
    """Add a lesson about some files."""
    from orchestra.lessons.by_hand import add_lesson

    repository, destination = _open(repo, with_remote=push)
    lesson = add_lesson(repository, sentence, files)
    _finish(lesson, f"Added lesson {lesson.id}.", destination, as_json)


@lessons.command()
@_id_argument
@flag("repo")
@_push_option
@json_option
def remove(name: str, repo: str, push: bool, as_json: bool) -> None:
    """Remove a lesson."""
    from orchestra.lessons.by_hand import find_lesson, remove_lesson

    repository, destination = _open(repo, with_remote=push)
    lesson = find_lesson(repository, name, warn)
    remove_lesson(repository, lesson)
    _finish(lesson, f"Removed lesson {lesson.id}.", destination, as_json)


@lessons.command()
@_id_argument
@flag("repo")
@_push_option
@json_option
def move(name: str, repo: str, push: bool, as_json: bool) -> None:
    """Move a lesson to the end of AGENTS.md, for you to commit."""
    from orchestra.lessons.agents_md import append_lesson
    from orchestra.lessons.by_hand import find_lesson, remove_lesson

    repository, destination = _open(repo, with_remote=push)
    if repository.bare:
        raise UsageError("That repository has no working tree. Run this in a clone.")
    lesson = find_lesson(repository, name, warn)
    path = append_lesson(repository.root, lesson)
    remove_lesson(repository, lesson)
    _finish(lesson, f"Moved lesson {lesson.id} to {path.name}, which is not committed.", destination, as_json)


@lessons.command("push")
@flag("repo")
def push_all(repo: str) -> None:
    """Merge the local lessons with the remote's, and push them."""
    from orchestra.lessons.store import push_lessons

    _, destination = _open(repo, with_remote=True)
    assert destination
    push_lessons(destination)
    say(f"`{destination.remote}` has the same lessons as this clone.")


def _open(repo: str, *, with_remote: bool) -> "tuple[Repository, Destination | None]":
    """Open the repository and, if asked, find its remote and fetch the lessons there."""
    from orchestra.lessons.by_hand import remote_of
    from orchestra.lessons.store import sync_lessons
    from orchestra.repo.repository import Repository

    repository = Repository.open(repo, orchestra_home())
    if not with_remote:
        return repository, None
    destination = remote_of(repository, orchestra_home())
    sync_lessons(destination, warn)
    return repository, destination


def _finish(lesson: "Lesson", done: str, destination: "Destination | None", as_json: bool) -> None:
    """Say what was done, and then push it, so that a refused push does not hide the local change."""
    from orchestra.lessons.store import push_lessons

    print_json(_as_data(lesson)) if as_json else say(done)
    if destination:
        push_lessons(destination)
    say("Pushed." if destination else "`orchestra lessons push` shares this.", err=True)


def _as_data(lesson: "Lesson") -> dict[str, object]:
    return {name: getattr(lesson, name) for name in ("id", "text", "files", "author", "url", "added_at")}
