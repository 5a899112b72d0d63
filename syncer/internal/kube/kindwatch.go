package kube

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/backoff"
	"headway/syncer/changes"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

// scope is what one watch covers. It has a namespace only in a cluster that is limited to some.
type scope struct {
	kind      schema.GroupKind
	namespace string
}

func (c *Cluster) scopeOf(ref model.Ref) scope {
	if len(c.config.Namespaces) == 0 {
		return scope{kind: ref.GroupKind()}
	}
	return scope{ref.GroupKind(), ref.Namespace}
}

// kindWatch is the cache of one scope. Cluster.mu guards its fields.
type kindWatch struct {
	cluster *Cluster
	scope   scope
	stream  *stream
	stop    context.CancelFunc
	views   map[*View]struct{}
	// changed is raised when the watch has listed, or its trouble has changed.
	changed signal

	slots map[types.NamespacedName]*Entry
	stubs map[types.NamespacedName]stub
	// thin holds the namespaces that have stubs with an owner.
	thin map[string]bool
	replies
	rejudging rejudging

	// listed is the resource that the cache is of. While it is zero, since says how long a list has been due.
	listed      resource
	listVersion string
	since       time.Time
	// era counts invalidations, so that a list that began before one does not count.
	era int
	// unreadable is why the last list failed, and lagging why the watch does.
	unreadable, lagging error
}

func newKindWatch(c *Cluster, s scope) *kindWatch {
	w := &kindWatch{
		cluster: c, scope: s, since: time.Now(), views: map[*View]struct{}{},
		slots: map[types.NamespacedName]*Entry{}, stubs: map[types.NamespacedName]stub{}, thin: map[string]bool{},
		replies: replies{ahead: map[types.NamespacedName]observation{}, deleted: map[types.UID]time.Time{}},
	}
	w.stream = &stream{
		cluster: c, kind: s.kind.WithVersion(""), namespace: s.namespace,
		sink: w, relistNow: make(chan struct{}, 1),
	}
	return w
}

func keyOf(ref model.Ref) types.NamespacedName {
	return types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}
}

// current returns the latest that is known of an object, stubs aside.
func (w *kindWatch) current(name types.NamespacedName) *Entry {
	if seen, ok := w.ahead[name]; ok {
		return seen.entry
	}
	return w.slots[name]
}

// change makes an edit that concerns one object, and keeps the index in step.
func (w *kindWatch) change(name types.NamespacedName, edit func()) {
	if w.cluster.watches[w.scope] != w {
		return
	}
	before, wasUnclaimed := w.current(name), w.unclaimed(name)
	edit()
	w.cluster.index.replace(before, w.current(name))
	if w.unclaimed(name) != wasUnclaimed {
		for _, view := range w.cluster.index.wanted[model.Ref{Group: w.scope.kind.Group, Kind: w.scope.kind.Kind, Namespace: name.Namespace}] {
			view.notify()
		}
	}
}

// unclaimed reports whether an object exists, and has no app and no owner that is known.
func (w *kindWatch) unclaimed(name types.NamespacedName) bool {
	if entry := w.current(name); entry != nil {
		return entry.App == "" && len(entry.Owners) == 0
	}
	_, isStub := w.stubs[name]
	return isStub
}

