package kube

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/api"
	"headway/syncer/internal/kube/fields"
	"headway/syncer/internal/kube/manifest"
)

// LastApplied is the annotation that holds the record: the manifest of the last client-side apply.
// kubectl, Argo CD and Headway read each other's. The first two put a Secret's values in it.
const LastApplied = "kubectl.kubernetes.io/last-applied-configuration"

const (
	// annotationReserve is room that a record leaves for the annotations that others add later.
	annotationReserve = 16 << 10
	// longValue is the length from which a text is left out of a record that is too large.
	longValue = 256
)

// newRecord returns the record of a manifest, and whether it fits among the annotations. live may be nil.
// A merge reads from it only which fields were declared, so values can be left out.
func newRecord(declared []byte, live *unstructured.Unstructured) (string, bool) {
	obj := &unstructured.Unstructured{Object: decode(declared)}
	delete(fields.Map(obj.Object, "metadata", "annotations"), LastApplied)
	annotations := map[string]string{}
	if live != nil {
		maps.Copy(annotations, live.GetAnnotations())
	}
	maps.Copy(annotations, obj.GetAnnotations())
	delete(annotations, LastApplied)
	room := validation.TotalAnnotationSizeLimitB - annotationReserve
	for key, value := range annotations {
		room -= len(key) + len(value)
	}
	if IsSecret(manifest.RefOf(obj)) {
		blankSecret(obj.Object)
	}
	record := encode(obj.Object)
	if len(record) > room {
		shrink(obj.Object, typed(obj.Object) == nil)
		record = encode(obj.Object)
	}
	return string(record) + "\n", len(record) <= room
}

// blankSecret keeps only what is known to be public, so that a misspelt or misplaced field is left out too.
func blankSecret(secret map[string]any) {
	keepOnly := func(obj map[string]any, keys ...string) {
		maps.DeleteFunc(obj, func(key string, _ any) bool { return !slices.Contains(keys, key) })
	}
	keepOnly(secret, "apiVersion", "kind", "metadata", "type", "immutable", "data", "stringData")
	keepOnly(fields.Map(secret, "metadata"), "name", "namespace", "labels", "annotations", "finalizers", "ownerReferences")
	for _, key := range []string{"data", "stringData"} {
		if secret[key] != nil && fields.Map(secret, key) == nil {
			delete(secret, key)
		}
	}
	for _, values := range []map[string]any{fields.Map(secret, "data"), fields.Map(secret, "stringData"), fields.Map(secret, "metadata", "annotations")} {
		for key, value := range values {
			if value != nil && key != api.AnnotationTrackingID {
				values[key] = ""
			}
		}
	}
}

// shrink blanks long texts. With wholeLists, which is for a kind whose lists are replaced whole, it empties those too.
func shrink(obj map[string]any, wholeLists bool) {
	for key, value := range obj {
		switch value := value.(type) {
		case string:
			if len(value) >= longValue {
				obj[key] = ""
			}
		case map[string]any:
			shrink(value, wholeLists)
		case []any:
			if wholeLists && key != "finalizers" {
				obj[key] = []any{}
				continue
			}
			for _, item := range value {
				shrink(fields.Map(item), wholeLists)
			}
		}
	}
}

// recordOf returns the record in live, or nil. A Secret's stringData is moved to data, where its keys have gone.
func recordOf(live *unstructured.Unstructured) map[string]any {
	record := decode([]byte(metadataText(live, "annotations", LastApplied)))
	if plain := fields.Map(record, "stringData"); plain != nil && live.GetKind() == "Secret" {
		maps.Copy(plain, fields.Map(record, "data"))
		record["data"] = plain
		delete(record, "stringData")
	}
	// An exported manifest has fields that the API server sets, which no merge may remove.
	metadata := fields.Map(record, "metadata")
	maps.DeleteFunc(metadata, func(key string, _ any) bool {
		return !slices.Contains([]string{"labels", "annotations", "finalizers", "ownerReferences"}, key)
	})
	if fields.Empty(metadata["annotations"]) {
		delete(metadata, "annotations")
	}
	if fields.Empty(record["status"]) || live.GetKind() == "Application" {
		delete(record, "status")
	}
	return record
}
