package reconcile

import (
	"cmp"
	"fmt"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/autosync"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/model"
)

const maxCheckRetry = 2 * time.Minute

// AutoSync is what auto-sync has done and decided.
type AutoSync struct {
	// Waits says why it waits, and Held whether a person can lift that.
	Waits string
	Held  bool
	// Last is the last operation that was no dry run. It may be nil.
	Last *api.OperationState
	// CheckAt, after a rejected sync, is when the next dry run is due.
	CheckAt time.Time

	// refusal says why it has given up on the present revision.
	refusal string
	// tried is the render that was last synced, and inSync the one that last matched the cluster.
	tried, inSync renderID
	// begun is the render that Last was begun with. Unlike tried, it stays when the cluster comes to match another.
	begun renderID
	// checking is the dry run that runs, and passed the last that has passed. Either may be zero.
	checking, passed check
	checks           int
	rejections       int
}

// check is what a dry run is of: a render, after the operation that failed.
type check struct {
	after  string
	render renderID
}

// renderID is what an app would deploy, and where.
type renderID struct {
	digest      string
	destination api.Destination
}

func renderOf(c *Comparison) renderID {
	if c == nil || c.Manifests == nil {
		return renderID{}
	}
	return renderID{c.Manifests.Digest, c.Spec.Destination}
}

func (r renderID) changedFrom(before renderID) bool { return before != renderID{} && r != before }

func (a *AutoSync) noteStart(c *Comparison) {
	a.Waits, a.refusal, a.CheckAt, a.tried, a.begun = "", "", time.Time{}, renderOf(c), renderOf(c)
}

// autoSync returns the operation that auto-sync starts now, if any.
func autoSync(s *State, p *pass) *api.Operation {
	a, app := &s.AutoSync, p.App.Application
	if last := operation.LastReal(app.Status.OperationState); last != nil {
		a.Last = last
	} else if a.Last == nil && app.Status.OperationState != nil {
		a.Last = autosync.LastDeployed(app)
	}
	if a.Waits, a.Held = "", false; p.SyncsItself() {
		a.Waits, a.Held = s.HoldMessage(p.App), s.Hold(p.App) != NoHold
	}
	if a.Held || app.Spec.AutoSync() == nil {
		a.refusal = ""
		return nil
	}
	c := s.Current(app, s.Operation.endedAt)
	if c == nil || c.Unmanaged || c.Diff.Unverified {
		return nil
	}
	decision := a.decide(p, c)
	if a.refusal = decision.Refusal; !decision.CheckFirst {
		a.checks, a.CheckAt = 0, time.Time{}
	}
	if decision.Sync == nil || !a.mayStart(p, c, decision) {
		return nil
	}
	op, err := operation.NewSync(app, model.SyncRequest{Sync: *decision.Sync}, true, p.newID())
	if err != nil {
		a.refusal = err.Error()
		return nil
	}
	if decision.CheckFirst && !a.checkPassed(p, c, op) {
		return nil
	}
	return &op
}

func (a *AutoSync) decide(p *pass, c *Comparison) autosync.Decision {
	render, last := renderOf(c), a.Last
	if c.Diff.Status == api.Synced {
		a.tried, a.inSync = render, render
	}
	a.tried, a.begun = cmp.Or(a.tried, render), cmp.Or(a.begun, render)

	facts := autosync.Facts{
		Spec: &p.App.Spec, Status: c.Diff.Status, Resources: c.Diff.Resources, Revisions: c.Revisions(), Last: last, Now: p.Now,
		Rerendered: render.changedFrom(a.tried), Untouched: p.App.Annotations[api.AnnotationGeneratePaths] != "" && render == a.inSync,
	}
	if last != nil && last.Phase != api.Succeeded {
		sync, outcome := last.Operation.Sync, operation.OutcomeOf(last)
		heal := sync != nil && sync.AutoHealAttemptsCount > 0
		facts.Curable = outcome != operation.OutcomeTerminated && (heal || last.Phase == api.Error || outcome != "")
		facts.Unfinished = sync != nil && !heal && last.Operation.InitiatedBy.Automated && (outcome == operation.OutcomeSuperseded || render.changedFrom(a.begun))
	}
	return autosync.Decide(facts)
}

func (a *AutoSync) mayStart(p *pass, c *Comparison, decision autosync.Decision) bool {
	if ref := p.Gate.Argo.Restarted(c.Diff.ArgoControllers, decision.Sync); !ref.IsZero() {
		a.refusal = fmt.Sprintf("Auto-sync would start Argo CD's controller again (%s). Remove it from git, or sync by hand and confirm.", ref)
		return false
	}
	if window := p.Settings.Window(p.Now); window != nil {
		if a.Waits = window.String(); p.Due(window.Deadline) {
			p.Requeue(p.Now.Add(time.Minute))
		}
		return false
	}
	if !p.Due(decision.NotBefore) {
		a.Waits = "Self-heal backs off, as the app keeps drifting. The next heal is at " + decision.NotBefore.UTC().Format("15:04:05 UTC") + "."
		return false
	}
	return true
}

// checkPassed repeats preflight alone, with back-off, so that a rejected revision fills no history and runs no hook.
func (a *AutoSync) checkPassed(p *pass, c *Comparison, op api.Operation) bool {
	subject := check{operation.ID(p.App.Application, a.Last), renderOf(c)}
	if a.passed == subject {
		return true
	}
	if a.CheckAt.IsZero() {
		a.checks++
		a.CheckAt = p.retryAt(a.checks+1, maxCheckRetry)
	}
	if c.Diff.Rejections < a.rejections {
		a.CheckAt = p.Now // Someone has fixed something in the cluster.
	}
	if a.rejections = c.Diff.Rejections; a.checking == (check{}) && p.Due(a.CheckAt) {
		a.checking = subject
		p.run(CheckSync{Operation: op})
	}
	return false
}

// SyncChecked ends a CheckSync.
type SyncChecked struct{ Err error }

func (m SyncChecked) deliver(s *State, _ *pass) {
	a := &s.AutoSync
	if m.Err == nil {
		a.passed = a.checking
	}
	a.checking, a.CheckAt = check{}, time.Time{}
}

// outdated reports an automatic sync that is getting nowhere while a newer revision with other manifests waits.
func outdated(s *State, p *pass) bool {
	o := &s.Operation
	if !o.Waiting.Supersedable || !o.State.Operation.InitiatedBy.Automated || !p.SyncsItself() || s.Hold(p.App) != NoHold {
		return false
	}
	// With the same digest, the commit was to another app of the repository.
	c := s.Current(p.App.Application, time.Time{})
	return c != nil && c.Manifests.Digest != o.loaded.Digest && autosync.Outdated(o.State, &p.App.Spec, c.Revisions())
}
