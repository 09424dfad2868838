"""Measures what a sandbox's commands use. Without Linux's /proc, only their files can be measured."""

from __future__ import annotations

import os
import re
import stat
from contextlib import suppress

from . import processes


def sessions(kind: str) -> dict[int, list[int]]:
    """Return the processes that commands started, by their session's leader."""
    found: dict[int, list[int]] = {leader: [] for leader in processes.leaders()}
    for pid in map(int, filter(str.isdigit, _names("/proc"))):
        with suppress(OSError):
            leader = os.getsid(pid)
            if leader in found or (leader not in (0, 1, os.getsid(0)) and _is_inside(pid, kind)):
                found.setdefault(leader, []).append(pid)
    return found


def _is_inside(pid: int, kind: str) -> bool:
    if kind == "docker":
        # Services share the container's processes, but not its mounts.
        return os.readlink(f"/proc/{pid}/ns/mnt") == os.readlink("/proc/self/ns/mnt")
    return kind == "bubblewrap"


def threads(pid: int) -> int:
    return _total(pid, "status", b"Threads")


def resident(pid: int) -> int:
    """Return a process's bytes of memory, other than mapped files, which the kernel can drop."""
    return 1024 * _total(pid, "status", b"RssAnon|RssShmem|VmSwap")


def proportional(pid: int) -> int:
    """Return `resident`, but with each shared page divided among the processes that share it."""
    return 1024 * _total(pid, "smaps_rollup", b"Pss_Anon|Pss_Shmem|SwapPss") or resident(pid)


def space(folder: str) -> tuple[int, int]:
    """Return the free and the total bytes of a folder's disk."""
    disk = os.statvfs(folder)
    return disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize


def stored(folders: list[str]) -> int:
    """Return the bytes that this user's files take. A file with several names counts once."""
    total, user = 0, os.getuid()
    linked = set()
    waiting = list(folders)
    while waiting:
        folder = waiting.pop()
        for path in (os.path.join(folder, name) for name in _names(folder)):
            with suppress(OSError):
                status = os.lstat(path)
                if stat.S_ISDIR(status.st_mode):
                    if path not in ("/proc", "/sys", "/dev"):
                        waiting.append(path)
                elif status.st_nlink > 1:
                    if (status.st_dev, status.st_ino) in linked:
                        continue
                    linked.add((status.st_dev, status.st_ino))
                total += 512 * status.st_blocks if status.st_uid == user else 0
    return total


def deleted_but_open(pids: list[int]) -> int:
    """Return the bytes of files that have no name, such as those in which a test runner captures output."""
    sizes = {}
    for pid in pids:
        for name in _names(f"/proc/{pid}/fd"):
            with suppress(OSError):
                status = os.stat(f"/proc/{pid}/fd/{name}")
                if not status.st_nlink:
                    sizes[status.st_dev, status.st_ino] = 512 * status.st_blocks
    return sum(sizes.values())


def _names(folder: str) -> list[str]:
    with suppress(OSError):
        return os.listdir(folder)
    return []


def _total(pid: int, name: str, fields: bytes) -> int:
    with suppress(OSError), open(f"/proc/{pid}/{name}", "rb") as file:
        return sum(map(int, re.findall(rb"^(?:%b):\s+(\d+)" % fields, file.read(), re.M)))
    return 0
