package syncer

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/internal/cluster"
	"headway/syncer/internal/control"
	"headway/syncer/internal/converge"
	"headway/syncer/model"
)

// setRegistry starts a loop for each ApplicationSet of the control namespace, and stops it when the set has gone.
type setRegistry struct {
	engine *Engine

	mu sync.Mutex
	// start is set while follow runs.
	start  func(*set)
	byName map[string]*set
	// sorted is replaced, never changed.
	sorted []*set
	gone   map[types.UID]time.Time
}

type set struct {
	*converge.Loop

	engine *setEngine
	stop   context.CancelFunc
	seenAt time.Time
}

// Sets returns the present state of every set, ordered by name.
func (e *Engine) Sets() []*model.Set {
	var states []*model.Set
	for _, s := range e.sets.all() {
		states = append(states, s.State())
	}
	return states
}

// Set returns the present state of one set.
func (e *Engine) Set(name string) (*model.Set, bool) {
	s, err := e.sets.find(name)
	if err != nil {
		return nil, false
	}
	return s.State(), true
}

// RefreshSet makes a set's generators ask their sources again. It does not wait for them.
func (e *Engine) RefreshSet(name string) error {
	s, err := e.sets.find(name)
	if err == nil {
		s.Refresh()
	}
	return err
}

// ConfirmSetDeletion releases the mass deletion with this code. It fails with model.Conflict if other apps are held by now.
func (e *Engine) ConfirmSetDeletion(ctx context.Context, name, code string) error {
	s, err := e.sets.find(name)
	if err != nil {
		return err
	}
	if code == "" || s.State().HeldDeletion != code {
		return model.Errorf(model.Conflict, "the apps that the set %s would delete are no longer those that were shown", name)
	}
	key := control.Key{Resource: control.Sets, Namespace: e.config.Namespace, Name: name}
	reply, err := control.Update(ctx, e.control, e.gate.sets, key, func(obj *api.ApplicationSet) error {
		metav1.SetMetaDataAnnotation(&obj.ObjectMeta, api.AnnotationMassDeletion, code)
		return nil
	})
	if err != nil {
		return coded(err)
	}
	e.sets.see(reply)
	ctx, cancel := context.WithTimeout(ctx, showLimit)
	defer cancel()
	_ = e.await(ctx, func() bool { return s.State().HeldDeletion != code }) // It stands, whether or not it shows yet.
	return nil
}

func (r *setRegistry) follow(ctx context.Context) error {
	e := r.engine
	var loops sync.WaitGroup
	r.locked(func() {
		r.byName, r.gone = map[string]*set{}, map[types.UID]time.Time{}
		r.start = func(s *set) {
			ctx, stop := context.WithCancel(ctx)
			s.stop = stop
			loops.Go(func() {
				defer s.engine.sources.Close()
				s.Run(ctx)
			})
		}
	})
	defer loops.Wait()
	defer r.locked(func() { r.start = nil })
	return e.home.Follow(ctx, cluster.FollowSpec{
		Kind: api.ApplicationSetKind, Namespace: e.config.Namespace, Relist: relistEvery,
		OnList: r.replace, OnChange: r.see,
		OnDelete: func(obj *unstructured.Unstructured) { r.forget(obj.GetName(), obj.GetUID()) },
	})
}

func (r *setRegistry) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *setRegistry) replace(all []*unstructured.Unstructured) {
	listed := map[types.UID]bool{}
	for _, obj := range all {
		listed[obj.GetUID()] = true
		r.see(obj)
	}
	for _, s := range r.all() {
		if obj := s.Set(); !listed[obj.UID] {
			r.forget(obj.Name, obj.UID)
		}
	}
}

