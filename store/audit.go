package store

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"time"
)

// AuditEntry is one thing that a person or a token did, or tried to do.
type AuditEntry struct {
	// ID is given by the store.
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
	return s.keep(ctx, func(ctx context.Context, tx *sql.Tx, d *dialect) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO audit (`+auditColumns+`) VALUES (`+placeholders(9)+`)`, e.values(d)...)
		return err
	})
}

const auditColumns = `time, actor, address, action, app, detail, error, refused, operation`

func (e *AuditEntry) values(d *dialect) []any {
	return []any{
		e.Time.UnixMicro(), d.text(e.Actor), d.text(e.Address), d.text(e.Action), d.text(e.App), d.text(e.Detail), d.text(e.Error), e.Result == Refused, e.Operation,
	}
}

// auditResult goes by the text of an entry from before refusals were marked, and operations named.
func (d *dialect) auditResult() string {
	return `CASE WHEN refused OR error LIKE '%permission denied%' THEN 'refused' WHEN error != '' THEN 'failed'
	WHEN operation != '' OR action IN ('sync', 'rollback') THEN coalesce((SELECT ` + d.result() + ` FROM operations o WHERE o.id = audit.operation), 'started')
	ELSE 'succeeded' END`
}

// Audit returns a page of the audit trail, newest first.
func (s *Store) Audit(ctx context.Context, f AuditFilter) ([]AuditEntry, error) {
	where, auditResult := conditions{dialect: s.history.dialect}, s.history.auditResult()
	where.add("actor = ?", f.Actor)
	where.add("action = ?", f.Action)
	where.add("app = ?", f.App)
	if f.Before != 0 {
		where.always("(time, id) < (SELECT time, id FROM audit WHERE id = ?)", f.Before)
	}
	where.within("time", f.Search)
	where.add(auditResult+" = ?", string(f.Result))
	where.hasWords("app", f.Search.App)
	where.hasWords("actor", f.Search.Actor)
	where.hasWords("action", f.Search.Action)
	where.hasWords("concat_ws(' ', actor, address, action, app, detail, error)", f.Search.Words)
	query := `SELECT id, time, actor, address, action, app, detail, error, operation, ` + auditResult + ` FROM audit` + where.String() +
		fmt.Sprint(` ORDER BY time DESC, id DESC LIMIT `, cmp.Or(f.Limit, defaultLimit))

	var entries []AuditEntry
	err := s.read(ctx, func(ctx context.Context, tx *sql.Tx) error {
		entries = nil
		return eachRow(ctx, tx, query, where.args, func(row *sql.Rows) (bool, error) {
			var e AuditEntry
			var micros int64
			err := row.Scan(&e.ID, &micros, &e.Actor, &e.Address, &e.Action, &e.App, &e.Detail, &e.Error, &e.Operation, &e.Result)
			e.Time = time.UnixMicro(micros).UTC()
			entries = append(entries, e)
			return true, err
		})
	})
	if err != nil {
		return nil, err
	}
	return entries, nil
}
