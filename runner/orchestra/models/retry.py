"""Whether a failed call is worth another try, and after how long."""

import math
import os
import random
import time

from orchestra.core.errors import Problem, UsageError
from orchestra.core.model import Fault, ProviderError

PATIENCE_VARIABLE = "ORCHESTRA_RETRY_SECONDS"
# The first eight waits double, and add up to the patience. Rate limits get longer, as they do end.
_DOUBLINGS = 8
_RETRIES = {Fault.TRANSIENT: _DOUBLINGS, Fault.RATE_LIMIT: 14}
# A reply that began is charged even if it cannot be read, so it uses up more: there are three tries.
_CHARGED_FAILURE = 4
# Bounds the server's own waits, and attempts that fail only by timing out.
_LONGEST_SECONDS = 600


def patience() -> float:
    """Return about how many seconds of backoff a failing server gets."""
    text = os.environ.get(PATIENCE_VARIABLE) or "60"
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise UsageError(Problem(f"{PATIENCE_VARIABLE} is `{text}`.", "Set it to a number of seconds."))
    return seconds


class Backoff:
    """The retries of one call to one model."""

    def __init__(self) -> None:
        self.failures = 0
        self._used = 0
        self._deadline = math.inf

    def next_wait(self, error: ProviderError) -> float | None:
        """Return the seconds to wait before the next try, or None to give up."""
        seconds, now = patience(), time.monotonic()
        self._deadline = min(self._deadline, now + max(_LONGEST_SECONDS, 2 * seconds))
        self.failures += 1
        self._used += _CHARGED_FAILURE if error.maybe_billed else 1
        if self._used > _RETRIES.get(error.fault, 0):
            return None
        step = seconds / 2 ** max(_DOUBLINGS + 1 - self._used, 1)
        wait: float = (error.retry_after or 0) + step * random.uniform(0.75, 1.25)
        return wait if now + wait <= self._deadline else None
