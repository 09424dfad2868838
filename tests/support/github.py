"""A strict stand-in for GitHub: it refuses what GitHub refuses, and serves a real repository.

with FakeGitHub(tmp_path / "hub") as hub:
    hub.adopt(repo)
    subprocess.run(..., env=os.environ | hub.env())
    assert hub.pulls[0]["draft"]
"""

import re

from tests.support.forge_server import CLOSING_WORDS, ForgeServer, Reply, now, route, updated_since, zipped
from tests.support.forge_uploads import GitHubUploads
from tests.support.repos import git

BODY_LIMIT = 65_536
WORKFLOW_HOOK = """#!/bin/sh
while read old new ref; do
  for path in $(git log --format= --name-only "$new" --not --all -- .github/workflows); do
    echo "refusing to allow a GitHub App to update workflow $path without \\`workflows\\` permission"
    exit 1
  done
done
"""


def user(login):
    return {"login": login, "id": sum(login.encode()), "type": "Bot" if login.endswith("[bot]") else "User"}


def invalid(**error):
    return Reply(422, {"message": "Validation Failed", "errors": [{"resource": "PullRequest", **error}]})


def check_body(body):
    if len(body or "") > BODY_LIMIT:
        raise invalid(field="body", code="custom", message="body is too long (maximum is 65536 characters)")
    return body


def check_title(title):
    if len(title) > 256:
        raise invalid(field="title", code="custom", message="title is too long (maximum is 256 characters)")
    return title


def without(item, *keys):
    return {key: value for key, value in item.items() if key not in keys}


def as_issue(thread):
    if "head" not in thread:
        return thread
    shown = without(thread, "head", "base", "requested_reviewers", "merged_at", "merge_commit_sha")
    return shown | {"pull_request": {"html_url": thread["html_url"], "merged_at": thread["merged_at"]}}


def find(items, **wanted):
    for item in items:
        if wanted.items() <= item.items():
            return item
    raise Reply(404, {"message": "Not Found"})


