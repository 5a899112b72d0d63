package kube

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/internal/kube/fields"
)

// change is the outcome of a three-way merge.
type change struct {
	// merged is the live object after the change, before the API server adds its defaults.
	merged map[string]any
	// patch is nil if no merge patch leads to merged.
	patch     []byte
	patchType types.PatchType
	notes     []string
}

// threeWayMerge gives live what desired sets, and takes from it what original has and desired does not. It changes none of them.
// The result is kubectl's, except where that would be refused, or would lose what others depend on.
func threeWayMerge(original, desired, live map[string]any) change {
	desired = runtime.DeepCopyJSON(desired)
	if metadata := fields.Map(desired, "metadata"); desired["kind"] == "Namespace" && metadata["labels"] == nil && fields.Map(original, "metadata", "labels") != nil {
		// With the last label of the manifest, kubectl would remove those of the other apps in the namespace.
		metadata["labels"] = map[string]any{}
	}
	c, ok := strategicMerge(original, desired, live)
	if !ok {
		c = change{merged: mergeMaps(original, desired, runtime.DeepCopyJSON(live)), patchType: types.MergePatchType}
		if patch, ok := mergePatch(live, c.merged); ok {
			c.patch = encode(patch)
		}
	}
	if mergeFinalizers(original, desired, live, c.merged) {
		c.patch = nil
	}
	if note := removeClashes(desired, c.merged); note != "" {
		c.patch, c.notes = nil, []string{note}
	}
	return c
}

// mergeMaps is the merge for a kind whose lists have no known keys, and so are replaced whole. It changes live.
// A null is written once, when it is new: it means something among Helm values, and the API server drops it elsewhere.
func mergeMaps(original, desired, live map[string]any) map[string]any {
	for key := range original {
		if _, kept := desired[key]; !kept {
			delete(live, key)
		}
	}
	for key, value := range desired {
		before, wasDeclared := original[key]
		switch inner, isMap := value.(map[string]any); {
		case isMap && fields.Map(live, key) != nil:
			mergeMaps(fields.Map(before), inner, fields.Map(live, key))
		case value != nil || !wasDeclared || before != nil:
			live[key] = runtime.DeepCopyJSONValue(value)
		}
	}
	return live
}

// mergePatch returns the JSON merge patch between two maps. There is none that adds a null.
func mergePatch(from, to map[string]any) (map[string]any, bool) {
	patch := map[string]any{}
	for key := range from {
		if _, kept := to[key]; !kept {
			patch[key] = nil
		}
	}
	for key, value := range to {
		before, had := from[key]
		switch inner, ok := value.(map[string]any); {
		case had && reflect.DeepEqual(before, value):
		case value == nil:
			return nil, false
		case ok:
			if patch[key], ok = mergePatch(fields.Map(before), inner); !ok {
				return nil, false
			}
		default:
			patch[key] = value
		}
	}
	return patch, true
}

// mergeFinalizers puts back into merged the finalizers that git never declared, and reports whether any were missing.
// kubectl drops them from a custom resource that declares one, and from any object that stops declaring its last.
func mergeFinalizers(original, desired, live, merged map[string]any) bool {
	finalizers := func(obj map[string]any) []any {
		list, _ := fields.Map(obj, "metadata")["finalizers"].([]any)
		return list
	}
	has := func(list []any, name any) bool {
		return slices.ContainsFunc(list, func(other any) bool { return reflect.DeepEqual(other, name) })
	}
	kept := slices.DeleteFunc(slices.Clone(finalizers(live)), func(name any) bool {
		return has(finalizers(original), name) && !has(finalizers(desired), name)
	})
	if !slices.ContainsFunc(kept, func(name any) bool { return !has(finalizers(merged), name) }) {
		return false
	}
	for _, name := range finalizers(desired) {
		if !has(kept, name) {
			kept = append(kept, name)
		}
	}
	fields.Map(merged, "metadata")["finalizers"] = kept
	return true
}
