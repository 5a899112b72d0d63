package application

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/internal/config/project"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/controller/application/runner"
	"headway/syncer/internal/diff"
	"headway/syncer/internal/render"
	"headway/syncer/internal/source"
	"headway/syncer/model"
)

// Reads returns what the app's render opens: its sources, and what those have led to.
func (w *Workspace) Reads() []source.Spec {
	var specs []source.Spec
	for _, src := range w.Object().Spec.AllSources() {
		specs = append(specs, source.SpecOf(src))
	}
	return append(specs, w.renders.Reached()...)
}

// Untouched reports whether a merge is known to change nothing that the app's render reads. It needs no cluster.
func (w *Workspace) Untouched(ctx context.Context, merge *source.Merge) bool {
	app := w.Object()
	snapshot, rules, err := w.rules(app)
	return err == nil && w.renders.Untouched(ctx, render.Request{
		App: app, ID: w.id, Settings: snapshot, Sources: app.Spec.AllSources(), Permit: rules.Source,
	}, merge)
}

// WhatIf tries out a version of an app that exists only after a merge. Nothing that it finds is kept. It must be closed.
type WhatIf struct{ *Workspace }

// WhatIf starts from the renders of the live app of that name, if there is one.
func (c *Controller) WhatIf(app *api.Application) WhatIf {
	w := c.Draft(app)
	w.verdicts = w.verdicts.Scratch()
	if live, ok := c.Find(w.id); ok {
		w.renders.Borrow(live.renders)
	}
	return WhatIf{w}
}

// Exposure covers all of its renders.
func (w WhatIf) Exposure() render.Exposure { return w.renders.Exposure() }

// Side is one side of a merge, and how far it is trusted.
type Side struct {
	App        *api.Application
	Substitute func(source.Spec) *source.Tree
	// Permit, if set, marks files that anyone may have written. It is asked about each URL, after the project.
	Permit func(url string) error
}

// RenderSide checks no signature: the commit that would be deployed does not exist yet.
func (w WhatIf) RenderSide(ctx context.Context, side Side) (*render.Result, error) {
	c, err := w.connectToRead(side.App)
	if err != nil {
		return nil, err
	}
	req, err := w.renderRequest(ctx, side.App, c, side.App.Spec.AllSources())
	if err != nil {
		return nil, err
	}
	req.Exact, req.Signing, req.Substitute = true, nil, side.Substitute
	if ofProject := req.Permit; side.Permit == nil {
		req.Cluster = liveObjects{Connection: c, app: w.id, namespace: side.App.Spec.Destination.Namespace}
	} else {
		req.Trusted, req.Permit = false, func(url string) error {
			refusal := ofProject(url)
			if refusal != nil && !project.IsUnlisted(refusal) {
				return refusal
			}
			return cmp.Or(side.Permit(url), refusal) // What is unlisted may still be fetched, so this must come first.
		}
	}
	return w.renders.Render(ctx, req)
}

// Target is where the app deploys. The error is that of an invalid destination.
func (w WhatIf) Target() (server string, isControl bool, err error) {
	to, err := w.destinationOf(w.config.Settings.Snapshot(), w.Object())
	if err != nil {
		return "", false, err
	}
	return to.Server, w.config.Fleet.IsControlCluster(to.Server), nil
}

// CheckSync plans the sync of these manifests as the app's policy would make it, and runs its preflight.
func (w WhatIf) CheckSync(ctx context.Context, rendered *render.Result) (runner.Checked, error) {
	app, env := w.Object(), w.Env()
	env.Load = func(ctx context.Context, _ runner.Target) (*runner.Loaded, error) {
		c, err := w.Connect(app)
		if err != nil {
			return nil, err
		}
		loaded := &runner.Loaded{Revisions: rendered.Revisions, Digest: rendered.Digest, Input: w.diffInput(app, c, rendered)}
		loaded.Result, err = diff.Compare(ctx, loaded.Input)
		return loaded, err
	}
	auto := app.Spec.AutoSync()
	op, err := operation.NewSync(app, model.SyncRequest{Sync: api.SyncOperation{Prune: auto != nil && auto.Prune}}, auto != nil, operation.NewID())
	if err != nil {
		return runner.Checked{}, err
	}
	return runner.CheckSync(ctx, env, op)
}

// CheckDeletion plans what the removal of the Application would do to its objects.
func (w WhatIf) CheckDeletion(ctx context.Context) (*model.Preview, error) {
	cascades := slices.ContainsFunc(w.Object().Finalizers, func(name string) bool { return strings.HasPrefix(name, api.FinalizerResources) })
	return runner.PreviewDelete(ctx, w.Env(), model.DeleteRequest{KeepResources: !cascades})
}
