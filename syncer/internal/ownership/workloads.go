package ownership

import (
	"context"
	"maps"
	"sync"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/internal/argocd"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

// FollowWorkloads watches the control namespace for Argo CD's controllers and for Headway's own workload,
// until ctx ends. It calls changed after each event.
func (g *Gate) FollowWorkloads(ctx context.Context, home *kube.Cluster, changed func()) error {
	notify := func() {
		g.RetryNow()
		changed()
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, kind := range argocd.WorkloadKinds {
		spec := kube.FollowSpec{
			Kind: appsv1.SchemeGroupVersion.WithKind(kind), Namespace: g.config.Namespace,
			OnList: func(all []*unstructured.Unstructured) {
				g.own.update(func(ref model.Ref) bool { return ref.Kind == kind }, all...)
				g.argo.Replace(kind, all)
				notify()
			},
			OnChange: func(obj *unstructured.Unstructured) {
				g.own.update(func(ref model.Ref) bool { return ref == manifest.RefOf(obj) }, obj)
				g.argo.See(obj)
				notify()
			},
			OnDelete: func(obj *unstructured.Unstructured) {
				g.own.update(func(ref model.Ref) bool { return ref == manifest.RefOf(obj) })
				g.argo.Forget(manifest.RefOf(obj))
				notify()
			},
			OnError: func(err error) {
				g.argo.Fail(kind, err)
				notify()
			},
		}
		group.Go(func() error { return home.Follow(ctx, spec) })
	}
	return group.Wait()
}

// ownWorkloads are the workloads of the control namespace that run Headway.
type ownWorkloads struct {
	mu    sync.Mutex
	byRef map[model.Ref]ownWorkload
}

// update puts the objects in the place of the workloads that they replace.
func (w *ownWorkloads) update(replaced func(model.Ref) bool, objects ...*unstructured.Unstructured) {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.byRef, func(ref model.Ref, _ ownWorkload) bool { return replaced(ref) })
	for _, obj := range objects {
		if own, ok := ownWorkloadOf(obj); ok {
			w.byRef[manifest.RefOf(obj)] = own
		}
	}
}
