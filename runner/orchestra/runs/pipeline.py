"""The outline of a run, from its goal to a pull request.

0. Unless the user set the checks, a recipe is chosen: the setup and checks that work on the base (`environment`).
1. With `--approve-plan`, the team writes a plan, and the run waits until the user approves it.
2. The team works on the task. Its change is checked, previewed and reviewed, and doubts go back to it (`rounds`).
3. The change is committed to the run's branch and, with `--pr`, published (`delivery`).
   An update first checks the merge as it is, and needs the team only if that fails.
4. If the user has sent a follow-up, it becomes the next task, and the run returns to step 2.

A resumed run goes through this code again from the top. Each step that is already in the journal returns its
recorded result instead of running, so the run quickly reaches the place where it stopped.
"""

from orchestra.agents.approval import get_plan_approved
from orchestra.agents.prompt_files import prompt
from orchestra.core.effects import TaskEnded
from orchestra.core.status import Status
from orchestra.proof.verdict import Work, status_of
from orchestra.runs.rounds import Rounds
from orchestra.runs.services import ActiveRun

_DELIVERY_SECONDS = 120


class Pipeline:
    """The steps of one run, in order."""

    def __init__(self, run: ActiveRun) -> None:
        self._spec = run.spec
        self._context = run.context
        self._services = run.context.services
        self._delivery = run.delivery
        self._environment = run.environment
        self._reviewer = run.reviewer
        self._rounds = Rounds(run.spec, run.context, run.delivery, run.reviewer)

    async def run(self) -> Status:
        """Take the run to its end and return its status. If it stops early, keep its parallel work."""
        try:
            return await self._run_tasks()
        except BaseException:
            await self._context.scope.settle_all()
            await self._services.forks.salvage(self._context.workspace)
            raise

    async def _run_tasks(self) -> Status:
        await self._environment.choose(self._context, self._reviewer)
        if self._spec.setup_only:
            return await self._end_setup()
        if self._spec.prove_only:
            work = await self._rounds.prove_start()
            await self._delivery.record(work)
            return status_of(work)
        task = self._spec.goal
        if self._spec.approve_plan:
            task = await get_plan_approved(self._context, self._services.team, task)
        while True:
            work = await self._rounds.work_on(task)
            status = await self._deliver(work)
            follow_up = await self._services.inbox.follow_up(self._context.scope)
            if follow_up is None:
                return await self._delivery.confirm(work, status, self._rounds.messages())
            task = prompt("follow_up", message="\n\n".join(message.text for message in follow_up.messages))

    async def _end_setup(self) -> Status:
        doubt = self._environment.current.doubt

        async def end() -> TaskEnded:
            return TaskEnded(doubt or "The recipe proves itself.", outcome="blocked" if doubt else "answered")

        await self._context.scope.effect("task_end", end)
        return Status.INCOMPLETE if doubt else Status.SUCCEEDED

    async def _deliver(self, work: Work) -> Status:
        status = status_of(work, pr=self._spec.pr)
        await self._rounds.preview(work)
        await self._delivery.record(work)
        if work.left_out and not work.changed:
            await self._context.announce(work.left_out, warning=True)
        if work.changed and work.proof:
            commit = await self._delivery.land(work.proof.commit, work.title, work.summary)
            if self._spec.pr and not work.blocks_push:
                await self._delivery.publish(commit, status)
        return status

    @property
    def seconds_left(self) -> float:
        """The time until the run must stop.

        Finished work gets a little longer, so that it is still delivered when optional work used up the time.
        """
        extra = _DELIVERY_SECONDS if self._rounds.has_finished_work else 0
        return self._services.limits.seconds_left + extra
