"""What it costs to ask a forge again and again, and that asking misses nothing."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import pytest

from orchestra.forges import reply_cache
from orchestra.forges.choose import forge_for
from orchestra.forges.errors import ForgeError
from orchestra.forges.forge import Thread
from orchestra.forges.reply_cache import CachedReply, ReplyCache
from tests.support.github import FakeGitHub
from tests.support.gitlab import FakeGitLab

LONG_AGO, LATER = "2020-01-01T00:00:00Z", "2021-01-01T00:00:00Z"


@pytest.fixture(params=[FakeGitHub, FakeGitLab])
def host(request, tmp_path):
    with request.param(tmp_path) as host:
        yield host


@pytest.fixture
def forge(host):
    return forge_for(host.clone_url, host.env())


def add_old_issues(host, count):
    for _ in range(count):
        host.open_issue("Old", "")
        host.issues[-1]["updated_at"] = LONG_AGO


def test_an_idle_repository_costs_the_same_whatever_its_size(host, forge):
    costs = []
    for count in (10, 990):
        add_old_issues(host, count)
        before = forge.api.requests
        assert forge.threads(since=LATER) == []
        costs.append(forge.api.requests - before)
    assert costs[0] == costs[1] <= 4 and forge.api.requests == len(host.requests)
    host.comment(500, "Still so")
    assert [summary.thread for summary in forge.threads(since=LATER)] == [Thread(500)]


def test_an_unchanged_reply_is_not_sent_again(host, forge):
    host.open_issue("It crashes", "")
    first, used = forge.issue(1), host.rate_used
    assert forge.issue(1) == first and "If-None-Match" in host.requests[-1].headers
    assert host.rate_used == used + host.counts_unchanged_replies
    host.edit(1, title="It hangs")
    assert forge.issue(1).title == "It hangs"


def test_a_list_that_grows_past_a_full_page_is_read_to_its_end(host, forge):
    host.open_issue("Busy", "")
    for added, total in ((100, 100), (1, 101), (0, 101)):
        for _ in range(added):
            host.comment(1, "Me too")
        assert len(forge.comments(Thread(1))) == total


def test_a_poller_is_told_to_pause_before_the_limit_is_reached(host, forge):
    host.rate_limit, host.rate_used = 100, 79
    forge.default_branch()
    assert forge.api.pause_seconds() == 0
    forge.threads()
    assert forge.api.pause_seconds() == pytest.approx(host.rate_reset - time.time(), abs=5)
    host.rate_used = 100
    with pytest.raises(ForgeError) as caught:
        forge.default_branch()
    assert caught.value.reason == "rate_limited"
    host.rate_reset = 0
    forge.default_branch()
    assert forge.api.pause_seconds() == 0


def test_several_clients_may_write_at_once(host):
    def open_issue(index):
        return forge_for(host.clone_url, host.env()).create_issue(f"Issue {index}", "").number

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(open_issue, range(16))) == list(range(1, 17))


@pytest.mark.parametrize("host", [FakeGitLab], indirect=True)
def test_gitlab_reports_a_comment_that_did_not_move_its_own_time(host, forge):
    host.open_issue("It crashes", "")
    opened = datetime.fromisoformat(host.issues[0]["updated_at"]) - timedelta(seconds=30)
    host.issues[0]["updated_at"] = opened.isoformat()
    since = opened + timedelta(seconds=5)
    assert forge.threads(since=since.isoformat()) == []
    host.comment(1, "/orchestra", "project_7_bot_4ffca233")
    assert host.issues[0]["updated_at"] == opened.isoformat()
    (summary,) = forge.threads(since=since.isoformat())
    assert summary.comments == 1 and datetime.fromisoformat(summary.updated_at) > since
    host.comment(1, "Thanks", "project_manager")
    assert [comment.by_bot for comment in forge.comments(Thread(1))] == [True, False]


@pytest.mark.parametrize(("limit", "value"), [("MAX_BYTES", 8), ("MAX_REPLIES", 2)])
def test_the_cache_drops_what_was_used_longest_ago(monkeypatch, limit, value):
    monkeypatch.setattr(reply_cache, limit, value)
    cache = ReplyCache()
    for url in "aab":
        cache.put(url, CachedReply(b"four", {}))
    cache.get("a")
    cache.put("c", CachedReply(b"four", {}))
    assert [url for url in "abc" if cache.get(url)] == ["a", "c"]
