"""Prepares a run for each case of a suite, so that mistakes are found before anything is spent."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from orchestra.config.model_choice import can_pay
from orchestra.config.resolve import with_account
from orchestra.config.run_request import RunRequest
from orchestra.config.run_settings import resolve_settings
from orchestra.config.schema import DEFAULT_BUDGET, ModelSettings, Team
from orchestra.config.user_settings import from_flags, user_settings
from orchestra.core.errors import Problem, UsageError
from orchestra.core.extensions import Extensions
from orchestra.core.home import orchestra_home
from orchestra.core.spending import dollars
from orchestra.core.text import suggest
from orchestra.evals.ask import SingleModel
from orchestra.evals.eval_run import on_engine, prepare_eval_run, with_only_model
from orchestra.evals.recordings import RECORDED, RecordedRun, SuiteRecording, with_recorded_model
from orchestra.evals.schema import Case, Suite
from orchestra.evals.shared_budget import DEFAULT_JOBS, require_prices, run_concurrently
from orchestra.models.recorded import RecordedModel
from orchestra.repo.drafts import with_files
from orchestra.repo.repository import Repository
from orchestra.runs.prepare import Prepared
from orchestra.tools.registry import CONTROL_TOOLS, TOOLS, mcp_server_of


@dataclass(frozen=True)
class CasePlan:
    """A case and the run that is prepared for it."""

    case: Case
    prepared: Prepared
    recorded_runs: Sequence[RecordedRun] = ()
    """The recorded replies, in a replay."""


class Planner:
    """Prepares a suite's cases and its judge.

    `request` holds what the caller set, which overrides the suite. Creating a planner blocks.
    """

    def __init__(
        self, suite: Suite, request: RunRequest, extensions: Extensions, only: Sequence[str] = ()
    ) -> None:
        self.suite, self.extensions = suite, extensions
        self.cases = _chosen(suite, only)
        self.repository = Repository.open(request.repo, orchestra_home())
        given = {name: value for name, value in request.settings.items() if value is not None}
        flag = from_flags({"max_budget": given.pop("max_budget", None)}).max_budget
        self._budget = suite.max_budget if flag is None else flag
        self._is_budget_trusted = flag is not None or request.trust
        self._account = given.pop("account", None)
        if not (request.agent or request.workflow or given.get("agents")):
            request = replace(request, agent=suite.target.agent_id, workflow=suite.target.workflow_id)
        self._request = replace(request, repo=self.repository.root, settings=given)
        repository = self.repository
        self._base = (
            repository.commit_dirty() if request.include_dirty else repository.resolve(request.base or "HEAD")
        )

    @property
    def budget(self) -> float:
        """The dollars that all cases may spend together."""
        return DEFAULT_BUDGET if self._budget is None else self._budget

    def require_trust(self) -> None:
        """Raise `UsageError` if the suite raises the budget without the user's consent. Blocks."""
        most = max(DEFAULT_BUDGET, user_settings(orchestra_home(), "max_budget").budget)
        if self.budget > most and not self._is_budget_trusted:
            cause = f"The suite `{self.suite.id}` raises the budget from {dollars(most)} to {dollars(self.budget)}."
            raise UsageError(Problem(cause, "Pass --max-budget with what you want to spend, or --trust."))

    @property
    def target(self) -> str:
        """What the suite tests, in words."""
        agent, workflow = self._request.agent, self._request.workflow
        return f"agent {agent}" if agent else f"workflow {workflow}" if workflow else "team"

    async def plan(
        self, model: str | None, recording: SuiteRecording | None = None, engine: str | None = None
    ) -> list[CasePlan]:
        """Prepare every case on `model` and `engine`, or on a recording. Raises `UsageError` with every problem."""
        if not recording:
            await asyncio.to_thread(self.require_trust)
        plans: dict[str, CasePlan] = {}
        problems: list[Problem] = []

        async def plan_one(case: Case) -> None:
            try:
                plans[case.name] = await self._plan(case, model, recording, engine)
            except UsageError as error:
                problems.extend(error.problems)

        await run_concurrently([partial(plan_one, case) for case in self.cases], DEFAULT_JOBS)
        if problems:
            raise UsageError(*dict.fromkeys(problems))
        return [plans[case.name] for case in self.cases]

    async def judge(self, model: str | None) -> SingleModel | None:
        """Return the judge model, or None if no case needs one.

        By default it is the team's own model, not the one under test, so that scores can be compared.
        """
        if not any(case.expected.judge for case in self.cases):
            return None
        request = replace(self._request, agent=None, workflow=None)
        arguments = request, self.repository, self._base, orchestra_home(), self.extensions
        team = (await asyncio.to_thread(resolve_settings, *arguments)).loaded.team
        names = {"prices", "accounts", *(() if model else ("provider", "model", "account_id", "api"))}
        settings = team.model_dump(mode="json", include=names, exclude_defaults=True)
        account = next((account for account in team.accounts if account.id == self._account), None)
        if account and can_pay(account, ModelSettings(model=model) if model else team):
            settings["account"] = account.id
        try:
            chosen = {"model": model, **settings, "max_budget": self._budget}
            return await SingleModel.of(chosen, self.extensions)
        except UsageError as error:
            raise UsageError(f"The judge has no model to use: name one with --judge-model. {error}") from None

    async def _plan(
        self, case: Case, model: str | None, recording: SuiteRecording | None, engine: str | None
    ) -> CasePlan:
        def change(team: Team) -> Team:
            if recording:
                refuse_engines(team, "--replay")
                return with_recorded_model(team)
            return (
                with_account(with_only_model(team, model), self._account)
                if self._account
                else with_only_model(team, model)
            )

        extensions = (
            replace(self.extensions, models={RECORDED: RecordedModel({})}) if recording else self.extensions
        )
        request = on_engine(await asyncio.to_thread(self._request_for, case), engine, model)
        prepared = await prepare_eval_run(request, extensions, change)
        await asyncio.to_thread(require_prices, prepared.team, self._budget, extensions)
        if self.suite.empty_repository:
            prepared = replace(prepared, spec=replace(prepared.spec, guidance=""))
        _reject_pointless_assertions(case, prepared)
        return CasePlan(case, prepared, recording.runs_of(case, prepared.team) if recording else ())

    def _request_for(self, case: Case) -> RunRequest:
        suite, request = self.suite, self._request
        settings: dict[str, object] = (
            {"setup": (), "checks": (), "services": ()} if suite.empty_repository else {}
        )
        own = {"setup": suite.setup, "checks": suite.checks if case.checks is None else case.checks}
        settings |= {name: value for name, value in own.items() if value is not None} | dict(request.settings)
        settings["state"] = {**case.input.state, **request.settings.get("state", {})} or None
        if (files := suite.files | case.input.files) or suite.empty_repository:
            base = with_files(self.repository, None if suite.empty_repository else self._base, files)
            request = replace(request, base=base, include_dirty=False)
        read_only = request.read_only or suite.read_only
        return replace(request, goal=case.input.prompt, settings=settings, read_only=read_only)


