package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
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
	fileName = "headway.db"
	readers  = 4
)

// file is a history in SQLite, which repairs itself. It is safe for concurrent use.
type file struct {
	dir     string
	revoked *revocations

	// users is shared by all that use db, and held whole to replace or close it.
	users  *semaphore.Weighted
	db     *connections
	closed bool

	mu   sync.Mutex
	part model.Part
	// checkedAt is for maintain alone.
	checkedAt time.Time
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

// openFile creates or upgrades the file in dir as needed. A full disk fails the calls that follow rather than this one.
func openFile(ctx context.Context, dir string, revoked *revocations) (_ *file, err error) {
	if err := errors.Join(takeOver(dir, salvagedName, "damaged"), takeOver(dir, restoredName, "replaced")); err != nil && !isDiskFault(err) {
		return nil, fmt.Errorf("put the restored history in place: %w", err)
	}
	f, path := &file{dir: dir, revoked: revoked, users: semaphore.NewWeighted(everyCaller)}, filepath.Join(dir, fileName)
	f.findDamaged()
	if f.db, err = newConnections(path); err != nil {
		return nil, err
	}
	switch err = f.use(ctx, func(db *connections) error { return f.prepare(ctx, db) }); {
	case err == nil:
	case isDiskFault(err) || isDamage(err):
		f.noteWrite(fmt.Errorf("open the history: %w", err))
		// On a disk this full, SQLite cannot make the files that even a reader needs.
		if db, err := connect(path, "mode=ro&immutable=1", 1); err == nil {
			_ = transact(ctx, db, nil, revoked.load) // A new file has none, and status reports any other fault.
			_ = db.Close()
		}
	default:
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), f.close())
	}
	return f, nil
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
func (f *file) prepare(ctx context.Context, db *connections) error {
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
		if err := cmp.Or(os.MkdirAll(f.dir, 0o700), os.WriteFile(db.path, nil, 0o600)); err != nil {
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
	if err := transact(ctx, db.reader, nil, f.revoked.load); err != nil {
		return err
	}
	db.prepared.Store(true)
	return nil
}

func (f *file) close() error {
	_ = f.users.Acquire(context.Background(), everyCaller) // It fails only when its context ends.
	defer f.users.Release(everyCaller)
	f.closed = true
	return f.db.close()
}

// transact runs work again if the file had to be repaired.
func (f *file) transact(ctx context.Context, writes bool, work func(context.Context, *sql.Tx) error) error {
	err := f.use(ctx, func(db *connections) error {
		if err := f.prepare(ctx, db); err != nil {
			return err
		}
		if writes {
			return transact(ctx, db.writer, nil, work)
		}
		return transact(ctx, db.reader, nil, work)
	})
	if writes {
		f.noteWrite(err)
	}
	return err
}

// maintain looks for damage each day, and finds out when a write that failed would work again.
func (f *file) maintain(ctx context.Context) (next time.Duration) {
	if f.status().Error != "" {
		_ = f.transact(ctx, true, func(ctx context.Context, tx *sql.Tx) error { // It writes one page, and status has the outcome.
			_, err := tx.ExecContext(ctx, `PRAGMA user_version = 0`)
			return err
		})
	}
	if time.Since(f.checkedAt) > 24*time.Hour {
		f.checkedAt = time.Now()
		if err := f.checkFile(ctx); err != nil && ctx.Err() == nil {
			slog.WarnContext(ctx, "the history could not be checked", "error", err)
		}
	}
	if f.status().Detail != "" {
		f.findDamaged()
	}
	return repairPause
}

// sqliteCode returns the primary result code in err, or 0.
func sqliteCode(err error) int {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		return failure.Code() & 0xff
	}
	return 0
}
