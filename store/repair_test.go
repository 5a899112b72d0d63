package store

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const (
	pageSize = 4096
	// sampleSize fills several pages of each table.
	sampleSize = 40
)

// fill stores operations, audit entries and a revocation, and returns the closed file.
func fill(t *testing.T) []byte {
	t.Helper()
	dir, ctx := t.TempDir(), t.Context()
	s := openIn(t, dir)
	for i := range sampleSize {
		op := operation(fmt.Sprint("op-", i), "shop", epoch.Add(time.Duration(i)*time.Second), "first", strings.Repeat("x", 200+9000*(i/(sampleSize-1))))
		check(t, s.SaveOperation(ctx, op))
		check(t, s.AddAudit(ctx, AuditEntry{Time: time.Now(), Action: "sync", Detail: strings.Repeat("y", 300)}))
	}
	check(t, s.Close())
	data, err := os.ReadFile(filepath.Join(dir, fileName))
	check(t, err)
	return data
}

// readAll fails t unless every kind of call works, and returns how much is there.
func readAll(t *testing.T, s *Store) (operations, steps, entries int) {
	t.Helper()
	ctx := t.Context()
	check(t, s.SaveOperation(ctx, operation("new", "bank", epoch, "step")))
	check(t, s.AddAudit(ctx, AuditEntry{Time: time.Now(), Action: "new"}))
	check(t, s.Revoke(ctx, fmt.Sprint(rand.Uint64()), time.Now()))
	ops, err := s.Operations(ctx, Filter{App: "shop"})
	check(t, err)
	for _, op := range ops {
		// A repair may find that its row is lost.
		if whole, err := s.history.operation(ctx, op.ID); err != nil {
			t.Fatal(err)
		} else if whole != nil {
			operations, steps = operations+1, steps+len(whole.Steps())
		}
	}
	trail, err := s.Audit(ctx, AuditFilter{Action: "sync"})
	check(t, err)
	return operations, steps, len(trail)
}

func TestHistoryWorksAgainWhicheverPageIsDamaged(t *testing.T) {
	t.Parallel()
	sound, random := fill(t), rand.NewChaCha8([32]byte{1})
	var repaired, muchLost int
	for page := range len(sound) / pageSize {
		dir, data := t.TempDir(), slices.Clone(sound)
		if clear(data[page*pageSize:][:pageSize]); page%2 == 1 {
			_, _ = random.Read(data[page*pageSize:][:pageSize])
		}
		check(t, os.WriteFile(filepath.Join(dir, fileName), data, 0o600))
		s := openIn(t, dir)
		readAll(t, s)
		check(t, fileOf(s).checkFile(t.Context()))
		kept, err := filepath.Glob(filepath.Join(dir, "headway-damaged-*.db"))
		if check(t, err); len(kept) != 1 || !strings.Contains(s.Status().Detail, filepath.Base(kept[0])) || s.Status().Error != "" {
			t.Fatalf("page %d: set aside %v, with the status %+v", page, kept, s.Status())
		}
		check(t, s.Close())

		s = openIn(t, dir)
		operations, steps, entries := readAll(t, s)
		if repaired++; operations < sampleSize/2 || steps < sampleSize || entries < sampleSize/2 {
			muchLost++
		}
		if s.Status().Detail == "" {
			t.Errorf("page %d: a restart forgot the damage", page)
		}
		check(t, s.Close())
	}
	// Only the schema and the roots of the three tables lead to more than a page of rows.
	if repaired < 20 || muchLost > 4 {
		t.Errorf("of %d damaged pages, %d each cost half of a table", repaired, muchLost)
	}
}

func TestUpgradeTakesCredentialsOutOfTheFile(t *testing.T) {
	t.Parallel()
	dir := build(t, `
		PRAGMA journal_mode = wal;
		UPDATE operations SET data = json_set(data, '$.sources', json('[{"repoURL": "https://ada:SECRET@git.example/shop.git"}, {"repoURL": "SECRET@gitea/lib?SECRET"}]'),
			'$.message', 'repository htps://ada:SECRET@git.example/shop.git: the scheme is wrong');
		UPDATE steps SET data = json_set(data, '$.message', 'Get "https://git.example/shop.git?token=SECRET": EOF');
		INSERT INTO audit VALUES (7, 0, 'ada', '', 'add-repository', '', 'team/SECRET@git.example/shop.git', 'repository ada:SECRET@git.example/shop.git: no scheme');
		INSERT INTO audit VALUES (8, 0, 'ada', '', 'expired', '', replace(hex(zeroblob(9000)), '00', 'SECRET'), '');
		DELETE FROM audit WHERE id = 8;`)
	s := openIn(t, dir)
	op := sampleOperations(t, s)[0]
	entries, err := s.Audit(t.Context(), AuditFilter{Action: "add-repository"})
	if check(t, err); op.Sources[0].RepoURL != "https://git.example/shop.git" || entries[0].Detail != "team/git.example/shop.git" {
		t.Errorf("the upgrade left %+v and %+v", op.Sources, entries)
	}
	op.ID, op.Message = "new", "repository https://ada:SECRET@git.example/shop.git: refused"
	check(t, s.SaveOperation(t.Context(), op))
	files, err := filepath.Glob(filepath.Join(dir, fileName+"*"))
	check(t, err)
	for _, file := range files {
		if data, _ := os.ReadFile(file); bytes.Contains(data, []byte("SECRET")) {
			t.Errorf("%s holds a credential", filepath.Base(file))
		}
	}
}
