"""A workspace that keeps its files in memory, for tests of the agent loop, topologies and limits.

It saves the start of a sandbox, and imitates only the reading and writing of plain files. At the first
command, link or ignore rule it moves its files to a real workspace, so a test never sees a
difference. `tests/workspace/test_conformance.py` holds it to the real one.
"""

import asyncio
import posixpath
import re
from fnmatch import fnmatch

from orchestra.core.errors import ToolError
from orchestra.workspace.pool import SandboxWorkspaces
from orchestra_sandbox.guest.ignores import CACHES

_PLAIN_PATH = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*")
_FILE_MODES = ("100644", "100755")
_GIT_RULES = (".gitignore", ".gitattributes", ".gitmodules")


class MemoryWorkspaces(SandboxWorkspaces):
    def open(self, name, commit, *, for_checks=False):
        real = super().open(name, commit, for_checks=for_checks)
        return real if for_checks or self._environment.setup else MemoryWorkspace(real, self._checkpoints)


class MemoryWorkspace:
    def __init__(self, real, history):
        self.in_memory = True
        self._real, self._checkpoints = real, history
        self._written = {}
        self._committed = {}
        self._moving = asyncio.Lock()

    def __getattr__(self, name):
        """The real workspace keeps `name`, `head` and the notices, which need no sandbox."""
        return getattr(self._real, name)

    async def start(self):
        if not self.in_memory:
            await self._real.start()

    async def run(self, command, **options):
        return await (await self._on_disk()).run(command, **options)

    async def run_check(self, command, **options):
        return await (await self._on_disk()).run_check(command, **options)

    async def read(self, path, *, limit=16 * 2**20):
        if not self._is_plain(path):
            return await (await self._on_disk()).read(path, limit=limit)
        if (data := self._content(path)) is None:
            raise ToolError(f"{path}: No such file or directory")
        if len(data) > limit:
            raise ToolError(f"{path} has {len(data):,} bytes, over the limit of {limit:,}.")
        return data

    async def write(self, path, data):
        if self._is_plain(path):
            self._written[path] = data
        else:
            await (await self._on_disk()).write(path, data)

    async def checkpoint(self, *, thorough=False):
        if not self.in_memory:
            return await (await self._on_disk()).checkpoint(thorough=thorough)
        written, self._written = self._written, {}
        changed = {path: data for path, data in written.items() if data != self._content(path)}
        if not changed:
            return None
        await self._real.restore(self._commit(changed))
        return self.head

    async def restore(self, commit):
        self._written = {}
        await self._real.restore(commit)

    async def close(self):
        self._written = {}
        await self._real.close()

    def _content(self, path):
        if path in self._written:
            return self._written[path]
        files = self._checkpoints.files(self.head)
        if not (entry := files.entries.get(path)):
            return None
        if entry.id not in self._committed:
            self._committed[entry.id] = files.read(path)
        return self._committed[entry.id]

    def _is_plain(self, path):
        """Whether a regular file is at the path, or could be, and Git has no rule for it."""
        if not (self.in_memory and _PLAIN_PATH.fullmatch(path)):
            return False
        if any(fnmatch(part, rule.strip("/")) for part in path.split("/") for rule in CACHES):
            return False
        modes = dict.fromkeys(self._written, _FILE_MODES[0])
        modes |= {name: entry.mode for name, entry in self._checkpoints.files(self.head).entries.items()}
        return not any(
            mode not in _FILE_MODES
            or posixpath.basename(name) in _GIT_RULES
            or name.startswith(f"{path}/")
            or path.startswith(f"{name}/")
            for name, mode in modes.items()
        )

    def _commit(self, files):
        entries = self._checkpoints.files(self.head).entries
        script = b"commit refs/memory\nmark :1\ncommitter Test <test@example.com> 0 +0000\ndata 0\n"
        script += f"from {self.head}\n".encode()
        for path, data in files.items():
            mode = entries[path].mode if path in entries else _FILE_MODES[0]
            script += f"M {mode} inline {path}\ndata {len(data)}\n".encode() + data + b"\n"
        script += b"\nget-mark :1\nreset refs/memory\n"
        return self._checkpoints.git("fast-import", "--quiet", stdin=script).text

    async def _on_disk(self):
        self.in_memory = False
        async with self._moving:
            for path, data in self._written.items():
                await self._real.write(path, data)
            self._written = {}
        return self._real
