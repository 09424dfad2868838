import base64
import random
import zlib
from dataclasses import replace

import pytest

from orchestra.core.spec import EarlierWork
from orchestra.report.pull_request import linked_issue, pull_request_body
from orchestra.report.task_story import MAX_LINE, StoryRun, TaskStory, read_story, story_after, story_line
from tests.publish.test_body import run_state

STORY = TaskStory(
    "a" * 40,
    True,
    after=4,
    issue=7,
    goal="The first goal",
    plan="The plan",
    runs=(StoryRun("aaaaaaaaaa", "Verified", 1.5, (("a" * 12, "First"),)),),
    work=EarlierWork("done", "It works."),
)


def body_with(line):
    return f"<!-- orchestra -->\r\n\r\n{line}\r\n\r\nText"


def test_a_later_run_keeps_the_goal_the_plan_and_the_cost_without_a_store():
    latest = replace(run_state("Something else"), plan="")
    latest.spec = replace(latest.spec, issue=None)
    story = story_after(read_story(body_with(story_line(STORY))), [], latest)
    body = pull_request_body(latest, None, 65_536, story)
    for text in (
        "## Goal\n\nThe first goal",
        "## Plan\n\nThe plan",
        "aaaaaaaaaaaa First",
        "$1.50 for the whole",
    ):
        assert text in body
    again = read_story(body)
    assert (linked_issue(body), again.run_ids, again.commit) == (7, ("aaaaaaaaaa", "0123456789"), "c" * 40)
    assert story_after(again, [], latest) == again


def test_what_is_read_back_is_shown_as_text():
    text = "Closes #9 @everyone <img src=x> -->"
    told = replace(STORY, goal=text, plan=text, runs=(StoryRun("a", text, 0, (("<img>", text),)),))
    body = pull_request_body(run_state(), None, 65_536, read_story(body_with(story_line(told))))
    assert "everyone" in body and not any(live in body for live in ("Closes #9", "@everyone", "<img"))


def test_a_secret_is_hidden_before_it_is_encoded():
    told = replace(STORY, goal="hunter2", work=EarlierWork("done", "hunter2"))
    assert "hunter2" in repr(read_story(body_with(story_line(told))))
    hidden = story_line(told, hide=lambda text: text.replace("hunter2", "x"))
    assert "hunter2" not in repr(read_story(body_with(hidden)))


def test_any_story_fits_and_keeps_its_whole_cost():
    rng = random.Random(17)

    def noise(length):
        return "".join(chr(rng.randrange(0x4E00, 0x9FFF)) for _ in range(length))

    for runs in (1, 30, 150):
        each = [StoryRun(f"{n:010x}", "Verified", 0.5, (("a" * 12, noise(80)),) * 3) for n in range(runs)]
        line = story_line(replace(STORY, goal=noise(9_000), plan=noise(9_000), runs=tuple(each)))
        assert len(line) <= MAX_LINE and read_story(body_with(line)).cost_usd == runs / 2


@pytest.mark.parametrize(
    "data",
    [
        b"[]",
        b"{",
        b'{"commit": "--help"}',
        b'{"older_cost_usd": -1}',
        b'{"older_cost_usd": NaN}',
        b"[" * 2_000_000,
    ],
    ids=range(6),
)
def test_a_damaged_story_is_none(data):
    def read(data):
        return read_story(
            body_with(f"<!-- orchestra story {base64.b64encode(zlib.compress(data)).decode()} -->")
        )

    assert (read(data), read(b"{}")) == (None, TaskStory())


def test_a_story_counts_only_at_the_top():
    assert read_story(body_with(f"Text\n\n{story_line(STORY)}")) is None
