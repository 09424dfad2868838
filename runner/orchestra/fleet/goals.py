"""A recurring goal as a commit on the remote, and the run that each turn makes of it. Everything here blocks."""

import json
import os
import re
from dataclasses import dataclass, field, fields
from typing import Any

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
from orchestra.runs.creation import create
from orchestra.runs.prepare import prepare_for_workers

REFS = "refs/orchestra/schedules/"
_MAX_BYTES = 4 * 2**20


class BadGoal(UsageError):
    """Trying again would not help."""


@dataclass(frozen=True)
class RecurringGoal:
    """The part of a request that means the same on any machine."""

    goal: str | None = None
    base: str | None = None
    agent: str | None = None
    workflow: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    attempts: int | None = None
    models: tuple[str, ...] = ()
    read_only: bool = False
    no_checks: bool = False
    must_pass: tuple[str, ...] = ()
    approve_plan: bool = False
    pr: bool = False

    @classmethod
    def of(cls, request: RunRequest) -> "RecurringGoal":
        if request.config or request.include_dirty:
            raise UsageError(
                "Each turn starts from what is pushed, so --config and --include-dirty cannot be scheduled."
            )
        return cls(**{each.name: getattr(request, each.name) for each in fields(cls)})

    def store(self, repository: Repository) -> str:
        text = to_json(self)
        if found := find_secrets(text, Redactor(secret_values(os.environ))):
            raise UsageError(
                f"The goal or its options hold {found[0].kind}, which would be pushed. Take it out."
            )
        blob = repository.git("hash-object", "-w", "--stdin", stdin=text.encode()).text
        tree = repository.git("mktree", stdin=lines(f"100644 blob {blob}\tgoal.json")).text
        message = f"Schedule a goal ({os.urandom(4).hex()})"
        return repository.as_user("commit-tree", "--no-gpg-sign", "-m", message, tree).text

    @classmethod
    def load(cls, repository: Repository, remote: str, commit: str, login: Login | None) -> "RecurringGoal":
        """By the commit that Temporal names, so that a push alone cannot change it."""
        if not re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", commit):
            raise BadGoal("The schedule names no commit.")
        if not repository.find(commit):
            repository.fetch(remote, [REFS + commit], login, strict=True)
        name = f"{commit}:goal.json"
        try:
            if int(repository.git("cat-file", "-s", name).text) > _MAX_BYTES:
                raise ValueError("it is too large")
            return from_data(cls, json.loads(repository.git("cat-file", "blob", name).data))
        except (ValueError, RecursionError) as error:
            raise BadGoal(f"The schedule's goal cannot be read: {error}") from None


def withdraw(repository: Repository, remote: str, commit: str, login: Login | None) -> None:
    git = repository.reaching(remote, login, "--push")
    git("push", "--quiet", "--", remote, f":{REFS}{commit}", timeout=NETWORK_TIMEOUT)


def begin(standing: SchedulePayload, home: OrchestraHome) -> str:
    """Pushes a new run's record, and keeps nothing: whoever takes it vets it as any other."""
    repository, remote = clone_of(standing.place, home), standing.place.records
    login = login_to(remote, home)
    goal = RecurringGoal.load(repository, remote, standing.commit, login)
    try:
        prepared = prepare_for_workers(RunRequest(repo=repository.root, trust=True, **vars(goal)), home)
    except UsageError as error:
        raise BadGoal(*error.problems) from None
    with create(prepared, home) as ownership, Store(home) as store:
        try:
            transfer.push(ownership.run_id, home, remote, login)
        finally:
            remove_run(store, ownership)
    return ownership.run_id
