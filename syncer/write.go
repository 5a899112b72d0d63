package syncer

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/appstatus"
	"headway/syncer/internal/kube/control"
)

const (
	// writeGap is the least time between status writes that nothing waits for.
	writeGap = 250 * time.Millisecond
	// A running operation writes at its checkpoints, and other changes mostly ride along.
	writeGapWhileOperating = time.Second
	// verdictWait is how long the end of an operation waits for the comparison after it.
	verdictWait = 300 * time.Millisecond
	// revisionSpread, for each app, is the time over which a fleet records a commit that changed none of its manifests.
	revisionSpread = 25 * time.Millisecond
)

// writing is the loop's state for writes to the Application.
type writing struct {
	busy bool
	// waiters are checkpoints, which return once a write that began after them has ended.
	waiters []chan error
	// sent is what was last written, and version what came of it. While both stand there is nothing
	// to write, even if the CRD's schema dropped a field.
	sent    owned
	version string

	// dueAt is when a change that nothing waits for will be written.
	dueAt, endedAt time.Time
	took           time.Duration
	failures       int
	retryAt        time.Time
	err            error
	failingSince   time.Time
}

// owned is the part of an Application that the loop writes.
type owned struct {
	Metadata struct {
		Annotations map[string]string `json:"annotations,omitempty"`
		Finalizers  []string          `json:"finalizers,omitempty"`
	} `json:"metadata"`
	Operation *api.Operation        `json:"operation,omitempty"`
	Status    api.ApplicationStatus `json:"status"`
}

func ownedOf(obj *api.Application) owned {
	o := owned{Operation: obj.Operation, Status: obj.Status}
	o.Metadata.Annotations, o.Metadata.Finalizers = obj.Annotations, obj.Finalizers
	return o
}

// same leaves out the time of the comparison, which alone is no reason to write.
func (o owned) same(other owned) bool {
	o.Status.ReconciledAt, other.Status.ReconciledAt = nil, nil
	return equality.Semantic.DeepEqual(o, other)
}

func (o owned) sameButRevision(other owned) bool {
	o.Status.Sync.Revision, o.Status.Sync.Revisions = other.Status.Sync.Revision, other.Status.Sync.Revisions
	return o.same(other)
}

func (w *writing) release(count int, err error) {
	count = min(count, len(w.waiters))
	for _, waiter := range w.waiters[:count] {
		waiter <- err
	}
	w.waiters = w.waiters[count:]
}

func (a *app) writeIfDue(ctx context.Context, held *heldObject, wanted *api.Application) {
	w, obj := &a.writing, held.Application
	if w.busy || a.operating.rereading || (a.assessment.Load() == nil && !a.operating.busy()) {
		return
	}
	live, want := ownedOf(obj), ownedOf(wanted)
	want.Status = appstatus.Cut(want.Status)
	// A status that is still Argo CD's is written once even if it is right, which is what ends the takeover.
	if (want.same(live) && (!held.foreignStatus || want.Status.ReconciledAt.Equal(live.Status.ReconciledAt))) || (w.version == obj.ResourceVersion && want.same(w.sent)) {
		w.dueAt, w.failures, w.err = time.Time{}, 0, nil
		a.written(a.operating.state, w.waiters)
		return
	}
	if a.ring(w.retryAt) && a.timeToWrite(live, want) {
		a.startWriting(ctx, obj.ResourceVersion, live, want)
	}
}

// timeToWrite is true at once for what something waits for, and a little later for the rest, so that changes gather.
func (a *app) timeToWrite(live, want owned) bool {
	w, o, now := &a.writing, &a.operating, time.Now()
	if o.state != nil && o.state.Phase.Ended() {
		return a.timeToWriteEnd(want)
	}
	if len(w.waiters) > 0 || !equality.Semantic.DeepEqual(live.Metadata, want.Metadata) {
		return true
	}
	at, onlyRevision := w.endedAt.Add(max(writeGap, 3*w.took)), false
	switch {
	case o.run != nil && !o.recorded:
		at = now.Add(writeGap)
	case o.run != nil:
		at = w.endedAt.Add(max(writeGapWhileOperating, 3*w.took))
	case want.sameButRevision(live):
		// The one app that the commit did change goes first.
		at, onlyRevision = now.Add(writeGap+rand.N(revisionSpread*time.Duration(a.engine.apps.Len()+1))), true
	}
	if w.dueAt.IsZero() || (at.Before(w.dueAt) && !onlyRevision) {
		w.dueAt = at
	}
	return a.ring(w.dueAt) && (o.run == nil || !a.yields(w.dueAt.Add(newsPatience)))
}

// timeToWriteEnd lets one write carry both the end of an operation and the verdict after it.
func (a *app) timeToWriteEnd(want owned) bool {
	o, found := &a.operating, a.assessment.Load()
	compared := found != nil && !found.began.Before(o.endedAt)
	settling := !compared || want.Status.Health.Status == api.Progressing
	if settling && o.state.Phase == api.Succeeded && a.yields(o.endedAt.Add(healthPatience)) {
		return false
	}
	return compared || a.ring(o.endedAt.Add(verdictWait))
}

func (a *app) startWriting(ctx context.Context, version string, live, want owned) {
	w := &a.writing
	w.busy, w.dueAt = true, time.Time{}
	state, waiters, began := a.operating.state, slices.Clone(w.waiters), time.Now()
	work := func(ctx context.Context) (err error) {
		version, err = a.write(ctx, version, live, want)
		return err
	}
	a.spawn(ctx, "writing the status", 5*time.Minute, work, func(_ context.Context, err error) {
		w.busy, w.endedAt, w.took = false, time.Now(), min(time.Since(began), time.Second)
		switch {
		case err == nil:
			w.sent, w.version, w.failures, w.err = want, version, 0, nil
			a.written(state, waiters)
			if dest := a.link.Current(); dest != nil && len(waiters) > 0 {
				dest.Syncs.Moved() // Syncs that wait for their checkpoints do not hang.
			}
		case apierrors.IsConflict(err):
			// The object has been read again, and the next step starts from that.
		default:
			if w.failures++; w.failures == 1 {
				w.failingSince = began
			}
			w.err, w.retryAt = err, time.Now().Add(backOff(w.failures, 8*time.Second))
		}
	})
}

// write returns the version that the Application has after the patch.
func (a *app) write(ctx context.Context, version string, live, want owned) (string, error) {
	patch, err := control.Difference(live, want, version)
	if err != nil || patch == nil {
		return version, err
	}
	reply, err := a.engine.control.Patch(ctx, func() error { return a.refusal(a.object()) }, a.key, patch)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		if reloadErr := a.engine.apps.Reload(ctx, a.id); reloadErr != nil {
			return "", reloadErr
		}
	}
	if err != nil {
		return "", err
	}
	a.engine.apps.See(reply)
	if reply.GetDeletionTimestamp() != nil && len(want.Metadata.Finalizers) == 0 {
		a.engine.apps.Forget(a.id, a.uid) // The reply to the write that ends an object still shows its finalizers.
	}
	return reply.GetResourceVersion(), nil
}

// written lets these checkpoints return, and hands an ended operation over to the Application.
func (a *app) written(state *api.OperationState, waiters []chan error) {
	w, o := &a.writing, &a.operating
	for len(w.waiters) > 0 && slices.Contains(waiters, w.waiters[0]) {
		w.release(1, nil)
	}
	if state == nil || o.state == nil {
		return
	}
	o.recorded = true
	if o.state == state && state.Phase.Ended() {
		o.state, o.history = nil, nil
		o.lastWritten.Store(state)
		a.engine.changed.Notify()
		a.nudge()
	}
}
