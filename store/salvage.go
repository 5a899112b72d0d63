package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"

	sqlite3 "modernc.org/sqlite/lib"

	"headway/syncer/model"
)

// salvage copies every row that can still be read from a damaged database to an empty one.
func salvage(ctx context.Context, from, to *sql.DB) error {
	if err := migrate(ctx, to); err != nil {
		return err
	}
	return transact(ctx, to, nil, func(ctx context.Context, tx *sql.Tx) error {
		for _, table := range []copier{
			// The checksums are left behind, as they vouch for steps that may be lost.
			{from, tx, "operations", "rowid, id, app, project, kind, phase, actor, started_at, data", 9, lastIsJSON[model.Operation]},
			{from, tx, "changes", "rowid, operation, at, data", 4, lastIsJSON[model.Change]},
			{from, tx, "audit", "id, time, actor, address, action, app, detail, error, refused, operation", 10, nil},
			// A file that was damaged before its upgrade has fewer columns.
			{from, tx, "audit", "id, time, actor, address, action, app, detail, error", 8, nil},
			{from, tx, "revoked_sessions", "rowid, id, expires_at", 3, nil},
		} {
			if err := table.copyAll(ctx); err != nil {
				return err
			}
		}
		if err := salvageSteps(ctx, from, tx); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `UPDATE operations SET data = json_replace(data, '$.applied.kept', ?)`, string(model.KeptSome)); err != nil {
			return err
		}
		return redactRows(ctx, tx) // The damaged file may be of a format from before that.
	})
}

func salvageSteps(ctx context.Context, from *sql.DB, tx *sql.Tx) error {
	steps := copier{from, tx, "steps", "attempt, position, operation, data", 4, lastIsJSON[model.Step]}
	return eachRow(ctx, tx, `SELECT id, coalesce(json_array_length(data, '$.attempts'), 0) FROM operations`, nil, func(row *sql.Rows) (bool, error) {
		var id string
		var attempts int
		if err := row.Scan(&id, &attempts); err != nil {
			return false, err
		}
		const where = `operation = ? AND attempt >= 0 AND attempt < ? ORDER BY `
		_, whole, err := steps.copyRows(ctx, where+`attempt, position`, id, attempts)
		if err == nil && !whole {
			_, _, err = steps.copyRows(ctx, where+`attempt DESC, position DESC`, id, attempts)
		}
		return true, err
	})
}

func lastIsJSON[T any](row []any) bool {
	text, _ := row[len(row)-1].(string)
	return json.Unmarshal([]byte(text), new(T)) == nil
}

// copier copies the rows of one table. The first of its columns is a number.
type copier struct {
	from           *sql.DB
	to             *sql.Tx
	table, columns string
	count          int
	// sound, if set, tells a row from one whose text was overwritten.
	sound func(row []any) bool
}

// copyAll reads up to each damaged page, jumps ever further until it is past it, and reads back to it from there.
func (c copier) copyAll(ctx context.Context) error {
	const furthestJump = 1 << 40
	for done, jump := int64(0), int64(0); jump < furthestJump; jump = max(1, 2*jump) {
		if _, _, err := c.copyRows(ctx, `rowid > ? AND rowid <= ? ORDER BY rowid DESC`, done, done+jump); err != nil {
			return err
		}
		last, whole, err := c.copyRows(ctx, `rowid > ? ORDER BY rowid`, done+jump)
		if err != nil || whole {
			return err
		}
		if last > done+jump {
			done, jump = last, 0
		}
	}
	return nil
}

// copyRows returns the first column of the last row read, and whether it read all. Only a failure to write is an error.
func (c copier) copyRows(ctx context.Context, where string, args ...any) (last int64, whole bool, err error) {
	rows, err := c.from.QueryContext(ctx, fmt.Sprintf(`SELECT %s FROM %s WHERE %s`, c.columns, c.table, where), args...)
	if err != nil {
		return 0, false, ctx.Err()
	}
	defer func() { _ = rows.Close() }()
	insert := fmt.Sprintf(`INSERT OR IGNORE INTO %s (%s) VALUES (%s)`, c.table, c.columns, placeholders(c.count))
	for rows.Next() {
		row, err := scanValues(rows, c.count)
		if err != nil {
			continue
		}
		if last, _ = row[0].(int64); c.sound != nil && !c.sound(row) {
			continue
		}
		if _, err := c.to.ExecContext(ctx, insert, row...); err != nil && sqliteCode(err) != sqlite3.SQLITE_CONSTRAINT {
			return last, false, errors.Join(err, ctx.Err())
		}
	}
	return last, rows.Err() == nil, ctx.Err()
}
