"""Brings a sandbox to a commit with its setup done, from a snapshot where there is one."""

import asyncio
import re
from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from orchestra.core.concurrency import finish_in_thread
from orchestra.core.errors import RunFailed, SetupFailed
from orchestra.core.notes import HostsUsed, NetworkRefused
from orchestra.core.secrets import Redactor
from orchestra.core.text import inert, one_line
from orchestra.environment import package_managers, services
from orchestra.workspace.clone import Clone
from orchestra.workspace.editable import follows_change
from orchestra.workspace.live_sandbox import LiveSandbox
from orchestra.workspace.network_policy import NetworkAccess
from orchestra.workspace.output import run_redacted
from orchestra.workspace.snapshots import Snapshot, Snapshots
from orchestra.workspace.template import SandboxTemplate
from orchestra_sandbox.errors import SandboxError
from orchestra_sandbox.launch import launch
from orchestra_sandbox.spec import ResourceLimits, SandboxSpec

if TYPE_CHECKING:
    from orchestra.workspace.engines import SandboxEngines

SETUP_TIMEOUT = 3600
_LOG_END = 4000
_SLOW_SECONDS = 3
OnSetupFailure = Literal["stop", "go on", "repair"]
"""What follows when a setup command fails on the base. With `go on`, it may fail on a change too. With `repair`,
a change has to make it work."""


