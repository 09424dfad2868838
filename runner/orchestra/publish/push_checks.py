"""Checking what a push would send, and whether it may be sent."""

from collections.abc import Iterator, Sequence

from orchestra.config.schema import Team
from orchestra.core.errors import RunFailed, Suspension, UsageError
from orchestra.core.home import OrchestraHome
from orchestra.core.proof import Flag
from orchestra.core.secrets import Redactor
from orchestra.core.spec import RunSpec
from orchestra.core.status import Status
from orchestra.core.text import count, one_line
from orchestra.forges.errors import ForgeError
from orchestra.proof.flags import inspect_change
from orchestra.proof.secret_scan import find_secrets
from orchestra.publish.destination import Destination, destination_of
from orchestra.publish.local_work import RemoteState, as_last_fetched
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.git import Git
from orchestra.repo.outgoing import MAX_COMMITS, Commit, commits_between
from orchestra.repo.repository import Repository

_LASTING_REFUSALS = ("bad_token", "forbidden", "not_found", "ssh", "archived", "base_missing")


class PushBlocked(Suspension):
    """A commit holds a secret, changes a protected path, or is local work that needs the user's consent."""

    status = Status.CHECKS_FAILED


def dry_run_push(spec: RunSpec, team: Team, repository: Repository) -> RemoteState:
    """Try a new run's push without writing anything, and return the remote's state.

    Raises `UsageError` for a refusal that will last. A forge that is merely down may be back by the run's
    end.
    """
    destination = destination_of(repository, team)
    try:
        try:
            destination.push(spec.base, spec.branch, dry_run=True)
        except ForgeError as error:
            # The branch that a run continues is ahead of its base, and only someone who may push is told so.
            if error.reason != "branch_moved":
                raise
        # Git may have got in with a key, which says nothing of the token.
        default = destination.forge.default_branch() if destination.forge else None
        return fetch_remote_state(destination, spec.branch, spec.base_branch or default)[0]
    except ForgeError as error:
        if error.reason in _LASTING_REFUSALS:
            raise UsageError(f"The pull request could not be opened, so nothing was run. {error}") from None
    return as_last_fetched(repository, destination.remote, spec.base_branch)


def fetch_remote_state(
    destination: Destination, branch: str, base_branch: str | None
) -> tuple[RemoteState, dict[str, str]]:
    """Fetch the two branches, and return the remote's current state and their tips by name."""
    heads = destination.heads()
    tips = {name: heads[name] for name in (branch, base_branch) if name and name in heads}
    if destination.forge and base_branch not in tips:
        raise ForgeError("base_missing", f"`{destination.remote}` has no branch `{base_branch}`")
    destination.fetch_tips(tips)
    return RemoteState(destination.remote, base_branch, list(tips.values()), list(heads.values())), tips


def extra_commits_warning(git: Git, base: str, known: Sequence[str], branch: str) -> str | None:
    """Return a warning if the run started from commits or uncommitted work that the remote's base lacks."""
    if not (commits := commits_between(git, known, base)):
        return None
    subjects = "; ".join(one_line(commit.subject, 60) for commit in commits[:5])
    number = count(min(len(commits), MAX_COMMITS), "commit") + (" or more" * (len(commits) > MAX_COMMITS))
    return (
        f"Publishing also sends {number} from before the run that `{branch}` lacks ({subjects})."
        " The proof takes that work as given."
    )


def refuse_secrets_in_base(
    repository: Repository, spec: RunSpec, remote: RemoteState, home: OrchestraHome
) -> None:
    """Raise `UsageError` if the base holds an unpushed secret, since no work on top of it could be published."""
    commits = commits_between(repository.git, remote.target, spec.base) if remote.target else []
    if not commits:
        return
    checkpoints = CheckpointRepo(repository, home, spec.id, spec.base)
    try:
        found = [
            (commit, flag) for commit in commits for flag in _flags(checkpoints, commit, (), Redactor([]))
        ]
    finally:
        CheckpointRepo.remove(repository, home, spec.id)
    if causes := [
        f"Commit {commit.id[:12]}: {flag.detail}" for commit, flag in found if flag.kind == "secret"
    ]:
        raise UsageError(
            f"Nothing was run, since the push would publish a secret. {' '.join(causes[:10])}"
            " Take it out of your unpushed commits and uncommitted files."
        )


def refuse_unsafe(
    checkpoints: CheckpointRepo,
    commits: Sequence[Commit],
    protected: Sequence[str],
    redact: Redactor,
    run_id: str,
) -> None:
    """Raise `PushBlocked` if a commit holds a secret or changes a protected path.

    Each commit is read by itself, since what a later one takes out would still be published.
    """
    if len(commits) > MAX_COMMITS:
        raise RunFailed(
            f"The push would send more than {MAX_COMMITS} commits, too many to inspect."
            f" Push your own first, then run `orchestra publish {run_id}`."
        )
    found = [(commit, flag) for commit in commits for flag in _flags(checkpoints, commit, protected, redact)]
    if not found:
        return
    causes = " ".join(f"Commit {commit.id[:12]}: {flag.detail}" for commit, flag in found[:10])
    if any(flag.kind == "secret" for _, flag in found):
        remedy = (
            "No option gets past a secret. On a branch of your own, take the work with"
            f" `git merge --squash {commits[0].id[:12]}`, make sure that the secret is gone, and push that."
        )
    else:
        remedy = f"Read the change; if you want it, run `orchestra publish {run_id} --allow-protected`."
    raise PushBlocked(f"Nothing was pushed. {causes} {remedy}")


def _flags(
    checkpoints: CheckpointRepo, commit: Commit, protected: Sequence[str], redact: Redactor
) -> Iterator[Flag]:
    # Of a merge, only what differs from Git's own result is new: the rest is in the commits that it joins.
    before = commit.parents[0] if commit.parents else checkpoints.store({})
    for parent in commit.parents[1:]:
        before = checkpoints.merge(before, parent).commit
    yield from (f for f in inspect_change(checkpoints, before, commit.id, protected, redact) if f.blocks_push)
    for finding in find_secrets(commit.message, redact)[:1]:
        yield Flag("secret", f"Its message holds {finding.kind}.")
