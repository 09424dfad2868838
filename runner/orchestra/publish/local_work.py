"""Finding work from before a run that its push would publish, and that needs the user's consent."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from orchestra.core.errors import UsageError
from orchestra.core.home import OrchestraHome
from orchestra.core.spec import RunSpec
from orchestra.core.text import one_line
from orchestra.records.run_branch import open_checkpoints
from orchestra.repo.outgoing import Commit, commits_between
from orchestra.repo.repository import UNCOMMITTED, Repository

_NAMED = 50


@dataclass(frozen=True)
class RemoteState:
    """The tips of a remote's branches at one moment."""

    name: str
    base_branch: str | None
    target: Sequence[str]
    """The tips of the base branch and of the run's own branch."""
    heads: Sequence[str]
    """The tips of all its branches."""


@dataclass(frozen=True)
class LocalWork:
    """A commit or file that needs the user's consent, and how to publish without it."""

    commit: str
    description: str
    remedy: str


def as_last_fetched(repository: Repository, remote: str, base_branch: str | None) -> RemoteState:
    """Return the remote's state from this clone's tracking refs, without contacting it."""
    refs = repository.refs(f"refs/remotes/{remote}/")
    tip = refs.get(f"refs/remotes/{remote}/{base_branch or 'HEAD'}")
    return RemoteState(remote, base_branch, [tip] if tip else [], list(refs.values()))


def needing_consent(
    repository: Repository, spec: RunSpec, remote: RemoteState, *tips: str
) -> list[LocalWork]:
    """Return what pushing `tips` would publish that the user has not yet allowed.

    That is untracked files, others' unpushed commits, and commits that were removed from the base branch.
    """

    def lacking(known: Sequence[str]) -> list[Commit]:
        return commits_between(repository.git, [*remote.target, *known], *tips)

    if not (commits := [commit for commit in lacking([]) if commit.id not in spec.allowed_local]):
        return []
    former = [*spec.remote_tips, *repository.former_tips(f"refs/remotes/{remote.name}/{remote.base_branch}")]
    never_on_base = {commit.id for commit in lacking(former)}
    unpushed = {commit.id for commit in lacking(remote.heads)}
    own = repository.own_addresses()
    found = []
    for commit in commits:
        name = f"commit {commit.id[:12]} ({one_line(commit.subject, 60)})"
        if commit.id not in never_on_base:
            branch = f"`{remote.name}/{remote.base_branch}`"
            remedy = f"start a run from {branch} as it is now"
            found.append(LocalWork(commit.id, f"{name}, which was removed from {branch}", remedy))
        elif commit.id not in unpushed or f"Orchestra-Run: {spec.id}" in commit.message:
            continue
        elif remote.heads and commit.email.lower() not in own:
            description = f"{name} by {one_line(commit.email, 80)}, which `{remote.name}` lacks"
            found.append(LocalWork(commit.id, description, "start a run from a pushed commit, with --base"))
        elif commit.subject == UNCOMMITTED and commit.parents:
            remedy = "add private files to .gitignore and start a new run"
            paths = repository.untracked_in(commit.id)
            found += (LocalWork(commit.id, f"the untracked file `{one_line(p, 200)}`", remedy) for p in paths)
    return found


def require_consent(
    repository: Repository, spec: RunSpec, remote: RemoteState, *, allow: bool
) -> tuple[RunSpec, tuple[str, ...]]:
    """Return a new run's spec with the local work that it may publish, and warnings about that work.

    Raises `UsageError` if there is such work and `allow` is false.
    """
    found = needing_consent(repository, spec, remote, spec.base, *(spec.start.parents if spec.start else ()))
    if found and not allow:
        raise UsageError(f"Nothing was run. {refusal(found, 'pass --allow-local')}")
    spec = replace(
        spec,
        remote_tips=tuple(dict.fromkeys([*spec.remote_tips, *remote.target])),
        allowed_local=tuple(dict.fromkeys([*spec.allowed_local, *(work.commit for work in found)])),
    )
    return spec, (consent(found),) if found else ()


def refuse_in_record(spec: RunSpec, home: OrchestraHome, remote: str) -> None:
    """Raise `UsageError` if pushing the run's record, which holds its base, would publish local work."""
    repository = open_checkpoints(spec, home).repository
    state = as_last_fetched(repository, remote, spec.base_branch)
    if found := needing_consent(repository, spec, state, spec.base):
        raise UsageError(f"Nothing was pushed. {refusal(found, 'pass --allow-local')}")


def refusal(found: Sequence[LocalWork], how_to_agree: str) -> str:
    """Return the message that refuses to publish this work."""
    remedies = ", and ".join(dict.fromkeys(work.remedy for work in found))
    return f"The push would publish {_named(found)}. If you want that, {how_to_agree}. If not, {remedies}."


def consent(found: Sequence[LocalWork]) -> str:
    """Return the warning that this work is published."""
    return f"With --allow-local, the push includes {_named(found)}."


def _named(found: Sequence[LocalWork]) -> str:
    named = "; ".join(work.description for work in found[:_NAMED])
    return named + (f"; and {len(found) - _NAMED:,} more" if len(found) > _NAMED else "")
