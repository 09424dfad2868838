import random
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from orchestra.core.files import FileChange
from orchestra.repo.checkpoints import BranchUnavailable, CheckpointRepo
from orchestra.repo.repository import Head, Repository
from orchestra.repo.trees import CommitTree
from tests.support.needs import program
from tests.support.repos import commit_files, git, write_files


def edit(checkpoints, files, parent=None):
    parent = parent or checkpoints.base
    given = checkpoints.store({path: data for path, data in files.items() if data is not None})
    return checkpoints.with_files_from(parent, given, files)


def test_changes_and_their_patch(checkpoints, repo):
    head = edit(checkpoints, {"a.txt": b"1\n", "docs/b.md": None, "odd\tname\n": b"\0\xff"})
    assert checkpoints.changes(checkpoints.base, head) == [
        FileChange("a.txt", "modified", 0, 4),
        FileChange("docs/b.md", "deleted", 0, 1),
        FileChange("odd\tname\n", "added", binary=True),
    ]
    subprocess.run(
        ["git", "apply", "--index"], input=checkpoints.patch(checkpoints.base, head), cwd=repo, check=True
    )
    assert git(repo, "write-tree") == checkpoints.tree(head)


def test_merging(checkpoints):
    top, bottom = (
        edit(checkpoints, {"a.txt": b"x\n2\n3\n4\n5\n"}),
        edit(checkpoints, {"a.txt": b"1\n2\n3\n4\ny\n"}),
    )
    clean = checkpoints.merge(top, bottom)
    assert (clean.conflicts, checkpoints.files(clean.commit).read("a.txt")) == ((), b"x\n2\n3\n4\ny\n")
    clash = checkpoints.merge(top, edit(checkpoints, {"a.txt": b"z\n2\n3\n4\n5\n"}))
    assert clash.conflicts == ("a.txt",)
    assert b"<<<<<<<" in checkpoints.files(clash.commit).read("a.txt")
    assert (
        checkpoints.merge(checkpoints.base, top).commit
        == checkpoints.merge(top, checkpoints.base).commit
        == top
    )


def test_a_commit_is_the_users_or_else_ours(checkpoints, repo, home):
    def author(checkpoints):
        return git(
            checkpoints.folder,
            "log",
            "-1",
            "--format=%an %s",
            checkpoints.commit(checkpoints.base, [], "-Héllo"),
        )

    assert author(checkpoints) == "Orchestra -Héllo"
    git(repo, "config", "user.name", "Some User")
    git(repo, "config", "user.email", "user@example.com")
    reopened = CheckpointRepo(checkpoints.repository.open(repo, home), home, "run", checkpoints.base)
    assert author(reopened) == "Some User -Héllo"


