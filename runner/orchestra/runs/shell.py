"""Opening a throwaway copy of a run's sandbox for a person. No model is called, and no key is needed."""

import asyncio
import errno
import os
import socket
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from orchestra.config.schema import Team
from orchestra.config.user_settings import from_flags
from orchestra.core.codec import to_data
from orchestra.core.concurrency import uninterrupted
from orchestra.core.environment import PLAIN_PACKAGE
from orchestra.core.errors import UsageError
from orchestra.core.events import Event
from orchestra.core.home import OrchestraHome, orchestra_home
from orchestra.core.notes import ProgressNote, WarningNote
from orchestra.core.payload import Payload
from orchestra.core.secrets import Redactor, secret_values
from orchestra.core.status import Status
from orchestra.core.text import one_line
from orchestra.environment.services import require_backend
from orchestra.records.additions import unchecked_tip
from orchestra.records.run_branch import latest_files, open_checkpoints
from orchestra.records.run_secrets import private_env, run_secrets
from orchestra.records.stored_settings import environment_of, team_of
from orchestra.records.trust import require_trust
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.committed import is_committed
from orchestra.report.run_state import RunState
from orchestra.runs.handle import Run
from orchestra.runs.preflight import choose_sandbox
from orchestra.runs.resources import host_variables, open_workspaces
from orchestra.runs.shell_changes import Saved, ShellChanges, next_parent
from orchestra.runs.step_files import files_at, first_files
from orchestra.workspace.manual import ManualWorkspace
from orchestra_sandbox.console import Console, Terminal
from orchestra_sandbox.ports import forwarding, listen

_MESSAGE = "Change files by hand in the run's sandbox"


@dataclass(frozen=True)
class ShellRequest:
    """Which copy of a run's sandbox to open, and what becomes of it."""

    at: int | None = None
    """A step, or 0 for the base. None is the run's last files."""
    ports: Mapping[int, int] = field(default_factory=dict)
    """For each port on the host's loopback, the sandbox's port that it leads to."""
    keep: bool = False
    packages: Sequence[str] = ()
    """System packages to add to the image, for this copy alone."""
    sandbox: str | None = None
    trust: bool = False


@dataclass
class Shell:
    """An open copy of a run's sandbox."""

    run_state: RunState
    workspace: ManualWorkspace
    place: str
    """Which of the run's files these are, for people."""
    saved: Saved | None = None
    """Once it is closed: where the changes are, if there were any."""

    async def start(self, command: str | None, terminal: Terminal | None, *, merged: bool = False) -> Console:
        """Start a shell command or, without one, a shell that has the run's checks in its history."""
        spec, env = self.run_state.spec, {}
        if terminal and command is None:
            history = f"{self.workspace.sandbox.paths.scratch}/shell-history"
            checks = (f"{check}\n" for check in reversed(spec.environment.checks) if "\n" not in check)
            await self.workspace.sandbox.write(history, "".join(checks).encode())
            env = {"HISTFILE": history, "PS1": "(sandbox) $PWD $ "}
        return await self.workspace.start(command, terminal, merged, env)


@asynccontextmanager
async def open_shell(
    run: Run, request: ShellRequest, on_progress: Callable[[str], None] = lambda _: None
) -> AsyncIterator[Shell]:
    """Yield a copy of a run's sandbox, and save what was changed in it however the block ends.

    Raises `UsageError` before anything is started. A setup command that fails does not keep it from opening.
    """
    home, run_state, events = orchestra_home(), await run.run_state(), await run.events()
    spec = run_state.spec
    checkpoints = await asyncio.to_thread(open_checkpoints, spec, home)
    team = await _team(run_state, events, request, home)
    assert team.sandbox
    variables = {**host_variables(team), **private_env(home, spec.id)}
    environment = environment_of(events)
    environment = replace(environment, env={**environment.env, **variables})
    require_backend(environment.services, team.sandbox)
    _check_packages(request.packages, team.sandbox)
    commit, place = await asyncio.to_thread(_files, run_state, events, request.at, checkpoints, home)
    if request.keep:
        await asyncio.to_thread(_require_keepable, run_state, events, checkpoints, home)
    secrets = [*run_secrets(home, spec.id), *secret_values(environment.env)]
    redact = Redactor(secrets, partial(is_committed, checkpoints.git, spec.base))
    warnings: list[str] = []

    def note(payload: Payload) -> None:
        if isinstance(payload, ProgressNote):
            on_progress(payload.text)
        elif isinstance(payload, WarningNote):
            warnings.append(payload.text)

    async with AsyncExitStack() as stack:
        routes = _listen(request.ports, team.sandbox, stack.enter_context(ExitStack()))
        workspaces = open_workspaces(checkpoints, environment, team.sandbox, team, redact, note, home)
        stack.push_async_callback(workspaces.close)
        await workspaces.add_packages(request.packages)
        shell = Shell(run_state, await ManualWorkspace.open(workspaces, commit, warnings), place)
        stack.push_async_callback(lambda: uninterrupted(asyncio.create_task(shell.workspace.close())))
        try:
            async with forwarding(shell.workspace.sandbox, routes):
                yield shell
        finally:
            await uninterrupted(asyncio.create_task(_save(shell, request.keep, team, checkpoints, home)))


