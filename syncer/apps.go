package syncer

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/api"
	"headway/syncer/internal/controller/runtime"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/ownership"
	"headway/syncer/model"
)

// Apps returns the present state of every app, ordered by ID.
func (e *Engine) Apps() []*model.App {
	apps := e.apps.All()
	snapshots := make([]*model.App, len(apps))
	for i, a := range apps {
		snapshots[i] = a.snapshot.Load()
	}
	return snapshots
}

// App returns the present state of one app.
func (e *Engine) App(id string) (*model.App, bool) {
	a, ok := e.apps.Find(id)
	if !ok {
		return nil, false
	}
	return a.snapshot.Load(), true
}

func (e *Engine) newApps() *runtime.Registry[*app] {
	return runtime.NewRegistry(runtime.RegistryConfig[*app]{
		Kind: api.ApplicationKind, Follow: e.followIn(e.appNamespaces),
		Get: func(ctx context.Context, namespace, name string) (*unstructured.Unstructured, error) {
			return e.control.Get(ctx, kube.Key{Resource: control.Applications, Namespace: namespace, Name: name})
		},
		ID:  e.appID,
		New: func(id string, obj *unstructured.Unstructured) (*app, bool) { return newApp(e, id, obj), true },
		See: (*app).see,
		Run: func(ctx context.Context, a *app) { a.loop(ctx) }, Gone: errAppGone,
		Changed: e.changed.Notify,
		OnList: func() {
			for _, a := range e.apps.All() {
				if !e.runsAppsIn(a.key.Namespace) {
					e.apps.Forget(a.id, a.object().UID)
				}
			}
			for _, s := range e.sets.All() {
				s.Wake()
			}
			e.changed.Notify()
		},
	})
}

// appID is empty for an Application in a namespace that is not enabled.
func (e *Engine) appID(obj *unstructured.Unstructured) string {
	var app api.Application
	if app.Namespace, app.Name = obj.GetNamespace(), obj.GetName(); !e.runsAppsIn(app.Namespace) {
		return ""
	}
	return app.ID(e.config.Namespace)
}

func (e *Engine) runsAppsIn(namespace string) bool {
	return e.runsIn(e.appNamespaces, namespace)
}

func (e *Engine) findApp(id string) (*app, error) {
	if a, ok := e.apps.Find(id); ok {
		return a, nil
	}
	return nil, model.Errorf(model.NotFound, "there is no app %q", id)
}

// objectOf returns nil for an ID that is no app's.
func (e *Engine) objectOf(id string) *api.Application {
	if a, ok := e.apps.Find(id); ok {
		return a.object()
	}
	return nil
}

func (e *Engine) anyAdopted() bool {
	return slices.ContainsFunc(e.apps.All(), func(a *app) bool { return ownership.Adopted(a.object()) })
}

// appChanged is told of an app that has come, gone or changed.
func (e *Engine) appChanged(a *app) {
	e.wakeSetsOf(a)
	e.order.appChanged(a)
}
