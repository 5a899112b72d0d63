package store

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/sandbox/sandboxtest"
)

func TestTheBetterAccountOfAnOperationStays(t *testing.T) {
	t.Parallel()
	s := openWith(t, t.TempDir(), sandboxtest.Postgres(t).NewDatabase(t))
	type account struct {
		second int
		phase  api.OperationPhase
		basis  model.Basis
	}
	for name, c := range map[string]struct{ better, worse account }{
		"later":                   {account{2, api.Running, model.RanIt}, account{1, api.Running, model.RanIt}},
		"ended by the next":       {account{2, api.Succeeded, model.FromStatus}, account{1, api.Running, model.RanIt}},
		"more than the status":    {account{1, api.Failed, model.RanIt}, account{2, api.Failed, model.FromStatus}},
		"seen, and not presumed":  {account{1, api.Succeeded, model.RanIt}, account{2, api.Error, model.Presumed}},
		"resumed, to another end": {account{2, api.Failed, model.FromStatus}, account{1, api.Succeeded, model.RanIt}},
	} {
		for i, order := range [][]account{{c.better, c.worse}, {c.worse, c.better}} {
			id := fmt.Sprint(name, i)
			for _, a := range order {
				op := operation(id, "shop", epoch)
				op.Message, op.Phase, op.Basis, op.RecordedAt = fmt.Sprint(a), a.phase, a.basis, epoch.Add(time.Duration(a.second)*time.Second)
				check(t, s.SaveOperation(t.Context(), op))
			}
			got, err := s.Operation(t.Context(), id)
			if check(t, err); got.Message != fmt.Sprint(c.better) {
				t.Errorf("%s: after %v, the history has %s", name, order, got.Message)
			}
		}
	}
}

func running(t *testing.T, s *Store) {
	var runs sync.WaitGroup
	runs.Go(func() { _ = s.Run(t.Context()) })
	t.Cleanup(runs.Wait)
}

func TestWritesWhileTheServerIsDownOutlastARestartAndCatchUp(t *testing.T) {
	t.Parallel()
	ctx, server, dir := t.Context(), sandboxtest.Postgres(t), t.TempDir()
	databaseURL := server.NewDatabase(t)
	s, other := openWith(t, dir, databaseURL), openWith(t, t.TempDir(), databaseURL)
	check(t, s.Revoke(ctx, "ticket", time.Now().Add(time.Hour)))
	if err := other.Revoke(ctx, "ticket", time.Now().Add(time.Hour)); !errors.Is(err, ErrRevoked) {
		t.Errorf("another replica could use a ticket again: %v", err)
	}
	server.Stop()
	op := operation("op", "shop", time.Now().UTC(), "step")
	op.Changes = []model.Change{{At: epoch, Action: model.ActionUpdate, After: []byte(`{}`)}}
	check(t, s.SaveOperation(ctx, op))
	check(t, s.AddAudit(ctx, AuditEntry{Time: time.Now(), Actor: "ada", Detail: "odd \x00\xff", Result: Refused}))
	check(t, s.Revoke(ctx, "session", time.Now().Add(time.Hour)))
	check(t, s.Close())

	s = openWith(t, dir, databaseURL)
	if _, err := s.Operation(ctx, "op"); err != nil || !s.Revoked("session") || !strings.Contains(s.Status().Error, "Syncs go on") || strings.Contains(s.Status().Error, "not-checked") {
		t.Errorf("after a restart, the operation gives %v, and the status is %q", err, s.Status().Error)
	}
	running(t, s)
	running(t, other)
	server.Start()
	sandboxtest.Eventually(t, "the history to catch up", func() bool { return other.Revoked("session") && s.Status().Error == "" })
	entries, errAudit := other.Audit(ctx, AuditFilter{})
	changes, errChanges := other.Changes(ctx, "op")
	if check(t, errors.Join(errAudit, errChanges)); len(entries) != 1 || entries[0].Result != Refused || len(changes) != 1 || count(t, s.spool, "operations") > 0 {
		t.Errorf("the other replica finds %+v and %+v", entries, changes)
	}
}

func TestFirstFormatMovesToPostgreSQLWhole(t *testing.T) {
	t.Parallel()
	ctx, dir, databaseURL := t.Context(), build(t, ""), sandboxtest.Postgres(t).NewDatabase(t)
	shared := openWith(t, dir, databaseURL)
	if !strings.Contains(shared.Status().Detail, "move-history") {
		t.Errorf("nothing tells of the history that is left behind: %+v", shared.Status())
	}
	for range 2 {
		_, err := Move(ctx, dir, databaseURL)
		check(t, err)
	}
	shared.history.maintain(ctx)
	whole := func(s *Store) []any {
		entries, errAudit := s.Audit(ctx, AuditFilter{})
		outcomes, errOutcomes := s.Outcomes(ctx, Filter{Deploys: true})
		check(t, errors.Join(errAudit, errOutcomes))
		return []any{sampleOperations(t, s), entries, outcomes, s.Revocations()}
	}
	got := whole(shared)
	if strings.Contains(shared.Status().Detail, "move-history") {
		t.Error("the move is still asked for")
	}
	check(t, shared.Close())
	if diff := cmp.Diff(whole(openIn(t, dir)), got, cmpopts.IgnoreFields(AuditEntry{}, "ID")); diff != "" {
		t.Error(diff)
	}
}

func TestABadDatabaseURLIsRefusedAndNotQuoted(t *testing.T) {
	t.Parallel()
	for _, address := range []string{"mysql://ada:hunter2@db/x", "postgres://ada:hunter2@db:port/x", "hunter2"} {
		if _, err := Open(t.Context(), t.TempDir(), address); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gives %v", address, err)
		}
	}
}
