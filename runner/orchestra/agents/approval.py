"""Has the user approve a plan before any file is changed."""

from orchestra.agents.context import Context, Invocation
from orchestra.agents.prompt_files import prompt
from orchestra.agents.topologies.hierarchical import supervisor_invocation
from orchestra.config.schema import Group
from orchestra.core.effects import Remembered
from orchestra.core.notes import PlanWritten
from orchestra.tools.artifacts import plan_of


async def get_plan_approved(context: Context, group: Group, goal: str) -> str:
    """Have an agent write plans until the user approves one, and return the task that starts the work."""
    supervised = group.topology == "hierarchical"
    planner = supervisor_invocation(context, group) if supervised else context.seat(next(group.all_agents()))
    context.services.planner = planner.context.scope
    task = f"{goal}\n\n{prompt('plan')}"
    while True:
        plan = await _plan(planner, task)
        reply = await context.services.inbox.approval(context.scope, plan)
        if reply.kind == "approve":
            break
        response = (
            "rejected that plan." if reply.kind == "reject" else "has not approved that plan, and says:"
        )
        task = f"The user {response} {reply.text}\n\nMake a new one, in the same way."
    context.services.planner = None
    approved = f"The user approved the plan. Carry it out now; all your tools are on. {reply.text}".strip()
    return approved if supervised else f"{goal}\n\n{plan}\n\n{approved}"


async def _plan(planner: Invocation, task: str) -> str:
    """Give the planner a turn, and return its plan. A plain answer counts as the plan."""
    outcome = await planner.give(task)
    scope, agent = planner.context.scope, planner.member.id

    async def propose() -> Remembered:
        if outcome.signal != "update_plan":
            scope.journal.note(PlanWritten(agent, outcome.text))
        return Remembered(plan_of(scope.journal, agent))

    return str((await scope.effect("plan", propose)).value)
