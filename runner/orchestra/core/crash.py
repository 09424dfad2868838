"""Turns any exception into a message for the user."""

import os
import traceback

from orchestra.core.errors import OrchestraError
from orchestra.core.home import orchestra_home
from orchestra.core.secrets import Redactor, secret_values


def describe(error: BaseException) -> str:
    """Return the error's message, with secrets redacted. An unexpected error's traceback goes to the crash log."""
    redact = Redactor(secret_values(os.environ))
    if isinstance(error, OrchestraError):
        return redact(str(error))
    summary = redact(f"Unexpected {type(error).__name__}: {error}")
    log = orchestra_home().crash_log
    try:
        log.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        log.write_text(redact("".join(traceback.format_exception(error))), "utf-8", errors="replace")
    except OSError:
        return summary
    return f"{summary} (the traceback is in {log})"
