package reconcile

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/autorollback"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/diagnose"
	"headway/syncer/model"
)

// diagnosisAge is the oldest diagnosis that a rollback may rest on.
const diagnosisAge = 3 * time.Second

// AutoRollback is what is known and decided for an app that rolls back by itself. It is zero for any other.
type AutoRollback struct {
	// Message says when the app is rolled back, or why it is not.
	Message string
	// record is ahead of the Application's.
	record autorollback.Record
	// due means that the time has come. to is set once a fresh diagnosis agrees, and reason is that diagnosis.
	due    bool
	to     *api.HistoryEntry
	reason *model.Cause
}

func (a *AutoRollback) enabled() bool { return a.record.App != "" }

// followReleases keeps the record of the app's releases, and finds out whether a rollback is due.
func followReleases(s *State, p *pass) {
	app, before := p.App.Application, s.AutoRollback
	s.AutoRollback = AutoRollback{}
	after, err := autorollback.After(app)
	if err != nil {
		s.AutoRollback.Message = "The app is not rolled back automatically: " + err.Error() + "."
	}
	if after == 0 || s.Writer.Refusal != nil || app.DeletionTimestamp != nil {
		return
	}
	a, facts := &s.AutoRollback, rollbackFacts(s, p, after)
	if a.record = autorollback.Read(app); before.record.Serial > a.record.Serial {
		a.record = before.record
	}
	if a.record.Replaced(facts) {
		// What was found before says nothing of this release.
		s.Diagnosis.Cause, s.Diagnosis.nextAt, facts.Cause, facts.Outside = nil, p.Now.Add(time.Second), nil, false
	}
	a.record = a.record.Advance(facts)
	if at := a.record.ReviewAt(after); !at.IsZero() {
		p.Due(at)
	}
	decision := a.record.Decide(facts)
	if a.Message = decision.Message(); facts.Window != nil && decision.Refusal != "" && p.Due(facts.Window.Deadline) {
		p.Requeue(p.Now.Add(time.Minute))
	}
	if a.due = decision.To != nil && p.Due(decision.At); !a.due {
		return
	}
	d := &s.Diagnosis
	if d.endedAt.Before(p.Now.Add(-diagnosisAge)) {
		d.nextAt = time.Time{}
		return
	}
	a.to = decision.To
	a.reason = cmp.Or(d.Cause, &model.Cause{Code: "Unhealthy", Chain: []model.Link{{Ref: d.Subject.Ref}}, Summary: d.Subject.Message})
}

func rollbackFacts(s *State, p *pass, after time.Duration) autorollback.Facts {
	app, o := p.App.Application, &s.Operation
	f := autorollback.Facts{
		After: after, Now: p.Now, History: app.Status.History, Last: operation.LastReal(cmp.Or(o.State, app.Status.OperationState)),
		Window: p.Settings.Window(p.Now), Paused: s.Hold(p.App) == Paused,
		SyncAtWork: o.State.Running() && !o.Waiting.Supersedable,
	}
	if o.history != nil {
		f.History = o.history
	}
	// A rollback renders its own sources, so a commit that does not render is no reason to stay with a bad release.
	c := s.Comparison
	switch {
	case c == nil || c.Began.Before(o.endedAt) || c.Began.Before(s.Writer.Since) || c.Began.Before(o.StartedAt):
		return f
	case !c.clusterRead:
		f.CompareErr = c.Err
		return f
	}
	f.Health = c.Diff.Health.Status
	if d := &s.Diagnosis; d.Subject.sameAs(c.Diff.Worst) && d.Cause != nil && f.Health != api.Healthy {
		f.Cause, f.Outside = d.Cause, diagnose.Outside(d.Cause)
	}
	running := func(r api.ResourceStatus) bool {
		return r.Hook && r.Health != nil && r.Health.Status == api.Progressing
	}
	if at := slices.IndexFunc(c.Diff.Resources, running); at >= 0 {
		f.Hook = model.RefOf(c.Diff.Resources[at])
	}
	return f
}

// automatic returns the operation that the app starts by itself now, if any. A commit that may be the fix goes before a rollback.
func automatic(s *State, p *pass) *api.Operation {
	a := &s.AutoRollback
	if !a.due || renderOf(s.Comparison).changedFrom(s.AutoSync.begun) {
		if op := autoSync(s, p); op != nil {
			return op
		}
	}
	if a.to == nil {
		return nil
	}
	app := p.App.Application
	auto := app.Spec.AutoSync()
	op, err := operation.NewSync(app, model.SyncRequest{
		Rollback: &a.to.ID, Sync: api.SyncOperation{Prune: auto != nil && auto.Prune},
		Info: []api.Info{{Name: operation.InfoReason, Value: model.Shorten(a.reason.String(), 4*model.LineLength)}},
	}, true, p.newID())
	if err != nil {
		a.Message = fmt.Sprintf("The app is not rolled back automatically: %v.", err)
		return nil
	}
	return &op
}

// rollbackHold is the hold that is written together with an automatic rollback. It is empty at any other time.
func rollbackHold(s *State, p *pass) string {
	o := &s.Operation
	if o.origin == nil || o.State == nil || !operation.IsAutoRollback(&o.State.Operation) || !p.SyncsItself() {
		return ""
	}
	return o.rolledBackFrom
}
