package kube

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/internal/kube/fields"
)

// applyClientSide creates the object or patches it, and stores record in it for the next apply.
func (w *write) applyClientSide(ctx context.Context, record string) (*unstructured.Unstructured, error) {
	live := w.live
	if live == nil {
		return w.post(ctx, w.recorded(record, true))
	}
	desired := &unstructured.Unstructured{Object: w.desired()}
	past := w.options.historyOf(live)
	base := live.DeepCopy()
	dropped := past.droppedByManagers(desired.Object, true)
	fields.Remove(base.Object, dropped)
	original := past.record
	if original == nil && len(past.entries) > 0 {
		// Nothing more is known to have been dropped, and no null is known to be new.
		original = w.desired()
	}
	setMetadata(desired, "annotations", LastApplied, record)
	change := threeWayMerge(original, desired.Object, base.Object)
	w.notes, w.touched = append(w.notes, change.notes...), fields.Diff(live.Object, change.merged)

	var obj *unstructured.Unstructured
	var err error
	switch unchanged := reflect.DeepEqual(change.merged, live.Object); {
	case unchanged && !w.options.Webhooks:
		return live, nil
	case change.patch == nil || len(dropped) > 0:
		obj, err = w.overwrite(ctx, change.merged)
	default:
		obj, err = w.patch(ctx, change.patchType, mergeManager, change.patch)
	}
	if err != nil {
		return nil, w.whyNoUpdate(ctx, live, err)
	}
	return obj, nil
}

// patchStep is one operation of a JSON patch.
type patchStep struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// overwrite turns w.live into merged, which no merge patch can express. It fails with a conflict if the object has changed since.
func (w *write) overwrite(ctx context.Context, merged map[string]any) (*unstructured.Unstructured, error) {
	steps := stepsBetween(nil, w.live.Object, merged)
	if w.real {
		steps = append(steps, patchStep{"replace", "/metadata/resourceVersion", w.live.GetResourceVersion()})
	}
	return w.patch(ctx, types.JSONPatchType, mergeManager, encode(steps))
}

// stepsBetween replaces each top-level field that differs, and each such field of metadata.
func stepsBetween(path fields.Path, from, to map[string]any) []patchStep {
	steps := []patchStep{}
	for _, key := range slices.Sorted(maps.Keys(from)) {
		if _, kept := to[key]; !kept {
			steps = append(steps, patchStep{Op: "remove", Path: path.With(key).Pointer()})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(to)) {
		if key == "metadata" && path == nil {
			steps = append(steps, stepsBetween(fields.Path{key}, fields.Map(from, key), fields.Map(to, key))...)
		} else if !reflect.DeepEqual(from[key], to[key]) {
			steps = append(steps, patchStep{"add", path.With(key).Pointer(), to[key]})
		}
	}
	return steps
}
