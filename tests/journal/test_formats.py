"""Stores as earlier versions wrote them. Never edit one: add the next format's beside it."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import orchestra
from orchestra.journal import database
from orchestra.journal.store import Store
from tests.support.puppet import FINISH, FIX, NAME, PLAN, Puppet, use
from tests.support.repos import git, make_repo
from tests.support.runs import BUGGY

FORMATS = sorted(Path(__file__).with_name("formats").glob("*.sql"))


@pytest.fixture
def repo(tmp_path, monkeypatch):
    """With the very commit that the stored runs began from."""
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_DATE", "2020-01-01T00:00:00Z")
    return make_repo(tmp_path / "project", BUGGY)


def load(path, home, repo):
    with closing(sqlite3.connect(home.database)) as connection:
        connection.executescript(path.read_text().replace("/REPOSITORY", str(repo)))


def test_every_format_has_a_sample():
    assert [path.stem for path in FORMATS] == [str(n + 1) for n in range(len(database.MIGRATIONS))]


@pytest.mark.parametrize("path", FORMATS, ids=lambda path: path.stem)
async def test_a_stored_run_is_read_and_carried_on(path, home, repo):
    load(path, home, repo)
    waiting, finished = await orchestra.list_runs()
    result = await (await orchestra.find(finished.id)).result()
    assert (result.status, result.verified, result.steps, result.cost_usd) == ("succeeded", True, 2, 0.022)

    model = Puppet(use("read_file", path="calc.py"), PLAN, FIX, FINISH)
    run = await orchestra.find(waiting.id, models={NAME: model})
    await run.approve()
    result = await run.wait()
    assert (result.status, result.steps, len(model.requests)) == ("succeeded", 4, 2)
    assert "a + b" in git(repo, "show", f"{result.branch}:calc.py")


@pytest.fixture
def next_format(home, repo, tmp_path, monkeypatch):
    load(FORMATS[-1], home, repo)
    script = tmp_path / "next.sql"
    monkeypatch.setattr(database, "MIGRATIONS", (*database.MIGRATIONS, (str(script),)))
    return script


def test_a_failed_migration_changes_nothing(home, next_format):
    next_format.write_text("DELETE FROM runs; ALTER TABLE missing ADD colour TEXT")
    with pytest.raises(orchestra.UsageError, match="no such table"):
        Store(home)
    with closing(sqlite3.connect(home.database)) as connection:
        assert connection.execute("SELECT count(*) FROM runs").fetchone() == (2,)


def test_a_migration_keeps_the_runs(home, next_format):
    next_format.write_text("ALTER TABLE runs ADD colour TEXT")
    with Store(home) as store:
        assert len(store.runs()) == 2
        assert store.database.execute("PRAGMA user_version").fetchone()[0] == len(database.MIGRATIONS)
