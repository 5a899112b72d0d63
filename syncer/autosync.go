package syncer

import (
	"context"
	"fmt"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/autosync"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/model"
)

const checkLimit = 5 * time.Minute

// autoState is the loop's state for auto-sync.
type autoState struct {
	// hold says why auto-sync waits, and paused whether a person can lift that.
	hold   string
	paused bool
	// refusal says why auto-sync has given up on the present revision.
	refusal string
	// last is the last operation that was no dry run.
	last *api.OperationState
	// tried is the render that was last synced, and inSync the one that last matched the cluster.
	tried, inSync renderMark
	// begun is the render that last was begun with. Unlike tried, it stays when the cluster comes to match another.
	begun renderMark

	// After a rejection, checks dry runs have been made, and the next is due at checkAt.
	checking   bool
	checks     int
	checkAt    time.Time
	rejections int
	passed     check
}

// check is what a dry run is of: a render, after the operation that failed.
type check struct {
	after  string
	render renderMark
}

// renderMark is what an app would deploy, and where. A chart's random values do not change it.
type renderMark struct {
	digest      string
	destination api.Destination
}

func markOf(found *assessment) renderMark {
	if found == nil || found.rendered == nil {
		return renderMark{}
	}
	return renderMark{found.rendered.Digest, found.spec.Destination}
}

func (m renderMark) differsFrom(tried renderMark) bool { return tried != renderMark{} && m != tried }

func (s *autoState) started(found *assessment) {
	s.hold, s.refusal, s.checkAt, s.tried, s.begun = "", "", time.Time{}, markOf(found), markOf(found)
}

func (a *app) considerAutoSync(ctx context.Context, obj *api.Application) {
	s, state := &a.auto, obj.Status.OperationState
	if last := operation.LastReal(state); last != nil {
		s.last = last
	} else if s.last == nil && state != nil {
		s.last = autosync.LastDeployed(obj)
	}
	if s.hold, s.paused = "", false; !a.engine.syncsItself(obj) {
		s.refusal = ""
		return
	}
	if s.hold = a.pause(obj); s.hold != "" {
		s.paused, s.refusal = true, ""
		return
	}
	if obj.Spec.AutoSync() == nil {
		s.refusal = ""
		return // Its set starts its syncs.
	}
	found := a.current(obj, a.operating.endedAt)
	if found == nil || found.foreign || found.place.rules.Unenforceable() != nil {
		return
	}
	decision := a.decide(obj, found)
	if s.refusal = decision.Refusal; !decision.CheckFirst {
		s.checks, s.checkAt = 0, time.Time{}
	}
	if decision.Sync == nil || !a.mayAutoSync(obj, decision) {
		return
	}
	op, err := operation.NewSync(obj, model.SyncRequest{Sync: *decision.Sync}, true)
	switch {
	case err != nil:
		s.refusal = err.Error()
	case !decision.CheckFirst || a.checkPassed(ctx, obj, found, op):
		a.startSync(ctx, obj, operation.Begin(obj, op, time.Now()))
	}
}

func (a *app) decide(obj *api.Application, found *assessment) autosync.Decision {
	s, mark := &a.auto, markOf(found)
	if found.result.Status == api.Synced {
		s.tried, s.inSync = mark, mark
	} else if s.tried == (renderMark{}) {
		s.tried = mark
	}
	if s.begun == (renderMark{}) {
		s.begun = mark
	}
	unfinished := s.last != nil && s.last.Phase != api.Succeeded && s.last.Operation.InitiatedBy.Automated &&
		s.last.Operation.Sync != nil && s.last.Operation.Sync.AutoHealAttemptsCount == 0
	return autosync.Decide(autosync.Facts{
		Spec: &obj.Spec, Status: found.result.Status, Resources: found.resources, Revisions: model.RevisionIDs(found.revisions),
		Last: s.last, Now: time.Now(), Curable: curable(s.last), Rerendered: mark.differsFrom(s.tried),
		Mended:    unfinished && (operation.Superseded(s.last) || mark.differsFrom(s.begun)),
		Untouched: obj.Annotations[api.AnnotationGeneratePaths] != "" && mark == s.inSync,
	})
}

