"""The host's operations on the clone. It sends one at a time."""

from __future__ import annotations

import json
import os
import re
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from . import frames, lfs
from .ignores import CACHES
from .objects import GitPack
from .omissions import Omissions
from .operations import Call, Failure, operation
from .store import GuestGit, split
from .worktree import MAX_FILE_BYTES, Worktree

MAX_LISTED_PATHS = 5000
MAX_LEFT_OUT = 200
_MAX_EXCLUDED_FILES = 2000
# A snapshot keeps neither inodes nor change times, so Git would otherwise read every file again.
_CLONE_CONFIG = """[core]
checkStat = minimal
trustCtime = false
[user]
name = Orchestra
email = orchestra@localhost
[gc]
auto = 0
"""

_lock = threading.Lock()
_worktree: Worktree | None = None
_omissions: Omissions


@operation
def receive(call: Call, commit: str, shallow: list[str]) -> None:
    """Store a pack that the host sends."""
    store = _store(call)
    if not os.path.isdir(store.git_dir):
        store.create(commit, lfs.install(call.scratch))
        store.put("info/exclude", CACHES)
    store("index-pack", "--stdin", stdin=call)
    with suppress(FileNotFoundError), open(os.path.join(store.git_dir, "shallow")) as known:
        shallow = [*shallow, *known.read().split()]
    store.put("shallow", sorted(set(shallow)))


@operation
def create(call: Call, commit: str, branch: str, tags: dict[str, str]) -> None:
    """Check out a commit that was received."""
    clone = _clone(call)
    clone.create(commit, _CLONE_CONFIG + lfs.install(call.scratch))
    clone.put("objects/info/alternates", [os.path.join(_store(call).git_dir, "objects")])
    clone.put("info/exclude", CACHES)
    _write_refs(call, commit, branch, tags)
    clone("read-tree", "--reset", "-u", commit)
    _store(call).put("state.json", [json.dumps({"commit": commit, "masked": [], "overlaid": {}})])


@operation
def submodule(call: Call, path: str, commit: str, parent: str) -> None:
    """Check out a submodule from a pack of its one commit."""
    git = GuestGit(call.path(f"{path}/.git"), call.path(path))
    git.create(commit, _CLONE_CONFIG)
    git("index-pack", "--stdin", stdin=call)
    git.put("shallow", [commit])
    git.put("HEAD", [commit])
    git.put("info/exclude", CACHES)
    git("read-tree", "--reset", "-u", commit)
    # So that a setup's own `git submodule update --init` finds nothing to do.
    with suppress(Failure):
        GuestGit(call.path(os.path.join(parent, ".git")), call.path(parent))("submodule", "--quiet", "init")


@operation
def point(call: Call, commit: str, branch: str, tags: dict[str, str]) -> None:
    """Make a commit the HEAD of the clone's own .git, leaving the files alone."""
    _write_refs(call, commit, branch, tags)
    _clone(call)("read-tree", "--reset", commit)


def _write_refs(call: Call, commit: str, branch: str, tags: dict[str, str]) -> None:
    clone = _clone(call)
    with suppress(FileNotFoundError):
        shutil.copyfile(os.path.join(_store(call).git_dir, "shallow"), os.path.join(clone.git_dir, "shallow"))
    refs = [f"{commit} refs/heads/{branch}", *(f"{tags[ref]} {ref}" for ref in tags)]
    # Git needs no header, but the .NET SDK fails every build without one.
    clone.put("packed-refs", ["# pack-refs with: ", *refs])
    clone.put("HEAD", [f"ref: refs/heads/{branch}"])


