package store

import (
	stdcmp "cmp"
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/sandbox/sandboxtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

type failer interface {
	Helper()
	Fatal(...any)
}

func check(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openIn(t testing.TB, dir string) *Store { return openWith(t, dir, "") }

func openWith(t testing.TB, dir, databaseURL string) *Store {
	t.Helper()
	s, err := Open(t.Context(), dir, databaseURL)
	check(t, err)
	t.Cleanup(func() { _ = s.Close() }) // Some tests have closed it.
	return s
}

func fileOf(s *Store) *file { return s.history.database.(*file) }

// onBoth runs a test with SQLite and with PostgreSQL. Each call of open gives the same history.
func onBoth(t *testing.T, test func(t *testing.T, open func() *Store)) {
	t.Parallel()
	for _, name := range []string{"SQLite", "PostgreSQL"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, databaseURL := filepath.Join(t.TempDir(), "odd ?#% name"), ""
			if name == "PostgreSQL" {
				databaseURL = sandboxtest.Postgres(t).NewDatabase(t)
			}
			var last *Store
			test(t, func() *Store {
				last = openWith(t, dir, databaseURL)
				return last
			})
			if last.spool != nil && count(t, last.spool, "operations")+count(t, last.spool, "audit") > 0 {
				t.Errorf("a write was refused: %s", last.Status().Error)
			}
		})
	}
}

func count(t *testing.T, in *target, table string) (rows int) {
	t.Helper()
	check(t, in.read(t.Context(), func(ctx context.Context, tx *sql.Tx) error {
		return tx.QueryRowContext(ctx, `SELECT count(*) FROM `+table).Scan(&rows)
	}))
	return rows
}

func operation(id, app string, started time.Time, steps ...string) *model.Operation {
	op := &model.Operation{ID: id, App: app, Project: "default", Kind: model.KindSync, Phase: api.Running, StartedAt: started, Attempts: []model.Attempt{{}}}
	for _, message := range steps {
		op.Attempts[0].Steps = append(op.Attempts[0].Steps, model.Step{Message: message, Evidence: []model.Evidence{{Title: "Log", Text: message}}})
	}
	return op
}

func ids(t *testing.T, s *Store, f Filter) string {
	t.Helper()
	ops, err := s.Operations(t.Context(), f)
	check(t, err)
	var found []string
	for _, op := range ops {
		found = append(found, op.ID)
	}
	return strings.Join(found, " ")
}

func TestAnySeriesOfSavesReadsBackAsTheLast(t *testing.T) {
	onBoth(t, func(t *testing.T, open func() *Store) {
		s, ctx := open(), t.Context()
		rapid.Check(t, func(t *rapid.T) {
			op := operation("op", "shop", epoch)
			op.Phase, op.Attempts = rapid.SampledFrom([]api.OperationPhase{api.Running, api.Running, api.Failed}).Draw(t, "phase"), nil
			for _, messages := range rapid.SliceOfN(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "'\x00é"}), 0, 3), 0, 3).Draw(t, "attempts") {
				op.Attempts = append(op.Attempts, operation("", "", epoch, messages...).Attempts...)
			}
			check(t, s.SaveOperation(ctx, op))
			got, err := s.Operation(ctx, "op")
			check(t, err)
			if diff := cmp.Diff(op, got, cmpopts.EquateEmpty()); diff != "" {
				t.Fatal(diff)
			}
		})
	})
}

func TestOnlyChangedStepsAreWritten(t *testing.T) {
	t.Parallel()
	s := openIn(t, t.TempDir())
	changes := func() (n int) {
		check(t, fileOf(s).db.writer.QueryRowContext(t.Context(), `SELECT total_changes()`).Scan(&n))
		return n
	}
	op := operation("op", "shop", epoch, slices.Repeat([]string{"pending"}, 50)...)
	check(t, s.SaveOperation(t.Context(), op))
	before := changes()
	op.Attempts[0].Steps[7].Message = "done"
	check(t, s.SaveOperation(t.Context(), op))
	if rows := changes() - before; rows != 2 {
		t.Errorf("%d rows were written, want the operation and one step", rows)
	}
}

