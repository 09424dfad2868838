import asyncio
import random
import threading

import pytest

from orchestra.core.atomic import write_atomically
from orchestra.core.concurrency import finish_in_thread, together
from orchestra.core.diffs import split_by_file
from orchestra.core.locks import locked
from tests.support.repos import git, make_repo


def test_a_rewritten_file_keeps_its_permissions_and_a_failed_write_leaves_nothing(tmp_path):
    path = tmp_path / "folder/file"
    write_atomically(path, b"first", private=True)
    write_atomically(path, b"second")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"second", 0o600)
    with pytest.raises(TypeError):
        write_atomically(path, "not bytes")
    assert list(path.parent.iterdir()) == [path] and path.read_bytes() == b"second"


def test_a_lock_has_one_holder_at_a_time(tmp_path):
    with locked(tmp_path / "lock"), pytest.raises(BlockingIOError), locked(tmp_path / "lock", wait=False):
        pass
    with locked(tmp_path / "lock", wait=False):
        pass


async def test_the_others_have_stopped_when_a_failure_is_raised():
    stopped = []

    async def waits():
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            stopped.append(True)

    async def fails():
        raise KeyError

    with pytest.raises(KeyError):
        await together(waits(), fails())
    assert stopped


async def test_a_cancelled_caller_waits_for_its_thread():
    started, may_end = threading.Event(), threading.Event()
    task = asyncio.create_task(finish_in_thread(lambda: (started.set(), may_end.wait())))
    await asyncio.to_thread(started.wait)
    task.cancel()
    for _ in range(10):
        await asyncio.sleep(0)
    waited = not task.done()
    may_end.set()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert waited


@pytest.mark.parametrize("seed", range(3))
def test_a_diff_splits_into_the_files_that_git_names(tmp_path, seed):
    chance = random.Random(seed)
    names = [f"{n}" + "".join(chance.choices(["a", " b", "é", '"', "\t", "\\", " "], k=4)) for n in range(12)]
    repo = make_repo(tmp_path / "repo", {name: f"{name}\n" * 5 for name in names[:9]})
    for name in names[:3]:
        (repo / name).unlink()
    for name in names[3:6]:
        (repo / name).rename(repo / f"moved {name}")
    for name in names[6:]:
        (repo / name).write_bytes(chance.choice([b"diff --git a/x b/x\n@@ -1 +1 @@\n", b"\0binary"]))
    git(repo, "add", "--all")
    diff = git(repo, "diff", "--cached", "--find-renames")
    patches = split_by_file(diff)
    expected = [*names[:3], *(f"moved {name}" for name in names[3:6]), *names[6:]]
    assert sorted(patch.path for patch in patches) == sorted(expected)
    assert "".join(patch.header + patch.hunks for patch in patches) == diff