class FakeGitHub(GitHubUploads, ForgeServer):
    api_path = "/api/v3"
    rate_limit_prefix, rate_limit_status, counts_unchanged_replies = "X-RateLimit-", 403, False

    def __init__(self, folder, repository="acme/widgets", token="ghs_fake0123456789abcdefTOKEN", login=None):
        super().__init__(folder, repository, token, login or "github-actions[bot]")
        self.permissions = {"maintainer": "write", "owner": "admin", "visitor": "read"}
        self.drafts_available = True
        self.may_open_pulls = True
        self.issues, self.pulls, self.comments, self.reviews, self.review_comments = [], [], [], [], []
        self.runs, self.jobs, self.artifacts = [], [], []
        self.events, self.check_runs = [], []
        self.merge_methods = {"merge", "squash"}
        """What branch rules allow. The repository's own settings are in `repo`."""
        self.repo = {"id": 1, "full_name": repository, "default_branch": "main", "private": False}
        self.repo |= {"allow_merge_commit": True, "allow_squash_merge": True, "allow_rebase_merge": False}

    def env(self):
        return {
            "GITHUB_API_URL": self.api_url,
            "GITHUB_SERVER_URL": self.url,
            "GITHUB_REPOSITORY": self.repository,
            "GITHUB_TOKEN": self.token,
        }

    # What people and CI do on GitHub.

    def open_issue(self, title, body, author="maintainer"):
        number = len(self.issues) + len(self.pulls) + 1
        self.issues.append(self._thread(number, "issues", title, body, author))
        return self.issues[-1]

    def open_pull(self, head, title="A change", body=None, author="maintainer", base="main", fork_sha=None):
        """A fork's commit, `fork_sha`, must be in `bare` under some ref."""
        number = len(self.issues) + len(self.pulls) + 1
        head_repo = {"id": 2, "full_name": f"{author}/fork"} if fork_sha else self.repo
        pull = self._thread(number, "pull", title, body, author) | {
            "node_id": f"PR_{number}",
            "draft": False,
            "merged_at": None,
            "requested_reviewers": [],
            "head": {"ref": head, "sha": fork_sha, "repo": head_repo},
            "base": {"ref": base, "sha": self.tip(base), "repo": self.repo},
        }
        self.pulls.append(pull)
        self._move_head(pull, fork_sha or self.tip(head))
        return pull

    def edit(self, number, author="maintainer", **fields):
        """Set an issue's or pull request's `title`, `body` or `state`."""
        thread = self._touch(number)
        if fields.get("title", thread["title"]) != thread["title"]:
            self._record(number, "renamed", author)
        if fields.get("state", thread["state"]) != thread["state"]:
            self._record(number, "closed" if fields["state"] == "closed" else "reopened", author)
        thread.update(fields)
        return thread

    def label(self, number, name, author="maintainer"):
        labels = self._find(number)["labels"]
        if {"name": name} not in labels:
            labels.append({"name": name})
            self._record(number, "labeled", author, label={"name": name})

    def unlabel(self, number, name, author="maintainer"):
        self._find(number)["labels"].remove({"name": name})
        self._record(number, "unlabeled", author, label={"name": name})

    def merge(self, number, squash=False, author="maintainer"):
        pull = self._pull(number)
        if pull["draft"]:
            raise Reply(405, {"message": "Pull Request is still a draft"})
        base, head = pull["base"]["ref"], pull["head"]["sha"]
        message = f"{pull['title']} (#{number})"
        if pull["state"] != "open" or not (commit := self.commit_merge(base, head, message, squash)):
            raise Reply(405, {"message": "Pull Request is not mergeable"})
        self.edit(number, author, state="closed", merged_at=now(), merge_commit_sha=commit)
        closes = set(map(int, CLOSING_WORDS.findall(pull["body"] or "")))
        for issue in self.issues:
            if issue["number"] in closes and base == self.repo["default_branch"]:
                self.edit(issue["number"], author, state="closed")
        self.follow_pushes()
        return commit

    def set_status(self, commit, context, state, description=None, target_url=None):
        status = {"id": next(self.ids), "context": context, "state": state, "description": description}
        self.statuses.append(status | {"target_url": target_url, "commit": commit})
        return self.statuses[-1]

    def set_check(self, commit, name, conclusion, summary=None, suite=1):
        """A check run, whose conclusion is None while it runs."""
        check = {"id": next(self.ids), "head_sha": commit, "name": name, "conclusion": conclusion}
        check |= {
            "html_url": f"{self.url}/{self.repository}/runs/{check['id']}",
            "check_suite": {"id": suite},
        }
        self.check_runs.append(check | {"output": {"summary": summary}})
        return self.check_runs[-1]

    def follow_pushes(self):
        with self.lock:
            for pull in self.pulls:
                if pull["state"] == "open" and pull["head"]["repo"] is self.repo:
                    self._move_head(pull, self.tip(pull["head"]["ref"]) or pull["head"]["sha"])

    def comment(self, number, body, author="maintainer"):
        self._touch(number)["comments"] += 1
        times = {"created_at": now(), "updated_at": now()}
        self.comments.append(
            {"id": next(self.ids), "issue": number, "user": user(author), "body": body} | times
        )
        return self.comments[-1]

    def review(self, number, body, comments=(), author="maintainer", state="COMMENTED"):
        """Each comment has `path`, `line` and `body`."""
        pull = self._pull(number)
        patches = self.diff(pull["base"]["ref"], pull["head"]["sha"])
        for comment in comments:
            hunks = re.findall(r"^@@ \S+ \+(\d+)(?:,(\d+))? @@", patches.get(comment["path"], ""), re.M)
            if not any(int(start) <= (comment["line"] or 0) < int(start) + int(n or 1) for start, n in hunks):
                raise Reply(
                    422, {"message": "Unprocessable Entity", "errors": ["Line could not be resolved"]}
                )
        self._touch(number)
        review = {"id": next(self.ids), "pull": number, "user": user(author), "body": body, "state": state}
        self.reviews.append(review | {"commit_id": pull["head"]["sha"], "submitted_at": now()})
        for comment in comments:
            self.review_comments.append(
                {
                    "id": next(self.ids),
                    "pull": number,
                    "pull_request_review_id": review["id"],
                    "side": "RIGHT",
                }
                | {"user": user(author), "diff_hunk": patches[comment["path"]], **comment}
                | {"created_at": now(), "updated_at": now()}
            )
        return self.reviews[-1]

    def finish_job(self, commit, name, log, failed=True):
        """A workflow run of one job. A log of None has expired."""
        run = {"id": next(self.ids), "head_sha": commit, "conclusion": "failure" if failed else "success"}
        self.runs.append(
            run | {"workflow_id": sum(name.encode()), "event": "push", "check_suite_id": run["id"]}
        )
        url = f"{self.url}/{self.repository}/actions/runs/{run['id']}"
        self.jobs.append(run | {"id": next(self.ids), "run_id": run["id"], "name": name, "html_url": url})
        self.jobs[-1]["log"] = log
        self.set_check(commit, name, run["conclusion"], suite=run["id"])["html_url"] = url
        return self.runs[-1]

    def upload_artifact(self, run_id, name, files, expired=False):
        self.artifacts.append(
            {"id": next(self.ids), "run_id": run_id, "name": name, "expired": expired, "files": files}
        )

    def event(self, action, sender="maintainer", **objects):
        return {"action": action, "sender": user(sender), "repository": self.repo, **objects}

    def refuse_workflow_changes(self):
        hook = self.bare / "hooks" / "pre-receive"
        hook.parent.mkdir(exist_ok=True)
        hook.write_text(WORKFLOW_HOOK)
        hook.chmod(0o755)

    def limit_rate(self, times=1, seconds=0):
        message = {"message": "You have exceeded a secondary rate limit."}
        self.interruptions += [Reply(403, message, {"Retry-After": str(seconds)})] * times

    def _thread(self, number, kind, title, body, author):
        url = f"{self.url}/{self.repository}/{kind}/{number}"
        fields = {"number": number, "title": title, "body": body, "html_url": url, "state": "open"}
        return fields | {
            "user": user(author),
            "labels": [],
            "comments": 0,
            "created_at": now(),
            "updated_at": now(),
        }

    def _find(self, number):
        return find(self.issues + self.pulls, number=number)

    def _touch(self, number):
        thread = self._find(number)
        thread["updated_at"] = now()
        return thread

    def _record(self, number, event, author, **details):
        fields = {"id": next(self.ids), "issue": number, "event": event, "actor": user(author)}
        self.events.append(fields | details | {"created_at": self._touch(number)["updated_at"]})

    def _pull(self, number):
        self.follow_pushes()
        return find(self.pulls, number=number)

    def _move_head(self, pull, commit):
        if commit != pull["head"]["sha"] or pull["head"]["repo"] is not self.repo:
            git(self.bare, "update-ref", f"refs/pull/{pull['number']}/head", commit)
            pull["head"]["sha"], pull["updated_at"] = commit, now()

    # The API.

    def expand(self, pattern):
        return pattern.replace("REPO", f"{self.api_path}/repos/{re.escape(self.repository)}")

    def authenticate(self, request):
        if "User-Agent" not in request.headers:
            raise Reply(403, {"message": "Please make sure your request has a User-Agent header"})
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() not in ("bearer", "token") or token not in self.tokens:
            raise Reply(401, {"message": "Bad credentials"})
        if self.read_only and request.method != "GET" and "graphql" not in request.path:
            raise Reply(403, {"message": "Resource not accessible by integration"})
        return self.tokens[token]

    @route("GET", "/api/v3/user")
    def get_user(self, request):
        if request.user.endswith("[bot]"):
            raise Reply(403, {"message": "Resource not accessible by integration"})
        return user(request.user)

    @route("POST", "/api/graphql")
    def graphql(self, request):
        query = request.json["query"]
        if "viewer" in query:
            return {"data": {"viewer": {"login": request.user}}}
        change = re.search(r"(convertPullRequestToDraft|markPullRequestReadyForReview)\(input:", query)
        if not change or not self.drafts_available:
            return {"errors": [{"message": "Draft pull requests are not supported in this repository."}]}
        pull = find(self.pulls, node_id=request.json["variables"]["id"])
        pull.update(draft="Draft" in change[1], updated_at=now())
        return {"data": {change[1]: {"clientMutationId": None}}}

    @route("GET", "REPO")
    def get_repo(self, request):
        return Reply(
            200, self.repo, {} if self.scopes is None else {"X-OAuth-Scopes": ", ".join(self.scopes)}
        )

    @route("GET", "REPO/collaborators/([^/]+)/permission")
    def get_permission(self, request, login):
        if login not in self.permissions:
            raise Reply(404, {"message": f"{login} is not a user"})
        return {"permission": self.permissions[login], "user": user(login)}

    @route("GET", r"REPO/issues/(\d+)")
    def get_issue(self, request, number):
        return as_issue(self._find(number))

    @route("GET", "REPO/issues")
    def list_issues(self, request):
        state = request.query.get("state", "open")
        wanted = set(request.query.get("labels", "").lower().split(",")) - {""}
        threads = [
            thread
            for thread in updated_since(self.issues + self.pulls, request.query.get("since"))
            if state in ("all", thread["state"])
            and wanted <= {each["name"].lower() for each in thread["labels"]}
        ]
        return self.page(
            request, [as_issue(each) for each in sorted(threads, key=lambda each: -each["number"])]
        )

    @route("POST", "REPO/issues")
    def create_issue(self, request):
        return self.open_issue(
            check_title(request.json["title"]), check_body(request.json["body"]), request.user
        )

    @route("PATCH", r"REPO/issues/(\d+)")
    def update_issue(self, request, number):
        return as_issue(self.edit(number, request.user, **request.json))

    @route("GET", r"REPO/issues/(\d+)/events")
    def list_events(self, request, number):
        self._find(number)
        return self.page(request, [each for each in self.events if each["issue"] == number])

    @route("GET", r"REPO/issues/(\d+)/comments")
    def list_comments(self, request, number):
        self.get_issue(request, number)
        return self.page(request, [each for each in self.comments if each["issue"] == number])

    @route("POST", r"REPO/issues/(\d+)/comments")
    def create_comment(self, request, number):
        self.get_issue(request, number)
        return self.comment(number, check_body(request.json["body"]), request.user)

    @route("PATCH", r"REPO/issues/comments/(\d+)")
    def update_comment(self, request, comment_id):
        comment = find(self.comments, id=comment_id)
        comment.update(body=check_body(request.json["body"]), updated_at=now())
        return comment

    @route("POST", r"REPO/issues/(\d+)/labels")
    def add_labels(self, request, number):
        for name in request.json["labels"]:
            self.label(number, name, request.user)
        return Reply(200, self._find(number)["labels"])

    @route("GET", "REPO/pulls")
    def list_pulls(self, request):
        state, head = request.query.get("state", "open"), request.query.get("head", "")
        pulls = [pull for pull in self.pulls if state in ("all", pull["state"])]
        if ":" in head:
            pulls = [
                p
                for p in pulls
                if f"{p['head']['repo']['full_name'].split('/')[0]}:{p['head']['ref']}" == head
            ]
        return self.page(request, [without(pull, "comments") for pull in reversed(pulls)])

    @route("GET", r"REPO/pulls/(\d+)")
    def get_pull(self, request, number):
        return self._pull(number)

    @route("POST", "REPO/pulls")
    def create_pull(self, request):
        fields = request.json
        if not self.may_open_pulls:
            raise Reply(
                403, {"message": "GitHub Actions is not permitted to create or approve pull requests."}
            )
        for name in ("head", "base", "title"):
            if not fields.get(name):
                raise invalid(field=name, code="missing_field")
            if name != "title" and not self.tip(fields[name]):
                raise invalid(field=name, code="invalid")
        head, base, title = fields["head"], fields["base"], fields["title"]
        check_title(title)
        for pull in self.pulls:
            if (pull["state"], pull["head"]["ref"], pull["head"]["repo"]) == ("open", head, self.repo):
                raise invalid(code="custom", message=f"A pull request already exists for acme:{head}.")
        if not git(self.bare, "rev-list", f"refs/heads/{base}..refs/heads/{head}"):
            raise invalid(code="custom", message=f"No commits between {base} and {head}")
        if fields.get("draft") and not self.drafts_available:
            raise Reply(422, {"message": "Draft pull requests are not supported in this repository."})
        pull = self.open_pull(head, title, check_body(fields.get("body")), request.user, base)
        pull["draft"] = bool(fields.get("draft"))
        return pull

    @route("PATCH", r"REPO/pulls/(\d+)")
    def update_pull(self, request, number):
        check_body(request.json.get("body"))
        pull = self._pull(number)
        if base := request.json.get("base"):
            if pull["state"] != "open" or not self.tip(base):
                raise invalid(field="base", code="invalid")
            pull["base"].update(ref=base, sha=self.tip(base))
        fields = {key: value for key, value in request.json.items() if key in ("title", "body", "state")}
        return self.edit(number, request.user, **fields)

    @route("PUT", r"REPO/pulls/(\d+)/merge")
    def merge_pull(self, request, number):
        head, method = self._pull(number)["head"]["sha"], request.json.get("merge_method", "merge")
        setting = "allow_merge_commit" if method == "merge" else f"allow_{method}_merge"
        if method not in self.merge_methods or not self.repo[setting]:
            name = "Merge commits" if method == "merge" else f"{method.title()} merges"
            raise Reply(405, {"message": f"{name} are not allowed on this repository."})
        if request.json.get("sha", head) != head:
            raise Reply(409, {"message": "Head branch was modified. Review and try the merge again."})
        commit = self.merge(number, method == "squash", request.user)
        return {"sha": commit, "merged": True, "message": "Pull Request successfully merged"}

    @route("GET", r"REPO/pulls/comments/(\d+)")
    def get_review_comment(self, request, comment_id):
        return find(self.review_comments, id=comment_id)

    @route("POST", r"REPO/pulls/(\d+)/comments/(\d+)/replies")
    def create_reply(self, request, number, comment_id):
        first, body = find(self.review_comments, id=comment_id, pull=number), check_body(request.json["body"])
        if "in_reply_to_id" in first:
            raise invalid(field="in_reply_to", code="invalid")
        review = self.review(number, "", author=request.user)
        reply = {"id": next(self.ids), "pull_request_review_id": review["id"], "in_reply_to_id": comment_id}
        times = {"created_at": now(), "updated_at": now()}
        self.review_comments.append(first | reply | times | {"user": user(request.user), "body": body})
        return self.review_comments[-1]

    @route("POST", r"REPO/statuses/(\w+)")
    def create_status(self, request, commit):
        if not self.has_commit(commit):
            raise Reply(422, {"message": f"No commit found for SHA: {commit}"})
        description = request.json.get("description", "")
        if len(description) > 140 or max(description, default="") > "\uffff":
            raise invalid(field="description", code="invalid")
        return without(self.set_status(commit, **request.json), "commit")

    @route("GET", r"REPO/commits/(\w+)/statuses")
    def list_statuses(self, request, commit):
        return self.page(
            request, [without(s, "commit") for s in self.statuses[::-1] if s["commit"] == commit]
        )

    @route("GET", r"REPO/commits/(\w+)/check-runs")
    def list_check_runs(self, request, commit):
        latest = {(c["check_suite"]["id"], c["name"]): c for c in self.check_runs if c["head_sha"] == commit}
        return self.page(request, list(latest.values()), "check_runs")

    @route("POST", r"REPO/pulls/(\d+)/requested_reviewers")
    def request_reviewers(self, request, number):
        pull, names = self._pull(number), request.json["reviewers"]
        if any(name not in self.permissions or name == pull["user"]["login"] for name in names):
            raise Reply(422, {"message": "Reviews may only be requested from collaborators."})
        pull["requested_reviewers"] += [user(n) for n in names if user(n) not in pull["requested_reviewers"]]
        return without(pull, "comments")

    @route("GET", r"REPO/pulls/(\d+)/files")
    def list_files(self, request, number):
        pull = self._pull(number)
        patches = self.diff(pull["base"]["ref"], pull["head"]["sha"]).items()
        return self.page(request, [{"filename": name} | ({"patch": p} if p else {}) for name, p in patches])

    @route("GET", r"REPO/pulls/(\d+)/(reviews|comments)")
    def list_reviews(self, request, number, kind):
        find(self.pulls, number=number)
        items = self.reviews if kind == "reviews" else self.review_comments
        return self.page(request, [each for each in items if each["pull"] == number])

    @route("POST", r"REPO/pulls/(\d+)/reviews")
    def create_review(self, request, number):
        fields = request.json
        for each in (fields, *fields.get("comments", [])):
            check_body(each["body"])
        state = {"COMMENT": "COMMENTED", None: "PENDING"}[fields.get("event")]
        return Reply(
            200, self.review(number, fields["body"], fields.get("comments", []), request.user, state)
        )

    @route("GET", "REPO/actions/runs")
    def list_runs(self, request):
        runs = [run for run in self.runs if request.query.get("head_sha") in (None, run["head_sha"])]
        return self.page(request, runs, "workflow_runs")

    @route("GET", r"REPO/actions/runs/(\d+)/(jobs|artifacts)")
    def list_of_run(self, request, run_id, kind):
        items = [each for each in getattr(self, kind) if each["run_id"] == run_id]
        hidden = {"log"} if kind == "jobs" else {"files", "run_id"}
        shown = [{key: each[key] for key in each.keys() - hidden} for each in items]
        return self.page(request, shown, kind)

    @route("GET", r"REPO/actions/jobs/(\d+)/logs")
    def get_log(self, request, job_id):
        log = find(self.jobs, id=job_id)["log"]
        return Reply(410, {"message": "Gone"}) if log is None else self.redirect_to_storage(log.encode())

    @route("GET", r"REPO/actions/artifacts/(\d+)/zip")
    def get_artifact(self, request, artifact_id):
        artifact = find(self.artifacts, id=artifact_id)
        if artifact["expired"]:
            raise Reply(410, {"message": "Artifact has expired"})
        return self.redirect_to_storage(zipped(artifact["files"]))
