package store

import (
	"cmp"
	"context"
	"database/sql"
	"strconv"
	"time"
)

// AuditEntry is one thing that a person or a token did, or tried to do.
type AuditEntry struct {
	// ID is given by the store, and grows with time.
	ID    int64     `json:"id"`
	Time  time.Time `json:"time"`
	Actor string    `json:"actor"`
	// Address is the IP address that the request came from.
	Address string `json:"address,omitempty"`
	// Action is a short name, such as "sync" or "sign-in".
	Action string `json:"action"`
	// App is the ID of the app that it was done to, if any.
	App    string `json:"app,omitempty"`
	Detail string `json:"detail,omitempty"`
	// Error is why it was refused or failed.
	Error string `json:"error,omitempty"`
	// Operation is the ID of the one that it began, if any, and Result is then that operation's. AddAudit keeps only a Result of Refused.
	Operation string `json:"operation,omitempty"`
	Result    Result `json:"result"`
}

// AuditFilter picks a page of the audit trail. An empty field matches all.
type AuditFilter struct {
	Actor, Action, App string
	Result             Result
	Search             Search
	// Before is the ID of the last entry of the page before.
	Before int64
	// Limit is the size of the page, 50 by default.
	Limit int
}

// AddAudit appends to the audit trail.
func (s *Store) AddAudit(ctx context.Context, e AuditEntry) error {
	return s.exec(ctx, `INSERT INTO audit (time, actor, address, action, app, detail, error, refused, operation) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`,
		e.Time.UnixMicro(), e.Actor, e.Address, e.Action, e.App, e.Detail, e.Error, e.Result == Refused, e.Operation)
}

// auditResult goes by the text of an entry from before refusals were marked, and operations named.
const auditResult = `CASE WHEN refused OR error LIKE '%permission denied%' THEN 'refused' WHEN error != '' THEN 'failed'
	WHEN operation != '' OR action IN ('sync', 'rollback') THEN coalesce((SELECT ` + operationResult + ` FROM operations o WHERE o.id = audit.operation), 'started')
	ELSE 'succeeded' END`

// Audit returns a page of the audit trail, newest first.
func (s *Store) Audit(ctx context.Context, f AuditFilter) ([]AuditEntry, error) {
	var where conditions
	where.add("actor = ?", f.Actor)
	where.add("action = ?", f.Action)
	where.add("app = ?", f.App)
	if f.Before != 0 {
		where.add("id < ?", strconv.FormatInt(f.Before, 10))
	}
	where.within("time", f.Search)
	where.add(auditResult+" = ?", string(f.Result))
	where.holds("app", f.Search.App)
	where.holds("actor", f.Search.Actor)
	where.holds("action", f.Search.Action)
	where.holds("concat_ws(' ', actor, address, action, app, detail, error)", f.Search.Words)
	query := `SELECT id, time, actor, address, action, app, detail, error, operation, ` + auditResult + ` FROM audit` + where.String() + ` ORDER BY id DESC`

	var entries []AuditEntry
	err := s.read(ctx, func(ctx context.Context, tx *sql.Tx) error {
		entries = nil
		return eachRow(ctx, tx, query, where.args, func(row *sql.Rows) (bool, error) {
			var e AuditEntry
			var micros int64
			err := row.Scan(&e.ID, &micros, &e.Actor, &e.Address, &e.Action, &e.App, &e.Detail, &e.Error, &e.Operation, &e.Result)
			e.Time = time.UnixMicro(micros).UTC()
			entries = append(entries, e)
			return len(entries) < cmp.Or(f.Limit, defaultLimit), err
		})
	})
	if err != nil {
		return nil, err
	}
	return entries, nil
}
