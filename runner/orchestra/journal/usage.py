"""Adds up the steps, tokens and cost of all runs, in SQL."""

from dataclasses import dataclass

from orchestra.journal.store import NOT_A_TRIAL, Store

# A step's bill is in its reply. A charge, for a call that gave none, is a bill by itself.
_QUERY = """
WITH chosen AS MATERIALIZED (
    SELECT id, coalesce((SELECT max(seq) FROM events WHERE run_id = id AND kind = 'forked'), 0) AS inherited
    FROM runs
    WHERE updated >= :since AND (:repository IS NULL OR repository IN (:repository, :repository || '/.git'))
), bills AS (
    SELECT run_id, date(time, 'unixepoch', 'localtime') AS day, kind, path, data,
           CASE kind WHEN 'model' THEN '$.reply' ELSE '$' END AS at
    FROM chosen CROSS JOIN events ON run_id = id
    WHERE seq > inherited AND time >= :since AND kind IN ('model', 'charge')
)
SELECT run_id, day, path, json_extract(data, '$.agent') AS agent, json_extract(data, at || '.model') AS model,
       sum(kind = 'model') AS steps,
       total(json_extract(data, at || '.usage.input')) + total(json_extract(data, at || '.usage.output')) AS tokens,
       total(json_extract(data, at || '.cost_usd')) AS cost_usd,
       sum(json_extract(data, at || '.cost_usd') IS NULL) AS unpriced
FROM bills GROUP BY run_id, day, path, agent, model
"""


@dataclass(frozen=True)
class Use:
    """What one agent used of one model, in one run on one day."""

    run_id: str
    day: str
    """In local time, as YYYY-MM-DD."""
    agent: str
    model: str
    steps: int
    tokens: int
    cost_usd: float
    unpriced: int
    """The number of calls that `cost_usd` leaves out, since their price is unknown."""


def uses_since(store: Store, since: float, repository: str | None = None) -> list[Use]:
    """Return the usage since a time. The steps that a fork copied count only for the run that paid for them."""
    return [
        Use(
            row["run_id"],
            row["day"],
            row["agent"] or row["path"].rpartition("/")[2].rpartition("#")[0],
            row["model"],
            row["steps"],
            int(row["tokens"]),
            row["cost_usd"],
            row["unpriced"],
        )
        for row in store.database.execute(_QUERY, {"since": since, "repository": repository})
    ]


def repositories(store: Store) -> list[str]:
    """Return the repositories that have runs, most recently used first."""
    query = f"SELECT repository FROM runs WHERE {NOT_A_TRIAL} GROUP BY repository ORDER BY max(created) DESC"
    return [row[0] for row in store.database.execute(query)]
