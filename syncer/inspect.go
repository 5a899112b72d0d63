package syncer

import (
	"context"
	"encoding/json"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/controller/application/workload"
	"headway/syncer/internal/diagnose"
	"headway/syncer/internal/diff"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/internal/render"
	"headway/syncer/model"
)

const maxEvents = 500

// Diffs returns the difference of each object that is not Synced.
func (e *Engine) Diffs(ctx context.Context, id string) ([]model.Diff, error) {
	a, err := e.findApp(id)
	if err != nil {
		return nil, err
	}
	found := a.assessment.Load()
	if found == nil || found.rendered == nil {
		return nil, nil
	}
	items := slices.DeleteFunc(slices.Clone(found.items()), func(item diff.Item) bool {
		return item.Hook || item.Status == api.Synced || item.Forbidden != nil
	})
	diffs := make([]model.Diff, len(items))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i, item := range items {
		group.Go(func() (err error) {
			diffs[i], err = diff.Describe(ctx, found.input, item)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, coded(err)
	}
	return diffs, nil
}

// Resource returns all that is known of one object of an app.
func (e *Engine) Resource(ctx context.Context, id string, ref model.Ref) (*model.Detail, error) {
	p, err := e.findPart(id, ref)
	if err != nil {
		return nil, err
	}
	live, err := p.view.Get(ctx, ref)
	if err != nil {
		return nil, coded(err)
	}
	detail := &model.Detail{Node: p.node}
	if live != nil {
		detail.Live, detail.Containers = p.app.renders.Hidden.JSON(diff.Mask(live, p.settings)), workload.Containers(live)
		detail.Actions, detail.ActionsErr = p.settings.Actions.List(ctx, live)
	}
	switch {
	case p.node.Deleting:
		detail.Cause = diagnose.Deletion(ctx, p.view, ref)
	case live != nil && p.node.Health.Status.WorseThan(api.Suspended):
		detail.Cause = diagnose.Health(ctx, p.view, p.settings.Health, ref)
	}
	found := p.app.assessment.Load()
	if at := slices.IndexFunc(found.items(), func(item diff.Item) bool { return item.Ref == ref }); at >= 0 && found.rendered != nil {
		item := found.items()[at]
		if item.Desired != nil {
			detail.Desired = p.app.renders.Hidden.JSON(diff.Mask(item.Desired.Object(), p.settings))
		}
		detail.Generated = found.rendered.Generated[ref]
		if !item.Hook {
			diff, err := diff.Describe(ctx, found.input, item)
			if err != nil {
				return nil, coded(err)
			}
			detail.Diff = &diff
		}
	}
	return detail, nil
}

// Events returns the events of one object, or with a zero ref of all the app's objects. Warnings come first, then the newest.
func (e *Engine) Events(ctx context.Context, id string, ref model.Ref) ([]model.Event, error) {
	a, err := e.findFor(id, ref)
	if err != nil {
		return nil, err
	}
	p, err := a.connect(a.object())
	if err != nil {
		return nil, coded(err)
	}
	asked, ours := []model.Ref{ref}, map[model.Ref]bool{ref: true}
	if ref.IsZero() {
		asked = namespacesOf(a.tree(), p, ours, nil)
	}
	var events []model.Event
	for _, about := range asked {
		more, err := p.view.Events(ctx, about)
		if err != nil {
			return nil, coded(err)
		}
		events = append(events, slices.DeleteFunc(more, func(event model.Event) bool { return ref.IsZero() && !ours[event.Ref] })...)
	}
	for i := range events {
		events[i].Message = a.renders.Hidden.Text(events[i].Message)
	}
	slices.SortStableFunc(events, func(a, b model.Event) int {
		switch {
		case a.Warning == b.Warning:
			return b.Last.Compare(a.Last)
		case a.Warning:
			return -1
		}
		return 1
	})
	return events[:min(len(events), maxEvents)], nil
}

// namespacesOf notes each object of a tree in ours, and adds each namespace that they are in.
func namespacesOf(nodes []*model.Node, p *place, ours map[model.Ref]bool, namespaces []model.Ref) []model.Ref {
	for _, node := range nodes {
		if p.rules.Object(node.Ref) != nil {
			continue
		}
		ours[node.Ref] = true
		if namespace := (model.Ref{Namespace: node.Ref.Namespace}); !namespace.IsZero() && !slices.Contains(namespaces, namespace) {
			namespaces = append(namespaces, namespace)
		}
		namespaces = namespacesOf(node.Children, p, ours, namespaces)
	}
	return namespaces
}

// Logs opens the log of one container of the app.
func (e *Engine) Logs(ctx context.Context, id string, req model.LogRequest) (io.ReadCloser, error) {
	if !req.Pod.Is("", "Pod") {
		return nil, model.Errorf(model.Invalid, "%s is no pod", req.Pod)
	}
	p, err := e.findPart(id, req.Pod)
	if err != nil {
		return nil, err
	}
	logs, err := p.view.Logs(ctx, req)
	return logs, coded(err)
}

func (a *app) renderAt(ctx context.Context, target operation.Target) (*render.Result, error) {
	obj := a.object()
	p, err := a.connect(obj)
	if err != nil {
		return nil, coded(err)
	}
	rendered, err := a.render(ctx, obj, p, target, false)
	return rendered, coded(err)
}

// Manifests returns what the app renders to at these revisions, or at its own, with Secret values masked.
func (e *Engine) Manifests(ctx context.Context, id string, revisions []string) ([]json.RawMessage, []model.Revision, error) {
	a, err := e.findApp(id)
	if err != nil {
		return nil, nil, err
	}
	rendered, err := a.renderAt(ctx, operation.Target{Revisions: revisions})
	if err != nil {
		return nil, nil, err
	}
	masked := make([]json.RawMessage, len(rendered.Manifests))
	for i, m := range rendered.Manifests {
		masked[i] = a.renders.Hidden.JSON(diff.Mask(m.Object(), e.settings.Snapshot()))
	}
	return masked, rendered.Revisions, nil
}

// Between returns what changed in the app's manifests from one operation to another.
func (e *Engine) Between(ctx context.Context, id string, before, after *model.Operation) ([]model.Diff, error) {
	shown, ok := e.App(id)
	if !ok || before.App != id || after.App != id {
		return nil, model.Errorf(model.NotFound, "the app %s has no such operations", id)
	}
	a, err := e.findApp(id)
	if err != nil {
		return nil, err
	}
	var manifests [2][]*manifest.Manifest
	for i, op := range []*model.Operation{before, after} {
		if len(op.Revisions) == 0 {
			return nil, model.Errorf(model.Invalid, "operation %s deployed no revision", op.ID)
		}
		rendered, err := a.renderAt(ctx, operation.Target{Sources: sourcesOf(op, shown.Object), Revisions: model.RevisionIDs(op.Revisions)})
		if err != nil {
			return nil, err
		}
		manifests[i] = rendered.Manifests
	}
	diffs := diff.Between(manifests[0], manifests[1], e.settings.Snapshot())
	for i, diff := range diffs {
		diffs[i].Before, diffs[i].After = a.renders.Hidden.Text(diff.Before), a.renders.Hidden.Text(diff.After)
	}
	return diffs, nil
}

// sourcesOf finds an operation's Helm values in the app's own history, as the store keeps none. Past that, today's stand in.
func sourcesOf(op *model.Operation, obj *api.Application) []api.Source {
	for _, entry := range slices.Backward(obj.Status.History) {
		if entry.DeployStartedAt != nil && entry.DeployStartedAt.Unix() == op.StartedAt.Unix() && slices.Equal(entry.AllRevisions(), model.RevisionIDs(op.Revisions)) {
			return entry.AllSources()
		}
	}
	sources, now := slices.Clone(op.Sources), obj.Spec.AllSources()
	for i := range min(len(sources), len(now)) {
		if sources[i].RepoURL == now[i].RepoURL && sources[i].Helm != nil {
			sources[i].Helm = now[i].Helm
		}
	}
	return sources
}

// Act runs a resource action on an object of the app.
func (e *Engine) Act(ctx context.Context, id string, req model.ActionRequest) error {
	p, err := e.findPart(id, req.Ref)
	if err != nil {
		return err
	}
	target := workload.Target{View: p.view, Access: p.access, Actions: p.settings.Actions, Permit: p.rules.Object}
	return coded(target.Act(ctx, req))
}
