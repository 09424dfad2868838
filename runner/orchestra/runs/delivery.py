"""Turning the workspace's files into a proof, a commit on the run's branch, and a pull request."""

import asyncio
import posixpath
import re
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from orchestra.agents.context import Context
from orchestra.agents.inbox import unread
from orchestra.agents.services import RunServices
from orchestra.core.effects import (
    Checkpointed,
    Committed,
    Judged,
    Kept,
    Landed,
    ModelCalled,
    Published,
    Remembered,
    Verified,
)
from orchestra.core.errors import OrchestraError
from orchestra.core.files import FileChange
from orchestra.core.notes import FilesLeftOut, ProgressNote, Publishing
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
from orchestra.runs.formatting import formatted
from orchestra.workspace.left_out import CAUSES, describe

_CHECKPOINT_SECONDS = 20
_MARKER = re.compile(rb"^(?:<{7}|>{7}) [0-9a-f]{40}", re.M)


class Delivery:
    """Checks, commits and publishes a run's files. Each step is an effect, so a resume does not repeat it."""

    def __init__(
        self,
        spec: RunSpec,
        context: Context,
        verifier: CheckVerifier,
        setup_done: Callable[[], Awaitable[None]],
        formatters: Callable[[], Mapping[str, str]],
    ) -> None:
        self._spec = spec
        self._services = context.services
        self._scope = context.scope
        self._workspace = context.workspace
        self._journal = context.services.journal
        self._checkpoints = context.services.checkpoints
        self._verifier = verifier
        self._setup_done = setup_done
        self._formatters = formatters
        self.left_out = ""
        """Describes the team's files that the last result of `final_files` lacks."""

    async def final_files(self) -> str:
        """Return the commit that holds the team's files.

        If the team was given others' work and left it as it was, that is the base.
        """

        async def checkpoint() -> Checkpointed:
            await self._setup_done()
            await self._workspace.checkpoint(thorough=True)
            await self._format()
            commit = self._spec.base if await self._adds_nothing() else self._workspace.head
            return Checkpointed(commit, await self._left_out())

        recorded = await self._scope.effect(
            "final", checkpoint, workspace=self._workspace, changes_files=True
        )
        self.left_out = recorded.left_out
        return recorded.commit

    async def _format(self) -> None:
        """Run the project's formatters on the files that the team has changed."""
        start, head = self._spec.start.commit if self._spec.start else self._spec.base, self._workspace.head
        if start == head or not (formatters := self._formatters()):
            return
        if files := await formatted(self._services.workspaces, self._checkpoints, start, head, formatters):
            commit = await asyncio.to_thread(self._checkpoints.with_files_from, head, head, (), files)
            await self._workspace.restore(commit)
            self._journal.note(ProgressNote(f"Formatted {listed(files)}"))

    async def _left_out(self) -> str:
        return await asyncio.to_thread(_describe_left_out, self._workspace, self._journal, self._checkpoints)

    async def refresh_left_out(self, proof: Proof) -> Proof:
        """Return the proof with its `left_out` flag brought up to date.

        What is left out can change while the commit stays the same, and the checks need not run again for
        that.
        """
        return await self._amend("left_out", proof, _with_left_out_flag(proof, self.left_out))

    async def flag_broken_app(self, proof: Proof, flags: Sequence[Flag]) -> Proof:
        """Return the proof with these as its `app_broken` flags, and record it if that changes it."""
        others = without_flags(proof, _app_flags(proof)).flags
        return await self._amend("app_broken", proof, replace(proof, flags=(*flags, *others)))

    async def _amend(self, series: str, proof: Proof, current: Proof) -> Proof:
        """Record and return `current`, if it differs from `proof`."""

        async def record() -> Verified:
            return Verified(current)

        return proof if current == proof else (await self._scope.effect(series, record)).proof

    async def _adds_nothing(self) -> bool:
        """Return whether the run started from others' work and the team has not changed it."""
        start = self._spec.start
        if (
            start is None
            or self._spec.earlier
            or len(start.parents) > 1
            or self._journal.of_kind(Committed.kind)
        ):
            return False
        return not await self.differ(start.commit, self._workspace.head)

    async def differ(self, old: str, new: str) -> bool:
        """Return whether two commits hold different files."""
        return old != new and await asyncio.to_thread(
            lambda: self._checkpoints.tree(old) != self._checkpoints.tree(new)
        )

    async def prove(self, commit: str, follow_ups: Sequence[str]) -> Proof:
        """Run the checks on a commit, and return the proof.

        Land the proof's commit rather than this one: it leaves out the files that the checks themselves
        create.
        """
        # A command that the team left hanging would slow the checks.
        await self._workspace.stop_jobs()
        proof = await self._verify(commit, follow_ups)
        changes = await asyncio.to_thread(self._checkpoints.changes, self._spec.base, commit)
        by_products = _by_products_among(changes, proof.created, self._services)
        if not by_products:
            return proof

        async def tidy() -> Checkpointed:
            tidied = await asyncio.to_thread(
                self._checkpoints.with_files_from, commit, self._spec.base, by_products
            )
            await self._workspace.restore(tidied)
            self._journal.note(
                ProgressNote(f"Leaving out what the checks create: {', '.join(by_products[:10])}")
            )
            return Checkpointed(tidied)

        tidied = await self._scope.effect("tidy", tidy, workspace=self._workspace, changes_files=True)
        return await self._verify(tidied.commit, follow_ups)

    async def land(self, files: str, title: str | None, explanation: str, series: str = "land") -> str:
        """Commit the files on top of the run's last commit, move its branch there, and return the commit.

        The commit is recorded before the branch moves, so a crash cannot lead to a second one.
        """

        async def commit() -> Committed:
            earlier = self._journal.payloads(Committed)
            last = earlier[-1] if earlier else None
            kept = await self._without_markers(files)
            if last and not await self.differ(last.commit, kept):
                return last
            line = last.subject if last and not title else subject(title, self._spec.goal)
            signer = (
                await asyncio.to_thread(self._checkpoints.repository.author)
                if self._services.team.sign_off
                else None
            )
            message = self._services.redact(commit_message(line, explanation, self._spec.id, signer))
            first_parents = self._spec.start.parents if self._spec.start else [self._spec.base]
            parents = [last.commit] if last else first_parents
            if self._spec.earlier and len(parents) == 1 and not await self.differ(parents[0], kept):
                return Committed(parents[0], line)
            sign = not self._spec.trial
            made = await asyncio.to_thread(self._checkpoints.commit, kept, parents, message, sign=sign)
            return Committed(made, line)

        made = (await self._scope.effect(f"{series}_commit", commit, inputs=files, exact=True)).commit

        async def move_branch() -> Landed:
            if self._spec.trial:
                return Landed(made, "")
            await asyncio.to_thread(self._checkpoints.land, made, self._spec.branch)
            return Landed(made, self._spec.branch)

        await self._scope.effect(series, move_branch, inputs=made, exact=True)
        return made

    async def _without_markers(self, files: str) -> str:
        """Return the files, with those that the flag `redacted` names put back as they were at the start."""
        for verified in self._journal.payloads(Verified):
            proof = verified.proof
            if any(flag.kind == "redacted" for flag in proof.flags) and not await self.differ(
                proof.commit, files
            ):
                start = self._spec.start.commit if self._spec.start else self._spec.base
                marked = await asyncio.to_thread(files_with_new_markers, self._checkpoints, start, files)
                return await asyncio.to_thread(self._checkpoints.with_files_from, files, start, marked)
        return files

    async def keep_unfinished(self, reason: str) -> None:
        """Land the files of a run that stopped early.

        A resume does not repeat this step, so its effects get new keys each time.
        """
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
        """Push the commit, and open or update the pull request."""

        async def publish() -> Published | Remembered:
            from orchestra.publish.publisher import Publisher

            tried = any(attempt.commit == commit for attempt in self._journal.payloads(Publishing))
            if tried and unread(self._journal):
                # Failing in the same way again would keep the follow-up from ever reaching the team.
                return Remembered("left for the follow-up")
            parts = (
                self._journal,
                self._checkpoints,
                self._services.team,
                self._services.redact,
                self._services.home,
            )
            return await asyncio.to_thread(lambda: Publisher(*parts).publish(commit, status))

        await self._scope.effect("publish", publish, inputs=commit, exact=True)

    async def record(self, work: Work) -> None:
        """Record which work the run delivers, for reports. Stored runs of version 1 deliver their latest."""

        async def judged() -> Judged:
            return self._judged(work)

        if self._spec.verdict_version > 1:
            await self._scope.effect("judge", judged)

    def _judged(self, work: Work) -> Judged:
        proven = work.proof.commit if work.proof else None
        said = work.outcome, work.summary, work.title
        return Judged(*said, proven, work.test_changes, work.review, work.no_review, work.accepted)

    def as_judged(self, proof: Proof) -> Proof:
        """Return the proof as this run's rules see it: in version 1, a weakening did not affect the status."""
        weakenings = [flag for flag in proof.flags if flag.is_weakening]
        return without_flags(proof, weakenings) if self._spec.verdict_version == 1 else proof

    async def go_back(self, commit: str) -> None:
        """Restore the workspace to `commit`. Whatever was written since is kept under a ref."""

        async def restore() -> Checkpointed:
            with suppress(OrchestraError, TimeoutError):
                await asyncio.wait_for(self._workspace.checkpoint(thorough=True), _CHECKPOINT_SECONDS)
            if await self.differ(commit, files := self._workspace.head):
                ref = await self._services.forks.keep(f"round-{len(self._journal.events)}", files)
                reason = "The work of an optional round, which is not in the result."
                self._journal.append(Kept(ref, files, reason))
            # Closed first, so that nothing which the round left running can write to the files again.
            await self._workspace.close()
            await self._workspace.restore(commit)
            return Checkpointed(commit)

        await self._scope.effect("go_back", restore, workspace=self._workspace, changes_files=True)

    async def confirm(self, work: Work, status: Status, follow_ups: Sequence[str]) -> Status:
        """Return the run's final status, running the checks again if its success rests on a fetched record.

        Such a record's proof is only another machine's claim.
        """
        journal = self._journal
        landed = journal.of_kind(Landed.kind)
        if status is not Status.SUCCEEDED or not landed:
            return status
        proofs = journal.of_kind(Verified.kind)
        if work.proof:
            proofs = [event for event in proofs if Verified.of(event).proof.commit == work.proof.commit]
        claims = [*proofs[-1:], *journal.of_kind(Committed.kind)[-1:], landed[-1]]
        if all(event.seq > journal.imported for event in claims):
            return status
        proof = _with_left_out_flag(
            await self._verifier.verify(Landed.of(landed[-1]).commit, follow_ups), self.left_out
        )
        proof = replace(proof, flags=(*_app_flags(work.proof), *proof.flags))
        journal.append(Verified(proof))
        confirmed = replace(work, changed=True, proof=self.as_judged(proof))
        if not set(confirmed.weakenings) <= set(work.weakenings):
            confirmed = replace(confirmed, review=None, no_review="The reviewer was shown another proof.")
        if self._spec.verdict_version > 1:
            journal.append(self._judged(confirmed))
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
        """Return the conflicted files that still hold conflict markers. The checks may never read them."""
        files, start = self._checkpoints.files(commit), self._spec.start
        return [
            path for path in (start.conflicts if start else ()) if _MARKER.search(files.read(path) or b"")
        ]


