package service

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/auth"
)

// OperationEngine starts and stops the work on an app.
type OperationEngine interface {
	PreviewSync(ctx context.Context, id string, req model.SyncRequest) (*model.Preview, error)
	Sync(ctx context.Context, id string, req model.SyncRequest) (string, error)
	Terminate(ctx context.Context, id string, req model.TerminateRequest) error
	PreviewDelete(ctx context.Context, id string, req model.DeleteRequest) (*model.Preview, error)
	Delete(ctx context.Context, id string, req model.DeleteRequest) (string, error)
	ConfirmDeletion(ctx context.Context, id string) error
	PauseAutoSync(ctx context.Context, id, actor string, paused bool) error
	PreviewAdopt(ctx context.Context, id string) (*model.Preview, error)
	Adopt(ctx context.Context, id string) error
	Release(ctx context.Context, id string) error
}

// Operations sync, delete and adopt apps.
type Operations struct {
	apps   *Apps
	engine OperationEngine
}

// syncing needs the permission to sync, or to roll back, and to override if the caller chooses what is deployed.
func (s *Operations) syncing(ctx context.Context, id string, req model.SyncRequest) change {
	caller, c := auth.From(ctx), Sync.on(id, describeSync(req))
	if req.Rollback != nil {
		c.action, c.needs = "rollback", []auth.Permission{caller.Rollback()}
	}
	if bringsContent(req) || caller.RevisionNeedsOverride() && s.picksRevision(id, req) {
		c.needs = append(c.needs, auth.Override)
	}
	return c
}

// Sync begins a sync or a rollback, and returns the ID of the operation.
func (s *Operations) Sync(ctx context.Context, id string, req model.SyncRequest) (operation string, err error) {
	c := s.syncing(ctx, id, req)
	c.operation = &operation
	err = s.apps.run(ctx, c, func(actor string) (err error) {
		// The engine keeps its own notes on an operation under these names, and trusts them.
		if slices.ContainsFunc(req.Info, func(info api.Info) bool { return strings.HasPrefix(info.Name, "headway/") }) {
			return model.Errorf(model.Invalid, `the name of an info may not begin with "headway/"`)
		}
		req.Actor = actor
		operation, err = s.engine.Sync(ctx, id, req)
		return err
	})
	return operation, err
}

// Propose is PreviewSync for a caller who has asked for that sync, so a refusal is recorded.
func (s *Operations) Propose(ctx context.Context, id string, req model.SyncRequest) (*model.Preview, error) {
	c := s.syncing(ctx, id, req)
	if err := s.apps.need(ctx, id, c.needs...); err != nil {
		return nil, audited(ctx, c, err)
	}
	return s.PreviewSync(ctx, id, req)
}

// SyncInsteadOf is Sync, after terminating the operation with the ID running, and never one that has begun since.
func (s *Operations) SyncInsteadOf(ctx context.Context, id, running string, req model.SyncRequest) (string, error) {
	// Someone who may not do the second half is not left with the first: Sync refuses them.
	if running != "" && s.apps.need(ctx, id, s.syncing(ctx, id, req).needs...) == nil {
		// A conflict means that it has ended by itself. If another has begun, Sync says so.
		if err := s.Terminate(ctx, id, running); err != nil && model.CodeOf(err) != model.Conflict {
			return "", err
		}
	}
	return s.Sync(ctx, id, req)
}

func bringsContent(req model.SyncRequest) bool {
	return len(req.Sync.Manifests) > 0 || len(req.Sync.AllSources()) > 0
}

