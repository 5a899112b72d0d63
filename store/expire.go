package store

import (
	"context"
	"database/sql"
	"errors"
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

func (s *Store) expire(ctx context.Context, now time.Time) error {
	s.revoked.expire(now)
	if err := s.history.exec(ctx, `DELETE FROM revoked_sessions WHERE expires_at < $1`, now.UnixMicro()); err != nil {
		return err
	}
	if err := s.history.exec(ctx, `DELETE FROM audit WHERE time < $1`, now.Add(-auditAge).UnixMicro()); err != nil {
		return err
	}
	expired, err := s.operationsWhere(ctx, `place > $1 OR (place > $2 AND started_at < $3)`, mostPerApp, fewestPerApp, now.Add(-operationAge).UnixMicro())
	if err != nil {
		return err
	}
	return errors.Join(s.forEach(ctx, expired, func(ctx context.Context, tx *sql.Tx, row int64) error {
		_, err := tx.ExecContext(ctx, `DELETE FROM operations WHERE rowid = $1`, row)
		return err
	}), s.expireChanges(ctx))
}

// operationsWhere returns rowids. The condition can read id, started_at, and place, which is 1 for an app's newest.
func (s *Store) operationsWhere(ctx context.Context, condition string, args ...any) (rows []int64, err error) {
	const query = `
		SELECT number FROM (
			SELECT rowid AS number, id, started_at, row_number() OVER (PARTITION BY app ORDER BY started_at DESC) AS place
			FROM operations) AS ranked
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

// forEach calls change with each rowid.
func (s *Store) forEach(ctx context.Context, rows []int64, change func(context.Context, *sql.Tx, int64) error) error {
	for batch := range slices.Chunk(rows, expiryBatch) {
		err := s.history.write(ctx, func(ctx context.Context, tx *sql.Tx, _ *dialect) error {
			for _, row := range batch {
				if err := change(ctx, tx, row); err != nil {
					return err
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
