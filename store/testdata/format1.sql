-- A history in the first format, with one entry of each sort. Every release must open it, so it never changes.
CREATE TABLE goose_db_version (
    id INTEGER PRIMARY KEY AUTOINCREMENT, version_id INTEGER NOT NULL, is_applied INTEGER NOT NULL, tstamp TIMESTAMP DEFAULT (datetime('now'))
);
INSERT INTO goose_db_version (version_id, is_applied) VALUES (0, 1), (1, 1);

CREATE TABLE operations (
    id         TEXT PRIMARY KEY,
    app        TEXT NOT NULL,
    project    TEXT NOT NULL,
    kind       TEXT NOT NULL,
    phase      TEXT NOT NULL,
    actor      TEXT NOT NULL,
    started_at INTEGER NOT NULL,
    data       TEXT NOT NULL,
    checksums  TEXT
) STRICT;
CREATE INDEX operations_by_time ON operations (started_at);
CREATE INDEX operations_by_app ON operations (app, started_at);

CREATE TABLE steps (
    operation TEXT NOT NULL REFERENCES operations (id) ON DELETE CASCADE,
    attempt   INTEGER NOT NULL,
    position  INTEGER NOT NULL,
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

INSERT INTO operations VALUES ('op-1', 'shop', 'default', 'sync', 'Failed', 'ada', 1767225600000000, '{
  "id": "op-1", "app": "shop", "project": "default", "kind": "sync", "actor": "ada", "automated": true, "dryRun": true, "observed": true,
  "sources": [{"repoURL": "https://git.example.com/shop.git", "path": "deploy"}],
  "revisions": [{"id": "abc123", "message": "Raise the limit", "author": "Ada", "time": "2025-12-31T23:00:00Z"}],
  "phase": "Failed", "message": "a hook failed", "startedAt": "2026-01-01T00:00:00Z", "finishedAt": "2026-01-01T00:01:00Z", "terminated": true,
  "wait": {"ref": {"kind": "Pod", "name": "p"}, "uid": "u0", "reason": "Waiting", "since": "2026-01-01T00:00:01Z", "deadline": "2026-01-01T00:10:00Z", "next": "It fails.", "stalled": true},
  "cause": {"code": "ImagePull", "chain": [{"ref": {"group": "batch", "kind": "Job", "namespace": "shop", "name": "migrate"}, "app": "db"}],
    "summary": "image db:2 not found", "blocker": true, "shared": "registry",
    "remedies": [{"action": "logs", "text": "Read the log", "ref": {"kind": "Pod", "name": "p"}}]},
  "attempts": [{"startedAt": "2026-01-01T00:00:00Z", "finishedAt": "2026-01-01T00:01:00Z", "message": "a hook failed"}]
}', NULL);
INSERT INTO steps VALUES ('op-1', 0, 0, '{
  "phase": "PreSync", "wave": -1, "action": "hook", "ref": {"group": "batch", "kind": "Job", "namespace": "shop", "name": "migrate"}, "version": "v1",
  "note": "runs first", "finalizers": ["example.com/keep"], "state": "Failed", "uid": "u1", "message": "exit code 1",
  "startedAt": "2026-01-01T00:00:01Z", "finishedAt": "2026-01-01T00:00:59Z", "cause": {"code": "HookFailed", "summary": "exit code 1"},
  "evidence": [{"title": "Log of container db", "ref": {"kind": "Pod", "name": "p"}, "text": "no such table", "log": true, "time": "2026-01-01T00:00:58Z"}]
}');
INSERT INTO audit VALUES (1, 1767225600000000, 'ada', '192.0.2.1', 'sync', 'shop', 'prune', 'permission denied');
INSERT INTO revoked_sessions VALUES ('session-1', 4102444800000000);
