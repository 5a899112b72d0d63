-- The history of those apps.
BEGIN TRANSACTION;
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
INSERT INTO "audit" VALUES(1,1798715212565575,'admin','127.0.0.1','sign-in','','','');
INSERT INTO "audit" VALUES(2,1798715212580684,'admin','127.0.0.1','rollback','format1-held','to history entry 0','');
CREATE TABLE goose_db_version (
		id INTEGER PRIMARY KEY AUTOINCREMENT,
		version_id INTEGER NOT NULL,
		is_applied INTEGER NOT NULL,
		tstamp TIMESTAMP DEFAULT (datetime('now'))
	);
INSERT INTO "goose_db_version" VALUES(1,0,1,'2026-12-31 11:06:49');
INSERT INTO "goose_db_version" VALUES(2,1,1,'2026-12-31 11:06:49');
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
INSERT INTO "operations" VALUES('zewboi2n3kogorrxsk4w','format1-held','default','sync','Succeeded','',1798715212339991,'{"id":"zewboi2n3kogorrxsk4w","app":"format1-held","project":"default","kind":"sync","automated":true,"sources":[{"repoURL":"__GIT__/format1-held.git","path":".","targetRevision":"main"}],"revisions":[{"id":"__GOOD__","message":"Update manifests","author":"Sandbox","time":"2026-12-31T11:06:52Z"}],"phase":"Succeeded","message":"Synced: 1 created.","startedAt":"2026-12-31T11:06:52.339991172Z","finishedAt":"2026-12-31T11:06:52.364899814Z","attempts":[{"startedAt":"2026-12-31T11:06:52.339991172Z","finishedAt":"2026-12-31T11:06:52.364899504Z","message":"Synced: 1 created."}]}',NULL);
INSERT INTO "operations" VALUES('ftwuiydvno6xfahagijf','format1-held','default','sync','Succeeded','',1798715212474864,'{"id":"ftwuiydvno6xfahagijf","app":"format1-held","project":"default","kind":"sync","automated":true,"sources":[{"repoURL":"__GIT__/format1-held.git","path":".","targetRevision":"main"}],"revisions":[{"id":"__BAD__","message":"Update manifests","author":"Sandbox","time":"2026-12-31T11:06:52Z"}],"phase":"Succeeded","message":"Synced: 1 updated.","startedAt":"2026-12-31T11:06:52.474864903Z","finishedAt":"2026-12-31T11:06:52.487530648Z","attempts":[{"startedAt":"2026-12-31T11:06:52.474864903Z","finishedAt":"2026-12-31T11:06:52.487530468Z","message":"Synced: 1 updated."}]}',NULL);
INSERT INTO "operations" VALUES('fkloczpl5mjay7rm3mjm','format1-held','default','rollback','Succeeded','admin',1798715212576438,'{"id":"fkloczpl5mjay7rm3mjm","app":"format1-held","project":"default","kind":"rollback","actor":"admin","sources":[{"repoURL":"__GIT__/format1-held.git","path":".","targetRevision":"main"}],"revisions":[{"id":"__GOOD__","message":"Update manifests","author":"Sandbox","time":"2026-12-31T11:06:52Z"}],"phase":"Succeeded","message":"Synced: 1 updated.","startedAt":"2026-12-31T11:06:52.57643864Z","finishedAt":"2026-12-31T11:06:52.605104838Z","attempts":[{"startedAt":"2026-12-31T11:06:52.57643864Z","finishedAt":"2026-12-31T11:06:52.605104658Z","message":"Synced: 1 updated."}]}',NULL);
INSERT INTO "operations" VALUES('bxg4eumbomoffs3scqjw','format1-hook','default','sync','Running','',1798715212693214,'{"id":"bxg4eumbomoffs3scqjw","app":"format1-hook","project":"default","kind":"sync","automated":true,"sources":[{"repoURL":"__GIT__/format1-hook.git","path":".","targetRevision":"main"}],"revisions":[{"id":"__HOOK__","message":"Update manifests","author":"Sandbox","time":"2026-12-31T11:06:52Z"}],"phase":"Running","message":"Waiting for the PreSync hook Job migrate to finish: Job migrate \u003e Pod migrate-wn6tg \u003e container main is still running. At 2026-12-31T12:06:52Z: The operation fails.","startedAt":"2026-12-31T11:06:52.693214947Z","wait":{"ref":{"group":"batch","kind":"Job","namespace":"format1-hook","name":"migrate"},"uid":"__JOB_UID__","reason":"Waiting for the PreSync hook Job migrate to finish","since":"2026-12-31T11:06:52.73084739Z","deadline":"__DEADLINE__","next":"The operation fails.","cause":{"code":"Running","chain":[{"ref":{"group":"batch","kind":"Job","namespace":"format1-hook","name":"migrate"}},{"ref":{"kind":"Pod","namespace":"format1-hook","name":"migrate-wn6tg"}}],"summary":"container main is still running","evidence":[{"title":"Log of container main","ref":{"kind":"Pod","namespace":"format1-hook","name":"migrate-wn6tg"},"text":"starting migrate:1-hang","log":true}],"remedies":[{"action":"logs","text":"Show the log","ref":{"kind":"Pod","namespace":"format1-hook","name":"migrate-wn6tg"}}]}},"attempts":[{"startedAt":"2026-12-31T11:06:52.693214947Z"}]}','[[7372463968208778449,1519147763874102743]]');
CREATE TABLE revoked_sessions (
    id         TEXT PRIMARY KEY,
    expires_at INTEGER NOT NULL
) STRICT;
CREATE TABLE steps (
    operation TEXT NOT NULL REFERENCES operations (id) ON DELETE CASCADE,
    attempt   INTEGER NOT NULL,
    position  INTEGER NOT NULL,
    -- The step, with its cause and evidence.
    data      TEXT NOT NULL,
    PRIMARY KEY (operation, attempt, position)
) STRICT, WITHOUT ROWID;
INSERT INTO "steps" VALUES('bxg4eumbomoffs3scqjw',0,0,'{"phase":"PreSync","wave":0,"action":"hook","ref":{"group":"batch","kind":"Job","namespace":"format1-hook","name":"migrate"},"version":"v1","state":"Waiting","uid":"__JOB_UID__","message":"created","startedAt":"2026-12-31T11:06:52.713101166Z","cause":{"code":"Running","chain":[{"ref":{"group":"batch","kind":"Job","namespace":"format1-hook","name":"migrate"}},{"ref":{"kind":"Pod","namespace":"format1-hook","name":"migrate-wn6tg"}}],"summary":"container main is still running","evidence":[{"title":"Log of container main","ref":{"kind":"Pod","namespace":"format1-hook","name":"migrate-wn6tg"},"text":"starting migrate:1-hang","log":true}],"remedies":[{"action":"logs","text":"Show the log","ref":{"kind":"Pod","namespace":"format1-hook","name":"migrate-wn6tg"}}]}}');
INSERT INTO "steps" VALUES('bxg4eumbomoffs3scqjw',0,1,'{"phase":"Sync","wave":0,"action":"create","ref":{"kind":"ConfigMap","namespace":"format1-hook","name":"a"},"version":"v1","state":"Pending"}');
INSERT INTO "steps" VALUES('fkloczpl5mjay7rm3mjm',0,0,'{"phase":"Sync","wave":0,"action":"update","ref":{"kind":"ConfigMap","namespace":"format1-held","name":"a"},"version":"v1","state":"Succeeded","uid":"cd4940dc-1518-4457-903f-d5c0e8832de0","message":"configured","startedAt":"2026-12-31T11:06:52.599434464Z","finishedAt":"2026-12-31T11:06:52.605076256Z"}');
INSERT INTO "steps" VALUES('ftwuiydvno6xfahagijf',0,0,'{"phase":"Sync","wave":0,"action":"update","ref":{"kind":"ConfigMap","namespace":"format1-held","name":"a"},"version":"v1","state":"Succeeded","uid":"cd4940dc-1518-4457-903f-d5c0e8832de0","message":"configured","startedAt":"2026-12-31T11:06:52.482714832Z","finishedAt":"2026-12-31T11:06:52.487501865Z"}');
INSERT INTO "steps" VALUES('zewboi2n3kogorrxsk4w',0,0,'{"phase":"Sync","wave":0,"action":"create","ref":{"kind":"ConfigMap","namespace":"format1-held","name":"a"},"version":"v1","state":"Succeeded","uid":"cd4940dc-1518-4457-903f-d5c0e8832de0","message":"created","startedAt":"2026-12-31T11:06:52.35720812Z","finishedAt":"2026-12-31T11:06:52.364859735Z"}');
CREATE INDEX operations_by_time ON operations (started_at);
CREATE INDEX operations_by_app ON operations (app, started_at);
CREATE INDEX audit_by_time ON audit (time);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('goose_db_version',2);
INSERT INTO "sqlite_sequence" VALUES('audit',2);
COMMIT;
