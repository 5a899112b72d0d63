package argocd

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/api"
	"headway/syncer/internal/kube/manifest"
)

var (
	// adoptionKeys are the annotations that make Argo CD leave an app alone, and Headway run it.
	adoptionKeys = []string{api.AnnotationSkipReconcile, api.AnnotationManaged}
	// headwayKeys are those, and the annotations that Headway puts on an app while it runs it.
	headwayKeys = slices.Concat(adoptionKeys, []string{
		api.AnnotationPaused, api.AnnotationRolledBack, api.AnnotationTakeover, api.AnnotationDeletion, api.AnnotationReleaseHealth, api.AnnotationNotified,
		api.AnnotationEditedBy,
	})
)

// Adopted reports whether an app has the annotations that make Argo CD leave it alone, and Headway run it.
func Adopted(app *api.Application) bool {
	return app.Annotations[api.AnnotationSkipReconcile] == "true" && app.Annotations[api.AnnotationManaged] == "true"
}

// Adopt gives an app those annotations.
func Adopt(app *api.Application) {
	for _, key := range adoptionKeys {
		metav1.SetMetaDataAnnotation(&app.ObjectMeta, key, "true")
	}
}

// Release takes every annotation of Headway's off an app.
func Release(app *api.Application) {
	for _, key := range headwayKeys {
		delete(app.Annotations, key)
	}
}

// PreserveAdoption keeps Argo CD's ApplicationSet controller from taking Headway's annotations off the set's apps.
func PreserveAdoption(set *api.ApplicationSet) {
	kept := &set.Spec.PreservedFields.Annotations
	*kept = append(*kept, missing(headwayKeys, *kept)...)
}

// UndoesAdoption says what to change in git if a sync of this manifest, of an adopted Application or of its
// ApplicationSet, would undo the adoption. An apply leaves alone the fields that its manifest does not name. A replace does not.
func UndoesAdoption(desired *manifest.Manifest, replaced bool) (advice string) {
	if desired.Ref.GroupKind() == api.ApplicationSetKind.GroupKind() {
		preserved, named, _ := unstructured.NestedStringSlice(desired.Object().Object, "spec", "preservedFields", "annotations")
		if (named || replaced) && len(missing(adoptionKeys, preserved)) > 0 {
			return fmt.Sprintf("add %s and %s to its spec.preservedFields.annotations", adoptionKeys[0], adoptionKeys[1])
		}
		return ""
	}
	for _, key := range adoptionKeys {
		if value, named := desired.Object().GetAnnotations()[key]; value != "true" && (named || replaced) {
			return fmt.Sprintf(`give it the annotations %s: "true" and %s: "true"`, adoptionKeys[0], adoptionKeys[1])
		}
	}
	return ""
}

func missing(keys, from []string) []string {
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return slices.Contains(from, key) })
}
