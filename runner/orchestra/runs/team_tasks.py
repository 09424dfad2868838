"""Giving the run's team one task after another."""

from dataclasses import replace

from orchestra.agents.context import Context, Invocation
from orchestra.agents.outcome import Outcome
from orchestra.agents.prompt_files import prompt
from orchestra.config.schema import Team
from orchestra.core.spec import RunSpec
from orchestra.runs.attempts import best_attempt, teams_for


class TeamTasks:
    def __init__(self, spec: RunSpec, context: Context) -> None:
        self.team: Team = context.services.team
        """With several attempts, the winner's, once there is one."""
        self._spec = spec
        self._context = context
        self._seat = Invocation(context, self.team, work=self._attempt if spec.attempts > 1 else None)
        self._remembers = False
        self._report: str | None = None

    async def give(self, task: str) -> Outcome:
        """A supervisor remembers the goal and its own work. Any other team has to be told again."""
        if self._report is not None and not self._remembers:
            task = prompt("again", goal=self._spec.goal, summary=self._report, task=task)
        seat = self._seat
        ending = await seat.give(task)
        self._report = ending.text
        self._remembers = self.team.topology == "hierarchical" and seat is self._seat
        return ending

    def start_afresh(self, report: str) -> None:
        """Give later tasks to new conversations, since the old ones describe files that were set aside."""
        self._seat = Invocation(replace(self._context, memory={}), self.team)
        self._report, self._remembers = report, False

    async def _attempt(self, task: str) -> Outcome:
        """Repairs and follow-ups then go to the winner's team alone."""
        teams = teams_for(self.team, self._spec.attempts, self._spec.models)
        self.team, outcome = await best_attempt(self._context, teams, task)
        self._seat = Invocation(self._context, self.team)
        return outcome
