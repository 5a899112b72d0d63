package autorollback

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/model"
)

const after = 5 * time.Minute

// app is one whose record is stored and read again at every step, as if each were a restart.
type app struct {
	Facts
	stored api.Application
}

func newApp() *app {
	a := &app{Facts: Facts{After: after, Now: time.Unix(1_800_000_000, 0)}}
	a.stored.UID, a.stored.Annotations = "uid", map[string]string{}
	return a
}

func (a *app) decide() Decision {
	record := Read(&a.stored).Advance(a.Facts)
	a.stored.Annotations[api.AnnotationReleaseHealth] = record.String()
	return record.Decide(a.Facts)
}

func (a *app) run(op api.Operation, revision string, phase api.OperationPhase, applied bool) *app {
	result := &api.SyncResult{Revision: revision, Source: &api.Source{RepoURL: "repo"}}
	if applied {
		result.Resources = []api.ResourceResult{{Status: api.ResultSynced}}
	}
	a.Last, a.Health, a.Cause, a.Outside = &api.OperationState{Operation: op, Phase: phase, SyncResult: result}, "", nil, false
	if operation.WritesHistory(a.Last) {
		a.History = append(a.History, api.HistoryEntry{ID: int64(len(a.History)), Revision: revision, Source: result.Source})
	}
	a.decide()
	return a
}

func (a *app) sync(revision string) *app {
	return a.run(api.Operation{Sync: &api.SyncOperation{}}, revision, api.Succeeded, true)
}

func (a *app) rollBack(to int64, phase api.OperationPhase) *app {
	a.stored.Status.History = a.History
	op, _ := operation.NewSync(&a.stored, model.SyncRequest{Rollback: &to}, true, "id") // The entry is there.
	return a.run(op, a.History[to].Revision, phase, phase == api.Succeeded)
}

// is holds a health for a time. Progressing is on a blocker.
func (a *app) is(health api.HealthCode, d time.Duration) *app {
	if a.Health, a.Cause = health, nil; health != api.Healthy {
		a.Cause = &model.Cause{Code: "Some", Blocker: health == api.Progressing}
	}
	a.decide()
	a.Now = a.Now.Add(d)
	a.decide()
	return a
}

func (a *app) with(change func(*Facts)) *app {
	change(&a.Facts)
	return a
}

