"""Stores a schedule's goal as a commit on the remote, and creates each of its runs. These calls block."""

import json
import os
import re
from dataclasses import replace
from typing import Any

from orchestra.config.run_options import scheduled_fields
from orchestra.config.run_request import RunRequest
from orchestra.core.codec import from_data, to_json
from orchestra.core.errors import UsageError
from orchestra.core.home import OrchestraHome
from orchestra.core.secrets import Redactor, secret_values
from orchestra.fleet.payloads import SchedulePayload
from orchestra.fleet.repositories import clone_of, login_to
from orchestra.journal.store import Store
from orchestra.maintenance.gc import remove_run
from orchestra.proof.secret_scan import find_secrets
from orchestra.records import transfer
from orchestra.repo.git import NETWORK_TIMEOUT, lines
from orchestra.repo.remotes import Login
from orchestra.repo.repository import Repository
from orchestra.runs.prepare import create, prepare_for_workers

REFS = "refs/orchestra/schedules/"
_MAX_BYTES = 4 * 2**20


class BadGoal(UsageError):
    """A schedule's goal cannot be run, and trying again would not help."""


def require_schedulable(request: RunRequest) -> None:
    """Raise `UsageError` if the request depends on files that only this machine has."""
    if request.config or request.include_dirty:
        raise UsageError(
            "A scheduled run starts from what is pushed, so --config and --include-dirty cannot be scheduled."
        )


def store_goal(request: RunRequest, repository: Repository) -> str:
    """Commit the part of a request that means the same on any machine, and return the commit.

    Raises `UsageError` if it holds a secret.
    """
    text = to_json({name: getattr(request, name) for name in scheduled_fields()})
    if found := find_secrets(text, Redactor(secret_values(os.environ))):
        raise UsageError(f"The goal or its options hold {found[0].kind}, which would be pushed. Take it out.")
    blob = repository.git("hash-object", "-w", "--stdin", stdin=text.encode()).text
    tree = repository.git("mktree", stdin=lines(f"100644 blob {blob}\tgoal.json")).text
    message = f"Schedule a goal ({os.urandom(4).hex()})"
    return repository.as_user("commit-tree", "--no-gpg-sign", "-m", message, tree).text


def load_goal(repository: Repository, remote: str, commit: str, login: Login | None) -> RunRequest:
    """Return the request in the commit that Temporal names, so that a push alone cannot change it."""
    if not re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", commit):
        raise BadGoal("The schedule names no commit.")
    if not repository.find(commit):
        repository.fetch(remote, [REFS + commit], login, strict=True)
    name = f"{commit}:goal.json"
    try:
        if int(repository.git("cat-file", "-s", name).text) > _MAX_BYTES:
            raise ValueError("it is too large")
        stored = from_data(dict[str, Any], json.loads(repository.git("cat-file", "blob", name).data))
        # Any other field, such as `config` or `allow_local`, would reach into the worker's machine.
        return from_data(RunRequest, {key: stored[key] for key in scheduled_fields() if key in stored})
    except (ValueError, RecursionError) as error:
        raise BadGoal(f"The schedule's goal cannot be read: {error}") from None


def delete_from_remote(repository: Repository, remote: str, commit: str, login: Login | None) -> None:
    """Delete a goal's ref from the remote."""
    git = repository.git_for_remote(remote, login, "--push")
    git("push", "--quiet", "--", remote, f":{REFS}{commit}", timeout=NETWORK_TIMEOUT)


def create_run(schedule: SchedulePayload, home: OrchestraHome) -> str:
    """Create a run of the schedule's goal, push its record, and return its id.

    Nothing is kept here: the worker that takes the run checks it like any other.
    """
    repository, remote = clone_of(schedule.place, home), schedule.place.records
    login = login_to(remote, home)
    request = load_goal(repository, remote, schedule.commit, login)
    try:
        prepared = prepare_for_workers(replace(request, repo=repository.root, trust=True), home)
    except UsageError as error:
        raise BadGoal(*error.problems) from None
    with create(prepared, home) as ownership, Store(home) as store:
        try:
            transfer.push(ownership.run_id, home, remote, login)
        finally:
            remove_run(store, ownership)
    return ownership.run_id
