"""Opens workspaces for parallel work, limits their number, and saves work that was never merged."""

import asyncio
import re
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from orchestra.core.effects import Kept
from orchestra.core.errors import OrchestraError
from orchestra.core.workspace import Workspace, Workspaces
from orchestra.journal.journal import Journal
from orchestra.repo.checkpoints import CheckpointRepo

_LAST_CHECKPOINT_SECONDS = 20


class ParallelWorkspaces:
    """The workspaces of one run other than its main one."""

    def __init__(
        self, journal: Journal, workspaces: Workspaces, checkpoints: CheckpointRepo, limit: int
    ) -> None:
        self._journal = journal
        self._workspaces = workspaces
        self._checkpoints = checkpoints
        self._spare = limit - 1
        self._working: Counter[str] = Counter()
        self._freed = asyncio.Event()
        self._unmerged: dict[str, tuple[Workspace, str]] = {}
        self._rivals: set[str] = set()

    def open(self, name: str, commit: str) -> Workspace:
        """Open a workspace at `commit`, or at its last checkpoint if the run was resumed."""
        return self._workspaces.open(name, self._journal.last_checkpoint(name) or commit)

    def fork(self, name: str, parent: Workspace, commit: str, *, rival: bool) -> Workspace:
        """Open a workspace whose files are saved if the run stops. A `rival`'s are never merged unasked."""
        workspace = self.open(name, commit)
        self._unmerged[name] = workspace, commit
        if rival or parent.name in self._rivals:
            self._rivals.add(name)
        return workspace

    def forget(self, workspace: Workspace) -> None:
        """Stop tracking a workspace whose files have been merged, kept or dropped."""
        self._unmerged.pop(workspace.name, None)

    @asynccontextmanager
    async def slot(self, siblings: str) -> AsyncIterator[None]:
        """Wait until `max_parallel` allows one more workspace to be in use.

        One of each set of siblings takes its waiting parent's place, so nested teams cannot deadlock.
        """
        while self._working[siblings] and not self._spare:
            await self._freed.wait()
        self._spare -= bool(self._working[siblings])
        self._working[siblings] += 1
        try:
            yield
        finally:
            self._working[siblings] -= 1
            self._spare += bool(self._working[siblings])
            self._freed.set()
            self._freed = asyncio.Event()

    async def keep(self, name: str, commit: str) -> str:
        """Save a commit under a ref of the user's repository, and return the ref.

        The workspace `lead#1/coder#2` is kept as `lead--coder+2`.
        """
        readable = re.sub(r"#1(?!\d)", "", name).replace("#", "+").replace("/", "--")
        ref = f"refs/orchestra/kept/{self._journal.run_id}/" + re.sub(r"[^\w+-]", "_", readable)
        await asyncio.to_thread(self._checkpoints.copy_out, commit, ref)
        return ref

    async def salvage(self, main: Workspace) -> None:
        """Keep each unmerged fork under a ref as the run stops, and merge what is clean into `main`.

        No checkpoint is recorded, so a resume continues each fork as if this had not happened.
        """
        if not self._unmerged:
            return
        with suppress(OrchestraError, TimeoutError):
            async with asyncio.timeout(_LAST_CHECKPOINT_SECONDS):
                forks = [workspace for workspace, _ in self._unmerged.values()]
                await asyncio.gather(*(workspace.checkpoint(thorough=True) for workspace in (main, *forks)))
        files = main.head
        for name, (workspace, start) in self._unmerged.items():
            if workspace.head == start:
                continue
            ref = await self.keep(name, workspace.head)
            merge = await asyncio.to_thread(self._checkpoints.merge, files, workspace.head)
            included = not merge.conflicts and name not in self._rivals
            files = merge.commit if included else files
            reason = f"The run stopped first. This work is {'also' if included else 'not'} on its branch."
            self._journal.append(Kept(ref, workspace.head, reason, unfinished=True))
        # Closed first, so that only its head moves and no sandbox is waited for.
        await main.close()
        await main.restore(files)
