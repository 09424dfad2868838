"""A person plays the model: requests go to stderr, and replies come from stdin."""

import asyncio
import fcntl
import json
import os
import select
import sys
import termios
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

from orchestra.core.atomic import write_atomically
from orchestra.core.errors import Waiting
from orchestra.core.home import orchestra_home
from orchestra.core.media import Media
from orchestra.core.messages import Message, Reply, ToolResult
from orchestra.core.model import Request
from orchestra.core.text import inert
from orchestra.models.media_fitting import media_in
from orchestra.models.providers.manual_format import HELP, ReplyReader, Typo

_STDIN = 0


class ManualModel:
    def __init__(self) -> None:
        self._seen: dict[str, Request] = {}

    async def complete(self, request: Request) -> Reply:
        who = request.conversation or "the agent"
        async with _terminal(asyncio.get_running_loop()):
            _show(f"\n======== {who} asks ========", *_changes_since(request, self._seen.get(who)))
            if not self._seen:
                _show("-------- how to reply", HELP)
            reply = await _read_reply(request, who)
        self._seen[who] = replace(request, messages=[*request.messages, reply])
        return reply

    def takes_optional_round(self) -> bool:
        return not _input_ended()

    async def close(self) -> None:
        """Do nothing, since stdin is not ours to close."""


@lru_cache(maxsize=1)
def _terminal(loop: asyncio.AbstractEventLoop) -> asyncio.Lock:
    """Return the lock that lets one agent at a time use the terminal."""
    return asyncio.Lock()


def _changes_since(request: Request, seen: Request | None) -> Iterator[str]:
    if not seen or seen.system != request.system:
        yield f"-------- system\n{request.system}"
    if not seen or list(seen.tools) != list(request.tools):
        yield "-------- tools" if request.tools else "-------- no tools"
        for tool in request.tools:
            yield f"{tool.name}: {tool.description}\n    {json.dumps(tool.parameters, ensure_ascii=False)}"
    before = seen.messages if seen else ()
    pairs = zip(before, request.messages, strict=False)
    same = len(list(takewhile(lambda pair: _spell(pair[0]) == _spell(pair[1]), pairs)))
    if same < len(before):
        yield f"-------- the conversation was rewritten after message {same}"
    for message in request.messages[same:]:
        yield _spell(message)
        for media in media_in([message]):
            yield f"-------- {media.name} ({media.summary}): look at {_saved(media, request)}"


def _saved(media: Media, request: Request) -> Path:
    """Write a picture to the run's folder, where it is still found after the end of input has parked the run."""
    run_id = request.conversation.partition("/")[0]
    folder = orchestra_home().run_folder(run_id if run_id.isalnum() else "manual")
    path = folder / "pictures" / f"{media.commit[:12]}.{media.media_type.partition('/')[2]}"
    write_atomically(path, request.read(media), private=True)
    return path


def _spell(message: Message) -> str:
    if isinstance(message, ToolResult):
        return f"-------- {'error from' if message.is_error else 'result of'} {message.name}\n{message.text}"
    if isinstance(message, Reply):
        calls = [f"@{call.name} {json.dumps(call.arguments, ensure_ascii=False)}" for call in message.calls]
        return "\n".join(filter(None, ["-------- you", message.text, *calls]))
    return f"-------- user\n{message.text}"


async def _read_reply(request: Request, who: str) -> Reply:
    while True:
        _show(f"======== reply as {who}; end with a line that is only a full stop ========")
        reader = ReplyReader(request.tools)
        while (line := await _read_line()) is not None and not reader.feed(line):
            pass
        if line is None:
            unfinished = " The last reply had no closing full stop, and was dropped." * bool(
                reader.lines_read
            )
            raise Waiting(f"Input ended while {who} was waiting for your reply.{unfinished}")
        try:
            return reader.reply()
        except Typo as typo:
            _show(str(typo), "Nothing was sent. Give the whole reply again.")


async def _read_line() -> str | None:
    """Return the next line of stdin, or None at its end.

    It never blocks, so that Ctrl-C gets through, and takes no byte past the line, which may be another
    reader's.
    """
    line = bytearray()
    while not line.endswith(b"\n"):
        try:
            if not select.select([_STDIN], [], [], 0)[0]:
                await asyncio.sleep(0.02)
                continue
            byte = os.read(_STDIN, 1)
        except OSError:
            byte = b""
        if not byte:
            break
        line += byte
    return line.decode("utf-8-sig", "replace").removesuffix("\n").removesuffix("\r") if line else None


def _input_ended() -> bool:
    """Return whether stdin is at its end, found without reading from it: it is then ready, with no bytes to
    give.
    """
    try:
        if not select.select([_STDIN], [], [], 0)[0]:
            return False
        return not any(fcntl.ioctl(_STDIN, termios.FIONREAD, bytes(4)))
    except OSError:
        return True


def _show(*blocks: str) -> None:
    print(inert("\n".join(blocks)), file=sys.stderr, flush=True)
