package syncer

import (
	"context"
	"slices"
	"strings"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/appstatus"
	"headway/syncer/internal/controller/application/autosync"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/diagnose"
	"headway/syncer/model"
)

const (
	// stallAfter is how long anything may show no progress before it counts as trouble.
	stallAfter = 30 * time.Second
	// slowAfter is how long a comparison may take before the app says what it waits for.
	slowAfter    = 10 * time.Second
	explainAfter = time.Second
	explainLimit = 30 * time.Second
)

// explained is the loop's state for finding causes outside Headway's own operations: ill health, and what Argo CD waits for.
type explained struct {
	subject subject
	since   time.Time
	// message is the subject's last word on its health, and changedAt when that changed.
	message   string
	changedAt time.Time
	cause     *model.Cause
	busy      bool
	nextAt    time.Time
}

type subject struct {
	ref      model.Ref
	deleting bool
}

// subjectOf picks the object that best explains why the app is not well.
func (a *app) subjectOf(obj *api.Application, found *assessment) (chosen subject, health model.Health) {
	state := obj.Status.OperationState
	if a.operating.run != nil {
		return chosen, health // The operation explains its own waits.
	}
	if running(state) && state.SyncResult != nil && obj.DeletionTimestamp == nil {
		for _, r := range state.SyncResult.Resources {
			if r.HookType != "" && r.HookPhase == api.Running {
				return subject{ref: model.Ref{Group: r.Group, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}}, health
			}
		}
	}
	health.Status = api.Suspended
	for _, item := range found.items() {
		switch live := item.Live; {
		case live == nil:
		case live.Deleting && (obj.DeletionTimestamp != nil || running(state)):
			return subject{ref: item.Ref, deleting: true}, live.Health.Health
		case !item.Hook && !live.Health.Aside && live.Health.Status.WorseThan(health.Status):
			chosen, health = subject{ref: item.Ref, deleting: live.Deleting}, live.Health.Health
		}
	}
	return chosen, health
}

func (a *app) explainIfDue(ctx context.Context, obj *api.Application) {
	x, found, now := &a.explained, a.assessment.Load(), time.Now()
	chosen, health := a.subjectOf(obj, found)
	if chosen != x.subject {
		*x = explained{subject: chosen, since: now, changedAt: now, nextAt: now.Add(explainAfter), busy: x.busy}
	}
	if health.Message != x.message {
		x.message, x.changedAt = health.Message, now
	}
	if chosen.ref.IsZero() || x.busy || found == nil || found.place == nil || found.place.rules.Object(chosen.ref) != nil || !a.ring(x.nextAt) {
		return
	}
	if a.yields(x.since.Add(healthPatience)) {
		return
	}
	x.busy = true
	var cause *model.Cause
	work := func(ctx context.Context) error {
		if chosen.deleting {
			cause = diagnose.Deletion(ctx, found.place.view, chosen.ref)
		} else {
			cause = diagnose.Health(ctx, found.place.view, found.place.settings.Health, chosen.ref)
		}
		return nil
	}
	a.spawn(ctx, "finding the cause", explainLimit, work, func(context.Context, error) {
		if x.busy = false; x.subject == chosen {
			// A young fault changes often, and an old one seldom.
			x.cause, x.nextAt = cause, time.Now().Add(min(max(time.Since(x.since)/4, 2*time.Second), time.Minute))
		}
	})
}

// troubled reports a running operation that a person should look at.
func troubled(op *model.Operation) bool {
	if !op.Running() || op.Wait == nil {
		return false
	}
	cause := op.Wait.Cause
	return op.Wait.Stalled || len(op.Attempts) > 1 || operation.Supersedable(op) || op.Offers(model.RemedyConfirm) ||
		(cause != nil && (cause.Blocker || op.Kind.Deletes()))
}

// trouble answers "why is it stuck" with the first of these that holds.
func (a *app) trouble(obj *api.Application, status *api.ApplicationStatus) *model.Wait {
	found := a.assessment.Load()
	if w := &a.writing; w.err != nil && (w.failures > 1 || a.ring(w.failingSince.Add(slowAfter))) {
		return &model.Wait{
			Reason: "The status cannot be written", Since: w.failingSince, Next: "Headway tries again. No operation goes on meanwhile.",
			Cause: diagnose.Error(&model.Fault{Kind: model.FaultControlCluster, Subject: "control cluster", Err: w.err}),
		}
	}
	if l := a.inLine(); l != nil {
		return a.lineTrouble(l)
	}
	if op := a.operating.shown; a.operating.run != nil {
		if troubled(op) {
			return op.Wait
		}
		return nil
	}
	for _, look := range []func(*api.Application, *api.ApplicationStatus, *assessment) *model.Wait{
		a.deletionTrouble, a.foreignSyncTrouble, a.comparisonTrouble, a.leaseTrouble,
		a.takeoverTrouble, a.failureTrouble, a.orderTrouble, a.conditionTrouble, a.healthTrouble,
	} {
		if wait := look(obj, status, found); wait != nil {
			return wait
		}
	}
	return nil
}

