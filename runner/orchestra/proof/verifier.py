"""The entry to `proof`: keeps the base's results for a whole run, and makes a `Verification` of each commit."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from orchestra.core.environment import Environment
from orchestra.core.events import Note
from orchestra.core.home import OrchestraHome
from orchestra.core.proof import Check, Flag, Proof
from orchestra.core.secrets import REDACTED, Redactor
from orchestra.core.text import inert
from orchestra.core.workspace import Workspaces
from orchestra.proof import feedback
from orchestra.proof.baseline import Baseline
from orchestra.proof.cache import BaseCache
from orchestra.proof.check_runner import CheckRunner
from orchestra.proof.commands import only_lints
from orchestra.proof.flags import inspect_change
from orchestra.proof.goal import Goal
from orchestra.proof.markers import files_with_new_markers
from orchestra.proof.settings import ProofSettings
from orchestra.proof.verification import Verification
from orchestra.repo.checkpoints import CheckpointRepo


class CheckVerifier:
    """Verifies a run's commits against its base, which it checks only once."""

    def __init__(
        self,
        workspaces: Workspaces,
        checkpoints: CheckpointRepo,
        base: str,
        environment: Environment,
        settings: ProofSettings,
        identity: str,
        redactor: Redactor,
        note: Note,
        home: OrchestraHome,
        has_hidden: Callable[[], bool] = lambda: False,
        recipe_doubt: Callable[[], Awaitable[str]] | None = None,
    ) -> None:
        """`identity` is whatever besides `environment` decides a result, such as the sandbox's kind.

        `has_hidden` says whether the run has redacted anything, and `recipe_doubt` why its recipe does not
        prove itself.
        """
        self._has_hidden = has_hidden
        self._checkpoints = checkpoints
        self._base = base
        self._settings = settings
        self._redactor = redactor
        self._workspaces = workspaces
        self._identity = identity
        self._home = home
        self._recipe_doubt = recipe_doubt
        self._runner = CheckRunner(workspaces, (), settings.check_timeout, redactor, note)
        self._baselines: list[Baseline] = []
        self.use(environment)

    def use(self, environment: Environment) -> None:
        """Check in this environment from now on, the base too."""
        self._runner = replace(self._runner, commands=environment.checks)
        cache = BaseCache.of(self._home, self._checkpoints, self._identity, environment)
        self._baseline = Baseline(
            self._runner, self._base, cache, lambda: bool(self._workspaces.setup_failures)
        )
        self._baselines.append(self._baseline)
        self._base_failures: str | None = None

    def start(self) -> None:
        """Begin to check the base, in the background."""
        if self._runner.commands:
            self._baseline.start()

    async def close(self) -> None:
        await asyncio.gather(*(baseline.close() for baseline in self._baselines))

    def base_failures(self) -> str:
        """Return what fails on the base, as text for the team.

        It is empty until that is known, and again once a verdict has said more.
        """
        if self._base_failures is None and (runs := self._baseline.known()):
            self._base_failures = feedback.base_failures(runs.values())
        return self._base_failures or ""

    async def inspect(self, commit: str) -> Proof:
        """Return a proof with only the flags that reading the change raises. No check is run."""
        flags = await self._flags(self._base, commit)
        if start := self._settings.start:
            own = await self._flags(start.commit, commit)
            flags = [*(f for f in own if f.blocks_push), *(f for f in flags if not f.blocks_push)]
        if marked := await asyncio.to_thread(self._marked, commit):
            detail = (
                f"The change writes `{REDACTED}` into {feedback.listed(marked)}, which cannot be committed."
            )
            flags.append(Flag("redacted", inert(detail)))
        return Proof(commit, None, flags=tuple(flags), feedback=feedback.feedback((), flags))

    def _marked(self, commit: str) -> list[str]:
        start = self._settings.start.commit if self._settings.start else self._base
        paths = files_with_new_markers(self._checkpoints, start, commit)
        return paths if paths and self._has_hidden() else []

    async def _flags(self, old: str, new: str) -> list[Flag]:
        protected = self._settings.protected
        return await asyncio.to_thread(inspect_change, self._checkpoints, old, new, protected, self._redactor)

    async def verify(self, commit: str, follow_ups: Sequence[str] = ()) -> Proof:
        """Run the checks and return the proof. `follow_ups` are later messages that add to the goal."""
        self._base_failures = ""
        if not self._runner.commands:
            inspected = await self.inspect(commit)
            if not self._settings.must_pass:
                return inspected
            return replace(inspected, passed=False, feedback=feedback.NO_CHECKS_FOR_MUST_PASS)
        settings = replace(self._settings, goal="\n\n".join([self._settings.goal, *follow_ups]))
        parts = self._runner, self._baseline, self._checkpoints, self._base, commit, settings
        verification = await asyncio.to_thread(Verification, *parts)
        proof = await verification.run((await self.inspect(commit)).flags, self._is_excused_setup)
        doubt = await self._recipe_doubt() if self._recipe_doubt else ""
        if not doubt and self._is_excused_setup():
            doubt = "The setup fails."
        if not doubt or commit == self._base or any(map(_goes_from_failing_to_passing, proof.checks)):
            return proof
        detail = f"On the base: {doubt} No test proves the change, so the checks do not vouch for it."
        return replace(proof, flags=(*proof.flags, Flag("unchecked", detail)))

    def _is_excused_setup(self) -> bool:
        """Return whether the setup fails on the base, and the goal is not to repair it."""
        return bool(self._workspaces.setup_failures) and not Goal(self._settings.goal).is_about_setup


def _goes_from_failing_to_passing(check: Check) -> bool:
    as_a_whole = check.base == "failed" and check.head == "passed" and not only_lints(check.command)
    return bool(check.fixed) or as_a_whole
