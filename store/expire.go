package store

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"
)

// How long entries are kept.
const (
	operationAge = 90 * 24 * time.Hour
	auditAge     = 365 * 24 * time.Hour
	// An app keeps its newest operations however old, and one that flaps does not fill the disk.
	fewestPerApp, mostPerApp = 10, 1000
	// expiryBatch keeps each transaction short, as live writes wait behind it.
	expiryBatch = 50
)

// Run expires old entries each hour, looks for damage each day, and finds out when a write that
// failed would work again, until ctx ends. The rest of the store works without it.
func (s *Store) Run(ctx context.Context) error {
	var checked, expired time.Time
	for {
		if s.Status().Error != "" {
			_ = s.exec(ctx, `PRAGMA user_version = 0`) // It writes one page, and Status has the outcome.
		}
		if time.Since(checked) > 24*time.Hour {
			checked = time.Now()
			if err := s.checkFile(ctx); err != nil && ctx.Err() == nil {
				slog.WarnContext(ctx, "the history could not be checked", "error", err)
			}
		}
		if time.Since(expired) > time.Hour {
			expired = time.Now()
			s.findDamaged()
			if err := s.expire(ctx, expired); err != nil && ctx.Err() == nil {
				slog.WarnContext(ctx, "old history could not be removed", "error", err)
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(repairPause):
		}
	}
}

func (s *Store) expire(ctx context.Context, now time.Time) error {
	s.mu.Lock()
	maps.DeleteFunc(s.revoked, func(_ string, expires time.Time) bool { return expires.Before(now) })
	s.mu.Unlock()
	if err := s.exec(ctx, `DELETE FROM revoked_sessions WHERE expires_at < ?`, now.UnixMicro()); err != nil {
		return err
	}
	if err := s.exec(ctx, `DELETE FROM audit WHERE time < ?`, now.Add(-auditAge).UnixMicro()); err != nil {
		return err
	}
	expired, err := s.operationsWhere(ctx, `place > ? OR (place > ? AND started_at < ?)`, mostPerApp, fewestPerApp, now.Add(-operationAge).UnixMicro())
	if err != nil {
		return err
	}
	return errors.Join(s.forEach(ctx, expired, `DELETE FROM operations WHERE rowid = ?`), s.expireChanges(ctx))
}

// operationsWhere returns rowids. The condition can read id, started_at, and place, which is 1 for an app's newest.
func (s *Store) operationsWhere(ctx context.Context, condition string, args ...any) (rows []int64, err error) {
	const query = `
		SELECT number FROM (
			SELECT rowid AS number, id, started_at, row_number() OVER (PARTITION BY app ORDER BY started_at DESC) AS place
			FROM operations)
		WHERE `
	err = s.read(ctx, func(ctx context.Context, tx *sql.Tx) error {
		rows = nil
		return eachRow(ctx, tx, query+condition, args, func(row *sql.Rows) (bool, error) {
			rows = append(rows, 0)
			return true, row.Scan(&rows[len(rows)-1])
		})
	})
	return rows, err
}

// forEach runs the statements with each rowid.
func (s *Store) forEach(ctx context.Context, rows []int64, statements ...string) error {
	for batch := range slices.Chunk(rows, expiryBatch) {
		err := s.write(ctx, func(ctx context.Context, tx *sql.Tx) error {
			for _, row := range batch {
				for _, statement := range statements {
					if _, err := tx.ExecContext(ctx, statement, row); err != nil {
						return err
					}
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
