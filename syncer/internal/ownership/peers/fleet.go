package peers

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"headway/syncer/api"
	"headway/syncer/internal/config/project"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/ownership"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// Settings is a settingsfeed.Feed.
type Settings interface {
	Snapshot() *settings.Snapshot
	Whole() (*settings.Snapshot, error)
}

// Fleet answers what one app needs to know about the others.
type Fleet struct {
	Directory
	Settings Settings
	Clusters *ownership.Clusters
	// Namespace is the control namespace.
	Namespace string
	// LastChanges is source.Hub.LastChanges.
	LastChanges func(matches func(url string) bool) []time.Time
}

func namespaceRef(name string) model.Ref { return model.Ref{Kind: "Namespace", Name: name} }

// Claims returns the objects that an app declares and the Namespaces that it uses, which no other app deletes.
func Claims(app *api.Application, resources []api.ResourceStatus) []model.Ref {
	claims := make([]model.Ref, 0, len(resources)+1)
	used := map[string]bool{"": true}
	use := func(namespace string) {
		if !used[namespace] {
			used[namespace], claims = true, append(claims, namespaceRef(namespace))
		}
	}
	use(app.Spec.Destination.Namespace)
	for _, r := range resources {
		if !r.RequiresPruning {
			use(r.Namespace)
		}
		if !r.RequiresPruning && !r.Hook {
			claims = append(claims, model.RefOf(r))
		}
	}
	return claims
}

// Claimant returns an app other than self that claims the object in this cluster, and is not itself being deleted.
func (f *Fleet) Claimant(self, server string, ref model.Ref) (id string) {
	apps := f.Claiming(ref)
	if plan.IsNamespace(ref) {
		apps = slices.Concat(apps, f.Claiming(namespaceRef(ref.Name)))
	}
	for _, other := range apps {
		if other.ID == self || other.Object.DeletionTimestamp != nil {
			continue
		}
		if theirs, known := f.serverOf(&other.Object.Spec); known && f.Clusters.Same(server, theirs) {
			return other.ID
		}
	}
	return ""
}

// IsControlCluster reports whether this is the cluster that Headway runs on, by whatever address.
func (f *Fleet) IsControlCluster(server string) bool { return f.Clusters.Same(server, api.LocalServer) }

// serverOf returns false for a destination that is not valid, and so may be meant for any cluster.
func (f *Fleet) serverOf(spec *api.ApplicationSpec) (string, bool) {
	config, err := f.Settings.Snapshot().Cluster(spec.Destination, spec.ProjectName())
	return config.Server, err == nil
}

// mayDeployTo is true unless the spec is known to name another cluster.
func (f *Fleet) mayDeployTo(spec *api.ApplicationSpec, server string) bool {
	theirs, known := f.serverOf(spec)
	return !known || f.Clusters.Same(theirs, server)
}

// mayDeploy is true unless the app's project is known to forbid the object.
func (f *Fleet) mayDeploy(app *api.Application, ref model.Ref) bool {
	snapshot, err := f.Settings.Whole()
	if err != nil || plan.IsNamespace(ref) { // An app needs no permission for Namespaces in order to use one.
		return true
	}
	rules, err := project.For(snapshot, app, f.Namespace)
	return err != nil || rules.Object(ref) == nil
}

// exists reports whether the child is known, with what its manifest says about what to deploy and where.
func (f *Fleet) exists(c Child) bool {
	same := equality.Semantic.DeepEqual
	if c.IsSet {
		set, presence := f.Set(c.ID)
		return presence == Present && (c.Set == nil || (same(set.Object.Spec.Generators, c.Set.Spec.Generators) && same(set.Object.Spec.Template, c.Set.Spec.Template)))
	}
	app, presence := f.App(c.ID)
	return presence == Present && (c.App == nil || (app.Object.Spec.Destination == c.App.Spec.Destination && same(app.Object.Spec.AllSources(), c.App.Spec.AllSources())))
}
