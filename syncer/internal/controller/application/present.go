package application

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/internal/argocd"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/controller/application/reconcile"
	"headway/syncer/internal/kube/destination"
	"headway/syncer/internal/ownership"
	"headway/syncer/internal/ownership/peers"
	"headway/syncer/model"
)

// presenter makes the snapshot that pages and the API show. Nothing is decided from what it makes.
type presenter struct {
	*reconcile.State
	*reconcile.Clock
	seen   *reconcile.Observed
	id     string
	status *api.ApplicationStatus
	// timeline is the operation to show, and lastReal the last that was no dry run. Either may be nil.
	timeline, lastReal *model.Operation
	gate               *ownership.Gate
	// destination may be nil.
	destination *destination.Destination
}

func (l *loop) present(seen *reconcile.Observed, clock *reconcile.Clock) *model.App {
	s, app := &l.state, seen.App.Application
	p := &presenter{State: s, Clock: clock, seen: seen, id: l.ID, status: &s.Desired.Status, gate: l.config.Gate, destination: l.destination}
	p.timeline, p.lastReal = l.history.timelines()
	object := *app
	object.Status, object.Operation = s.Desired.Status, s.Desired.Operation
	if s.Operation.Phase == reconcile.Ended {
		// Whoever sees an end may ask for the next operation, or read the Application, at once.
		object.Operation, object.Status.OperationState, object.Status.History = app.Operation, app.Status.OperationState, app.Status.History
	}
	shown := &model.App{
		ID: l.ID, Object: operation.WithoutNotes(&object), Operation: p.timeline, SyncFailed: p.lastReal.Failed(), Trouble: p.trouble(), AutoSyncHold: p.autoSyncHold(), Paused: s.AutoSync.Held,
		Adopted: argocd.Adopted(app), Set: l.controller.setID(app), DependsOn: l.config.Fleet.DependsOn(app),
		Parent: parentOf(l.id, app, l.config.Settings.Snapshot().Tracking),
	}
	if c := s.Comparison; c != nil {
		shown.Server, shown.ClusterName, shown.ComparedAt, shown.StaleSince = c.Server, c.ClusterName, c.JudgedAt, c.StaleSince
		if c.Diff != nil {
			shown.Orphans = c.Diff.Orphans
		}
		if c.Manifests != nil {
			shown.Revisions = c.Manifests.Revisions
		}
	}
	if shown.Trouble != nil && s.AutoRollback.Message != "" {
		shown.Trouble = new(*shown.Trouble)
		shown.Trouble.Next = strings.TrimSpace(shown.Trouble.Next + " " + s.AutoRollback.Message)
	}
	if s.Writer.Refusal != nil {
		shown.ReadOnly = s.Writer.Refusal.Error()
	}
	if seen.Gate.Unmanaged && p.gate.Observing() != nil {
		shown.Argo = argocd.Verdict(&app.Status, p.status)
	}
	return shown
}

// parentOf reads the tracking label or annotation that an app of apps has put on this one.
func parentOf(id string, app *api.Application, tracking settings.Tracking) string {
	parent := ""
	if tracking.Method == settings.TrackLabel {
		parent = app.Labels[tracking.LabelKey]
	} else if owner, ok := strings.CutSuffix(app.Annotations[api.AnnotationTrackingID], ":argoproj.io/Application:"+app.Namespace+"/"+app.Name); ok {
		parent = owner
	}
	if parent == id {
		return ""
	}
	return parent
}

// autoSyncHold adds to the app's own hold those that concern many apps at once, and so are not written to each status.
func (p *presenter) autoSyncHold() string {
	if p.queued() {
		return reconcile.QueueMessage(p.seen.Cluster.Name)
	}
	if err := p.awaitsLease(); err != nil {
		return "Auto-sync does not run in this process now: " + err.Error() + "."
	}
	return p.AutoSync.Waits
}

// queued skips a wait that is over at once.
func (p *presenter) queued() bool {
	return p.Operation.Phase == reconcile.Queued && p.Due(p.Operation.StartedAt.Add(reconcile.WriteGap))
}

// awaitsLease says why this process cannot start a sync that may be due, for want of the Lease alone.
func (p *presenter) awaitsLease() error {
	if p.status.Sync.Status != api.OutOfSync || !p.seen.SyncsItself() || p.seen.Gate.Unmanaged {
		return nil
	}
	_, err := p.gate.ShardOf(p.seen.App.Application)
	return err
}

// explain says how an app is doing to those that wait for it. Its buttons and logs stay behind, as the permissions for them are that app's own.
func explain(app *model.App) peers.Explanation {
	summary := summaryOf(app)
	e := peers.Explanation{Summary: summary, Troubled: app.Trouble != nil, Cause: model.Cause{Chain: []model.Link{model.AppLink(app.ID)}, Summary: summary}}
	wait := app.Trouble
	if wait == nil && app.Operation.Running() {
		wait = app.Operation.Wait
	}
	if wait == nil {
		return e
	}
	e.Cause.Summary = wait.Reason
	if inner := wait.Cause; inner != nil {
		for _, link := range inner.Chain {
			e.Cause.Chain = append(e.Cause.Chain, model.Link{Ref: link.Ref, App: cmp.Or(link.App, app.ID)})
		}
		e.Cause.Summary = inner.Summary
		e.Cause.Evidence = slices.DeleteFunc(slices.Clone(inner.Evidence), func(e model.Evidence) bool { return e.Log })
		e.Cause.Remedies = slices.DeleteFunc(slices.Clone(inner.Remedies), func(r model.Remedy) bool { return r.Action != "" })
	}
	return e
}

// summaryOf says in a clause how far the app is, and names none of its objects.
func summaryOf(app *model.App) string {
	status := &app.Object.Status
	switch {
	case app.Deleting():
		return "it is being deleted"
	case app.Operation.Running() || app.Object.Operation != nil:
		return "it is syncing"
	case app.ComparedAt.IsZero():
		return "it has not been compared yet"
	case status.Sync.Status == api.OutOfSync && app.AutoSyncHold != "":
		return "it is OutOfSync. " + app.AutoSyncHold
	case status.Sync.Status == api.OutOfSync && app.Object.Spec.AutoSync() == nil:
		return "it is OutOfSync, and does not sync by itself"
	}
	return fmt.Sprintf("it is %s and %s", status.Sync.Status, status.Health.Status)
}