def test_a_commit_is_signed_as_the_user_signs(checkpoints, repo, tmp_path):
    subprocess.run(
        [program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True
    )
    for key, value in {
        "commit.gpgSign": "yes",
        "gpg.format": "ssh",
        "user.signingKey": tmp_path / "key",
    }.items():
        git(repo, "config", key, value)
    for sign in (True, False):
        commit = checkpoints.commit(checkpoints.base, [checkpoints.base], "Change", sign=sign)
        assert ("SSH SIGNATURE" in git(checkpoints.folder, "cat-file", "commit", commit)) == sign


def test_landing_only_creates_or_fast_forwards_a_branch_that_nobody_has_out(checkpoints, repo, tmp_path):
    first = edit(checkpoints, {"c": b"1"})
    second = edit(checkpoints, {"c": b"2"}, first)
    checkpoints.land(first, "orchestra/x")
    with pytest.raises(BranchUnavailable, match="commits that the run lacks"):
        checkpoints.land(edit(checkpoints, {"c": b"3"}), "orchestra/x")
    git(repo, "worktree", "add", tmp_path / "linked", "orchestra/x")
    checkpoints.land(first, "orchestra/x")
    with pytest.raises(BranchUnavailable, match="checked out"):
        checkpoints.land(second, "orchestra/x")
    git(repo, "worktree", "remove", tmp_path / "linked")
    checkpoints.land(second, "orchestra/x")
    assert git(repo, "show", "orchestra/x:c") == "2"
    assert git(repo, "status", "--porcelain") == ""


def test_twenty_runs_land_at_once(repository, repo, home):
    def run(number):
        checkpoints = CheckpointRepo(repository, home, f"r{number}", repository.resolve())
        checkpoints.land(edit(checkpoints, {"same": b"s", "own": b"%d" % number}), f"orchestra/{number}")
        CheckpointRepo.remove(repository, home, f"r{number}")

    with ThreadPoolExecutor(20) as threads:
        list(threads.map(run, range(20)))
    assert len(repository.refs("refs/heads/orchestra/")) == 20
    assert repository.refs("refs/orchestra/") == {}
    git(repo, "fsck", "--strict")


def test_git_gc_loses_nothing(repository, repo, home):
    write_files(repo, {"draft": "d"})
    checkpoints = CheckpointRepo(repository, home, "run", repository.commit_dirty())
    head = edit(checkpoints, {"c": b"c"})
    kept = git(repo, "commit-tree", "-m", "Kept", "-p", "HEAD", "HEAD^{tree}")
    dropped = git(repo, "commit-tree", "-m", "Dropped", "-p", "HEAD", "HEAD^{tree}")
    checkpoints.copy_in(kept)
    git(repo, "gc", "--prune=now")
    assert checkpoints.files(head).read("draft") == b"d"
    assert (checkpoints.has(kept), checkpoints.has(dropped)) == (True, False)


def test_commits_move_between_runs_and_out_to_our_own_refs(checkpoints, repo, home):
    head = edit(checkpoints, {"c": b"c"})
    fork = CheckpointRepo(checkpoints.repository, home, "fork", checkpoints.base)
    fork.copy_in(head, checkpoints)
    CheckpointRepo.remove(checkpoints.repository, home, "run")
    fork.copy_out(head, "refs/orchestra/runs/fork")
    assert git(repo, "show", "refs/orchestra/runs/fork:c") == "c"
    with pytest.raises(ValueError, match="not ours"):
        fork.copy_out(head, "refs/heads/main")


def test_the_users_drivers_never_see_a_runs_files(checkpoints, repo, tmp_path, monkeypatch):
    settings = tmp_path / "gitconfig"
    (tmp_path / "attributes").write_text("* diff=mine merge=mine\n")
    touch = f"touch {tmp_path}/ran"
    settings.write_text(
        f'[core]\nattributesFile = {tmp_path}/attributes\n[diff "mine"]\ntextconv = {touch}\n'
        f'[merge "mine"]\ndriver = {touch}\n'
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings))
    merged = checkpoints.merge(edit(checkpoints, {"a.txt": b"x"}), edit(checkpoints, {"a.txt": b"y"}))
    checkpoints.patch(checkpoints.base, merged.commit)
    assert not (tmp_path / "ran").exists()
    git(repo, "show", commit_files(repo, {"a.txt": "z"}))
    assert (tmp_path / "ran").exists()


def test_entries_worked_out_from_a_difference_are_those_that_git_lists(checkpoints, repo):
    chance, old = random.Random(1), checkpoints.base
    for _ in range(6):
        for name in chance.sample(["a", "a.txt", "a-b", "a0", "docs", "é", "z\tz"], 4):
            shutil.rmtree(repo / name, ignore_errors=True)
            (repo / name).unlink(missing_ok=True)
            kind = chance.choice(["gone", "link", "folder", 0o644, 0o755])
            if kind == "link":
                (repo / name).symlink_to("elsewhere")
            elif kind == "folder":
                write_files(repo, {f"{name}/inner": "text"})
            elif kind != "gone":
                write_files(repo, {name: "text"})
                (repo / name).chmod(kind)
        new = commit_files(repo, {"always": old})
        assert checkpoints.files(old).entries
        checkpoints.changes(old, new)
        listed = CommitTree(checkpoints.git, f"{new}^{{tree}}").entries
        with mock.patch("subprocess.Popen", side_effect=AssertionError("Git was asked")):
            assert list(checkpoints.files(new).entries.items()) == list(listed.items())
        old = new


@pytest.mark.parametrize("layout", ["--object-format=sha256", "--ref-format=reftable"])
def test_landing_in_other_formats_also_sends_the_checkpoint(tmp_path, home, layout):
    if subprocess.run(["git", "init", "-q", "-b", "main", layout, tmp_path / "other"]).returncode:
        pytest.skip(f"This Git has no {layout}.")
    repo = tmp_path / "other"
    base = commit_files(repo, {"a": "a"})
    repository = Repository.open(repo, home)
    assert repository.head == Head(base, "main")
    checkpoints = CheckpointRepo(repository, home, "run", base)
    checkpoint = edit(checkpoints, {"a": b"b"})
    checkpoints.land(checkpoints.commit(checkpoint, [base], "Change"), "orchestra/x")
    assert git(repo, "show", "orchestra/x:a") == git(repo, "show", f"{checkpoint}:a") == "b"
    git(repo, "fsck", "--strict")
    git(checkpoints.folder, "fsck", "--strict")
