package syncer

import (
	"k8s.io/apimachinery/pkg/api/equality"

	"headway/syncer/api"
	"headway/syncer/internal/diff"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/plan"
)

// child is an Application or an ApplicationSet that an app declares, and that this engine would run.
type child struct {
	id    string
	isSet bool
	// app or set is the manifest. Both are nil if the cluster has it already.
	app *api.Application
	set *api.ApplicationSet
}

func (c child) who() string {
	if c.isSet {
		return "an app of ApplicationSet " + c.id
	}
	return "app " + c.id
}

// childrenIn picks the children from a comparison with this server. A manifest that does not decode makes no app.
func (e *Engine) childrenIn(server string, items []diff.Item) []child {
	var children []child
	for _, item := range items {
		ref := item.Ref
		isApp := plan.IsApplication(ref) && e.runsAppsIn(ref.Namespace)
		isSet := ref.GroupKind() == api.ApplicationSetKind.GroupKind() && e.runsIn(e.setNamespaces, ref.Namespace)
		if (!isApp && !isSet) || item.Desired == nil || item.Hook || item.Forbidden != nil || !e.isControlCluster(server) {
			continue
		}
		c := child{id: e.idPrefix(ref.Namespace) + ref.Name, isSet: isSet}
		var err error
		switch {
		case item.Status == api.Synced:
		case isSet:
			c.set, err = control.Decode[api.ApplicationSet](item.Desired.Object())
		default:
			c.app, err = control.Decode[api.Application](item.Desired.Object())
		}
		if err == nil {
			children = append(children, c)
		}
	}
	return children
}

// hasChild reports whether the engine knows the child, with what its manifest says about what to deploy and where.
func (e *Engine) hasChild(c child) bool {
	same := equality.Semantic.DeepEqual
	if c.isSet {
		s, ok := e.sets.Find(c.id)
		return ok && (c.set == nil || (same(s.Set().Spec.Generators, c.set.Spec.Generators) && same(s.Set().Spec.Template, c.set.Spec.Template)))
	}
	live := e.objectOf(c.id)
	return live != nil && (c.app == nil || (live.Spec.Destination == c.app.Spec.Destination && same(live.Spec.AllSources(), c.app.Spec.AllSources())))
}
