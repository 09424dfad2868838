"""A workspace in which a person works by hand. Its sandbox is never replaced."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Self

from orchestra.core.errors import RunFailed, SetupFailed
from orchestra.core.text import inert, one_line
from orchestra.repo.packs import BadPack
from orchestra.workspace.builder import Builder
from orchestra.workspace.clone import Checkpoint
from orchestra.workspace.live_sandbox import LiveSandbox
from orchestra.workspace.pool import SandboxWorkspaces
from orchestra_sandbox.console import Console, Terminal
from orchestra_sandbox.errors import SandboxError

CHECKPOINT_SECONDS = 3.0
_NAME = "shell"
_FINISH_SECONDS = 120
_MESSAGE_BYTES = 8000
_CAUSES = {
    "ignored": "ignored by Git, or made by setup",
    "submodule": "inside a submodule",
    "filter": "in need of a Git filter",
    "stash": "stashed",
    "branch": "on another branch",
}


class ManualWorkspace:
    """Runs a person's programs in a sandbox, and takes checkpoints meanwhile in case the sandbox dies."""

    def __init__(self, live: LiveSandbox, builder: Builder, commit: str, warnings: Sequence[str]) -> None:
        self.sandbox = live.sandbox
        self.first = self.head = commit
        self.warnings = warnings
        """What went wrong while it was being set up."""
        self.base_setup_failed = bool(builder.setup_failures)
        self.failure = ""
        """Why `head` may lack the latest changes."""
        self.left_out: dict[str, list[str]] = {}
        """After `finish`: by their cause, the changed files that `head` lacks."""
        self.commit_messages = ""
        """After `finish`: those of the commits that were made in the sandbox."""
        self._live = live
        self._builder = builder
        self._consoles: list[Console] = []
        self._finishing = asyncio.Event()
        self._watching = asyncio.create_task(self._watch())

    @classmethod
    async def open(cls, workspaces: SandboxWorkspaces, commit: str, noted: Sequence[str]) -> Self:
        """Start a sandbox at `commit` as the checks get it, even if its setup fails.

        `noted` is where the warnings of `workspaces` collect.
        """
        workspaces.on_setup_failure = "go on"
        builder = await workspaces.builder()
        failed = []
        try:
            try:
                live = await builder.build(commit, for_checks=True)
            except SetupFailed as error:
                # A sandbox for checks ends when setup fails on the change. An agent's goes on.
                failed.append(str(error))
                live = await builder.build(commit, for_checks=False)
            try:
                await live.wait_for_snapshot()
                if failed:
                    await live.clone.point(commit)
            except BaseException:
                await live.close()
                raise
        except SandboxError as error:
            raise RunFailed(inert(str(error))) from error
        failed = [*builder.setup_failures.values(), *failed]
        # The builder words its own warning of a failure for a team.
        others = [text for text in dict.fromkeys(noted) if not text.endswith(tuple(failed))]
        return cls(live, builder, commit, [*others, *failed])

    async def start(
        self, command: str | None, terminal: Terminal | None, merged: bool, env: Mapping[str, str]
    ) -> Console:
        console = await Console.start(self.sandbox, command, terminal=terminal, merged=merged, env=env)
        self._consoles.append(console)
        return console

    def refusals(self) -> list[str]:
        """Return a sentence for each connection that was refused since the last call."""
        return self._builder.report_refusals(self._live, _NAME)

    async def finish(self) -> None:
        """End the programs, and take the last checkpoint."""
        self._finishing.set()
        try:
            async with asyncio.timeout(_FINISH_SECONDS):
                await asyncio.gather(self._watching, *(console.stop() for console in self._consoles))
                if taken := await self._checkpoint(thorough=True):
                    self._list_left_out(taken)
                    await self._read_commit_messages()
        except TimeoutError:
            self.failure = "The sandbox did not hand over its files in time."

    async def close(self) -> None:
        self._watching.cancel()
        await self._live.close()

    async def _watch(self) -> None:
        while not self.failure:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._finishing.wait(), CHECKPOINT_SECONDS)
                return
            await self._checkpoint(thorough=False)

    async def _checkpoint(self, *, thorough: bool) -> Checkpoint | None:
        # The sandbox counts a checkpoint as taken once it is sent, so none can follow one that was lost.
        if self.failure:
            return None
        filtered = self._builder.template.uses_other_filters
        try:
            taken = await self._live.clone.checkpoint(
                self.head, [], thorough=thorough, before_check=False, filtered=filtered
            )
        except (SandboxError, BadPack, RunFailed) as error:
            self.failure = one_line(inert(str(error)), 1000)
            return None
        self.head = taken.commit
        return taken

    def _list_left_out(self, taken: Checkpoint) -> None:
        for path, cause in (dict.fromkeys(taken.output, "ignored") | taken.left_out).items():
            self.left_out.setdefault(_CAUSES.get(cause, cause), []).append(path)
        if taken.too_large:
            self.left_out["too large"] = taken.too_large

    async def _read_commit_messages(self) -> None:
        if self.head == self.first:
            return
        with suppress(SandboxError):
            command = f"git log --reverse --format=%B {self.first}..HEAD -- 2>/dev/null"
            log = await self.sandbox.run(command, timeout=10, keep=_MESSAGE_BYTES)
            self.commit_messages = self._builder.redact(inert(log.head.decode(errors="replace"))).strip()
