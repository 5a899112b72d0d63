package harness

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"headway/syncer/api"
	"headway/test/sandbox/scope"
)

// Follow calls see, on one goroutine, with each version of the objects of a resource, until stop is
// called or the test ends. It catches states that polling would miss. The namespace "" is all of them.
func (h *Headway) Follow(resource schema.GroupVersionResource, namespace string, see func(*unstructured.Unstructured)) (stop func()) {
	h.t.Helper()
	client := h.Kube.Dynamic.Resource(resource).Namespace(namespace)
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: &unstructured.Unstructured{},
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				return client.List(ctx, options)
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				return client.Watch(ctx, options)
			},
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(obj any) { see(obj.(*unstructured.Unstructured)) },
			UpdateFunc: func(_, obj any) { see(obj.(*unstructured.Unstructured)) },
		},
	})
	ctx, cancel := context.WithCancel(klog.NewContext(h.t.Context(), klog.Logger{}))
	done := make(chan struct{})
	go func() {
		defer close(done)
		informer.RunWithContext(ctx)
	}()
	stop = func() {
		cancel()
		<-done
	}
	h.t.Cleanup(stop)
	h.Eventually("the first list of "+resource.Resource, informer.HasSynced)
	return stop
}

// FollowApps is Follow for the Applications of the control namespace.
func (h *Headway) FollowApps(see func(*api.Application)) (stop func()) {
	h.t.Helper()
	return h.Follow(Applications, h.Namespace, func(obj *unstructured.Unstructured) {
		app := &api.Application{}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, app); err != nil {
			h.t.Errorf("read the Application %s: %v", obj.GetName(), err)
			return
		}
		see(app)
	})
}

// Applications is the resource of the kind Application.
var Applications = api.GroupVersion.WithResource("applications")

// Unstructured returns an Application as the dynamic client takes it.
func Unstructured(t scope.T, app *api.Application) *unstructured.Unstructured {
	t.Helper()
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(app)
	scope.Check(t, err)
	return &unstructured.Unstructured{Object: fields}
}