@operation
def watch(call: Call) -> None:
    """Start watching the files. A large tree is scanned while the first commands already run."""
    store = _store(call)
    with open(os.path.join(store.git_dir, "state.json")) as file:
        state = json.load(file)
    os.utime(store.git_dir)
    moment = os.stat(store.git_dir).st_ctime_ns

    def survey() -> None:
        global _worktree, _omissions
        try:
            overlaid = {path: entry and tuple(entry) for path, entry in state["overlaid"].items()}
            _worktree = Worktree(store, state["commit"], set(state["masked"]), overlaid)
            _omissions = Omissions(_worktree, _clone(call))
            _worktree.scanner.trust(moment)
        finally:
            _lock.release()

    _lock.acquire()
    thread = threading.Thread(target=survey, daemon=True)
    thread.start()
    thread.join(0.05)


@operation
def save(call: Call, commit: str) -> None:
    """Write down what `watch` needs in a sandbox that starts from a snapshot of this one."""
    with _files() as files:
        state = {"commit": commit, "masked": sorted(files.scanner.masked), "overlaid": files.overlaid}
        files.git.put("state.json", [json.dumps(state)])


@operation
def move(call: Call, commit: str) -> None:
    with _files() as files:
        files.move(commit)
        _hide_masked(call, files)


@operation
def checkpoint(
    call: Call, thorough: bool, before_check: bool, written: list[str], base: str, filtered: bool
) -> dict[str, object]:
    """Send a pack of what changed, if anything did.

    `written` were made on purpose, so they count even if masked.

    `filtered` says that the base names a filter which the sandbox lacks.
    """
    with _files() as files:
        if filtered:
            files.filters.use_base(base)
        masked = len(files.scanner.masked)
        for path in filter(None, map(_omissions.add_written, written)):
            files.claim(path)
        if thorough:
            files.scanner.distrust(MAX_FILE_BYTES)
        pack = GitPack(files.algorithm)
        if tree := files.checkpoint(pack):
            _send(call, pack)
        if masked and (written or masked != len(files.scanner.masked)):
            _hide_masked(call, files)
        if thorough or before_check:
            _omissions.survey()
        return {
            "tree": tree,
            "too_large": files.too_large[:20],
            "lfs": files.lfs_objects,
            "left_out": dict(sorted(_omissions.work(base).items())[:MAX_LEFT_OUT]),
            "output": _omissions.output()[:MAX_LEFT_OUT] if thorough else [],
        }


@operation
def predict_left_out(call: Call, path: str) -> dict[str, object]:
    with _files():
        return {"left_out": _omissions.predict_left_out(path)}


@operation
def set_aside(call: Call, whole_folders: bool) -> dict[str, object]:
    with _files() as files:
        made = files.set_aside(whole_folders=whole_folders)
        _hide_masked(call, files)
        return {"paths": made[:MAX_LISTED_PATHS]}


def _send(call: Call, pack: GitPack) -> None:
    pending = bytearray()
    for chunk in pack.chunks():
        pending += chunk
        if len(pending) >= frames.CHUNK:
            call.write(bytes(pending))
            pending.clear()
    call.write(bytes(pending))


def _hide_masked(call: Call, files: Worktree) -> None:
    """Keep the agent's `git status` in step with the checkpoints."""
    clone = _clone(call)
    masked = files.scanner.masked
    # Git tries each pattern on each untracked file.
    if len(masked) > _MAX_EXCLUDED_FILES:
        masked = {_outermost_untracked(path, files) for path in masked}
    patterns = ("/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path) for path in masked)
    if os.path.isdir(clone.git_dir):
        with suppress(OSError):
            clone.put("info/exclude", [*CACHES, *(pattern for pattern in patterns if "\n" not in pattern)])


def _outermost_untracked(path: str, files: Worktree) -> str:
    while (folder := split(path)[0]) not in files.scanner.folders:
        path = folder[:-1]
    return path


@contextmanager
def _files() -> Iterator[Worktree]:
    with _lock:
        if _worktree is None:
            raise Failure("The clone's files could not be listed.")
        yield _worktree


def _store(call: Call) -> GuestGit:
    return GuestGit(os.path.join(call.scratch, "store.git"), call.workdir)


def _clone(call: Call) -> GuestGit:
    return GuestGit(call.path(".git"), call.workdir)
