-- A history in the first format, with every table, field and fixed word. Every release must open it, so it never changes.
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
  "resource": {"kind": "ConfigMap", "namespace": "shop", "name": "old"},
  "sources": [
    {"repoURL": "https://git.example.com/shop.git", "path": "deploy", "targetRevision": "main", "ref": "values", "name": "settings"},
    {"repoURL": "https://charts.example.com", "chart": "db", "targetRevision": "2.*"}],
  "revisions": [{"id": "abc123", "message": "Raise the café''s limit", "author": "Ada", "time": "2025-12-31T23:00:00+01:00"}, {"id": "2.1.0"}],
  "phase": "Failed", "message": "a hook failed", "startedAt": "2026-01-01T00:00:00Z", "finishedAt": "2026-01-01T00:01:00.123456789Z", "terminated": true,
  "wait": {"ref": {"kind": "Pod", "name": "p"}, "uid": "u0", "reason": "Waiting", "since": "2026-01-01T00:00:01Z", "deadline": "2026-01-01T00:10:00Z",
    "next": "It fails.", "stalled": true, "cause": {"code": "ImagePull", "summary": "image db:2 not found"}},
  "cause": {"code": "ImagePull", "chain": [{"ref": {"group": "batch", "kind": "Job", "namespace": "shop", "name": "migrate"}, "app": "db"}],
    "summary": "image db:2 not found", "blocker": true, "shared": "registry",
    "evidence": [{"title": "Event Failed", "text": "not found"}],
    "remedies": [
      {"text": "Push the image."}, {"action": "logs", "text": "Read the log", "ref": {"kind": "Pod", "name": "p"}},
      {"action": "sync", "text": "Sync"}, {"action": "sync-anyway", "text": "Sync anyway"}, {"action": "recreate", "text": "Recreate"},
      {"action": "rollback", "text": "Roll back"}, {"action": "terminate", "text": "Terminate"}, {"action": "refresh", "text": "Refresh"},
      {"action": "resume", "text": "Resume"}, {"action": "confirm", "text": "Confirm"}, {"action": "delete-resource", "text": "Delete it"},
      {"action": "resume-delete", "text": "Go on"}, {"action": "keep-resources", "text": "Keep them"}, {"action": "force-delete", "text": "Force"}]},
  "attempts": [
    {"startedAt": "2026-01-01T00:00:00Z", "finishedAt": "2026-01-01T00:00:10Z", "message": "the cluster did not answer"},
    {"startedAt": "2026-01-01T00:00:20Z", "finishedAt": "2026-01-01T00:01:00Z", "message": "a hook failed"}]
}', NULL);
INSERT INTO steps VALUES
  ('op-1', 0, 0, '{"phase": "Sync", "wave": 0, "action": "create", "ref": {"kind": "ConfigMap", "name": "a"}, "state": "Pending"}'),
  ('op-1', 1, 0, '{
    "phase": "PreSync", "wave": -1, "action": "hook", "ref": {"group": "batch", "kind": "Job", "namespace": "shop", "name": "migrate"}, "version": "v1",
    "note": "runs first", "finalizers": ["example.com/keep"], "state": "Failed", "uid": "u1", "message": "exit code 1",
    "startedAt": "2026-01-01T00:00:21Z", "finishedAt": "2026-01-01T00:00:59Z", "cause": {"code": "HookFailed", "summary": "exit code 1"},
    "evidence": [{"title": "Log of container db", "ref": {"kind": "Pod", "name": "p"}, "text": "no such table", "log": true, "time": "2026-01-01T00:00:58Z"}]
  }'),
  ('op-1', 1, 1, '{"phase": "Sync", "wave": 0, "action": "unchanged", "ref": {"kind": "ConfigMap", "name": "a"}, "state": "Skipped"}'),
  ('op-1', 1, 2, '{"phase": "Sync", "wave": 0, "action": "replace", "ref": {"kind": "ConfigMap", "name": "b"}, "state": "Skipped"}'),
  ('op-1', 1, 3, '{"phase": "Sync", "wave": 1, "action": "recreate", "ref": {"kind": "ConfigMap", "name": "c"}, "state": "Skipped"}'),
  ('op-1', 1, 4, '{"phase": "Sync", "wave": 1, "action": "prune", "ref": {"kind": "ConfigMap", "name": "d"}, "state": "Skipped"}'),
  ('op-1', 1, 5, '{"phase": "PostSync", "wave": 0, "action": "hook", "ref": {"kind": "Pod", "name": "test"}, "state": "Skipped"}'),
  ('op-1', 1, 6, '{"phase": "SyncFail", "wave": 0, "action": "hook", "ref": {"kind": "Pod", "name": "alarm"}, "state": "Succeeded"}');

INSERT INTO operations VALUES ('op-2', 'shop', 'default', 'self-heal', 'Running', '', 1767225720000000, '{
  "id": "op-2", "app": "shop", "project": "default", "kind": "self-heal", "phase": "Running", "startedAt": "2026-01-01T00:02:00Z",
  "attempts": [{"startedAt": "2026-01-01T00:02:00Z"}]
}', '[[8202992816678082271]]');
INSERT INTO steps VALUES ('op-2', 0, 0, '{"phase":"Sync","wave":0,"action":"update","ref":{"kind":"ConfigMap","namespace":"shop","name":"a"},"state":"Running"}');

INSERT INTO operations VALUES ('op-3', 'team_bank', 'vault', 'delete', 'Terminating', '', 1767225780000000, '{
  "id": "op-3", "app": "team_bank", "project": "vault", "kind": "delete", "phase": "Terminating", "startedAt": "2026-01-01T00:03:00Z",
  "attempts": [{"startedAt": "2026-01-01T00:03:00Z"}]
}', NULL);
INSERT INTO steps VALUES
  ('op-3', 0, 0, '{"phase": "PreDelete", "wave": 0, "action": "hook", "ref": {"kind": "Pod", "name": "drain"}, "state": "Succeeded"}'),
  ('op-3', 0, 1, '{"phase": "Delete", "wave": 0, "action": "delete", "ref": {"kind": "Secret", "name": "a"}, "state": "Waiting"}'),
  ('op-3', 0, 2, '{"phase": "Delete", "wave": 0, "action": "keep", "ref": {"kind": "Namespace", "name": "bank"}, "state": "Succeeded"}'),
  ('op-3', 0, 3, '{"phase": "PostDelete", "wave": 0, "action": "hook", "ref": {"kind": "Pod", "name": "tidy"}, "state": "Pending"}');

INSERT INTO operations VALUES
  ('op-4', 'blog', 'default', 'rollback', 'Error', '', 1767225840000000,
    '{"id": "op-4", "app": "blog", "project": "default", "kind": "rollback", "phase": "Error", "startedAt": "2026-01-01T00:04:00Z"}', NULL),
  ('op-5', 'blog', 'default', 'force-delete', 'Succeeded', '', 1767225900000000,
    '{"id": "op-5", "app": "blog", "project": "default", "kind": "force-delete", "phase": "Succeeded", "startedAt": "2026-01-01T00:05:00Z"}', NULL);

INSERT INTO audit VALUES (1, 1767225600000000, 'ada', '192.0.2.1', 'sync', 'shop', 'prune', 'permission denied');

-- The ID is the SHA-256 of a token up to its last dot, and with it.
INSERT INTO revoked_sessions VALUES ('15b37e0fda8c807210eb24877b9824eeccba638e0d4ca013b1d9c842d583c609', 4102444800000000);
