package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"headway/syncer/api"
	"headway/syncer/model"
)

// withChangesPerApp is how many of an app's newest operations keep their changes.
const withChangesPerApp = 100

// saveChanges adds those that are newer than the last that is stored.
func saveChanges(ctx context.Context, tx *sql.Tx, op *model.Operation) error {
	if len(op.Changes) == 0 {
		return nil
	}
	var last int64
	if err := tx.QueryRowContext(ctx, `SELECT coalesce(max(at), 0) FROM changes WHERE operation = $1`, op.ID).Scan(&last); err != nil {
		return err
	}
	var rows [][]any
	for _, change := range op.Changes {
		if change.At.UnixMicro() <= last {
			continue
		}
		data, err := json.Marshal(change)
		if err != nil {
			return err
		}
		rows = append(rows, []any{op.ID, change.At.UnixMicro(), string(api.RedactJSON(data))})
	}
	return insertAll(ctx, tx, `changes (operation, at, data)`, rows, `DO NOTHING`)
}

// Changes returns what an operation did to each object, in order.
func (s *Store) Changes(ctx context.Context, operation string) (changes []model.Change, err error) {
	var stored []model.Change
	err = s.read(ctx, func(ctx context.Context, tx *sql.Tx) (err error) {
		stored, err = loadChanges(ctx, tx, s.history.text(operation))
		return err
	})
	for _, change := range stored {
		// A recreation holds the prune that began it.
		for i := len(changes) - 1; i >= 0 && change.Action == model.ActionRecreate; i-- {
			if changes[i].Ref == change.Ref && changes[i].Action == model.ActionPrune {
				changes = slices.Delete(changes, i, i+1)
				break
			}
		}
		changes = append(changes, change)
	}
	return changes, err
}

func loadChanges(ctx context.Context, tx *sql.Tx, operation string) (changes []model.Change, err error) {
	err = eachRow(ctx, tx, `SELECT at, data FROM changes WHERE operation = $1 ORDER BY at`, []any{operation}, func(row *sql.Rows) (bool, error) {
		var at int64
		var data sql.RawBytes
		var change model.Change
		if err := row.Scan(&at, &data); err != nil {
			return false, err
		}
		err := decode(data, &change)
		change.At = time.UnixMicro(at).UTC()
		changes = append(changes, change)
		return true, err
	})
	return changes, err
}

// expireChanges also marks their operations, so that none seems to have changed nothing.
func (s *Store) expireChanges(ctx context.Context) error {
	expired, err := s.operationsWhere(ctx, `place > $1 AND EXISTS (SELECT 1 FROM changes WHERE operation = id)`, withChangesPerApp)
	if err != nil {
		return err
	}
	return s.forEach(ctx, expired, func(ctx context.Context, tx *sql.Tx, row int64) error {
		var data []byte
		var op model.Operation
		if err := tx.QueryRowContext(ctx, `SELECT data FROM operations WHERE rowid = $1`, row).Scan(&data); errors.Is(err, sql.ErrNoRows) {
			return nil
		} else if err = cmp.Or(err, decode(data, &op)); err != nil {
			return err
		}
		op.Applied.Kept = ""
		data, err := json.Marshal(op)
		if err == nil {
			_, err = tx.ExecContext(ctx, `UPDATE operations SET data = $1 WHERE rowid = $2`, string(data), row)
		}
		if err == nil {
			_, err = tx.ExecContext(ctx, `DELETE FROM changes WHERE operation = $1`, op.ID)
		}
		return err
	})
}
