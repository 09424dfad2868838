"""A strict stand-in for GitLab, used like FakeGitHub. `commands` holds the quick actions that it obeyed."""

import re
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

from tests.support.forge_server import CLOSING_WORDS, ForgeServer, Reply, route, updated_since, zipped
from tests.support.forge_uploads import GitLabUploads
from tests.support.github import find, without
from tests.support.repos import git

USERS = {"bot": (1, 30), "maintainer": (2, 40), "visitor": (3, 20)}
MERGES = "merge_requests"


def now():
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def is_draft(title):
    return title.startswith(("Draft:", "[Draft]", "(Draft)"))


def check_title(title):
    if len(title) > 255:
        raise Reply(400, {"message": {"title": ["is too long (maximum is 255 characters)"]}})
    return title


def check_names(fields, *known):
    """GitLab passes over a misspelt parameter, which a test must not."""
    if unknown := set(fields) - set(known):
        raise Reply(400, {"error": f"The fake does not know {sorted(unknown)}"})


class FakeGitLab(GitLabUploads, ForgeServer):
    api_path = "/api/v4"
    default_page_size = 20
    rate_limit_prefix, rate_limit_status, counts_unchanged_replies = "RateLimit-", 429, True
    touch_interval = timedelta(minutes=1)

    def __init__(self, folder, repository="acme/tools/widgets", token="glpat-fake0123456789abcdef"):
        super().__init__(folder, repository, token, "bot")
        self.issues, self.merge_requests, self.notes, self.commands = [], [], [], []
        self.events, self.project_events, self.versions, self.approvals = [], [], [], set()
        self.artifacts, self.pipelines, self.logs, self._can_merge = {}, {}, {}, {}
        self.project = {"id": 1, "default_branch": "main", "squash_option": "default_off"}
        self.replies_without_a_diff = 0

    def env(self):
        return {"CI_API_V4_URL": self.api_url, "CI_PROJECT_PATH": self.repository, "GITLAB_TOKEN": self.token}

    # What people and CI do on GitLab.

    def open_issue(self, title, body, author="maintainer"):
        number = len(self.issues) + 1
        self.issues.append(self._thread("issues", number, title, body, author) | {"confidential": False})
        return {"number": number}

    def edit(self, number, author="maintainer", kind="issues", **fields):
        """Set an issue's or merge request's `title`, `description` or `state`."""
        thread = self._find(kind, number)
        self._obey(fields.get("description") or "", 1_048_576)
        changed = {key for key in fields if fields[key] != thread.get(key)}
        for key, words in (("title", "changed title from"), ("description", "changed the description")):
            if key in changed:
                self._note(kind, number, words, author, system=True)
        if "state" in changed:
            self._record(kind, number, "state", author, state=fields["state"])
        if changed:
            thread.update(fields, updated_at=now())
        return thread

    def label(self, number, name, author="maintainer", kind="issues"):
        if name not in (labels := self._find(kind, number)["labels"]):
            self.edit(number, author, kind, labels=sorted([*labels, name]))
            self._record(kind, number, "label", author, action="add", label={"name": name})

    def unlabel(self, number, name, author="maintainer", kind="issues"):
        self.edit(number, author, kind, labels=[n for n in self._find(kind, number)["labels"] if n != name])
        self._record(kind, number, "label", author, action="remove", label={"name": name})

    def comment(self, number, body, author="maintainer", kind="issues"):
        self._obey(body, 1_000_000)
        self._find(kind, number)["user_notes_count"] += 1
        note = self._note(kind, number, body, author)
        about = {"noteable_type": "Issue" if kind == "issues" else "MergeRequest", "noteable_iid": number}
        self._announce("commented", "Note", note["id"], note=about)
        return note

    def comment_on_line(self, number, path, line, body, author="maintainer"):
        position = self._merge_request(number)["diff_refs"] | {"new_path": path, "new_line": line}
        note = self.comment(number, body, author, MERGES)
        note["position"] = position
        return note

    def approve(self, number, author="maintainer"):
        self.follow_pushes()
        self.approvals.add((number, author))
        self._note(MERGES, number, "approved this merge request", author, system=True)
        self._announce("approved", "MergeRequest", number)

    def request_changes(self, number, author="maintainer"):
        self.follow_pushes()
        self.approvals.discard((number, author))
        self._note(MERGES, number, "requested changes", author, system=True)

    def merge(self, number, squash=False, author="maintainer"):
        merge = self._merge_request(number)
        if self._merge_status(merge) != "mergeable":
            raise Reply(405, {"message": "405 Method Not Allowed"})
        commit = self.commit_merge(merge["target_branch"], merge["sha"], merge["title"], squash)
        if not commit:
            raise Reply(422, {"message": "Branch cannot be merged"})
        self.edit(number, author, MERGES, state="merged", merge_commit_sha=commit)
        closes = set(map(int, CLOSING_WORDS.findall(merge["description"] or "")))
        for issue in self.issues:
            if issue["iid"] in closes and merge["target_branch"] == self.project["default_branch"]:
                self.edit(issue["iid"], author, state="closed")
        self.follow_pushes()
        return commit

    def set_status(self, commit, name, state, description=None, target_url=None):
        """Like a job, a status belongs to the commit's pipeline, and can fail it."""
        pipeline = self.pipelines.setdefault(commit, {"id": next(self.ids), "ref": "topic", "sha": commit})
        status = {"id": next(self.ids), "sha": commit, "ref": "topic", "pipeline_id": pipeline["id"]}
        status |= {"name": name, "status": state, "description": description, "target_url": target_url}
        self.statuses.append(status | {"allow_failure": False})
        states = {each["status"] for each in self._latest_statuses(commit)}
        pipeline["status"] = next((each for each in ("pending", "failed") if each in states), "success")
        return self.statuses[-1]

    def finish_job(self, commit, name, log, failed=True):
        job = self.set_status(commit, name, "failed" if failed else "success")
        self.logs[job["id"]] = log
        return job

    def follow_pushes(self):
        with self.lock:
            for merge in self.merge_requests:
                head = merge["state"] == "opened" and self.tip(merge["source_branch"])
                if head and head != merge["sha"]:
                    merge.update(sha=head, updated_at=now())
                    self._add_version(merge)
                    git(self.bare, "update-ref", f"refs/merge-requests/{merge['iid']}/head", head)

    def upload_artifact(self, run_id, name, files, expired=False):
        if not expired:
            self.artifacts[run_id] = zipped(files)

    def _thread(self, kind, number, title, body, author):
        fields = {"iid": number, "title": title, "description": body, "author": {"username": author}}
        fields |= {"labels": [], "user_notes_count": 0, "created_at": now(), "updated_at": now()}
        return fields | {"state": "opened", "web_url": f"{self.url}/{self.repository}/-/{kind}/{number}"}

    def _obey(self, text, limit):
        if len(text) > limit:
            raise Reply(400, {"message": {"description": [f"is too long (maximum is {limit} characters)"]}})
        self.commands += re.findall(r"^/(\w+)", text, re.M)

    def _find(self, kind, number):
        return find(self.issues if kind == "issues" else self.merge_requests, iid=number)

    def _note(self, kind, number, body, author, system=False):
        note = {"id": next(self.ids), "on": [kind, number], "body": body, "author": {"username": author}}
        note |= {"system": system, "created_at": now(), "updated_at": now()}
        self.notes.append(note | {"discussion": f"d{note['id']}"})
        self._touch(kind, number)
        return self.notes[-1]

    def _touch(self, kind, number):
        """A note moves the thread's time only if that is over a minute old, as in GitLab's `ThrottledTouch`."""
        thread = self._find(kind, number)
        if datetime.now(UTC) - datetime.fromisoformat(thread["updated_at"]) > self.touch_interval:
            thread["updated_at"] = now()

    def _record(self, kind, number, what, author, **details):
        event = {"id": next(self.ids), "on": [kind, number, what], "user": {"username": author}}
        self.events.append(event | details | {"created_at": now()})

    def _announce(self, action, kind, number, **details):
        event = {"action": action, "target_type": kind, "target_iid": number, "created_at": now()}
        self.project_events.append(event | details)

    def _add_version(self, merge):
        version = {
            "id": next(self.ids),
            "on": merge["iid"],
            "head_commit_sha": merge["sha"],
            "created_at": now(),
        }
        self.versions.append(version)
        start = self.tip(merge["target_branch"])
        base = git(self.bare, "merge-base", start, merge["sha"])
        merge["diff_refs"] = {"base_sha": base, "start_sha": start, "head_sha": merge["sha"]}

    def _merge_request(self, number):
        self.follow_pushes()
        return find(self.merge_requests, iid=number)

    def _shown(self, merge):
        if self.replies_without_a_diff:
            self.replies_without_a_diff -= 1
            return merge | {"diff_refs": None, "detailed_merge_status": "preparing"}
        return merge | {"detailed_merge_status": self._merge_status(merge)}

    def _merge_status(self, merge):
        if merge["state"] != "opened":
            return "not_open"
        if merge["draft"]:
            return "draft_status"
        if self.replies_without_a_diff:
            return "preparing"
        commits = (self.tip(merge["target_branch"]), merge["sha"])
        if commits not in self._can_merge:
            self._can_merge[commits] = bool(
                commits[0] and self.merged_tree(merge["target_branch"], merge["sha"])
            )
        return "mergeable" if self._can_merge[commits] else "conflict"

    def _latest_statuses(self, commit):
        return list({each["name"]: each for each in self.statuses if each["sha"] == commit}.values())

    # The API.

    def expand(self, pattern):
        return self.api_path + pattern.replace("PROJECT", f"/projects/{quote(self.repository, safe='')}")

    def authenticate(self, request):
        if request.headers.get("PRIVATE-TOKEN") not in self.tokens:
            raise Reply(401, {"message": "401 Unauthorized"})
        return self.tokens[request.headers["PRIVATE-TOKEN"]]

    @route("GET", "/user")
    def get_user(self, request):
        return {"username": request.user}

    @route("GET", "/personal_access_tokens/self")
    def get_token(self, request):
        return {"scopes": self.scopes} if self.scopes is not None else Reply(404, {"error": "404 Not Found"})

    @route("GET", "/users")
    def find_users(self, request):
        return [
            {"id": USERS[name][0], "username": name} for name in USERS if name == request.query["username"]
        ]

    @route("GET", "PROJECT")
    def get_project(self, request):
        return self.project

    @route("GET", r"PROJECT/members/all/(\d+)")
    def get_member(self, request, user_id):
        return find([{"id": number, "access_level": level} for number, level in USERS.values()], id=user_id)

    @route("GET", r"PROJECT/(issues|merge_requests)/(\d+)")
    def get_thread(self, request, kind, number):
        return find(self.issues, iid=number) if kind == "issues" else self._shown(self._merge_request(number))

    @route("GET", r"PROJECT/(issues|merge_requests)/(\d+)/notes")
    def list_notes(self, request, kind, number):
        self._find(kind, number)
        notes = [note for note in self.notes if note["on"] == [kind, number]]
        return self.page(request, notes if request.query.get("sort") == "asc" else notes[::-1])

    @route("POST", r"PROJECT/(issues|merge_requests)/(\d+)/notes")
    def create_note(self, request, kind, number):
        return self.comment(number, request.json["body"], request.user, kind)

    @route("PUT", r"PROJECT/(issues|merge_requests)/(\d+)/notes/(\d+)")
    def update_note(self, request, kind, number, note_id):
        self._obey(request.json["body"], 1_000_000)
        note = find(self.notes, id=note_id, on=[kind, number])
        note.update(body=request.json["body"], updated_at=now())
        self._touch(kind, number)
        return note

    @route("GET", "PROJECT/(issues|merge_requests)")
    def list_threads(self, request, kind):
        query = request.query
        check_names(query, "state", "source_branch", "labels", "updated_after", "page", "per_page")
        wanted = {key: query[key] for key in ("state", "source_branch") if query.get(key, "all") != "all"}
        labels = set(query.get("labels", "").split(",")) - {""}
        threads = updated_since(getattr(self, kind), query.get("updated_after"))
        matching = [
            each for each in threads if wanted.items() <= each.items() and labels <= set(each["labels"])
        ]
        return self.page(request, matching[::-1])

    @route("GET", "PROJECT/events")
    def list_project_events(self, request):
        events = [without(e, "action") for e in self.project_events if e["action"] == request.query["action"]]
        return self.page(request, events if request.query.get("sort") == "asc" else events[::-1])

    @route("POST", "PROJECT/issues")
    def create_issue(self, request):
        self._obey(request.json["description"], 1_048_576)
        self.open_issue(check_title(request.json["title"]), request.json["description"], request.user)
        return self.issues[-1]

    @route("PUT", r"PROJECT/issues/(\d+)")
    def update_issue(self, request, number):
        check_names(request.json, "state_event")
        state = {"close": "closed", "reopen": "opened"}[request.json["state_event"]]
        return self.edit(number, request.user, state=state)

    @route("GET", r"PROJECT/issues/(\d+)/resource_(label|state)_events")
    def list_events(self, request, number, what):
        self._find("issues", number)
        return self.page(request, [each for each in self.events if each["on"] == ["issues", number, what]])

    @route("POST", "PROJECT/merge_requests")
    def create_merge_request(self, request):
        fields = request.json
        branches = {key: fields[key] for key in ("source_branch", "target_branch")}
        if absent := {key: ["does not exist"] for key, name in branches.items() if not self.tip(name)}:
            raise Reply(400, {"message": absent})
        if any(
            branches.items() <= each.items() and each["state"] == "opened" for each in self.merge_requests
        ):
            raise Reply(
                409, {"message": ["Another open merge request already exists for this source branch"]}
            )
        check_title(fields["title"])
        self._obey(fields["description"], 1_048_576)
        number = len(self.merge_requests) + 1
        merge = self._thread("merge_requests", number, fields["title"], fields["description"], request.user)
        merge |= {"source_project_id": 1, "target_project_id": 1, "reviewers": [], "sha": None}
        self.merge_requests.append(merge | branches | {"draft": is_draft(merge["title"])})
        return self._shown(self._merge_request(number))

    @route("PUT", r"PROJECT/merge_requests/(\d+)")
    def update_merge_request(self, request, number):
        merge, fields = self._merge_request(number), request.json
        check_names(fields, "title", "description", "target_branch", "add_labels", "reviewer_ids")
        if "target_branch" in fields and not self.tip(fields["target_branch"]):
            raise Reply(400, {"message": {"target_branch": ["does not exist"]}})
        changes = without(fields, "add_labels", "reviewer_ids")
        self.edit(
            number, request.user, MERGES, **changes, draft=is_draft(fields.get("title", merge["title"]))
        )
        if "target_branch" in fields:
            self._add_version(merge)
        for name in filter(None, fields.get("add_labels", "").split(",")):
            self.label(number, name, request.user, MERGES)
        if "reviewer_ids" in fields:
            merge["reviewers"] = [{"id": each} for each in fields["reviewer_ids"]]
        return self._shown(merge)

    @route("PUT", r"PROJECT/merge_requests/(\d+)/merge")
    def accept_merge_request(self, request, number):
        check_names(request.json, "sha", "squash")
        merge = self._merge_request(number)
        if self._merge_status(merge) == "mergeable" and request.json.get("sha", merge["sha"]) != merge["sha"]:
            raise Reply(409, {"message": f"SHA does not match HEAD of source branch: {merge['sha']}"})
        self.merge(number, request.json.get("squash", False), request.user)
        return self._shown(merge)

    @route("GET", r"PROJECT/merge_requests/(\d+)/versions")
    def list_versions(self, request, number):
        return self.page(request, [each for each in self.versions[::-1] if each["on"] == number])

    @route("GET", r"PROJECT/merge_requests/(\d+)/approvals")
    def get_approvals(self, request, number):
        """They outlast a push, as they do unless a paid setting resets them."""
        return {
            "approved_by": [
                {"user": {"username": name}} for on, name in sorted(self.approvals) if on == number
            ]
        }

    @route("GET", r"PROJECT/merge_requests/(\d+)/discussions")
    def list_discussions(self, request, number):
        notes = {}
        for note in self.notes:
            if note["on"] == [MERGES, number]:
                notes.setdefault(note["discussion"], []).append(note)
        return self.page(request, [{"id": key, "notes": each} for key, each in notes.items()])

    @route("POST", r"PROJECT/merge_requests/(\d+)/discussions/(\w+)/notes")
    def create_reply(self, request, number, discussion):
        first = find(self.notes, on=[MERGES, number], discussion=discussion)
        note = self.comment(number, request.json["body"], request.user, MERGES)
        note.update(discussion=discussion, position=first.get("position"))
        return note

    @route("GET", r"PROJECT/merge_requests/(\d+)/diffs")
    def list_diffs(self, request, number):
        merge = self._merge_request(number)
        patches = self.diff(merge["target_branch"], merge["sha"]).items()
        return self.page(request, [{"old_path": name, "new_path": name, "diff": p} for name, p in patches])

    @route("POST", r"PROJECT/merge_requests/(\d+)/discussions")
    def create_discussion(self, request, number):
        merge, place = self._merge_request(number), request.json["position"]
        patch = self.diff(merge["target_branch"], merge["sha"]).get(place["new_path"], "")
        lines = (place.get("old_line"), place.get("new_line"))
        if not merge["diff_refs"].items() <= place.items() or lines not in positions(patch):
            raise Reply(
                400, {"message": '400 Bad request - Note {:line_code=>["must be a valid line code"]}'}
            )
        note = self.comment(number, request.json["body"], request.user, "merge_requests")
        note["position"] = place
        return {"notes": [note]}

    @route("POST", r"PROJECT/statuses/(\w+)")
    def create_status(self, request, commit):
        if not self.has_commit(commit):
            raise Reply(404, {"message": "404 Commit Not Found"})
        if request.json["state"] not in ("pending", "running", "success", "failed", "canceled", "skipped"):
            raise Reply(400, {"error": "state does not have a valid value"})
        if any(len(value) > 255 for value in request.json.values()):
            raise Reply(400, {"message": {"description": ["is too long (maximum is 255 characters)"]}})
        return self.set_status(commit, **request.json)

    @route("GET", r"PROJECT/repository/commits/(\w+)/statuses")
    def list_statuses(self, request, commit):
        return self.page(request, self._latest_statuses(commit))

    @route("GET", "PROJECT/pipelines")
    def list_pipelines(self, request):
        return self.page(
            request, [each for each in self.pipelines.values() if each["sha"] == request.query["sha"]]
        )

    @route("GET", r"PROJECT/jobs/(\d+)/trace")
    def get_trace(self, request, job_id):
        log = self.logs.get(job_id)
        return Reply(404, {"message": "404 Not found"}) if log is None else Reply(200, log.encode())

    @route("GET", r"PROJECT/jobs/(\d+)/artifacts")
    def get_artifacts(self, request, job_id):
        if job_id not in self.artifacts:
            raise Reply(404, {"message": "404 Not found"})
        return self.redirect_to_storage(self.artifacts[job_id])


def positions(patch):
    """An unchanged line needs both of its numbers; a changed one, only the one that it has."""
    for old, new, body in re.findall(r"^@@ -(\d+)\S* \+(\d+).*\n((?:[^@].*\n?)*)", patch, re.M):
        marks = [line[0] for line in body.splitlines() if line[0] != "\\"]
        for index, mark in enumerate(marks):
            before = marks[:index]
            yield (
                None if mark == "+" else int(old) + index - before.count("+"),
                None if mark == "-" else int(new) + index - before.count("-"),
            )
