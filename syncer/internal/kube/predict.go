package kube

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	strictjson "sigs.k8s.io/json"

	"headway/syncer/internal/kube/fields"
)

// Predict works out what an apply of desired would make of live, with no help from
// the API server. It knows no defaults and no webhooks, so a dry run is the better answer.
func (p Policy) Predict(live *unstructured.Unstructured, desired map[string]any) *unstructured.Unstructured {
	desired = withoutUnknown(desired)
	if replicas, ok := undeclaredReplicas(live, desired); ok && (p.Autoscaled || scaledByController(live)) {
		setReplicas(desired, replicas)
	}
	past, base := p.historyOf(live), live.DeepCopy()
	if p.ServerSide || past.record == nil {
		fields.Remove(base.Object, past.dropped(desired))
		return &unstructured.Unstructured{Object: overlay(base.Object, desired, false)}
	}
	fields.Remove(base.Object, append(past.droppedFromRecord(desired), past.droppedByManagers(desired, false)...))
	return &unstructured.Unstructured{Object: overlay(base.Object, desired, typed(desired) == nil)}
}

// overlay returns a copy of live with what desired sets. The list items of others stay,
// unless wholeLists is set or someone owns the list as a whole.
func overlay(live, desired map[string]any, wholeLists bool) map[string]any {
	atomic := fields.Leaves(live, fields.Union(fields.Owners(live), everyOwner))
	merged := fields.Overlay(live, desired, func(item fields.Path) bool {
		return item[0] == "metadata" || (!wholeLists && !slices.ContainsFunc(atomic, item[:len(item)-1].Within))
	})
	if !BuiltIn((&unstructured.Unstructured{Object: desired}).GroupVersionKind().Group) {
		// A custom resource keeps the zeros that Kubernetes' own kinds leave out.
		for _, path := range fields.Select(desired, func(_ fields.Path, value any) bool { return fields.Omitted(value) && !fields.Empty(value) }) {
			fields.Copy(merged, desired, path)
		}
	}
	return merged
}

// withoutUnknown returns a copy of a manifest without the fields that its Go type lacks, if it has one.
func withoutUnknown(desired map[string]any) map[string]any {
	desired = runtime.DeepCopyJSON(desired)
	into := typed(desired)
	if into == nil {
		return desired
	}
	fields.DropNulls(desired)
	problems, _ := strictjson.UnmarshalStrict(encode(desired), into, strictjson.DisallowUnknownFields) // A wrong type stays, as a difference.
	var unknown []string
	for _, problem := range problems {
		if field, ok := errors.AsType[strictjson.FieldError](problem); ok {
			unknown = append(unknown, field.FieldPath())
		}
	}
	if len(unknown) > 0 {
		fields.Remove(desired, fields.Select(desired, func(path fields.Path, _ any) bool { return slices.Contains(unknown, path.String()) }))
	}
	return desired
}
