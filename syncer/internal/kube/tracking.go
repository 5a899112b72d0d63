package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/kube/fields"
	"headway/syncer/internal/kube/manifest"
)

// SetTracking puts an app's tracking annotation on a desired object. namespace is the app's destination.
// A CRD gets none, so that no prune or deletion can take all its objects with it.
func SetTracking(obj *unstructured.Unstructured, tracking settings.Tracking, app, namespace string) error {
	ref := manifest.RefOf(obj)
	if ref.GroupKind() == crdKind {
		return nil
	}
	if tracking.Method != settings.TrackAnnotation {
		if tracking.Method == settings.TrackLabel && len(app) > validation.LabelValueMaxLength {
			return fmt.Errorf("the name %s is too long for tracking by label. Shorten it, or track by annotation", app)
		}
		label := strings.TrimRight(app[:min(len(app), validation.LabelValueMaxLength)], "-_.")
		setMetadata(obj, "labels", tracking.LabelKey, label)
	}
	if tracking.Method != settings.TrackLabel {
		id := fmt.Sprintf("%s:%s/%s:%s/%s", app, ref.Group, ref.Kind, cmp.Or(ref.Namespace, namespace), ref.Name)
		setMetadata(obj, "annotations", api.AnnotationTrackingID, id)
	}
	if tracking.InstallationID != "" {
		setMetadata(obj, "annotations", api.AnnotationInstallationID, tracking.InstallationID)
	}
	return nil
}

// Rename names an object that had only a generateName, in its tracking annotation too.
func Rename(obj *unstructured.Unstructured, name string) {
	if id := metadataText(obj, "annotations", api.AnnotationTrackingID); strings.HasSuffix(id, "/"+obj.GetName()) {
		setMetadata(obj, "annotations", api.AnnotationTrackingID, strings.TrimSuffix(id, obj.GetName())+name)
	}
	obj.SetName(name)
}

// setMetadata leaves a wrongly typed map as it is, for the API server to refuse.
func setMetadata(obj *unstructured.Unstructured, field, key, value string) {
	_ = unstructured.SetNestedField(obj.Object, value, "metadata", field, key)
}

func metadataText(obj *unstructured.Unstructured, field, key string) string {
	text, _ := fields.Map(obj.Object, "metadata", field)[key].(string)
	return text
}

// appOf returns the app that a live object belongs to. Controllers copy annotations and labels to what they make,
// so an annotation counts only if it names the object, and a label only if a sync wrote the object.
func appOf(obj *unstructured.Unstructured, tracking settings.Tracking) string {
	if tracking.InstallationID != "" && metadataText(obj, "annotations", api.AnnotationInstallationID) != tracking.InstallationID {
		return ""
	}
	if obj.GetKind() == crdKind.Kind {
		return ""
	}
	if tracking.Method == settings.TrackLabel {
		app := metadataText(obj, "labels", tracking.LabelKey)
		if app == "" || !slices.ContainsFunc(fields.Owners(obj.Object), wroteBySync) {
			return ""
		}
		return app
	}
	parts := strings.SplitN(metadataText(obj, "annotations", api.AnnotationTrackingID), ":", 3)
	if len(parts) != 3 {
		return ""
	}
	ref := manifest.RefOf(obj)
	namespace, name, _ := strings.Cut(parts[2], "/")
	if parts[1] != ref.Group+"/"+ref.Kind || name != ref.Name || (ref.Namespace != "" && namespace != ref.Namespace) {
		return ""
	}
	return parts[0]
}

func wroteBySync(owner fields.Owner) bool {
	return slices.Contains([]string{applyManager, mergeManager, replaceManager, argoManager, oldArgoManager}, owner.Manager)
}
