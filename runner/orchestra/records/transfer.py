"""Sends and receives records through a Git remote or a file. These functions block."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestra.core.errors import RunFailed, UsageError
from orchestra.core.home import OrchestraHome
from orchestra.core.text import suggest
from orchestra.records.format import REFS, RUN_ID
from orchestra.records.reader import BadRecord
from orchestra.records.receive import Received, receive
from orchestra.records.save import checkpoints_by_id, save
from orchestra.records.secret_check import refuse_secrets
from orchestra.records.verify import MAX_FILE_BYTES
from orchestra.repo.git import GitError, lines
from orchestra.repo.remotes import Login, host_of, without_login
from orchestra.repo.repository import Repository


class RecordMoved(RunFailed):
    """The remote's record has steps that this machine lacks: another machine has taken the run over."""


def push(run_id: str, home: OrchestraHome, remote: str = "origin", login: Login | None = None) -> str:
    """Save the run's record, push it, and return its commit.

    The push is never forced, so if two machines continue the same run, only the first succeeds.
    """
    checkpoints = checkpoints_by_id(run_id, home)
    repository, ref = checkpoints.repository, REFS + run_id
    commit = save(checkpoints, run_id, home)
    tips = _remote_refs(repository, remote, "refs/heads/*", ref, login=login)
    if tips.get(ref) == commit:
        return commit
    _require_ours(repository, tips.get(ref), commit, run_id)
    tracked = repository.refs(f"refs/remotes/{remote}/").values()
    shared = _shared(repository, checkpoints.base, [*tips.values(), *tracked])
    refuse_secrets(repository, run_id, home, commit, shared, tips.get(ref))
    try:
        repository.push(remote, commit, ref, login)
    except GitError as error:
        _require_ours(repository, _remote_refs(repository, remote, ref, login=login).get(ref), commit, run_id)
        raise RunFailed(f"`{without_login(remote)}` refused {ref}: {error.reason}") from None
    return commit


def offered(repository: Repository, remote: str = "origin", login: Login | None = None) -> dict[str, str]:
    """Return the commit of each record that the remote has, by run id."""
    refs = _remote_refs(repository, remote, f"{REFS}*", login=login)
    named = ((ref.removeprefix(REFS), commit) for ref, commit in refs.items())
    return {run_id: commit for run_id, commit in named if RUN_ID.fullmatch(run_id)}


def fetch(
    run_id: str,
    repository: Repository,
    home: OrchestraHome,
    remote: str = "origin",
    login: Login | None = None,
    *,
    trusted: bool = False,
    force: bool = False,
) -> Received:
    """Fetch and import one record.

    `trusted` accepts its settings, and `force` drops the steps that only this machine has.
    """
    with _fetched_commit(repository, remote, run_id, login) as commit:
        return receive(repository, commit, run_id, home, trusted=trusted, force=force)


def export_file(run_id: str, home: OrchestraHome, file: Path) -> str:
    """Write the record as a Git bundle, and return its commit. History that a remote has is left out."""
    checkpoints = checkpoints_by_id(run_id, home)
    repository = checkpoints.repository
    commit = save(checkpoints, run_id, home)
    shared = _shared(repository, checkpoints.base, repository.refs("refs/remotes/").values())
    refuse_secrets(repository, run_id, home, commit, shared, None)
    revisions = lines(REFS + run_id, *(f"^{known}" for known in shared))
    with tempfile.TemporaryDirectory() as folder:
        # A bundle names a ref, and a live run may have moved it on since the scan.
        draft = f"{folder}/record.bundle"
        repository.git("bundle", "create", "--quiet", draft, "--stdin", stdin=revisions)
        if repository.git("bundle", "list-heads", draft).text.split()[0] != commit:
            return export_file(run_id, home, file)
        try:
            shutil.copyfile(draft, file)
        except OSError as error:
            raise UsageError(f"Cannot write {file}: {error.strerror}.") from None
    return commit


def import_file(
    file: Path, repository: Repository, home: OrchestraHome, *, trusted: bool = False, force: bool = False
) -> Received:
    """Import the record in a bundle that `export_file` wrote."""
    if not file.is_file():
        raise UsageError(f"{file} is not a file.")
    if file.stat().st_size > MAX_FILE_BYTES:
        raise BadRecord(f"{file} is larger than {MAX_FILE_BYTES // 2**30} GB.")
    source = str(file.absolute())
    heads = repository.git("bundle", "list-heads", source, ok=(0, 1, 128)).text.split()[1::2]
    if len(heads) != 1 or not RUN_ID.fullmatch(run_id := heads[0].removeprefix(REFS)):
        raise BadRecord(f"{file} is not a file that `orchestra push --to-file` wrote.")
    return fetch(run_id, repository, home, source, trusted=trusted, force=force)


@contextmanager
def _fetched_commit(repository: Repository, remote: str, run_id: str, login: Login | None) -> Iterator[str]:
    """Fetch a record and yield its commit, which is kept under a temporary ref while it is validated."""
    ref = f"refs/orchestra/incoming/{os.urandom(8).hex()}"
    try:
        repository.fetch(remote, [f"{REFS}{run_id}:{ref}"], login, strict=True)
    except GitError as error:
        lacks_base = "prerequisite" in error.reason
        remedy = " Fetch the history that the run started from: `git fetch --unshallow`." * lacks_base
        raise UsageError(f"Could not fetch run {run_id}: {error.reason}{remedy}") from None
    try:
        if (commit := repository.find(ref)) is None:
            raise BadRecord("it is not a commit, or this clone lacks its history.")
        yield commit
    finally:
        repository.delete_ref(ref)


def _remote_refs(repository: Repository, remote: str, *patterns: str, login: Login | None) -> dict[str, str]:
    remotes = repository.remotes()
    if remote not in remotes and host_of(remote) is None and not (repository.root / remote).exists():
        raise UsageError(f"There is no remote `{remote}`. {suggest(remote, remotes)}")
    return repository.remote_refs(remote, *patterns, login=login)


def _require_ours(repository: Repository, theirs: str | None, commit: str, run_id: str) -> None:
    if theirs and not (repository.find(theirs) and repository.is_ancestor(theirs, commit)):
        raise RecordMoved(
            f"Run {run_id} has been continued elsewhere, so nothing was pushed."
            f" Get those steps with `orchestra fetch {run_id}`."
        )


def _shared(repository: Repository, base: str, tips: Iterable[str]) -> list[str]:
    """Return the base, or its nearest ancestors that the other side has.

    A shallow clone's oldest commits count, since they came from there.
    """
    shallow = repository.git_dir / "shallow"
    known = [*tips, *(shallow.read_text().split() if shallow.exists() else ())]
    revisions = lines(base, *(f"^{tip}" for tip in known))
    listed = repository.git(
        "rev-list", "--boundary", "--ignore-missing", "--stdin", stdin=revisions
    ).text.split()
    return [line[1:] for line in listed if line.startswith("-")] if listed else [base]
