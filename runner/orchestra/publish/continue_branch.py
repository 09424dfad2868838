"""Starting a run from an existing branch or pull request instead of from its base."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestra.core.errors import UsageError
from orchestra.core.home import OrchestraHome
from orchestra.core.spec import Start
from orchestra.core.text import clip, encodable
from orchestra.forges.forge import PullRequest
from orchestra.journal.store import new_id
from orchestra.publish.destination import Destination
from orchestra.repo.checkpoints import CheckpointRepo
from orchestra.repo.repository import Repository

DIFF_LIMIT = 60_000
# This ref keeps the latest merge until its run has copied it.
_MERGE_REF = "refs/orchestra/merge"


@dataclass(frozen=True)
class BranchRange:
    """The commits of a branch, from its merge base to its head."""

    base: str
    head: str
    target: str
    """The tip of what it is to be merged into, which `base` is an ancestor of."""

    @property
    def start(self) -> Start:
        return Start(self.head, (self.head,))


def change_between(repository: Repository, target: str, head: str) -> BranchRange:
    """Return the commits that `head` has and `target` lacks."""
    base = repository.git("merge-base", "--", target, head, ok=(0, 1)).text
    if not base:
        raise UsageError(
            f"{target[:12]} and {head[:12]} have no commit in common."
            " In a shallow clone, run `git fetch --unshallow` first."
        )
    return BranchRange(base, head, target)


def change_of(pull: PullRequest, destination: Destination) -> BranchRange:
    """Fetch a pull request and its base branch, and return its commits."""
    return change_between(destination.repository, destination.tip(pull.base), destination.head_of(pull))


def diff_of(repository: Repository, change: BranchRange) -> str:
    """Return the change as text for a model. The list of files is kept even if the middle of the diff is cut."""
    options = ("diff-tree", "-r", "-M", "--no-ext-diff", "--no-textconv")
    files = repository.git(*options, "--name-status", change.base, change.head).text
    patch = repository.git(*options, "--patch", change.base, change.head).text
    return encodable(f"The files:\n{clip(files, 10_000)}\n\nThe diff:\n{clip(patch, DIFF_LIMIT)}")


def merged(
    repository: Repository,
    home: OrchestraHome,
    commits: Sequence[str],
    base: str | None = None,
    merged_parent: str | None = None,
) -> Start:
    """Merge the commits, and then `base`, into a run's start, with markers where they conflict.

    If one of them already holds the others, it is the result's only parent. `merged_parent` is a commit whose
    work `base` holds, perhaps squashed, which then causes no conflict.
    """
    commits = [*commits, base] if base else commits
    independent = repository.git("merge-base", "--independent", *commits).text.split()
    parents = tuple(dict.fromkeys(commit for commit in commits if commit in independent))
    if len(parents) == 1:
        return Start(parents[0], parents)
    scratch, commit, conflicts = new_id(), parents[0], set[str]()
    try:
        checkpoints = CheckpointRepo(repository, home, scratch, commit)
        for parent in parents[1:]:
            theirs = parent
            if merged_parent and parent == base:
                # The same files with the parent among their ancestors, which makes it the merge base.
                ancestors = ("-p", parent, "-p", merged_parent)
                theirs = checkpoints.git(
                    "commit-tree", *ancestors, "-m", "Merge", checkpoints.tree(parent)
                ).text
            merge = checkpoints.merge(commit, theirs)
            commit = merge.commit
            conflicts.update(merge.conflicts)
        checkpoints.copy_out(commit, _MERGE_REF)
    finally:
        CheckpointRepo.remove(repository, home, scratch)
    return Start(commit, parents, tuple(sorted(conflicts)))


def merge_task(start: Start) -> str:
    """Return what the team is told to do about a merge."""
    if not start.conflicts:
        return (
            "Newer commits have been merged into the files, with no conflict. Mend whatever the merge broke."
        )
    paths = clip("\n".join(f"- {path}" for path in start.conflicts), 10_000)
    return (
        "Newer commits have been merged into the files. Resolve the conflicts, keeping what both sides meant,"
        f" and leave no conflict marker. They are in:\n{paths}"
    )
