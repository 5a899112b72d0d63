package service

import (
	"context"
	"encoding/json"
	"io"

	"headway/syncer/model"
	"headway/web/auth"
)

// ResourceEngine reads and acts on an app's objects.
type ResourceEngine interface {
	Tree(id string) []*model.Node
	Diffs(ctx context.Context, id string) ([]model.Diff, error)
	Resource(ctx context.Context, id string, ref model.Ref) (*model.Detail, error)
	Events(ctx context.Context, id string, ref model.Ref) ([]model.Event, error)
	Logs(ctx context.Context, id string, req model.LogRequest) (io.ReadCloser, error)
	Manifests(ctx context.Context, id string, revisions []string) ([]json.RawMessage, []model.Revision, error)
	Between(ctx context.Context, id string, before, after *model.Operation) ([]model.Diff, error)
	ManifestsOf(ctx context.Context, id string, packed io.Reader, trusted bool) ([]json.RawMessage, error)
	DiffWith(ctx context.Context, id string, manifests []string) ([]model.Diff, error)
	Patch(ctx context.Context, id string, req model.PatchRequest) (json.RawMessage, error)
	Act(ctx context.Context, id string, req model.ActionRequest) error
}

// Resources are an app's objects. Reading them needs the permission to see the app.
type Resources struct {
	apps   *Apps
	engine ResourceEngine
}

// Tree is empty for an app that the caller may not see.
func (s *Resources) Tree(ctx context.Context, id string) []*model.Node {
	if _, err := s.apps.Get(ctx, id); err != nil {
		return nil
	}
	return s.engine.Tree(id)
}

// Diffs says how each object that is not Synced would change. Right after an edit it waits for the comparison with the new spec.
func (s *Resources) Diffs(ctx context.Context, id string) ([]model.Diff, error) {
	if _, err := s.apps.Compared(ctx, id); err != nil {
		return nil, err
	}
	return redactedDiffs(s.engine.Diffs(ctx, id))
}

// Resource reads one object.
func (s *Resources) Resource(ctx context.Context, id string, ref model.Ref) (*model.Detail, error) {
	app, err := s.apps.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	detail, err := s.engine.Resource(ctx, id, ref)
	if err != nil {
		return nil, err
	}
	seen := *detail
	seen.Cause = s.apps.viewer(ctx).censor(app.Object.Spec.ProjectName(), id).cause(detail.Cause)
	seen.Live, seen.Desired = redactedManifest(detail.Live), redactedManifest(detail.Desired)
	if detail.Diff != nil {
		seen.Diff = new(redactedDiff(*detail.Diff))
	}
	return &seen, nil
}

// Events are those of one object or, with no ref, of the whole app.
func (s *Resources) Events(ctx context.Context, id string, ref model.Ref) ([]model.Event, error) {
	if err := s.apps.need(ctx, id, GetApp.Permission); err != nil {
		return nil, err
	}
	return s.engine.Events(ctx, id, ref)
}

// Manifests renders the app, at these revisions if there are any.
func (s *Resources) Manifests(ctx context.Context, id string, revisions []string) ([]json.RawMessage, []model.Revision, error) {
	if err := s.apps.need(ctx, id, GetApp.Permission); err != nil {
		return nil, nil, err
	}
	objects, resolved, err := s.engine.Manifests(ctx, id, revisions)
	return redactedManifests(objects), resolved, err
}

// ManifestsOf renders the app with a tar of the caller's files in the place of its repository.
func (s *Resources) ManifestsOf(ctx context.Context, id string, packed io.Reader) ([]json.RawMessage, error) {
	if err := s.apps.need(ctx, id, GetApp.Permission); err != nil {
		return nil, err
	}
	// Whoever may change the app could have it render these files anyway.
	objects, err := s.engine.ManifestsOf(ctx, id, packed, s.apps.need(ctx, id, auth.Update) == nil)
	return redactedManifests(objects), err
}

// DiffWith says how the app's objects would change if these were their manifests. It leaves out those that are not the app's.
func (s *Resources) DiffWith(ctx context.Context, id string, manifests []string) ([]model.Diff, error) {
	if err := s.apps.need(ctx, id, GetApp.Permission); err != nil {
		return nil, err
	}
	return redactedDiffs(s.engine.DiffWith(ctx, id, manifests))
}

// Between says what changed from one of the app's operations to another.
func (s *Resources) Between(ctx context.Context, id string, before, after *model.Operation) ([]model.Diff, error) {
	if err := s.apps.need(ctx, id, GetApp.Permission); err != nil {
		return nil, err
	}
	for _, op := range []*model.Operation{before, after} {
		if op != nil && (op.App != id || !auth.From(ctx).Sees(op.Project, op.App)) {
			return nil, auth.ErrDenied
		}
	}
	return redactedDiffs(s.engine.Between(ctx, id, before, after))
}

// Logs needs the permissions to see the app and its logs, for as long as the log is read.
func (s *Resources) Logs(ctx context.Context, id string, req model.LogRequest) (io.ReadCloser, error) {
	if err := s.apps.need(ctx, id, GetApp.Permission, ReadLogs.Permission); err != nil {
		return nil, err
	}
	log, err := s.engine.Logs(ctx, id, req)
	if err != nil {
		return nil, err
	}
	return checkedLog{ReadCloser: log, check: func() error {
		caller, err := auth.From(ctx).Recheck(ctx)
		if err != nil {
			return err
		}
		return s.apps.need(caller.Context(ctx), id, GetApp.Permission, ReadLogs.Permission)
	}}, nil
}

type checkedLog struct {
	io.ReadCloser

	check func() error
}

// Read checks after reading, since a followed log may have been silent for hours.
func (l checkedLog) Read(p []byte) (int, error) {
	n, err := l.ReadCloser.Read(p)
	if denied := l.check(); denied != nil {
		return 0, denied
	}
	return n, err
}
