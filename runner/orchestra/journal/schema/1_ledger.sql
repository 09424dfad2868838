-- One row for each model call that costs something. Until it is settled, it holds the worst case.
CREATE TABLE ledger (
    id TEXT PRIMARY KEY,
    run TEXT NOT NULL,
    account TEXT,
    agent TEXT NOT NULL,
    model TEXT NOT NULL,
    caps TEXT NOT NULL,
    time REAL NOT NULL,
    usage TEXT NOT NULL,
    cost_usd REAL,
    -- The process that is still waiting for the reply; NULL once settled.
    holder INTEGER
);
CREATE INDEX ledger_by_run ON ledger (run);
CREATE INDEX ledger_by_account ON ledger (account, time) WHERE account IS NOT NULL;

-- The last minute's requests of each account that has a rate.
CREATE TABLE account_requests (
    account TEXT NOT NULL,
    time REAL NOT NULL
);
