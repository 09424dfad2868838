"""Turning a task into work that can be delivered: the team's result is examined, and doubts go back to it.

Each time that the team gets doubts back is a round. A round is optional if the work has already passed its
checks: should it be stopped or make things worse, the run goes back to the earlier work.
"""

from collections.abc import Awaitable, Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from orchestra.agents.context import Context, Invocation
from orchestra.agents.optional_rounds import optional_round_fits
from orchestra.agents.optional_work import OptionalWork, Stopped
from orchestra.agents.outcome import Outcome
from orchestra.agents.prompt_files import prompt
from orchestra.config.schema import Team
from orchestra.core.codec import from_data
from orchestra.core.effects import Heard, ModelCalled, Previewed, TaskEnded, TaskGiven
from orchestra.core.notes import ArtifactWritten
from orchestra.core.proof import Proof
from orchestra.core.spec import RunSpec
from orchestra.core.status import Status
from orchestra.core.text import one_line
from orchestra.proof.preview.previewer import Previewer, breakages
from orchestra.proof.review.choose_model import ReviewerChoice
from orchestra.proof.review.feedback import nothing_changed_task, round_task
from orchestra.proof.review.reviewer import Reviewer
from orchestra.proof.verdict import Doubt, Work, doubts_about, is_worse, needs_review, status_of
from orchestra.report.run_state import is_conclusive, without_flags
from orchestra.runs.attempts import best_attempt, teams_for
from orchestra.runs.delivery import Delivery

T = TypeVar("T")


@dataclass(frozen=True)
class _Fallback:
    """What the run goes back to when an optional round does not work out."""

    work: Work
    files: str
    state: dict[str, Any]
    messages: Sequence[str]


