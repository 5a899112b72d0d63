package kube

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"headway/syncer/api"
	"headway/syncer/internal/kube/fields"
	"headway/syncer/internal/kube/manifest"
)

// namespaceManagerPrefix starts the name of an app's own field manager. Several apps may label one namespace.
const namespaceManagerPrefix = "headway/"

// managedNamespace is the managedNamespaceMetadata of one app.
type managedNamespace struct {
	name string
	keys map[metadataKey]string
}

// metadataKey names a label or an annotation. field is "labels" or "annotations".
type metadataKey struct{ field, name string }

func metadataKeys(metadata *api.NamespaceMetadata) map[metadataKey]string {
	keys := map[metadataKey]string{}
	if metadata != nil {
		for field, values := range map[string]map[string]string{"labels": metadata.Labels, "annotations": metadata.Annotations} {
			for name, value := range values {
				keys[metadataKey{field, name}] = value
			}
		}
	}
	return keys
}

// DeclareNamespace tells the other apps what this one puts on a namespace, which may be nothing.
// It returns a sentence for each label and annotation that another app gives another value.
func (v *View) DeclareNamespace(name string, metadata *api.NamespaceMetadata) []string {
	v.cluster.mu.Lock()
	defer v.cluster.mu.Unlock()
	if metadata == nil || v.closed {
		v.setNamespace(nil)
		return nil
	}
	v.setNamespace(&managedNamespace{name, metadataKeys(metadata)})
	var clashes []string
	for _, other := range v.othersManaging(name) {
		for key, theirs := range other.namespace.keys {
			if mine, ok := v.namespace.keys[key]; ok && mine != theirs {
				clashes = append(clashes, fmt.Sprintf("The apps %s and %s set %s in the %s of Namespace %s to different values, and the last to sync wins. Make their managedNamespaceMetadata agree",
					v.app, other.app, key.name, key.field, name))
			}
		}
	}
	slices.Sort(clashes)
	return clashes
}

// setNamespace has the apps that share the old or the new namespace compare again. It needs Cluster.mu.
func (v *View) setNamespace(next *managedNamespace) {
	before := v.namespace
	if v.namespace = next; reflect.DeepEqual(before, next) {
		return
	}
	for _, namespace := range []*managedNamespace{before, next} {
		if namespace != nil {
			for _, other := range v.othersManaging(namespace.name) {
				other.notify()
			}
		}
	}
}

// othersManaging needs Cluster.mu.
func (v *View) othersManaging(namespace string) []*View {
	var others []*View
	for other := range v.cluster.views {
		if other.app != v.app && other.namespace != nil && other.namespace.name == namespace {
			others = append(others, other)
		}
	}
	return others
}

// ApplyNamespace creates an app's namespace, and gives it the labels and annotations of m. Of those
// that the app's last sync set, it removes the ones that neither m nor another app has.
func (v verbs) ApplyNamespace(ctx context.Context, m *manifest.Manifest, lastSynced *api.NamespaceMetadata) (*Result, error) {
	return v.run(ctx, m, Options{}, func(w *write, ctx context.Context) (*Result, error) {
		before, err := w.get(ctx)
		if err != nil {
			return nil, err
		}
		obj, err := w.applyAs(ctx, namespaceManager(w.view.app))
		if err != nil {
			return nil, err
		}
		if patch := w.namespaceLeftovers(obj, lastSynced); len(patch) > 0 && before != nil {
			if obj, err = w.patch(ctx, types.MergePatchType, actionManager, encode(map[string]any{"metadata": patch})); err != nil {
				return nil, err
			}
		}
		switch {
		case before == nil:
			return w.result(obj, Created), nil
		case reflect.DeepEqual(contentOf(before), contentOf(obj)):
			return w.result(obj, Unchanged), nil
		}
		return w.result(obj, Configured), nil
	})
}

// namespaceLeftovers returns a patch of metadata for the keys that the app has dropped. Each takes the value
// that another app gives it, or goes. Server-side apply leaves one that Argo CD or a person had also written.
func (w *write) namespaceLeftovers(obj *unstructured.Unstructured, lastSynced *api.NamespaceMetadata) map[string]map[string]any {
	wanted := map[metadataKey]string{}
	w.view.cluster.mu.RLock()
	for _, other := range w.view.othersManaging(w.ref.Name) {
		maps.Copy(wanted, other.namespace.keys)
	}
	w.view.cluster.mu.RUnlock()
	// An app that has not been compared yet is known by its field manager alone.
	held := fields.Union(fields.Owners(obj.Object), func(o fields.Owner) bool { return strings.HasPrefix(o.Manager, namespaceManagerPrefix) })
	patch := map[string]map[string]any{}
	for key := range metadataKeys(lastSynced) {
		var value any
		if theirs, ok := wanted[key]; ok {
			value = theirs
		}
		if held.Has(fieldpath.MakePathOrDie("metadata", key.field, key.name)) || fields.Map(obj.Object, "metadata", key.field)[key.name] == value {
			continue
		}
		if patch[key.field] == nil {
			patch[key.field] = map[string]any{}
		}
		patch[key.field][key.name] = value
	}
	return patch
}

func namespaceManager(app string) string {
	if name := namespaceManagerPrefix + app; len(name) <= validation.FieldManagerMaxLength {
		return name
	}
	return fmt.Sprintf("%s%x", namespaceManagerPrefix, sha256.Sum256([]byte(app)))
}
