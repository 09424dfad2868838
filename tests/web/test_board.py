"""The board's routes, without a browser."""

import json
import threading
import time

import pytest

from orchestra import block
from orchestra.tasks.listing import current_listing
from orchestra.tasks.watched import WatchedTask, save_watched
from tests.support.boards import published
from tests.support.people import hosted
from tests.support.web import running_site

TAGS = "<img src=x>"


@pytest.fixture
def people(tmp_path, monkeypatch):
    with hosted("github", tmp_path, {"README.md": "Sums.\n"}) as people:
        for name, value in people.env().items():
            monkeypatch.setenv(name, value)
        yield people


def test_a_merge_needs_the_token_and_ends_the_review(home, people):
    pull = published(home, people, people.repo, TAGS, issue=people.open_issue(TAGS))
    block(current_listing(people.repo))
    with running_site(home, people.repo) as site:
        pages = [site.ask(path).text for path in ("/", "/tasks/issue-1", "/tasks/issue-1/merge")]
        pages.append(site.ask(f"/issues?repo={people.repo}").text)
        assert all("&lt;img src=x&gt;" in text and TAGS not in text for text in pages)
        assert "Ready to review" in pages[0] and f'value="{pull.head_sha}"' in pages[2]
        assert "only for a repository that has runs" in site.ask(f"/issues?repo={home}").text

        body = json.dumps({"head": pull.head_sha, "base": "main"})
        assert site.ask("/tasks/issue-1/merge", body, token=False).status == 401
        assert not people.pulls()[0].merged
        assert site.ask("/tasks/issue-1/merge", body).status == 200
        assert people.pulls()[0].merged
        board = site.ask("/").text
        assert "Merged" in board and "Ready to review" not in board
        assert site.ask("/tasks/issue-9").status == 404


def test_the_board_does_not_wait_for_the_forge_or_link_to_a_script(home, people, monkeypatch):
    asked, answer = threading.Event(), threading.Event()
    monkeypatch.setattr(
        "orchestra.tasks.forge_poller.refresh_pull_states", lambda *_: (asked.set(), answer.wait())
    )
    links = {"issue_url": "javascript:alert(1)", "pr_url": "javascript:alert(1)/2"}
    save_watched(home, str(people.repo), [WatchedTask("Slow", "in_review", time.time(), issue=1, **links)])
    with running_site(home, people.repo) as site:
        board = site.ask("/").text
        assert asked.wait(60)
        answer.set()
    assert "Pull request #2" in board and "javascript:" not in board
