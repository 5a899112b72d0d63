package reconcile

import (
	"cmp"
	"time"

	"headway/syncer/api"
	"headway/syncer/model"
)

// Subject is an object whose trouble is worth explaining.
type Subject struct {
	Ref      model.Ref
	Deleting bool
	// Message is its last word on its health.
	Message string
}

// Diagnosis finds causes outside this process's own operations: ill health, and what Argo CD or another replica waits for.
type Diagnosis struct {
	Subject Subject
	// Since is when the object became the subject, and ChangedAt when its message last changed.
	Since, ChangedAt time.Time
	// Cause is nil until one has been found.
	Cause *model.Cause

	running bool
	// endedAt is when the subject was last diagnosed.
	endedAt, nextAt time.Time
}

func (s Subject) sameAs(other Subject) bool {
	return s.Ref == other.Ref && s.Deleting == other.Deleting
}

// pickSubject returns the object that best explains why the app is not well, or the zero Subject.
func pickSubject(s *State, app *Object) Subject {
	state, deleting := app.Status.OperationState, app.DeletionTimestamp != nil
	switch {
	case s.Comparison == nil || s.Comparison.Diff == nil:
		return Subject{}
	case s.AutoRollback.enabled():
		return s.Comparison.Diff.Worst // A release can have its fault while its sync still waits.
	case s.Operation.Busy():
		return Subject{} // An operation explains its own waits.
	}
	if state.Running() && state.SyncResult != nil && !deleting {
		for _, r := range state.SyncResult.Resources {
			if r.HookType != "" && r.HookPhase == api.Running {
				return Subject{Ref: model.Ref{Group: r.Group, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}}
			}
		}
	}
	if deleting || state.Running() {
		return cmp.Or(s.Comparison.Diff.Deleting, s.Comparison.Diff.Worst)
	}
	return s.Comparison.Diff.Worst
}

func findCause(s *State, p *pass) {
	d, subject := &s.Diagnosis, pickSubject(s, p.App)
	if !subject.sameAs(d.Subject) {
		*d = Diagnosis{Subject: subject, Since: p.Now, ChangedAt: p.Now, nextAt: p.Now.Add(time.Second), running: d.running}
	}
	if subject.Message != d.Subject.Message {
		d.Subject, d.ChangedAt = subject, p.Now
	}
	if !subject.Ref.IsZero() && !d.running && p.Due(d.nextAt) && !p.postpones(d.Since.Add(healthDelay)) {
		d.running = true
		p.run(Diagnose{Subject: subject})
	}
}

// Diagnosed ends a Diagnose. Cause may be nil.
type Diagnosed struct {
	Subject Subject
	Cause   *model.Cause
}

func (m Diagnosed) deliver(s *State, p *pass) {
	d := &s.Diagnosis
	if d.running = false; m.Subject.sameAs(d.Subject) {
		d.endedAt = p.Now
		// Diagnose new faults often and old ones rarely: old causes seldom change.
		d.Cause, d.nextAt = m.Cause, p.Now.Add(min(max(p.Now.Sub(d.Since)/4, 2*time.Second), time.Minute))
	}
}
