"""Having a person approve the plan before anything is changed."""

from orchestra.agents.context import Context, Invocation
from orchestra.agents.prompt_files import prompt
from orchestra.agents.topologies.hierarchical import supervisor_seat
from orchestra.config.schema import Group
from orchestra.core.effects import Remembered
from orchestra.tools.artifacts import plan_of


async def get_plan_approved(context: Context, group: Group, goal: str) -> str:
    """Plan, and plan again for as long as the person rejects it. Returns the task that starts the work."""
    supervised = group.topology == "hierarchical"
    planner = supervisor_seat(context, group) if supervised else context.seat(next(group.all_agents()))
    context.services.planner = planner.context.scope
    task = f"{goal}\n\n{prompt('plan')}"
    while True:
        plan = await _plan(planner, task)
        verdict = await context.services.people.verdict(context.scope, plan)
        if verdict.kind == "approve":
            break
        said = "rejected that plan." if verdict.kind == "reject" else "has not approved that plan, and says:"
        task = f"The user {said} {verdict.text}\n\nMake a new one, in the same way."
    context.services.planner = None
    approved = f"The user approved the plan. Carry it out now; all your tools are on. {verdict.text}".strip()
    return approved if supervised else f"{goal}\n\n{plan}\n\n{approved}"


async def _plan(planner: Invocation, task: str) -> str:
    outcome = await planner.give(task)
    scope, agent = planner.context.scope, planner.member.id

    async def propose() -> Remembered:
        if outcome.signal != "update_plan":
            scope.journal.note("plan", {"agent": agent, "text": outcome.text})
        return Remembered(plan_of(scope.journal, agent))

    return str((await scope.effect("plan", propose)).value)
