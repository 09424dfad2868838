"""From the workspace's files to proof, a commit on a branch, and a pull request."""

import asyncio
import posixpath
import re
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from orchestra.agents.context import Context
from orchestra.agents.inbox import unread
from orchestra.core.effects import (
    Checkpointed,
    Committed,
    Judged,
    Kept,
    Landed,
    Published,
    Remembered,
    Verified,
)
from orchestra.core.errors import OrchestraError
from orchestra.core.files import FileChange
from orchestra.core.proof import Flag, Proof
from orchestra.core.spec import RunSpec
from orchestra.core.status import Status
from orchestra.core.workspace import Workspace
from orchestra.journal.journal import Journal
from orchestra.proof.feedback import listed
from orchestra.proof.markers import files_with_new_markers
from orchestra.proof.paths import is_lock_file
from orchestra.proof.verdict import Work, status_of
from orchestra.proof.verifier import CheckVerifier
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.report.commit_message import commit_message, subject
from orchestra.report.run_state import RunState, without_flags
from orchestra.workspace.left_out import CAUSES, NOTE, describe

_CHECKPOINT_SECONDS = 20
_MARKER = re.compile(rb"^(?:<{7}|>{7}) [0-9a-f]{40}", re.M)
_FILE_TOOLS = ("write_file", "edit_file")