func (a *app) deletionTrouble(obj *api.Application, _ *api.ApplicationStatus, _ *assessment) *model.Wait {
	if obj.DeletionTimestamp == nil {
		return nil
	}
	wait, op := &model.Wait{Reason: "The deletion is blocked", Since: obj.DeletionTimestamp.Time}, a.operating.shown
	others := slices.DeleteFunc(slices.Clone(obj.Finalizers), operation.IsAppFinalizer)
	switch {
	case operation.DeletionPaused(obj) && op != nil:
		wait.Reason, wait.Since, wait.Next = "The deletion is paused", op.FinishedAt, "Nothing more is deleted until someone chooses."
		wait.Cause = &model.Cause{Code: "DeletionPaused", Summary: op.Message, Remedies: []model.Remedy{
			{Action: model.RemedyResumeDelete, Text: "Resume"},
			{Action: model.RemedyKeepResources, Text: "Keep the resources"},
			{Action: model.RemedyForceDelete, Text: "Force delete"},
		}}
	case a.explained.cause != nil && a.explained.subject.deleting:
		wait.Ref, wait.Cause = a.explained.subject.ref, a.explained.cause
	case !a.ring(wait.Since.Add(5 * time.Second)):
		return nil
	case len(others) == len(obj.Finalizers):
		wait.Cause = &model.Cause{
			Code: "Finalizer", Summary: "the Application itself has the finalizer " + strings.Join(others, ", "),
			Remedies: []model.Remedy{{Text: "See why its controller does not remove it."}, {Action: model.RemedyForceDelete, Text: "Force delete"}},
		}
	case a.refusal(obj) != nil:
		wait.Cause = &model.Cause{Code: "NotManaged", Summary: "no object is being deleted, and " + a.refusal(obj).Error()}
	default:
		return nil
	}
	return wait
}

// foreignSyncTrouble explains a sync that Argo CD or another replica is running.
func (a *app) foreignSyncTrouble(obj *api.Application, _ *api.ApplicationStatus, _ *assessment) *model.Wait {
	state := obj.Status.OperationState
	if !running(state) || a.refusal(obj) == nil {
		return nil
	}
	wait := &model.Wait{Ref: a.explained.subject.ref, Reason: "The sync is waiting", Since: state.StartedAt.Time, Cause: a.explained.cause}
	if a.engine.gate.Foreign(obj) != nil {
		wait.Reason, wait.Next = "Argo CD's sync is waiting", "Argo CD waits with no deadline, unless its controller was given one."
	}
	if state.SyncResult != nil {
		for _, r := range state.SyncResult.Resources {
			if r.Status == api.ResultSyncFailed {
				wait.Ref = model.Ref{Group: r.Group, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}
				wait.Cause = &model.Cause{Code: "Rejected", Chain: []model.Link{{Ref: wait.Ref}}, Summary: appstatus.Line(r.Message), Blocker: true}
			}
		}
	}
	if wait.Stalled = a.ring(wait.Since.Add(stallAfter)); !wait.Stalled && (wait.Cause == nil || !wait.Cause.Blocker) {
		return nil
	}
	if wait.Cause == nil {
		wait.Cause = &model.Cause{Code: "Waiting", Summary: state.Message}
	}
	return wait
}

func (a *app) comparisonTrouble(obj *api.Application, _ *api.ApplicationStatus, found *assessment) *model.Wait {
	c := &a.comparing
	switch {
	case found != nil && found.err != nil:
		return &model.Wait{
			Reason: "Cannot compare", Since: found.failingSince, Deadline: c.againAt, Cause: diagnose.Error(found.err),
			Next: "Headway tries again. Nothing is applied or pruned meanwhile.",
		}
	case c.cancel != nil && a.ring(c.began.Add(slowAfter)):
		return &model.Wait{
			Reason: "The comparison is slow", Since: c.began, Deadline: c.began.Add(compareLimit), Next: "It is cancelled and tried again.", Stalled: true,
			Cause: &model.Cause{Code: "Waiting", Summary: "waiting for the repository, a render or the cluster of " + obj.Name + "; the System page shows which"},
		}
	}
	return nil
}

