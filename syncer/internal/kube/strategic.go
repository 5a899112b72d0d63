package kube

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	"headway/syncer/internal/kube/fields"
)

// itemID is a field that tells the items of a list apart for the length of a merge.
const itemID = "headway/item"

// typed returns an empty value of the Go type of obj, or nil for a kind that is not one of Kubernetes' own.
func typed(obj map[string]any) runtime.Object {
	empty, err := scheme.Scheme.New((&unstructured.Unstructured{Object: obj}).GroupVersionKind())
	if err != nil {
		return nil
	}
	return empty
}

// strategicMerge is kubectl's merge for Kubernetes' own kinds, whose lists merge by key.
// It fails for any other kind, and for a manifest that is too misshapen to merge.
func strategicMerge(original, desired, live map[string]any) (change, bool) {
	known, err := strategicpatch.NewPatchMetaFromStruct(typed(desired))
	if err != nil {
		return change{}, false
	}
	original, desired = withNewNullsOnly(original, desired)

	// kubectl mixes up items that share a key, such as one port for both TCP and UDP. They get a key of their own.
	schema, ids := patchSchema{known: known}, &identifier{}
	identified := [3]map[string]any{runtime.DeepCopyJSON(original), runtime.DeepCopyJSON(desired), runtime.DeepCopyJSON(live)}
	for _, obj := range identified {
		ids.identify(obj, schema)
	}
	if ids.misshapen {
		return change{}, false
	}
	if ids.needed {
		original, desired, live, schema.byID = identified[0], identified[1], identified[2], true
	}
	patch, err := strategicpatch.CreateThreeWayMergePatch(encode(original), encode(desired), encode(live), schema, true)
	if err != nil {
		return change{}, false
	}
	merged, err := strategicpatch.StrategicMergeMapPatchUsingLookupPatchMeta(runtime.DeepCopyJSON(live), decode(patch), schema)
	if err != nil {
		return change{}, false
	}
	c := change{merged: merged, patch: patch, patchType: types.StrategicMergePatchType}
	if ids.needed {
		fields.Walk(c.merged, func(_ fields.Path, value any) { delete(fields.Map(value), itemID) })
		c.patch = nil
	}
	return c, true
}

// withNewNullsOnly returns copies in which a null removes a field only when it is new. Charts are full of
// empty keys such as "data:", with which kubectl would at every sync wipe what a controller has filled in.
func withNewNullsOnly(original, desired map[string]any) (map[string]any, map[string]any) {
	standing := fields.Select(desired, func(path fields.Path, value any) bool {
		if _, isKey := path[len(path)-1].(string); value != nil || !isKey {
			return false
		}
		at, wasDeclared := fields.Find(original, desired, path)
		before, _ := fields.Get(original, at)
		return wasDeclared && before == nil
	})
	original, desired = runtime.DeepCopyJSON(original), runtime.DeepCopyJSON(desired)
	fields.DropNulls(original)
	fields.Remove(desired, standing)
	return original, desired
}

// identifier gives each item of a list that merges by key an itemID.
type identifier struct {
	// needed means that some list lacks or repeats a key, and misshapen that one holds the wrong type.
	needed, misshapen bool
}

func (d *identifier) identify(obj map[string]any, schema strategicpatch.LookupPatchMeta) {
	for key, value := range obj {
		switch value := value.(type) {
		case map[string]any:
			inner, _, _ := schema.LookupPatchMetadataForStruct(key)
			d.identify(value, inner)
		case []any:
			if inner, meta, _ := schema.LookupPatchMetadataForSlice(key); slices.Contains(meta.GetPatchStrategies(), "merge") {
				d.identifyItems(value, meta.GetPatchMergeKey(), inner)
			}
		}
	}
}

func (d *identifier) identifyItems(items []any, key string, schema strategicpatch.LookupPatchMeta) {
	seen, counts := map[string]bool{}, map[string]int{}
	for i, value := range items {
		if _, isText := value.(string); key == "" {
			d.misshapen = d.misshapen || !isText
			continue
		}
		if value == nil {
			items[i] = map[string]any{}
		}
		item := fields.Map(items[i])
		if item == nil {
			d.misshapen = true
			continue
		}
		d.identify(item, schema)
		_, isText := item[key].(string)
		_, isNumber := item[key].(int64)
		name := fmt.Sprint(item[key])
		d.needed = d.needed || seen[name] || (!isText && !isNumber)
		protocol, _ := item["protocol"].(string)
		id := name + "/" + cmp.Or(protocol, "TCP")
		item[itemID] = fmt.Sprint(id, "/", counts[id])
		seen[name], counts[id] = true, counts[id]+1
	}
}

// patchSchema says how the fields of a kind merge. It never fails: a field that it does not know is left to the API server.
type patchSchema struct {
	known strategicpatch.LookupPatchMeta
	// byID makes itemID the key of each list that has one.
	byID bool
}

func (s patchSchema) LookupPatchMetadataForStruct(key string) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	if s.known == nil {
		return s, strategicpatch.PatchMeta{}, nil
	}
	return s.below(s.known.LookupPatchMetadataForStruct(key))
}

func (s patchSchema) LookupPatchMetadataForSlice(key string) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	if s.known == nil {
		return s, strategicpatch.PatchMeta{}, nil
	}
	return s.below(s.known.LookupPatchMetadataForSlice(key))
}

func (s patchSchema) below(known strategicpatch.LookupPatchMeta, meta strategicpatch.PatchMeta, unknown error) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	if unknown != nil {
		known, meta = nil, strategicpatch.PatchMeta{}
	}
	if s.byID && meta.GetPatchMergeKey() != "" {
		meta.SetPatchMergeKey(itemID)
	}
	return patchSchema{known, s.byID}, meta, nil
}

func (patchSchema) Name() string { return "object" }