@dataclass
class Builder:
    """Starts sandboxes for one run, all from the same template."""

    template: SandboxTemplate
    network_access: NetworkAccess
    kind: str
    limits: ResourceLimits
    redact: Redactor
    on_setup_failure: OnSetupFailure = "stop"
    engines: "SandboxEngines | None" = None
    setup_failures: dict[str, str] = field(default_factory=dict)
    """The error of each setup command that failed on the base, where that did not stop the run."""
    _hosts: frozenset[str] | None = None
    """Those that setup on the base reached, once that is known."""
    _base_failure: SetupFailed | None = None
    _announced: set[str] = field(default_factory=set)
    _snapshot_tried: bool = False
    _trying_snapshot: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def build(self, commit: str, *, for_checks: bool) -> LiveSandbox:
        """Return a new sandbox that holds `commit`, with its setup done."""
        base = self.template.checkpoints.base
        moved = commit != base
        own = (
            await asyncio.to_thread(self.template.setup_for, commit, offline=self.network_access.offline)
            if moved
            else None
        )
        differs, setup = own is not None, self.template.environment.setup if own is None else own
        if for_checks and moved and await self._should_start_clean(differs):
            async with self._launched(None) as live:
                await self._clone(live, commit)
                await self._set_up_again(live, setup)
            return live
        at_base = (
            self._with_engines(self.engines)
            if self.engines and not for_checks
            else self._at_base(for_checks and not moved)
        )
        async with at_base as live:
            if moved:
                await live.wait_for_snapshot()
                await live.clone.move(commit)
            if moved and for_checks:
                await live.clone.point(commit)
                # Offline, a setup that needs the network could only fail, and break what is installed.
                is_current = (self.network_access.offline and self._hosts) or await self._follows(
                    base, commit
                )
                if differs or not is_current or self.setup_failures:
                    await self._set_up_again(live, setup)
            elif differs and setup:
                await self._set_up_for_agent(live, setup)
            live.sandbox.network.policy = self.network_access.after_setup(self._hosts or ())
        return live

    async def _follows(self, old: str, new: str) -> bool:
        template = self.template
        return await asyncio.to_thread(
            follows_change, template.checkpoints, template.environment.setup, old, new
        )

    async def _should_start_clean(self, dependencies_differ: bool) -> bool:
        """Return whether to run setup in a fresh sandbox instead of on top of the base's.

        On top of the base's setup, a dependency that the change dropped would still be installed.
        """
        snapshots = self.template.snapshots
        if self.network_access.offline or (snapshots and not dependencies_differ):
            return False
        if self._hosts is None and snapshots and (snapshot := await asyncio.to_thread(snapshots.find)):
            self._learn(snapshot.hosts)
        return self._hosts is not None

    @asynccontextmanager
    async def _at_base(self, exact: bool) -> AsyncIterator[LiveSandbox]:
        """Yield a new sandbox at the base commit, from a snapshot if there is one, and else saving one."""
        snapshots = self.template.snapshots
        with ExitStack() as build_lock:
            snapshot = await asyncio.to_thread(snapshots.find) if snapshots else None
            if snapshots and not snapshot:
                await snapshots.lock(build_lock)
                if snapshot := await asyncio.to_thread(snapshots.find):
                    build_lock.close()
            if self._base_failure:
                raise self._base_failure
            async with self._launched(snapshot) as live:
                await self._reach_base(live, snapshot, exact)
                if snapshots and not snapshot and not self.setup_failures:
                    await live.clone.save()
                    live.saving = asyncio.create_task(self._save(live, snapshots, build_lock.pop_all()))
                yield live

    async def _reach_base(self, live: LiveSandbox, snapshot: Snapshot | None, exact: bool) -> None:
        if snapshot:
            await self._catch_up(live, snapshot, exact)
        else:
            await self._clone(live, self.template.checkpoints.base)
            await self._set_up_base(live)

    @asynccontextmanager
    async def _with_engines(self, engines: "SandboxEngines") -> AsyncIterator[LiveSandbox]:
        """Yield a new sandbox at the base commit that has the engines too. It is never saved as a snapshot."""
        snapshot = await self._snapshot_without_engines()
        if self._base_failure:
            raise self._base_failure
        if image := snapshot.image if snapshot else self.template.image:
            image = await engines.image_on(
                image, self.template, lambda image: self._launched(None, image), self._install
            )
        mounts = await asyncio.to_thread(engines.mounts) if self.kind == "bubblewrap" else {}
        async with self._launched(snapshot, image, mounts) as live:
            for commands in () if image else engines.installs:
                await self._install(live, commands)
            await self._reach_base(live, snapshot, False)
            yield live

    async def _snapshot_without_engines(self) -> Snapshot | None:
        """Return the base's snapshot, trying once to save it if there is none."""
        if not (snapshots := self.template.snapshots):
            return None
        async with self._trying_snapshot:
            snapshot = await asyncio.to_thread(snapshots.find)
            if snapshot or self._snapshot_tried or self.setup_failures:
                return snapshot
            async with self._at_base(False) as live:
                self._snapshot_tried = True
            await live.close()
            return await asyncio.to_thread(snapshots.find)

    async def _install(self, live: LiveSandbox, commands: Sequence[str]) -> None:
        """Install an agent's program with setup's network. The hosts that it used stay closed to the agent."""
        from orchestra.workspace.engines import in_prefix

        network = live.sandbox.network
        before, network.policy = network.policy, self.network_access.open()
        for command in commands:
            shown = one_line(self.redact(command), 200)
            with self._announcing(f"Installing the agent: {shown}"):
                try:
                    await self._step(live, in_prefix(commands, command), shown, "`acp.install`")
                except SetupFailed as error:
                    raise RunFailed(str(error)) from None
        network.policy = before
        network.used.clear()

    @asynccontextmanager
    async def _launched(
        self, snapshot: Snapshot | None, image: str | None = None, mounts: Mapping[str, str] | None = None
    ) -> AsyncIterator[LiveSandbox]:
        """Yield a new, empty sandbox, and close it only if the block fails.

        `image` takes the place of the snapshot's or the template's, on which it is built.
        """
        image = image or (snapshot.image if snapshot else self.template.image)
        sandbox = await launch(self.kind, SandboxSpec(image, self.limits, read_only=mounts or {}))
        holds = snapshot.commit if snapshot else None
        live = LiveSandbox(
            sandbox, Clone(sandbox, self.template.checkpoints, uses_lfs=self.template.uses_lfs, holds=holds)
        )
        try:
            await self._provision(live)
            yield live
        except BaseException:
            await live.close()
            raise

    async def _provision(self, live: LiveSandbox) -> None:
        """Configure the package managers, and start the services."""
        sandbox, environment = live.sandbox, self.template.environment
        access = self.network_access
        await package_managers.equip(
            sandbox, environment, access.host, reaches_more=access.setting not in ("none", "setup")
        )

        def start_services() -> None:
            sidecars = services.start_services(
                environment.services, sandbox.container_id, self.template.progress
            )
            live.stop_sidecars = sidecars.close

        if environment.services:
            # A cancelled caller waits too, since whatever the thread starts has to be stopped.
            await finish_in_thread(start_services)

    async def _clone(self, live: LiveSandbox, commit: str) -> None:
        with self._announcing("Cloning the repository into the sandbox"):
            await live.clone.create(commit, await asyncio.to_thread(lambda: self.template.submodules))
        await live.clone.watch()

    async def _catch_up(self, live: LiveSandbox, snapshot: Snapshot, exact: bool) -> None:
        """Bring a sandbox from its snapshot's commit to the base."""
        environment, base = self.template.environment, self.template.checkpoints.base
        await live.clone.watch()
        behind = snapshot.commit != base
        if behind:
            await live.clone.move(base)
            exact = exact and not await self._follows(snapshot.commit, base)
        # Also at the same commit, which may now be on another branch.
        await live.clone.point(base)
        # A sidecar starts empty, and a setup with no known inputs may depend on any file.
        if environment.services or (behind and (exact or not environment.dependency_files)):
            await self._set_up_base(live, snapshot.hosts)
        else:
            self._learn(snapshot.hosts)

    async def _set_up_base(self, live: LiveSandbox, known: frozenset[str] = frozenset()) -> None:
        live.sandbox.network.policy = self.network_access.open()
        setup = self.template.environment.setup
        try:
            failures = await self._set_up(
                live, setup, may_fail=() if self.on_setup_failure == "stop" else setup
            )
        except SetupFailed as error:
            self._base_failure = error
            raise
        if failures and not self.setup_failures:
            self.template.warn(f"The team goes on, and may repair this. {next(iter(failures.values()))}")
        self.setup_failures.update(failures)
        live.notices += (f"Not all dependencies are installed. {error}" for error in failures.values())
        self._learn(known | live.sandbox.network.used)
        live.sandbox.network.policy = self.network_access.after_setup(self._hosts or ())

    async def _set_up_again(self, live: LiveSandbox, setup: Sequence[str]) -> None:
        """Run setup on an agent's files, and so under the run's own network policy."""
        live.sandbox.network.policy = self.network_access.after_setup(self._hosts or ())
        if any(re.search(r"\buv\b", command) for command in setup):
            # uv keeps its copy of the project until this file's time changes, and the checks would test that.
            await live.sandbox.run(
                "git ls-files -z '*pyproject.toml' | xargs -0 touch -c .", timeout=SETUP_TIMEOUT
            )
        await self._set_up(
            live, setup, may_fail=self.setup_failures if self.on_setup_failure == "go on" else ()
        )

    async def _set_up_for_agent(self, live: LiveSandbox, setup: Sequence[str]) -> None:
        try:
            await self._set_up_again(live, setup)
        except SetupFailed as error:
            live.notices.append(f"Your files change the dependencies, so setup ran again. {error}")
            await live.clone.set_aside(whole_folders=True)

    async def _set_up(
        self, live: LiveSandbox, setup: Sequence[str], may_fail: Collection[str]
    ) -> dict[str, str]:
        """Run the commands, and return the errors of those in `may_fail`. Any other raises `SetupFailed`."""
        failures: dict[str, str] = {}
        for_linters = {command for linter in self.template.environment.linters for command in linter.setup}
        for command in setup:
            shown = one_line(self.redact(command), 200)
            if command in for_linters and command in may_fail and failures.keys() - for_linters:
                failures[command] = f"`{shown}` was skipped, since the project's own setup failed."
                continue
            try:
                with self._announcing(f"Setting up: {shown}"):
                    await self._step(live, command, shown)
            except SetupFailed as error:
                if command not in may_fail:
                    raise
                failures[command] = str(error)
        if setup:
            await live.clone.set_aside(whole_folders=True)
        return failures

    async def _step(self, live: LiveSandbox, command: str, shown: str, setting: str = "setup") -> None:
        env = package_managers.setup_variables(live.sandbox, self.network_access.host)
        result = await run_redacted(live.sandbox, self.redact, command, timeout=SETUP_TIMEOUT, env=env)
        if result.exit_code != 0:
            timed_out = result.exit_code is None
            how = (
                f"took over {SETUP_TIMEOUT // 60} minutes" if timed_out else f"exited with {result.exit_code}"
            )
            refusals = "".join(f" {refusal}" for refusal in self.report_refusals(live, "setup"))
            log = inert(result.output)[-_LOG_END:].strip()
            raise SetupFailed(f"The {setting} command `{shown}` {how}.{refusals} The end of its log:\n{log}")

    @contextmanager
    def _announcing(self, text: str) -> Iterator[None]:
        """Report a step as progress. After the first sandbox, report it only if it is slow."""
        delay = _SLOW_SECONDS if text in self._announced else 0
        self._announced.add(text)
        timer = asyncio.get_running_loop().call_later(delay, self.template.progress, text)
        try:
            yield
        finally:
            timer.cancel()

    def refusal_notices(self, live: LiveSandbox, workspace: str) -> list[str]:
        """Do as `report_refusals`, for an agent, which cannot follow their advice."""
        return [f"{text} Only the user can do that." for text in self.report_refusals(live, workspace)]

    def report_refusals(self, live: LiveSandbox, workspace: str) -> list[str]:
        """Note the connections refused since the last call, and return a sentence for each."""
        sentences = []
        for refusal in live.new_refusals():
            text, host = self.redact(str(refusal)), self.redact(refusal.host)
            self.template.note(NetworkRefused(text, host, refusal.port, refusal.setting, workspace))
            sentences.append(text)
        return sentences

    def _learn(self, hosts: frozenset[str]) -> None:
        known = hosts | (self._hosts or frozenset())
        if known != self._hosts:
            self._hosts = known
            self.template.note(HostsUsed(tuple(sorted(known))))

    async def _save(self, live: LiveSandbox, snapshots: Snapshots, build_lock: ExitStack) -> None:
        with build_lock:
            self.template.progress("Saving a snapshot for the next runs")
            try:
                await snapshots.save(live.sandbox, live.sandbox.network.used)
            except SandboxError as error:
                self.template.warn(f"No snapshot was saved, so setup will run again. {error}")
