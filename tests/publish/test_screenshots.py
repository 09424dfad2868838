import asyncio
import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from orchestra.core.home import orchestra_home
from orchestra.forges.attachments import fetch_files
from orchestra.forges.choose import forge_for
from orchestra.forges.errors import ForgeError
from orchestra.forges.gitlab import GitLab
from orchestra.journal.journal import Journal
from orchestra.publish.republish import republish
from orchestra.publish.screenshots import ScreenshotUploads
from orchestra.report.stored_files import StoredFiles
from tests.support.gitlab import FakeGitLab
from tests.support.jobs import cli
from tests.support.runs import CHECK, FINISH, FIX, run, serving
from tests.support.screenshots import add_preview, png

pytestmark = pytest.mark.slow
PICTURES = [png(colour) for colour in ("red", "green", "pink")]


def finished(repo, goal="Fix add", **given):
    with serving([FIX, FINISH]):
        return asyncio.run(run(repo, goal, checks=[CHECK], **given))


def use(host, repo, monkeypatch):
    host.adopt(repo)
    for name, value in host.env().items():
        monkeypatch.setenv(name, value)
    return forge_for(host.clone_url, host.env())


def shown(forge):
    """Publishing's result: the only pull request, and the pictures that its reader sees."""
    (pull,) = forge.open_pull_requests()
    return pull, [each.data for each in fetch_files(forge, re.findall(r"!\[.*?\)", pull.body)).attachments]


def publish(run_state):
    return republish(run_state.spec.id, orchestra_home())


def test_from_a_screenshot_to_a_pull_request_with_pictures_on_a_real_gitea(buggy, gitea_server, monkeypatch):
    host = gitea_server.new_repository()
    forge = use(host, buggy, monkeypatch)
    host.open_issue("Looks wrong", "")
    link = host.attach(1, "shot.png", png("blue"))
    run_state = add_preview(finished(buggy, None, issue=1).spec.id)
    assert [media.summary for media in run_state.spec.attachments] == ["picture, 64x48"]
    publish(run_state)
    pull, pictures = shown(forge)
    assert (pictures, pull.title) == (PICTURES, "Make add add")
    assert f"\n[shot.png]({host.url}{link})\n" in pull.body


def test_a_failed_upload_keeps_the_merge_request_and_no_picture_goes_up_twice(buggy, tmp_path, monkeypatch):
    upload = GitLab.upload_picture

    def only_one(forge, *arguments):
        if host.uploads:
            raise ForgeError("unavailable", "The disk is full")
        return upload(forge, *arguments)

    with FakeGitLab(tmp_path / "lab") as host:
        forge = use(host, buggy, monkeypatch)
        run_state = add_preview(finished(buggy).spec.id, name="/cart | @all <img src=x>\n/merge")
        with monkeypatch.context() as broken:
            broken.setattr(GitLab, "upload_picture", only_one)
            assert publish(run_state).status == "succeeded"
        pull, pictures = shown(forge)
        assert pictures == PICTURES[:1] and "The disk is full" in pull.body and "`screenshots/`" in pull.body

        # With the body gone, only the journal knows of the first upload.
        host.merge_requests[0]["description"] = "<!-- orchestra -->"
        assert publish(run_state).warnings == run_state.warnings
        pull, pictures = shown(forge)
        assert (pictures, len(host.uploads), host.commands) == (PICTURES, 3, [])
        assert "No difference: `/`, `/about`." in pull.body and "disk is full" not in pull.body

        # As on another machine, only the body knows of them.
        later = add_preview(run_state.spec.id, after="blue")
        payloads, known = Journal.payloads, len(host.uploads)
        monkeypatch.setattr(
            Journal,
            "payloads",
            lambda self, cls: payloads(self, cls)[known if cls.kind == "picture_uploaded" else 0 :],
        )
        publish(later)
        assert (shown(forge)[1], len(host.uploads)) == ([PICTURES[0], png("blue"), PICTURES[2]], 4)

        pull = shown(forge)[0]
        journal = type("Empty", (), {"payloads": lambda self, cls: []})()
        uploads = ScreenshotUploads(forge, journal, later, StoredFiles(later.spec, orchestra_home()).picture)
        edited = replace(pull, body=pull.body.replace("(/uploads/", "(https://x.example/uploads/"))
        assert (len(uploads.links(pull).addresses), uploads.links(edited).addresses) == (3, {})


def test_github_takes_a_persons_uploads_and_a_workflow_links_to_its_job(buggy, hub, monkeypatch):
    run_state = add_preview(finished(buggy, team_from="main").spec.id)
    forge = forge_for(hub.clone_url, hub.env())
    monkeypatch.setenv("GITHUB_RUN_ID", "77")
    assert not any("screenshots" in warning for warning in publish(run_state).warnings)
    pull, pictures = shown(forge)
    assert pictures == [] and f"({hub.url}/acme/widgets/actions/runs/77#artifacts)" in pull.body
    assert "`/cart`: 25.0% of the pixels differ." in pull.body

    hub.tokens[hub.token] = "maintainer"
    publish(run_state)
    pull, pictures = shown(forge)
    assert pictures == PICTURES and "#artifacts" not in pull.body


def test_the_artifacts_hold_the_pictures_of_the_delivered_work_only(buggy):
    run_id = finished(buggy).spec.id
    folder = Path(add_preview(run_id, commit="a" * 40).spec.artifacts)
    assert (
        not (folder / "screenshots").exists() and "Before and after" not in (folder / "report.md").read_text()
    )

    add_preview(run_id, name="/old")
    add_preview(run_id, name="../../Cart")
    first, *others = json.loads((folder / "result.json").read_text())["screenshots"]
    paths = [first[side] for side in ("before", "after", "difference")]
    assert (paths[0], first["changed"]) == ("screenshots/01-cart-before.png", 0.25)
    assert [(folder / path).read_bytes() for path in paths] == PICTURES
    assert [each["difference"] for each in others] == [None, None]
    assert len(list((folder / "screenshots").iterdir())) == 7
    assert re.findall(r"!\[\w+]\((.*?)\)", (folder / "report.md").read_text()) == paths
    for command in ("show", "logs"):
        out = cli(buggy, command, run_id).out
        assert "Cart: 25.0% of the pixels differ." in out and "No difference: `/`, `/about`." in out
