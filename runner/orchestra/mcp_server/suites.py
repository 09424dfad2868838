"""The tools that test agents and compare models."""

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Annotated, Any

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from pydantic import Field

from orchestra.config.definitions import saved_path
from orchestra.core.errors import UsageError
from orchestra.core.text import one_line
from orchestra.evals.compare import ModelResult, compare
from orchestra.evals.evaluate import evaluate
from orchestra.evals.parser import checked
from orchestra.evals.results import AssertionResult, CaseResult, SuiteResult
from orchestra.evals.run_suite import MAX_REPEAT, OnCase, run_suite
from orchestra.evals.schema import Case, Expected, Suite
from orchestra.evals.storage import list_results, load_result
from orchestra.evals.suites import SuiteFile, add_case, load_suite, save_suite
from orchestra.mcp_server.arguments import (
    ADDS,
    READS,
    REPLACES,
    SPENDS,
    Budget,
    JudgeModel,
    Model,
    ModelName,
    NewId,
    Overwrite,
    System,
    given,
    with_settings,
)
from orchestra.mcp_server.definitions import More, refuse_to_replace
from orchestra.mcp_server.project import ServedRepository

Repeat = Annotated[int, Field(ge=1, le=MAX_REPEAT, description="Run each case this often, for pass rates.")]
# Clients call tools concurrently, and two edits of the same file would otherwise lose one.
_EDITING = threading.Lock()


@dataclass(frozen=True)
class SavedSuite:
    id: str
    path: str | None
    cases: list[str]


@dataclass(frozen=True)
class Results:
    results: list[SuiteResult]


@dataclass(frozen=True)
class Evaluation:
    passed: bool
    assertions: list[AssertionResult]


@dataclass(frozen=True)
class ModelComparison:
    rows: list[ModelResult]


def register(server: MCPServer[None], project: ServedRepository) -> None:
    """Add the tools for suites and comparisons to the server."""
    _register_editing(server, project)
    _register_running(server, project)


def _register_editing(server: MCPServer[None], project: ServedRepository) -> None:
    @server.tool(annotations=REPLACES)
    def create_test_suite(
        id: NewId,
        agent_id: str | None = None,
        workflow_id: str | None = None,
        name: str | None = None,
        test_cases: list[Case] | None = None,
        settings: More = None,
        overwrite: Overwrite = False,
    ) -> SavedSuite:
        """Write .orchestra/suites/ID.yaml, to test an agent, a workflow or, with neither, the team."""
        target = given(agent_id=agent_id, workflow_id=workflow_id) or None
        keys = given(id=id, name=name, target=target, test_cases=test_cases)
        with _EDITING:
            refuse_to_replace(saved_path(project.open().root, "suite", id), overwrite)
            return _saved(save_suite(id, checked(Suite, with_settings(keys, settings), id), project.folder))

    @server.tool(annotations=ADDS)
    def add_test_case(suite_id: str, case: Case) -> SavedSuite:
        """Add a case to one of the repository's suites. It must assert something."""
        with _EDITING:
            return _saved(add_case(suite_id, case, project.folder))


def _register_running(server: MCPServer[None], project: ServedRepository) -> None:
    @server.tool(annotations=SPENDS)
    async def run_test_suite(
        context: Context[None, Any],
        suite_id: str,
        model: Model = None,
        judge_model: JudgeModel = None,
        cases: Annotated[
            list[str] | None, Field(description="Only those with one of these in the name.")
        ] = None,
        repeat: Repeat = 1,
        max_budget: Budget = None,
    ) -> SuiteResult:
        """Run a suite's cases side by side, wait for them, and store the result. A case whose status is `error`
        says nothing about the agent: a provider, the sandbox or the budget gave out."""
        options = given(model=model, judge_model=judge_model, cases=cases, max_budget=max_budget)
        async with _progress(context) as on_case:
            return await run_suite(suite_id, repo=project.folder, repeat=repeat, on_case=on_case, **options)

    @server.tool(annotations=READS)
    def get_test_results(
        suite_id: str | None = None,
        result_id: Annotated[str | None, Field(description="Just the result with this id.")] = None,
        limit: Annotated[int, Field(ge=1, le=50)] = 1,
    ) -> Results:
        """Read stored results, newest first, with each assertion's expected and actual value."""
        if result_id is None:
            declared = None if suite_id is None else load_suite(suite_id, project.folder).id
            return Results(list_results(project.folder, suite=declared, limit=limit))
        result = load_result(result_id, project.folder)
        project.require_own(result.repository, f"Result {result.id}")
        return Results([result])

    @server.tool(annotations=SPENDS)
    async def evaluate_response(
        response: Annotated[str, Field(max_length=1_000_000)],
        expected: Expected,
        prompt: Annotated[str, Field(description="What was asked, for a judge to see.")] = "",
        judge_model: JudgeModel = None,
        max_budget: Budget = None,
    ) -> Evaluation:
        """Check a text against the assertions that are about text. Only `judge` calls a model."""
        found = await evaluate(
            response, expected, prompt=prompt, judge_model=judge_model, max_budget=max_budget
        )
        return Evaluation(all(assertion.passed for assertion in found), found)

    @server.tool(annotations=SPENDS)
    async def compare_providers(
        context: Context[None, Any],
        models: Annotated[list[ModelName], Field(description="Each is provider/name, or a provider.")],
        prompt: str | None = None,
        system: System = "",
        expected: Expected | None = None,
        suite_id: Annotated[str | None, Field(description="In place of prompt, system and expected.")] = None,
        judge_model: JudgeModel = None,
        max_budget: Budget = None,
    ) -> ModelComparison:
        """Put one prompt or suite to several models at once, on one budget. Each row has the answer, tokens,
        cost, seconds and pass rate, or else that model's `error`."""
        options = given(judge_model=judge_model, max_budget=max_budget)
        if suite_id is None:
            return ModelComparison(
                await compare(models, prompt=prompt, system=system, expected=expected, **options)
            )
        if prompt or system or expected:
            raise UsageError("A suite has its own prompts and assertions. Give `suite_id` or `prompt`.")
        async with _progress(context) as on_case:
            return ModelComparison(
                await compare(models, suite=suite_id, repo=project.folder, on_case=on_case, **options)
            )


def _saved(file: SuiteFile) -> SavedSuite:
    return SavedSuite(file.id, file.path, [case.name for case in file.valid().test_cases])


@asynccontextmanager
async def _progress(context: Context[None, Any]) -> AsyncIterator[OnCase]:
    """Yield an `on_case` callback that reports progress to the client."""
    sent: list[asyncio.Task[None]] = []

    def tell(case: CaseResult, done: int, total: int) -> None:
        message = f"{one_line(case.name, 80)}: {case.status}"
        sent.append(asyncio.create_task(context.report_progress(done, total, message)))

    try:
        yield tell
    finally:
        await asyncio.gather(*sent, return_exceptions=True)
