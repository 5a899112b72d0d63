package store

import (
	"context"
	"database/sql"
	"sync"

	"headway/syncer/model"
)

// write changes a database.
type write func(context.Context, *sql.Tx, *dialect) error

// target is a database, with the writes that wait for it.
type target struct {
	database
	*dialect
	// turn is held by the one caller that commits the queue.
	turn chan struct{}

	mu    sync.Mutex
	queue []*change
}

func newTarget(db database, d *dialect) *target {
	return &target{database: db, dialect: d, turn: make(chan struct{}, 1)}
}

func (t *target) read(ctx context.Context, query func(context.Context, *sql.Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := t.transact(ctx, false, query); err != nil {
		return model.Errorf(model.Unavailable, "read the history: %w", err)
	}
	return nil
}

// change is a write that waits to be committed.
type change struct {
	apply write
	done  chan error
}

// write queues apply and returns once it is committed. Whichever caller gets
// the turn commits all that is queued by then, so many apps share a transaction.
func (t *target) write(ctx context.Context, apply write) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	own := &change{apply: apply, done: make(chan error, 1)}
	t.mu.Lock()
	t.queue = append(t.queue, own)
	t.mu.Unlock()

	var err error
	select {
	case err = <-own.done:
	case t.turn <- struct{}{}:
		t.commitQueue(ctx)
		<-t.turn
		err = <-own.done
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return model.Errorf(model.Unavailable, "write the history: %w", err)
	}
	return nil
}

func (t *target) commitQueue(ctx context.Context) {
	t.mu.Lock()
	batch := t.queue
	t.queue = nil
	t.mu.Unlock()
	if len(batch) == 0 {
		return
	}
	// The batch holds others' writes, which this caller's leaving must not undo.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	err := t.transact(ctx, true, func(ctx context.Context, tx *sql.Tx) error {
		for _, change := range batch {
			if err := change.apply(ctx, tx, t.dialect); err != nil {
				return err
			}
		}
		return nil
	})
	for _, change := range batch {
		change.done <- err
	}
}

// exec writes one statement.
func (t *target) exec(ctx context.Context, statement string, args ...any) error {
	return t.write(ctx, func(ctx context.Context, tx *sql.Tx, _ *dialect) error {
		_, err := tx.ExecContext(ctx, statement, args...)
		return err
	})
}
