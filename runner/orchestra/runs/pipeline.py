"""The course of a run, from goal to pull request. A resume runs it again, and is handed what was recorded."""

from orchestra.agents.approval import get_plan_approved
from orchestra.agents.context import Context
from orchestra.agents.prompt_files import prompt
from orchestra.core.spec import RunSpec
from orchestra.core.status import Status
from orchestra.proof.verdict import Work, status_of
from orchestra.runs.delivery import Delivery
from orchestra.runs.extensions import Extensions
from orchestra.runs.rounds import Rounds

_DELIVERY_SECONDS = 120


class Pipeline:
    def __init__(self, spec: RunSpec, context: Context, delivery: Delivery, extensions: Extensions) -> None:
        self._spec = spec
        self._context = context
        self._delivery = delivery
        self._rounds = Rounds(spec, context, delivery, extensions)

    @property
    def seconds_left(self) -> float:
        """Finished work is still landed and published when optional work has used up the run's time."""
        extra = _DELIVERY_SECONDS if self._rounds.has_finished_work else 0
        return self._context.services.limits.seconds_left + extra

    async def run(self) -> Status:
        try:
            return await self._run()
        except BaseException:
            await self._context.scope.settle_all()
            await self._context.services.forks.salvage(self._context.workspace)
            raise

    async def _run(self) -> Status:
        task = self._spec.goal
        if self._spec.approve_plan:
            task = await get_plan_approved(self._context, self._context.services.team, task)
        while True:
            work = await self._rounds.work_on(task)
            status = await self._deliver(work)
            heard = await self._context.services.people.follow_up(self._context.scope)
            if heard is None:
                return await self._delivery.confirm(work, status, self._rounds.messages())
            task = prompt("follow_up", message="\n\n".join(each.text for each in heard.messages))

    async def _deliver(self, work: Work) -> Status:
        status = status_of(work, pr=self._spec.pr)
        await self._delivery.record(work)
        if work.left_out and not work.changed:
            await self._context.announce(work.left_out, warning=True)
        if work.changed and work.proof:
            commit = await self._delivery.land(work.proof.commit, work.title, work.summary)
            if self._spec.pr and not work.blocks_push:
                await self._delivery.publish(commit, status)
        return status
