package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"headway/syncer/internal/fields"
	"headway/syncer/model"
)

// LastApplied is where client-side apply keeps a copy of the manifest, a Secret's values included.
const LastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// Headway's field managers, and those that it succeeds.
const (
	applyManager = "headway"
	// replaceManager is for a manifest that is written by other means than apply.
	replaceManager = "headway-replace"
	actionManager  = "headway-action"

	argoManager    = "argocd-controller"
	oldArgoManager = "argocd-application-controller"
	kubectlManager = "kubectl-client-side-apply"
	// unknownManager is given all fields of an object that had no managedFields.
	unknownManager = "before-first-apply"
)

// maxLastApplied leaves room for other annotations within their limit of 256 KiB.
const maxLastApplied = 240 << 10

// notDeclared are the parts of an object that Argo CD writes as a controller, not as a sync.
var notDeclared = fieldpath.NewSet(fieldpath.MakePathOrDie("status"), fieldpath.MakePathOrDie("operation"))

// IsOwnManager reports whether a name in managedFields is one of Headway's.
func IsOwnManager(name string) bool { return name == applyManager || name == replaceManager }

func ours(o fields.Owner) bool { return o.Manager == applyManager && o.Applied && o.Subresource == "" }

// predecessors returns a test for the managers of obj whose fields came from a manifest, and so become Headway's.
func (o Options) predecessors(obj *unstructured.Unstructured) func(fields.Owner) bool {
	return func(owner fields.Owner) bool {
		switch {
		case owner.Subresource != "":
			return false
		case owner.Manager == oldArgoManager: // On Argo CD's own kinds, this is the controller at work.
			return obj.GroupVersionKind().Group != "argoproj.io"
		case owner.Manager == unknownManager:
			return metadataText(obj, "annotations", LastApplied) != ""
		}
		return owner.Manager == argoManager || owner.Manager == replaceManager ||
			(owner.Manager == cmp.Or(o.MigrateFrom, kubectlManager) && !o.SkipMigration && !ours(owner))
	}
}

// takeOver merges the predecessors' entries into Headway's. Until then they keep each field that git drops alive.
func (w *write) takeOver(ctx context.Context, live *unstructured.Unstructured) error {
	_, err := w.editManagers(ctx, live, applyManager, func(live *unstructured.Unstructured) []patchStep {
		owners, predecessor := fields.Owners(live.Object), w.options.predecessors(live)
		if !slices.ContainsFunc(owners, predecessor) {
			return nil
		}
		taken := func(o fields.Owner) bool { return ours(o) || predecessor(o) }
		set := fields.Union(owners, func(o fields.Owner) bool { return taken(o) && o.Manager != unknownManager })
		if unknown := fields.Union(owners, func(o fields.Owner) bool { return taken(o) && o.Manager == unknownManager }); !unknown.Empty() {
			set = set.Union(within(unknown, lastApplied(live)))
			set.Insert(fieldpath.MakePathOrDie("metadata", "annotations", LastApplied))
		}
		entry := managerEntry(applyManager, "Apply", owners[slices.IndexFunc(owners, taken)].APIVersion, set.RecursiveDifference(notDeclared))
		return []patchStep{setManagers(append(entriesExcept(owners, taken), entry))}
	})
	return err
}

func within(set *fieldpath.Set, obj map[string]any) *fieldpath.Set {
	kept := &fieldpath.Set{}
	for field := range set.All() {
		if _, ok := fields.Locate(obj, field); ok {
			kept.Insert(field)
		}
	}
	return kept
}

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
	if i := slices.IndexFunc(owners, ours); i >= 0 && owners[i].APIVersion != live.GetAPIVersion() {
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
	headway := func(o fields.Owner) bool { return ours(o) || o.Manager == replaceManager }
	if !slices.ContainsFunc(owners, headway) {
		return nil
	}
	given := func(o fields.Owner) bool { return headway(o) || (o.Manager == argoManager && o.Subresource == "") }
	set, operation := fields.Union(owners, given), "Apply"
	var steps []patchStep
	if !serverSide {
		operation = "Update"
		if annotations := withLastApplied(live, fields.Union(owners, headway)); annotations != nil {
			steps = append(steps, patchStep{"add", "/metadata/annotations", annotations})
		}
	}
	return append(steps, setManagers(append(entriesExcept(owners, given), managerEntry(argoManager, operation, live.GetAPIVersion(), set))))
}

// withLastApplied returns the annotations of live with a record of these fields, or nil if that would not fit.
func withLastApplied(live *unstructured.Unstructured, set *fieldpath.Set) map[string]any {
	identity := []fields.Path{{"apiVersion"}, {"kind"}, {"metadata", "name"}}
	if live.GetNamespace() != "" {
		identity = append(identity, fields.Path{"metadata", "namespace"})
	}
	applied := fields.Extract(live.Object, append(fields.Leaves(live.Object, set), identity...))
	delete(fields.Map(applied, "metadata", "annotations"), LastApplied)
	record := encode(applied)
	if len(record) > maxLastApplied {
		return nil
	}
	annotations := map[string]any{}
	maps.Copy(annotations, fields.Map(live.Object, "metadata", "annotations"))
	annotations[LastApplied] = string(record) + "\n"
	return annotations
}

type patchStep struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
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
	for conflicts := 0; ; conflicts++ {
		var err error
		if live == nil {
			if live, err = w.get(ctx); live == nil {
				return nil, err
			}
		}
		steps := edit(live)
		if len(steps) == 0 {
			return live, nil
		}
		steps = append(steps, patchStep{"replace", "/metadata/resourceVersion", live.GetResourceVersion()})
		live, err = w.patch(ctx, types.JSONPatchType, manager, encode(steps))
		if (!apierrors.IsConflict(err) && !apierrors.IsNotFound(err)) || conflicts == maxConflicts {
			return live, err
		}
	}
}
