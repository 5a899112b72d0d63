// Package store keeps Headway's history: operations with their attempts, steps and evidence, the audit trail,
// and revoked sessions. It is one SQLite file, or a PostgreSQL database that replicas share.
//
// A write returns once it is committed. One that cannot be made, as on a full
// disk, returns an Unavailable error, and the next one tries afresh. Every
// release opens the files of all earlier ones: add migrations, and edit none.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"headway/syncer/model"
)

const callTimeout = 15 * time.Second

// database is a file or a server.
type database interface {
	// transact runs work on one snapshot, or with writes in a transaction that may change something.
	transact(ctx context.Context, writes bool, work func(context.Context, *sql.Tx) error) error
	// maintain does what is due, and says when to call it again.
	maintain(ctx context.Context) time.Duration
	status() model.Part
	close() error
}

// Store is the history. It is safe for concurrent use.
type Store struct {
	dir string
	// lock is nil if the disk had no room for it.
	lock    *os.File
	history *target
	// spool takes what a server cannot now. It is nil if the history is a file.
	spool *target
	// spooled means that it may hold something.
	spooled atomic.Bool
	revoked revocations
}

// Open locks the data directory dir for this process, and opens the history, creating or upgrading that as needed.
// It is in PostgreSQL if there is a databaseURL, and else in dir. Losing the history must not stop deploys, so a
// damaged file is repaired, and a full disk or a server that is down fails the calls that follow rather than this one.
func Open(ctx context.Context, dir, databaseURL string) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil && !isDiskFault(err) {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	lock, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if _, absent := os.Stat(dir); err != nil && absent == nil && !isDiskFault(err) {
		return nil, fmt.Errorf("write to the data directory: %w", err)
	}
	if lock != nil && taken(lock) {
		return nil, errors.Join(fmt.Errorf("another Headway is using the data directory %s: stop it, or give this one its own --data-dir", dir), lock.Close())
	}
	s := &Store{dir: dir, lock: lock}
	if err := s.open(ctx, databaseURL); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Store) open(ctx context.Context, databaseURL string) error {
	dir := s.dir
	if databaseURL != "" {
		dir = filepath.Join(dir, spoolName)
	}
	local, err := openFile(ctx, dir, &s.revoked)
	if err != nil {
		return err
	}
	if s.history = newTarget(local, sqliteDialect); databaseURL == "" {
		return nil
	}
	shared, err := openServer(databaseURL, &s.revoked)
	if err != nil {
		return err
	}
	s.history, s.spool = newTarget(shared, postgresDialect), s.history
	s.spooled.Store(true)
	if err := shared.probe(ctx); errors.Is(err, errNewer) {
		return err
	}
	return nil
}

// Close ends all use of the history, and frees the directory.
func (s *Store) Close() (err error) {
	for _, t := range []*target{s.history, s.spool} {
		if t != nil {
			err = errors.Join(err, t.close())
		}
	}
	if s.lock != nil {
		err = errors.Join(err, free(s.lock))
	}
	return err
}

// Run expires old entries each hour, looks after the database, and sends a server what it has missed, until ctx ends.
// The rest of the store works without it.
func (s *Store) Run(ctx context.Context) error {
	var tidying sync.WaitGroup
	defer tidying.Wait()
	tidying.Go(func() { s.tidy(ctx) })
	for {
		pause := s.history.maintain(ctx)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
	}
}

// tidy is apart from maintain, which must go on while this waits for a server that hangs.
func (s *Store) tidy(ctx context.Context) {
	for expired := (time.Time{}); ctx.Err() == nil; {
		s.catchUp(ctx)
		if time.Since(expired) > time.Hour && (s.spool == nil || s.history.status().Error == "") {
			expired = time.Now()
			if err := s.expire(ctx, expired); err != nil && ctx.Err() == nil {
				slog.WarnContext(ctx, "old history could not be removed", "error", err)
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(probeEvery):
		}
	}
}

// Status says whether the history can be written, and what else there is to know of it.
func (s *Store) Status() model.Part {
	part := s.history.status()
	if part.Name = "History"; s.spool == nil {
		return part
	}
	switch unsent := s.spool.status().Error; {
	case part.Error != "" && unsent != "":
		part.Error += ". New entries cannot be kept in the data directory either: " + unsent
	case part.Error != "":
		part.Error += ". Syncs go on. New entries wait in the data directory, and are sent when it is back."
	case awaitsMove(s.dir):
		part.Detail += ". The data directory has an earlier history, which is not shown: run headway move-history."
	}
	return part
}

func (s *Store) read(ctx context.Context, query func(context.Context, *sql.Tx) error) error {
	return s.history.read(ctx, query)
}

// keep writes to the history, or else to the spool.
func (s *Store) keep(ctx context.Context, apply write) error {
	err := s.history.write(ctx, apply)
	if err == nil || s.spool == nil {
		return err
	}
	defer s.spooled.Store(true)
	return s.spool.write(context.WithoutCancel(ctx), apply)
}

func transact(ctx context.Context, db *sql.DB, options *sql.TxOptions, work func(context.Context, *sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, options)
	if err != nil {
		return err
	}
	if err := work(ctx, tx); err != nil {
		_ = tx.Rollback() // SQLite has already rolled back after the worst errors, and then says so.
		return err
	}
	return tx.Commit()
}

// eachRow calls visit for each row, until it returns false.
func eachRow(ctx context.Context, tx *sql.Tx, query string, args []any, visit func(*sql.Rows) (more bool, err error)) error {
	rows, err := tx.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		if more, err := visit(rows); err != nil || !more {
			return err
		}
	}
	return rows.Err()
}