// curable reports a failure that needs no new commit to mend.
func curable(last *api.OperationState) bool {
	if last == nil || operation.Terminated(last) {
		return false
	}
	heal := last.Operation.Sync != nil && last.Operation.Sync.AutoHealAttemptsCount > 0
	return heal || last.Phase == api.Error || operation.Rejected(last) || operation.Superseded(last)
}

func (a *app) mayAutoSync(obj *api.Application, decision autosync.Decision) bool {
	s := &a.auto
	if ref := a.revivesArgo(decision.Sync); !ref.IsZero() {
		s.refusal = fmt.Sprintf("Auto-sync would start Argo CD's controller again (%s). Remove it from git, or sync by hand and confirm.", ref)
		return false
	}
	if wait := a.window(obj, time.Time{}, false); wait != nil {
		s.hold = wait.String()
		if wait.Deadline.IsZero() || a.ring(wait.Deadline) {
			a.ring(time.Now().Add(time.Minute))
		}
		return false
	}
	if !a.ring(decision.NotBefore) {
		s.hold = "Self-heal backs off, as the app keeps drifting. The next heal is at " + decision.NotBefore.UTC().Format("15:04:05 UTC") + "."
		return false
	}
	return true
}

// checkPassed repeats preflight alone, with back-off, so that a rejected revision fills no history and runs no hook.
func (a *app) checkPassed(ctx context.Context, obj *api.Application, found *assessment, op api.Operation) bool {
	s, subject := &a.auto, check{operation.ID(obj, a.auto.last), markOf(found)}
	if s.passed == subject {
		return true
	}
	rejections := 0
	for _, item := range found.items() {
		if item.Rejected != nil {
			rejections++
		}
	}
	if s.checkAt.IsZero() {
		s.checks++
		s.checkAt = time.Now().Add(backOff(s.checks+1, 2*time.Minute))
	}
	if rejections < s.rejections {
		s.checkAt = time.Now() // Someone has mended something in the cluster.
	}
	if s.rejections = rejections; s.checking || !a.ring(s.checkAt) {
		return false
	}
	s.checking = true
	work := func(ctx context.Context) error { return operation.Check(ctx, a.env(), op) }
	a.spawn(ctx, "checking a rejected sync again", checkLimit, work, func(_ context.Context, err error) {
		if s.checking, s.checkAt = false, (time.Time{}); err == nil {
			s.passed = subject
		}
	})
	return false
}

// autoSyncHold adds to the app's own hold those that concern many apps at once, and so are not written to each status.
func (a *app) autoSyncHold(obj *api.Application, status *api.ApplicationStatus) string {
	if l := a.inLine(); l != nil {
		return l.String()
	}
	if err := a.awaitsLease(obj, status); err != nil {
		return "Auto-sync does not run in this process now: " + err.Error() + "."
	}
	return a.auto.hold
}

// awaitsLease says why this process cannot start a sync that may be due, for want of the Lease alone.
func (a *app) awaitsLease(obj *api.Application, status *api.ApplicationStatus) error {
	if status.Sync.Status != api.OutOfSync || !a.engine.syncsItself(obj) || a.engine.gate.Foreign(obj) != nil {
		return nil
	}
	return a.engine.gate.Leased()
}

// outdated reports an automatic sync that is getting nowhere while a newer revision with other manifests waits.
func (a *app) outdated(obj *api.Application) bool {
	state := a.operating.state
	if !running(state) || !state.Operation.InitiatedBy.Automated || !a.engine.syncsItself(obj) {
		return false
	}
	found := a.current(obj, time.Time{})
	if found == nil {
		return false
	}
	if digest := a.operating.run.digest.Load(); digest != nil && *digest == found.rendered.Digest {
		return false // The commit was to another app of the repository.
	}
	op := a.operating.published.Load()
	return op.Running() && operation.Supersedable(op) && a.pause(obj) == "" && autosync.Outdated(state, &obj.Spec, model.RevisionIDs(found.revisions))
}
