"""Tries a recipe on the base, in a fresh sandbox: its setup has to work, and its tests to run."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from orchestra.core.environment import PLAIN_PACKAGE, Environment, Linter
from orchestra.core.errors import RunFailed, UsageError
from orchestra.core.events import Note
from orchestra.core.home import OrchestraHome
from orchestra.core.notes import ProgressNote
from orchestra.core.payload import Payload
from orchestra.core.secrets import Redactor
from orchestra.core.text import clip, count, one_line
from orchestra.proof.cache import BaseCache
from orchestra.proof.check_runner import CheckRunner
from orchestra.proof.commands import folder_of, runners_in, short_name
from orchestra.proof.results import CheckRun
from orchestra.proof.runners.table import RUNNERS
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.workspace.pool import SandboxWorkspaces

NO_TESTS = "No command that runs the project's tests was found."
_MAX_LOG = 4000
_NOT_FOUND = 127
# In a smaller suite, a bug alone can make most tests fail.
_MANY_TESTS = 10
_LACKS = {
    "program": "the program `{}`",
    "module": "the module `{}`",
    "service": "a service",
    "locale": "a locale",
}


@dataclass(frozen=True)
class Trial:
    """What trying a recipe showed."""

    recipe: Environment
    """As it would be used, with those of its linters that work."""
    problem: str = ""
    """Why it does not prove itself. Empty if it does, so far."""
    log: str = ""
    """The output that shows the problem."""
    runs: tuple[CheckRun, ...] = ()
    """The results of its checks on the base."""
    failing: tuple[str, ...] = ()
    """The setup commands and checks that do not work."""
    setup_worked: bool = True
    started: bool = True
    """False where no sandbox could be made for it, as when its image is missing."""

    @property
    def passed(self) -> int:
        return sum(len(run.passing) for run in self.runs)


@dataclass(frozen=True)
class Trials:
    """Tries recipes on one base commit."""

    open_workspaces: Callable[[Environment, Note], SandboxWorkspaces]
    checkpoints: CheckpointRepo
    home: OrchestraHome
    sandbox: str
    network: object
    """The `network` setting, which can change what tests do."""
    variables: Mapping[str, str]
    """The user's variables that no recipe holds, since they may be secret."""
    timeout: float
    redact: Redactor
    note: Note
    use_cache: bool = True

    async def run(self, recipe: Environment) -> Trial:
        """Run the recipe's setup, tests and linters, and say whether the tests ran as they should."""
        if not recipe.checks:
            return Trial(_with_linters(recipe, ()), NO_TESTS)
        tried = _with_linters(recipe, recipe.linters)
        try:
            runs, failures = await self.on_base(tried)
        except (RunFailed, UsageError) as error:
            return Trial(_with_linters(recipe, ()), str(error), setup_worked=False, started=False)
        working = [_usable(linter, runs, failures) for linter in recipe.linters]
        used = _with_linters(recipe, tuple(linter for linter in working if linter.command or linter.formats))
        results = {command: runs[command] for command in used.checks}
        failing = [command for command in recipe.setup if command in failures]
        failing += (command for command in recipe.checks if problem_with(runs[command]))
        trial = Trial(used, runs=tuple(results.values()), failing=tuple(failing))
        if failed := next((command for command in recipe.setup if command in failures), None):
            problem = f"The setup command `{one_line(self.redact(failed), 200)}` fails."
            return replace(trial, problem=problem, log=failures[failed], setup_worked=False)
        for command in recipe.checks:
            if problem := problem_with(runs[command]):
                return replace(trial, problem=problem, log=clip(runs[command].log, _MAX_LOG))
        for linter, usable in zip(recipe.linters, working, strict=True):
            if linter.command and not usable.command:
                why = (
                    "could not be installed"
                    if failures.keys() & {*linter.setup}
                    else "does not work on the base"
                )
                self.note(
                    ProgressNote(self.redact(f"`{short_name(linter.command)}` {why}, so it is not a check"))
                )
        if used.setup == tried.setup:
            await asyncio.to_thread(lambda: self._cache(used).save(results))
        return trial

    async def on_base(self, recipe: Environment) -> tuple[dict[str, CheckRun], Mapping[str, str]]:
        """Return the results of the checks on the base, and the error of each setup command that failed."""
        cache = await asyncio.to_thread(self._cache, recipe)
        if self.use_cache and (cached := await asyncio.to_thread(cache.load)):
            return cached, {}
        async with self.workspaces(recipe) as workspaces:

            def needs_no_linters(run: CheckRun) -> bool:
                problems.append(problem_with(run))
                return run.command == recipe.test_checks[-1] and any(problems)

            problems: list[str] = []
            runner = replace(self.runner(workspaces, recipe), stops_after=needs_no_linters)
            runs = await runner.run("base", self.checkpoints.base)
            return runs, workspaces.setup_failures

    def runner(self, workspaces: SandboxWorkspaces, recipe: Environment) -> CheckRunner:
        return CheckRunner(workspaces, recipe.checks, self.timeout, self.redact, self._only_progress)

    @asynccontextmanager
    async def workspaces(self, recipe: Environment) -> AsyncIterator[SandboxWorkspaces]:
        """Yield workspaces that are made by the recipe, and that go on if its setup fails."""
        workspaces = self.open_workspaces(self._complete(recipe), self._only_progress)
        workspaces.on_setup_failure = "go on"
        try:
            yield workspaces
        finally:
            await workspaces.close()

    def _complete(self, recipe: Environment) -> Environment:
        return replace(recipe, env={**recipe.env, **self.variables})

    def _cache(self, recipe: Environment) -> BaseCache:
        where = f"{self.sandbox} {self.network}"
        return BaseCache.of(self.home, self.checkpoints, where, self._complete(recipe)).first_run

    def _only_progress(self, payload: Payload) -> None:
        # A warning about a recipe that is only being tried is no warning about the run.
        if isinstance(payload, ProgressNote):
            self.note(payload)


