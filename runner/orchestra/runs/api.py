"""The Python API's functions for starting, finding and listing runs, and their blocking forms."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import fields, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, overload

from orchestra.config.run_options import build_request
from orchestra.config.run_request import RunRequest
from orchestra.core.errors import UsageError
from orchestra.core.extensions import Extensions
from orchestra.core.home import orchestra_home
from orchestra.core.status import Status
from orchestra.journal.moved_repos import follow_move
from orchestra.journal.store import RunRow, Store
from orchestra.repo.find_repo import repository_at
from orchestra.report.result import RunResult
from orchestra.runs.fleet import fleet_of
from orchestra.runs.handle import Listener, Run

if TYPE_CHECKING:
    from orchestra.config.schema import Team
    from orchestra.core.spec import RunSpec
    from orchestra.records.fetch import Fetched
    from orchestra.runs.prepare import Prepared
T = TypeVar("T")
_THREAD_NAME = "orchestra-api"


async def start(
    goal: str | None = None,
    *,
    team: "Team | None" = None,
    detach: bool = False,
    on_event: Listener | None = None,
    **options: Any,
) -> Run:
    """Check the settings and start a run, in this event loop or, with `detach`, in a process of its own.

    `options` are the command line's flags (`repo`, `base`, `pr`, `approve_plan`, ...), any run setting
    (`model`, `checks`, `max_budget`, ...), and Python objects: `tools`, and by name `models`, `topologies`,
    `routers`, `agents` and `subscribers`. Raises `UsageError` before anything is spent.
    """
    request, extensions = request_of(goal, team, options)
    return await launch(request, extensions, detach=detach, on_event=on_event)


def request_of(
    goal: str | None, team: "Team | None", options: Mapping[str, Any]
) -> tuple[RunRequest, Extensions]:
    """Split the options of `start` into a request and the Python objects that go with it."""
    options = dict(options)
    extensions = _take_extensions(options)
    return build_request({**options, "goal": goal}, _settings_of(team)), extensions


async def launch(
    request: RunRequest,
    extensions: Extensions | None = None,
    *,
    detach: bool = False,
    on_event: Listener | None = None,
    before_start: Callable[["RunSpec"], None] = lambda spec: None,
) -> Run:
    """Start a run from a request that the caller has already put together. See `start`.

    `before_start` is called once the run has passed its checks. If that raises, nothing is stored.
    """
    from orchestra.runs.detach import require_detachable
    from orchestra.runs.prepare import create, prepare, prepare_for_workers

    home, extensions = orchestra_home(), extensions or Extensions()
    # A run with Python objects cannot be detached. It skips the fleet, so that the error below says why.
    if detach and extensions.is_empty and (fleet := fleet_of(home)):
        prepared = await asyncio.to_thread(prepare_for_workers, request, home)
        await fleet.check(prepared.spec, prepared.team, prepared.env)
    else:
        prepared = with_spare_tools(await prepare(request, extensions, home), extensions)
    if detach:
        require_detachable(prepared.team, extensions)
    before_start(prepared.spec)
    run = Run(prepared.spec.id, home, extensions, on_event)
    await run.take_on(await asyncio.to_thread(create, prepared, home), detach=detach)
    return run


async def find(
    name: str = "last",
    *,
    repo: str | Path | None = ".",
    on_event: Listener | None = None,
    **objects: Any,
) -> Run:
    """Return the run with this id or unique prefix.

    `last` is the newest run of `repo`, or of all runs where that is not a repository. To continue a run that
    began with `tools`, `models` or other Python objects, pass them again.
    """

    def look() -> str:
        with Store(home) as store:
            return store.find(name, follow_move(repo, home)).id

    home, extensions = orchestra_home(), _take_extensions(objects)
    if objects:
        raise TypeError(f"find() takes no {', '.join(objects)}")
    if fleet := fleet_of(home):
        prefix = name.strip().lower()
        await fleet.discover(repository_at(repo), "" if prefix == "last" else prefix, limit=5)
    return Run(await asyncio.to_thread(look), home, extensions, on_event)


async def list_runs(
    *, repo: str | Path | None = None, statuses: Iterable[Status | str] = (), limit: int = 20
) -> list[RunRow]:
    """Return runs, newest first. By default, those of every repository are listed."""

    def look() -> list[RunRow]:
        with Store(orchestra_home()) as store:
            here = follow_move(repo or ".", store.home)
            repository = (here or str(Path(repo).resolve())) if repo else None
            return store.runs(repository=repository, statuses=map(Status, statuses), limit=limit)

    if fleet := fleet_of(orchestra_home()):
        await fleet.discover(repository_at(repo or "."), limit=limit)
    return await asyncio.to_thread(look)


async def fetch(
    name: str | None = None,
    *,
    repo: str | Path = ".",
    remote: str | None = None,
    from_file: str | Path | None = None,
    trust: bool = False,
    force: bool = False,
) -> list["Fetched"]:
    """Import one run's record, or all the records that a remote has.

    When all are fetched, a bad one is reported in the result instead of raising an error.
    """
    from orchestra.records.fetch import fetch_all, fetch_file, fetch_named
    from orchestra.repo.repository import Repository

    if from_file and (name or remote):
        raise UsageError("--from-file takes no run and no remote: the file holds one record.")
    if (trust or force) and not (name or from_file):
        raise UsageError("--trust and --force are for one run at a time. Name it.")

    def take() -> list["Fetched"]:
        home = orchestra_home()
        repository = Repository.open(repo, home)
        if from_file:
            return [fetch_file(Path(from_file), repository, home, trust=trust, force=force)]
        if name:
            return [fetch_named(name, repository, home, remote or "origin", trust=trust, force=force)]
        return fetch_all(repository, home, remote or "origin")

    return await asyncio.to_thread(take)


def _take_extensions(options: dict[str, Any]) -> Extensions:
    """Remove the Python objects from `options`, and return them.

    `models` and `agents` hold objects only when they are mappings. As lists, they are settings.
    """
    names = [field.name for field in fields(Extensions) if isinstance(options.get(field.name), Mapping)]
    objects = {name: options.pop(name) for name in names}
    if tools := options.pop("tools", None):
        from orchestra.tools.function import FunctionTool

        objects["tools"] = [FunctionTool(tool) if callable(tool) else tool for tool in tools]
    return Extensions(**objects)


def _settings_of(team: "Team | None") -> dict[str, Any]:
    """Return the settings that a `Team` object overrides: those that the caller set, and its topology."""
    if team is None:
        return {}
    shape = {"topology": team.topology} if team.agents else {}
    return {**shape, **team.model_dump(mode="json", exclude_unset=True)}


def with_spare_tools(prepared: "Prepared", extensions: Extensions) -> "Prepared":
    """Give each Python tool that no agent names to the supervisor, or else to the first agent."""
    from orchestra.config.schema import USER_ONLY
    from orchestra.runs.resume_options import with_member

    agents = list(prepared.team.all_agents())
    named = {name for agent in agents for name in agent.tools or ()}
    spare = [tool.spec.name for tool in extensions.tools if tool.spec.name not in named]
    if not spare:
        return prepared
    first = next((agent for agent in agents if agent.id == prepared.team.supervisor), agents[0])
    team = with_member(prepared.team, first.id, {"tools": (*(first.tools or ()), *spare)})
    spec = replace(prepared.spec, team=team.model_dump(mode="json", exclude=set(USER_ONLY)))
    return replace(prepared, team=team, spec=spec)


def run(goal: str | None = None, **options: Any) -> RunResult:
    """Start a run as `start` does, and return once it has stopped. Ctrl-C cancels it cleanly."""
    started = block(start(goal, **options))
    try:
        return block(started.wait())
    except KeyboardInterrupt:
        block(started.cancel())
        raise


@overload
def block(work: Awaitable[T]) -> T: ...
@overload
def block(work: AsyncIterator[T]) -> Iterator[T]: ...
def block(work: Awaitable[T] | AsyncIterator[T]) -> T | Iterator[T]:
    """Wait for any call of the API from code that is not async. A stream becomes a plain iterator.

    The work runs in an event loop on another thread, so this works in a notebook, and runs go on between
    calls.
    """
    return _iterate(work) if isinstance(work, AsyncIterator) else _wait_for(work)


def _iterate(stream: AsyncIterator[T]) -> Iterator[T]:
    while True:
        try:
            yield _wait_for(anext(stream))
        except StopAsyncIteration:
            return


def _wait_for(work: Awaitable[T]) -> T:
    async def main() -> T:
        return await work

    if threading.current_thread().name == _THREAD_NAME:
        raise RuntimeError("`block` would wait for ever in a listener or an async tool. Use `await` there.")
    future = asyncio.run_coroutine_threadsafe(main(), _loop())
    try:
        return future.result()
    finally:
        future.cancel()


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=_THREAD_NAME, daemon=True).start()
    return loop
