"""A command on a real pseudo-terminal, as a person at a keyboard sees it."""

import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import time

PATIENCE = 120


class TerminalSession:
    def __init__(self, arguments, cwd, rows=31, columns=107):
        self._ours, self._theirs = os.openpty()
        self.resize(rows, columns)
        self._usual = termios.tcgetattr(self._theirs)
        self._unread = self.screen = ""
        self.process = subprocess.Popen(
            arguments,
            cwd=cwd,
            env=os.environ | {"TERM": "xterm-unheard-of"},
            **dict.fromkeys(("stdin", "stdout", "stderr"), self._theirs),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._theirs)
        self.hang_up()

    @property
    def is_as_it_was(self):
        return termios.tcgetattr(self._theirs) == self._usual

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def ask(self, line, answer):
        self.type(line + "\r")
        return self.expect(answer)

    def expect(self, pattern):
        """Reads up to the first match of a pattern, and returns the match."""
        deadline = time.monotonic() + PATIENCE
        while not (found := re.search(pattern, self._unread)):
            has_ended = self.process.poll() is not None
            assert self._read() or (not has_ended and time.monotonic() < deadline), (
                f"{pattern}\n{self.screen}"
            )
        self._unread = self._unread[found.end() :]
        return found

    def resize(self, rows, columns):
        fcntl.ioctl(self._ours, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def hang_up(self):
        if self._ours is not None:
            os.close(self._ours)
            self._ours = None

    def wait(self):
        deadline = time.monotonic() + PATIENCE
        while self._ours is not None and (self.process.poll() is None, self._read()) != (False, False):
            assert time.monotonic() < deadline, self.screen
        return self.process.wait(PATIENCE)

    def _read(self):
        if not select.select([self._ours], [], [], 0.05)[0]:
            return False
        text = os.read(self._ours, 2**16).decode(errors="replace")
        self._unread += text
        self.screen += text
        return True
