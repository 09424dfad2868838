"""Tells an agent of the run's attachments, and keeps copies of them in its sandbox."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from orchestra.core.errors import ToolError
from orchestra.core.media import ATTACHMENTS_FOLDER, BINARY, TEXT, Media
from orchestra.core.workspace import Workspace
from orchestra.journal.media import MediaStore
from orchestra.models.media_tokens import typical_tokens

_MAX_SHOWN_TEXT_BYTES = 8_000
_MAX_SHOWN_PAGES = 10
_INDEX = ".index"
# A `HOME` that the settings moved into the clone would put the copies in the change.
_FIND_HOME = 'case "$HOME/" in "$PWD"/*) exit 1;; /?*) printf "\\n%s" "$HOME";; *) exit 1;; esac'


def introduce(files: Sequence[Media], tools: Sequence[str], window: int) -> tuple[str, tuple[Media, ...]]:
    """Return a note that lists the files, and those to show at once. They take at most a third of the window."""
    room, shown, lines = window // 3, [], []
    for media in files:
        # What is shown is paid for at every step of every agent.
        is_long = media.pages > _MAX_SHOWN_PAGES or (
            media.media_type == TEXT and media.size > _MAX_SHOWN_TEXT_BYTES
        )
        can_show = media.media_type != BINARY and not (is_long and "read_file" in tools)
        if is_shown := can_show and typical_tokens(media, window) <= room:
            room -= typical_tokens(media, window)
            shown.append(media)
        lines.append(
            f"- {ATTACHMENTS_FOLDER}{media.name} ({media.summary}{'' if is_shown else '; not shown'})"
        )
    readers = [name for name in ("read_file", "shell") if name in tools]
    how = f" Use these paths in {' or '.join(readers)}." if readers else ""
    heading = f"[Runner] The user attached these files. They are outside the repository.{how}"
    return "\n".join([heading, *lines]), tuple(shown)


def _entry(media: Media) -> str:
    return f"{media.commit}/{media.name}"


class SandboxCopies:
    """The attachments in one workspace's home folder."""

    def __init__(self, store: MediaStore, workspace: Workspace) -> None:
        self.files: list[Media] = []
        self._store = store
        self._workspace = workspace
        self._folder = ""

    async def ensure(self) -> None:
        """Copy the files that the sandbox lacks, because they are new or because it was replaced.

        A failure, such as a full disk, must not stop every tool. `read_file` needs no copy.
        """
        if self.files and self._lacking(await self._listed()):
            with suppress(ToolError):
                await self._copy()

    async def _copy(self) -> None:
        found = await self._workspace.run(_FIND_HOME, timeout=60)
        if found.exit_code != 0:
            return
        self._folder = found.output.rpartition("\n")[2] + ATTACHMENTS_FOLDER.removeprefix("~")
        listed = await self._listed()
        for media in self._lacking(listed):
            data = await asyncio.to_thread(self._store.get, media)
            await self._workspace.write(self._folder + media.name, data)
            listed.append(_entry(media))
        await self._workspace.write(self._folder + _INDEX, "\n".join(listed).encode())

    def _lacking(self, listed: Sequence[str]) -> list[Media]:
        return [media for media in self.files if _entry(media) not in listed]

    async def _listed(self) -> list[str]:
        if self._folder:
            with suppress(ToolError):
                return (await self._workspace.read(self._folder + _INDEX)).decode(errors="replace").split()
        return []
