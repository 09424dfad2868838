"""Updates stored runs when their repository's folder is renamed or moved."""

from contextlib import suppress
from pathlib import Path

from orchestra.core.errors import OrchestraError
from orchestra.core.home import OrchestraHome
from orchestra.journal.store import Store
from orchestra.repo.find_repo import repository_at


def follow_move(folder: str | Path | None, home: OrchestraHome) -> str | None:
    """Return the root of the folder's repository, after updating its runs that name an old location.

    Each run leaves a ref in its repository. A copy or a linked worktree has that ref too, so a run moves only
    when its recorded folder no longer has it. This function blocks.
    """
    if (root := repository_at(folder)) is None:
        return None
    with Store(home) as store, suppress(OrchestraError):
        if not store.has_runs_outside(root):
            return root
        for old, run_ids in store.recorded_roots(_runs_in(root), other_than=root).items():
            for run_id in run_ids - _runs_in(old):
                store.move(run_id, root)
    return root


def _runs_in(root: str) -> set[str]:
    # Imported late: `orchestra list` gets here only when the store has runs of other repositories.
    from orchestra.repo.git import Git
    from orchestra.repo.pins import pinned_runs

    return pinned_runs(Git(Path(root))) if repository_at(root) == root else set()