class Delivery:
    def __init__(
        self,
        spec: RunSpec,
        context: Context,
        verifier: CheckVerifier,
        setup_done: Callable[[], Awaitable[None]],
    ) -> None:
        self._spec = spec
        self._services = context.services
        self._scope = context.scope
        self._workspace = context.workspace
        self._journal = context.services.journal
        self._history = context.services.history
        self._verifier = verifier
        self._setup_done = setup_done
        self.left_out = ""
        """What the last `final_files` lack, in words."""

    async def final_files(self) -> str:
        """The base, where the team was given others' work and left it as it was."""

        async def checkpoint() -> Checkpointed:
            await self._setup_done()
            await self._workspace.checkpoint(thorough=True)
            commit = self._spec.base if await self._adds_nothing() else self._workspace.head
            return Checkpointed(commit, await self._left_out())

        recorded = await self._scope.effect(
            "final", checkpoint, workspace=self._workspace, changes_files=True
        )
        self.left_out = recorded.left_out
        return recorded.commit

    async def _left_out(self) -> str:
        return await asyncio.to_thread(_describe_left_out, self._workspace, self._journal, self._history)

    async def brought_up_to_date(self, proof: Proof) -> Proof:
        """What is left out can change while the commit stays the same, and needs no new run of the checks."""
        current = _with_left_out_flag(proof, self.left_out)

        async def record() -> Verified:
            return Verified(current)

        return proof if current == proof else (await self._scope.effect("left_out", record)).proof

    async def _adds_nothing(self) -> bool:
        start = self._spec.start
        if start is None or len(start.parents) > 1 or self._journal.of_kind("committed"):
            return False
        return not await self.differ(start.commit, self._workspace.head)

    async def differ(self, old: str, new: str) -> bool:
        return old != new and await asyncio.to_thread(
            lambda: self._history.tree(old) != self._history.tree(new)
        )

    async def prove(self, commit: str, follow_ups: Sequence[str]) -> Proof:
        """The proof's commit is the one to land: files that the checks themselves create are left out of it."""
        proof = await self._verify(commit, follow_ups)
        changes = await asyncio.to_thread(self._history.changes, self._spec.base, commit)
        litter = _by_products_among(changes, proof.created, self._journal)
        if not litter:
            return proof

        async def tidy() -> Checkpointed:
            tidied = await asyncio.to_thread(self._history.with_files_from, commit, self._spec.base, litter)
            await self._workspace.restore(tidied)
            self._progress(f"Leaving out what the checks create: {', '.join(litter[:10])}")
            return Checkpointed(tidied)

        tidied = await self._scope.effect("tidy", tidy, workspace=self._workspace, changes_files=True)
        return await self._verify(tidied.commit, follow_ups)

    async def land(self, files: str, title: str | None, explanation: str, series: str = "land") -> str:
        """One commit on top of the run's last one. It is recorded first, so a crash cannot make a second."""

        async def commit() -> Committed:
            earlier = self._journal.of_kind("committed")
            last = Committed.of(earlier[-1]) if earlier else None
            kept = await self._without_markers(files)
            if last and not await self.differ(last.commit, kept):
                return last
            line = last.subject if last and not title else subject(title, self._spec.goal)
            signer = (
                await asyncio.to_thread(self._history.repository.author)
                if self._services.team.sign_off
                else None
            )
            message = self._services.redact(commit_message(line, explanation, self._spec.id, signer))
            first_parents = self._spec.start.parents if self._spec.start else [self._spec.base]
            parents = [last.commit] if last else first_parents
            sign = not self._spec.trial
            made = await asyncio.to_thread(self._history.commit, kept, parents, message, sign=sign)
            return Committed(made, line)

        made = (await self._scope.effect(f"{series}_commit", commit, inputs=files, exact=True)).commit

        async def move_branch() -> Landed:
            if self._spec.trial:
                return Landed(made, "")
            await asyncio.to_thread(self._history.land, made, self._spec.branch)
            return Landed(made, self._spec.branch)

        await self._scope.effect(series, move_branch, inputs=made, exact=True)
        return made

    async def _without_markers(self, files: str) -> str:
        """The files, with those that the flag `redacted` names as they were at the start."""
        for event in self._journal.of_kind("verified"):
            proof = Verified.of(event).proof
            if any(flag.kind == "redacted" for flag in proof.flags) and not await self.differ(
                proof.commit, files
            ):
                start = self._spec.start.commit if self._spec.start else self._spec.base
                marked = await asyncio.to_thread(files_with_new_markers, self._history, start, files)
                return await asyncio.to_thread(self._history.with_files_from, files, start, marked)
        return files

    async def keep_unfinished(self, reason: str) -> None:
        """Land the files of a run that stopped short. A resume does not come this way, so the keys are new."""
        series = f"stop{len(self._journal.events)}"
        run_state = RunState.of(self._journal.events)
        files = self._workspace.head
        start = self._spec.start.commit if self._spec.start else self._spec.base
        if self._spec.read_only or not await self.differ(run_state.head or start, files):
            return

        async def inspect() -> Verified:
            return Verified(_with_left_out_flag(await self._verifier.inspect(files), await self._left_out()))

        if not run_state.proof or await self.differ(run_state.proof.commit, files):
            await self._scope.effect(f"{series}_inspect", inspect)
        await self.land(
            files, run_state.title, f"The run stopped before this work was finished. {reason}", series
        )

    async def publish(self, commit: str, status: Status) -> None:
        async def publish() -> Published | Remembered:
            from orchestra.publish.publisher import Publisher

            tried = any(event.data["commit"] == commit for event in self._journal.of_kind("publishing"))
            if tried and unread(self._journal):
                # Failing in the same way again would keep the follow-up from ever being heard.
                return Remembered("left for the follow-up")
            parts = self._journal, self._history, self._services.team, self._services.redact
            return await asyncio.to_thread(lambda: Publisher(*parts).publish(commit, status))

        await self._scope.effect("publish", publish, inputs=commit, exact=True)

    async def record(self, work: Work) -> None:
        """Tell reports which work the run delivers. Stored runs of version 1 deliver their latest."""

        async def judged() -> Judged:
            return self._judged(work)

        if self._spec.verdict_version > 1:
            await self._scope.effect("judge", judged)

    def _judged(self, work: Work) -> Judged:
        proven = work.proof.commit if work.proof else None
        said = work.outcome, work.summary, work.title
        return Judged(*said, proven, work.test_changes, work.review, work.no_review, work.accepted)

    def as_judged(self, proof: Proof) -> Proof:
        """A proof as the run's rules see it: in version 1, a weakening had no part in the status."""
        weakenings = [flag for flag in proof.flags if flag.is_weakening]
        return without_flags(proof, weakenings) if self._spec.verdict_version == 1 else proof

    async def go_back(self, commit: str) -> None:
        """Make the files those of `commit` again. Whatever was written since is kept under a ref."""

        async def restore() -> Checkpointed:
            with suppress(OrchestraError, TimeoutError):
                await asyncio.wait_for(self._workspace.checkpoint(thorough=True), _CHECKPOINT_SECONDS)
            if await self.differ(commit, files := self._workspace.head):
                ref = await self._services.forks.keep(f"round-{len(self._journal.events)}", files)
                reason = "The work of an optional round, which is not in the result."
                self._journal.append(Kept.kind, Kept(ref, files, reason))
            # Closed first, so that nothing which the round left running can write to the files again.
            await self._workspace.close()
            await self._workspace.restore(commit)
            return Checkpointed(commit)

        await self._scope.effect("go_back", restore, workspace=self._workspace, changes_files=True)

    async def confirm(self, work: Work, status: Status, follow_ups: Sequence[str]) -> Status:
        """A fetched record's proof is only another machine's claim, so no run succeeds on it alone."""
        journal = self._journal
        landed = journal.of_kind("landed")
        if status is not Status.SUCCEEDED or not landed:
            return status
        proofs = journal.of_kind("verified")
        if work.proof:
            proofs = [event for event in proofs if event.data["proof"]["commit"] == work.proof.commit]
        claims = [*proofs[-1:], *journal.of_kind("committed")[-1:], landed[-1]]
        if all(event.seq > journal.imported for event in claims):
            return status
        proof = _with_left_out_flag(
            await self._verifier.verify(Landed.of(landed[-1]).commit, follow_ups), self.left_out
        )
        journal.append(Verified.kind, Verified(proof))
        confirmed = replace(work, changed=True, proof=self.as_judged(proof))
        if not set(confirmed.weakenings) <= set(work.weakenings):
            confirmed = replace(confirmed, review=None, no_review="The reviewer was shown another proof.")
        if self._spec.verdict_version > 1:
            journal.append(Judged.kind, self._judged(confirmed))
        return status_of(confirmed)

    async def _verify(self, commit: str, follow_ups: Sequence[str]) -> Proof:
        async def verify() -> Verified:
            if unresolved := await asyncio.to_thread(self._unresolved, commit):
                feedback = f"Conflict markers remain in {listed(unresolved)}. Resolve those conflicts."
                return Verified(
                    replace(await self._verifier.inspect(commit), passed=False, feedback=feedback)
                )
            return Verified(
                _with_left_out_flag(await self._verifier.verify(commit, follow_ups), self.left_out)
            )

        return (await self._scope.effect("verify", verify, inputs=commit, exact=True)).proof

    def _unresolved(self, commit: str) -> list[str]:
        """Checks need not read every file that was in conflict."""
        files, start = self._history.files(commit), self._spec.start
        return [
            path for path in (start.conflicts if start else ()) if _MARKER.search(files.read(path) or b"")
        ]

    def _progress(self, text: str) -> None:
        self._journal.note("progress", {"text": text})


