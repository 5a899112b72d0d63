package kube

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/model"
)

// View is one app's window on a cluster. It is safe for concurrent use.
type View struct {
	cluster *Cluster
	app     string
	notify  func()

	// Cluster.mu guards these. The times are when Watch last named each.
	refs   map[model.Ref]time.Time
	scopes map[scope]time.Time
	closed bool
	// namespace is the app's managedNamespaceMetadata, if it has any.
	namespace *managedNamespace
}

// Open makes a view for an app. notify is called when something that the app tracks or has named changes,
// or a descendant of it, or the state of a watch or of the cluster. It must not block or use the cluster.
func (c *Cluster) Open(appID string, notify func()) *View {
	v := &View{cluster: c, app: appID, notify: notify, refs: map[model.Ref]time.Time{}, scopes: map[scope]time.Time{}}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.views[v] = struct{}{}
	c.index.viewsOf[appID] = append(c.index.viewsOf[appID], v)
	return v
}

// Close ends the watches that no other view needs.
func (v *View) Close() {
	c := v.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	v.closed = true
	v.setNamespace(nil)
	delete(c.views, v)
	unlist(c.index.viewsOf, v.app, v)
	v.release(time.Now().Add(time.Hour))
}

// Server is the cluster's address, as apps name it.
func (v *View) Server() string { return v.cluster.config.Server }

// Reaches reports whether an object is in the part of the cluster that its Secret lets Headway use.
func (v *View) Reaches(ref model.Ref) bool { return v.cluster.reaches(ref) == nil }

// Lookup returns what is known of an object, or nil. It asks no one.
func (v *View) Lookup(ref model.Ref) *Entry {
	c := v.cluster
	c.mu.RLock()
	defer c.mu.RUnlock()
	if w := c.watches[c.scopeOf(ref)]; w != nil {
		return w.lookup(ref)
	}
	return nil
}

// Tracked returns the objects that carry the app's tracking annotation, among the kinds that are watched.
func (v *View) Tracked() []*Entry {
	v.cluster.mu.RLock()
	defer v.cluster.mu.RUnlock()
	return slices.SortedFunc(maps.Values(v.cluster.index.byApp[v.app]), byRef)
}

// Children returns the objects that name uid as an owner, among the kinds that are watched.
func (v *View) Children(uid types.UID) []*Entry {
	v.cluster.mu.RLock()
	defer v.cluster.mu.RUnlock()
	return slices.Compact(slices.SortedFunc(slices.Values(v.cluster.index.children[uid]), byRef))
}

// ChildRefs is Children, by identity alone.
func (v *View) ChildRefs(uid types.UID) []model.Ref {
	var refs []model.Ref
	for _, child := range v.Children(uid) {
		refs = append(refs, child.Ref)
	}
	return refs
}

// InNamespace returns the objects of a namespace, among the kinds that are watched.
// One that concerns no app has only its identity and age.
func (v *View) InNamespace(namespace string) []*Entry {
	v.cluster.mu.RLock()
	defer v.cluster.mu.RUnlock()
	var found []*Entry
	for scope, w := range v.cluster.watches {
		names := slices.AppendSeq(namesIn(w.slots, namespace), slices.Values(namesIn(w.stubs, namespace)))
		for _, name := range names {
			if entry := w.lookup(model.Ref{Group: scope.kind.Group, Kind: scope.kind.Kind, Namespace: namespace, Name: name}); entry != nil {
				found = append(found, entry)
			}
		}
	}
	slices.SortFunc(found, byRef)
	return found
}

func namesIn[V any](objects map[types.NamespacedName]V, namespace string) []string {
	var names []string
	for name := range objects {
		if name.Namespace == namespace {
			names = append(names, name.Name)
		}
	}
	return names
}

func byRef(a, b *Entry) int { return a.Ref.Compare(b.Ref) }
