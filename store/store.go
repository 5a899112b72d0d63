// Package store keeps Headway's history in one SQLite file: operations with
// their attempts, steps and evidence, the audit trail, and revoked sessions.
//
// A write returns once it is committed. One that cannot be made, as on a full
// disk, returns an Unavailable error, and the next one tries afresh. Every
// release opens the files of all earlier ones: add migrations, and edit none.
package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"headway/syncer/model"
)

const (
	fileName    = "headway.db"
	readers     = 4
	callTimeout = 15 * time.Second
)

// Store is the history. It is safe for concurrent use.
type Store struct {
	dir string
	// lock is nil if the disk had no room for it.
	lock *os.File
	// users is shared by all that use db, and held whole to replace or close it.
	users  *semaphore.Weighted
	db     *connections
	closed bool
	// turn is held by the one caller that commits the queue.
	turn chan struct{}

	mu      sync.Mutex
	queue   []*change
	revoked map[string]time.Time
	status  model.Part
}

// connections are those to one file. They are made on first use.
type connections struct {
	path           string
	writer, reader *sql.DB
	// prepared is false only while a disk that was full at the start still is.
	prepared  atomic.Bool
	preparing sync.Mutex

	repairFailure  error
	repairFailedAt time.Time
}

// Open locks the data directory dir for this process, and opens the history in it, creating or upgrading that as needed.
// Losing the history must not stop deploys, so a damaged file is repaired, and a
// full disk fails the calls that follow rather than this one.
func Open(ctx context.Context, dir string) (*Store, error) {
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
	s := &Store{
		dir: dir, lock: lock, users: semaphore.NewWeighted(everyCaller), turn: make(chan struct{}, 1),
		revoked: map[string]time.Time{}, status: model.Part{Name: "History"},
	}
	if err := s.open(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Store) open(ctx context.Context) (err error) {
	if err := errors.Join(takeOver(s.dir, salvagedName, "damaged"), takeOver(s.dir, restoredName, "replaced")); err != nil && !isDiskFault(err) {
		return fmt.Errorf("put the restored history in place: %w", err)
	}
	s.findDamaged()
	path := filepath.Join(s.dir, fileName)
	if s.db, err = newConnections(path); err != nil {
		return err
	}
	switch err = s.use(ctx, func(db *connections) error { return s.prepare(ctx, db) }); {
	case err == nil:
	case isDiskFault(err) || isDamage(err):
		s.noteWrite(fmt.Errorf("open the history: %w", err))
		s.loadRevokedReadOnly(ctx, path)
	default:
		return fmt.Errorf("open %s: %w", path, err)
	}
	return nil
}

// isDiskFault reports whether err may pass once the disk has room again.
func isDiskFault(err error) bool {
	code := sqliteCode(err)
	return code == sqlite3.SQLITE_FULL || code == sqlite3.SQLITE_IOERR || code == sqlite3.SQLITE_CANTOPEN ||
		errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

func newConnections(path string) (*connections, error) {
	writer, err := connect(path, "mode=rw&_txlock=immediate&_pragma=synchronous(normal)&_pragma=foreign_keys(on)&_pragma=journal_size_limit(16777216)", 1)
	if err != nil {
		return nil, err
	}
	reader, err := connect(path, "mode=rw&_pragma=query_only(on)", readers)
	if err != nil {
		return nil, errors.Join(err, writer.Close())
	}
	return &connections{path: path, writer: writer, reader: reader}, nil
}

func (db *connections) close() error { return errors.Join(db.reader.Close(), db.writer.Close()) }

func connect(path, options string, connections int) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	dsn := url.URL{Scheme: "file", Path: filepath.ToSlash(path), RawQuery: "_pragma=busy_timeout(5000)&" + options}
	db, err := sql.Open("sqlite", dsn.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return db, nil
}

// prepare creates the file or brings it up to date, unless that is done.
func (s *Store) prepare(ctx context.Context, db *connections) error {
	if db.prepared.Load() {
		return nil
	}
	db.preparing.Lock()
	defer db.preparing.Unlock()
	if db.prepared.Load() {
		return nil
	}
	// SQLite would let anyone read a file that it creates. Its log files take this one's mode.
	if _, err := os.Stat(db.path); errors.Is(err, fs.ErrNotExist) {
		if err := cmp.Or(os.MkdirAll(s.dir, 0o700), os.WriteFile(db.path, nil, 0o600)); err != nil {
			return fmt.Errorf("create the history: %w", err)
		}
	}
	// An upgrade of a large file takes longer than a call may.
	ctx = context.WithoutCancel(ctx)
	if err := migrate(ctx, db.writer); err != nil {
		// The migrator takes a table of versions that it cannot read for one that is missing.
		if damage := quickCheck(ctx, db.reader); sqliteCode(err) != 0 && isDamage(damage) {
			return damage
		}
		return err
	}
	// This is kept in the file, so it waits until the file is known not to be a newer release's.
	if _, err := db.writer.ExecContext(ctx, `PRAGMA journal_mode = wal`); err != nil {
		return err
	}
	if err := s.loadRevoked(ctx, db.reader); err != nil {
		return err
	}
	db.prepared.Store(true)
	return nil
}

// Close ends all use of the file, and frees the directory.
func (s *Store) Close() (err error) {
	_ = s.users.Acquire(context.Background(), everyCaller) // It fails only when its context ends.
	defer s.users.Release(everyCaller)
	if s.closed = true; s.db != nil {
		err = s.db.close()
	}
	if s.lock != nil {
		err = errors.Join(err, s.lock.Close())
	}
	return err
}

// read runs query on one snapshot of the history. It runs it again if the file had to be repaired.
func (s *Store) read(ctx context.Context, query func(context.Context, *sql.Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := s.use(ctx, func(db *connections) error {
		if err := s.prepare(ctx, db); err != nil {
			return err
		}
		return transact(ctx, db.reader, query)
	})
	if err != nil {
		return model.Errorf(model.Unavailable, "read the history: %w", err)
	}
	return nil
}

func transact(ctx context.Context, db *sql.DB, work func(context.Context, *sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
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

// sqliteCode returns the primary result code in err, or 0.
func sqliteCode(err error) int {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		return failure.Code() & 0xff
	}
	return 0
}
