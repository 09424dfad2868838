"""What every forge must do: the GitHub fake, the GitLab fake and a real Gitea. Each pages by twos."""

import zipfile
from dataclasses import replace

import pytest

from orchestra.core.spec import BACKGROUND
from orchestra.forges.bodies import is_marked
from orchestra.forges.choose import forge_for
from orchestra.forges.errors import ForgeError
from orchestra.forges.forge import LineComment, Proposal, Thread
from orchestra.forges.pulls import ensure_pull_request
from orchestra.forges.reviews import publish_review
from orchestra.forges.threads import issue_goal
from tests.support.repos import git

PROPOSAL = Proposal("orchestra/fix-1", "main", "Fix the bug", "Why: é ✓")


def reason_of(call, *arguments):
    with pytest.raises(ForgeError) as caught:
        call(*arguments)
    return caught.value.reason


def test_knows_the_repository_and_its_people(hosted):
    forge = hosted.forge
    assert (forge.login(), forge.default_branch()) == (hosted.host.login, "main")
    assert [forge.can_write(name) for name in ("maintainer", "visitor", "nobody")] == [True, False, False]
    assert reason_of(forge.issue, 99) == "not_found"
    assert forge.failed_jobs("0" * 40) == []
    assert not forge.download_artifact(7, "record", hosted.repo / "record.zip")
    assert not (hosted.repo / "record.zip").exists()
    wrong = {name: "wrong" if name.endswith("TOKEN") else value for name, value in hosted.host.env().items()}
    assert reason_of(forge_for(hosted.host.clone_url, wrong).default_branch) == "bad_token"


def test_reads_and_writes_a_thread(hosted):
    number = hosted.host.open_issue("It crashes", "On start")["number"]
    for index in range(4):
        hosted.host.comment(number, f"note {index}")
    thread = Thread(number)
    ours = hosted.forge.add_comment(thread, "Working")
    hosted.forge.update_comment(thread, ours.id, "Done\n" + "a long line\n" * 100_000)

    issue = hosted.forge.issue(number)
    assert (issue.title, issue.body, issue.author) == ("It crashes", "On start", "maintainer")
    *theirs, last = hosted.forge.comments(thread)
    assert [comment.body for comment in theirs] == [f"note {index}" for index in range(4)]
    assert (last.id, last.author) == (ours.id, hosted.host.login)
    assert is_marked(last.body) and "Done" in last.body and "Cut to fit" in last.body


def test_publishing_twice_updates_one_pull_request(hosted):
    commit = hosted.push(PROPOSAL.head)
    first = ensure_pull_request(hosted.forge, replace(PROPOSAL, draft=True, reviewers=("@maintainer",)))
    assert first.created and first.pull_request.draft and not first.warnings
    for other in ("a", "b"):
        hosted.push(other)
        ensure_pull_request(hosted.forge, replace(PROPOSAL, head=other, title="Long " * 100, draft=True))

    again = ensure_pull_request(hosted.forge, replace(PROPOSAL, body="Better", reviewers=("nobody",)))

    pull = hosted.forge.pull_request(first.pull_request.number)
    assert pull == again.pull_request and not again.created
    assert (pull.title, pull.body, pull.draft, pull.is_open) == ("Fix the bug", "Better", False, True)
    assert (pull.push_branch, pull.head_sha, pull.base) == (PROPOSAL.head, commit, "main")
    assert [warning.split(".")[0] for warning in again.warnings] == ["Could not add the reviewers"]
    assert git(hosted.repo, "ls-remote", "origin", pull.fetch_ref).startswith(commit)
    assert not ensure_pull_request(hosted.forge, replace(PROPOSAL, head="b")).created
    assert reason_of(hosted.forge.create_pull_request, PROPOSAL) == "duplicate"
    assert reason_of(ensure_pull_request, hosted.forge, replace(PROPOSAL, head="unpushed")) == "head_missing"
    assert reason_of(hosted.forge.create_pull_request, replace(PROPOSAL, base="gone")) == "base_missing"


