package ownership

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

// argoComponent is one of Argo CD's controllers, by the value of its component label.
type argoComponent string

const (
	argoApps argoComponent = "application-controller"
	argoSets argoComponent = "applicationset-controller"
)

var argoWorkloadKinds = []string{"StatefulSet", "Deployment"}

// argoWatch knows which of Argo CD's controllers have replicas in the control namespace.
type argoWatch struct {
	mu sync.Mutex
	// unread holds, for each kind that has been tried, why it cannot be told. A kind that was listed has nil.
	unread  map[string]error
	running map[model.Ref]argoComponent
	// own holds Headway's own workloads, which the same watch sees.
	own map[model.Ref]ownWorkload
}

// FollowArgo watches for Argo CD's controllers until ctx ends, and calls changed after each event.
func (g *Gate) FollowArgo(ctx context.Context, home *kube.Cluster, changed func()) error {
	w := &g.argo
	edit := func(change func()) {
		w.mu.Lock()
		change()
		w.mu.Unlock()
		g.Lease.Nudge()
		changed()
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, kind := range argoWorkloadKinds {
		spec := kube.FollowSpec{
			Kind:      appsv1.SchemeGroupVersion.WithKind(kind),
			Namespace: g.config.Namespace,
			OnList:    func(all []*unstructured.Unstructured) { edit(func() { w.replace(kind, all) }) },
			OnChange:  func(obj *unstructured.Unstructured) { edit(func() { w.see(obj) }) },
			OnDelete:  func(obj *unstructured.Unstructured) { edit(func() { w.forget(manifest.RefOf(obj)) }) },
			OnError:   func(err error) { edit(func() { w.fail(kind, err) }) },
		}
		group.Go(func() error { return home.Follow(ctx, spec) })
	}
	return group.Wait()
}

func (w *argoWatch) replace(kind string, all []*unstructured.Unstructured) {
	w.unread[kind] = nil
	maps.DeleteFunc(w.running, func(ref model.Ref, _ argoComponent) bool { return ref.Kind == kind })
	maps.DeleteFunc(w.own, func(ref model.Ref, _ ownWorkload) bool { return ref.Kind == kind })
	for _, obj := range all {
		w.see(obj)
	}
}

func (w *argoWatch) see(obj *unstructured.Unstructured) {
	ref := manifest.RefOf(obj)
	w.forget(ref)
	pods, _, _ := unstructured.NestedInt64(obj.Object, "status", "replicas")
	if component := argoComponentOf(obj); component != "" && (wantsReplicas(obj) || pods > 0) {
		w.running[ref] = component
	}
	if own, ok := ownWorkloadOf(obj); ok {
		w.own[ref] = own
	}
}

func (w *argoWatch) forget(ref model.Ref) {
	delete(w.running, ref)
	delete(w.own, ref)
}

// fail keeps what is known through an outage, but not once Headway has lost the right to look.
func (w *argoWatch) fail(kind string, err error) {
	if before, tried := w.unread[kind]; err == nil && tried {
		w.unread[kind] = nil
	} else if err != nil && (!tried || before != nil || apierrors.IsForbidden(err)) {
		w.unread[kind] = err
	}
}

func (w *argoWatch) tried() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.unread) == len(argoWorkloadKinds)
}

func (w *argoWatch) blocksApps() error {
	return w.blocks(argoApps, "Argo CD's controller is running (%s), so Headway only observes. Adopt an app, or scale that controller to zero")
}

func (w *argoWatch) blocksSets() error {
	return w.blocks(argoSets, "Argo CD's set controller is running (%s), so sets stay with it")
}

var errArgoNotTried = errors.New("the namespace has not been read yet")

func (w *argoWatch) blocks(component argoComponent, format string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, ref := range slices.SortedFunc(maps.Keys(w.running), model.Ref.Compare) {
		if w.running[ref] == component {
			return model.Errorf(model.Refused, format, ref)
		}
	}
	for _, kind := range argoWorkloadKinds {
		err, tried := w.unread[kind]
		if !tried {
			err = errArgoNotTried
		}
		if err != nil {
			return model.Errorf(model.Refused, "Headway only observes, as it cannot tell whether Argo CD is running: %w", err)
		}
	}
	return nil
}

// StartsArgo reports whether applying this manifest to the control cluster would start a stopped controller of Argo CD.
func (g *Gate) StartsArgo(m *manifest.Manifest) bool {
	if m.Ref.Namespace != g.config.Namespace || m.Ref.Group != appsv1.GroupName || !slices.Contains(argoWorkloadKinds, m.Ref.Kind) || g.Observing() != nil {
		return false
	}
	obj := m.Object()
	component := argoComponentOf(obj)
	return wantsReplicas(obj) && (component == argoApps || (component == argoSets && g.argo.blocksSets() == nil))
}

// argoComponentOf looks at the labels of a workload and of its pods.
func argoComponentOf(workload *unstructured.Unstructured) argoComponent {
	podLabels, _, _ := unstructured.NestedStringMap(workload.Object, "spec", "template", "metadata", "labels")
	for _, labels := range []map[string]string{workload.GetLabels(), podLabels} {
		for _, component := range []argoComponent{argoApps, argoSets} {
			if labels["app.kubernetes.io/name"] == "argocd-"+string(component) || labels["app.kubernetes.io/component"] == string(component) {
				return component
			}
		}
	}
	return ""
}

func wantsReplicas(workload *unstructured.Unstructured) bool {
	replicas, found, _ := unstructured.NestedInt64(workload.Object, "spec", "replicas")
	return !found || replicas > 0
}
