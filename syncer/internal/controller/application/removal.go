package application

import (
	"context"
	"time"

	"headway/syncer/api"
	"headway/syncer/changes"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/controller/application/runner"
	"headway/syncer/model"
)

// recordRemoval gives the history an app that had no finalizer, and so went with no operation.
func (a *App) recordRemoval(ctx context.Context) {
	app, last := a.Object(), a.history.newest()
	recorded := last != nil && last.Kind.Deletes() && last.Resource.IsZero() && !last.StartedAt.Before(app.CreationTimestamp.Time)
	if recorded || a.Gate() != nil || !a.config.Settings.AppNamespaces().Has(app.Namespace) {
		return
	}
	var kept []model.Ref
	for _, item := range a.Details().Items() {
		if item.Live != nil && !item.Hook {
			kept = append(kept, item.Ref)
		}
	}
	request, now := operation.DeletionOf(app), time.Now()
	a.config.Recorder.Record(ctx, &model.Operation{
		ID: request.ID, App: a.ID, Project: app.Spec.ProjectName(), Kind: model.KindDelete, Actor: request.Actor,
		Phase: api.Succeeded, Message: runner.ResourcesKept, StartedAt: now, FinishedAt: now,
		Attempts: []model.Attempt{{StartedAt: now, FinishedAt: now, Steps: runner.KeptSteps(kept)}},
	}, func(*model.Operation) { a.config.Runtime.Changed.NotifyApp(a.ID, changes.History) })
}
