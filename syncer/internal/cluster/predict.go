package cluster

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"headway/syncer/internal/fields"
)

// Predict works out what an apply of desired would make of live, with no help from
// the API server. It knows no defaults and no webhooks, so a dry run is the better answer.
func (o Options) Predict(live *unstructured.Unstructured, desired map[string]any) *unstructured.Unstructured {
	predecessor := o.predecessors(live)
	base := live.DeepCopy()
	fields.Remove(base.Object, dropped(live, desired, func(owner fields.Owner) bool { return ours(owner) || predecessor(owner) }))
	// A list that someone owns as a whole is replaced as a whole. In any other, the items of others stay.
	atomic := fields.Leaves(base.Object, fields.Union(fields.Owners(live.Object), func(fields.Owner) bool { return true }))
	spare := func(item fields.Path) bool { return !slices.ContainsFunc(atomic, item[:len(item)-1].Within) }
	return &unstructured.Unstructured{Object: fields.Overlay(base.Object, desired, spare)}
}

// Declared returns the fields of obj that come from a manifest, whether Headway or a predecessor wrote them.
func (o Options) Declared(obj *unstructured.Unstructured) []fields.Path {
	predecessor := o.predecessors(obj)
	return fields.Leaves(obj.Object, fields.Union(fields.Owners(obj.Object), func(owner fields.Owner) bool { return ours(owner) || predecessor(owner) }))
}

// dropped returns the fields of live that an earlier manifest set through one of these
// managers, that desired no longer has, and that no one else holds on to.
func dropped(live *unstructured.Unstructured, desired map[string]any, wrote func(fields.Owner) bool) []fields.Path {
	owners, record := fields.Owners(live.Object), lastApplied(live)
	others := fields.Union(owners, func(owner fields.Owner) bool { return !wrote(owner) })
	var paths []fields.Path
	for _, owner := range owners {
		if !wrote(owner) {
			continue
		}
		set := owner.Set().RecursiveDifference(notDeclared)
		leaves := set.Leaves()
		for field := range set.All() {
			if (!leaves.Has(field) && !isItem(field)) || others.Has(field) || (!owner.Applied && !wasDeclared(field, record)) {
				continue
			}
			_, kept := fields.Locate(desired, field)
			if path, ok := fields.Locate(live.Object, field); ok && !kept && removable(live.Object, path) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

func isItem(field fieldpath.Path) bool { return field[len(field)-1].FieldName == nil }

// wasDeclared tells a field of the manifest from a default, both of which a client-side write owns.
// With no record of the manifest, it trusts only the sorts of field that are never defaults.
func wasDeclared(field fieldpath.Path, record map[string]any) bool {
	if record == nil {
		return isItem(field) || (len(field) == 2 && field[0].String() == ".data")
	}
	path, ok := fields.Locate(record, field)
	value, _ := fields.Get(record, path)
	return ok && !fields.Empty(value)
}

// removable spares what a manifest's empty value left behind: nothing, or a map that others have filled.
func removable(live map[string]any, path fields.Path) bool {
	value, _ := fields.Get(live, path)
	last := path[len(path)-1]
	return value != nil && last != "annotations" && last != "labels" && last != LastApplied
}

// lastApplied returns the manifest of the last client-side apply, or nil.
func lastApplied(live *unstructured.Unstructured) map[string]any {
	record := decode([]byte(metadataText(live, "annotations", LastApplied)))
	if plain := fields.Map(record, "stringData"); plain != nil && live.GetKind() == "Secret" {
		maps.Copy(plain, fields.Map(record, "data"))
		record["data"] = plain
	}
	return record
}