func TestDamagedChecksumsFailNoSave(t *testing.T) {
	onBoth(t, func(t *testing.T, open func() *Store) {
		s, op := open(), operation("op", "shop", epoch, "step")
		check(t, s.SaveOperation(t.Context(), op))
		check(t, s.history.exec(t.Context(), `UPDATE operations SET checksums = '[['`))
		check(t, s.SaveOperation(t.Context(), op))
	})
}

func TestParallelSavesSurviveARestart(t *testing.T) {
	onBoth(t, func(t *testing.T, open func() *Store) {
		s := open()
		var apps sync.WaitGroup
		for i := range 20 {
			apps.Go(func() {
				for _, message := range []string{"first", "last"} {
					if err := s.SaveOperation(t.Context(), operation(fmt.Sprint("op", i), fmt.Sprint("app", i), epoch, message)); err != nil {
						t.Error(err)
					}
				}
			})
		}
		apps.Wait()
		check(t, s.Revoke(t.Context(), "session", time.Now().Add(time.Hour)))
		check(t, s.Close())

		s = open()
		for i := range 20 {
			ops, err := s.Operations(t.Context(), Filter{App: fmt.Sprint("app", i), Limit: 1})
			check(t, err)
			op, err := s.Operation(t.Context(), ops[0].ID)
			if check(t, err); op == nil || op.Steps()[0].Message != "last" {
				t.Errorf("app%d has %+v", i, op)
			}
		}
		if !s.Revoked("session") || s.Revoked("other") {
			t.Error("the revoked sessions are not those from before")
		}
		if ids, err := s.Unfinished(t.Context(), "none"); ids != nil || err != nil {
			t.Errorf("an app with no history has %v, %v", ids, err)
		}
		if _, err := s.Operation(t.Context(), "none"); model.CodeOf(err) != model.NotFound {
			t.Errorf("an unknown operation gives %v", err)
		}
		info, err := os.Stat(filepath.Join(stdcmp.Or(s.spool, s.history).database.(*file).dir, fileName+"-wal"))
		if check(t, err); info.Mode().Perm() != 0o600 {
			t.Errorf("the history's log has the mode %v", info.Mode())
		}
	})
}

func TestFiltersAndPages(t *testing.T) {
	onBoth(t, func(t *testing.T, open func() *Store) {
		s := open()
		for i, app := range []string{"shop", "bank", "shop", "bank", "shop"} {
			op := operation(fmt.Sprint(i), app, epoch.Add(time.Duration(i/2)*time.Second)) // Some begin in the same instant.
			if i == 2 {
				op.Phase, op.Kind, op.Actor = api.Failed, model.KindDelete, "ada"
			}
			check(t, s.SaveOperation(t.Context(), op))
			check(t, s.AddAudit(t.Context(), AuditEntry{Time: epoch, Actor: "ada", Action: "sync", App: app}))
		}
		onlyBank := func(_, app string) bool { return app == "bank" }
		for want, filters := range map[string][]Filter{
			"4 3 2 1 0": {{}},
			"4 2 0":     {{App: "shop"}},
			"2":         {{Phase: api.Failed}, {Kind: model.KindDelete}, {Actor: "ada"}, {Before: "3", Limit: 1}},
			"3 1":       {{Visible: onlyBank, Limit: 2}},
			"":          {{App: "' OR 1=1 --"}, {Before: "0"}},
		} {
			for _, f := range filters {
				if got := ids(t, s, f); got != want {
					t.Errorf("%+v gives %q, want %q", f, got, want)
				}
			}
		}
		entries, err := s.Audit(t.Context(), AuditFilter{App: "shop", Actor: "ada", Action: "sync", Before: 5, Limit: 1})
		if check(t, err); len(entries) != 1 || entries[0].ID != 3 || !entries[0].Time.Equal(epoch) {
			t.Errorf("the audit page is %+v", entries)
		}
	})
}