class Rounds:
    """Gives the team each of a run's tasks, and sends its work back for up to `max_repairs` rounds."""

    def __init__(self, spec: RunSpec, context: Context, delivery: Delivery, reviewer: ReviewerChoice) -> None:
        self.has_finished_work = False
        """Whether all that is still being done is optional."""
        self._spec = spec
        self._context = context
        self._scope = context.scope
        self._journal = context.services.journal
        self._max_rounds = context.services.team.max_repairs
        self._delivery = delivery
        self._tasks = _TeamTasks(spec, context)
        self._optional = OptionalWork(context)
        # A task's earlier work is reviewed along with what this run adds.
        self._reviewer = Reviewer(
            replace(spec, start=None) if spec.earlier else spec, context, self._optional, reviewer
        )
        self._previewer = Previewer(spec, context)
        self._delivered: Work | None = None
        """The last change that was landed."""
        self._may_skip_team = spec.is_update and not (spec.start and spec.start.conflicts)
        self._proof: Proof | None = None
        self._proof_messages: Sequence[str] = ()

    async def work_on(self, task: str) -> Work:
        """Give the team a task, and return the work to deliver, with its proof and review."""
        self.has_finished_work = False
        if self._may_skip_team:
            self._may_skip_team = False
            work = await self.prove_start()
            if not self._needs_team(work):
                return await self._without_team(work)
            if doubts := doubts_about(replace(work, outcome="done")):
                task += f"\n\n{round_task(doubts, changed=True)}"
        ending = await self._tasks.give(task)
        if self._spec.verdict_version == 1:
            return await self._repair_only(ending)
        if self._spec.read_only:
            return Work(ending.outcome or "answered", expects_change=False, summary=ending.text)
        work = await self._judge(ending)
        self._delivered = work if work.changed else self._delivered
        return work

    async def prove_start(self) -> Work:
        """Check the files that an update starts from. What the team and the reviewer said earlier still stands."""
        start, earlier = self._spec.start, self._spec.earlier
        assert start and earlier
        title = f"Merge {self._spec.base_branch or 'the base'} into this branch"

        async def end() -> TaskEnded:
            return TaskEnded(
                earlier.summary, title, outcome=earlier.outcome, test_changes=earlier.test_changes
            )

        await self._scope.effect("task_end", end)
        proof = await self._prove(start.commit)
        work = Work(earlier.outcome, proof is not None, proof, earlier.test_changes, summary=earlier.summary)
        return replace(work, title=title, review=earlier.review, no_review=earlier.no_review)

    async def preview(self, work: Work) -> Previewed | None:
        """Return the pictures of the app before and after a change, if the run has a plan for them."""
        if not (work.changed and work.proof and self._previewer.has_plan):
            return None
        self.has_finished_work = True
        return await self._previewer.preview(work.proof.commit)

    async def _without_team(self, work: Work) -> Work:
        """Accept a merge as it is. Work that passes only now has had no review yet, and gets one."""
        self._tasks.start_afresh(work.summary)
        if work.review is None and not (self._spec.earlier and self._spec.earlier.verified):
            work = await self._reviewed(work)
        self._delivered = work if work.changed else None
        return work

    def _needs_team(self, work: Work) -> bool:
        """Return whether a merge fails its checks, or has lost a proof that the earlier work had."""
        if work.proof is None:
            return False
        was_verified = self._spec.earlier is not None and self._spec.earlier.verified
        is_in_doubt = was_verified and not is_conclusive(without_flags(work.proof, work.accepted))
        return is_in_doubt or work.proof.passed is False or status_of(work) is Status.CHECKS_FAILED

    def messages(self, kinds: Sequence[str] = ("message",)) -> list[str]:
        """Return what the user had told the team, besides the goal, when its last task ended."""
        end = self._scope.last("task_end").seq
        events = [*self._journal.of_kind(Heard.kind), *self._journal.of_kind(ModelCalled.kind)]
        in_order = sorted((event for event in events if event.seq < end), key=lambda event: event.seq)
        texts = {
            message.id: message.text
            for event in in_order
            if isinstance(event.payload, Heard | ModelCalled)
            for message in event.payload.messages
            if message.kind in kinds and message.text
        }
        return list(texts.values())

    async def _judge(self, ending: Outcome) -> Work:
        """Return the work that an ending leads to, after any rounds that it needs."""
        before = TaskGiven.of(self._scope.last("task")).head
        files = await self._delivery.final_files()
        if ending.outcome in ("answered", "not_needed") and await self._is_own_change(before, files):
            said = Work(ending.outcome, summary=ending.text)
            if again := await self._ask_once(said, prompt("undo", outcome=ending.outcome), files):
                ending, files = _continuing(ending, again), await self._delivery.final_files()

        earlier = self._delivered
        is_answer = ending.outcome in (None, "answered") and not await self._is_own_change(before, files)
        if earlier and earlier.proof and is_answer:
            # The answer to a question changes nothing about the work that it follows.
            if not await self._delivery.differ(earlier.proof.commit, files):
                return replace(earlier, summary=ending.text)
            ending = replace(ending, outcome=earlier.outcome)
        elif self._spec.earlier and is_answer:
            ending = replace(ending, outcome=self._spec.earlier.outcome)

        work = await self._examine(ending, files)
        if work.is_empty_claim and status_of(work) is Status.NO_CHANGES:
            task = nothing_changed_task(work)
            if again := await self._ask_once(work, task, before, only_unchanged=True):
                work = await self._examine(again, await self._delivery.final_files(), work)
        return await self._settle_doubts(work)

    async def _is_own_change(self, before: str, files: str) -> bool:
        """Return whether the team changed files in this task. Others' work that it left alone counts as the
        base.
        """
        return await self._is_change(files) and await self._delivery.differ(before, files)

    async def _is_change(self, files: str) -> bool:
        # Taking back a change that is on the branch has to reach the branch too.
        return self._delivered is not None or await self._delivery.differ(self._spec.base, files)

    async def _ask_once(
        self, work: Work, task: str, files: str, *, only_unchanged: bool = False
    ) -> Outcome | None:
        """Give the team one optional task, and return its ending, or None if it does not fit or is stopped.

        With `only_unchanged`, a stop in the middle of a change stops the run, so that it can be resumed.
        """
        if not self._max_rounds or not await optional_round_fits(self._context):
            return None
        workspace = self._context.workspace
        head = workspace.head
        ending = await self._optionally(
            lambda: self._tasks.give(task),
            self._fallback(work, files),
            lambda: not only_unchanged or workspace.head == head,
        )
        self.has_finished_work = ending is None
        return ending

    async def _settle_doubts(self, work: Work) -> Work:
        """Send doubts back until there are none or the rounds are used up. Work that passed is never lost for
        worse.
        """
        told: list[Doubt] = []
        fallback: _Fallback | None = None
        work = await self._reviewed(work)
        for _ in range(self._max_rounds):
            passes = work.changed and status_of(work) is not Status.CHECKS_FAILED
            if fallback and fallback.messages != self.messages():
                fallback = None
            if passes and work.proof and not (fallback and is_worse(work, fallback.work)):
                fallback = self._fallback(work, work.proof.commit)
            doubts = doubts_about(work, told)
            if fallback:
                doubts = await self._if_they_fit(doubts)
            if not doubts:
                break
            told += doubts
            earlier, latest = work, await self._round(work, doubts, fallback)
            if fallback and latest is None:
                return fallback.work
            work = await self._reviewed(latest or work)
            if work.is_unmet and work.review is earlier.review:
                # The team has seen these findings, and has changed nothing for the reviewer to read.
                break
        if fallback and fallback.messages == self.messages() and is_worse(work, fallback.work):
            said = one_line(work.summary, 300)
            await self._go_back(fallback, f'An optional round left the work worse. The team said: "{said}"')
            return fallback.work
        return work

    async def _if_they_fit(self, doubts: list[Doubt]) -> list[Doubt]:
        """Return the doubts if the limits leave room for an optional round, and otherwise none.

        They are recorded, so that a replay takes the same round even if its own gaps differ.
        """

        async def found() -> list[Doubt]:
            return doubts

        doubts = from_data(list[Doubt], await self._context.remember("doubts", found))
        return doubts if doubts and await optional_round_fits(self._context) else []

    async def _round(self, work: Work, doubts: Sequence[Doubt], fallback: _Fallback | None) -> Work | None:
        """Give the doubts to the team, and return its new work, or None if an optional round was stopped."""

        async def take() -> Work:
            ending = await self._tasks.give(round_task(doubts, changed=work.changed))
            return await self._examine(ending, await self._delivery.final_files(), work)

        if fallback:
            return await self._optionally(take, fallback)
        self.has_finished_work = False
        return await take()

    async def _optionally(
        self,
        job: Callable[[], Awaitable[T]],
        fallback: _Fallback,
        may_stop: Callable[[], bool] = lambda: True,
    ) -> T | None:
        """Return the result of an optional job. If it is stopped, go back to `fallback` and return None.

        Once the user has sent a message into the round, the earlier work is no longer all that was asked for,
        so a stop stops the run.
        """
        inbox, proof = self._context.services.inbox, (self._proof, self._proof_messages)
        delivered = set(inbox.delivered)
        self.has_finished_work = True
        result = await self._optional.run(job, may_stop=lambda: inbox.delivered == delivered and may_stop())
        if not isinstance(result, Stopped):
            return result
        self._proof, self._proof_messages = proof
        await self._go_back(fallback, f"An optional round was stopped. {result.reason}")
        return None

    def _fallback(self, work: Work, files: str) -> _Fallback:
        return _Fallback(work, files, deepcopy(dict(self._context.state)), self.messages())

    async def _go_back(self, fallback: _Fallback, why: str) -> None:
        await self._delivery.go_back(fallback.files)
        self._context.state.clear()
        self._context.state.update(fallback.state)
        self._tasks.start_afresh(fallback.work.summary)
        await self._context.announce(f"{why} The result is the work from before that round.", warning=True)

    async def _examine(self, ending: Outcome, files: str, last: Work | None = None) -> Work:
        """Check the files that an ending left, and return them as work. `last` is the work before this round."""
        proof = await self._prove(files)
        earlier = last or self._delivered
        work = Work(
            ending.outcome or ("done" if proof else last.outcome if last else "answered"),
            changed=proof is not None,
            proof=proof,
            test_changes=ending.test_changes or (earlier.test_changes if earlier else ""),
            expects_change=self._expects_change(),
            left_out=self._delivery.left_out,
            summary=ending.text,
            title=ending.title or (last.title if last else None),
            is_outcome_stated=ending.outcome is not None,
        )
        if work.changed and last and last.changed and work.outcome in ("answered", "not_needed"):
            # That is its reply to the doubts, and not what it says of the goal.
            return replace(work, outcome=last.outcome)
        if work.changed or work.is_unfinished:
            return work
        if last and last.changed and work.outcome != "not_needed":
            return replace(work, withdrawn=True, proof=last.proof)
        must_pass = self._spec.must_pass and not work.is_empty_claim
        if work.outcome == "not_needed" or must_pass or (last and last.proof):
            start = self._spec.start.commit if self._spec.start else self._spec.base
            return replace(work, proof=await self._checked(start))
        return work

    def _expects_change(self) -> bool:
        end = self._scope.last("task_end").seq
        has_artifact = any(event.seq < end for event in self._journal.of_kind(ArtifactWritten.kind))
        return self._context.writes(self._tasks.team) and not has_artifact

    async def _prove(self, files: str) -> Proof | None:
        """Return the proof for these files, or None if they hold no change."""
        if not await self._is_change(files):
            return None
        proof = await self._checked(files)
        return proof if await self._is_change(proof.commit) else None

    async def _checked(self, files: str) -> Proof:
        """Return the proof for these files. The same files are not checked twice for the same goal."""
        messages = self.messages()
        is_same_goal = messages == self._proof_messages or self._spec.verdict_version == 1
        if not (self._proof and is_same_goal) or await self._delivery.differ(self._proof.commit, files):
            self._proof, self._proof_messages = await self._delivery.prove(files, messages), messages
        self._proof = await self._delivery.refresh_left_out(self._proof)
        return self._proof

    async def _reviewed(self, work: Work) -> Work:
        if not needs_review(work):
            return work
        self.has_finished_work = True
        said = self.messages(("message", "answer", "approve", "reject"))
        if (previewed := await self.preview(work)) and work.proof:
            flags = breakages(previewed, "\n".join([self._spec.goal, *said]))
            self._proof = await self._delivery.flag_broken_app(work.proof, flags)
            work = replace(work, proof=self._proof)
        return await self._reviewer.review(work, self._tasks.team, said, previewed)

    async def _repair_only(self, ending: Outcome) -> Work:
        """Run the rounds of version 1, whose stored runs have their steps in this order."""
        if self._spec.read_only:
            return Work("answered")
        title, proof = ending.title, await self._prove(await self._delivery.final_files())
        for _ in range(self._max_rounds):
            if proof is None or not proof.feedback:
                break
            ending = await self._tasks.give(prompt("repair", feedback=proof.feedback))
            title, proof = ending.title or title, await self._prove(await self._delivery.final_files())
            if proof is None:
                return Work("done", withdrawn=True)
        if proof is None:
            return Work("answered")
        return Work("done", True, self._delivery.as_judged(proof), summary=ending.text, title=title)


