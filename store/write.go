package store

import (
	"context"
	"database/sql"

	"headway/syncer/model"
)

// change is a write that waits to be committed.
type change struct {
	apply func(context.Context, *sql.Tx) error
	done  chan error
}

// write queues apply and returns once it is committed. Whichever caller gets
// the turn commits all that is queued by then, so many apps share a transaction.
func (s *Store) write(ctx context.Context, apply func(context.Context, *sql.Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	own := &change{apply: apply, done: make(chan error, 1)}
	s.mu.Lock()
	s.queue = append(s.queue, own)
	s.mu.Unlock()

	var err error
	select {
	case err = <-own.done:
	case s.turn <- struct{}{}:
		s.commitQueue(ctx)
		<-s.turn
		err = <-own.done
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return model.Errorf(model.Unavailable, "write the history: %w", err)
	}
	return nil
}

func (s *Store) commitQueue(ctx context.Context) {
	s.mu.Lock()
	batch := s.queue
	s.queue = nil
	s.mu.Unlock()
	if len(batch) == 0 {
		return
	}
	// The batch holds others' writes, which this caller's leaving must not undo.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	err := s.commit(ctx, batch)
	for _, change := range batch {
		change.done <- err
	}
}

func (s *Store) commit(ctx context.Context, batch []*change) error {
	err := s.use(ctx, func(db *connections) error {
		if err := s.prepare(ctx, db); err != nil {
			return err
		}
		return transact(ctx, db.writer, func(ctx context.Context, tx *sql.Tx) error {
			for _, change := range batch {
				if err := change.apply(ctx, tx); err != nil {
					return err
				}
			}
			return nil
		})
	})
	s.noteWrite(err)
	return err
}

// exec writes one statement.
func (s *Store) exec(ctx context.Context, statement string, args ...any) error {
	return s.write(ctx, func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, statement, args...)
		return err
	})
}
