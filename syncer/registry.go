package syncer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/internal/cluster"
	"headway/syncer/internal/converge"
	"headway/syncer/internal/project"
	"headway/syncer/model"
)

// goneFor is how long a deleted app is remembered, so that a late watch event cannot bring it back.
const goneFor = 5 * time.Minute

var errAppsNotTried = errors.New("the Applications have not been listed yet")

// registry starts a loop for each Application, and stops it when the Application has gone.
type registry struct {
	engine *Engine

	mu sync.Mutex
	// start is set while follow runs.
	start func(*app)
	byID  map[string]*app
	// sorted is replaced, never changed. It is nil when it must be made again.
	sorted []*app
	gone   map[types.UID]time.Time
	// unlisted is why there has been no first list.
	unlisted error
}

func newRegistry(e *Engine) *registry {
	return &registry{
		engine: e, byID: map[string]*app{}, gone: map[types.UID]time.Time{},
		unlisted: errAppsNotTried,
	}
}

// Apps returns the present state of every app, ordered by ID.
func (e *Engine) Apps() []*model.App {
	apps := e.apps.all()
	snapshots := make([]*model.App, len(apps))
	for i, a := range apps {
		snapshots[i] = a.snapshot.Load()
	}
	return snapshots
}

// App returns the present state of one app.
func (e *Engine) App(id string) (*model.App, bool) {
	a, err := e.apps.find(id)
	if err != nil {
		return nil, false
	}
	return a.snapshot.Load(), true
}

func (r *registry) follow(ctx context.Context) error {
	e := r.engine
	var loops sync.WaitGroup
	r.locked(func() {
		r.start = func(a *app) {
			ctx, stop := context.WithCancelCause(ctx)
			a.stop = stop
			loops.Go(func() { a.loop(ctx) })
		}
	})
	defer loops.Wait()
	defer r.locked(func() { r.start = nil })
	spec := cluster.FollowSpec{
		Kind: api.ApplicationKind, Namespace: e.config.Namespace, Relist: relistEvery,
		OnList:   func(all []*unstructured.Unstructured) { r.replace(ctx, &loops, all) },
		OnChange: func(obj *unstructured.Unstructured) { r.see(obj) },
		OnDelete: func(obj *unstructured.Unstructured) { r.forget(r.idOf(obj), obj.GetUID()) },
		OnError: func(err error) {
			r.locked(func() {
				if r.unlisted != nil && err != nil {
					r.unlisted = err
				}
			})
			e.changed.notify()
		},
	}
	if len(e.config.AppNamespaces) > 0 {
		spec.Namespace = ""
	}
	return e.home.Follow(ctx, spec)
}

func (r *registry) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *registry) idOf(obj *unstructured.Unstructured) string {
	var app api.Application
	app.Namespace, app.Name = obj.GetNamespace(), obj.GetName()
	return app.ID(r.engine.config.Namespace)
}

func (r *registry) runs(namespace string) bool {
	return namespace == r.engine.config.Namespace || project.MatchNamespace(r.engine.config.AppNamespaces, namespace)
}

// replace takes a list. An app that it lacks may have been made since, so the API server is asked.
func (r *registry) replace(ctx context.Context, jobs *sync.WaitGroup, all []*unstructured.Unstructured) {
	listed := map[types.UID]bool{}
	for _, obj := range all {
		listed[obj.GetUID()] = true
		r.see(obj)
	}
	for _, a := range r.all() {
		if !listed[a.uid] {
			jobs.Go(func() { _ = a.reload(ctx) }) // The next relist asks again.
		}
	}
	r.locked(func() { r.unlisted = nil })
	r.engine.sets.each((*converge.Loop).Wake)
	r.engine.changed.notify()
}

// see takes an Application from a watch, a read or the reply to a write. It returns nil for one that is not run.
func (r *registry) see(obj *unstructured.Unstructured) *app {
	if !r.runs(obj.GetNamespace()) {
		return nil
	}
	id := r.idOf(obj)
	if obj.GetDeletionTimestamp() != nil && len(obj.GetFinalizers()) == 0 {
		r.forget(id, obj.GetUID())
		return nil
	}
	if a, err := r.find(id); err == nil && a.uid == obj.GetUID() {
		a.see(obj)
		return a
	}
	return r.add(newApp(r.engine, id, obj), obj)
}

func (r *registry) add(a *app, obj *unstructured.Unstructured) *app {
	r.mu.Lock()
	held := r.byID[a.id]
	_, gone := r.gone[a.uid]
	switch {
	case held != nil && held.uid == a.uid:
		r.mu.Unlock()
		held.see(obj)
		return held
	case gone || r.start == nil || (held != nil && held.object().CreationTimestamp.After(a.object().CreationTimestamp.Time)):
		r.mu.Unlock()
		return nil
	case held != nil:
		r.remove(held)
	}
	r.byID[a.id], r.sorted = a, nil
	r.start(a)
	r.mu.Unlock()
	r.engine.appChanged(a)
	r.engine.changed.notify()
	return a
}

func (r *registry) forget(id string, uid types.UID) {
	r.locked(func() {
		if a := r.byID[id]; a != nil && a.uid == uid {
			r.remove(a)
		}
	})
	r.engine.changed.notify()
}

func (r *registry) remove(a *app) {
	for uid, at := range r.gone {
		if time.Since(at) > goneFor {
			delete(r.gone, uid)
		}
	}
	delete(r.byID, a.id)
	r.gone[a.uid], r.sorted = time.Now(), nil
	a.stop(errAppGone)
}

func (r *registry) find(id string) (*app, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if a := r.byID[id]; a != nil {
		return a, nil
	}
	return nil, model.Errorf(model.NotFound, "there is no app %q", id)
}

func (r *registry) all() []*app {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sorted == nil {
		for _, a := range r.byID {
			r.sorted = append(r.sorted, a)
		}
		slices.SortFunc(r.sorted, func(a, b *app) int { return cmp.Compare(a.id, b.id) })
	}
	return r.sorted
}

func (r *registry) each(f func(*app)) {
	for _, a := range r.all() {
		f(a)
	}
}

func (r *registry) listed() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.unlisted
}

func (r *registry) tried() bool { return !errors.Is(r.listed(), errAppsNotTried) }

func (r *registry) anyAdopted() bool {
	return slices.ContainsFunc(r.all(), func(a *app) bool { return adopted(a.object()) })
}

// reload asks the API server for the Application, whatever the watch has said.
func (a *app) reload(ctx context.Context) error {
	obj, err := a.engine.control.Get(ctx, a.key)
	switch {
	case apierrors.IsNotFound(err):
		a.engine.apps.forget(a.id, a.uid)
	case err == nil:
		a.engine.apps.see(obj)
	}
	return err
}