def test_findings_go_on_lines_of_the_diff_or_else_in_the_body(hosted):
    text = (hosted.repo / "app.py").read_text().replace("line 11\n", "new\nline 11\n")
    commit = hosted.push(PROPOSAL.head, {"app.py": text, "dé jà.txt": "one\n", "a b.txt": "one\n"})
    number = ensure_pull_request(hosted.forge, PROPOSAL).pull_request.number
    places = [("app.py", 11), ("app.py", 13), ("dé jà.txt", 1), ("a b.txt", 1)]
    findings = [LineComment(path, line, "Ask @maintainer\n/close") for path, line in places]

    posted = publish_review(
        hosted.forge, number, commit, "Summary", [*findings, LineComment("app.py", 29, "Far")]
    )

    reviews = hosted.forge.reviews(number)
    comments = [comment for review in reviews for comment in review.comments]
    assert posted == 4 and sorted((comment.path, comment.line) for comment in comments) == sorted(places)
    assert all(is_marked(c.body) and "@maintainer" not in c.body and "/close" in c.body for c in comments)
    assert not getattr(hosted.host, "commands", [])
    said = [post.body for post in (*reviews, *hosted.forge.comments(Thread(number, True))) if post.body]
    assert len(said) == 1 and "app.py:29" in said[0] and "Far" in said[0]
    assert publish_review(hosted.forge, number, git(hosted.repo, "rev-parse", "main"), "Stale", findings) == 0


@pytest.mark.parametrize("hosted", ["github", "gitlab"], indirect=True)
def test_a_comment_off_the_diff_is_refused(hosted):
    commit = hosted.push(PROPOSAL.head)
    number = ensure_pull_request(hosted.forge, PROPOSAL).pull_request.number
    assert (
        reason_of(hosted.forge.post_review, number, commit, "Hm", [LineComment("app.py", 29, "Far")])
        == "refused"
    )


@pytest.mark.parametrize("hosted", ["github", "gitlab"], indirect=True)
def test_logs_and_artifacts_come_from_storage_that_never_sees_the_token(hosted, tmp_path):
    hosted.host.finish_job("a" * 40, "test", "noise\n" * 200_000 + "FAILED test_x")
    hosted.host.finish_job("a" * 40, "old", None)
    hosted.host.finish_job("a" * 40, "lint", "fine", failed=False)
    hosted.host.finish_job("b" * 40, "other", "another commit")
    test, old = hosted.forge.failed_jobs("a" * 40)
    assert (
        test.log.endswith("FAILED test_x") and len(test.log) < 300_000 and (old.name, old.log) == ("old", "")
    )

    hosted.host.upload_artifact(7, "record", {"result.json": "ours"})
    hosted.host.upload_artifact(8, "record", {"result.json": "another run's"})
    hosted.host.upload_artifact(9, "record", {}, expired=True)
    assert hosted.forge.download_artifact(7, "record", tmp_path / "record.zip")
    with zipfile.ZipFile(tmp_path / "record.zip") as archive:
        assert archive.read("result.json") == b"ours"
    assert not hosted.forge.download_artifact(9, "record", tmp_path / "expired.zip")


def test_gitea_reports_a_label_that_does_not_exist(gitea):
    gitea.push(PROPOSAL.head)
    gitea.host.call("bot", "POST", "/labels", name="bug", color="#ff0000")
    (warning,) = ensure_pull_request(gitea.forge, replace(PROPOSAL, labels=("bug", "unheard"))).warnings
    assert "no label unheard" in warning


def test_gitea_tells_only_administrators_who_may_write(gitea):
    environ = gitea.host.env() | {"GITEA_TOKEN": gitea.host.server.tokens["maintainer"]}
    assert reason_of(forge_for(gitea.host.clone_url, environ).can_write, "visitor") == "needs_admin"


def test_a_review_waits_for_gitlab_to_work_out_a_new_diff(gitlab):
    commit = gitlab.push(PROPOSAL.head)
    number = ensure_pull_request(gitlab.forge, PROPOSAL).pull_request.number
    gitlab.host.replies_without_a_diff = 2
    gitlab.forge.post_review(number, commit, "Hm", [LineComment("app.py", 11, "Why?")])
    assert gitlab.waits == [1, 1] and "old_line" not in gitlab.host.notes[0]["position"]


def test_a_confidential_issue_is_only_background_for_the_team(gitlab):
    gitlab.host.open_issue("Anyone can log in", "Send an empty password.")
    gitlab.host.comment(1, "Also as admin")
    assert "empty password" in issue_goal(gitlab.forge, gitlab.forge.issue(1)).partition(BACKGROUND)[0]
    gitlab.host.issues[0]["confidential"] = True
    shown, background = issue_goal(gitlab.forge, gitlab.forge.issue(1)).split(BACKGROUND)
    assert shown == "Resolve issue 1"
    assert all(words in background for words in ("can log in", "empty password", "as admin"))
