package reconcile

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/appstatus"
)

const (
	// WriteGap is the least time between status writes that nothing waits for.
	WriteGap = 250 * time.Millisecond
	// writeGapPerObject keeps an object that keeps changing from costing more in a large app than in a small one.
	writeGapPerObject = 4 * time.Millisecond
	// A running operation writes at its checkpoints, and other changes mostly ride along.
	writeGapWhileOperating = time.Second
	// verdictWait is how long the end of an operation waits for the comparison after it.
	verdictWait = 300 * time.Millisecond
	// revisionSpread, for each app, is the time over which a fleet records a commit that changed none of its manifests.
	revisionSpread = 25 * time.Millisecond
	maxWriteRetry  = 8 * time.Second
)

// Write is when the Application is written.
type Write struct {
	// Err is why the last Failures writes in a row have failed, since FailingSince.
	Err          error
	Failures     int
	FailingSince time.Time

	// running is nil between writes.
	running *runningWrite
	// sent is what was last written, and version what came of it. While both stand there is nothing
	// to write, even if the CRD's schema dropped a field.
	sent    *Owned
	version string
	// dueAt is when a change that nothing waits for will be written.
	dueAt, retryAt, endedAt time.Time
	took                    time.Duration
	// flushes wait for the Application to be up to date.
	flushes []chan<- error
}

// Flush asks for what is unwritten to be written now. It is answered once that is done, or cannot be.
type Flush struct{ Reply chan<- error }

func (m Flush) deliver(s *State, _ *pass) {
	s.Write.flushes = append(slices.Clip(s.Write.flushes), m.Reply)
}

func (w *Write) answerFlushes(p *pass) {
	for _, reply := range w.flushes {
		p.run(Reply[error]{reply, w.Err})
	}
	w.flushes = nil
}

// runningWrite is a Patch, and the operation's state and checkpoint as they were when it began.
type runningWrite struct {
	began      time.Time
	desired    *Owned
	state      *api.OperationState
	checkpoint chan<- error
}

// Owned is the part of an Application that the controller writes.
type Owned struct {
	Metadata struct {
		Annotations map[string]string `json:"annotations,omitempty"`
		Finalizers  []string          `json:"finalizers,omitempty"`
	} `json:"metadata"`
	Operation *api.Operation        `json:"operation,omitempty"`
	Status    api.ApplicationStatus `json:"status"`
}

func ownedOf(app *api.Application) Owned {
	o := Owned{Operation: app.Operation, Status: app.Status}
	o.Metadata.Annotations, o.Metadata.Finalizers = app.Annotations, app.Finalizers
	return o
}

// same leaves out the time of the comparison, which alone is no reason to write.
func (o Owned) same(other Owned) bool {
	a, b := &o.Status, &other.Status
	if a.Sync.Status != b.Sync.Status || a.Sync.Revision != b.Sync.Revision || a.Health.Status != b.Health.Status ||
		!slices.EqualFunc(a.Resources, b.Resources, sameResource) || !slices.EqualFunc(takeResults(a), takeResults(b), sameResult) {
		return false
	}
	a.ReconciledAt, b.ReconciledAt, a.Resources, b.Resources = nil, nil, nil, nil
	return equality.Semantic.DeepEqual(&o, &other)
}

// The long lists are compared without reflection, as that is done in every pass.
func sameResource(a, b api.ResourceStatus) bool {
	first, second := a.Health, b.Health
	a.Health, b.Health = nil, nil
	return a == b && (first == second || first != nil && second != nil &&
		first.Status == second.Status && first.Message == second.Message && first.LastTransitionTime.Equal(second.LastTransitionTime))
}

func sameResult(a, b api.ResourceResult) bool {
	return a.Group == b.Group && a.Version == b.Version && a.Kind == b.Kind && a.Namespace == b.Namespace && a.Name == b.Name && a.Status == b.Status &&
		a.Message == b.Message && a.HookType == b.HookType && a.HookPhase == b.HookPhase && a.SyncPhase == b.SyncPhase && slices.Equal(a.Images, b.Images)
}

// takeResults gives a copy of a status an operationState with no results, and returns those.
func takeResults(status *api.ApplicationStatus) (results []api.ResourceResult) {
	if status.OperationState == nil || status.OperationState.SyncResult == nil {
		return nil
	}
	state, result := *status.OperationState, *status.OperationState.SyncResult
	results, result.Resources = result.Resources, nil
	state.SyncResult, status.OperationState = &result, &state
	return results
}

