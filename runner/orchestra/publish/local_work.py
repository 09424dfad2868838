"""Work from before a run that may be published with it only if the user agrees. Everything here blocks."""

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
    name: str
    base_branch: str | None
    target: Sequence[str]
    """The tips of the base branch and of the run's own branch."""
    heads: Sequence[str]
    """The tips of all its branches."""


@dataclass(frozen=True)
class LocalWork:
    commit: str
    description: str
    remedy: str


def as_last_fetched(repository: Repository, remote: str, base_branch: str | None) -> RemoteState:
    refs = repository.refs(f"refs/remotes/{remote}/")
    tip = refs.get(f"refs/remotes/{remote}/{base_branch or 'HEAD'}")
    return RemoteState(remote, base_branch, [tip] if tip else [], list(refs.values()))


def needing_consent(
    repository: Repository, spec: RunSpec, remote: RemoteState, *tips: str
) -> list[LocalWork]:
    """Untracked files, others' unpushed commits, and commits that were taken off the base branch."""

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


def settle(
    repository: Repository, spec: RunSpec, remote: RemoteState, *, allow: bool
) -> tuple[RunSpec, tuple[str, ...]]:
    """A new run's spec with what the user agreed to publish, and its warnings. Raises `UsageError`."""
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
    """A run's record holds its base, so pushing it needs the same consent."""
    repository = open_checkpoints(spec, home).repository
    state = as_last_fetched(repository, remote, spec.base_branch)
    if found := needing_consent(repository, spec, state, spec.base):
        raise UsageError(f"Nothing was pushed. {refusal(found, 'pass --allow-local')}")


def refusal(found: Sequence[LocalWork], how_to_agree: str) -> str:
    remedies = ", and ".join(dict.fromkeys(work.remedy for work in found))
    return f"The push would publish {_named(found)}. If you want that, {how_to_agree}. If not, {remedies}."


def consent(found: Sequence[LocalWork]) -> str:
    return f"With --allow-local, the push includes {_named(found)}."


def _named(found: Sequence[LocalWork]) -> str:
    named = "; ".join(work.description for work in found[:_NAMED])
    return named + (f"; and {len(found) - _NAMED:,} more" if len(found) > _NAMED else "")
