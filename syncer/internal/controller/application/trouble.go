package application

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/autosync"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/controller/application/reconcile"
	"headway/syncer/internal/diagnose"
	"headway/syncer/internal/executor"
	"headway/syncer/model"
)

// slowAfter is how long a comparison or a status write may take before the app says so.
const slowAfter = 10 * time.Second

// trouble answers "why is it stuck" with the first of these that holds.
func (p *presenter) trouble() *model.Wait {
	switch w := &p.Write; {
	case w.Err != nil && (w.Failures > 1 || p.Due(w.FailingSince.Add(slowAfter))):
		return &model.Wait{
			Reason: "The status cannot be written", Since: w.FailingSince, Next: "Headway tries again. No operation goes on meanwhile.",
			Cause: controlClusterFault(w.Err),
		}
	case p.queued():
		return p.queueTrouble()
	case p.Operation.Waiting.Troubled && p.timeline.Running():
		return p.timeline.Wait
	case p.Operation.Busy():
		return nil
	}
	for _, find := range []func() *model.Wait{
		p.deletionTrouble, p.externalSyncTrouble, p.comparisonTrouble, p.leaseTrouble,
		p.takeoverTrouble, p.failureTrouble, p.dependencyTrouble, p.conditionTrouble, p.healthTrouble,
	} {
		if wait := find(); wait != nil {
			return wait
		}
	}
	return nil
}

func controlClusterFault(err error) *model.Cause {
	return diagnose.Error(&model.Fault{Kind: model.FaultControlCluster, Subject: "control cluster", Err: err})
}

// condition returns the first that matches, or nil.
func (p *presenter) condition(matches func(api.ConditionType) bool) *api.Condition {
	at := slices.IndexFunc(p.status.Conditions, func(c api.Condition) bool { return matches(c.Type) && c.LastTransitionTime != nil })
	if at < 0 {
		return nil
	}
	return &p.status.Conditions[at]
}

// queueTrouble is a queue that stands still. A long one that moves is none.
func (p *presenter) queueTrouble() *model.Wait {
	since := p.Operation.StartedAt
	if p.destination == nil || !p.Due(since.Add(executor.StallAfter)) || !p.Due(p.destination.Syncs.AdmittedAt().Add(executor.StallAfter)) {
		return nil
	}
	return &model.Wait{
		Reason: "Waiting for its turn to sync", Since: since, Stalled: true, Next: "It starts when one of the syncs before it ends, or begins to wait.",
		Cause: &model.Cause{Code: "Waiting", Summary: "the automatic syncs to cluster " + p.destination.Name + " are slow; the System page lists them"},
	}
}

func (p *presenter) deletionTrouble() *model.Wait {
	app := p.seen.App.Application
	if app.DeletionTimestamp == nil {
		return nil
	}
	wait := &model.Wait{Reason: "The deletion is blocked", Since: app.DeletionTimestamp.Time}
	switch {
	case operation.DeletionPhase(app) == api.Failed && p.timeline != nil:
		wait.Reason, wait.Since, wait.Next = "The deletion is paused", p.timeline.FinishedAt, "Nothing more is deleted until someone chooses."
		wait.Cause = &model.Cause{Code: "DeletionPaused", Summary: p.timeline.Message, Remedies: []model.Remedy{
			{Action: model.RemedyResumeDelete, Text: "Resume"},
			{Action: model.RemedyKeepResources, Text: "Keep the resources"},
			{Action: model.RemedyForceDelete, Text: "Force delete"},
		}}
	case p.Diagnosis.Cause != nil && p.Diagnosis.Subject.Deleting:
		wait.Ref, wait.Cause = p.Diagnosis.Subject.Ref, p.Diagnosis.Cause
	case !p.Due(wait.Since.Add(5 * time.Second)):
		return nil
	case !slices.ContainsFunc(app.Finalizers, api.IsAppFinalizer):
		wait.Cause = &model.Cause{
			Code: "Finalizer", Summary: "the Application itself has the finalizer " + strings.Join(app.Finalizers, ", "),
			Remedies: []model.Remedy{{Text: "See why its controller does not remove it."}, {Action: model.RemedyForceDelete, Text: "Force delete"}},
		}
	case p.Writer.Refusal != nil:
		wait.Cause = &model.Cause{Code: "NotManaged", Summary: "no object is being deleted, and " + p.Writer.Refusal.Error()}
	default:
		return nil
	}
	return wait
}