// leaseTrouble passes over a standby, whose writer does the work.
func (a *app) leaseTrouble(obj *api.Application, status *api.ApplicationStatus, _ *assessment) *model.Wait {
	err := a.awaitsLease(obj, status)
	if err == nil {
		return nil
	}
	lease := a.engine.gate.Lease.Status()
	if lease.Error == "" {
		return nil
	}
	return &model.Wait{
		Reason: "Not syncing", Since: lease.Since, Stalled: true, Next: "Headway keeps trying, and syncs once it holds the Lease.",
		Cause: diagnose.Error(&model.Fault{Kind: model.FaultControlCluster, Subject: "control cluster", Err: err}),
	}
}

// failureTrouble holds while the failed revision is still the one to deploy, or the app is not in sync.
func (a *app) failureTrouble(obj *api.Application, status *api.ApplicationStatus, _ *assessment) *model.Wait {
	op, state := a.operating.lastReal, operation.LastReal(status.OperationState)
	if state != nil && state != status.OperationState && (op == nil || op.ID != operation.ID(obj, state)) {
		op = operation.Record(obj, a.id, state) // Another process ran it.
	}
	if op == nil || state == nil || op.DryRun || op.Kind.Deletes() || (op.Phase != api.Failed && op.Phase != api.Error) {
		return nil
	}
	mended := op.Terminated || operation.Rejected(state) || op.Phase == api.Error || autosync.Outdated(state, &obj.Spec, status.Sync.AllRevisions())
	if status.Sync.Status == api.Synced && mended {
		return nil
	}
	wait := &model.Wait{Reason: "Sync failed", Since: op.FinishedAt, Cause: op.Cause, Next: "Nothing happens until someone syncs."}
	if op.Terminated {
		wait.Reason = "Sync was stopped"
	}
	if wait.Cause == nil {
		wait.Cause = &model.Cause{Code: "Failed", Summary: op.Message, Remedies: []model.Remedy{{Action: model.RemedySync, Text: "Sync again"}}}
	}
	if a.engine.syncsItself(obj) && !a.auto.paused {
		wait.Next = "Auto-sync starts again at the next commit."
	}
	if !a.auto.checkAt.IsZero() {
		wait.Deadline, wait.Next = a.auto.checkAt, "Auto-sync checks again by dry run, and syncs if that passes. A new commit syncs at once."
	}
	return wait
}

func (a *app) conditionTrouble(_ *api.Application, status *api.ApplicationStatus, found *assessment) *model.Wait {
	at := slices.IndexFunc(status.Conditions, func(c api.Condition) bool { return c.Type.IsError() && c.LastTransitionTime != nil })
	if at < 0 || found == nil {
		return nil
	}
	condition := status.Conditions[at]
	wait := &model.Wait{Reason: "Cannot compare everything", Since: condition.LastTransitionTime.Time}
	wait.Cause = &model.Cause{Code: string(condition.Type), Summary: condition.Message}
	switch {
	case condition.Type == api.SyncError:
		wait.Reason, wait.Cause.Remedies = "Not syncing", []model.Remedy{{Action: model.RemedySync, Text: "Preview a sync"}}
	case found.result != nil && found.result.Partial != nil:
		wait.Cause, wait.Next = diagnose.Error(found.result.Partial), "Headway tries again. Nothing is pruned meanwhile."
	}
	return wait
}

func (a *app) healthTrouble(_ *api.Application, status *api.ApplicationStatus, _ *assessment) *model.Wait {
	x := &a.explained
	if x.cause == nil || status.Health.Status == api.Healthy {
		return nil
	}
	wait := &model.Wait{Ref: x.subject.ref, Reason: x.subject.ref.Short() + " is not healthy", Since: x.since, Cause: x.cause}
	if changed := status.Health.LastTransitionTime; changed != nil && changed.Time.Before(x.since) {
		wait.Since = changed.Time
	}
	wait.Stalled, wait.Next = a.ring(x.changedAt.Add(stallAfter)), "Kubernetes keeps trying. No operation is running."
	if status.Health.Status == api.Progressing && !x.cause.Blocker && !wait.Stalled {
		return nil
	}
	return wait
}
