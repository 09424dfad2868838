"""The entry to `proof`: keeps the base's results for a whole run, and makes a `Verification` of each commit."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace

from orchestra.core.environment import Environment
from orchestra.core.events import Note
from orchestra.core.home import OrchestraHome
from orchestra.core.proof import Flag, Proof
from orchestra.core.secrets import REDACTED, Redactor
from orchestra.core.text import inert
from orchestra.core.workspace import Workspaces
from orchestra.proof import feedback
from orchestra.proof.baseline import Baseline
from orchestra.proof.cache import BaseCache
from orchestra.proof.check_runner import CheckRunner
from orchestra.proof.flags import inspect_change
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
    ) -> None:
        """`identity` is whatever besides `environment` decides a result, such as the sandbox's kind.

        `has_hidden` says whether the run has redacted anything.
        """
        self._has_hidden = has_hidden
        self._checkpoints = checkpoints
        self._base = base
        self._settings = settings
        self._redactor = redactor
        self._runner = CheckRunner(workspaces, environment.checks, settings.check_timeout, redactor, note)
        past = checkpoints.visible_past() if environment.checks else None
        cache = BaseCache(home, base, identity, replace(environment, reasons={}), past)
        self._baseline = Baseline(self._runner, base, cache)
        self._base_failures: str | None = None

    def start(self) -> None:
        """Begin to check the base, in the background."""
        if self._runner.commands:
            self._baseline.start()

    async def close(self) -> None:
        await self._baseline.close()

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
        return await verification.run((await self.inspect(commit)).flags)
