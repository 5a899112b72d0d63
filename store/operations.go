package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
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
	where := f.conditions()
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

const operationResult = `CASE WHEN phase IN ('Running', 'Terminating') THEN 'running' WHEN phase = 'Succeeded' THEN 'succeeded'
	WHEN data ->> '$.terminated' THEN 'terminated' ELSE 'failed' END`

func (f Filter) conditions() (where conditions) {
	where.add("app = ?", f.App)
	where.add("project = ?", f.Project)
	where.add("phase = ?", string(f.Phase))
	where.add("kind = ?", string(f.Kind))
	where.add("actor = ?", f.Actor)
	where.add("(started_at, rowid) < (SELECT started_at, rowid FROM operations WHERE id = ?)", f.Before)
	where.within("started_at", f.Search)
	if len(f.IDs) > 0 {
		list, _ := json.Marshal(f.IDs) // They are text.
		where.always("id IN (SELECT value FROM json_each(?))", string(list))
	}
	if f.Deploys {
		where.always("kind IN ('sync', 'rollback') AND data ->> '$.dryRun' IS NULL")
	}
	where.add(operationResult+" = ?", string(f.Result))
	where.add("coalesce(data ->> '$.cause.code', 'Unknown') = ?", f.Cause)
	where.holds("app", f.Search.App)
	where.holds("actor", f.Search.Actor)
	where.holds("kind", f.Search.Action)
	where.holds(`(SELECT group_concat(atom, ' ') FROM json_tree(data) WHERE type = 'text' AND key NOT IN ('startedAt', 'finishedAt', 'time', 'kept'))`, f.Search.Words)
	return where
}

// Outcomes returns those of all the operations that fit the filter and have ended, oldest first.
func (s *Store) Outcomes(ctx context.Context, f Filter) (outcomes []model.Outcome, err error) {
	where := f.conditions()
	where.always("phase NOT IN ('Running', 'Terminating')")
	query := `SELECT app, project, started_at, coalesce(data ->> '$.finishedAt', ''), ` + operationResult + `, coalesce(data ->> '$.cause.code', 'Unknown')
		FROM operations` + where.String() + ` ORDER BY started_at, rowid`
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
