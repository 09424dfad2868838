"""A backlog goes from labels to merges, while the watcher is killed at random and the base keeps moving."""

import os
import random
import shutil
import signal
import subprocess
import time
from collections import Counter

import pytest

from orchestra.forges.bodies import is_marked
from orchestra.forges.forge import Thread
from orchestra.forges.progress import ProgressComment
from orchestra.journal.store import Store
from orchestra.report.pull_request import linked_issue
from orchestra.tasks.watched import load_watched
from tests.support import backlog
from tests.support.people import hosted
from tests.support.runs import command, serving

DAILY_BUDGET = 12


class Maintainer:
    """Reviews as a script: asks for one change in some pull requests, and approves every other head."""

    def __init__(self, people, to_correct):
        self.people, self.to_correct, self.seen = people, to_correct, set()

    def look(self, pulls):
        for pull in pulls:
            if not pull.is_open or pull.draft or (pull.number, pull.head_sha) in self.seen:
                continue
            self.seen.add((pull.number, pull.head_sha))
            if name := self.to_correct.pop(linked_issue(pull.body), None):
                comment = (f"{name}.txt", 1, f"Please say thanks in {name}.txt")
                self.people.review(pull, "changes_requested", "One thing.", [comment])
            else:
                self.people.review(pull, "approved")


def open_backlog(people, size):
    """Returns each issue's title, by number. Every fourth depends on the one before, and half of the rest conflict."""
    titles = {people.open_issue("Impossible"): "Impossible"}
    for index in range(size - 1):
        title = f"{'List' if index % 4 in (2, 3) else 'Add'} n{index}"
        titles[people.open_issue(title, f"Depends on #{max(titles)}" * (index % 4 == 1))] = title
    for number in titles:
        people.label(number, "orchestra")
    return titles


def stop_runs(home):
    with Store(home) as store:
        for row in store.runs(limit=-1):
            store.post_if_live(row.id, "cancel")


@pytest.mark.timeout(2100)
@pytest.mark.parametrize("kind", ["gitea", "github", "gitlab"])
def test_every_issue_is_merged_or_needs_a_person(kind, soak, tmp_path, home):
    size, most_kills = soak(small=(3 if kind == "gitea" else 2, 2), full=(20, 16))
    chance, max_open = random.Random(f"{kind} {size}"), max(2, size // 3)
    files = backlog.project(pull_request={"merge": "when_approved"})
    with hosted(kind, tmp_path, files) as people, serving(backlog.team), (tmp_path / "log").open("a+") as log:
        clone, titles = people.clone(tmp_path / "clone"), open_backlog(people, size)
        corrected = {number: title[4:] for number, title in list(titles.items())[1::4]}
        maintainer = Maintainer(people, dict(corrected))
        watch = command(
            "orchestra", "watch", "--interval", 1, "--max-open", max_open, "--daily-budget", DAILY_BUDGET
        )
        wanted = {
            number: "needs_you" if title == "Impossible" else "merged" for number, title in titles.items()
        }
        deadline, kills, is_lost, states = time.monotonic() + 120 + 90 * size, 0, False, {}
        try:
            while states != wanted:
                log.seek(0)
                assert time.monotonic() < deadline, f"{load_watched(home, str(clone))}\n{log.read()}"
                backlog.own_settings(home)
                watcher = subprocess.Popen(watch, cwd=clone, env=os.environ | people.env(), stderr=log)
                is_spared = kills >= most_kills and is_lost
                killed_at = deadline if is_spared else time.monotonic() + chance.uniform(3, 6 + 2 * kills)
                try:
                    while time.monotonic() < killed_at and states != wanted:
                        assert watcher.poll() is None, log.read()
                        pulls = people.pulls()
                        assert sum(pull.is_open for pull in pulls) <= max_open
                        maintainer.look(pulls)
                        states = {task.issue: task.state for task in load_watched(home, str(clone))}
                        time.sleep(0.5)
                finally:
                    watcher.send_signal(signal.SIGKILL)
                    watcher.wait()
                kills += 1
                people.push("main", {"news.txt": f"{kills}\n"})
                if pulls and not is_lost:
                    shutil.rmtree(home.root, ignore_errors=True)
                    is_lost, states = True, {}
        finally:
            stop_runs(home)

        forge, pulls = people.forge, people.pulls()
        assert is_lost and Counter(linked_issue(pull.body) for pull in pulls) == dict.fromkeys(
            list(titles)[1:], 1
        )
        listed = people.read("main", "list.txt").split()
        assert sorted(listed) == sorted(
            ["start", *(title[5:] for title in titles.values() if "List" in title)]
        )
        for pull in pulls:
            replies = [
                line
                for review in forge.reviews(pull.number)
                for line in review.comments
                if is_marked(line.body)
            ]
            name = corrected.get(linked_issue(pull.body))
            assert len(replies) == bool(name)
            assert not name or people.read("main", f"{name}.txt").split() == [name, "thanks"]
        threads = [*map(Thread, titles), *(Thread(pull.number, is_pull_request=True) for pull in pulls)]
        tallies = [ProgressComment(forge, thread).tally for thread in threads]
        assert [tally.runs for tally in tallies[:size]] == [1] * size
        assert sum(tally.spent_today for tally in tallies) <= DAILY_BUDGET
        assert len(forge.comments(Thread(min(titles)))) == 2, "its progress, and one report"
