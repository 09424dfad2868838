"""Saves the files in which an engine keeps its conversation, and puts them back in a sandbox.

Each save is a commit that holds only what is new, and whose parent is the save before it. Its data is a line
of JSON that lists every file as `[path, continues, size]`, followed by that many bytes of each.
"""

import asyncio
import io
import json
import re
import zlib
from collections.abc import Sequence

from orchestra.core.effects import EngineSaved
from orchestra.core.errors import RunFailed
from orchestra.core.programs import Digest, ProgramHost, is_below
from orchestra.core.secrets import Redactor
from orchestra.repo.checkpoints import CheckpointRepo


class ConversationFiles:
    """One conversation's files, in a folder of one sandbox."""

    def __init__(
        self,
        sandbox: ProgramHost,
        folder: str,
        patterns: Sequence[str],
        checkpoints: CheckpointRepo,
        redact: Redactor,
    ) -> None:
        self._sandbox = sandbox
        self._folder = folder
        self._patterns = patterns
        self._checkpoints = checkpoints
        self._redact = redact
        self._commit: str | None = None
        self._known: dict[str, Digest] = {}
        """The files in the sandbox that `_commit` stands for."""

    async def restore(self, saved: EngineSaved | None) -> list[str]:
        """Make the folder hold only the saved files, and return their paths."""
        await self._sandbox.empty(self._folder)
        if not (saved and saved.conversation):
            return []
        self._commit = saved.conversation
        files = await asyncio.to_thread(files_in, self._checkpoints, saved.conversation)
        for path, data in files.items():
            written = data
            if path.endswith((".json", ".jsonl")):
                written = _encoded(moved(_decoded(data), saved.workdir, self._sandbox.workdir))
            await self._sandbox.write(f"{self._folder}/{path}", written)
            if written == data:
                self._known[path] = len(data), zlib.crc32(data)
        return sorted(files)

    async def save(self, awaited: Sequence[str] = ()) -> str | None:
        """Store what the files have gained, once they hold `awaited`. Return the commit, if there are files."""
        if not self._patterns:
            return None
        changes = await self._sandbox.changes(self._folder, self._patterns, self._known, awaited)
        known = {path: change.digest for path, change in changes.items()}
        if known and known != self._known:
            parts = [_encoded(self._redact(_decoded(change.data))) for change in changes.values()]
            listing = [
                [path, change.continues, len(part)]
                for (path, change), part in zip(changes.items(), parts, strict=True)
            ]
            data = b"".join([json.dumps(listing).encode(), b"\n", *parts])
            self._commit = await asyncio.to_thread(self._checkpoints.keep_bytes, data, self._commit)
            self._known = known
        return self._commit if known else None


def files_in(checkpoints: CheckpointRepo, commit: str) -> dict[str, bytes]:
    """Return the files of a saved conversation, by path. It blocks."""
    files: dict[str, list[bytes]] = {}
    try:
        for data in map(io.BytesIO, checkpoints.kept_series(commit)):
            earlier, files = files, {}
            for path, continues, size in json.loads(data.readline()):
                if not is_below(path):
                    raise ValueError("a path leaves its folder")
                files[path] = earlier.get(path, []) if continues else []
                files[path].append(data.read(size))
    except (ValueError, TypeError, AttributeError) as error:
        raise RunFailed(f"An engine's saved conversation ({commit[:12]}) is damaged: {error}") from error
    return {path: b"".join(parts) for path, parts in files.items()}


def moved(text: str, old: str, new: str) -> str:
    """Return the text with the clone's old path replaced. A host sandbox has another path each time."""
    if not old or old == new:
        return text
    return re.sub(rf"(?:(?<![\w./-])|(?<=\\[nt])){re.escape(old)}(?![\w-])", lambda _: new, text)


def _decoded(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
