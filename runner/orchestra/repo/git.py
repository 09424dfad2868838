"""Runs Git with argument lists, a timeout, and nothing inherited that could point it elsewhere."""

import os
import signal
import subprocess
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from orchestra.core.errors import RunFailed, UsageError
from orchestra.core.text import clip, inert

TIMEOUT = 600.0
NETWORK_TIMEOUT = 3600.0

# Hooks may live in the repository's own files (`core.hooksPath`), which must never run on the host.
_SETTINGS = (f"core.hooksPath={os.devnull}", "core.fsmonitor=false", "gc.auto=0", "maintenance.auto=false")
_FIXED = {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_REPLACE_OBJECTS": "1"}
_INHERITED = (
    "GIT_ALLOW_PROTOCOL",
    "GIT_ASKPASS",
    "GIT_AUTHOR_",
    "GIT_CEILING_DIRECTORIES",
    "GIT_COMMITTER_",
    "GIT_CONFIG_",
    "GIT_EXEC_PATH",
    "GIT_HTTP_",
    "GIT_PROXY_",
    "GIT_SSH",
    "GIT_SSL_",
)
_SEALED = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}


class GitError(RunFailed):
    def __init__(self, command: str, reason: str) -> None:
        self.reason = clip(inert(reason).strip(), 4000)
        super().__init__(f"`git {command}` failed: {self.reason}")


@dataclass(frozen=True)
class GitOutput:
    status: int
    data: bytes

    @property
    def text(self) -> str:
        return os.fsdecode(self.data).removesuffix("\n")

    @property
    def fields(self) -> list[str]:
        """The output of a command that was given `-z`."""
        return os.fsdecode(self.data).split("\0")[:-1]


@dataclass(frozen=True)
class Git:
    """Runs Git commands in one folder. Call it with a command's arguments."""

    folder: Path
    sealed: bool = False
    """For a bare repository of our own, which holds a sandbox's work: none of the user's settings apply."""
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    bare: bool = False
    """Names the folder to Git, which under `safe.bareRepository=explicit` does not look for it."""

    def __call__(
        self,
        *arguments: str,
        stdin: bytes | IO[bytes] = b"",
        stdout: IO[bytes] | None = None,
        ok: Collection[int] = (0,),
        timeout: float = TIMEOUT,
    ) -> GitOutput:
        settings = [part for setting in _SETTINGS for part in ("-c", setting)]
        try:
            process = subprocess.Popen(
                ["git", "-C", str(self.folder), *settings, *arguments],
                stdin=subprocess.PIPE if isinstance(stdin, bytes) else stdin,
                stdout=stdout or subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=self._environment(),
                # Ctrl-C must not tear a write in half, and a timeout has to reach ssh and the like too.
                start_new_session=True,
            )
        except FileNotFoundError:
            raise UsageError("Git is not installed: install it, and put `git` on PATH.") from None
        with process:
            try:
                data, errors = process.communicate(stdin if isinstance(stdin, bytes) else None, timeout)
            except subprocess.TimeoutExpired:
                raise GitError(arguments[0], f"it took more than {timeout:g} seconds.") from None
            finally:
                if process.returncode is None:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
        if process.returncode == -signal.SIGINT:
            # Ctrl-C caught it between the fork and its new session, so it has not begun.
            return self(*arguments, stdin=stdin, stdout=stdout, ok=ok, timeout=timeout)
        if process.returncode not in ok:
            raise GitError(arguments[0], (errors + (data or b"")[-2000:]).decode(errors="replace"))
        return GitOutput(process.returncode, data or b"")

    def with_env(self, **variables: str) -> "Git":
        return Git(self.folder, self.sealed, {**self.env, **variables}, self.bare)

    def with_config(self, *settings: tuple[str, str]) -> "Git":
        """Return a copy with more settings.

        They travel in the environment, where other users cannot read them.
        """
        first = int(self._environment().get("GIT_CONFIG_COUNT") or 0)
        variables = {"GIT_CONFIG_COUNT": str(first + len(settings))}
        for number, (key, value) in enumerate(settings, first):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return self.with_env(**variables)

    def _environment(self) -> dict[str, str]:
        if self.sealed:
            kept = {name: os.environ[name] for name in ("PATH", "GIT_EXEC_PATH") if name in os.environ}
            return {**kept, **_SEALED, **_FIXED, "GIT_DIR": str(self.folder), **self.env}
        kept = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith(_INHERITED)
        }
        named = {"GIT_DIR": str(self.folder)} if self.bare else {}
        return {**kept, **_FIXED, **named, **self.env}


def lines(*items: str) -> bytes:
    """Return the input for a command that reads one item a line."""
    return os.fsencode("".join(f"{item}\n" for item in items))
