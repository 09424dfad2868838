"""From the workspace's files to proof, a commit on a branch, and a pull request."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace

from orchestra.agents.context import Context
from orchestra.agents.people import unread
from orchestra.core.effects import Checkpointed, Committed, Landed, Published, Remembered, Verified
from orchestra.core.proof import Proof
from orchestra.core.spec import RunSpec
from orchestra.core.status import Status
from orchestra.proof.verifier import CheckVerifier
from orchestra.proof.wording import listed
from orchestra.report.commit_message import commit_message, subject
from orchestra.report.story import Story

_MARKER = re.compile(rb"^(?:<{7}|>{7}) [0-9a-f]{40}", re.M)


class Delivery:
    def __init__(
        self,
        spec: RunSpec,
        context: Context,
        verifier: CheckVerifier,
        setup_done: Callable[[], Awaitable[None]],
    ) -> None:
        self._spec = spec
        self._crew = context.crew
        self._scope = context.scope
        self._workspace = context.workspace
        self._journal = context.crew.journal
        self._history = context.crew.history
        self._verifier = verifier
        self._setup_done = setup_done

    async def final_files(self) -> str:
        """The base, where the team was given others' work and left it as it was."""

        async def checkpoint() -> Checkpointed:
            await self._setup_done()
            await self._workspace.checkpoint(thorough=True)
            return Checkpointed(self._spec.base if await self._adds_nothing() else self._workspace.head)

        recorded = await self._scope.effect(
            "final", checkpoint, workspace=self._workspace, changes_files=True
        )
        return recorded.commit

    async def _adds_nothing(self) -> bool:
        start = self._spec.start
        if start is None or len(start.parents) > 1 or self._journal.of_kind("committed"):
            return False
        return not await self.differ(start.commit, self._workspace.head)

    async def differ(self, old: str, new: str) -> bool:
        return old != new and await asyncio.to_thread(
            lambda: self._history.tree(old) != self._history.tree(new)
        )

    async def prove(self, commit: str) -> Proof:
        """The proof's commit is the one to land: files that the checks themselves create are left out of it."""
        proof = await self._verify(commit)
        changes = await asyncio.to_thread(self._history.changes, self._spec.base, commit)
        litter = [each.path for each in changes if each.kind == "added" and each.path in proof.created]
        if not litter:
            return proof

        async def tidy() -> Checkpointed:
            tidied = await asyncio.to_thread(self._history.with_files_from, commit, self._spec.base, litter)
            await self._workspace.restore(tidied)
            self._progress(f"Leaving out what the checks create: {', '.join(litter[:10])}")
            return Checkpointed(tidied)

        tidied = await self._scope.effect("tidy", tidy, workspace=self._workspace, changes_files=True)
        return await self._verify(tidied.commit)

    async def land(self, files: str, title: str | None, explanation: str, series: str = "land") -> str:
        """One commit on top of the run's last one. It is recorded first, so a crash cannot make a second."""

        async def commit() -> Committed:
            earlier = self._journal.of_kind("committed")
            last = Committed.of(earlier[-1]) if earlier else None
            if last and not await self.differ(last.commit, files):
                return last
            line = subject(title, self._spec.goal)
            message = self._crew.redact(commit_message(line, explanation, self._spec.id))
            first_parents = self._spec.start.parents if self._spec.start else [self._spec.base]
            parents = [last.commit] if last else first_parents
            sign = not self._spec.trial
            made = await asyncio.to_thread(self._history.commit, files, parents, message, sign=sign)
            return Committed(made, line)

        made = (await self._scope.effect(f"{series}_commit", commit, inputs=files, exact=True)).commit

        async def move_branch() -> Landed:
            if self._spec.trial:
                return Landed(made, "")
            await asyncio.to_thread(self._history.land, made, self._spec.branch)
            return Landed(made, self._spec.branch)

        await self._scope.effect(series, move_branch, inputs=made, exact=True)
        return made

    async def keep_unfinished(self, reason: str) -> None:
        """Land the files of a run that stopped short. A resume does not come this way, so the keys are new."""
        series = f"stop{len(self._journal.events)}"
        story = Story.of(self._journal.events)
        files = self._workspace.head
        start = self._spec.start.commit if self._spec.start else self._spec.base
        if self._spec.read_only or not await self.differ(story.head or start, files):
            return

        async def inspect() -> Verified:
            return Verified(await self._verifier.inspect(files))

        if not story.proof or await self.differ(story.proof.commit, files):
            await self._scope.effect(f"{series}_inspect", inspect)
        await self.land(
            files, story.title, f"The run stopped before this work was finished. {reason}", series
        )

    async def publish(self, commit: str, status: Status) -> None:
        async def publish() -> Published | Remembered:
            from orchestra.runs.publishing import Publisher

            tried = any(event.data["commit"] == commit for event in self._journal.of_kind("publishing"))
            if tried and unread(self._journal):
                # Failing in the same way again would keep the follow-up from ever being heard.
                return Remembered("left for the follow-up")
            parts = self._journal, self._history, self._crew.team, self._crew.redact
            return await asyncio.to_thread(lambda: Publisher(*parts).publish(commit, status))

        await self._scope.effect("publish", publish, inputs=commit, exact=True)

    async def confirm(self, status: Status) -> Status:
        """A fetched record's proof is only another machine's claim, so no run succeeds on it alone."""
        journal = self._journal
        claims = [each for kind in ("verified", "committed", "landed") for each in journal.of_kind(kind)[-1:]]
        landed = journal.of_kind("landed")
        if status is not Status.SUCCEEDED or not landed or all(c.seq > journal.imported for c in claims):
            return status
        proof = await self._verifier.verify(Landed.of(landed[-1]).commit)
        journal.append(Verified.kind, Verified(proof))
        fails = proof.passed is False or any(flag.blocks_push for flag in proof.flags)
        return Status.CHECKS_FAILED if fails else status

    async def _verify(self, commit: str) -> Proof:
        async def verify() -> Verified:
            if unresolved := await asyncio.to_thread(self._unresolved, commit):
                feedback = f"Conflict markers remain in {listed(unresolved)}. Resolve those conflicts."
                return Verified(
                    replace(await self._verifier.inspect(commit), passed=False, feedback=feedback)
                )
            return Verified(await self._verifier.verify(commit))

        return (await self._scope.effect("verify", verify, inputs=commit, exact=True)).proof

    def _unresolved(self, commit: str) -> list[str]:
        """Checks need not read every file that was in conflict."""
        files, start = self._history.files(commit), self._spec.start
        return [
            path for path in (start.conflicts if start else ()) if _MARKER.search(files.read(path) or b"")
        ]

    def _progress(self, text: str) -> None:
        self._journal.note("progress", {"text": text})
