package guard

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/auth"
)

// Sync needs the right to sync, or to roll back, and to override if the caller chooses what is deployed.
func (e *Engine) Sync(ctx context.Context, id string, req model.SyncRequest) (string, error) {
	caller := auth.From(ctx)
	c := change{action: "sync", app: id, detail: describeSync(req), needs: needs(auth.Sync)}
	if req.Rollback != nil {
		c.action, c.needs = "rollback", needs(caller.Rollback())
	}
	if bringsContent(req) || caller.RevisionNeedsOverride() && e.picksRevision(id, req) {
		c.needs = append(c.needs, auth.Override)
	}
	var operation string
	err := c.run(ctx, func(actor string) (err error) {
		// The engine keeps its own notes on an operation under these names, and trusts them.
		if slices.ContainsFunc(req.Info, func(info api.Info) bool { return strings.HasPrefix(info.Name, "headway/") }) {
			return model.Errorf(model.Invalid, `the name of an info may not begin with "headway/"`)
		}
		req.Actor = actor
		operation, err = e.inner.Sync(ctx, id, req)
		return err
	})
	return operation, err
}

func bringsContent(req model.SyncRequest) bool {
	return len(req.Sync.Manifests) > 0 || len(req.Sync.AllSources()) > 0
}

// picksRevision reports whether req names a revision other than the app's target, by name or as last resolved.
func (e *Engine) picksRevision(id string, req model.SyncRequest) bool {
	app, ok := e.App(id)
	if !ok {
		return false
	}
	sources := app.Object.Spec.AllSources()
	for i, revision := range req.Sync.AllRevisions() {
		isTarget := i < len(sources) && revision == sources[i].TargetRevision || i < len(app.Revisions) && revision == app.Revisions[i].ID
		if revision != "" && !isTarget {
			return true
		}
	}
	return false
}

// phrases collects the parts of an audit entry's detail.
type phrases []string

func (p *phrases) addIf(holds bool, text string) {
	if holds {
		*p = append(*p, text)
	}
}

func (p *phrases) String() string { return strings.Join(*p, ", ") }

func describeSync(req model.SyncRequest) string {
	var text phrases
	if req.Rollback != nil {
		text = append(text, fmt.Sprintf("to history entry %d", *req.Rollback))
	}
	revisions, strategy := req.Sync.AllRevisions(), req.Sync.SyncStrategy
	text.addIf(len(revisions) > 0, "revision "+strings.Join(revisions, " "))
	text.addIf(req.Sync.DryRun, "dry run")
	text.addIf(req.Sync.Prune, "prune")
	text.addIf(strategy != nil && (strategy.Apply != nil && strategy.Apply.Force || strategy.Hook != nil && strategy.Hook.Force), "force")
	text.addIf(req.Anyway, "without preflight")
	text.addIf(bringsContent(req), "manifests or sources of the caller's own")
	text = append(text, req.Sync.SyncOptions...)
	for _, resource := range req.Sync.Resources {
		text = append(text, "only "+resource.Kind+" "+resource.Name)
	}
	for _, ref := range req.Recreate {
		text = append(text, "recreate "+ref.String())
	}
	for _, ref := range req.Regenerate {
		text = append(text, "regenerate "+ref.String())
	}
	return text.String()
}

// Terminate needs the right to sync.
func (e *Engine) Terminate(ctx context.Context, id string, req model.TerminateRequest) error {
	return change{action: "terminate", app: id, detail: req.Operation, needs: needs(auth.Sync)}.run(ctx, func(actor string) error {
		req.Actor = actor
		return e.inner.Terminate(ctx, id, req)
	})
}

// Delete needs the right to delete the app or the one object, and a right of its own to force that.
func (e *Engine) Delete(ctx context.Context, id string, req model.DeleteRequest) error {
	var text phrases
	text.addIf(!req.Resource.IsZero(), req.Resource.String())
	text.addIf(req.KeepResources, "keep the resources")
	text.addIf(req.RemoveFinalizers, "remove finalizers")
	text.addIf(req.ConfirmLoss, "loss confirmed")
	c := change{action: "delete", app: id, detail: text.String(), needs: needs(auth.Delete)}
	if !req.Resource.IsZero() {
		c.needs = needs(auth.DeleteResource(req.Resource))
	}
	if req.Force || req.RemoveFinalizers {
		c.action, c.needs = "force-delete", append(c.needs, auth.ForceDelete)
	}
	return c.run(ctx, func(actor string) error {
		req.Actor = actor
		return e.inner.Delete(ctx, id, req)
	})
}

// ConfirmDeletion needs the right to sync, or to delete if it is the app's deletion that waits.
func (e *Engine) ConfirmDeletion(ctx context.Context, id string) error {
	c := change{action: "confirm-deletion", app: id, needs: needs(auth.Sync)}
	if app, ok := e.App(id); ok && app.Deleting() {
		c.needs = needs(auth.Delete)
	}
	return c.run(ctx, func(string) error { return e.inner.ConfirmDeletion(ctx, id) })
}

// PauseAutoSync needs the right to sync: a rollback pauses auto-sync too, and who may do that must be able to undo it.
func (e *Engine) PauseAutoSync(ctx context.Context, id, _ string, paused bool) error {
	c := change{action: "resume", app: id, needs: needs(auth.Sync)}
	if paused {
		c.action = "pause"
	}
	return c.run(ctx, func(actor string) error { return e.inner.PauseAutoSync(ctx, id, actor, paused) })
}

// Adopt needs the right to update the app.
func (e *Engine) Adopt(ctx context.Context, id string) error {
	return change{action: "adopt", app: id, needs: needs(auth.Update)}.run(ctx, func(string) error { return e.inner.Adopt(ctx, id) })
}

// Release needs the right to update the app.
func (e *Engine) Release(ctx context.Context, id string) error {
	return change{action: "release", app: id, needs: needs(auth.Update)}.run(ctx, func(string) error { return e.inner.Release(ctx, id) })
}
