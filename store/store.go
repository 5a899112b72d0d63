// Package store keeps Headway's history in one SQLite file: operations with
// their attempts, steps and evidence, the audit trail, and revoked sessions.
//
// A write returns once it is committed. One that cannot be made, as on a full
// disk, returns an Unavailable error, and the next one tries afresh. Every
// release opens the files of all earlier ones: add migrations, and edit none.
package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pressly/goose/v3"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"headway/syncer/model"
)

const (
	fileName    = "headway.db"
	readers     = 4
	callTimeout = 15 * time.Second
)

//go:embed migrations/*.sql
var migrations embed.FS

// Store is the history. It is safe for concurrent use.
type Store struct {
	lock           *os.File
	writer, reader *sql.DB
	// migrated is false only while a disk that was full at the start still is.
	migrated atomic.Bool
	// turn is held by the one caller that commits the queue.
	turn chan struct{}

	mu      sync.Mutex
	queue   []*change
	revoked map[string]time.Time
}

// Open claims the data folder dir for this process, and opens the history in it, creating or upgrading that as needed.
// Losing the history must not stop deploys, so a damaged file is set aside, and a
// full disk fails the calls that follow rather than this one.
func Open(ctx context.Context, dir string) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the data folder: %w", err)
	}
	lock, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, fmt.Errorf("write to the data folder: %w", err)
	}
	if taken(lock) {
		return nil, errors.Join(fmt.Errorf("another Headway is using the data folder %s: stop it, or give this one its own --data-dir", dir), lock.Close())
	}
	s, err := openSound(ctx, dir)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	s.lock = lock
	return s, nil
}

func openSound(ctx context.Context, dir string) (*Store, error) {
	if err := takeRestored(dir); err != nil {
		return nil, fmt.Errorf("put the restored history in place: %w", err)
	}
	path := filepath.Join(dir, fileName)
	s, err := open(ctx, path)
	if code := sqliteCode(err); code == sqlite3.SQLITE_CORRUPT || code == sqlite3.SQLITE_NOTADB {
		aside, moveErr := setAside(path, "damaged")
		if moveErr != nil {
			return nil, errors.Join(err, moveErr)
		}
		slog.ErrorContext(ctx, "the history is damaged, so a new one begins", "error", err, "kept", aside)
		return open(ctx, path)
	}
	return s, err
}

func open(ctx context.Context, path string) (*Store, error) {
	// SQLite would let anyone read a file that it creates. Its log files take this one's mode.
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			return nil, fmt.Errorf("create the history: %w", err)
		}
	}
	writer, err := connect(path, "_txlock=immediate&_pragma=synchronous(normal)&_pragma=foreign_keys(on)&_pragma=journal_size_limit(16777216)", 1)
	if err != nil {
		return nil, err
	}
	reader, err := connect(path, "_pragma=query_only(on)", readers)
	if err != nil {
		return nil, errors.Join(err, writer.Close())
	}
	s := &Store{writer: writer, reader: reader, turn: make(chan struct{}, 1), revoked: map[string]time.Time{}}
	err = s.prepare(ctx)
	if code := sqliteCode(err); err != nil && code != sqlite3.SQLITE_FULL && code != sqlite3.SQLITE_IOERR {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), reader.Close(), writer.Close())
	}
	return s, nil
}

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

// prepare brings the file up to date, unless that is done. The caller has the turn, or is Open.
func (s *Store) prepare(ctx context.Context) error {
	if s.migrated.Load() {
		return nil
	}
	if err := migrate(ctx, s.writer); err != nil {
		return err
	}
	// This is kept in the file, so it waits until the file is known not to be a newer release's.
	if _, err := s.writer.ExecContext(ctx, `PRAGMA journal_mode = wal`); err != nil {
		return err
	}
	if err := s.loadRevoked(ctx); err != nil {
		return err
	}
	s.migrated.Store(true)
	return nil
}

func migrate(ctx context.Context, db *sql.DB) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectSQLite3, db, files, goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	found, known, err := provider.GetVersions(ctx)
	if err != nil {
		return err
	}
	if found > known {
		return fmt.Errorf("a newer release of Headway wrote this history (format %d, and this release reads up to %d): "+
			"run that release, or restore a backup from before the upgrade", found, known)
	}
	_, err = provider.Up(ctx)
	return err
}

// Close ends all use of the file, and frees the folder.
func (s *Store) Close() error { return errors.Join(s.reader.Close(), s.writer.Close(), s.lock.Close()) }

// read runs query on one snapshot of the history.
func (s *Store) read(ctx context.Context, query func(context.Context, *sql.Tx) error) error {
	if !s.migrated.Load() {
		if err := s.write(ctx, func(context.Context, *sql.Tx) error { return nil }); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := transact(ctx, s.reader, query); err != nil {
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
