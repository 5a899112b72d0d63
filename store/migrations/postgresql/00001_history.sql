-- +goose Up

-- The tables are SQLite's. Each "data" is text, as PostgreSQL's JSON cannot hold every string, so what queries need of it has columns.

CREATE TABLE operations (
    rowid       BIGINT GENERATED ALWAYS AS IDENTITY UNIQUE,
    id          TEXT PRIMARY KEY,
    app         TEXT NOT NULL,
    project     TEXT NOT NULL,
    kind        TEXT NOT NULL,
    phase       TEXT NOT NULL,
    actor       TEXT NOT NULL,
    started_at  BIGINT NOT NULL,
    data        TEXT NOT NULL,
    checksums   TEXT,
    recorded_at BIGINT NOT NULL DEFAULT 0,
    basis       INTEGER NOT NULL DEFAULT 0,
    terminated  BOOLEAN NOT NULL DEFAULT false,
    dry_run     BOOLEAN NOT NULL DEFAULT false,
    finished_at TEXT NOT NULL DEFAULT '',
    cause       TEXT NOT NULL DEFAULT 'Unknown',
    words       TEXT NOT NULL DEFAULT ''
);
CREATE INDEX operations_by_time ON operations (started_at, rowid);
CREATE INDEX operations_by_app ON operations (app, started_at);
CREATE INDEX operations_unfinished ON operations (app) WHERE phase IN ('Running', 'Terminating');

CREATE TABLE steps (
    operation TEXT NOT NULL REFERENCES operations (id) ON DELETE CASCADE,
    attempt   INTEGER NOT NULL,
    position  INTEGER NOT NULL,
    data      TEXT NOT NULL,
    PRIMARY KEY (operation, attempt, position)
);

CREATE TABLE changes (
    operation TEXT NOT NULL REFERENCES operations (id) ON DELETE CASCADE,
    at        BIGINT NOT NULL,
    data      TEXT NOT NULL,
    PRIMARY KEY (operation, at)
);

CREATE TABLE audit (
    id        BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    time      BIGINT NOT NULL,
    actor     TEXT NOT NULL,
    address   TEXT NOT NULL,
    action    TEXT NOT NULL,
    app       TEXT NOT NULL,
    detail    TEXT NOT NULL,
    error     TEXT NOT NULL,
    refused   BOOLEAN NOT NULL,
    operation TEXT NOT NULL,
    -- A hash of the row that this one is a copy of, so that copying again adds nothing.
    origin    TEXT UNIQUE
);
CREATE INDEX audit_by_time ON audit (time, id);

CREATE TABLE revoked_sessions (
    id         TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL
);
