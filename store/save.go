package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"

	"headway/syncer/api"
	"headway/syncer/model"
)

// encoded is an operation as its rows hold it. Steps and checksums are by attempt and position.
type encoded struct {
	op        *model.Operation
	head      []byte
	steps     [][][]byte
	checksums [][]uint64
}

// SaveOperation stores op, in place of an earlier state with the same ID. Only the steps that changed are written.
func (s *Store) SaveOperation(ctx context.Context, op *model.Operation) error {
	rows, err := encode(op)
	if err != nil {
		return fmt.Errorf("encode operation %s: %w", op.ID, err)
	}
	return s.write(ctx, rows.save)
}

func encode(op *model.Operation) (*encoded, error) {
	head := *op
	head.Attempts = slices.Clone(op.Attempts)
	e := &encoded{op: &head, steps: make([][][]byte, len(op.Attempts)), checksums: make([][]uint64, len(op.Attempts))}
	for i, attempt := range op.Attempts {
		head.Attempts[i].Steps = nil
		for _, step := range attempt.Steps {
			data, err := json.Marshal(step)
			if err != nil {
				return nil, err
			}
			data = api.RedactJSON(data)
			sum := fnv.New64a()
			_, _ = sum.Write(data)
			e.steps[i] = append(e.steps[i], data)
			e.checksums[i] = append(e.checksums[i], sum.Sum64())
		}
	}
	data, err := json.Marshal(head)
	e.head = api.RedactJSON(data)
	return e, err
}

func (e *encoded) save(ctx context.Context, tx *sql.Tx) error {
	stored, err := storedChecksums(ctx, tx, e.op.ID)
	if err != nil {
		return err
	}
	if err := e.saveHead(ctx, tx); err != nil {
		return err
	}
	if stored == nil || !e.covers(stored) {
		stored = nil
		if _, err := tx.ExecContext(ctx, `DELETE FROM steps WHERE operation = ?`, e.op.ID); err != nil {
			return err
		}
	}
	if err := e.saveSteps(ctx, tx, stored); err != nil {
		return err
	}
	return saveChanges(ctx, tx, e.op)
}

// storedChecksums returns nil when it cannot be told which steps are stored.
func storedChecksums(ctx context.Context, tx *sql.Tx, id string) ([][]uint64, error) {
	var data []byte
	err := tx.QueryRowContext(ctx, `SELECT checksums FROM operations WHERE id = ?`, id).Scan(&data)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return nil, err
	}
	var checksums [][]uint64
	if json.Unmarshal(data, &checksums) != nil {
		return nil, nil
	}
	return checksums, nil
}

// covers reports whether every stored step still has a place in the plan.
func (e *encoded) covers(stored [][]uint64) bool {
	for attempt, sums := range stored {
		if attempt >= len(e.steps) || len(sums) > len(e.steps[attempt]) {
			return false
		}
	}
	return true
}

func (e *encoded) saveHead(ctx context.Context, tx *sql.Tx) error {
	var checksums sql.NullString
	if e.op.Running() {
		data, err := json.Marshal(e.checksums)
		if err != nil {
			return err
		}
		checksums = sql.NullString{String: string(data), Valid: true}
	}
	_, err := tx.ExecContext(ctx, `
		INSERT INTO operations (id, app, project, kind, phase, actor, started_at, data, checksums)
		VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)
		ON CONFLICT (id) DO UPDATE
		SET app = ?2, project = ?3, kind = ?4, phase = ?5, actor = ?6, started_at = ?7, data = ?8, checksums = ?9`,
		e.op.ID, e.op.App, e.op.Project, e.op.Kind, e.op.Phase, e.op.Actor, e.op.StartedAt.UnixMicro(), string(e.head), checksums)
	return err
}

func (e *encoded) saveSteps(ctx context.Context, tx *sql.Tx, stored [][]uint64) error {
	insert, err := tx.PrepareContext(ctx, `INSERT OR REPLACE INTO steps (operation, attempt, position, data) VALUES (?, ?, ?, ?)`)
	if err != nil {
		return err
	}
	defer func() { _ = insert.Close() }()
	for attempt, steps := range e.steps {
		for position, data := range steps {
			if attempt < len(stored) && position < len(stored[attempt]) && stored[attempt][position] == e.checksums[attempt][position] {
				continue
			}
			if _, err := insert.ExecContext(ctx, e.op.ID, attempt, position, string(data)); err != nil {
				return err
			}
		}
	}
	return nil
}
