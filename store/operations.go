package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"headway/syncer/api"
	"headway/syncer/model"
)

const defaultLimit = 50

// Filter picks a page of operations. An empty field matches all.
type Filter struct {
	App     string
	Phase   api.OperationPhase
	Kind    model.OperationKind
	Actor   string
	Project string
	Result  Result
	// Cause is the code of a failure's.
	Cause string
	// Deploys leaves out dry runs, self-heals and deletions.
	Deploys bool
	IDs     []string
	Search  Search
	// Before is the ID of the last operation of the page before.
	Before string
	// Limit is the size of the page, 50 by default.
	Limit int
	// Visible says whether the caller may see the operations that an app ran in a project.
	Visible func(project, app string) bool
}

// Operation returns an operation with its steps, or a NotFound error.
func (s *Store) Operation(ctx context.Context, id string) (*model.Operation, error) {
	op, err := s.history.operation(ctx, id)
	if op == nil && s.spool != nil {
		if waiting, _ := s.spool.operation(ctx, id); waiting != nil { // Else the history's answer stands.
			return waiting, nil
		}
	}
	if op == nil && err == nil {
		return nil, model.Errorf(model.NotFound, "operation %s is not in the history", id)
	}
	return op, err
}

// Unfinished returns the IDs of an app's operations that have not ended, or with no app of all.
func (s *Store) Unfinished(ctx context.Context, app string) (ids []string, err error) {
	where := conditions{dialect: s.history.dialect}
	where.always(unfinished)
	where.add("app = ?", app)
	err = s.read(ctx, func(ctx context.Context, tx *sql.Tx) error {
		ids = nil
		return eachRow(ctx, tx, `SELECT id FROM operations`+where.String(), where.args, func(row *sql.Rows) (bool, error) {
			ids = append(ids, "")
			return true, row.Scan(&ids[len(ids)-1])
		})
	})
	return ids, err
}

// operation returns nil for one that is not there.
func (t *target) operation(ctx context.Context, id string) (op *model.Operation, err error) {
	err = t.read(ctx, func(ctx context.Context, tx *sql.Tx) (err error) {
		op, err = loadOperation(ctx, tx, t.text(id))
		return err
	})
	if err != nil {
		return nil, err
	}
	return op, nil
}

func loadOperation(ctx context.Context, tx *sql.Tx, id string) (op *model.Operation, err error) {
	var data []byte
	switch err := tx.QueryRowContext(ctx, `SELECT data FROM operations WHERE id = $1`, id).Scan(&data); {
	case errors.Is(err, sql.ErrNoRows):
		return nil, nil
	case err != nil:
		return nil, err
	}
	if err := decode(data, &op); err != nil {
		return nil, err
	}
	return op, loadSteps(ctx, tx, op)
}

func loadSteps(ctx context.Context, tx *sql.Tx, op *model.Operation) error {
	const query = `SELECT attempt, data FROM steps WHERE operation = $1 ORDER BY attempt, position`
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
func (s *Store) Operations(ctx context.Context, f Filter) (ops []*model.Operation, err error) {
	limit := cmp.Or(f.Limit, defaultLimit)
	err = s.read(ctx, func(ctx context.Context, tx *sql.Tx) error {
		ops = nil
		// The caller may see only few of the rows, so more and more are asked for.
		for page, asked, got := f, limit, limit; got == asked && len(ops) < limit; {
			asked, got = 2*asked, 0
			where := page.conditions(s.history.dialect)
			query := `SELECT id, project, app, data FROM operations` + where.String() + fmt.Sprint(` ORDER BY started_at DESC, rowid DESC LIMIT `, asked)
			err := eachRow(ctx, tx, query, where.args, func(row *sql.Rows) (bool, error) {
				var project, app string
				var data sql.RawBytes
				got++
				if err := row.Scan(&page.Before, &project, &app, &data); err != nil || f.Visible != nil && !f.Visible(project, app) {
					return true, err
				}
				op := new(model.Operation)
				ops = append(ops, op)
				return len(ops) < limit, decode(data, op)
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return ops, nil
}

// Result is how an operation, or a request in the audit trail, has turned out.
type Result string

// The results. An operation has one of the first four. Started is a request for an operation that the history no longer has.
const (
	Running    Result = "running"
	Succeeded  Result = "succeeded"
	Failed     Result = "failed"
	Terminated Result = "terminated"
	Refused    Result = "refused"
	Started    Result = "started"
)

func (f Filter) conditions(d *dialect) conditions {
	where := conditions{dialect: d}
	where.add("app = ?", f.App)
	where.add("project = ?", f.Project)
	where.add("phase = ?", string(f.Phase))
	where.add("kind = ?", string(f.Kind))
	where.add("actor = ?", f.Actor)
	where.add("(started_at, rowid) < (SELECT started_at, rowid FROM operations WHERE id = ?)", f.Before)
	where.within("started_at", f.Search)
	if len(f.IDs) > 0 {
		ids := make([]any, len(f.IDs))
		for i, id := range f.IDs {
			ids[i] = id
		}
		where.always("id IN (?"+strings.Repeat(", ?", len(ids)-1)+")", ids...)
	}
	if f.Deploys {
		where.always("kind IN ('sync', 'rollback') AND NOT (" + d.dryRun + ")")
	}
	where.add(d.result()+" = ?", string(f.Result))
	where.add(d.cause+" = ?", f.Cause)
	where.hasWords("app", f.Search.App)
	where.hasWords("actor", f.Search.Actor)
	where.hasWords("kind", f.Search.Action)
	where.hasWords(d.words, f.Search.Words)
	return where
}

// Outcomes returns those of all the operations that fit the filter and have ended, oldest first.
func (s *Store) Outcomes(ctx context.Context, f Filter) (outcomes []model.Outcome, err error) {
	where := f.conditions(s.history.dialect)
	where.always("NOT " + unfinished)
	query := `SELECT app, project, started_at, ` + where.finishedAt + `, ` + where.result() + `, ` + where.cause + ` FROM operations` + where.String() + ` ORDER BY started_at, rowid`
	err = s.read(ctx, func(ctx context.Context, tx *sql.Tx) error {
		outcomes = nil
		return eachRow(ctx, tx, query, where.args, func(row *sql.Rows) (bool, error) {
			var (
				o        model.Outcome
				started  int64
				finished string
				result   Result
			)
			if err := row.Scan(&o.App, &o.Project, &started, &finished, &result, &o.Cause); err != nil || f.Visible != nil && !f.Visible(o.Project, o.App) {
				return true, err
			}
			o.StartedAt, o.Succeeded, o.Terminated = time.UnixMicro(started).UTC(), result == Succeeded, result == Terminated
			if o.FinishedAt, _ = time.Parse(time.RFC3339, finished); o.FinishedAt.Before(o.StartedAt) { // Argo CD may have left it out.
				o.FinishedAt = o.StartedAt
			}
			outcomes = append(outcomes, o)
			return true, nil
		})
	})
	return outcomes, err
}
