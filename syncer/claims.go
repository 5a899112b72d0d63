package syncer

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/ownership"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// identifyLimit keeps a cluster that hangs from delaying the comparisons of another.
const identifyLimit = 3 * time.Second

func namespaceRef(name string) model.Ref { return model.Ref{Kind: "Namespace", Name: name} }

func refOfStatus(r api.ResourceStatus) model.Ref {
	return model.Ref{Group: r.Group, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}
}

// claim records the objects that the app declares and the Namespaces that it uses, which no other app deletes.
// Until it has been compared, its status says. That may not be all, so the app is in doubt meanwhile.
func (a *app) claim(obj *api.Application, found *assessment) {
	resources := obj.Status.Resources
	if found != nil && found.result != nil {
		resources = found.resources
	}
	var claims []model.Ref
	used := map[string]bool{"": true}
	use := func(namespace string) {
		if !used[namespace] {
			used[namespace], claims = true, append(claims, namespaceRef(namespace))
		}
	}
	use(obj.Spec.Destination.Namespace)
	for _, r := range resources {
		if !r.RequiresPruning {
			use(r.Namespace)
		}
		if !r.RequiresPruning && !r.Hook {
			claims = append(claims, refOfStatus(r))
		}
	}
	a.engine.claims.Set(a, claims)
}

// serverOf returns false for a destination that is not valid, and so may be meant for any cluster.
func (e *Engine) serverOf(spec *api.ApplicationSpec) (string, bool) {
	config, err := e.settings.Snapshot().Cluster(spec.Destination, spec.ProjectName())
	return config.Server, err == nil
}

// claimant returns another app that claims the object in this cluster, and is not itself being deleted.
func (a *app) claimant(server string, ref model.Ref) *app {
	holders := a.engine.claims.Holders(ref)
	if plan.IsNamespace(ref) {
		holders = slices.Concat(holders, a.engine.claims.Holders(namespaceRef(ref.Name)))
	}
	for _, other := range holders {
		obj := other.object()
		if other.id == a.id || obj.DeletionTimestamp != nil {
			continue
		}
		if theirs, known := a.engine.serverOf(&obj.Spec); known && a.engine.sameClusters.Same(server, theirs) {
			return other
		}
	}
	return nil
}

func (a *app) declaredElsewhere(ref model.Ref) string {
	dest := a.link.Current()
	if dest == nil {
		return ""
	}
	if other := a.claimant(dest.Server, ref); other != nil {
		return other.id
	}
	return ""
}

// identifyCluster finds out, once, whether an app's destination is a cluster that has another address too.
func (e *Engine) identifyCluster(ctx context.Context, p *place) {
	if len(p.settings.Clusters) == 1 && p.dest.Local {
		return
	}
	identify := func(server, connection string, get func(context.Context) (*unstructured.Unstructured, error)) {
		if !e.sameClusters.Due(server, connection, time.Now()) {
			return
		}
		bounded, cancel := context.WithTimeout(ctx, identifyLimit)
		defer cancel()
		var uid types.UID
		if landmark, err := get(bounded); err == nil && landmark != nil {
			uid = landmark.GetUID()
		}
		if ctx.Err() == nil {
			e.sameClusters.Learn(server, connection, uid, time.Now())
		}
	}
	identify(api.LocalServer, "", func(ctx context.Context) (*unstructured.Unstructured, error) {
		return e.control.Get(ctx, kube.Key{Resource: control.Namespaces, Name: ownership.Landmark.Name})
	})
	if p.dest.Server != api.LocalServer {
		identify(p.dest.Server, p.dest.Digest, func(ctx context.Context) (*unstructured.Unstructured, error) {
			return p.view.Get(ctx, ownership.Landmark)
		})
	}
}

// isControlCluster reports whether this is the cluster that Headway runs on, by whatever address.
func (e *Engine) isControlCluster(server string) bool {
	return e.sameClusters.Same(server, api.LocalServer)
}