// picksRevision reports whether req names a revision other than the app's target, by name or as last resolved.
func (s *Operations) picksRevision(id string, req model.SyncRequest) bool {
	app, ok := s.apps.engine.App(id)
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

// Terminate stops the operation with this ID, or with none whichever runs.
func (s *Operations) Terminate(ctx context.Context, id, operation string) error {
	return s.apps.run(ctx, Terminate.on(id, operation), func(actor string) error {
		return s.apps.announcing(ctx, id, model.ReasonUpdated, "terminated running operation", func() error {
			return s.engine.Terminate(ctx, id, model.TerminateRequest{Actor: actor, Operation: operation})
		})
	})
}

// PermissionsToDelete are those for a whole app, or for one object if ref is set. Force has one of its own.
func PermissionsToDelete(ref model.Ref, force bool) []auth.Permission {
	needs := []auth.Permission{DeleteApp.Permission}
	if !ref.IsZero() {
		needs[0] = auth.DeleteResource(ref)
	}
	if force {
		needs = append(needs, auth.ForceDelete)
	}
	return needs
}

// Delete begins to delete an app or one of its objects.
func (s *Operations) Delete(ctx context.Context, id string, req model.DeleteRequest) error {
	var text phrases
	text.addIf(!req.Resource.IsZero(), req.Resource.String())
	text.addIf(req.KeepResources, "keep the resources")
	text.addIf(req.RemoveFinalizers, "remove finalizers")
	text.addIf(req.ConfirmLoss, "loss confirmed")
	c, force := DeleteApp.on(id, text.String()), req.Force || req.RemoveFinalizers
	if c.needs = PermissionsToDelete(req.Resource, force); force {
		c.action = "force-delete"
	}
	c.operation = new("")
	return s.apps.run(ctx, c, func(actor string) error {
		req.Actor = actor
		what := "application"
		if !req.Resource.IsZero() {
			what = "resource " + req.Resource.String()
		}
		return s.apps.announcing(ctx, id, model.ReasonDeleted, "deleted "+what, func() (err error) {
			*c.operation, err = s.engine.Delete(ctx, id, req)
			return err
		})
	})
}

// PermissionToConfirm is that of what waits: the app's deletion, or a sync's prune. app may be nil.
func PermissionToConfirm(app *model.App) auth.Permission {
	if app != nil && app.Deleting() {
		return DeleteApp.Permission
	}
	return Sync.Permission
}

// ConfirmDeletion lets a prune or a deletion that waits for a person go on.
func (s *Operations) ConfirmDeletion(ctx context.Context, id string) error {
	app, _ := s.apps.engine.App(id)
	c := change{action: "confirm-deletion", app: id, needs: []auth.Permission{PermissionToConfirm(app)}}
	return s.apps.run(ctx, c, func(string) error { return s.engine.ConfirmDeletion(ctx, id) })
}

// Pause holds auto-sync.
func (s *Operations) Pause(ctx context.Context, id string) error {
	return s.apps.run(ctx, Pause.on(id, ""), func(actor string) error { return s.engine.PauseAutoSync(ctx, id, actor, true) })
}

// Resume lifts a pause, or the hold after a rollback or a takeover.
func (s *Operations) Resume(ctx context.Context, id string) error {
	return s.apps.run(ctx, Resume.on(id, ""), func(actor string) error { return s.engine.PauseAutoSync(ctx, id, actor, false) })
}

// Adopt takes an app over from Argo CD.
func (s *Operations) Adopt(ctx context.Context, id string) error {
	return s.apps.run(ctx, Adopt.on(id, ""), func(string) error { return s.engine.Adopt(ctx, id) })
}

// Release hands an adopted app back.
func (s *Operations) Release(ctx context.Context, id string) error {
	return s.apps.run(ctx, Release.on(id, ""), func(string) error { return s.engine.Release(ctx, id) })
}

// PreviewSync needs the permission to see the app, and to override it if the caller brings manifests or sources.
func (s *Operations) PreviewSync(ctx context.Context, id string, req model.SyncRequest) (*model.Preview, error) {
	permissions := []auth.Permission{GetApp.Permission}
	if bringsContent(req) {
		permissions = append(permissions, auth.Override)
	}
	if err := s.apps.need(ctx, id, permissions...); err != nil {
		return nil, err
	}
	req.Actor = auth.From(ctx).Actor()
	return redactedPreview(s.engine.PreviewSync(ctx, id, req))
}

// PreviewDelete needs the permission to see the app.
func (s *Operations) PreviewDelete(ctx context.Context, id string, req model.DeleteRequest) (*model.Preview, error) {
	if err := s.apps.need(ctx, id, GetApp.Permission); err != nil {
		return nil, err
	}
	req.Actor = auth.From(ctx).Actor()
	return s.engine.PreviewDelete(ctx, id, req)
}

// PreviewAdopt needs the permission to see the app.
func (s *Operations) PreviewAdopt(ctx context.Context, id string) (*model.Preview, error) {
	if err := s.apps.need(ctx, id, GetApp.Permission); err != nil {
		return nil, err
	}
	return redactedPreview(s.engine.PreviewAdopt(ctx, id))
}
