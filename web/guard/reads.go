package guard

import (
	"context"
	"encoding/json"
	"io"
	"slices"

	"headway/syncer/model"
	"headway/web/auth"
)

// Refresh needs only the right to see the app, as it changes nothing.
func (e *Engine) Refresh(ctx context.Context, id string, hard bool) error {
	if err := need(ctx, id, auth.Get); err != nil {
		return err
	}
	return e.inner.Refresh(ctx, id, hard)
}

// Diffs needs the right to see the app. Right after an edit it waits for the comparison with the new spec.
func (e *Engine) Diffs(ctx context.Context, id string) ([]model.Diff, error) {
	app, err := auth.From(ctx).App(auth.Get, id)
	if err == nil && !app.Object.ComparedToSpec() {
		err = e.inner.Refresh(ctx, id, false)
	}
	if err != nil {
		return nil, err
	}
	return redactedDiffs(e.inner.Diffs(ctx, id))
}

// Resource needs the right to see the app.
func (e *Engine) Resource(ctx context.Context, id string, ref model.Ref) (*model.Detail, error) {
	caller := auth.From(ctx)
	app, err := caller.App(auth.Get, id)
	if err != nil {
		return nil, err
	}
	detail, err := e.inner.Resource(ctx, id, ref)
	if err != nil {
		return nil, err
	}
	seen := *detail
	seen.Cause = caller.Cause(app, detail.Cause)
	seen.Live, seen.Desired = redactedManifest(detail.Live), redactedManifest(detail.Desired)
	if detail.Diff != nil {
		seen.Diff = new(redactedDiff(*detail.Diff))
	}
	return &seen, nil
}

// Events needs the right to see the app.
func (e *Engine) Events(ctx context.Context, id string, ref model.Ref) ([]model.Event, error) {
	if err := need(ctx, id, auth.Get); err != nil {
		return nil, err
	}
	return e.inner.Events(ctx, id, ref)
}

// Manifests needs the right to see the app.
func (e *Engine) Manifests(ctx context.Context, id string, revisions []string) ([]json.RawMessage, []model.Revision, error) {
	if err := need(ctx, id, auth.Get); err != nil {
		return nil, nil, err
	}
	objects, resolved, err := e.inner.Manifests(ctx, id, revisions)
	objects = slices.Clone(objects)
	for i, object := range objects {
		objects[i] = redactedManifest(object)
	}
	return objects, resolved, err
}

// Between needs the right to see the app, and both operations as that app's.
func (e *Engine) Between(ctx context.Context, id string, before, after *model.Operation) ([]model.Diff, error) {
	if err := need(ctx, id, auth.Get); err != nil {
		return nil, err
	}
	for _, op := range []*model.Operation{before, after} {
		if op != nil && (op.App != id || !auth.From(ctx).Sees(op.Project, op.App)) {
			return nil, auth.ErrDenied
		}
	}
	return redactedDiffs(e.inner.Between(ctx, id, before, after))
}

// PreviewSync needs the right to see the app, and to override it if the caller brings manifests or sources.
func (e *Engine) PreviewSync(ctx context.Context, id string, req model.SyncRequest) (*model.Preview, error) {
	permissions := needs(auth.Get)
	if bringsContent(req) {
		permissions = append(permissions, auth.Override)
	}
	if err := need(ctx, id, permissions...); err != nil {
		return nil, err
	}
	req.Actor = auth.From(ctx).Actor()
	return redactedPreview(e.inner.PreviewSync(ctx, id, req))
}

// PreviewDelete needs the right to see the app.
func (e *Engine) PreviewDelete(ctx context.Context, id string, req model.DeleteRequest) (*model.Preview, error) {
	if err := need(ctx, id, auth.Get); err != nil {
		return nil, err
	}
	req.Actor = auth.From(ctx).Actor()
	return e.inner.PreviewDelete(ctx, id, req)
}

// PreviewAdopt needs the right to see the app.
func (e *Engine) PreviewAdopt(ctx context.Context, id string) (*model.Preview, error) {
	if err := need(ctx, id, auth.Get); err != nil {
		return nil, err
	}
	return redactedPreview(e.inner.PreviewAdopt(ctx, id))
}

// Logs needs the rights to see the app and its logs, for as long as the log is read.
func (e *Engine) Logs(ctx context.Context, id string, req model.LogRequest) (io.ReadCloser, error) {
	if err := need(ctx, id, auth.Get, auth.Logs); err != nil {
		return nil, err
	}
	log, err := e.inner.Logs(ctx, id, req)
	if err != nil {
		return nil, err
	}
	return checkedLog{ReadCloser: log, check: func() error {
		caller, err := auth.From(ctx).Recheck(ctx)
		if err != nil {
			return err
		}
		return need(caller.Context(ctx), id, auth.Get, auth.Logs)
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
