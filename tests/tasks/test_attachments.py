import pytest

from orchestra.config.run_request import RunRequest
from orchestra.core.home import orchestra_home
from orchestra.publish.reviews import review_of
from tests.support.jobs import labelled, push_files
from tests.support.providers import call
from tests.support.runs import FINISH, FIX, serving
from tests.support.screenshots import png

pytestmark = pytest.mark.slow


def test_a_job_gives_the_team_the_pictures_of_an_issue_and_then_of_a_review(hub, runner):
    hub.repo["private"] = True
    body = f"![first]({hub.attach(1, 'a.png', png('red'))}) ![gone]({hub.url}/elsewhere.png)"
    issue = hub.open_issue("Looks wrong", body, "visitor")
    with serving([FIX, FINISH, call("finish", summary="As it should be.", outcome="answered")]) as fake:
        runner.answer(labelled(hub, issue))
        line = {
            "path": "calc.py",
            "line": 2,
            "body": f'<img alt="second" src="{hub.attach(2, "b.png", png("blue"))}">',
        }
        review = hub.review(2, f"![lost]({hub.url}/lost.png)", [line], state="CHANGES_REQUESTED")
        job = runner.answer(hub.event("submitted", review=review, pull_request=hub.pulls[0]))

    first, last = fake.requests[0], fake.requests[-1]
    assert "elsewhere.png was not fetched" in first.text and "`elsewhere.png`" in hub.pulls[0]["body"]
    assert (
        "lost.png was not fetched" in last.text
        and "Warning: The team was not given `lost.png`" in job.ended.err
    )
    assert [len(asked.files) for asked in (first, last)] == [1, 2]


def test_a_review_is_given_the_descriptions_pictures_but_none_from_the_diff(hub, tmp_path, monkeypatch):
    shown, in_diff = (hub.attach(1, "a.png", png(colour)) for colour in ("red", "blue"))
    push_files(hub, tmp_path, "topic", {"README.md": f"![]({in_diff})\n"}, start="main")
    hub.open_pull("topic", body=f"![]({shown})")
    for name, value in hub.env().items():
        monkeypatch.setenv(name, value)
    request = review_of(
        "1", RunRequest(repo=tmp_path / "project", trust=True), orchestra_home(), post=False
    ).request
    assert in_diff in request.goal and [each.data for each in request.attach] == [png("red")]
