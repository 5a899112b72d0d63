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
func (s *Store) use(ctx context.Context, work func(*connections) error) error {
	try := func() (*connections, error) {
		if err := s.users.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		defer s.users.Release(1)
		return s.db, work(s.db)
	}
	db, err := try()
	if !isDamage(err) {
		return err
	}
	// A repair may take longer than the caller waits.
	done := make(chan error, 1)
	go func(damage error) { done <- s.repair(context.WithoutCancel(ctx), db, damage) }(err)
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
func (s *Store) repair(ctx context.Context, damaged *connections, damage error) error {
	if err := s.users.Acquire(ctx, everyCaller); err != nil {
		return err
	}
	defer s.users.Release(everyCaller)
	if s.db != damaged || s.closed {
		return nil
	}
	if time.Since(damaged.repairFailedAt) < repairPause {
		return damaged.repairFailure
	}
	err := withScratch(s.dir, func(scratch *os.File) error {
		fresh, err := connect(scratch.Name(), "mode=rw", 1)
		if err != nil {
			return err
		}
		if err := errors.Join(salvage(ctx, damaged.reader, fresh), fresh.Close()); err != nil {
			return err
		}
		return os.Rename(scratch.Name(), filepath.Join(s.dir, salvagedName))
	})
	if err != nil {
		damaged.repairFailure, damaged.repairFailedAt = err, time.Now()
		return err
	}
	next, err := newConnections(filepath.Join(s.dir, fileName))
	if err != nil {
		return err
	}
	_ = damaged.close() // Whatever it still had to write has been copied.
	err = takeOver(s.dir, salvagedName, "damaged")
	s.db = next
	s.findDamaged()
	slog.ErrorContext(ctx, "the history was damaged; what could be read is saved, and the file is set aside", "error", damage, "directory", s.dir)
	return err
}

// checkFile reads every page, to find damage that no call has met yet.
func (s *Store) checkFile(ctx context.Context) error {
	return s.use(ctx, func(db *connections) error {
		if err := s.prepare(ctx, db); err != nil {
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
func (s *Store) findDamaged() {
	entries, _ := os.ReadDir(s.dir) // Then there is none to name.
	note := ""
	for _, entry := range entries {
		if matches, _ := filepath.Match("headway-damaged-*.db", entry.Name()); matches {
			note = fileName + " was damaged. What could be read of it was saved, and it was set aside as " + entry.Name() + ". Some entries may be missing."
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status.Detail = note
}

// Status says whether the last write failed, and whether a damaged file was set aside.
func (s *Store) Status() model.Part {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.status
}

func (s *Store) noteWrite(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.status.Fail(err, time.Now().Add(repairPause))
	} else {
		s.status.Contact = model.Contact{LastSuccess: time.Now()}
	}
}
