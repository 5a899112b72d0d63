package kube

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"headway/syncer/api"
	"headway/syncer/internal/kube/fields"
)

// Headway's field managers, and those that it succeeds.
const (
	// applyManager is for server-side apply, and mergeManager for a manifest that is written by any other means.
	applyManager  = "headway"
	mergeManager  = "headway-client-side-apply"
	actionManager = "headway-action"
	// replaceManager is what the first release called mergeManager.
	replaceManager = "headway-replace"

	argoManager    = "argocd-controller"
	oldArgoManager = "argocd-application-controller"
)

var (
	// notDeclared are the parts of an object that Argo CD writes as a controller, not as a sync.
	notDeclared = fieldpath.NewSet(fieldpath.MakePathOrDie("status"), fieldpath.MakePathOrDie("operation"))
	recordField = fieldpath.MakePathOrDie("metadata", "annotations", LastApplied)
)

// IsOwnManager reports whether a name in managedFields is one of Headway's.
func IsOwnManager(name string) bool {
	return name == applyManager || name == mergeManager || name == replaceManager
}

func ours(o fields.Owner) bool { return o.Manager == applyManager && o.Applied && o.Subresource == "" }

func byHeadway(o fields.Owner) bool {
	return ours(o) || o.Manager == mergeManager || o.Manager == replaceManager
}

// bySync reports whether an entry of obj was left by a sync, of Headway or of Argo CD.
func bySync(obj *unstructured.Unstructured, o fields.Owner) bool {
	if o.Manager == oldArgoManager { // On Argo CD's own kinds, this is the controller at work.
		return o.Subresource == "" && obj.GroupVersionKind().Group != "argoproj.io"
	}
	return o.Subresource == "" && (byHeadway(o) || o.Manager == argoManager)
}

func hasOwnRecord(owners []fields.Owner) bool {
	return slices.ContainsFunc(owners, func(o fields.Owner) bool { return o.Manager == mergeManager && o.Set().Has(recordField) })
}

// AppliedServerSide reports whether Headway last wrote the object by server-side apply.
func AppliedServerSide(live *unstructured.Unstructured) bool {
	return metadataText(live, "annotations", LastApplied) == "" && slices.ContainsFunc(fields.Owners(live.Object), ours)
}

// history is what a live object tells of the manifests that were applied to it.
type history struct {
	live *unstructured.Unstructured
	// record is the manifest of the last client-side apply, or nil.
	record map[string]any
	// entries are those of managedFields that stand for a manifest which the record does not cover.
	entries []fields.Owner
	// others are the entries that no sync has left.
	others []fields.Owner
}

func (p Policy) historyOf(live *unstructured.Unstructured) history {
	h, owners := history{live: live, record: recordOf(live)}, fields.Owners(live.Object)
	if h.record != nil && (p.ServerSide || p.SkipMigration) {
		// git may declare only a part of an object that someone else has applied.
		tracked := fields.Map(h.record, "metadata", "annotations")[api.AnnotationTrackingID] != nil
		if !tracked && !slices.ContainsFunc(owners, func(o fields.Owner) bool { return bySync(live, o) && o.Set().Has(recordField) }) {
			h.record = nil
		}
	}
	complete := h.record != nil && slices.ContainsFunc(owners, func(o fields.Owner) bool { return o.Applied || o.Manager == replaceManager }) && hasOwnRecord(owners)
	for _, o := range owners {
		switch {
		case o.Manager == p.MigrateFrom && o.Manager != "" && o.Subresource == "" && !p.SkipMigration:
			h.entries = append(h.entries, o)
		case !bySync(live, o):
			h.others = append(h.others, o)
		case h.record == nil, !complete && (o.Applied || o.Manager == replaceManager):
			h.entries = append(h.entries, o)
		}
	}
	return h
}

func everyOwner(fields.Owner) bool { return true }

// Unrecorded returns the fields of live that desired declares, that someone else had already set to
// the same value, and that no sync has written down yet. Until one does, they would stay if git dropped them.
func (p Policy) Unrecorded(live *unstructured.Unstructured, desired map[string]any) []fields.Path {
	h := p.historyOf(live)
	if h.record == nil && len(h.entries) == 0 {
		return nil
	}
	written, wholeLists := fields.Union(h.entries, everyOwner), typed(desired) == nil
	var paths []fields.Path
	for field := range fields.Union(h.others, everyOwner).RecursiveDifference(notDeclared).Leaves().All() {
		inDesired, declared := fields.Locate(desired, field)
		inLive, _ := fields.Locate(live.Object, field)
		if !declared || inLive == nil || written.Has(field) {
			continue
		}
		if first := slices.IndexFunc(field, isItem); wholeLists && first >= 0 && !slices.Contains(inLive, "finalizers") {
			field = field[:first]
		}
		want, _ := fields.Get(desired, inDesired)
		have, _ := fields.Get(live.Object, inLive)
		if _, recorded := fields.Locate(h.record, field); !recorded && !fields.Empty(want) && reflect.DeepEqual(want, have) && inLive[len(inLive)-1] != "generateName" {
			paths = append(paths, inLive)
		}
	}
	return paths
}

func isItem(element fieldpath.PathElement) bool { return element.FieldName == nil }
