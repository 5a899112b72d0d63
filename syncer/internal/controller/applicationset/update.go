package applicationset

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/kube/fields"
)

// keptAnnotations are set on an app by people and controllers, never by its set.
var keptAnnotations = []string{
	api.AnnotationRefresh, api.AnnotationRefreshTimestamp, api.AnnotationDeletionApproved,
	"argocd.argoproj.io/hydrate", "notified.notifications.argoproj.io",
	api.AnnotationPaused, api.AnnotationDeletion, api.AnnotationRolledBack, api.AnnotationTakeover, api.AnnotationOperationState,
	api.AnnotationReleaseHealth, api.AnnotationNotified, api.AnnotationEditedBy,
}

// edit is one operation of a JSON patch. A merge patch could not put a null into Helm values.
type edit struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// updater works out how an app that exists must change.
type updater struct {
	set   *api.ApplicationSet
	picks *picks
}

func ownerReference(set *api.ApplicationSet) metav1.OwnerReference {
	return *metav1.NewControllerRef(set, api.ApplicationSetKind)
}

// edits returns nothing for an app that is as the set wants it.
func (u *updater) edits(ctx context.Context, live, wanted *api.Application) ([]edit, error) {
	from := governed(live)
	to, err := u.ignore(ctx, from, u.preserve(from, governed(wanted)))
	if err != nil {
		return nil, fmt.Errorf("ignoreApplicationDifferences: %w", err)
	}
	var edits []edit
	set := func(path string, differs bool, value any) {
		if differs {
			edits = append(edits, edit{Op: "add", Path: path, Value: value})
		}
	}
	set("/spec", !equality.Semantic.DeepEqual(from.Spec, to.Spec) && !reflect.DeepEqual(fields.Plain(from.Spec), fields.Plain(to.Spec)), to.Spec)
	set("/metadata/labels", !maps.Equal(from.Metadata.Labels, to.Metadata.Labels), to.Metadata.Labels)
	set("/metadata/annotations", !maps.Equal(from.Metadata.Annotations, to.Metadata.Annotations), to.Metadata.Annotations)
	set("/metadata/finalizers", !sameNames(from.Metadata.Finalizers, to.Metadata.Finalizers), to.Metadata.Finalizers)
	set("/metadata/ownerReferences", !metav1.IsControlledBy(live, u.set), append(otherReferences(live, u.set), ownerReference(u.set)))
	return edits, nil
}

func otherReferences(app *api.Application, set *api.ApplicationSet) []metav1.OwnerReference {
	return slices.DeleteFunc(slices.Clone(app.OwnerReferences), func(ref metav1.OwnerReference) bool { return ref.UID == set.UID })
}

func sameNames(a, b []string) bool {
	return slices.Equal(slices.Compact(slices.Sorted(slices.Values(a))), slices.Compact(slices.Sorted(slices.Values(b))))
}

// governed is the part of an app that its set writes.
func governed(app *api.Application) api.SetTemplate {
	return api.SetTemplate{
		Metadata: api.TemplateMetadata{Name: app.Name, Labels: app.Labels, Annotations: app.Annotations, Finalizers: app.Finalizers},
		Spec:     app.Spec,
	}
}

// preserve carries over to wanted what others keep on the app.
func (u *updater) preserve(live, wanted api.SetTemplate) api.SetTemplate {
	have, want := &live.Metadata, &wanted.Metadata
	annotations := slices.Concat(keptAnnotations, u.set.Spec.PreservedFields.Annotations)
	if have.Annotations[api.AnnotationManaged] == "true" {
		annotations = append(annotations, api.AnnotationManaged, api.AnnotationSkipReconcile)
	}
	want.Annotations = withKept(want.Annotations, have.Annotations, annotations)
	want.Labels = withKept(want.Labels, have.Labels, u.set.Spec.PreservedFields.Labels)
	if _, chosen := have.Annotations[api.AnnotationDeletion]; chosen {
		// A person has just chosen whether the resources go, and the DELETE is on its way.
		want.Finalizers = have.Finalizers
		return wanted
	}
	want.Finalizers = slices.Clone(want.Finalizers)
	for _, finalizer := range have.Finalizers {
		hook := strings.HasPrefix(finalizer, api.FinalizerPreDelete) || strings.HasPrefix(finalizer, api.FinalizerPostDelete)
		if hook && !slices.Contains(want.Finalizers, finalizer) {
			want.Finalizers = append(want.Finalizers, finalizer)
		}
	}
	return wanted
}

func withKept(wanted, live map[string]string, keys []string) map[string]string {
	merged := map[string]string{}
	maps.Copy(merged, wanted)
	for _, key := range keys {
		if value, ok := live[key]; ok {
			merged[key] = value
		}
	}
	return merged
}
