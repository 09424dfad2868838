"""The RUN argument of commands, and its shell completion."""

import click


def run_ids(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    """Return the run names that start with what was typed. It reads only the local store, and never a fleet."""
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


run_argument = click.argument("name", metavar="[RUN]", default="last", shell_complete=run_ids)
required_run_argument = click.argument("name", metavar="RUN", shell_complete=run_ids)
