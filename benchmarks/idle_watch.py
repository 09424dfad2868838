"""The requests of an idle pass of the watcher over 1,000 open issues, against one over ten.

python -m benchmarks.idle_watch [github|gitlab|gitea ...]

GitHub and GitLab are the tests' fakes, and Gitea is real. Every tenth issue has a comment. The pass that is counted
comes once the forge's stamps have settled, which takes a minute on GitLab. The target is no more requests.
"""

import os
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from orchestra.core.home import OrchestraHome
from orchestra.forges.registry import known_kind
from orchestra.tasks.checkout import Checkout, Inputs
from orchestra.tasks.watch.dispatch import Limits
from orchestra.tasks.watch.watcher import Watcher
from tests.support import backlog
from tests.support.people import FORGES, hosted


def idle_requests(kind: str, issues: int, folder: Path) -> int:
    backlog.own_settings(home := OrchestraHome(folder / "home"))
    with hosted(kind, folder, backlog.project()) as people:
        for index in range(issues):
            number = people.open_issue(f"Issue {index}")
            if index % 10 == 0:
                people.comment(number, "Me too.")
        with mock.patch.dict(os.environ, people.env() | {"ANTHROPIC_API_KEY": "unused"}):
            checkout = Checkout.on_this_machine(str(people.clone(folder / "clone")), home, Inputs())
            with Watcher([checkout], Limits(50, 20), print) as watcher:
                watcher.make_pass()
                time.sleep(known_kind(kind).stamp_seconds)
                watcher.make_pass()
                before = checkout.forge.api.requests
                watcher.make_pass()
                assert not watcher.has_failed
                return checkout.forge.api.requests - before


def main(*kinds: str) -> None:
    for kind in kinds or FORGES:
        counts = []
        for issues in (10, 1000):
            with tempfile.TemporaryDirectory() as folder:
                counts.append(idle_requests(kind, issues, Path(folder)))
        print(
            f"{kind}: {counts[1]} requests with 1,000 issues, {counts[0]} with ten: {counts[1] / counts[0]:.1f}x"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
