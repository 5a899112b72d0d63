package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"
	"time"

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
	return s.keep(ctx, rows.save)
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

func (e *encoded) save(ctx context.Context, tx *sql.Tx, d *dialect) error {
	before, err := storedRow(ctx, tx, d, e.op.ID)
	if err != nil || before != nil && before.outranks(e.op, d) {
		return err
	}
	if err := e.saveHead(ctx, tx, d); err != nil {
		return err
	}
	var stored [][]uint64
	if before != nil {
		if stored = before.checksums; stored == nil || !e.covers(stored) {
			stored = nil
			if _, err := tx.ExecContext(ctx, `DELETE FROM steps WHERE operation = $1`, e.op.ID); err != nil {
				return err
			}
		}
	}
	if err := e.saveSteps(ctx, tx, stored); err != nil {
		return err
	}
	return saveChanges(ctx, tx, e.op)
}

// row is what a save needs to know of the state that it would replace.
type row struct {
	phase      api.OperationPhase
	recordedAt int64
	basis      model.Basis
	// checksums is nil when it cannot be told which steps are stored.
	checksums [][]uint64
}

// storedRow returns nil for an operation that is new.
func storedRow(ctx context.Context, tx *sql.Tx, d *dialect, id string) (*row, error) {
	query := `SELECT phase, recorded_at, basis, checksums FROM operations WHERE id = $1`
	if d.shared {
		query += ` FOR UPDATE`
	}
	var r row
	var checksums []byte
	if err := tx.QueryRowContext(ctx, query, id).Scan(&r.phase, &r.recordedAt, &r.basis, &checksums); errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if json.Unmarshal(checksums, &r.checksums) != nil {
		r.checksums = nil
	}
	return &r, nil
}

// outranks reports whether the stored account is the better one. A replica may bring its own long after another has taken the app over.
func (r *row) outranks(op *model.Operation, d *dialect) bool {
	if r.phase.Ended() && !op.Running() && r.basis != op.Basis && (r.phase == op.Phase || max(r.basis, op.Basis) == model.Presumed) {
		return r.basis < op.Basis
	}
	return d.shared && r.recordedAt > recordedAt(op)
}

func recordedAt(op *model.Operation) int64 { return max(op.RecordedAt.UnixMicro(), 0) }

// covers reports whether every stored step still has a place in the plan.
func (e *encoded) covers(stored [][]uint64) bool {
	for attempt, sums := range stored {
		if attempt >= len(e.steps) || len(sums) > len(e.steps[attempt]) {
			return false
		}
	}
	return true
}

func (e *encoded) saveHead(ctx context.Context, tx *sql.Tx, d *dialect) error {
	var checksums sql.NullString
	if e.op.Running() {
		data, err := json.Marshal(e.checksums)
		if err != nil {
			return err
		}
		checksums = sql.NullString{String: string(data), Valid: true}
	}
	op := e.op
	columns := []string{"id", "app", "project", "kind", "phase", "actor", "started_at", "data", "checksums", "recorded_at", "basis"}
	values := []any{
		op.ID, d.text(op.App), d.text(op.Project), string(op.Kind), string(op.Phase), d.text(op.Actor), op.StartedAt.UnixMicro(), string(e.head), checksums,
		recordedAt(op), int64(op.Basis),
	}
	if d.shared {
		var head any
		if err := json.Unmarshal(e.head, &head); err != nil {
			return err
		}
		columns = append(columns, d.terminated, d.dryRun, d.finishedAt, d.cause, d.words)
		values = append(values, op.Terminated, op.DryRun, op.FinishedAt.Format(time.RFC3339Nano),
			cmp.Or(cmp.Or(op.Cause, &model.Cause{}).Code, "Unknown"), d.text(strings.Join(wordsOf(head), " ")))
	}
	_, err := tx.ExecContext(ctx, fmt.Sprintf(`INSERT INTO operations (%s) VALUES (%s) ON CONFLICT (id) DO UPDATE SET (%s) = (excluded.%s)`,
		strings.Join(columns, ", "), placeholders(len(columns)), strings.Join(columns[1:], ", "), strings.Join(columns[1:], ", excluded.")), values...)
	return err
}

// wordsOf returns the texts in decoded JSON that a search looks at.
func wordsOf(value any) (words []string) {
	switch value := value.(type) {
	case string:
		return []string{value}
	case []any:
		for _, item := range value {
			words = append(words, wordsOf(item)...)
		}
	case map[string]any:
		for key, item := range value {
			if !slices.Contains(unsearched, key) {
				words = append(words, wordsOf(item)...)
			}
		}
	}
	return words
}

func (e *encoded) saveSteps(ctx context.Context, tx *sql.Tx, stored [][]uint64) error {
	var rows [][]any
	for attempt, steps := range e.steps {
		for position, data := range steps {
			if attempt >= len(stored) || position >= len(stored[attempt]) || stored[attempt][position] != e.checksums[attempt][position] {
				rows = append(rows, []any{e.op.ID, attempt, position, string(data)})
			}
		}
	}
	return insertAll(ctx, tx, `steps (operation, attempt, position, data)`, rows, `(operation, attempt, position) DO UPDATE SET data = excluded.data`)
}

// insertAll writes several rows with each statement, as one may cost a trip to a server.
func insertAll(ctx context.Context, tx *sql.Tx, into string, rows [][]any, onConflict string) error {
	const rowsAtOnce = 16
	for some := range slices.Chunk(rows, rowsAtOnce) {
		tuples := make([]string, len(some))
		for i, values := range some {
			tuples[i] = "(" + placeholdersFrom(1+i*len(values), len(values)) + ")"
		}
		if _, err := tx.ExecContext(ctx, `INSERT INTO `+into+` VALUES `+strings.Join(tuples, ", ")+` ON CONFLICT `+onConflict, slices.Concat(some...)...); err != nil {
			return err
		}
	}
	return nil
}

func placeholders(count int) string { return placeholdersFrom(1, count) }

func placeholdersFrom(first, count int) string {
	marks := make([]string, count)
	for i := range marks {
		marks[i] = "$" + strconv.Itoa(first+i)
	}
	return strings.Join(marks, ", ")
}
