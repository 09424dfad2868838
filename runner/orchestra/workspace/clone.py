"""Moves commits between the host and one sandbox's clone. What the sandbox says is checked before use."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from typing import IO

from orchestra.repo import lfs, packs
from orchestra.repo.checkpoints import CheckpointRepo, pack_of
from orchestra.repo.submodules import Submodule
from orchestra.workspace.left_out import CAUSES
from orchestra_sandbox.errors import OperationFailed
from orchestra_sandbox.sandbox import Sandbox

MAX_FILE_BYTES = 100 * 2**20
_CHUNK = 2**20
_MAX_NAMED = 200


@dataclass(frozen=True)
class Checkpoint:
    """A commit of a sandbox's files, and the files that it does not hold."""

    commit: str
    """The parent, if nothing changed."""
    too_large: list[str]
    left_out: dict[str, str]
    """The agent's files that the commit lacks, each with one of `CAUSES`."""
    output: list[str]
    """Files that are ignored or set aside, which the agent's commands made or changed."""


class Clone:
    """The host's handle on the Git clone inside one sandbox."""

    def __init__(
        self, sandbox: Sandbox, checkpoints: CheckpointRepo, *, uses_lfs: bool, holds: str | None
    ) -> None:
        """Wrap a sandbox. `holds` is the commit of the snapshot that it started from."""
        self._sandbox = sandbox
        self._checkpoints = checkpoints
        self._uses_lfs = uses_lfs
        self._sent = [holds] if holds else []

    async def create(self, commit: str, submodules: Iterable[Submodule]) -> None:
        await self._send(commit)
        await self._sandbox.call("clone.create", await self._refs_at(commit))
        for submodule in submodules:
            if submodule.source:
                arguments = {"path": submodule.path, "commit": submodule.commit, "parent": submodule.parent}
                pack = pack_of(submodule.source, [f"--shallow {submodule.commit}", submodule.commit])
                await self._sandbox.call("clone.submodule", arguments, send=_chunks(pack))

    async def watch(self) -> None:
        await self._sandbox.call("clone.watch")

    async def move(self, commit: str) -> None:
        """Change the files, and not what the clone's own Git takes for HEAD."""
        await self._send(commit)
        await self._sandbox.call("clone.move", {"commit": commit})

    async def point(self, commit: str) -> None:
        """Make `commit` the clone's HEAD, leaving the files alone."""
        await self._sandbox.call("clone.point", await self._refs_at(commit))

    async def save(self) -> None:
        await self._sandbox.call("clone.save", {"commit": self._checkpoints.base})

    async def set_aside(self, *, whole_folders: bool) -> list[str]:
        """Keep all changes since the last checkpoint out of later ones, and return the new paths."""
        result = await self._sandbox.call("clone.set_aside", {"whole_folders": whole_folders})
        return _strings(result.get("paths"))

    async def predict_left_out(self, path: str) -> dict[str, str]:
        """Return a file that was just written, with the cause, if the next checkpoint will leave it out."""
        return _causes((await self._sandbox.call("clone.predict_left_out", {"path": path})).get("left_out"))

    async def checkpoint(
        self, parent: str, written: list[str], *, thorough: bool, before_check: bool, filtered: bool
    ) -> Checkpoint:
        """Commit the sandbox's changes on top of `parent`."""
        arguments = {
            "thorough": thorough,
            "before_check": before_check,
            "written": written,
            "base": self._checkpoints.base,
            "filtered": filtered,
        }
        result, pack = await self._sandbox.collect("clone.checkpoint", arguments, limit=packs.MAX_BYTES)
        commit = parent
        if result.get("tree") is not None:
            if self._uses_lfs:
                await self._take_large_files(_strings(result.get("lfs")))
            commit = await asyncio.to_thread(self._checkpoints.receive, pack, str(result["tree"]), parent)
        too_large, output = (_strings(result.get(name))[:_MAX_NAMED] for name in ("too_large", "output"))
        return Checkpoint(commit, too_large, _causes(result.get("left_out")), output)

    async def _refs_at(self, commit: str) -> dict[str, object]:
        head, tags = await asyncio.to_thread(
            lambda: (self._checkpoints.repository.head, self._checkpoints.tags())
        )
        branch = head.branch if head.branch and head.commit == self._checkpoints.base else "main"
        return {"commit": commit, "branch": branch, "tags": tags}

    async def _send(self, commit: str) -> None:
        if commit in self._sent:
            return
        wanted = [commit]
        # A snapshot is used only with the tags that it already holds.
        if not self._sent:
            wanted += (await asyncio.to_thread(self._checkpoints.tags)).values()
        arguments = {"commit": commit, "shallow": self._checkpoints.shallow()}
        await self._sandbox.call(
            "clone.receive", arguments, send=_chunks(self._checkpoints.pack(wanted, self._sent))
        )
        self._sent.append(commit)
        if self._uses_lfs:
            await self._give_large_files(commit)

    async def _give_large_files(self, commit: str) -> None:
        names = await asyncio.to_thread(lfs.pointers, self._checkpoints.git, commit)
        result = await self._sandbox.call("lfs.missing", {"names": sorted(names)})
        for name in names.intersection(_strings(result.get("names"))):
            if path := self._checkpoints.large_file(name):
                await self._sandbox.write(self._large_file(name), _chunks(path.open("rb")))

    async def _take_large_files(self, names: list[str]) -> None:
        room = packs.MAX_BYTES
        for name in names:
            if not re.fullmatch("[0-9a-f]{64}", name) or self._checkpoints.large_file(name):
                continue
            try:
                data = await self._sandbox.read(self._large_file(name), limit=min(room, MAX_FILE_BYTES))
            except OperationFailed as error:
                # A file may look like a pointer and be none.
                if error.code != "ENOENT":
                    raise
            else:
                room -= len(data)
                await asyncio.to_thread(self._checkpoints.keep_large_file, data)

    def _large_file(self, name: str) -> str:
        return f"{self._sandbox.paths.scratch}/lfs/{name}"


async def _chunks(opener: AbstractContextManager[IO[bytes]]) -> AsyncIterator[bytes]:
    with ExitStack() as stack:
        file = await asyncio.to_thread(stack.enter_context, opener)
        while chunk := await asyncio.to_thread(file.read, _CHUNK):
            yield chunk


def _causes(value: object) -> dict[str, str]:
    pairs = list(value.items())[:_MAX_NAMED] if isinstance(value, dict) else []
    return {path: cause for path, cause in pairs if isinstance(cause, str) and cause in CAUSES}


def _strings(value: object) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []
