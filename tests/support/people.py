"""What people and CI do on a forge, with the same methods on a real Gitea and on the GitHub and GitLab fakes.

with hosted("gitlab", tmp_path, {"app.py": "..."}) as people:
    number = people.open_issue("It crashes", "On start")
    people.label(number, "orchestra")
    subprocess.run(..., cwd=people.clone(tmp_path / "mine"), env=os.environ | people.env())
    people.review(people.pulls()[0], "approved")

`by` is `people.maintainer` (the default), `people.stranger` or `people.bot`. A `pull` is a number or a
`PullRequest`. None of this goes through `people.forge`, so its count of requests is the test's own.
"""

import itertools
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from subprocess import CalledProcessError

from orchestra.forges import gitlab_payloads, payloads
from orchestra.forges.choose import forge_for
from orchestra.forges.forge import Thread
from tests.support.gitea import GiteaServer
from tests.support.github import FakeGitHub
from tests.support.gitlab import MERGES, FakeGitLab
from tests.support.repos import commit_files, git, make_repo

FORGES = ("github", "gitlab", "gitea")
MAINTAINER, STRANGER = "maintainer", "visitor"
CI_STATES = {"passed": "success", "failed": "failure", "pending": "pending"}


@dataclass(frozen=True)
class Status:
    state: str
    """`passed`, `failed` or `pending`."""
    description: str
    url: str


@contextmanager
def hosted(kind, folder, files, *, gitea=None):
    """A fresh repository with these files on `main`. Starting Gitea takes seconds, so pass one that is running."""
    with ExitStack() as stack:
        if kind == "gitea":
            server = gitea or stack.enter_context(GiteaServer(page_size=50))
            yield GiteaPeople(server.new_repository(), folder, files)
        else:
            fake, people = {"github": (FakeGitHub, GitHubPeople), "gitlab": (FakeGitLab, GitLabPeople)}[kind]
            yield people(stack.enter_context(fake(folder / "forge")), folder, files)


def number_of(thread):
    return getattr(thread, "number", thread)


def read_status(state, description, url):
    named = {"success": "passed", "pending": "pending"}.get(state, "failed")
    return Status(named, description or "", url or "")


class People:
    """`host` is the fake or the Gitea repository, `forge` Orchestra's client, and `repo` the maintainer's clone."""

    maintainer, stranger = MAINTAINER, STRANGER

    def __init__(self, host, folder, files):
        self.host, self.bot = host, host.login
        self.repo = make_repo(folder / "maintainer", files)
        host.adopt(self.repo)
        self.forge = forge_for(host.clone_url, host.env())
        self._repo_lock = threading.Lock()

    def env(self):
        """The variables that give Orchestra the server and the bot's token."""
        return self.host.env()

    def clone(self, folder):
        """A clone that holds no credentials, for Orchestra to run in."""
        self._git("clone", "--quiet", self._remote, folder)
        git(folder, "remote", "set-url", "origin", self.host.clone_url)
        return folder

    def fetch(self, branch):
        """Bring a branch into `repo`, and return its commit, or None if there is no such branch."""
        with self._repo_lock:
            return self._fetch(branch)

    def read(self, branch, path):
        """A file's text on a branch, without the space around it."""
        return git(self.repo, "show", f"{self.fetch(branch)}:{path}")

    def push(self, branch, files, message="Change files", start="main"):
        """Add a commit to a branch as the maintainer, and return it. A new branch begins at `start`."""
        with self._repo_lock:
            while True:
                before = self._fetch(branch)
                git(self.repo, "checkout", "--quiet", "--detach", before or self._fetch(start))
                commit = commit_files(self.repo, files, message)
                try:
                    self._git("push", "--quiet", self._remote, f"HEAD:refs/heads/{branch}")
                    break
                except CalledProcessError:
                    if self._fetch(branch) == before:
                        raise
        self._notice_push(branch, before)
        return commit

    def _fetch(self, branch):
        self._git("fetch", "--quiet", "--prune", self._remote, "+refs/heads/*:refs/remotes/origin/*")
        return (
            git(self.repo, "for-each-ref", "--format=%(objectname)", f"refs/remotes/origin/{branch}") or None
        )


