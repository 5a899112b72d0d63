package kube

import (
	"crypto/sha256"
	"encoding/json"
	"maps"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/health"
	"headway/syncer/internal/kube/fields"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

// Entry is what is kept of a live object. It is never changed once made.
type Entry struct {
	Ref             model.Ref
	Version         string
	UID             types.UID
	ResourceVersion string
	Created         time.Time
	Finalizers      []string
	Owners          []types.UID
	// App is the app whose tracking annotation provably names this object.
	App         string
	Annotations manifest.Annotations
	// Hash covers all that a comparison depends on. A change of status alone leaves it as it is.
	Hash     [hashSize]byte
	Deleting bool
	Health   health.Result
}

// hashSize leaves the last byte of two words to Deleting. A word more would put each entry in a larger size class.
const hashSize = 15

// Describe cuts a live object down to an entry.
func (v *View) Describe(obj *unstructured.Unstructured) *Entry {
	s := v.cluster.config.Settings()
	return describe(obj, s, s.Health.Of(obj))
}

func describe(obj *unstructured.Unstructured, s *settings.Snapshot, verdict health.Result) *Entry {
	managers := fields.Owners(obj.Object)
	entry := &Entry{
		Ref:             manifest.RefOf(obj),
		Version:         obj.GroupVersionKind().Version,
		UID:             obj.GetUID(),
		ResourceVersion: obj.GetResourceVersion(),
		Created:         obj.GetCreationTimestamp().Time,
		Finalizers:      obj.GetFinalizers(),
		App:             appOf(obj, s.Tracking),
		Annotations:     manifest.AnnotationsOf(obj),
		Hash:            hashOf(obj, managers),
		Health:          verdict,
		Deleting:        obj.GetDeletionTimestamp() != nil,
	}
	for _, owner := range obj.GetOwnerReferences() {
		entry.Owners = append(entry.Owners, owner.UID)
	}
	return entry
}

// contentOf returns the parts of obj that a manifest may declare. It shares memory with obj.
func contentOf(obj *unstructured.Unstructured) map[string]any {
	content := maps.Clone(obj.Object)
	delete(content, "status")
	if obj.GetKind() == "Application" {
		delete(content, "operation")
	}
	metadata := fields.Map(content, "metadata")
	kept := map[string]any{"labels": metadata["labels"], "finalizers": metadata["finalizers"], "ownerReferences": metadata["ownerReferences"]}
	annotations := maps.Clone(fields.Map(metadata, "annotations"))
	delete(annotations, "deployment.kubernetes.io/revision") // It comes with the status of each rollout.
	if delete(annotations, LastApplied); len(annotations) > 0 {
		kept["annotations"] = annotations
	}
	content["metadata"] = kept
	return content
}

func hashOf(obj *unstructured.Unstructured, managers []fields.Owner) [hashSize]byte {
	// What an apply would remove depends on what was declared before.
	parts := []any{contentOf(obj), metadataText(obj, "annotations", LastApplied)}
	for _, manager := range managers {
		if bySync(obj, manager) {
			parts = append(parts, manager.Manager, manager.Raw["fieldsV1"])
		}
	}
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(parts) // What was decoded from JSON can be encoded.
	return [hashSize]byte(sum.Sum(nil))
}

// sameAs reports whether nothing but the resource version tells the entries apart.
func (e *Entry) sameAs(other *Entry) bool {
	if e == nil || other == nil {
		return e == other
	}
	return e.UID == other.UID && e.Hash == other.Hash && e.App == other.App && e.Deleting == other.Deleting &&
		reflect.DeepEqual(e.Health, other.Health)
}

// older is false for versions that have no order, as an aggregated API's may not.
func older(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order < 0
}
