package runtime

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/changes"
	"headway/syncer/internal/config/settingsfeed"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
)

// lateness is how late news may come. Past it, an older version is believed, as after a restore of etcd the versions start lower.
const lateness = 5 * time.Minute

// RegistryConfig is a kind of object, and what to do with each.
type RegistryConfig[T any] struct {
	Kind     schema.GroupVersionKind
	Resource schema.GroupVersionResource
	// Namespaces are those whose objects get a loop.
	Namespaces settingsfeed.Namespaces
	// New makes the member for an object, or reports that it cannot. It must not use the Registry.
	New func(id string, obj *unstructured.Unstructured) (T, bool)
	// See hands a member a newer version. Calls for one member never overlap.
	See func(T, *unstructured.Unstructured)
	// Run is a member's loop, or starts it. Its context ends with the cause Gone when the object has.
	Run  func(context.Context, T)
	Gone error
	// OnList is called after each full list.
	OnList func()
	// OnMember is called after a member has come or gone.
	OnMember func(id string)
}

// Registry runs one loop for each object of a kind, from its creation to its deletion. It is safe for concurrent use.
//
// It hears of objects from a watch, and from the replies to reads and writes, which often overtake the watch.
// In whatever order they arrive, a member gets only newer versions of its object, and a deleted object does not come back.
type Registry[T any] struct {
	shared    *Shared
	config    RegistryConfig[T]
	notTried  error
	verifyNow chan struct{}

	mu sync.Mutex
	// start is set while Run runs.
	start func(*entry[T])
	byID  map[string]*entry[T]
	// sorted is replaced, never changed. It is nil when it must be made again.
	sorted []T
	gone   map[types.UID]time.Time
	// unlisted is why there has been no first list.
	unlisted error
}

type entry[T any] struct {
	member T
	id     string
	key    types.NamespacedName
	uid    types.UID
	stop   context.CancelCauseFunc
	// watched marks an object that the watch knows of, and so will report the deletion of.
	watched atomic.Bool

	mu      sync.Mutex
	version string
	seenAt  time.Time
}

// NewRegistry returns an empty Registry.
func NewRegistry[T any](shared *Shared, config RegistryConfig[T]) *Registry[T] {
	notTried := fmt.Errorf("the %ss have not been listed yet", config.Kind.Kind)
	return &Registry[T]{
		shared: shared, config: config, notTried: notTried, unlisted: notTried, verifyNow: make(chan struct{}, 1),
		byID: map[string]*entry[T]{}, gone: map[types.UID]time.Time{},
	}
}

// Run follows the objects until ctx ends, and returns once every loop has.
func (r *Registry[T]) Run(ctx context.Context) error {
	var loops sync.WaitGroup
	defer loops.Wait()
	r.locked(func() {
		r.start = func(e *entry[T]) {
			ctx, stop := context.WithCancelCause(ctx)
			e.stop = stop
			loops.Go(func() { r.config.Run(ctx, e.member) })
		}
	})
	defer r.locked(func() { r.start = nil })
	loops.Go(func() { r.verify(ctx) })
	for ctx.Err() == nil {
		if err := r.follow(ctx); err != nil {
			return err
		}
	}
	return nil
}

// follow watches the control namespace, or all if others are enabled. It returns when those change.
func (r *Registry[T]) follow(ctx context.Context) error {
	spec := kube.FollowSpec{
		Kind: r.config.Kind, Namespace: r.config.Namespaces.Control, Relist: control.RelistEvery,
		OnList: r.replace, OnChange: r.watch, OnError: r.fail,
		OnDelete: func(obj *unstructured.Unstructured) { r.Forget(r.idOf(obj), obj.GetUID()) },
	}
	patterns := r.config.Namespaces.Patterns()
	if len(patterns) > 0 {
		spec.Namespace = ""
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		defer stop()
		_ = r.shared.Changed.Await(ctx, func() bool { return !slices.Equal(r.config.Namespaces.Patterns(), patterns) }) // Either way the watch ends.
	}()
	return r.shared.Follow(ctx, spec)
}

// idOf is empty for an object in a namespace that is not enabled.
func (r *Registry[T]) idOf(obj *unstructured.Unstructured) string {
	if !r.config.Namespaces.Has(obj.GetNamespace()) {
		return ""
	}
	return r.config.Namespaces.ID(obj.GetNamespace(), obj.GetName())
}

func (r *Registry[T]) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *Registry[T]) watch(obj *unstructured.Unstructured) {
	if e := r.see(obj); e != nil {
		e.watched.Store(true)
	}
}

// replace takes a list. An object that it lacks may have been made since, so the API server is asked.
func (r *Registry[T]) replace(all []*unstructured.Unstructured) {
	for _, e := range r.entries() {
		if e.watched.Store(false); !r.config.Namespaces.Has(e.key.Namespace) {
			r.Forget(e.id, e.uid)
		}
	}
	for _, obj := range all {
		r.watch(obj)
	}
	r.locked(func() { r.unlisted = nil })
	changes.Wake(r.verifyNow)
	r.config.OnList()
	r.shared.Changed.Notify()
}