def refuse_engines(team: Team, flag: str) -> None:
    """Raise `UsageError` if the team has an engine, since a suite's recording cannot stand in for its model."""
    if agent := next((agent for agent in team.all_agents() if agent.engine), None):
        cause = f"{flag} does not work with engines, and `{agent.id}` is {agent.engine}."
        raise UsageError(Problem(cause, f"Drop {flag}, or pass `--engine orchestra`."))


def _chosen(suite: Suite, only: Sequence[str]) -> list[Case]:
    if not suite.test_cases:
        raise UsageError(Problem(f"The suite `{suite.id}` has no cases.", "Add one under `test_cases`."))
    (only,) = words_for([suite], only)
    return [
        case for case in suite.test_cases if not only or any(_name_matches(case, words) for words in only)
    ]


def words_for(suites: Sequence[Suite], wanted: Sequence[str]) -> list[list[str]]:
    """Return, for each suite, those of the `wanted` names that match one of its cases.

    Raises `UsageError` for a name that matches no case at all.
    """
    cases = [case for suite in suites for case in suite.test_cases]
    for words in wanted:
        if not any(_name_matches(case, words) for case in cases):
            raise UsageError(
                Problem(f"No case is called `{words}`.", suggest(words, [case.name for case in cases]))
            )
    return [
        [words for words in wanted if any(_name_matches(case, words) for case in suite.test_cases)]
        for suite in suites
    ]


def _name_matches(case: Case, words: str) -> bool:
    return words.casefold() in case.name.casefold()


def _reject_pointless_assertions(case: Case, prepared: Prepared) -> None:
    """Raise `UsageError` for assertions whose result no agent could change."""
    expected, problems = case.expected, []
    if expected.checks_pass is not None and not prepared.spec.environment.checks:
        problems.append(f"`{case.name}` expects `checks_pass`, but there are no checks. Set `checks`.")
    tools = [tool for agent in prepared.team.all_agents() for tool in agent.tools or ()]
    has_engine = any(agent.engine for agent in prepared.team.all_agents())
    known = dict.fromkeys([*TOOLS, *CONTROL_TOOLS, "give_score", *tools])
    for tool in (*expected.tools_called, *expected.tools_not_called):
        # The tools of a server or an engine are not known until it starts.
        if tool not in known and not (has_engine or any(map(mcp_server_of, tools))):
            problems.append(
                f"`{case.name}` names the tool `{tool}`, which does not exist. {suggest(tool, known)}"
            )
    if problems:
        raise UsageError(*problems)
