"""What the shell offers for a run's name."""

import click


def run_ids(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    from orchestra.core.errors import OrchestraError
    from orchestra.core.home import orchestra_home
    from orchestra.journal.store import Store
    from orchestra.repo.find_repo import repository_at

    try:
        with Store(orchestra_home()) as store:
            ids = [run.id for run in store.runs(repository=repository_at("."), limit=200)]
    except OrchestraError:
        return []
    return [name for name in ("last", *ids) if name.startswith(typed)]
