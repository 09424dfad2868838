"""The course of a run, from goal to pull request. A resume runs it again, and is handed what was recorded."""

from orchestra.agents.approval import get_plan_approved
from orchestra.agents.context import Context, Seat
from orchestra.agents.outcome import Outcome
from orchestra.agents.prompting import prompt
from orchestra.core.proof import Proof
from orchestra.core.spec import RunSpec
from orchestra.core.status import Status
from orchestra.runs.attempts import best_attempt, teams_for
from orchestra.runs.delivery import Delivery


class Course:
    def __init__(self, spec: RunSpec, context: Context, delivery: Delivery) -> None:
        self._spec = spec
        self._context = context
        self._team = context.crew.team
        self._seat = Seat(context, self._team, work=self._attempt if spec.attempts > 1 else None)
        self._remembers = False
        self._delivery = delivery
        self._last: Outcome | None = None
        self._proof: Proof | None = None

    async def run(self) -> Status:
        try:
            return await self._run()
        except BaseException:
            await self._context.scope.settle_all()
            await self._context.crew.forks.salvage(self._context.workspace)
            raise

    async def _run(self) -> Status:
        task = self._spec.goal
        if self._spec.approve_plan:
            task = await get_plan_approved(self._context, self._team, task)
        while True:
            status = await self._deliver(task)
            heard = await self._context.crew.people.follow_up(self._context.scope)
            if heard is None:
                return await self._delivery.confirm(status)
            task = prompt("follow_up", message="\n\n".join(each.text for each in heard.messages))

    async def _deliver(self, task: str) -> Status:
        outcome = await self._give(task)
        if self._spec.read_only:
            return Status.SUCCEEDED
        title, proof = outcome.title, await self._prove()
        if proof is None:
            return Status.NO_CHANGES if self._spec.pr else Status.SUCCEEDED

        for _ in range(self._team.max_repairs):
            if not proof.feedback:
                break
            outcome = await self._give(prompt("repair", feedback=proof.feedback))
            title, proof = outcome.title or title, await self._prove()
            if proof is None:
                # Undoing a change that failed its checks does not meet the goal.
                return Status.CHECKS_FAILED

        blocked = any(flag.blocks_push for flag in proof.flags)
        status = Status.CHECKS_FAILED if blocked or proof.passed is False else Status.SUCCEEDED
        commit = await self._delivery.land(proof.commit, title, outcome.text)
        if self._spec.pr and not blocked:
            await self._delivery.publish(commit, status)
        return status

    async def _give(self, task: str) -> Outcome:
        """A supervisor remembers the goal and its own work. Any other team has to be told again."""
        if self._last and not self._remembers:
            task = prompt("again", goal=self._spec.goal, summary=self._last.text, task=task)
        seat = self._seat
        self._last = await seat.give(task)
        self._remembers = self._team.topology == "hierarchical" and seat is self._seat
        return self._last

    async def _attempt(self, task: str) -> Outcome:
        """Repairs and follow-ups then go to the winner's team alone."""
        teams = teams_for(self._team, self._spec.attempts, self._spec.models)
        winner, outcome = await best_attempt(self._context, teams, task)
        self._seat = Seat(self._context, winner)
        return outcome

    async def _prove(self) -> Proof | None:
        """None where nothing has changed. The same files are not checked twice."""
        files = await self._delivery.final_files()
        if self._proof and not await self._delivery.differ(self._proof.commit, files):
            return self._proof
        if not await self._delivery.differ(self._spec.base, files):
            return None
        self._proof = await self._delivery.prove(files)
        return self._proof if await self._delivery.differ(self._spec.base, self._proof.commit) else None