func FuzzPagesListEachMatchOnce(f *testing.F) {
	s, names := openIn(f, f.TempDir()), []string{"shop", "Shop", "s_op", "%", "7", "shop\x00x", "'"}
	var newestFirst []*model.Operation
	for i := range 30 {
		op := operation(fmt.Sprint("op", i), names[i%7], epoch.Add(time.Duration(i/4)*time.Second))
		op.Actor = names[i%3]
		check(f, s.SaveOperation(f.Context(), op))
		newestFirst = slices.Insert(newestFirst, 0, op)
		f.Add(op.App, names[i%2][:i%2*4], names[i%5], uint8(i/3))
	}
	f.Add("", "", "shop", uint8(2))
	f.Fuzz(func(t *testing.T, app, actor, hidden string, limit uint8) {
		var got, want []string
		for _, op := range newestFirst {
			if (app == "" || app == op.App) && (actor == "" || actor == op.Actor) && op.App != hidden {
				want = append(want, op.ID)
			}
		}
		filter := Filter{App: app, Actor: actor, Limit: int(limit), Visible: func(_, app string) bool { return app != hidden }}
		for len(got) <= len(want) {
			page := strings.Fields(ids(t, s, filter))
			if len(page) == 0 {
				break
			}
			got, filter.Before = append(got, page...), page[len(page)-1]
		}
		if !slices.Equal(got, want) {
			t.Errorf("the pages hold %v, want %v", got, want)
		}
	})
}

func TestFullDiskIsAnErrorAndMends(t *testing.T) {
	t.Parallel()
	s, ctx := openIn(t, t.TempDir()), t.Context()
	check(t, s.SaveOperation(ctx, operation("op", "shop", epoch, "small")))
	// At its page limit SQLite fails just as it does when the disk is full.
	_, err := fileOf(s).db.writer.ExecContext(ctx, `PRAGMA max_page_count = 1`)
	check(t, err)
	large := operation("op", "shop", epoch, strings.Repeat("x", 50_000))
	var writers sync.WaitGroup
	for range 4 {
		writers.Go(func() {
			if err := s.SaveOperation(ctx, large); model.CodeOf(err) != model.Unavailable || !strings.Contains(err.Error(), "full") {
				t.Errorf("a save on a full disk gives %v", err)
			}
		})
	}
	writers.Wait()
	op, err := s.Operation(ctx, "op")
	if check(t, err); op.Steps()[0].Message != "small" {
		t.Error("a failed save left a trace")
	}

	_, err = fileOf(s).db.writer.ExecContext(ctx, `PRAGMA max_page_count = 1000000`)
	check(t, err)
	check(t, s.SaveOperation(ctx, large))
	op, err = s.Operation(ctx, "op")
	if check(t, err); len(op.Steps()[0].Message) != 50_000 {
		t.Error("the step that could not be written was later taken for stored")
	}
}

func TestOldEntriesExpire(t *testing.T) {
	onBoth(t, func(t *testing.T, open func() *Store) {
		s, ctx, now := open(), t.Context(), epoch.Add(2*auditAge)
		for i := range fewestPerApp + 2 {
			check(t, s.SaveOperation(ctx, operation(fmt.Sprint("old", i), "quiet", epoch.Add(time.Duration(i)*time.Hour), "step")))
		}
		check(t, s.history.exec(ctx, `
		WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < $1)
		INSERT INTO operations (id, app, project, kind, phase, actor, started_at, data) SELECT i, 'flapping', '', '', '', '', CAST($2 AS BIGINT) + i, '{}' FROM n`, mostPerApp+expiryBatch+1, now.UnixMicro()))
		for _, at := range []time.Time{epoch, now.Add(time.Second)} {
			check(t, s.AddAudit(ctx, AuditEntry{Time: at}))
			check(t, s.Revoke(ctx, at.String(), at))
		}
		check(t, s.expire(ctx, now))

		for table, want := range map[string]int{"operations": fewestPerApp + mostPerApp, "steps": fewestPerApp, "audit": 1, "revoked_sessions": 1} {
			if got := count(t, s.history, table); got != want {
				t.Errorf("%s has %d rows, want %d", table, got, want)
			}
		}
		if got := ids(t, s, Filter{App: "quiet"}); !strings.HasPrefix(got, "old11") || !strings.HasSuffix(got, "old2") || s.Revoked(epoch.String()) {
			t.Errorf("the wrong entries went; left are %s", got)
		}
	})
}

func TestOneProcessUsesADirectory(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := openIn(t, dir)
	if _, err := Open(t.Context(), dir, ""); err == nil || !strings.Contains(err.Error(), "another Headway") {
		t.Errorf("a second Open gives %v", err)
	}
	check(t, first.Close())
	openIn(t, dir)
}
