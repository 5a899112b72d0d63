package compare

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/api"
	"headway/syncer/internal/manifest"
	"headway/syncer/model"
)

func (c *comparison) status() api.SyncCode {
	status := api.Synced
	if c.namespaceDiffers() {
		status = api.OutOfSync
	}
	for _, item := range c.result.Items {
		switch {
		case item.Desired == nil && item.Forbidden != nil:
		case item.Prune && item.Live.Annotations.HasCompareOption("IgnoreExtraneous"):
		case item.Status == api.SyncUnknown, item.Unreadable != nil:
			return api.SyncUnknown
		case item.Status == api.OutOfSync:
			status = api.OutOfSync
		}
	}
	if c.result.Partial != nil {
		return api.SyncUnknown
	}
	return status
}

// health is the worst among the app's own objects. One that is absent lowers it only when all are.
func (c *comparison) health() model.Health {
	worst := model.Health{Status: api.Healthy}
	var declared, present bool
	for _, item := range c.result.Items {
		if item.Hook || item.Forbidden != nil {
			continue
		}
		if declared = true; item.Live == nil {
			if item.Unreadable != nil {
				return model.Health{Status: api.HealthUnknown, Message: item.Ref.Short() + " cannot be read"}
			}
			continue
		}
		present = true
		health := item.Live.Health
		if !health.Aside && item.Live.UID != c.App.UID && health.Status.WorseThan(worst.Status) {
			worst = model.Health{Status: health.Status, Message: item.Ref.Short() + ": " + health.Message}
		}
	}
	if declared && !present {
		return model.Health{Status: api.Missing}
	}
	return worst
}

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
// has none. It has no mark, so it is never pruned or deleted.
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

func (c *comparison) isManagedNamespace(ref model.Ref) bool {
	return managedMetadata(c.App) != nil && ref == namespaceOf(c.App)
}

// namespaceDiffers goes by the last sync and not by the live namespace, which several apps may share.
func (c *comparison) namespaceDiffers() bool {
	want := managedMetadata(c.App)
	if want == nil || c.declared[namespaceOf(c.App)] {
		return false
	}
	var synced api.NamespaceMetadata
	if state := c.App.Status.OperationState; state != nil && state.SyncResult != nil && state.SyncResult.ManagedNamespaceMetadata != nil {
		synced = *state.SyncResult.ManagedNamespaceMetadata
	}
	return !maps.Equal(want.Labels, synced.Labels) || !maps.Equal(want.Annotations, synced.Annotations)
}

// maxConditions is how many conditions of one type an app shows.
const maxConditions = 10

// report gathers conditions, each once.
type report struct {
	list  []api.Condition
	seen  map[string]bool
	count map[api.ConditionType]int
}

func (r *report) add(kind api.ConditionType, message string) {
	if r.seen == nil {
		r.seen, r.count = map[string]bool{}, map[api.ConditionType]int{}
	}
	if r.seen[message] {
		return
	}
	r.seen[message] = true
	if r.count[kind]++; r.count[kind] <= maxConditions {
		r.list = append(r.list, api.Condition{Type: kind, Message: message})
	}
}

func (r *report) conditions() []api.Condition {
	list := r.list
	for _, kind := range slices.Sorted(maps.Keys(r.count)) {
		if more := r.count[kind] - maxConditions; more > 0 {
			list = append(list, api.Condition{Type: kind, Message: fmt.Sprintf("%d more of this type are not shown", more)})
		}
	}
	return list
}
