"""Turns a forge's refusals into errors that give a cause and a remedy."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from orchestra.core.errors import RunFailed
from orchestra.core.text import inert, one_line


class ForgeError(RunFailed):
    """A request or push that failed. `reason` is a key of `REMEDIES`, for callers that can recover."""

    def __init__(self, reason: str, cause: str) -> None:
        super().__init__(f"{one_line(inert(cause), 600).rstrip('.')}. {REMEDIES[reason]}")
        self.reason = reason


# Publishing again pushes the same commits, whatever Git's settings have become.
_REDO = (
    " That is for later runs. For this one, check out its branch, run"
    " `git rebase BASE --exec 'git commit --amend --no-edit --reset-author'`, and push it yourself."
)
REMEDIES = {
    "bad_token": "The token is wrong or has expired: set a new one.",
    "forbidden": "Give the token write access to contents, issues, pull requests and commit statuses, and read "
    "access to actions (GitLab: the `api` scope). A workflow started by a fork's pull request can only read.",
    "not_found": "Check the name or number, and that the token can see this repository.",
    "actions_may_not_open": "Turn on Settings > Actions > General > Workflow permissions > Allow GitHub "
    "Actions to create and approve pull requests, in the organisation too; or use an App or personal token.",
    "duplicate": "Publish again to update the pull request that is already open.",
    "no_commits": "The base already holds this work, so there is nothing to propose.",
    "head_missing": "Push the branch to this repository first.",
    "base_missing": "Push the base branch, or choose one that the forge has.",
    "body_too_long": "Shorten the text.",
    "no_drafts": "Open it as an ordinary pull request.",
    "no_label": "Create it on the forge, or take it out of `pull_request.labels`.",
    "needs_admin": "Gitea tells only a repository's administrators who may write: use such a user's token.",
    "head_moved": "Someone has pushed to the pull request since: look at its new head first.",
    "not_mergeable": "It may be a draft, be in conflict, or lack something that a branch rule requires.",
    "merge_method": "Allow merge commits, squashing or rebasing on the base branch.",
    "try_later": "The forge does not yet know that it can be merged: try later, and look for a conflict if "
    "this lasts.",
    "rate_limited": "Try again when the limit has reset.",
    "unavailable": "Check the network and the forge's address and status, then try again.",
    "too_large": "That is more than Orchestra reads from a forge; fetch it by hand.",
    "no_file": "Save it by hand, and pass it with `--attach`.",
    "recording": "Models are given no video or sound: upload a still picture.",
    "no_uploads": "Check that the server takes pictures of this size, and that the token may upload them.",
    "workflows": "The token may not change `.github/workflows/`, and GITHUB_TOKEN never can: use a token "
    "with the `workflow` scope, or push the branch yourself.",
    "branch_moved": "Someone else has pushed to the branch, and Orchestra never overwrites commits: "
    "`orchestra publish --merge` has the team merge theirs into it.",
    "secret": "The forge found a secret in the change: take it out of the commits, and revoke it.",
    "unsigned": "The repository takes only signed commits: set `commit.gpgSign` and `user.signingKey`."
    + _REDO,
    "protected_branch": "A branch rule forbids this push: let this user create and update `orchestra/*`.",
    "large_file": "A file is above the forge's size limit: leave it out, or track it with Git LFS.",
    "private_email": "Set `user.email` to your no-reply address on the forge." + _REDO,
    "shallow": "The forge lacks history that this clone lacks too: run `git fetch --unshallow`.",
    "ssh": "Load an SSH key that the forge knows and accept its host key, or use an HTTPS remote.",
    "archived": "The repository is archived: unarchive it, or work in a fork.",
    "refused": "Mend what the forge names, then try again.",
}

_API_REASONS = {
    "not permitted to create or approve": "actions_may_not_open",
    "pull request already exists": "duplicate",
    "no commits between": "no_commits",
    "draft pull requests are not supported": "no_drafts",
    "head invalid": "head_missing",
    "source_branch does not exist": "head_missing",
    "base invalid": "base_missing",
    "target_branch does not exist": "base_missing",
    "is too long": "body_too_long",
    "only admins can query": "needs_admin",
    "was archived": "archived",
}
# The same statuses mean other things in the answer to a merge.
_MERGE_REASONS = {
    r"head branch was modified|head out of date|sha does not match": "head_moved",
    r"try again later|base branch was modified|push out of date": "try_later",
    r"(merge commits|merges) are not allowed|not allowed an allowed merge style": "merge_method",
}
_STATUSES = {401: "bad_token", 403: "forbidden", 404: "not_found", 409: "duplicate", 410: "not_found"}

# The first match wins: a rule violation names its particular cause further down.
_PUSH_REASONS = {
    r"without .?workflows?.? (permission|scope)": "workflows",
    r"cannot contain secrets|push protection|secret detection": "secret",
    r"verified signatures|must be signed|unverified commit": "unsigned",
    r"GH001|exceeds .{0,40}size limit": "large_file",
    r"GH007": "private_email",
    r"GH006|GH013|protected branch": "protected_branch",
    r"non-fast-forward|fetch first|stale info": "branch_moved",
    r"shallow update not allowed": "shallow",
    r"was archived|is archived|archived project": "archived",
    r"permission denied \(publickey|host key verification failed": "ssh",
    r"authentication failed|could not read (username|password)|error: 401": "bad_token",
    r"error: 403|permission to \S+ denied|not allowed to (push|upload)|permission denied": "forbidden",
    r"repository (\S+ )?not found|does not appear to be a git repository": "not_found",
    r"could not resolve|failed to connect|timed out|connection re(fused|set)|error: 5\d\d": "unavailable",
}


def api_refusal(request: str, status: int, message: str) -> ForgeError:
    """Return the error for an API response with a failing status."""
    named = (reason for pattern, reason in _API_REASONS.items() if pattern in message.lower())
    reason = next(named, _STATUSES.get(status, "unavailable" if status >= 500 else "refused"))
    if request.endswith("/merge") and status in (405, 406, 409, 422):
        named = (reason for pattern, reason in _MERGE_REASONS.items() if re.search(pattern, message, re.I))
        reason = next(named, "not_mergeable")
    return ForgeError(reason, f"The forge answered {status} to {request}: {message}")


def push_refusal(git_message: str, action: str = "push") -> ForgeError:
    """Return the error for the output of a failed `git push` or `git fetch`."""
    named = (reason for pattern, reason in _PUSH_REASONS.items() if re.search(pattern, git_message, re.I))
    output = re.sub(r"://[^/@\s]+@", "://", git_message)
    output = " ".join(line for line in output.splitlines() if not line.startswith("hint:"))
    return ForgeError(next(named, "refused"), f"The {action} failed: {output}")


@contextmanager
def unless_gone() -> Iterator[None]:
    """Suppress the error for something that the forge does not have."""
    try:
        yield
    except ForgeError as error:
        if error.reason != "not_found":
            raise


@contextmanager
def unless_hidden() -> Iterator[None]:
    """Suppress the error for something that the forge does not have, or does not show to this token."""
    try:
        yield
    except ForgeError as error:
        if error.reason not in ("not_found", "forbidden"):
            raise
