package syncer

import (
	"context"
	"encoding/json"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application"
	"headway/syncer/internal/controller/application/runner"
	"headway/syncer/internal/controller/application/workload"
	"headway/syncer/internal/diagnose"
	"headway/syncer/internal/diff"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/render"
	"headway/syncer/model"
)

const maxEvents = 500

// Diffs returns the difference of each object that is not Synced.
func (s *Resources) Diffs(ctx context.Context, id string) ([]model.Diff, error) {
	a, err := s.apps.Get(id)
	if err != nil {
		return nil, err
	}
	found := a.Details()
	if found.Rendered == nil {
		return nil, nil
	}
	items := slices.DeleteFunc(slices.Clone(found.Items()), func(item diff.Item) bool {
		return item.Hook || item.Status == api.Synced || item.Forbidden != nil
	})
	diffs := make([]model.Diff, len(items))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i, item := range items {
		group.Go(func() (err error) {
			diffs[i], err = diff.Describe(ctx, found.Input, item)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, coded(err)
	}
	return diffs, nil
}

// Resource returns all that is known of one object of an app.
func (s *Resources) Resource(ctx context.Context, id string, ref model.Ref) (*model.Detail, error) {
	p, err := findResource(s.apps, id, ref)
	if err != nil {
		return nil, err
	}
	live, err := p.View.Get(ctx, ref)
	if err != nil {
		return nil, coded(err)
	}
	detail := &model.Detail{Node: p.node}
	if live != nil {
		detail.Live, detail.Containers = p.app.Hidden().JSON(diff.Mask(live, p.Settings, p.decrypted(ctx)...)), workload.Containers(live)
		detail.Actions, detail.ActionsErr = p.Settings.Actions.List(ctx, live)
	}
	switch {
	case p.node.Deleting:
		detail.Cause = diagnose.Deletion(ctx, p.View, ref)
	case live != nil && p.node.Health.Status.WorseThan(api.Suspended):
		detail.Cause = diagnose.Health(ctx, p.View, p.Settings.Health, ref)
	}
	detail.Cause = p.app.Hidden().Hider().Cause(detail.Cause)
	found := p.app.Details()
	if at := slices.IndexFunc(found.Items(), func(item diff.Item) bool { return item.Ref == ref }); at >= 0 && found.Rendered != nil {
		item := found.Items()[at]
		if item.Desired != nil {
			desired, shown := diff.MaskBoth(item.Desired.Object(), live, p.Settings)
			if detail.Desired = p.app.Hidden().JSON(desired); live != nil {
				detail.Live = p.app.Hidden().JSON(shown)
			}
		}
		detail.Generated = found.Rendered.Generated[ref]
		if !item.Hook {
			diff, err := diff.Describe(ctx, found.Input, item)
			if err != nil {
				return nil, coded(err)
			}
			detail.Diff = &diff
		}
	}
	return detail, nil
}

// Events returns the events of one object, or with a zero ref of all the app's objects. Warnings come first, then the newest.
func (s *Resources) Events(ctx context.Context, id string, ref model.Ref) ([]model.Event, error) {
	a, err := findFor(s.apps, id, ref)
	if err != nil {
		return nil, err
	}
	p, err := a.Connect(a.Object())
	if err != nil {
		return nil, coded(err)
	}
	asked, ours := []model.Ref{ref}, map[model.Ref]bool{ref: true}
	if ref.IsZero() {
		asked = namespacesOf(treeOf(a, a.Details()), p, ours, nil)
	}
	var events []model.Event
	for _, about := range asked {
		more, err := p.View.Events(ctx, about)
		if err != nil {
			return nil, coded(err)
		}
		events = append(events, slices.DeleteFunc(more, func(event model.Event) bool { return ref.IsZero() && !ours[event.Ref] })...)
	}
	for i := range events {
		events[i].Message = a.Hidden().Text(events[i].Message)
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
func namespacesOf(nodes []*model.Node, p *application.Connection, ours map[model.Ref]bool, namespaces []model.Ref) []model.Ref {
	for _, node := range nodes {
		if p.Rules.Object(node.Ref) != nil {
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
func (s *Resources) Logs(ctx context.Context, id string, req model.LogRequest) (io.ReadCloser, error) {
	if !req.Pod.Is("", "Pod") {
		return nil, model.Errorf(model.Invalid, "%s is no pod", req.Pod)
	}
	p, err := findResource(s.apps, id, req.Pod)
	if err != nil {
		return nil, err
	}
	logs, err := p.View.Logs(ctx, req)
	return logs, coded(err)
}

// Manifests returns what the app renders to at these revisions, or at its own, with Secret values masked.
func (s *Resources) Manifests(ctx context.Context, id string, revisions []string) ([]json.RawMessage, []model.Revision, error) {
	a, err := s.apps.Get(id)
	if err != nil {
		return nil, nil, err
	}
	rendered, err := a.Render(ctx, runner.Target{Revisions: revisions})
	if err != nil {
		return nil, nil, coded(err)
	}
	return s.masked(a, rendered), rendered.Revisions, nil
}

// Container returns the state of one of a pod's. With no name it picks the one that fails, or else the default one.
func (s *Resources) Container(ctx context.Context, id string, pod model.Ref, name string) (model.Container, error) {
	p, err := findResource(s.apps, id, pod)
	if err != nil {
		return model.Container{}, err
	}
	live, err := p.View.Get(ctx, pod)
	if err != nil {
		return model.Container{}, coded(err)
	}
	if live == nil {
		return model.Container{}, model.Errorf(model.NotFound, "%s does not exist", pod)
	}
	return workload.Container(live, name)
}

// Act runs a resource action on an object of the app.
func (s *Resources) Act(ctx context.Context, id string, req model.ActionRequest) error {
	p, err := findResource(s.apps, id, req.Ref)
	if err != nil {
		return err
	}
	target := workload.Target{View: p.View, Access: p.Access, Actions: p.Settings.Actions, Permit: p.Rules.Object}
	return coded(target.Act(ctx, req))
}

// Patch changes a live object of the app, and returns it with Secret values masked.
func (s *Resources) Patch(ctx context.Context, id string, req model.PatchRequest) (json.RawMessage, error) {
	p, err := findResource(s.apps, id, req.Ref)
	if err != nil {
		return nil, err
	}
	kind := types.PatchType(req.Type)
	if !slices.Contains([]types.PatchType{types.MergePatchType, types.JSONPatchType, types.StrategicMergePatchType}, kind) {
		return nil, model.Errorf(model.Invalid, "the patch type must be %s, %s or %s", types.MergePatchType, types.JSONPatchType, types.StrategicMergePatchType)
	}
	result, err := p.View.Writer(p.Access).Patch(ctx, req.Ref, kind, req.Patch)
	switch reason := kube.ReasonOf(err); {
	case err == nil:
		return p.app.Hidden().JSON(diff.Mask(result.Object, p.Settings, p.decrypted(ctx)...)), nil
	case reason == "" || reason.Transient() || reason == kube.Gone:
		return nil, coded(err)
	case req.Ref.Is("", "Secret"): // The answer may quote the live values.
		return nil, model.Errorf(model.Invalid, "failed to patch %s: the API server's answer is %s, and is not shown", req.Ref, reason)
	}
	return nil, model.Errorf(model.Invalid, "%w", err)
}

// ManifestsOf is Manifests, with a tar of files in the place of the app's repository. Unless they are trusted, nothing is decrypted and no plugin runs.
func (s *Resources) ManifestsOf(ctx context.Context, id string, packed io.Reader, trusted bool) ([]json.RawMessage, error) {
	a, err := s.apps.Get(id)
	if err != nil {
		return nil, err
	}
	rendered, err := a.RenderFiles(ctx, packed, trusted)
	if err != nil {
		return nil, coded(err)
	}
	return s.masked(a, rendered), nil
}

func (s *Resources) masked(a *application.App, rendered *render.Result) []json.RawMessage {
	masked := make([]json.RawMessage, len(rendered.Manifests))
	for i, m := range rendered.Manifests {
		masked[i] = a.Hidden().JSON(diff.Mask(m.Object(), s.feed.Snapshot()))
	}
	return masked
}

// DiffWith returns how the app's objects would change if these were their manifests. The API server is asked only about
// objects that are the app's, and not about Secrets, whose values could otherwise be found by trying. Others are left out.
func (s *Resources) DiffWith(ctx context.Context, id string, manifests []string) ([]model.Diff, error) {
	a, err := s.apps.Get(id)
	if err != nil {
		return nil, err
	}
	diffs, err := a.DiffWith(ctx, manifests)
	return diffs, coded(err)
}
