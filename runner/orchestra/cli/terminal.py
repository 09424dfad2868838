"""Connects this process's standard streams, and its terminal, to a program in a sandbox."""

import asyncio
import os
import re
import select
import signal
import stat
import termios
import tty
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from orchestra.core.concurrency import background
from orchestra_sandbox.console import Console, Ended, Terminal

STDIN, STDOUT, STDERR = 0, 1, 2
_READ_BYTES = 2**16


def own_terminal(*, with_stderr: bool) -> Terminal | None:
    """Return this process's terminal, if it is in the foreground and its streams are not redirected."""
    streams = (STDIN, STDOUT, STDERR) if with_stderr else (STDIN, STDOUT)
    if not all(map(os.isatty, streams)) or _is_in_background():
        return None
    return Terminal(os.environ.get("TERM", ""), *_size())


def has_one_output() -> bool:
    """Return whether stdout and stderr are the same file, so that the order between them matters."""
    with suppress(OSError):
        return os.path.sameopenfile(STDOUT, STDERR)
    return False


async def through_terminal(console: Console) -> Ended:
    """Give the program the terminal until it ends, and then put the terminal back as it was."""
    modes = ScreenModes()

    async def show(data: bytes) -> None:
        modes.follow(data)
        await _write(STDOUT, data)

    async with background() as start:
        with _raw(modes), _handling(signal.SIGWINCH, lambda: start(_resize(console))):
            await _resize(console)
            return await console.attach(_keys(), show, show)


async def through_pipes(console: Console) -> Ended:
    """Pass the three streams through until the program ends. The first Ctrl-C is its own; a second ends it."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task
    async with background() as start:

        def interrupt() -> None:
            loop.add_signal_handler(signal.SIGINT, task.cancel)
            start(console.interrupt())

        loop.add_signal_handler(signal.SIGINT, interrupt)
        try:
            return await console.attach(_input(), partial(_write, STDOUT), partial(_write, STDERR))
        except BrokenPipeError:
            return Ended(128 + signal.SIGPIPE, "")
        finally:
            loop.add_signal_handler(signal.SIGINT, task.cancel)


class ScreenModes:
    """Follows the terminal modes that a program switches, so that they can be undone if it dies."""

    _SWITCH = re.compile(rb"\x1b\[\?([\d;]{1,60})([hl])")
    _LONGEST = 64
    # Cursor keys, wrapping, the cursor, the alternate screen, mouse and focus reports, and bracketed paste.
    _USUAL = {b"7": b"h", b"25": b"h"} | dict.fromkeys(
        b"1 47 1000 1002 1003 1004 1006 1047 1049 2004".split(), b"l"
    )

    def __init__(self) -> None:
        self._now = dict(self._USUAL)
        self._tail = b""

    def follow(self, output: bytes) -> None:
        # A sequence may be split between two pieces of output.
        output = self._tail + output
        for numbers, state in self._SWITCH.findall(output):
            self._now.update((number, state) for number in numbers.split(b";") if number in self._USUAL)
        self._tail = output[-self._LONGEST :]

    def undo(self) -> bytes:
        """Return the output that puts the modes and the text's colors back."""
        changed = (mode + usual for mode, usual in self._USUAL.items() if self._now[mode] != usual)
        return b"".join(b"\x1b[?" + switch for switch in changed) + b"\x1b[m"


@contextmanager
def _raw(modes: ScreenModes) -> Iterator[None]:
    before = termios.tcgetattr(STDIN)
    try:
        # TCSANOW, so that what was typed ahead is kept.
        tty.setraw(STDIN, termios.TCSANOW)
        yield
    finally:
        with suppress(OSError, termios.error):  # The terminal may have been closed.
            termios.tcsetattr(STDIN, termios.TCSANOW, before)
            _write_all(STDOUT, modes.undo())


@contextmanager
def _handling(number: int, handler: Callable[[], object]) -> Iterator[None]:
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(number, handler)
    try:
        yield
    finally:
        loop.remove_signal_handler(number)


async def _resize(console: Console) -> None:
    with suppress(OSError):
        await console.resize(*_size())


def _size() -> tuple[int, int]:
    size = os.get_terminal_size(STDOUT)
    return size.lines or 24, size.columns or 80


def _is_in_background() -> bool:
    """Return whether reading the terminal would stop this process."""
    with suppress(OSError):
        return os.tcgetpgrp(STDIN) != os.getpgrp()
    return False


async def _keys() -> AsyncIterator[bytes]:
    async for chunk in _input():
        yield chunk
    # In raw mode, input ends only when the terminal is closed, and no signal need come of that.
    raise EOFError


async def _input() -> AsyncIterator[bytes]:
    with suppress(OSError):
        while not _is_in_background():
            await _readable()
            with suppress(BlockingIOError):
                if not (chunk := os.read(STDIN, _READ_BYTES)):
                    return
                yield chunk


async def _readable() -> None:
    """Wait for input, without making stdin non-blocking: other programs share it."""
    if stat.S_ISREG(os.fstat(STDIN).st_mode) or select.select([STDIN], [], [], 0)[0]:
        return await asyncio.sleep(0)
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(STDIN, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(STDIN)


def _write(descriptor: int, data: bytes) -> Coroutine[None, None, None]:
    # In a thread, since a slow reader must not keep the sandbox's stream from being answered.
    return asyncio.to_thread(_write_all, descriptor, data)


def _write_all(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