func (r *Registry[T]) fail(err error) {
	r.locked(func() {
		if r.unlisted != nil && err != nil {
			r.unlisted = err
		}
	})
	r.shared.Changed.Notify()
}

// verify keeps asking for the objects that the watch has never told of, as their deletion would pass unseen.
func (r *Registry[T]) verify(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.verifyNow:
		case <-time.After(control.RelistEvery):
		}
		r.locked(func() {
			maps.DeleteFunc(r.gone, func(_ types.UID, at time.Time) bool { return time.Since(at) > lateness })
		})
		for _, e := range r.entries() {
			if !e.watched.Load() {
				_ = r.reload(ctx, e) // The next round asks again.
			}
		}
	}
}

// Reload asks the API server for a member's object, whatever the watch has said.
func (r *Registry[T]) Reload(ctx context.Context, id string) error {
	if e := r.entry(id); e != nil {
		return r.reload(ctx, e)
	}
	return nil
}

func (r *Registry[T]) reload(ctx context.Context, e *entry[T]) error {
	obj, err := r.shared.Get(ctx, kube.Key{Resource: r.config.Resource, Namespace: e.key.Namespace, Name: e.key.Name})
	switch {
	case apierrors.IsNotFound(err):
		r.Forget(e.id, e.uid)
		return nil
	case err == nil:
		r.See(obj)
	}
	return err
}

// See takes an object from a read, or the reply to a write.
func (r *Registry[T]) See(obj *unstructured.Unstructured) { r.see(obj) }

// see returns the object's entry, if it has one now.
func (r *Registry[T]) see(obj *unstructured.Unstructured) *entry[T] {
	id := r.idOf(obj)
	if id == "" {
		return nil
	}
	if obj.GetDeletionTimestamp() != nil && len(obj.GetFinalizers()) == 0 {
		r.Forget(id, obj.GetUID())
		return nil
	}
	for {
		held := r.entry(id)
		if held != nil && held.uid == obj.GetUID() {
			r.update(held, obj)
			return held
		}
		if held != nil && !held.precedes(obj) {
			return nil
		}
		if added, raced := r.add(id, obj, held); !raced {
			r.config.OnMember(id)
			return added
		}
	}
}

func (r *Registry[T]) update(e *entry[T], obj *unstructured.Unstructured) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if version := obj.GetResourceVersion(); e.olderThan(version) {
		e.version, e.seenAt = version, time.Now()
		r.config.See(e.member, obj)
	}
}

// precedes reports whether obj, of the same name, has taken the place of the entry's object, and not the other way round.
func (e *entry[T]) precedes(obj *unstructured.Unstructured) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.olderThan(obj.GetResourceVersion())
}

func (e *entry[T]) olderThan(version string) bool {
	return version != e.version && (control.Newer(version, e.version) || time.Since(e.seenAt) > lateness)
}

// add starts a member in the place of held, which may be nil, unless that place has changed hands meanwhile.
func (r *Registry[T]) add(id string, obj *unstructured.Unstructured, held *entry[T]) (added *entry[T], raced bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, gone := r.gone[obj.GetUID()]; gone || r.start == nil || r.byID[id] != held {
		return nil, r.byID[id] != held
	}
	if held != nil {
		r.remove(held)
	}
	member, ok := r.config.New(id, obj)
	if !ok {
		return nil, false
	}
	added = &entry[T]{
		member: member, id: id, key: types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()},
		uid: obj.GetUID(), version: obj.GetResourceVersion(), seenAt: time.Now(),
	}
	r.byID[id], r.sorted = added, nil
	r.start(added)
	return added, false
}

// Forget takes the news that an object has gone.
func (r *Registry[T]) Forget(id string, uid types.UID) {
	r.locked(func() {
		r.gone[uid] = time.Now()
		if e := r.byID[id]; e != nil && e.uid == uid {
			r.remove(e)
		}
	})
	if id != "" {
		r.config.OnMember(id)
	}
}

func (r *Registry[T]) remove(e *entry[T]) {
	delete(r.byID, e.id)
	r.gone[e.uid], r.sorted = time.Now(), nil
	e.stop(r.config.Gone)
}

func (r *Registry[T]) entry(id string) *entry[T] {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.byID[id]
}

func (r *Registry[T]) entries() []*entry[T] {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.byID))
}

// Find returns the member with this ID.
func (r *Registry[T]) Find(id string) (member T, ok bool) {
	if e := r.entry(id); e != nil {
		return e.member, true
	}
	return member, false
}

// All returns the members, ordered by ID. The caller must not change the slice.
func (r *Registry[T]) All() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sorted == nil {
		for _, id := range slices.Sorted(maps.Keys(r.byID)) {
			r.sorted = append(r.sorted, r.byID[id].member)
		}
	}
	return r.sorted
}

// Len is the number of members.
func (r *Registry[T]) Len() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.byID)
}

// Listed says why there has been no first list, or returns nil. Until then, a member that is not found may still exist.
func (r *Registry[T]) Listed() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.unlisted
}

// Tried reports whether the first list has been asked for, whatever the answer.
func (r *Registry[T]) Tried() bool { return !errors.Is(r.Listed(), r.notTried) }
