package application

import (
	"cmp"
	"context"
	"reflect"
	"sync/atomic"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/controller/application/runner"
	"headway/syncer/model"
)

// deletionCredit is how long after a person's confirmation a set's deletion of the app counts as theirs.
const deletionCredit = time.Hour

// credit remembers who is behind an operation that Headway will start by itself. A restart forgets it.
type credit struct {
	edit     atomic.Pointer[edit]
	deletion atomic.Pointer[confirmation]
}

type edit struct {
	actor string
	spec  api.ApplicationSpec
}

type confirmation struct {
	actor string
	at    time.Time
}

// CreditEdit has the automatic sync of this spec recorded as a person's.
func (a *App) CreditEdit(actor string, spec api.ApplicationSpec) {
	a.credit.edit.Store(&edit{actor, spec})
}

// CreditDeletion has a deletion that names nobody recorded as a person's.
func (a *App) CreditDeletion(actor string) { a.credit.deletion.Store(&confirmation{actor, time.Now()}) }

// takeEdit returns who saved the app's present sources and destination, once.
func (c *credit) takeEdit(app *api.Application) string {
	e := c.edit.Load()
	if e == nil || e.spec.Destination != app.Spec.Destination || !reflect.DeepEqual(e.spec.AllSources(), app.Spec.AllSources()) || !c.edit.CompareAndSwap(e, nil) {
		return ""
	}
	return e.actor
}

func (c *credit) deleter() string {
	if confirmed := c.deletion.Load(); confirmed != nil && time.Since(confirmed.at) < deletionCredit {
		return confirmed.actor
	}
	return ""
}

// actorOf is empty unless a person is behind an operation that begins now.
func (c *credit) actorOf(app *api.Application, op *api.Operation) string {
	switch {
	case operation.IsDeletion(op):
		return c.deleter()
	case operation.IsDryRun(op) || operation.KindOf(op) != model.KindSync:
		return ""
	}
	return c.takeEdit(app)
}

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
		ID: request.ID, App: a.ID, Project: app.Spec.ProjectName(), Kind: model.KindDelete, Actor: cmp.Or(request.Actor, a.credit.deleter()),
		Phase: api.Succeeded, Message: runner.ResourcesKept, StartedAt: now, FinishedAt: now,
		Attempts: []model.Attempt{{StartedAt: now, FinishedAt: now, Steps: runner.KeptSteps(kept)}},
	}, func(*model.Operation) { a.config.Runtime.Changed.Notify() })
}