async def _team(
    run_state: RunState, events: Sequence[Event], request: ShellRequest, home: OrchestraHome
) -> Team:
    """Return the run's settings with the kind of sandbox to use, once they are known to be trusted."""
    spec = run_state.spec
    kind = from_flags({"sandbox": request.sandbox}).sandbox if request.sandbox else spec.sandbox
    # A sandbox that the caller names is not the record's choice.
    first = replace(events[0], data=to_data(replace(spec, sandbox=None))) if request.sandbox else events[0]
    await asyncio.to_thread(
        require_trust, spec.id, home, accept=request.trust, events=[first, *events[1:]], unused=["account_id"]
    )
    team = team_of(events).model_copy(update={"sandbox": kind})
    return team.model_copy(update={"sandbox": await choose_sandbox(team)})


def _check_packages(names: Sequence[str], kind: str) -> None:
    if names and kind != "docker":
        raise UsageError(f"--package needs Docker. A {kind} sandbox has this machine's own programs.")
    for name in names:
        if not PLAIN_PACKAGE.fullmatch(name):
            raise UsageError(f"`{one_line(name, 100)}` is not a package's name. Give one to each --package.")


def _files(
    run_state: RunState,
    events: Sequence[Event],
    at: int | None,
    checkpoints: CheckpointRepo,
    home: OrchestraHome,
) -> tuple[str, str]:
    """Return the commit to open, and what to call it."""
    spec = run_state.spec
    is_unsettled = run_state.status.is_live or run_state.status is Status.INTERRUPTED
    if at is not None:
        commit, place = files_at(events, at), f"its files after step {at}" if at else "its base"
    elif is_unsettled:
        commit, place = latest_files(events) or first_files(spec), "its files so far"
    elif (tip := unchecked_tip(checkpoints.repository, run_state, home)) and checkpoints.is_ancestor(
        spec.base, tip
    ):
        checkpoints.copy_in(tip)
        commit, place = tip, "its branch, with the commits added since"
    else:
        commit, place = run_state.head or latest_files(events) or first_files(spec), "its last files"
    if not checkpoints.has(commit):
        raise UsageError(
            f"Those files of run {spec.id} are no longer stored here. `--at base` opens its base."
        )
    return commit, place


def _require_keepable(
    run_state: RunState, events: Sequence[Event], checkpoints: CheckpointRepo, home: OrchestraHome
) -> None:
    try:
        next_parent(run_state, events, checkpoints, home)
    except UsageError as error:
        raise UsageError(f"{error} Without --keep, your changes are saved under a ref instead.") from None


def _listen(ports: Mapping[int, int], kind: str, stack: ExitStack) -> list[tuple[socket.socket, int]]:
    """Take the host's ports, and return each listener with the sandbox's port that it leads to."""
    routes = []
    for outer, inner in ports.items():
        if kind == "host" and ports.get(inner, inner) != inner:
            raise UsageError(
                f"A `host` sandbox shares this machine's ports, so {inner} cannot be used twice."
            )
        try:
            with ExitStack() as taken:
                listeners = listen(outer, taken)
                # On the host, the app has to take this very port itself.
                if kind != "host" or outer != inner:
                    routes += [(listener, inner) for listener in listeners]
                    stack.enter_context(taken.pop_all())
        except OSError as error:
            cause = "another program is using it" if error.errno == errno.EADDRINUSE else None
            raise UsageError(
                f"Port {outer} of this machine cannot be used: {cause or os.strerror(error.errno or 0).lower()}."
                f" Choose another, as in `--port {10_000 + (outer + 1) % 10_000}:{inner}`."
            ) from None
    return routes


async def _save(
    shell: Shell, keep: bool, team: Team, checkpoints: CheckpointRepo, home: OrchestraHome
) -> None:
    workspace = shell.workspace
    await workspace.finish()
    message = workspace.commit_messages or _MESSAGE

    def save() -> Saved | None:
        if checkpoints.tree(workspace.first) == checkpoints.tree(workspace.head):
            return None
        signed = (
            "\n\nSigned-off-by: {} <{}>".format(*checkpoints.repository.author()) if team.sign_off else ""
        )
        run_id = shell.run_state.spec.id
        changes = ShellChanges(run_id, checkpoints, workspace.first, workspace.head, message + signed, home)
        if keep and workspace.failure:
            return changes.set_aside("They may be incomplete.")
        return changes.keep() if keep else changes.set_aside()

    shell.saved = await asyncio.to_thread(save)
