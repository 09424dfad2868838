"""Refreshes the known states of pull requests in the background, so that no view waits for a forge."""

import threading
import time
from collections.abc import Mapping, Sequence

from orchestra.core.home import OrchestraHome
from orchestra.tasks.pull_states import refresh_pull_states

SECONDS_BETWEEN_LOOKS = 30


class ForgePoller:
    """Asks each repository's forge at most once in `SECONDS_BETWEEN_LOOKS`. Any thread may use it."""

    def __init__(self, home: OrchestraHome) -> None:
        self._home = home
        self._looks: dict[str, tuple[float, threading.Thread]] = {}
        self._lock = threading.Lock()

    def refresh_soon(self, unsettled: Mapping[str, Sequence[int]]) -> None:
        """Start asking about each repository's pull requests, where that is due."""
        with self._lock:
            for root, numbers in unsettled.items():
                last = self._looks.get(root)
                if last and (last[1].is_alive() or time.monotonic() - last[0] < SECONDS_BETWEEN_LOOKS):
                    continue
                # A daemon, so that a forge that hangs does not keep the program from ending.
                thread = threading.Thread(
                    target=refresh_pull_states, args=(self._home, root, numbers), daemon=True
                )
                self._looks[root] = time.monotonic(), thread
                thread.start()

    def wait(self, seconds: float) -> bool:
        """Wait for the answers, and return whether they all came in time."""
        deadline, threads = time.monotonic() + seconds, [thread for _, thread in self._looks.values()]
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))
        return not any(thread.is_alive() for thread in threads)