class FakePeople(People):
    """On the fakes the stranger may label, as someone with GitHub's triage role or a GitLab reporter may."""

    @property
    def _remote(self):
        return self.host.bare

    def open_issue(self, title, body="", by=MAINTAINER):
        with self.host.lock:
            return self.host.open_issue(title, body, by)["number"]

    def label(self, number, name, by=MAINTAINER):
        with self.host.lock:
            self.host.label(number, name, by)

    def unlabel(self, number, name, by=MAINTAINER):
        with self.host.lock:
            self.host.unlabel(number, name, by)

    def merge(self, pull, squash=False):
        with self.host.lock:
            self.host.merge(number_of(pull), squash)

    def _git(self, *arguments):
        return git(self.repo, *arguments)

    def _notice_push(self, branch, before):
        self.host.follow_pushes()


class GitHubPeople(FakePeople):
    def edit_issue(self, number, title=None, body=None, by=MAINTAINER):
        with self.host.lock:
            self.host.edit(number, by, **given(title=title, body=body))

    def comment(self, thread, text, by=MAINTAINER):
        """`thread` is a `Thread`, a `PullRequest` or an issue's number. Returns the comment's id."""
        with self.host.lock:
            return self.host.comment(number_of(thread), text, by)["id"]

    def review(self, pull, state, body="", comments=(), by=MAINTAINER):
        """`state` is `approved`, `changes_requested` or `commented`, and each comment is (path, line, text)."""
        lines = [{"path": path, "line": line, "body": text} for path, line, text in comments]
        with self.host.lock:
            self.host.review(number_of(pull), body, lines, by, state.upper())

    def set_ci(self, commit, state, name="ci", description=""):
        """`state` is `passed`, `failed` or `pending`."""
        with self.host.lock:
            self.host.set_status(commit, name, CI_STATES[state], description)

    def close(self, pull):
        with self.host.lock:
            self.host.edit(number_of(pull), state="closed")

    def pulls(self):
        """Every pull request, oldest first."""
        with self.host.lock:
            self.host.follow_pushes()
            return list(map(payloads.read_pull_request, self.host.pulls))

    def statuses(self, commit):
        """The latest `Status` of each context."""
        return {
            each["context"]: read_status(each["state"], each["description"], each["target_url"])
            for each in self.host.statuses
            if each["commit"] == commit
        }


class GitLabPeople(FakePeople):
    def edit_issue(self, number, title=None, body=None, by=MAINTAINER):
        with self.host.lock:
            self.host.edit(number, by, **given(title=title, description=body))

    def comment(self, thread, text, by=MAINTAINER):
        is_pull = thread.is_pull_request if isinstance(thread, Thread) else not isinstance(thread, int)
        with self.host.lock:
            return self.host.comment(number_of(thread), text, by, MERGES if is_pull else "issues")["id"]

    def review(self, pull, state, body="", comments=(), by=MAINTAINER):
        """GitLab has no review object: the body is an ordinary comment, and each line comment stands alone."""
        number = number_of(pull)
        with self.host.lock:
            for path, line, text in comments:
                self.host.comment_on_line(number, path, line, text, by)
            if body:
                self.host.comment(number, body, by, MERGES)
            if state != "commented":
                {"approved": self.host.approve, "changes_requested": self.host.request_changes}[state](
                    number, by
                )

    def set_ci(self, commit, state, name="ci", description=""):
        with self.host.lock:
            self.host.set_status(commit, name, (CI_STATES | {"failed": "failed"})[state], description)

    def close(self, pull):
        with self.host.lock:
            self.host.edit(number_of(pull), kind=MERGES, state="closed")

    def pulls(self):
        with self.host.lock:
            self.host.follow_pushes()
            return list(map(gitlab_payloads.read_pull_request, self.host.merge_requests))

    def statuses(self, commit):
        return {
            each["name"]: read_status(each["status"], each["description"], each["target_url"])
            for each in self.host.statuses
            if each["sha"] == commit
        }