def _continuing(first: Outcome, second: Outcome) -> Outcome:
    """Return the second ending, filled in with whatever only the first one said."""
    return replace(
        second,
        outcome=second.outcome or first.outcome,
        title=second.title or first.title,
        test_changes=second.test_changes or first.test_changes,
    )


class _TeamTasks:
    """Gives the run's team one task after another."""

    def __init__(self, spec: RunSpec, context: Context) -> None:
        self.team: Team = context.services.team
        """With several attempts, the winner's, once there is one."""
        self._spec = spec
        self._context = context
        self._invocation = Invocation(context, self.team, work=self._attempt if spec.attempts > 1 else None)
        self._remembers = False
        self._report: str | None = None

    async def give(self, task: str) -> Outcome:
        """Give the team a task, and return its ending.

        A supervisor remembers the goal and its own work. Any other team has to be told again.
        """
        if self._report is not None and not self._remembers:
            task = prompt("again", goal=self._spec.goal, summary=self._report, task=task)
        invocation = self._invocation
        ending = await invocation.give(task)
        self._report = ending.text
        self._remembers = self.team.topology == "hierarchical" and invocation is self._invocation
        return ending

    def start_afresh(self, report: str) -> None:
        """Give later tasks to new conversations, since the old ones describe files that were set aside."""
        self._invocation = Invocation(replace(self._context, memory={}), self.team)
        self._report, self._remembers = report, False

    async def _attempt(self, task: str) -> Outcome:
        """Run the first task as several attempts. Repairs and follow-ups then go to the winner's team alone."""
        teams = teams_for(self.team, self._spec.attempts, self._spec.models, self._spec.engines)
        self.team, outcome = await best_attempt(self._context, teams, task)
        self._invocation = Invocation(self._context, self.team)
        return outcome