def problem_with(run: CheckRun) -> str:
    """Return why a test command's result is the environment's fault, or "" if it is the project's own."""
    name = f"`{one_line(run.command, 200)}`"
    if run.exit_code is None:
        return f"{name} did not finish: {run.problem}."
    errors = [run.error(test) for test in sorted(run.failing)]
    if lacks := [_LACKS[error.lack].format(error.name) for error in errors if error.lack in _LACKS]:
        wanted = ", ".join(list(dict.fromkeys(lacks))[:5])
        return f"{name} lacks {wanted}, and so fails {count(len(lacks), 'test')}."
    if not run.tests and run.exit_code:
        return f"{name} exits with {run.exit_code}, and reports no tests."
    if _ran_no_test(run):
        return f"{name} runs no test." + (f" Its first error: {errors[0].text}" if errors else "")
    if run.exit_code and not errors and run.coverage is None:
        return f"{name} exits with {run.exit_code}, although no test fails."
    if len(errors) >= _MANY_TESTS and len(errors) > len(run.passing):
        return f"Most tests of {name} fail. The first error: {errors[0].text}"
    return ""


def without_failing_projects(trial: Trial) -> Environment | None:
    """Return the recipe for only those of a repository's projects that work, or None if that leaves no tests."""
    recipe, folders = trial.recipe, {folder_of(command) for command in trial.failing}

    def works(command: str) -> bool:
        return folder_of(command) not in folders

    if not folders or not (checks := tuple(filter(works, recipe.test_checks))):
        return None
    linters = tuple(linter for linter in recipe.linters if all(map(works, (linter.command, *linter.setup))))
    installs = {command for linter in recipe.linters for command in linter.setup}
    setup = tuple(command for command in recipe.setup if works(command) and command not in installs)
    return replace(
        recipe, setup=setup, setup_is_detected=False, checks=checks, linters=linters, formatters={}
    )


def packages_for(trial: Trial) -> tuple[str, ...]:
    """Return the system packages that may give the tests what they lack. Most are named as their program is."""
    errors = [run.error(test) for run in trial.runs for test in run.failing]
    names = {error.name for error in errors if error.lack == "program"}
    names |= {"locales-all" for error in errors if error.lack == "locale"}
    return tuple(sorted(filter(PLAIN_PACKAGE.fullmatch, names - set(trial.recipe.packages))))


def _ran_no_test(run: CheckRun) -> bool:
    if run.tests or run.reported:
        return not run.having("passed", "failed", "outdated")
    expects_results = any(runner.always_reports for runner in runners_in(run.command))
    return expects_results and not RUNNERS.some_passed.search(run.log)


def _usable(linter: Linter, runs: Mapping[str, CheckRun], failures: Mapping[str, str]) -> Linter:
    """Return the parts of a linter that work. A check that fails with no findings to compare would fail every run."""
    run = runs.get(linter.command)
    if any(command in failures for command in linter.setup) or (run and run.exit_code == _NOT_FOUND):
        return Linter("")
    return linter if run and (run.exit_code == 0 or run.findings) else replace(linter, command="")


def _with_linters(recipe: Environment, linters: tuple[Linter, ...]) -> Environment:
    """Return the recipe with the commands of these linters among its own."""
    installs = (command for linter in linters for command in linter.setup)
    formats = {glob: command for linter in linters for glob, command in linter.formats.items()}
    return replace(
        recipe,
        linters=linters,
        setup=(*recipe.setup, *dict.fromkeys(command for command in installs if command not in recipe.setup)),
        checks=tuple(dict.fromkeys([*recipe.checks, *filter(None, (linter.command for linter in linters))])),
        formatters=formats | recipe.formatters,
    )
