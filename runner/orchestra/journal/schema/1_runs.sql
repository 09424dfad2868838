CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    repository TEXT NOT NULL,
    goal TEXT NOT NULL,
    status TEXT NOT NULL,
    created REAL NOT NULL,
    updated REAL NOT NULL,
    epoch INTEGER NOT NULL DEFAULT 0,
    steps INTEGER NOT NULL DEFAULT 0,
    cost_usd REAL DEFAULT 0,
    branch TEXT,
    -- How many of its first events came from a record, and so from another machine.
    imported INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX runs_by_time ON runs (created);
CREATE INDEX runs_by_repository ON runs (repository, created);
CREATE INDEX runs_by_status ON runs (status, created);

CREATE TABLE events (
    run_id TEXT NOT NULL,
    seq INTEGER NOT NULL,
    time REAL NOT NULL,
    elapsed REAL NOT NULL,
    kind TEXT NOT NULL,
    data TEXT NOT NULL,
    path TEXT NOT NULL,
    key TEXT,
    digest TEXT,
    workspace TEXT,
    checkpoint TEXT,
    PRIMARY KEY (run_id, seq)
);

CREATE TABLE inbox (
    id TEXT PRIMARY KEY,
    run_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    text TEXT NOT NULL
);
CREATE INDEX inbox_by_run ON inbox (run_id);

-- Detached runs, at work or waiting for their turn, in the order in which they came.
CREATE TABLE queue (
    place INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id TEXT NOT NULL UNIQUE
);
