"""The process of one detached run. It imports little until its turn comes, so that a long queue is cheap."""

import gc
import json
import os
import signal
import sys
import time

from orchestra.core.home import OrchestraHome, orchestra_home
from orchestra.journal.ownership import Ownership
from orchestra.journal.store import Store

_POLL_SECONDS = 0.25


def main(run_id: str, descriptor: str) -> int:
    """Wait for a free slot, execute the run, and return its exit code. `descriptor` is its inherited lock."""
    home, options = orchestra_home(), json.load(sys.stdin)
    os.set_inheritable(int(descriptor), False)
    ownership = Ownership(run_id, int(descriptor))
    _await_turn(home, run_id, options["slots"])

    # As on the command line: importing an SDK makes many objects, and none of them is garbage.
    gc.set_threshold(400_000)
    from orchestra.core.extensions import Extensions
    from orchestra.runs.executor import execute_and_notify
    from orchestra.runs.signals import until_signalled

    run_state = until_signalled(execute_and_notify(ownership, home, Extensions(), [], options["settings"]))
    return run_state.status.exit_code


def _await_turn(home: OrchestraHome, run_id: str, slots: int) -> None:
    """Block until the run may start. A cancelled run leaves the queue at once, to record its end."""

    def cancel(*_: object) -> None:
        with Store(home) as store:
            store.post(run_id, "cancel")

    signal.signal(signal.SIGTERM, cancel)
    with Store(home) as store:
        while not (store.has_turn(run_id, slots) or store.is_cancelled(run_id)):
            time.sleep(_POLL_SECONDS)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
