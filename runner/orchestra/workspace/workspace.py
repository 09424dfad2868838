"""A workspace outlives its sandboxes: each new one starts from the last checkpoint."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress

from orchestra.core.browsing import Browser, Download
from orchestra.core.errors import RunFailed, ToolError
from orchestra.core.notes import FilesLeftOut
from orchestra.core.programs import ProgramHost
from orchestra.core.text import inert, one_line
from orchestra.core.workspace import CommandResult
from orchestra.repo.packs import BadPack
from orchestra.workspace.builder import Builder
from orchestra.workspace.clone import Checkpoint
from orchestra.workspace.downloads import download
from orchestra.workspace.left_out import describe, describe_output
from orchestra.workspace.live_sandbox import LiveSandbox
from orchestra.workspace.output import redacted, run_redacted
from orchestra_sandbox.errors import OperationFailed, SandboxDied, SandboxError

REPLACED = (
    "A new sandbox has the files as of the last finished step. Anything later is gone, "
    "and so are ignored files and running processes."
)
SUBMODULES = "Changes inside this repository's submodules are not kept."


class SandboxWorkspace:
    """A `Workspace` in a sandbox, which starts on first use and is replaced if it dies."""

    def __init__(
        self, name: str, commit: str, for_checks: bool, builder: Callable[[], Awaitable[Builder]]
    ) -> None:
        self.name = name
        self.head = commit
        self._reported = commit
        self._for_checks = for_checks
        self._builder = builder
        self._live: LiveSandbox | None = None
        self._fatal_error = ""
        """Why a sandbox for checks ended. A new one would lack what earlier commands built and reported."""
        self._starting: asyncio.Task[LiveSandbox] | None = None
        self._retired: list[asyncio.Task[None]] = []
        self._head_lock = asyncio.Lock()
        """Held by whatever reads or sets the sandbox's idea of `head`."""
        self._written: list[str] = []
        self._notices: list[str] = []
        self._by_products: list[str] = []
        self._output_told: set[str] = set()
        self._left_out_told: set[tuple[str, str]] = set()

    async def start(self) -> None:
        await self._ready()

    async def run(
        self,
        command: str,
        *,
        timeout: float,
        env: Mapping[str, str] | None = None,
        output_limit: int = 30_000,
        as_job: bool = False,
    ) -> CommandResult:
        async with self._using() as live:
            await live.wait_for_snapshot()
            builder = await self._builder()
            result = await run_redacted(
                live.sandbox,
                builder.redact,
                command,
                timeout=timeout,
                env=env,
                output_limit=output_limit,
                as_job=as_job,
            )
            self._notices += builder.refusal_notices(live, self.name)
            return result

    async def wait(
        self, job: int, *, timeout: float, kill: bool = False, output_limit: int = 30_000
    ) -> CommandResult:
        async with self._using() as live:
            builder = await self._builder()
            done = await live.sandbox.wait(job, timeout=timeout, kill=kill)
            self._notices += builder.refusal_notices(live, self.name)
            return redacted(done, builder.redact, output_limit)

    async def stop_jobs(self) -> None:
        if self._live and self._live.sandbox.jobs:
            with suppress(SandboxError):
                await self._live.sandbox.call("jobs.stop")

    async def run_check(
        self,
        command: str,
        *,
        timeout: float,
        env: Mapping[str, str] | None = None,
        output_limit: int = 30_000,
    ) -> CommandResult:
        await self._ready()
        async with self._head_lock:
            await self._take_checkpoint(thorough=False, before_check=True)
            try:
                return await self.run(command, timeout=timeout, env=env, output_limit=output_limit)
            finally:
                await self._set_aside()

    async def by_products(self) -> list[str]:
        async with self._head_lock:
            await self._set_aside()
        self._refuse_if_dead()
        return sorted(set(self._by_products))

    async def read(self, path: str, *, limit: int = 16 * 2**20) -> bytes:
        async with self._using() as live:
            return await live.sandbox.read(path, limit=limit)

    async def write(self, path: str, data: bytes) -> None:
        async with self._using() as live:
            await live.wait_for_snapshot()
            await live.sandbox.write(path, data)
            self._written.append(path)
            # The agent's next model call does not wait for the checkpoint.
            if not self._for_checks:
                self._tell_left_out(await self._builder(), await live.clone.predict_left_out(path))

    @asynccontextmanager
    async def browser(self, user: str) -> AsyncIterator[Browser]:
        from orchestra.workspace.browsers import Browsers

        async with self._using() as live:
            await live.wait_for_snapshot()
            builder = await self._builder()
            live.browsers = live.browsers or Browsers(live.sandbox, builder)
            try:
                yield live.browsers.of(user)
            finally:
                self._notices += builder.refusal_notices(live, self.name)

    @asynccontextmanager
    async def programs(self) -> AsyncIterator[ProgramHost]:
        from orchestra.workspace.programs import SandboxPrograms

        async with self._using() as live:
            await live.wait_for_snapshot()
            yield await SandboxPrograms.of(live, await self._builder(), self.name)

    async def close_browsers(self) -> None:
        if self._live and self._live.browsers:
            await self._live.browsers.close()

    async def download(self, url: str) -> Download:
        async with self._using() as live:
            try:
                return await download(live.sandbox, url)
            finally:
                self._notices += (await self._builder()).refusal_notices(live, self.name)

    async def checkpoint(self, *, thorough: bool = False) -> str | None:
        async with self._head_lock:
            await self._take_checkpoint(thorough)
            before, self._reported = self._reported, self.head
            return None if before == self.head else self.head

    async def restore(self, commit: str) -> None:
        async with self._head_lock:
            if self._starting:
                await self._ready()
            self.head = self._reported = commit
            self._written.clear()
            if live := self._live:
                try:
                    await live.wait_for_snapshot()
                    await live.clone.move(commit)
                except SandboxError as error:
                    await self._replace(live, str(error))
                except BaseException:
                    self._retire(live)
                    raise

    def left_out(self) -> Mapping[str, str]:
        return self._live.left_out if self._live else {}

    def add_notice(self, text: str) -> None:
        """Queue a notice for the next agent that takes a step here."""
        self._notices.append(text)

    def take_notices(self) -> list[str]:
        notices, self._notices = self._notices, []
        return list(dict.fromkeys(notices))

    async def close(self) -> None:
        if starting := self._starting:
            starting.cancel()
            await asyncio.wait([starting])
        if self._live:
            self._retire(self._live)
        await asyncio.shield(asyncio.gather(*self._retired))

    async def _take_checkpoint(self, thorough: bool, before_check: bool = False) -> None:
        """Take a checkpoint, and finish it even if cancelled, since the sandbox counts it as taken once sent."""
        taking = asyncio.create_task(self._checkpoint(thorough, before_check))
        try:
            await asyncio.shield(taking)
        except asyncio.CancelledError:
            with suppress(RunFailed):
                await taking
            raise

    async def _checkpoint(self, thorough: bool, before_check: bool) -> None:
        if not (live := self._live):
            return
        written, self._written = self._written, []
        try:
            builder = await self._builder()
            taken = await live.clone.checkpoint(
                self.head,
                written,
                thorough=thorough,
                before_check=before_check,
                filtered=builder.template.uses_other_filters,
            )
        except (SandboxError, BadPack) as error:
            await self._replace(live, str(error))
            return
        except BaseException:
            self._retire(live)
            raise
        self.head = taken.commit
        self._report_left_out(builder, live, taken)
        if output := [path for path in taken.output if path not in self._output_told]:
            self._output_told.update(output)
            await self._tell(describe_output(output))
        if taken.too_large:
            names = one_line(", ".join(taken.too_large), 1000)
            await self._tell(f"Left out of the change, as over 100 MB a file or 400 MB a step: {names}")

    def _report_left_out(self, builder: Builder, live: LiveSandbox, taken: Checkpoint) -> None:
        """Tell the agent which files are newly left out, and note what changed.

        A dead sandbox's stay noted.
        """
        before = live.left_out
        live.left_out = {builder.redact(inert(path)): cause for path, cause in taken.left_out.items()}
        new = {path: cause for path, cause in live.left_out.items() if before.get(path) != cause}
        if changed := dict.fromkeys(before.keys() - live.left_out.keys(), "") | new:
            builder.template.note(FilesLeftOut(self.name, changed))
        self._tell_left_out(builder, taken.left_out)
        self._left_out_told = set(taken.left_out.items())

    def _tell_left_out(self, builder: Builder, files: Mapping[str, str]) -> None:
        if new := dict(files.items() - self._left_out_told):
            self._left_out_told.update(new.items())
            self._notices.append(builder.redact(inert(describe(new))))

    async def _set_aside(self) -> None:
        if live := self._live:
            try:
                self._by_products += await live.clone.set_aside(whole_folders=False)
            except SandboxError as error:
                await self._replace(live, str(error))

    @asynccontextmanager
    async def _using(self) -> AsyncIterator[LiveSandbox]:
        live = await self._ready()
        try:
            yield live
        except OperationFailed as error:
            raise ToolError((await self._builder()).redact(str(error))) from None
        except SandboxDied as error:
            await self._replace(live, str(error))
            raise ToolError(f"{error} The call did not finish.") from None

    async def _ready(self) -> LiveSandbox:
        if self._live and not self._live.sandbox.alive:
            await self._replace(self._live, "The sandbox ended unexpectedly.")
        self._refuse_if_dead()
        if self._live:
            return self._live
        if not self._starting:
            self._starting = asyncio.create_task(self._build())
            self._starting.add_done_callback(self._started)
        starting = self._starting
        # One caller's cancellation must not stop the start for the others.
        await asyncio.wait([starting])
        if starting.cancelled():
            raise ToolError("The sandbox was closed while it was starting.")
        return starting.result()

    def _refuse_if_dead(self) -> None:
        if self._fatal_error:
            raise ToolError(self._fatal_error)

    def _started(self, task: asyncio.Task[LiveSandbox]) -> None:
        self._starting = None
        if not task.cancelled():
            task.exception()  # Marks it as seen, in case every caller has left.

    async def _build(self) -> LiveSandbox:
        try:
            builder = await self._builder()
            try:
                self._live = await builder.build(self.head, for_checks=self._for_checks)
            except SandboxDied as error:
                builder.template.warn(f"{one_line(inert(str(error)), 1000)} Its setup starts again.")
                self._live = await builder.build(self.head, for_checks=self._for_checks)
        except SandboxDied as error:
            raise RunFailed(
                "The sandbox died twice during its setup. If it ran out of memory, give it more."
                f" Then resume the run. {inert(str(error))}"
            ) from error
        except SandboxError as error:
            raise RunFailed(inert(str(error))) from error
        self._notices += [*self._live.notices, *builder.refusal_notices(self._live, self.name)]
        if builder.template.has_submodules and not self._for_checks:
            self._notices.append(SUBMODULES)
        return self._live

    async def _replace(self, live: LiveSandbox, cause: str) -> None:
        if self._live is live:
            self._retire(live)
            if self._for_checks:
                self._fatal_error = one_line(cause, 1000)
            await self._tell(self._fatal_error or f"{one_line(cause, 1000)} {REPLACED}")

    def _retire(self, live: LiveSandbox) -> None:
        if self._live is live:
            self._live = None
            self._written.clear()
            self._retired.append(asyncio.create_task(live.close()))

    async def _tell(self, text: str) -> None:
        """Give the agent a notice, and the user the same text as a warning."""
        builder = await self._builder()
        self._notices.append(builder.redact(inert(text)))
        builder.template.warn(self._notices[-1])
