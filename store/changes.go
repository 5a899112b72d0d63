package store

import (
	"context"
	"database/sql"
	"encoding/json"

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
	if err := tx.QueryRowContext(ctx, `SELECT coalesce(max(at), 0) FROM changes WHERE operation = ?`, op.ID).Scan(&last); err != nil {
		return err
	}
	for _, change := range op.Changes {
		if change.At.UnixMicro() <= last {
			continue
		}
		data, err := json.Marshal(change)
		if err == nil {
			_, err = tx.ExecContext(ctx, `INSERT INTO changes (operation, at, data) VALUES (?, ?, ?)`, op.ID, change.At.UnixMicro(), string(api.RedactJSON(data)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Changes returns what an operation did to each object, in order.
func (s *Store) Changes(ctx context.Context, operation string) (changes []model.Change, err error) {
	err = s.read(ctx, func(ctx context.Context, tx *sql.Tx) error {
		changes = nil
		return eachRow(ctx, tx, `SELECT data FROM changes WHERE operation = ? ORDER BY at`, []any{operation}, func(row *sql.Rows) (bool, error) {
			var data sql.RawBytes
			var change model.Change
			if err := row.Scan(&data); err != nil {
				return false, err
			}
			err := decode(data, &change)
			// A recreation holds the prune that began it.
			for i := len(changes) - 1; i >= 0 && change.Action == model.ActionRecreate; i-- {
				if changes[i].Ref == change.Ref && changes[i].Action == model.ActionPrune {
					changes = append(changes[:i], changes[i+1:]...)
					break
				}
			}
			changes = append(changes, change)
			return true, err
		})
	})
	return changes, err
}

// expireChanges also marks their operations, so that none seems to have changed nothing.
func (s *Store) expireChanges(ctx context.Context) error {
	expired, err := s.operationsWhere(ctx, `place > ? AND EXISTS (SELECT 1 FROM changes WHERE operation = id)`, withChangesPerApp)
	if err != nil {
		return err
	}
	return s.forEach(ctx, expired,
		`DELETE FROM changes WHERE operation = (SELECT id FROM operations WHERE rowid = ?)`,
		`UPDATE operations SET data = json_remove(data, '$.applied.kept') WHERE rowid = ?`)
}
