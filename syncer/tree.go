package syncer

import (
	"context"
	"slices"

	"headway/syncer/internal/config/settingsfeed"
	"headway/syncer/internal/controller/application"
	"headway/syncer/internal/diff"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/internal/report/tree"
	"headway/syncer/model"
)

// Resources reads the objects of an app, in git and in the cluster, and runs their actions.
type Resources struct {
	apps *application.Controller
	feed *settingsfeed.Feed
}

// Tree returns what an app declares or tracks, each with what Kubernetes made for it. It reads only memory.
func (s *Resources) Tree(_ context.Context, id string) []*model.Node {
	a, ok := s.apps.Find(id)
	if !ok {
		return nil
	}
	// What was compared before the project took the destination away is no longer the app's to see.
	if _, _, err := s.apps.Rules(a.Object()); model.CodeOf(err) == model.Refused {
		return nil
	}
	return treeOf(a, a.Details())
}

func treeOf(a *application.App, details *application.Details) []*model.Node {
	if details.Connection == nil {
		return nil
	}
	return a.Hidden().Hider().Nodes(a.Scope(a.Object(), details.Connection).Build(details.Items(), details.Rendered != nil))
}

// resource is an object of an app, with the means to read it.
type resource struct {
	*application.Connection
	app  *application.App
	node *model.Node
}

// findResource is the one check that an object belongs to an app, and that its project allows it.
func findResource(apps *application.Controller, id string, ref model.Ref) (*resource, error) {
	a, err := apps.Get(id)
	if err != nil {
		return nil, err
	}
	c, err := a.Connect(a.Object())
	if err != nil {
		return nil, coded(err)
	}
	details := a.Details()
	node := tree.Find(treeOf(a, details), ref)
	if node == nil || details.Connection.Destination.Server != c.Destination.Server || c.Rules.Object(ref) != nil {
		err := model.Errorf(model.NotFound, "%s is no part of the app %s", ref, id)
		return nil, model.WithHeadline(err, "%s %s %s not found as part of application %s", ref.Kind, ref.Group, ref.Name, a.Object().Name)
	}
	return &resource{Connection: c, app: a, node: node}, nil
}

// findFor returns the app, after checking that ref, unless it is zero, is part of it.
func findFor(apps *application.Controller, id string, ref model.Ref) (*application.App, error) {
	if ref.IsZero() {
		return apps.Get(id)
	}
	r, err := findResource(apps, id, ref)
	if err != nil {
		return nil, err
	}
	return r.app, nil
}

// decrypted returns the fields in which the object may hold decrypted values, by the manifest that it is, or was made from.
func (r *resource) decrypted(ctx context.Context) []string {
	details := r.app.Details()
	for _, root := range treeOf(r.app, details) {
		if tree.Find([]*model.Node{root}, r.node.Ref) == nil {
			continue
		}
		var patterns []string
		if at := slices.IndexFunc(details.Items(), func(item diff.Item) bool { return item.Ref == root.Ref && item.Desired != nil }); at >= 0 {
			patterns = manifest.Patterns(details.Items()[at].Desired.Object().Object)
		} else if live, _ := r.View.Get(ctx, root.Ref); live != nil { // If it cannot be read, neither could the object.
			patterns = manifest.Patterns(live.Object)
		}
		if root.Ref != r.node.Ref {
			return manifest.Inherited(patterns)
		}
		return patterns
	}
	return nil
}
