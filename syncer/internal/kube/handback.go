package kube

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"headway/syncer/internal/kube/fields"
	"headway/syncer/model"
)

// HandBack gives Headway's fields to Argo CD, so that its next sync removes what git has dropped. For
// its client-side apply, that takes the last-applied annotation too. An object that is gone is no error.
func (w *Writer) HandBack(ctx context.Context, ref model.Ref, serverSide bool) error {
	write, err := w.begin(ctx, ref, "")
	if err != nil {
		return unlessGone(err)
	}
	live, err := write.get(ctx)
	if err != nil || live == nil {
		return write.reject(err)
	}
	// The annotation must be in the version that the manifest is written in.
	owners := fields.Owners(live.Object)
	if i := slices.IndexFunc(owners, byHeadway); i >= 0 && owners[i].APIVersion != live.GetAPIVersion() {
		live.SetAPIVersion(owners[i].APIVersion)
		if write, err = w.begin(ctx, ref, live.GroupVersionKind().Version); err != nil {
			return err
		}
		live = nil
	}
	_, err = write.editManagers(ctx, live, argoManager, func(live *unstructured.Unstructured) []patchStep { return handBack(live, serverSide) })
	return write.reject(err)
}

func handBack(live *unstructured.Unstructured, serverSide bool) []patchStep {
	owners := fields.Owners(live.Object)
	if !slices.ContainsFunc(owners, byHeadway) {
		return nil
	}
	given := func(o fields.Owner) bool { return byHeadway(o) || (o.Manager == argoManager && o.Subresource == "") }
	set, operation := fields.Union(owners, given), "Apply"
	var steps []patchStep
	if !serverSide {
		operation = "Update"
		if !hasOwnRecord(owners) {
			steps = recordSteps(live, fields.Union(owners, byHeadway))
		}
	}
	return append(steps, setManagers(append(entriesExcept(owners, given), managerEntry(argoManager, operation, live.GetAPIVersion(), set))))
}

// recordSteps gives live a record of these fields, unless that would not fit.
func recordSteps(live *unstructured.Unstructured, set *fieldpath.Set) []patchStep {
	identity := []fields.Path{{"apiVersion"}, {"kind"}, {"metadata", "name"}}
	if live.GetNamespace() != "" {
		identity = append(identity, fields.Path{"metadata", "namespace"})
	}
	record, fits := newRecord(encode(fields.Extract(live.Object, append(fields.Leaves(live.Object, set), identity...))), live)
	if !fits {
		return nil
	}
	recorded := live.DeepCopy()
	setMetadata(recorded, "annotations", LastApplied, record)
	return []patchStep{{"add", "/metadata/annotations", recorded.GetAnnotations()}}
}

func setManagers(entries []map[string]any) patchStep {
	return patchStep{"replace", "/metadata/managedFields", entries}
}

func entriesExcept(owners []fields.Owner, leave func(fields.Owner) bool) []map[string]any {
	var entries []map[string]any
	for _, owner := range owners {
		if !leave(owner) {
			entries = append(entries, owner.Raw)
		}
	}
	return entries
}

func managerEntry(manager, operation, apiVersion string, set *fieldpath.Set) map[string]any {
	tree, _ := set.ToJSON() // It was read from JSON.
	return map[string]any{
		"manager": manager, "operation": operation, "apiVersion": apiVersion,
		"time": time.Now().UTC().Format(time.RFC3339), "fieldsType": "FieldsV1", "fieldsV1": decode(tree),
	}
}

// editManagers patches the live object as edit says, guarded by its resource version. It reads
// the object if it is given none, and again after a conflict. The result is nil if it is gone.
func (w *write) editManagers(
	ctx context.Context, live *unstructured.Unstructured, manager string, edit func(*unstructured.Unstructured) []patchStep,
) (*unstructured.Unstructured, error) {
	changed := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsNotFound(err) }
	err := RetryOnConflict(changed, func() (err error) {
		if live == nil {
			if live, err = w.get(ctx); live == nil {
				return err
			}
		}
		if steps := edit(live); len(steps) > 0 {
			steps = append(steps, patchStep{"replace", "/metadata/resourceVersion", live.GetResourceVersion()})
			live, err = w.patch(ctx, types.JSONPatchType, manager, encode(steps))
		}
		return err
	})
	return live, err
}