def _describe_left_out(main: Workspace, journal: Journal, checkpoints: CheckpointRepo) -> str:
    """Describe the team's files that the main workspace's last checkpoint lacks, or return "" if none.

    This reads the journal, so that a resume forgets none of them.
    """
    commit, held = main.head, main.left_out()

    def is_merged(workspace: str) -> bool:
        last = journal.last_checkpoint(workspace)
        return workspace == main.name or last is None or checkpoints.is_ancestor(last, commit)

    notes = [(event.seq, FilesLeftOut.of(event)) for event in journal.of_kind(FilesLeftOut.kind)]
    merged = set(filter(is_merged, {note.workspace for _, note in notes}))
    latest = {path: (seq, note) for seq, note in notes if note.workspace in merged for path in note.files}

    @cache
    def names_changed_after(seq: int, workspace: str) -> set[str]:
        later = (event.checkpoint for event in journal.events[seq:] if event.workspace == workspace)
        changes = checkpoints.changes(next(filter(None, later), commit), commit)
        return {posixpath.basename(change.path) for change in changes if change.kind != "deleted"}

    # A file that went with its sandbox counts until the team writes one of its name again.
    lost = {
        path: note.files[path]
        for path, (seq, note) in latest.items()
        if note.files[path] in CAUSES and path not in held
        if posixpath.basename(path) not in names_changed_after(seq, note.workspace)
    }
    return describe({**lost, **held}, lost) if lost or held else ""


def _app_flags(proof: Proof | None) -> list[Flag]:
    return [flag for flag in proof.flags if flag.kind == "app_broken"] if proof else []


def _with_left_out_flag(proof: Proof, left_out: str) -> Proof:
    """Return the proof with this text as its flag `left_out`, or without that flag if the text is empty."""
    others = tuple(flag for flag in proof.flags if flag.kind != "left_out")
    return replace(proof, flags=(*others, Flag("left_out", left_out)) if left_out else others)


def _by_products_among(
    changes: Sequence[FileChange], created: Collection[str], services: RunServices
) -> list[str]:
    """Return the added files that the checks create too, except lock files and those named to a tool that writes."""
    paths = [change.path for change in changes if change.kind == "added" and change.path in created]
    written = [
        f"/{value}"
        for step in (services.journal.payloads(ModelCalled) if paths else ())
        for call in step.reply.calls
        if call.name != "shell" and services.toolbox.writes([call.name])
        for value in call.arguments.values()
    ]
    return [
        path
        for path in paths
        if not is_lock_file(path) and not any(target.endswith(f"/{path}") for target in written)
    ]
