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
	Tree(ctx context.Context, id string) []*model.Node
	Diffs(ctx context.Context, id string) ([]model.Diff, error)
	Resource(ctx context.Context, id string, ref model.Ref) (*model.Detail, error)
	Events(ctx context.Context, id string, ref model.Ref) ([]model.Event, error)
	Logs(ctx context.Context, id string, req model.LogRequest) (io.ReadCloser, error)
	Manifests(ctx context.Context, id string, revisions []string) ([]json.RawMessage, []model.Revision, error)
	Container(ctx context.Context, id string, pod model.Ref, name string) (model.Container, error)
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
	return s.engine.Tree(ctx, id)
}

// Diffs says how each object that is not Synced would change. Right after an edit it waits for the comparison with the new spec.
// While the app cannot be compared, each diff says that it may be old, and having none is an error.
func (s *Resources) Diffs(ctx context.Context, id string) ([]model.Diff, error) {
	app, err := s.apps.Compared(ctx, id)
	if err != nil {
		return nil, err
	}
	diffs, err := redactedDiffs(s.engine.Diffs(ctx, id))
	doubt := Doubt(app)
	if doubt != "" && len(diffs) == 0 {
		return nil, model.Errorf(model.Unavailable, "%s has not been compared: %s", id, doubt)
	}
	for i := 0; doubt != "" && i < len(diffs); i++ {
		diffs[i].Note = model.JoinNonEmpty(" ", "This may be out of date, as the last comparison did not succeed.", diffs[i].Note)
	}
	return diffs, err
}

// Doubt says why an app's last comparison cannot be trusted. It is empty if it can.
func Doubt(app *model.App) string {
	switch {
	case app.ComparisonFailure() != "":
		return app.ComparisonFailure()
	case app.Trouble != nil && app.Trouble.Reason == model.SlowComparison:
		return app.Trouble.Cause.Summary
	case app.ComparedAt.IsZero():
		return "the first comparison has not ended"
	}
	return ""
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
