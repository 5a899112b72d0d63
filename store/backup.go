package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// restoredName is a checked backup that waits for the next start.
const restoredName = "restored.db"

// Backup writes a consistent copy of the history in dir, as an SQLite file. Another process may be using it.
func Backup(ctx context.Context, dir string, w io.Writer) error {
	path := filepath.Join(dir, fileName)
	if _, err := os.Stat(path); err != nil {
		return fmt.Errorf("no history in the data directory: %w", err)
	}
	return withScratch(dir, func(scratch *os.File) error {
		db, err := connect(path, "mode=rw", 1)
		if err != nil {
			return err
		}
		_, err = db.ExecContext(ctx, `VACUUM INTO ?`, scratch.Name())
		if err := errors.Join(err, db.Close()); err != nil {
			return fmt.Errorf("copy %s: %w", path, err)
		}
		// A reader that leaves early ends this process by SIGPIPE, with no cleanup. The open file needs no name.
		_ = os.Remove(scratch.Name())
		_, err = io.Copy(w, scratch)
		return err
	})
}

// Restore checks a backup and leaves it in dir, where the next Open puts it in the history's place.
func Restore(ctx context.Context, dir string, backup io.Reader) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return withScratch(dir, func(scratch *os.File) error {
		if _, err := io.Copy(scratch, backup); err != nil {
			return err
		}
		if err := scratch.Sync(); err != nil {
			return err
		}
		db, err := connect(scratch.Name(), "mode=rw", 1)
		if err != nil {
			return err
		}
		if err := errors.Join(checkBackup(ctx, db), db.Close()); err != nil {
			return fmt.Errorf("the backup cannot be used, and nothing was changed: %w", err)
		}
		return os.Rename(scratch.Name(), filepath.Join(dir, restoredName))
	})
}

func checkBackup(ctx context.Context, db *sql.DB) error {
	if err := quickCheck(ctx, db); err != nil {
		return err
	}
	if _, err := db.ExecContext(ctx, `SELECT 1 FROM goose_db_version, operations LIMIT 1`); err != nil {
		return fmt.Errorf("it is not Headway's history: %w", err)
	}
	return migrate(ctx, db)
}

// withScratch lends a private file in the data directory, which may be the only place that can be written.
func withScratch(dir string, use func(*os.File) error) error {
	scratch, err := os.CreateTemp(dir, "scratch-*.db")
	if err != nil {
		return err
	}
	defer func() {
		_ = scratch.Close()
		_ = os.Remove(scratch.Name()) // It is gone already if use kept it.
	}()
	return use(scratch)
}

// takeOver puts the file called name, if there is one, in the history's place.
// The history is renamed with its log files, which must not meet another database of that name.
func takeOver(dir, name, why string) error {
	next, path := filepath.Join(dir, name), filepath.Join(dir, fileName)
	if _, err := os.Stat(next); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	aside := fmt.Sprintf("%s-%s-%s.db", strings.TrimSuffix(path, ".db"), why, time.Now().UTC().Format("20060102T150405.000"))
	for _, suffix := range []string{"-shm", "-wal", ""} {
		if err := os.Rename(path+suffix, aside+suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return os.Rename(next, path)
}
