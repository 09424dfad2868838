"""The record that describes an engine, and what it is handed each time that it is started."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass

from orchestra.config.schema import Agent
from orchestra.core.engines import EngineInfo
from orchestra.core.errors import OrchestraError
from orchestra.core.messages import ToolResult
from orchestra.core.programs import ProgramHost


class EngineFailed(OrchestraError):
    """An engine's program ended badly. The text gives the cause, such as the end of its error output."""


@dataclass(frozen=True)
class Launch:
    """One start of an engine's program, which is to work on `prompt` until its model stops calling tools."""

    agent: Agent
    sandbox: ProgramHost
    folder: str
    """A folder outside the clone that only this conversation uses. It holds `saved`, and nothing else."""
    saved: Sequence[str]
    """The files of the conversation so far, relative to `folder`. With none, a new conversation begins."""
    instructions: str
    """The runner's part of the system prompt: the project's guidance, the run, and how to state an outcome."""
    prompt: str
    recap: str
    """What has happened so far, to put before `prompt` if the conversation cannot be continued. May be empty."""
    url: str
    """The gateway, as `http://127.0.0.1:PORT`. Its paths start with `/v1/`."""
    key: str
    """The dummy key that the gateway takes until this launch ends."""
    api: str
    """`messages`, `responses` or `chat`."""
    model: str
    """The model's name, without its provider."""
    context_window: int
    max_output_tokens: int
    calls: Callable[[], int]
    """Returns how many model calls the gateway has had from this launch."""

    def variables(self, without: Sequence[str] = ()) -> dict[str, str]:
        """Return the sandbox's variables, except those whose names start with one of `without`.

        Whatever the project sets, the gateway is not reached through a proxy.
        """
        kept = {
            name: value
            for name, value in self.sandbox.variables.items()
            if not name.upper().startswith(tuple(without))
        }
        return kept | {name: _with_loopback(kept, name) for name in ("no_proxy", "NO_PROXY")}


@dataclass(frozen=True)
class Engine:
    """Another maker's agent. A package offers one under the entry point group `orchestra.engines`."""

    info: EngineInfo
    run: Callable[[Launch], Awaitable[str | None]]
    """Runs the program to its end, or raises `EngineFailed`. It is cancelled when the run has to stop.

    The answer is the model's last reply. Only a program that can end on a tool call returns its own answer.
    """
    conversation: Callable[[Agent], Sequence[str]] = lambda agent: ()
    """Returns the files and folders in `Launch.folder` that hold the conversation, as glob patterns."""
    result_mark: str = ""
    """Text that those files hold once a tool's result is in them, with `{}` for the call's id. Saving waits for it."""
    side_requests: Sequence[str] = ()
    """Phrases by which to know a request that is not the conversation's next step, such as one for a summary."""
    read_result: Callable[[ToolResult], ToolResult] = lambda result: result
    """Returns a tool's result for the record: without the program's markup, and marked if the tool failed."""


def _with_loopback(variables: Mapping[str, str], name: str) -> str:
    hosts = [*variables.get(name, "").split(","), "127.0.0.1"]
    return ",".join(dict.fromkeys(filter(None, hosts)))
