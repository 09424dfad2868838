"""What the host can ask for.

A function `f` that is marked `@operation` in module `m` of this package answers to `m.f`. It runs in a thread
of its own, takes a `Call` and the host's arguments by name, and returns a dict that JSON can carry. A module
that `main` does not import is loaded when it is first asked for.
"""

from __future__ import annotations

import errno
import json
import os
from contextlib import suppress
from importlib import import_module

from . import frames
from .link import HostChannel, HostLink

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    Operation = TypeVar("Operation", bound=Callable[..., Any])

_operations: dict[str, Callable[..., Any]] = {}


class Failure(Exception):
    """An expected failure. The host raises `OperationFailed` with the same text and code."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


class Call(HostChannel):
    """One request from the host, with its payloads and the sandbox's folders."""

    def __init__(self, link: HostLink, number: int) -> None:
        super().__init__(link, number)
        self.workdir = link.paths["workdir"]
        self.home = link.paths["home"]
        self.scratch = link.paths["scratch"]

    def path(self, path: str) -> str:
        return os.path.join(self.workdir, path)


def operation(function: Operation) -> Operation:
    _operations[f"{function.__module__.rpartition('.')[2]}.{function.__name__}"] = function
    return function


def answer(call: Call, request: bytes) -> None:
    try:
        name, arguments = json.loads(request)
        if name not in _operations:
            with suppress(ImportError):
                import_module(f"{__package__}.{name.partition('.')[0]}")
        outcome = json.dumps({"result": _operations[name](call, **arguments) or {}}).encode()
        if len(outcome) > frames.MAX_PAYLOAD:
            raise Failure(f"The result of {name} is too large for one frame.", "EFBIG")
    except Exception as error:
        outcome = describe(error)
    call.close(outcome)


def describe(error: Exception) -> bytes:
    if isinstance(error, Failure):
        message, code = str(error), error.code
    elif isinstance(error, OSError) and error.errno:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror)
        code = errno.errorcode.get(error.errno, "")
    else:
        message, code = f"{type(error).__name__}: {error}", ""
    return json.dumps({"error": message[-10_000:], "code": code}).encode()