func TestDecide(t *testing.T) {
	good := func() *app { return newApp().sync("good").is(api.Healthy, time.Hour) }
	bad := func() *app { return good().sync("bad").is(api.Degraded, after) }
	for name, tt := range map[string]struct {
		app  *app
		want string
	}{
		"Degraded for long enough": {bad(), "now to good"},
		"on a blocker":             {good().sync("bad").is(api.Progressing, after), "now to good"},
		"not for long enough":      {good().sync("bad").is(api.Degraded, after-time.Second), "later to good"},
		"slow with no blocker":     {good().sync("slow").with(func(f *Facts) { f.Health, f.Now = api.Progressing, f.Now.Add(time.Hour) }), ""},
		"recovered":                {bad().is(api.Healthy, time.Second), ""},
		"Healthy between crashes":  {good().sync("bad").is(api.Healthy, 5*time.Second).is(api.Progressing, after/2).is(api.Healthy, 5*time.Second).is(api.Progressing, after/2), "now to good"},
		"a second fault":           {good().sync("new").is(api.Degraded, time.Minute).is(api.Healthy, 2*time.Minute).is(api.Degraded, 3*time.Minute), "later to good"},
		"Healthy until replaced":   {good().sync("brief").is(api.Healthy, time.Second).sync("bad").is(api.Degraded, after), "now to brief"},
		"a fix that is bad too":    {bad().sync("worse").is(api.Degraded, time.Minute), "later to good"},
		"synced again":             {good().sync("bad").is(api.Degraded, after/2).sync("bad").is(api.Degraded, after/2), "now to good"},
		"a fix that is rejected":   {bad().run(api.Operation{Sync: &api.SyncOperation{}}, "fix", api.Failed, false).is(api.Degraded, 0), "now to good"},
		"a sync that failed":       {good().run(api.Operation{Sync: &api.SyncOperation{}}, "bad", api.Failed, true).is(api.Degraded, after), "now to good"},
		"an old fault that passed": {good().is(api.Degraded, time.Hour).is(api.Healthy, time.Minute).sync("bad").is(api.Degraded, after), "now to good"},

		"the first release":    {newApp().sync("bad").is(api.Degraded, after), "no earlier release"},
		"a short history":      {bad().with(func(f *Facts) { f.History = f.History[1:] }), "no longer in its history"},
		"proven":               {good().sync("new").is(api.Healthy, after).is(api.Degraded, after), "had been Healthy"},
		"an older fault":       {good().is(api.Degraded, time.Second).sync("new").is(api.Degraded, after), "began before"},
		"a dead node":          {bad().with(func(f *Facts) { f.Outside = true }), "outside the release"},
		"a node that is back":  {bad().with(func(f *Facts) { f.Outside = true }).is(api.Degraded, 0).with(func(f *Facts) { f.Outside = false }), "later to good"},
		"no cluster":           {bad().with(func(f *Facts) { f.Health, f.CompareErr = "", errors.New("down") }), "cannot be compared"},
		"a window":             {bad().with(func(f *Facts) { f.Window = &model.Wait{} }), "sync window"},
		"a hook":               {bad().with(func(f *Facts) { f.Hook = model.Ref{Kind: "Job", Name: "migrate"} }), "hook Job migrate"},
		"a pause":              {bad().with(func(f *Facts) { f.Paused = true }), "paused"},
		"a sync at work":       {bad().with(func(f *Facts) { f.SyncAtWork = true }), "still at work"},
		"a rollback no better": {bad().rollBack(0, api.Succeeded).is(api.Degraded, after), "already"},
		"a rollback rejected":  {bad().rollBack(0, api.Failed).is(api.Degraded, after), "already"},
	} {
		d := tt.app.decide()
		got := d.Refusal
		if d.To != nil {
			got = map[bool]string{true: "later to ", false: "now to "}[d.At.After(tt.app.Now)] + d.To.Revision
		}
		if !strings.Contains(got, tt.want) || (got == "") != (tt.want == "") {
			t.Errorf("%s: got %q, want %q", name, got, tt.want)
		}
	}
}

func TestARollbackGoesOnlyToWhatWasHealthyAndNeverFollowsAnother(t *testing.T) {
	rollbacks := 0
	for seed := range uint64(300) {
		random, a := rand.New(rand.NewPCG(seed, 0)), newApp()
		present, wasHealthy, rolledBack := "", map[string]bool{}, false
		for step := range 60 {
			if random.IntN(4) == 0 {
				present, rolledBack = string(rune('A'+step)), false
				a.sync(present)
			}
			health := []api.HealthCode{api.Healthy, api.Degraded, api.Progressing}[random.IntN(3)]
			wasHealthy[present] = wasHealthy[present] || health == api.Healthy
			d := a.is(health, time.Duration(random.Int64N(int64(2*after)))).decide()
			if d.To == nil || d.At.After(a.Now) {
				continue
			}
			if rolledBack || health == api.Healthy || !wasHealthy[d.To.Revision] || d.To.Revision == present {
				t.Fatalf("seed %d, step %d: from %s, which is %s, to %s", seed, step, present, health, d.To.Revision)
			}
			phase := []api.OperationPhase{api.Succeeded, api.Failed}[random.IntN(2)]
			if rolledBack, rollbacks = true, rollbacks+1; phase == api.Succeeded {
				present = d.To.Revision
			}
			a.rollBack(d.To.ID, phase)
		}
	}
	if rollbacks < 300 {
		t.Errorf("only %d rollbacks were tried", rollbacks)
	}
}

func TestARecordOfAnotherAppIsIgnored(t *testing.T) {
	a := newApp().sync("good").is(api.Healthy, time.Hour)
	if a.stored.UID = "copy"; Read(&a.stored) != (Record{App: "copy"}) {
		t.Errorf("the copy has %v", Read(&a.stored))
	}
}
