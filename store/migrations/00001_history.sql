-- +goose Up

-- Times are microseconds since 1970. Each "data" is the JSON of the value that the row stands for.

CREATE TABLE operations (
    id         TEXT PRIMARY KEY,
    app        TEXT NOT NULL,
    project    TEXT NOT NULL,
    kind       TEXT NOT NULL,
    phase      TEXT NOT NULL,
    actor      TEXT NOT NULL,
    started_at INTEGER NOT NULL,
    -- The operation and its attempts, without their steps.
    data       TEXT NOT NULL,
    -- While it runs, a checksum of each stored step, so that a save can pass over those that did not change.
    checksums  TEXT
) STRICT;
CREATE INDEX operations_by_time ON operations (started_at);
CREATE INDEX operations_by_app ON operations (app, started_at);

CREATE TABLE steps (
    operation TEXT NOT NULL REFERENCES operations (id) ON DELETE CASCADE,
    attempt   INTEGER NOT NULL,
    position  INTEGER NOT NULL,
    -- The step, with its cause and evidence.
    data      TEXT NOT NULL,
    PRIMARY KEY (operation, attempt, position)
) STRICT, WITHOUT ROWID;

CREATE TABLE audit (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    time    INTEGER NOT NULL,
    actor   TEXT NOT NULL,
    address TEXT NOT NULL,
    action  TEXT NOT NULL,
    app     TEXT NOT NULL,
    detail  TEXT NOT NULL,
    error   TEXT NOT NULL
) STRICT;
CREATE INDEX audit_by_time ON audit (time);

CREATE TABLE revoked_sessions (
    id         TEXT PRIMARY KEY,
    expires_at INTEGER NOT NULL
) STRICT;
