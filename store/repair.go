package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"time"

	sqlite3 "modernc.org/sqlite/lib"

	"headway/syncer/model"
)

const (
	// salvagedName is the new history, from when it is whole until it has the place of the damaged one.
	salvagedName = "salvaged.db"
	// repairPause keeps a repair that fails, as on a full disk, from being tried by every call.
	repairPause = 10 * time.Second
	// everyCaller is the weight that keeps all others from using the connections.
	everyCaller = math.MaxInt64
)

// errDamaged marks damage that SQLite does not report as such.
var errDamaged = errors.New("the file is damaged")

func isDamage(err error) bool {
	code := sqliteCode(err)
	return code == sqlite3.SQLITE_CORRUPT || code == sqlite3.SQLITE_NOTADB || errors.Is(err, errDamaged)
}

// decode reads a stored value. SQLite has no checksums, so a page of text that was overwritten shows only here.
func decode[T any](data []byte, into *T) error {
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	return nil
}

// use lends the connections to work. If that finds the file damaged, it runs again on the repaired one.
func (f *file) use(ctx context.Context, work func(*connections) error) error {
	try := func() (*connections, error) {
		if err := f.users.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer f.users.Release(1)
		return f.db, work(f.db)
	}
	db, err := try()
	if !isDamage(err) {
		return err
	}
	// A repair may take longer than the caller waits.
	done := make(chan error, 1)
	go func(damage error) { done <- f.repair(context.WithoutCancel(ctx), db, damage) }(err)
	select {
	case failure := <-done:
		if failure != nil {
			return fmt.Errorf("%w, and it could not be repaired: %w", err, failure)
		}
	case <-ctx.Done():
		return fmt.Errorf("%w, and it is being repaired", err)
	}
	_, err = try()
	return err
}

// repair replaces the file by one with all that can be read of it, unless another caller has done so.
func (f *file) repair(ctx context.Context, damaged *connections, damage error) error {
	if err := f.users.Acquire(ctx, everyCaller); err != nil {
		return err
	}
	defer f.users.Release(everyCaller)
	if f.db != damaged || f.closed {
		return nil
	}
	if time.Since(damaged.repairFailedAt) < repairPause {
		return damaged.repairFailure
	}
	err := withScratch(f.dir, func(scratch *os.File) error {
		fresh, err := connect(scratch.Name(), "mode=rw", 1)
		if err != nil {
			return err
		}
		if err := errors.Join(salvage(ctx, damaged.reader, fresh), fresh.Close()); err != nil {
			return err
		}
		return os.Rename(scratch.Name(), filepath.Join(f.dir, salvagedName))
	})
	if err != nil {
		damaged.repairFailure, damaged.repairFailedAt = err, time.Now()
		return err
	}
	next, err := newConnections(filepath.Join(f.dir, fileName))
	if err != nil {
		return err
	}
	_ = damaged.close() // Whatever it still had to write has been copied.
	err = takeOver(f.dir, salvagedName, "damaged")
	f.db = next
	f.findDamaged()
	slog.ErrorContext(ctx, "the history was damaged; what could be read is saved, and the file is set aside", "error", damage, "directory", f.dir)
	return err
}

// checkFile reads every page, to find damage that no call has met yet.
func (f *file) checkFile(ctx context.Context) error {
	return f.use(ctx, func(db *connections) error {
		if err := f.prepare(ctx, db); err != nil {
			return err
		}
		return quickCheck(ctx, db.reader)
	})
}

func quickCheck(ctx context.Context, db *sql.DB) error {
	var verdict string
	if err := db.QueryRowContext(ctx, `PRAGMA quick_check(1)`).Scan(&verdict); err != nil {
		return err
	}
	if verdict != "ok" {
		return fmt.Errorf("%w: %s", errDamaged, verdict)
	}
	return nil
}

// findDamaged notes the newest damaged file that was set aside, for as long as it is there.
func (f *file) findDamaged() {
	entries, _ := os.ReadDir(f.dir) // Then there is none to name.
	note := ""
	for _, entry := range entries {
		if matches, _ := filepath.Match("headway-damaged-*.db", entry.Name()); matches {
			note = fileName + " was damaged. What could be read of it was saved, and it was set aside as " + entry.Name() + ". Some entries may be missing."
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.part.Detail = note
}

// status says whether the last write failed, and whether a damaged file was set aside.
func (f *file) status() model.Part {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.part
}

func (f *file) noteWrite(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err != nil {
		f.part.Fail(err, time.Now().Add(repairPause))
	} else {
		f.part.Contact = model.Contact{LastSuccess: time.Now()}
	}
}