func (o Owned) sameButRevision(other Owned) bool {
	o.Status.Sync.Revision, o.Status.Sync.Revisions = other.Status.Sync.Revision, other.Status.Sync.Revisions
	return o.same(other)
}

// write patches the Application if it differs from s.Desired, and that is due.
func write(s *State, p *pass) {
	w, o := &s.Write, &s.Operation
	if s.Writer.Refusal != nil {
		w.Err, w.Failures, w.retryAt = nil, 0, time.Time{} // No write is owed any more.
		w.answerFlushes(p)
		return
	}
	if w.running != nil || s.Writer.reloading() || (s.Comparison == nil && !o.Busy() && p.App.DeletionTimestamp == nil) {
		return
	}
	live, want := ownedOf(p.App.Application), ownedOf(s.Desired)
	want.Status = appstatus.Cut(want.Status)
	// A status that is still Argo CD's is written once even if it is right, which is what ends the takeover.
	upToDate := want.same(live) && (!p.App.ArgoStatus || want.Status.ReconciledAt.Equal(live.Status.ReconciledAt))
	if upToDate || (w.sent != nil && w.version == p.App.ResourceVersion && want.same(*w.sent)) {
		if w.Err, w.Failures, w.dueAt = nil, 0, (time.Time{}); upToDate {
			w.sent = nil
		}
		o.wrote(p, o.State, o.checkpoint)
		w.answerFlushes(p)
		return
	}
	if w.Err != nil {
		w.answerFlushes(p)
	}
	if p.Due(w.retryAt) && writeIsDue(s, p, live, want) {
		w.running, w.dueAt = &runningWrite{began: p.Now, desired: &want, state: o.State, checkpoint: o.checkpoint}, time.Time{}
		p.run(Patch{ResourceVersion: p.App.ResourceVersion, Live: live, Desired: want})
	}
}

// writeIsDue is true at once for what something waits for, and a little later for the rest, so that changes gather.
func writeIsDue(s *State, p *pass, live, want Owned) bool {
	w, o := &s.Write, &s.Operation
	if o.Phase == Ended {
		// One write carries both the end of an operation and the verdict after it.
		compared := s.Comparison != nil && !s.Comparison.Began.Before(o.endedAt)
		settling := !compared || want.Status.Health.Status == api.Progressing
		if settling && o.State.Phase == api.Succeeded && p.postpones(o.endedAt.Add(healthDelay)) {
			return false
		}
		return compared || p.Due(o.endedAt.Add(verdictWait))
	}
	if o.checkpoint != nil || len(w.flushes) > 0 || !equality.Semantic.DeepEqual(live.Metadata, want.Metadata) {
		return true
	}
	at, onlyRevision := w.endedAt.Add(max(WriteGap, 3*w.took, time.Duration(len(want.Status.Resources))*writeGapPerObject)), false
	switch {
	case o.origin != nil:
		at = p.Now.Add(WriteGap)
	case o.Busy():
		at = w.endedAt.Add(max(writeGapWhileOperating, 3*w.took))
	case want.sameButRevision(live):
		// The one app that the commit did change goes first.
		at, onlyRevision = p.Now.Add(WriteGap+p.randomUpTo(revisionSpread*time.Duration(p.Settings.Apps+1))), true
	}
	if w.dueAt.IsZero() || (at.Before(w.dueAt) && !onlyRevision) {
		w.dueAt = at
	}
	return p.Due(w.dueAt) && (!o.Busy() || !p.postpones(w.dueAt.Add(statusDelay)))
}

// Patched ends a Patch. After a conflict, Observed already has the version that caused it.
type Patched struct {
	// ResourceVersion is the one that the Application has after the patch.
	ResourceVersion string
	Err             error
}

func (m Patched) deliver(s *State, p *pass) {
	w, run := &s.Write, s.Write.running
	w.running, w.endedAt, w.took = nil, p.Now, min(p.Now.Sub(run.began), time.Second)
	switch {
	case m.Err == nil:
		w.sent, w.version, w.Err, w.Failures = run.desired, m.ResourceVersion, nil, 0
		s.Operation.wrote(p, run.state, run.checkpoint)
	case !apierrors.IsConflict(m.Err):
		if w.Failures++; w.Failures == 1 {
			w.FailingSince = run.began
		}
		w.Err, w.retryAt = m.Err, p.retryAt(w.Failures, maxWriteRetry)
	}
}