// see takes a set from a watch, a read or the reply to a write.
func (r *setRegistry) see(obj *unstructured.Unstructured) {
	if obj.GetDeletionTimestamp() != nil && len(obj.GetFinalizers()) == 0 {
		r.forget(obj.GetName(), obj.GetUID())
		return
	}
	typed, err := control.Decode[api.ApplicationSet](obj)
	if err != nil {
		r.engine.log.Error("a set does not fit its schema, and is left alone", "error", err)
		return
	}
	typed.ManagedFields = nil
	r.mu.Lock()
	defer r.mu.Unlock()
	held := r.byName[typed.Name]
	switch _, gone := r.gone[typed.UID]; {
	case gone || r.start == nil:
	case held != nil && held.Set().UID == typed.UID:
		held.see(typed)
	case held == nil || !typed.CreationTimestamp.Before(&held.Set().CreationTimestamp):
		r.put(typed.Name, r.newSet(typed))
	}
}

// see keeps obj unless a newer version is known. After a restore of etcd, an older one that comes much later is believed.
func (s *set) see(obj *api.ApplicationSet) {
	held := s.Set()
	if obj.ResourceVersion == held.ResourceVersion || (!newer(obj.ResourceVersion, held.ResourceVersion) && time.Since(s.seenAt) < goneFor) {
		return
	}
	s.seenAt = time.Now()
	s.See(obj)
	if _, asked := obj.Annotations[api.AnnotationSetRefresh]; asked && obj.Annotations[api.AnnotationSetRefresh] != held.Annotations[api.AnnotationSetRefresh] {
		s.Refresh()
	}
}

func (r *setRegistry) newSet(obj *api.ApplicationSet) *set {
	e := r.engine
	s := &set{engine: &setEngine{engine: e, name: obj.Name}, seenAt: time.Now()}
	s.Loop = converge.New(obj, converge.Options{Engine: s.engine, Control: e.control, Watchdog: e.watchdog, Log: e.log.With("set", obj.Name)})
	s.engine.sources = e.sources.Watch(s.Regenerate)
	r.start(s)
	return s
}

func (r *setRegistry) forget(name string, uid types.UID) {
	r.locked(func() {
		if s := r.byName[name]; s != nil && s.Set().UID == uid {
			r.put(name, nil)
		}
	})
}

// put replaces the set of this name, or with nil removes it.
func (r *setRegistry) put(name string, s *set) {
	if old := r.byName[name]; old != nil {
		old.stop()
		maps.DeleteFunc(r.gone, func(_ types.UID, at time.Time) bool { return time.Since(at) > goneFor })
		r.gone[old.Set().UID] = time.Now()
	}
	if r.byName[name] = s; s == nil {
		delete(r.byName, name)
	}
	r.sorted = slices.SortedFunc(maps.Values(r.byName), func(a, b *set) int { return strings.Compare(a.Set().Name, b.Set().Name) })
	r.engine.changed.notify()
}

func (r *setRegistry) find(name string) (*set, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.byName[name]; s != nil {
		return s, nil
	}
	return nil, model.Errorf(model.NotFound, "there is no set %q", name)
}

func (r *setRegistry) all() []*set {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.sorted
}

func (r *setRegistry) each(f func(*converge.Loop)) {
	for _, s := range r.all() {
		f(s.Loop)
	}
}

// appChanged wakes the set that owns an app, and any that wants its name.
func (r *setRegistry) appChanged(a *app) {
	owner := setOf(a.object())
	for _, s := range r.all() {
		_, listed := slices.BinarySearchFunc(s.State().Apps, a.id, func(app model.SetApp, id string) int { return strings.Compare(app.Name, id) })
		if listed || s.Set().Name == owner {
			s.Wake()
		}
	}
}

// syncsItself reports whether an app is synced with no person asking: by auto-sync, or by the rollout of its set.
func (e *Engine) syncsItself(obj *api.Application) bool {
	if obj.Spec.AutoSync() != nil {
		return true
	}
	name := setOf(obj)
	if name == "" {
		return false
	}
	s, err := e.sets.find(name)
	return err == nil && metav1.IsControlledBy(obj, s.Set()) && s.Set().Spec.Strategy.Rolling()
}
