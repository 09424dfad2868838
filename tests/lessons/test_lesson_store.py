from concurrent.futures import ThreadPoolExecutor

import pytest

from orchestra.core.errors import UsageError
from orchestra.lessons.by_hand import add_lesson, remove_lesson
from orchestra.lessons.lesson import MAX_BYTES, LessonSet
from orchestra.lessons.store import push_lessons, read_lessons, sync_lessons
from orchestra.repo.git import GitError
from orchestra.repo.lesson_refs import LESSONS, commit_file
from orchestra.repo.repository import Repository
from tests.support.repos import git


def add(destination, text):
    return add_lesson(destination.repository, text, ["calc.py"])


def texts(repository):
    return sorted(lesson.text for lesson in read_lessons(repository))


def test_threads_of_one_clone_lose_nothing(ours):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda text: add(ours, text), "abc"))
    assert texts(ours.repository) == ["a", "b", "c"]


def test_a_writer_who_is_overtaken_merges_and_keeps_the_others_removal(ours, theirs, monkeypatch):
    old = add(theirs, "old")
    push_lessons(theirs)
    sync_lessons(ours)
    add(ours, "ours")
    add(theirs, "theirs")
    remove_lesson(theirs.repository, old)
    push, attempts = ours.repository.push, []

    def overtaken(*arguments):
        attempts.append(arguments)
        if len(attempts) == 1:
            push_lessons(theirs)
        push(*arguments)

    monkeypatch.setattr(ours.repository, "push", overtaken)
    push_lessons(ours)
    sync_lessons(theirs)
    assert len(attempts) == 2
    assert texts(ours.repository) == texts(theirs.repository) == ["ours", "theirs"]


def test_a_refused_push_is_reported_and_the_lesson_stays_local(ours, tmp_path):
    git(tmp_path / "origin.git", "config", "receive.hideRefs", "refs/orchestra")
    add(ours, "ours")
    with pytest.raises(GitError, match="hidden ref"):
        push_lessons(ours)
    assert texts(ours.repository) == ["ours"]


def test_a_urls_cached_clone_follows_the_remote_and_keeps_its_own(ours, tmp_path, home):
    url = (tmp_path / "origin.git").as_uri()
    add_lesson(Repository.open(url, home), "cached", ["calc.py"])
    add(ours, "pushed")
    push_lessons(ours)
    assert texts(Repository.open(url, home)) == ["cached", "pushed"]
    git(tmp_path / "origin.git", "update-ref", "-d", LESSONS)
    assert texts(Repository.open(url, home)) == ["cached"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"{", "not a valid list"),
        (LessonSet().encode() + b" " * MAX_BYTES, "larger than 256,000 bytes"),
        (None, "not a commit that holds"),
    ],
    ids=["damaged", "oversized", "other"],
)
def test_a_bad_ref_is_ignored_with_a_message_and_never_overwritten(ours, theirs, tmp_path, content, cause):
    other = theirs.repository
    bad = commit_file(other.as_user, content, [], "Bad") if content else other.resolve()
    git(other.root, "update-ref", LESSONS, bad)
    git(other.root, "push", "--quiet", "origin", LESSONS)
    with pytest.raises(UsageError, match=f"local.*{cause}"):
        add(theirs, "theirs")
    add(ours, "ours")
    with pytest.raises(UsageError, match=f"remote's.*{cause}"):
        push_lessons(ours)
    said = []
    assert [lesson.text for lesson in read_lessons(ours.repository, said.append)] == ["ours"]
    assert len(said) == 1 and cause in said[0]
    assert git(tmp_path / "origin.git", "rev-parse", LESSONS) == bad


def test_a_remote_that_is_gone_only_warns(ours, tmp_path):
    (tmp_path / "origin.git").rename(tmp_path / "moved")
    said = []
    sync_lessons(ours, said.append)
    assert said[0].startswith("Could not fetch the lessons from `origin`")
