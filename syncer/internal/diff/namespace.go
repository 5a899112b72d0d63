package diff

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/api"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

func managedMetadata(app *api.Application) *api.NamespaceMetadata {
	if policy := app.Spec.Policy(); policy.SyncOptions.Has("CreateNamespace=true") && app.Spec.Destination.Namespace != "" {
		return policy.ManagedNamespaceMetadata
	}
	return nil
}

func namespaceOf(app *api.Application) model.Ref {
	return model.Ref{Kind: "Namespace", Name: app.Spec.Destination.Namespace}
}

// Namespace is the app's destination namespace with its managedNamespaceMetadata, or nil if it
// has none. It has no tracking annotation, so it is never pruned or deleted.
func Namespace(app *api.Application) *manifest.Manifest {
	obj := &unstructured.Unstructured{}
	obj.SetAPIVersion("v1")
	obj.SetKind("Namespace")
	obj.SetName(app.Spec.Destination.Namespace)
	if metadata := app.Spec.Policy().ManagedNamespaceMetadata; metadata != nil {
		obj.SetLabels(metadata.Labels)
		obj.SetAnnotations(metadata.Annotations)
	}
	m, _ := manifest.New(obj, "") // It fails only for want of a name.
	return m
}

// keepsNamespace reports whether ref is the namespace of CreateNamespace=true or of managedNamespaceMetadata, which stays though
// git has no manifest of it. One that git declared to the last goes with the app. With no render, only the status can tell.
func (c *comparison) keepsNamespace(ref model.Ref, inStatus []model.Ref) bool {
	policy := c.App.Spec.Policy()
	created := policy.SyncOptions.Has("CreateNamespace=true") && (!c.Unrendered || !slices.Contains(inStatus, ref))
	return ref == namespaceOf(c.App) && (created || policy.ManagedNamespaceMetadata != nil)
}

func (c *comparison) noteNamespaceClashes() {
	metadata := managedMetadata(c.App)
	if c.declared[namespaceOf(c.App)] {
		metadata = nil
	}
	for _, clash := range c.View.DeclareNamespace(c.App.Spec.Destination.Namespace, metadata) {
		c.report.add(api.SharedResourceWarning, clash)
	}
}

// syncedMetadata is what the app's last sync put on its namespace, or nil.
func syncedMetadata(app *api.Application) *api.NamespaceMetadata {
	if state := app.Status.OperationState; state != nil && state.SyncResult != nil {
		return state.SyncResult.ManagedNamespaceMetadata
	}
	return nil
}

// namespaceDiffers goes by the last sync and not by the live namespace, which several apps may share.
func (c *comparison) namespaceDiffers() bool {
	want := managedMetadata(c.App)
	if want == nil || c.declared[namespaceOf(c.App)] {
		return false
	}
	synced := cmp.Or(syncedMetadata(c.App), &api.NamespaceMetadata{})
	return !maps.Equal(want.Labels, synced.Labels) || !maps.Equal(want.Annotations, synced.Annotations)
}