func (w *kindWatch) put(obj *unstructured.Unstructured, s *settings.Snapshot) {
	c, ref := w.cluster, manifest.RefOf(obj)
	name := keyOf(ref)
	c.mu.RLock()
	whole := w.current(name) != nil || c.index.concerns(ref, obj)
	c.mu.RUnlock()
	var entry *Entry
	if whole || appOf(obj, s.Tracking) != "" {
		entry = describe(obj, s, s.Health.Quickly(obj))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	w.change(name, func() {
		w.confirm(name, obj.GetUID(), obj.GetResourceVersion(), false)
		if entry != nil {
			w.rejudgeIfDue(entry, obj)
			w.keep(entry)
			return
		}
		delete(w.slots, name)
		w.stubs[name] = stub{uid: obj.GetUID(), version: obj.GetResourceVersion(), created: obj.GetCreationTimestamp().Unix()}
		if len(obj.GetOwnerReferences()) > 0 {
			w.thin[ref.Namespace] = true
		}
		for _, view := range c.index.wanted[ref] { // It was asked for in the meantime.
			view.notify()
		}
	})
}

// keep makes an entry, which no one else has yet, the cache's own.
func (w *kindWatch) keep(entry *Entry) {
	w.cluster.index.share(entry)
	w.slots[keyOf(entry.Ref)] = entry
	delete(w.stubs, keyOf(entry.Ref))
}

func (w *kindWatch) drop(name types.NamespacedName, uid types.UID, version string) {
	w.change(name, func() {
		w.confirm(name, uid, version, true)
		delete(w.slots, name)
		delete(w.stubs, name)
	})
}

func (w *kindWatch) event(obj *unstructured.Unstructured, deleted bool) {
	if w.scope.kind == crdKind || w.scope.kind == apiServiceKind {
		w.cluster.expectKinds()
	}
	if !deleted {
		w.put(obj, w.cluster.config.Settings())
		return
	}
	w.cluster.mu.Lock()
	defer w.cluster.mu.Unlock()
	w.remember(obj.GetUID())
	w.drop(nameOf(obj), obj.GetUID(), obj.GetResourceVersion())
}

func (w *kindWatch) load(ctx context.Context, r call) (string, error) {
	c, began := w.cluster, time.Now()
	c.SettingsChanged()
	c.mu.Lock()
	era := w.era
	c.mu.Unlock()
	s, present := c.config.Settings(), map[types.NamespacedName]bool{}
	version, err := c.listObjects(ctx, r, func(obj *unstructured.Unstructured) {
		present[nameOf(obj)] = true
		w.put(obj, s)
	})
	if err != nil {
		return "", err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	w.sweep(present, version, began)
	if era == w.era {
		news := w.listed != r.resource || w.unreadable != nil
		w.listed, w.listVersion, w.since, w.unreadable = r.resource, version, began, nil
		w.announce(news)
	}
	return version, nil
}

// sweep drops what a list did not have, and the replies that are older than the list.
func (w *kindWatch) sweep(present map[types.NamespacedName]bool, version string, began time.Time) {
	for name, entry := range w.slots {
		if !present[name] {
			w.drop(name, entry.UID, version)
		}
	}
	for name, stub := range w.stubs {
		if !present[name] {
			w.drop(name, stub.uid, version)
		}
	}
	for name, seen := range w.ahead {
		if seen.at.Before(began) {
			w.change(name, func() { delete(w.ahead, name) })
		}
	}
}

func (w *kindWatch) resume(_ context.Context, _ call, version string) (string, error) {
	w.cluster.mu.RLock()
	defer w.cluster.mu.RUnlock()
	if time.Since(w.since) > backoff.Jitter(w.cluster.timing.relist) {
		return "", errRelist
	}
	return version, nil
}

func (w *kindWatch) unserved() {
	w.cluster.mu.Lock()
	defer w.cluster.mu.Unlock()
	w.sweep(nil, "", time.Now().Add(-w.cluster.timing.echo))
	w.listed, w.since, w.unreadable = resource{}, time.Now(), nil
	w.changed.raise()
}

func (w *kindWatch) offline(error) {
	w.cluster.mu.Lock()
	defer w.cluster.mu.Unlock()
	w.listed, w.since, w.unreadable, w.lagging = resource{}, time.Now(), nil, nil
	w.changed.raise()
}

func (w *kindWatch) trouble(err error) {
	w.cluster.mu.Lock()
	defer w.cluster.mu.Unlock()
	field := &w.lagging
	if failure, ok := errors.AsType[listError](err); ok {
		field, err = &w.unreadable, failure.error
	}
	// The first error stands for as long as the fault does, so that no app's status changes with each try.
	if (*field == nil) != (err == nil) {
		*field = err
		w.announce(true)
	}
}

// invalidate has the cache filled again, and views wait for that.
func (w *kindWatch) invalidate() {
	w.era++
	w.listed, w.since = resource{}, time.Now()
	changes.Wake(w.stream.relistNow)
}

func (w *kindWatch) announce(news bool) {
	w.changed.raise()
	if news {
		for view := range w.views {
			view.notify()
		}
	}
}

// close ends the watch and empties it. Its last view has gone.
func (w *kindWatch) close() {
	for name := range w.ahead {
		w.change(name, func() { delete(w.ahead, name) })
	}
	for _, entry := range w.slots {
		w.cluster.index.remove(entry)
	}
	delete(w.cluster.watches, w.scope)
	w.changed.raise()
	if w.stop != nil {
		w.stop()
	}
}