class GiteaPeople(People):
    """Gitea lets only a writer label, and only a writer or the author edit."""

    @property
    def _remote(self):
        return self.host.clone_url

    def open_issue(self, title, body="", by=MAINTAINER):
        return self.host.open_issue(title, body, by)["number"]

    def edit_issue(self, number, title=None, body=None, by=MAINTAINER):
        self.host.call(by, "PATCH", f"/issues/{number}", **given(title=title, body=body))

    def label(self, number, name, by=MAINTAINER):
        self.host.call(by, "POST", f"/issues/{number}/labels", labels=[self._label_id(name)])

    def unlabel(self, number, name, by=MAINTAINER):
        self.host.call(by, "DELETE", f"/issues/{number}/labels/{self._label_id(name)}")

    def comment(self, thread, text, by=MAINTAINER):
        return self.host.comment(number_of(thread), text, by)["id"]

    def review(self, pull, state, body="", comments=(), by=MAINTAINER):
        event = {"approved": "APPROVED", "changes_requested": "REQUEST_CHANGES", "commented": "COMMENT"}[
            state
        ]
        lines = [{"path": path, "new_position": line, "body": text} for path, line, text in comments]
        self.host.call(
            by, "POST", f"/pulls/{number_of(pull)}/reviews", event=event, body=body, comments=lines
        )

    def set_ci(self, commit, state, name="ci", description=""):
        fields = {"context": name, "state": CI_STATES[state], "description": description}
        self.host.call(MAINTAINER, "POST", f"/statuses/{commit}", **fields)

    def merge(self, pull, squash=False):
        path = f"/pulls/{number_of(pull)}"

        def is_merged():
            try:
                self.host.call(MAINTAINER, "POST", f"{path}/merge", Do="squash" if squash else "merge")
            except AssertionError as refusal:
                if "try again later" not in str(refusal):
                    raise
                return False
            return True

        wait_until(is_merged, f"Gitea will not merge {path}")

    def close(self, pull):
        self.host.call(MAINTAINER, "PATCH", f"/pulls/{number_of(pull)}", state="closed")

    def pulls(self):
        pulls = map(payloads.read_pull_request, self._list("/pulls?state=all&"))
        return sorted({pull.number: pull for pull in pulls}.values(), key=number_of)

    def statuses(self, commit):
        return {
            each["context"]: read_status(each["status"], each["description"], each["target_url"])
            for each in sorted(self._list(f"/commits/{commit}/statuses?"), key=lambda each: each["id"])
        }

    def _list(self, address):
        for page in itertools.count(1):
            if not (items := self.host.call(MAINTAINER, "GET", f"{address}limit=50&page={page}")):
                return
            yield from items

    def _label_id(self, name):
        known = next((label for label in self._list("/labels?") if label["name"] == name), None)
        return (known or self.host.call(MAINTAINER, "POST", "/labels", name=name, color="#336699"))["id"]

    def _git(self, *arguments):
        header = f"http.extraHeader=Authorization: Bearer {self.host.server.tokens[MAINTAINER]}"
        return git(self.repo, "-c", header, *arguments)

    def _notice_push(self, branch, before):
        """Gitea moves a pull request's head in the background."""
        if not before or branch == "main":
            return
        refs = [pull.fetch_ref for pull in self.pulls() if pull.is_open and pull.head == branch]
        if refs:
            wait_until(
                lambda: before not in self._git("ls-remote", self._remote, *refs), f"{refs} did not move"
            )


def given(**fields):
    return {name: value for name, value in fields.items() if value is not None}


def wait_until(condition, failure):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, failure
        time.sleep(0.1)
