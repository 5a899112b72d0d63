package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"headway/syncer/api"
	"headway/syncer/model"
)

const defaultLimit = 50

// Filter picks a page of operations. An empty field matches all.
type Filter struct {
	App   string
	Phase api.OperationPhase
	Kind  model.OperationKind
	Actor string
	// Before is the ID of the last operation of the page before.
	Before string
	// Limit is the size of the page, 50 by default.
	Limit int
	// Visible says whether the caller may see the operations that an app ran in a project.
	Visible func(project, app string) bool
}

// Operation returns an operation with its steps, or a NotFound error.
func (s *Store) Operation(ctx context.Context, id string) (*model.Operation, error) {
	op, err := s.oneOperation(ctx, id)
	if op == nil && err == nil {
		return nil, model.Errorf(model.NotFound, "operation %s is not in the history", id)
	}
	return op, err
}

// Unfinished returns the IDs of an app's operations that have not ended, or with no app of all.
func (s *Store) Unfinished(ctx context.Context, app string) (ids []string, err error) {
	query, args := `SELECT id FROM operations WHERE phase IN (?, ?)`, []any{string(api.Running), string(api.Terminating)}
	if app != "" {
		query, args = query+` AND app = ?`, append(args, app)
	}
	err = s.read(ctx, func(ctx context.Context, tx *sql.Tx) error {
		ids = nil
		return eachRow(ctx, tx, query, args, func(row *sql.Rows) (bool, error) {
			ids = append(ids, "")
			return true, row.Scan(&ids[len(ids)-1])
		})
	})
	return ids, err
}

func (s *Store) oneOperation(ctx context.Context, id string) (*model.Operation, error) {
	var op *model.Operation
	err := s.read(ctx, func(ctx context.Context, tx *sql.Tx) error {
		op = nil
		var data []byte
		switch err := tx.QueryRowContext(ctx, `SELECT data FROM operations WHERE id = ?`, id).Scan(&data); {
		case errors.Is(err, sql.ErrNoRows):
			return nil
		case err != nil:
			return err
		}
		if err := decode(data, &op); err != nil {
			return err
		}
		return loadSteps(ctx, tx, op)
	})
	if err != nil {
		return nil, err
	}
	return op, nil
}

func loadSteps(ctx context.Context, tx *sql.Tx, op *model.Operation) error {
	const query = `SELECT attempt, data FROM steps WHERE operation = ? ORDER BY attempt, position`
	return eachRow(ctx, tx, query, []any{op.ID}, func(row *sql.Rows) (bool, error) {
		var (
			attempt int
			data    sql.RawBytes
			step    model.Step
		)
		if err := row.Scan(&attempt, &data); err != nil {
			return false, err
		}
		if attempt >= len(op.Attempts) {
			return false, fmt.Errorf("%w: operation %s has steps of an attempt that it lacks", errDamaged, op.ID)
		}
		err := decode(data, &step)
		op.Attempts[attempt].Steps = append(op.Attempts[attempt].Steps, step)
		return true, err
	})
}

// Operations returns a page of operations, newest first, without their steps.
func (s *Store) Operations(ctx context.Context, f Filter) ([]*model.Operation, error) {
	var where conditions
	where.add("app = ?", f.App)
	where.add("phase = ?", string(f.Phase))
	where.add("kind = ?", string(f.Kind))
	where.add("actor = ?", f.Actor)
	where.add("(started_at, rowid) < (SELECT started_at, rowid FROM operations WHERE id = ?)", f.Before)
	query := `SELECT project, app, data FROM operations` + where.String() + ` ORDER BY started_at DESC, rowid DESC`

	var ops []*model.Operation
	err := s.read(ctx, func(ctx context.Context, tx *sql.Tx) error {
		ops = nil
		return eachRow(ctx, tx, query, where.args, func(row *sql.Rows) (bool, error) {
			var project, app string
			var data sql.RawBytes
			if err := row.Scan(&project, &app, &data); err != nil || f.Visible != nil && !f.Visible(project, app) {
				return true, err
			}
			op := new(model.Operation)
			ops = append(ops, op)
			return len(ops) < cmp.Or(f.Limit, defaultLimit), decode(data, op)
		})
	})
	if err != nil {
		return nil, err
	}
	return ops, nil
}

// conditions builds a WHERE clause from the fields of a filter that are set.
type conditions struct {
	terms []string
	args  []any
}

func (c *conditions) add(term, value string) {
	if value != "" {
		c.terms, c.args = append(c.terms, term), append(c.args, value)
	}
}

func (c *conditions) String() string {
	if len(c.terms) == 0 {
		return ""
	}
	return " WHERE " + strings.Join(c.terms, " AND ")
}