// externalSyncTrouble explains a sync that Argo CD or another replica is running.
func (p *presenter) externalSyncTrouble() *model.Wait {
	if p.Operation.Phase != reconcile.External || p.Writer.Refusal == nil {
		return nil
	}
	state := p.seen.App.Status.OperationState
	wait := &model.Wait{Ref: p.Diagnosis.Subject.Ref, Reason: "The sync is waiting", Since: state.StartedAt.Time, Cause: p.Diagnosis.Cause}
	if p.seen.Gate.Unmanaged {
		wait.Reason, wait.Next = "Argo CD's sync is waiting", "Argo CD waits with no deadline, unless its controller was given one."
	}
	for _, r := range cmp.Or(state.SyncResult, &api.SyncResult{}).Resources {
		if r.Status == api.ResultSyncFailed {
			wait.Ref = model.Ref{Group: r.Group, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}
			wait.Cause = &model.Cause{Code: "Rejected", Chain: []model.Link{{Ref: wait.Ref}}, Summary: model.Shorten(r.Message, model.LineLength), Blocker: true}
		}
	}
	if wait.Stalled = p.Due(wait.Since.Add(executor.StallAfter)); !wait.Stalled && (wait.Cause == nil || !wait.Cause.Blocker) {
		return nil
	}
	wait.Cause = cmp.Or(wait.Cause, &model.Cause{Code: "Waiting", Summary: state.Message})
	return wait
}

func (p *presenter) comparisonTrouble() *model.Wait {
	switch last, running := p.Comparison, p.Comparing.Running; {
	case last != nil && last.Err != nil:
		return &model.Wait{
			Reason: "Cannot compare", Since: last.FailingSince, Deadline: p.Comparing.NextAt, Cause: diagnose.Error(last.Err),
			Next: "Headway tries again. Nothing is applied or pruned meanwhile.",
		}
	case running != nil && p.Due(running.Began.Add(slowAfter)):
		return &model.Wait{
			Reason: model.SlowComparison, Since: running.Began, Deadline: running.Began.Add(compareTimeout), Next: "It is canceled and tried again.", Stalled: true,
			Cause: &model.Cause{Code: "Waiting", Summary: "waiting for the repository, a render or the cluster of " + p.seen.App.Name + "; the System page shows which"},
		}
	}
	return nil
}

// leaseTrouble skips a standby, whose writer does the work.
func (p *presenter) leaseTrouble() *model.Wait {
	err := p.awaitsLease()
	if err == nil {
		return nil
	}
	lease := p.gate.Status()
	if lease.Error == "" {
		return nil
	}
	return &model.Wait{
		Reason: "Not syncing", Since: lease.Since, Stalled: true, Next: "Headway keeps trying, and syncs once it holds the Lease.", Cause: controlClusterFault(err),
	}
}

func (p *presenter) takeoverTrouble() *model.Wait {
	held := p.condition(func(t api.ConditionType) bool { return t == api.SyncHeldWarning })
	if held == nil || p.TakeoverDifference(p.seen.App) == "" {
		return nil
	}
	return &model.Wait{
		Reason: "Auto-sync is held", Since: held.LastTransitionTime.Time,
		Next: "Nothing is synced until someone accepts the difference, or a commit changes the app.",
		Cause: &model.Cause{Code: "Takeover", Summary: p.TakeoverDifference(p.seen.App), Remedies: []model.Remedy{
			{Action: model.RemedySync, Text: "Review and sync"}, {Action: model.RemedyResume, Text: "Resume auto-sync"},
		}},
	}
}