def _describe_left_out(main: Workspace, journal: Journal, history: CheckpointRepo) -> str:
    """The detail of the flag `left_out` for the main workspace's last checkpoint, or nothing. Blocks."""
    commit, held = main.head, main.left_out()

    def is_merged(workspace: str) -> bool:
        last = journal.last_checkpoint(workspace)
        return workspace == main.name or last is None or history.is_ancestor(last, commit)

    notes = journal.of_kind(NOTE)
    merged = set(filter(is_merged, {note.data["workspace"] for note in notes}))
    latest = {path: note for note in notes if note.data["workspace"] in merged for path in note.data["files"]}

    @cache
    def names_changed_after(seq: int, workspace: str) -> set[str]:
        later = (event.checkpoint for event in journal.events[seq:] if event.workspace == workspace)
        changes = history.changes(next(filter(None, later), commit), commit)
        return {posixpath.basename(change.path) for change in changes if change.kind != "deleted"}

    # A file that went with its sandbox counts until the team writes one of its name again.
    lost = {
        path: note.data["files"][path]
        for path, note in latest.items()
        if note.data["files"][path] in CAUSES and path not in held
        if posixpath.basename(path) not in names_changed_after(note.seq, note.data["workspace"])
    }
    return describe({**lost, **held}, lost) if lost or held else ""


def _with_left_out_flag(proof: Proof, left_out: str) -> Proof:
    """The proof with this detail as its flag `left_out`, or without that flag."""
    others = tuple(flag for flag in proof.flags if flag.kind != "left_out")
    return replace(proof, flags=(*others, Flag("left_out", left_out)) if left_out else others)


def _by_products_among(
    changes: Sequence[FileChange], created: Collection[str], journal: Journal
) -> list[str]:
    """The added files that the checks create too, except lock files and those that a file tool wrote."""
    paths = [change.path for change in changes if change.kind == "added" and change.path in created]
    written = [
        f"/{call['arguments'].get('path')}"
        for event in (journal.of_kind("model") if paths else ())
        for call in event.data["reply"]["calls"]
        if call["name"] in _FILE_TOOLS
    ]
    return [
        path
        for path in paths
        if not is_lock_file(path) and not any(target.endswith(f"/{path}") for target in written)
    ]
