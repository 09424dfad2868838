"""Suites and comparisons in progress. They run in the server's process, and end with it."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from orchestra.core.crash import describe
from orchestra.evals.compare import ModelResult
from orchestra.evals.results import CaseResult, SuiteResult
from orchestra.journal.store import new_id

_KEPT = 50


@dataclass
class EvalJob:
    """One suite or comparison, and its results so far."""

    title: str
    id: str = field(default_factory=new_id)
    total: int = 0
    cases: list[CaseResult] = field(default_factory=list)
    results: Sequence[SuiteResult] = ()
    models: Sequence[ModelResult] = ()
    prompt: str = ""
    error: str = ""
    task: "asyncio.Task[None] | None" = None

    @property
    def is_live(self) -> bool:
        return not (self.task and self.task.done())

    def add_case(self, case: CaseResult, _: int, total: int) -> None:
        """Record a finished case. This is the `on_case` callback."""
        self.cases.append(case)
        self.total = total


class EvalJobs(dict[str, EvalJob]):
    """The server's jobs, by id."""

    def begin(self, job: EvalJob, work: Callable[[], Awaitable[None]]) -> "asyncio.Task[None]":
        """Start a job's work as a task, and forget the oldest finished jobs."""

        async def record_errors() -> None:
            try:
                await work()
            except asyncio.CancelledError:
                job.error = "It was stopped."
                raise
            except Exception as error:
                job.error = describe(error)

        for old in [other for other in self.values() if not other.is_live][:-_KEPT]:
            del self[old.id]
        self[job.id], job.task = job, asyncio.create_task(record_errors())
        return job.task
