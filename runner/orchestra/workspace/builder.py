"""Brings a sandbox to a commit with its setup done, from a snapshot where there is one."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field

from orchestra.core.concurrency import finish_in_thread
from orchestra.core.errors import SetupFailed
from orchestra.core.notes import HostsUsed, NetworkRefused
from orchestra.core.secrets import Redactor
from orchestra.core.text import inert, one_line
from orchestra.environment import package_managers, services
from orchestra.workspace.clone import Clone
from orchestra.workspace.editable import follows_change
from orchestra.workspace.live_sandbox import LiveSandbox
from orchestra.workspace.network_policy import NetworkAccess
from orchestra.workspace.output import run_redacted
from orchestra.workspace.recipe import Recipe
from orchestra.workspace.snapshots import Snapshot, Snapshots
from orchestra_sandbox.errors import SandboxError
from orchestra_sandbox.launch import launch
from orchestra_sandbox.spec import ResourceLimits, SandboxSpec

SETUP_TIMEOUT = 3600
_LOG_END = 4000
_SLOW_SECONDS = 3


@dataclass
class Builder:
    recipe: Recipe
    reach: NetworkAccess
    kind: str
    limits: ResourceLimits
    redact: Redactor
    _hosts: frozenset[str] | None = None
    """Those that setup on the base reached, once that is known."""
    _base_failure: SetupFailed | None = None
    _announced: set[str] = field(default_factory=set)

    async def build(self, commit: str, *, for_checks: bool) -> LiveSandbox:
        base = self.recipe.history.base
        moved = commit != base
        own = (
            await asyncio.to_thread(self.recipe.setup_for, commit, offline=self.reach.offline)
            if moved
            else None
        )
        differs, setup = own is not None, self.recipe.environment.setup if own is None else own
        if for_checks and moved and await self._should_start_clean(differs):
            async with self._launched(None) as site:
                await self._clone(site, commit)
                await self._set_up_again(site, setup)
            return site
        async with self._at_base(for_checks and not moved) as site:
            if moved:
                await site.changeable()
                await site.clone.move(commit)
            if moved and for_checks:
                await site.clone.point(commit)
                # Offline, a setup that needs the network could only fail, and break what is installed.
                is_current = (self.reach.offline and self._hosts) or await self._follows(base, commit)
                if differs or not is_current:
                    await self._set_up_again(site, setup)
            elif differs and setup:
                await self._set_up_for_agent(site, setup)
            site.sandbox.network.policy = self.reach.after_setup(self._hosts or ())
        return site

    async def _follows(self, old: str, new: str) -> bool:
        recipe = self.recipe
        return await asyncio.to_thread(follows_change, recipe.history, recipe.environment.setup, old, new)

    async def _should_start_clean(self, dependencies_differ: bool) -> bool:
        """On top of the base's setup, a dependency that the change dropped would still be installed."""
        snapshots = self.recipe.snapshots
        if self.reach.offline or (snapshots and not dependencies_differ):
            return False
        if self._hosts is None and snapshots and (snapshot := await asyncio.to_thread(snapshots.find)):
            self._learn(snapshot.hosts)
        return self._hosts is not None

    @asynccontextmanager
    async def _at_base(self, exact: bool) -> AsyncIterator[LiveSandbox]:
        snapshots = self.recipe.snapshots
        with ExitStack() as build_lock:
            snapshot = await asyncio.to_thread(snapshots.find) if snapshots else None
            if snapshots and not snapshot:
                await snapshots.lock(build_lock)
                if snapshot := await asyncio.to_thread(snapshots.find):
                    build_lock.close()
            if self._base_failure:
                raise self._base_failure
            async with self._launched(snapshot) as site:
                if snapshot:
                    await self._catch_up(site, snapshot, exact)
                else:
                    await self._clone(site, self.recipe.history.base)
                    await self._set_up_base(site)
                if snapshots and not snapshot:
                    await site.clone.save()
                    site.saving = asyncio.create_task(self._save(site, snapshots, build_lock.pop_all()))
                yield site

    @asynccontextmanager
    async def _launched(self, snapshot: Snapshot | None) -> AsyncIterator[LiveSandbox]:
        """Closes the sandbox only if the block fails."""
        image = snapshot.image if snapshot else self.recipe.image
        sandbox = await launch(self.kind, SandboxSpec(image=image, limits=self.limits))
        holds = snapshot.commit if snapshot else None
        site = LiveSandbox(
            sandbox, Clone(sandbox, self.recipe.history, uses_lfs=self.recipe.uses_lfs, holds=holds)
        )
        try:
            await self._provision(site)
            yield site
        except BaseException:
            await site.close()
            raise

    async def _provision(self, site: LiveSandbox) -> None:
        sandbox, environment = site.sandbox, self.recipe.environment
        await package_managers.equip(sandbox, environment, self.reach.host)

        def start_services() -> None:
            sidecars = services.start_services(
                environment.services, sandbox.container_id, self.recipe.progress
            )
            site.stop_sidecars = sidecars.close

        if environment.services:
            # A cancelled caller waits too, since whatever the thread starts has to be stopped.
            await finish_in_thread(start_services)

    async def _clone(self, site: LiveSandbox, commit: str) -> None:
        with self._announcing("Cloning the repository into the sandbox"):
            await site.clone.create(commit, await asyncio.to_thread(lambda: self.recipe.submodules))
        await site.clone.watch()

    async def _catch_up(self, site: LiveSandbox, snapshot: Snapshot, exact: bool) -> None:
        environment, base = self.recipe.environment, self.recipe.history.base
        await site.clone.watch()
        behind = snapshot.commit != base
        if behind:
            await site.clone.move(base)
            exact = exact and not await self._follows(snapshot.commit, base)
        # Also at the same commit, which may now be on another branch.
        await site.clone.point(base)
        # A sidecar starts empty, and a setup with no known inputs may depend on any file.
        if environment.services or (behind and (exact or not environment.dependency_files)):
            await self._set_up_base(site, snapshot.hosts)
        else:
            self._learn(snapshot.hosts)

    async def _set_up_base(self, site: LiveSandbox, known: frozenset[str] = frozenset()) -> None:
        site.sandbox.network.policy = self.reach.open()
        try:
            await self._set_up(site, self.recipe.environment.setup)
        except SetupFailed as error:
            self._base_failure = error
            raise
        self._learn(known | site.sandbox.network.used)
        site.sandbox.network.policy = self.reach.after_setup(self._hosts or ())

    async def _set_up_again(self, site: LiveSandbox, setup: Sequence[str]) -> None:
        """On an agent's files, so under the run's own policy."""
        site.sandbox.network.policy = self.reach.after_setup(self._hosts or ())
        if any(re.search(r"\buv\b", command) for command in setup):
            # uv keeps its copy of the project until this file's time changes, and the checks would test that.
            await site.sandbox.run("touch -c pyproject.toml", timeout=SETUP_TIMEOUT)
        await self._set_up(site, setup)

    async def _set_up_for_agent(self, site: LiveSandbox, setup: Sequence[str]) -> None:
        try:
            await self._set_up_again(site, setup)
        except SetupFailed as error:
            site.notices.append(f"Your files change the dependencies, so setup ran again. {error}")
            await site.clone.set_aside(whole_folders=True)

    async def _set_up(self, site: LiveSandbox, setup: Sequence[str]) -> None:
        for command in setup:
            shown = one_line(self.redact(command), 200)
            with self._announcing(f"Setting up: {shown}"):
                await self._step(site, command, shown)
        if setup:
            await site.clone.set_aside(whole_folders=True)

    async def _step(self, site: LiveSandbox, command: str, shown: str) -> None:
        result = await run_redacted(site.sandbox, self.redact, command, timeout=SETUP_TIMEOUT)
        if result.exit_code != 0:
            timed_out = result.exit_code is None
            how = (
                f"took over {SETUP_TIMEOUT // 60} minutes" if timed_out else f"exited with {result.exit_code}"
            )
            refusals = "".join(f" {refusal}" for refusal in self.report_refusals(site, "setup"))
            log = inert(result.output)[-_LOG_END:].strip()
            raise SetupFailed(f"The setup command `{shown}` {how}.{refusals} The end of its log:\n{log}")

    @contextmanager
    def _announcing(self, text: str) -> Iterator[None]:
        """Every sandbox of a run takes the same steps: after the first, mention only a slow one."""
        delay = _SLOW_SECONDS if text in self._announced else 0
        self._announced.add(text)
        timer = asyncio.get_running_loop().call_later(delay, self.recipe.progress, text)
        try:
            yield
        finally:
            timer.cancel()

    def report_refusals(self, site: LiveSandbox, workspace: str) -> list[str]:
        """Notes the connections refused since the last call, and returns a sentence for each."""
        sentences = []
        for refusal in site.new_refusals():
            text, host = self.redact(str(refusal)), self.redact(refusal.host)
            self.recipe.note(NetworkRefused(text, host, refusal.port, refusal.setting, workspace))
            sentences.append(text)
        return sentences

    def _learn(self, hosts: frozenset[str]) -> None:
        known = hosts | (self._hosts or frozenset())
        if known != self._hosts:
            self._hosts = known
            self.recipe.note(HostsUsed(tuple(sorted(known))))

    async def _save(self, site: LiveSandbox, snapshots: Snapshots, build_lock: ExitStack) -> None:
        with build_lock:
            self.recipe.progress("Saving a snapshot for the next runs")
            try:
                await snapshots.save(site.sandbox, site.sandbox.network.used)
            except SandboxError as error:
                self.recipe.warn(f"No snapshot was saved, so setup will run again. {error}")