// failureTrouble holds while the failed revision is still the one to deploy, or the app is not in sync.
func (p *presenter) failureTrouble() *model.Wait {
	app, op, state := p.seen.App.Application, p.lastReal, operation.LastReal(p.status.OperationState)
	if state != nil && state != p.status.OperationState && (op == nil || op.ID != operation.ID(app, state)) {
		op = operation.Record(app, p.id, state) // Another process ran it.
	}
	if op == nil || state == nil || op.DryRun || op.Kind.Deletes() || (op.Phase != api.Failed && op.Phase != api.Error) {
		return nil
	}
	if p.status.Sync.Status == api.Synced && (op.Terminated || op.Phase == api.Error ||
		operation.OutcomeOf(state) == operation.OutcomeRejected || autosync.Outdated(state, &app.Spec, p.status.Sync.AllRevisions())) {
		return nil
	}
	wait := &model.Wait{Reason: "Sync failed", Since: op.FinishedAt, Next: "Nothing happens until someone syncs."}
	wait.Cause = cmp.Or(op.Cause, &model.Cause{Code: "Failed", Summary: op.Message, Remedies: []model.Remedy{model.SyncAgain}})
	if op.Terminated {
		wait.Reason = "Sync was stopped"
	}
	if p.seen.SyncsItself() && !p.AutoSync.Held {
		wait.Next = "Auto-sync starts again at the next commit."
	}
	if !p.AutoSync.CheckAt.IsZero() {
		wait.Deadline, wait.Next = p.AutoSync.CheckAt, "Auto-sync checks again by dry run, and syncs if that passes. A new commit syncs at once."
	}
	return wait
}

func (p *presenter) dependencyTrouble() *model.Wait {
	unmet := p.condition(func(t api.ConditionType) bool { return t == api.DependencyError })
	if unmet == nil || p.seen.DependencyFault == nil {
		return nil
	}
	return &model.Wait{
		Reason: "The dependencies cannot be met", Since: unmet.LastTransitionTime.Time, Next: "Syncs wait until this is fixed.", Cause: p.seen.DependencyFault,
	}
}

func (p *presenter) conditionTrouble() *model.Wait {
	failed := p.condition(api.ConditionType.IsError)
	if failed == nil || p.Comparison == nil {
		return nil
	}
	wait := &model.Wait{Reason: "Cannot compare everything", Since: failed.LastTransitionTime.Time, Cause: &model.Cause{Code: string(failed.Type), Summary: failed.Message}}
	switch found := p.Comparison.Diff; {
	case failed.Type == api.SyncError:
		wait.Reason, wait.Cause.Remedies = "Not syncing", []model.Remedy{{Action: model.RemedySync, Text: "Preview a sync"}}
	case found != nil && found.Unverified:
		wait.Reason, wait.Next = "Not syncing", "Nothing is synced until the revision is one that the project accepts."
	case found != nil && found.Partial != nil:
		wait.Cause, wait.Next = diagnose.Error(found.Partial), "Headway tries again. Nothing is pruned meanwhile."
	}
	return wait
}

func (p *presenter) healthTrouble() *model.Wait {
	d, health := &p.Diagnosis, &p.status.Health
	if d.Cause == nil || health.Status == api.Healthy {
		return nil
	}
	wait := &model.Wait{Ref: d.Subject.Ref, Reason: d.Subject.Ref.Short() + " is not healthy", Since: d.Since, Cause: d.Cause}
	if changed := health.LastTransitionTime; changed != nil && changed.Time.Before(d.Since) {
		wait.Since = changed.Time
	}
	wait.Stalled, wait.Next = p.Due(d.ChangedAt.Add(executor.StallAfter)), "Kubernetes keeps trying. No operation is running."
	if health.Status == api.Progressing && !d.Cause.Blocker && !wait.Stalled {
		return nil
	}
	return wait
}
