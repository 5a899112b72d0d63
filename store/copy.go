package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"headway/syncer/model"
)

const (
	// spoolName is the directory of the file that takes writes while the server is down.
	spoolName = "unsent"
	// movedName marks a data directory whose history is in PostgreSQL.
	movedName = "moved-to-postgresql"
	copyBatch = 50
)

// Moved counts what has been copied.
type Moved struct{ Operations, AuditEntries, Sessions int }

// Move copies the history in dir into PostgreSQL, and leaves the file as it is. Another process may be using either. Moving again adds only what is new.
func Move(ctx context.Context, dir, databaseURL string) (moved Moved, err error) {
	to, err := openServer(databaseURL, &revocations{})
	if err != nil {
		return moved, err
	}
	defer func() { _ = to.close() }()
	if to.probe(ctx) != nil {
		return moved, errors.New(to.status().Error)
	}
	scratch, err := os.MkdirTemp(dir, "scratch-")
	if err != nil {
		return moved, fmt.Errorf("use the data directory: %w", err)
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	copied, err := os.OpenFile(filepath.Join(scratch, fileName), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return moved, err
	}
	if err := errors.Join(Backup(ctx, dir, copied), copied.Close()); err != nil {
		return moved, err
	}
	from, err := openFile(ctx, scratch, &revocations{})
	if err != nil {
		return moved, err
	}
	defer func() { _ = from.close() }()
	t := &transfer{from: newTarget(from, sqliteDialect), to: newTarget(to, postgresDialect)}
	if err := t.run(ctx); err != nil {
		return t.Moved, err
	}
	return t.Moved, os.WriteFile(filepath.Join(dir, movedName), nil, 0o600)
}

func awaitsMove(dir string) bool {
	_, errHistory := os.Stat(filepath.Join(dir, fileName))
	_, errMoved := os.Stat(filepath.Join(dir, movedName))
	return errHistory == nil && errMoved != nil
}

// catchUp sends the server what it has missed. A failure shows in its status.
func (s *Store) catchUp(ctx context.Context) {
	if s.spool == nil {
		return
	}
	if s.spooled.Swap(false) && (&transfer{from: s.spool, to: s.history}).run(ctx) != nil {
		s.spooled.Store(true)
	} else if s.history.status().Error != "" {
		_ = s.history.exec(ctx, `DELETE FROM revoked_sessions WHERE expires_at < 0`) // It finds out whether a write would work again.
	}
}

// transfer empties a file into a server. Each row is removed only once the server has it.
type transfer struct {
	from, to *target
	Moved
}

func (t *transfer) run(ctx context.Context) error {
	for _, step := range []func(context.Context) (int, error){t.operations, t.audit, t.sessions} {
		for more := true; more; {
			moved, err := step(ctx)
			if more = moved > 0; err != nil {
				return err
			}
		}
	}
	return nil
}

// move reads some rows, saves each, and removes each. It returns how many there were.
func move[T any](ctx context.Context, t *transfer, count *int, read func(context.Context, *sql.Tx) ([]T, error), save, remove func(context.Context, *sql.Tx, T) error) (int, error) {
	var rows []T
	err := t.from.read(ctx, func(ctx context.Context, tx *sql.Tx) (err error) {
		rows, err = read(ctx, tx)
		return err
	})
	if err != nil || len(rows) == 0 {
		return 0, err
	}
	each := func(do func(context.Context, *sql.Tx, T) error) write {
		return func(ctx context.Context, tx *sql.Tx, _ *dialect) (err error) {
			for i := 0; i < len(rows) && err == nil; i++ {
				err = do(ctx, tx, rows[i])
			}
			return err
		}
	}
	if err := t.to.write(ctx, each(save)); err != nil {
		return 0, err
	}
	*count += len(rows)
	return len(rows), t.from.write(ctx, each(remove))
}

func (t *transfer) operations(ctx context.Context) (int, error) {
	read := func(ctx context.Context, tx *sql.Tx) (ops []*model.Operation, err error) {
		err = eachRow(ctx, tx, `SELECT id, recorded_at, basis FROM operations ORDER BY rowid LIMIT $1`, []any{copyBatch}, func(row *sql.Rows) (bool, error) {
			var id string
			var micros int64
			var basis model.Basis
			if err := row.Scan(&id, &micros, &basis); err != nil {
				return false, err
			}
			op, err := loadOperation(ctx, tx, id)
			if err != nil {
				return false, err
			}
			op.ID, op.RecordedAt, op.Basis, ops = id, time.UnixMicro(micros), basis, append(ops, op)
			op.Changes, err = loadChanges(ctx, tx, id)
			return true, err
		})
		return ops, err
	}
	save := func(ctx context.Context, tx *sql.Tx, op *model.Operation) error {
		rows, err := encode(op)
		if err != nil {
			return err
		}
		return rows.save(ctx, tx, t.to.dialect)
	}
	return move(ctx, t, &t.Operations, read, save, func(ctx context.Context, tx *sql.Tx, op *model.Operation) error {
		// A later state stays for the next round.
		_, err := tx.ExecContext(ctx, `DELETE FROM operations WHERE id = $1 AND recorded_at = $2`, op.ID, recordedAt(op))
		return err
	})
}

func (t *transfer) audit(ctx context.Context) (int, error) {
	read := func(ctx context.Context, tx *sql.Tx) (entries []AuditEntry, err error) {
		err = eachRow(ctx, tx, `SELECT id, `+auditColumns+` FROM audit ORDER BY id LIMIT $1`, []any{copyBatch}, func(row *sql.Rows) (bool, error) {
			var e AuditEntry
			var micros int64
			var refused bool
			err := row.Scan(&e.ID, &micros, &e.Actor, &e.Address, &e.Action, &e.App, &e.Detail, &e.Error, &refused, &e.Operation)
			if e.Time = time.UnixMicro(micros); refused {
				e.Result = Refused
			}
			entries = append(entries, e)
			return true, err
		})
		return entries, err
	}
	save := func(ctx context.Context, tx *sql.Tx, e AuditEntry) error {
		values := e.values(t.to.dialect)
		origin := fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%d %#v", e.ID, values)))
		return insertAll(ctx, tx, `audit (`+auditColumns+`, origin)`, [][]any{append(values, origin)}, `DO NOTHING`)
	}
	return move(ctx, t, &t.AuditEntries, read, save, func(ctx context.Context, tx *sql.Tx, e AuditEntry) error {
		_, err := tx.ExecContext(ctx, `DELETE FROM audit WHERE id = $1`, e.ID)
		return err
	})
}

func (t *transfer) sessions(ctx context.Context) (int, error) {
	var stored *revocations
	read := func(ctx context.Context, tx *sql.Tx) ([]string, error) {
		stored = &revocations{}
		err := stored.load(ctx, tx)
		return slices.Collect(maps.Keys(stored.ends)), err
	}
	save := func(ctx context.Context, tx *sql.Tx, session string) error {
		_, err := saveRevoked(ctx, tx, session, stored.ends[session])
		return err
	}
	return move(ctx, t, &t.Sessions, read, save, func(ctx context.Context, tx *sql.Tx, session string) error {
		_, err := tx.ExecContext(ctx, `DELETE FROM revoked_sessions WHERE id = $1`, session)
		return err
	})
}
