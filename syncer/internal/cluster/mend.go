package cluster

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/internal/fields"
)

var (
	undeclared = regexp.MustCompile(`(?m)(?:^\s*|: )\.((?:[^\s\[]|\[[^\]]*\])+): field not declared in schema`)
	listItems  = regexp.MustCompile(`\[[^\]]*\]`)
)

// withoutItems makes paths comparable whether they pick list items by index or by key.
func withoutItems(path string) string { return listItems.ReplaceAllString(path, "") }

// mend follows up a refused apply. Where the manifest is fine and only clashes with what
// others left in the live object, a merge patch gets past that, as client-side apply would.
func (w *write) mend(ctx context.Context, refusal error) (*unstructured.Unstructured, error) {
	status := statusOf(refusal)
	sort := sortOf(w.ref, status)
	repeats := strings.Contains(status.Message, "duplicate entries for key") && !undeclared.MatchString(status.Message)
	if !repeats && sort != Immutable && (sort != Invalid || status.Code != http.StatusUnprocessableEntity) {
		return nil, refusal
	}
	live, err := w.get(ctx)
	switch {
	case err != nil:
		return nil, err
	case repeats:
		return w.writeRepeats(ctx, live)
	case live == nil:
		return nil, refusal
	}
	whole := w.mergePatch(live)
	merged, err := w.preview().patch(ctx, types.MergePatchType, replaceManager, whole)
	if err != nil {
		return nil, w.whyNoUpdate(ctx, live, refusal, err)
	}
	if strategy := w.strategyPatch(refusal); strategy != nil {
		w.notes = append(w.notes, "Cleared the rollingUpdate block that the old strategy left.")
		whole = encode(strategy)
	} else {
		w.notes = append(w.notes, "Replaced the lists in which the live object clashed with the manifest.")
	}
	if !w.real {
		return merged, nil
	}
	if _, err := w.patch(ctx, types.MergePatchType, replaceManager, whole); err != nil {
		return nil, err
	}
	return w.reapply(ctx, live.GetUID())
}

// writeRepeats writes a manifest that repeats a list's key, such as one port under two names. Apply cannot.
func (w *write) writeRepeats(ctx context.Context, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	w.notes = append(w.notes, "Written without server-side apply, as a list repeats a key.")
	if live == nil {
		return w.post(ctx)
	}
	obj, err := w.patch(ctx, types.MergePatchType, replaceManager, w.mergePatch(live))
	if apierrors.IsInvalid(err) {
		return nil, w.whyNoUpdate(ctx, live, err, err)
	}
	return obj, err
}

// mergePatch is the manifest, with a null for each field that an apply would remove.
func (w *write) mergePatch(live *unstructured.Unstructured) []byte {
	patch := w.desired()
	predecessor := w.options.predecessors(live)
	for _, path := range dropped(live, patch, func(o fields.Owner) bool { return ours(o) || predecessor(o) }) {
		if keys := keysOf(path); keys != nil {
			setNull(patch, keys)
		}
	}
	clearRollingUpdates(patch)
	return encode(patch)
}

// setNull removes the outermost field on the way that the manifest lacks, so that no empty
// block is left to clash with its alternative. Metadata is shared with others, and only loses the key.
func setNull(patch map[string]any, keys []string) {
	for depth := 1; depth <= len(keys); depth++ {
		_, found, _ := unstructured.NestedFieldNoCopy(patch, keys[:depth]...)
		if depth == len(keys) || (!found && depth > 1 && !slices.Contains(keys, "metadata")) {
			_ = unstructured.SetNestedField(patch, nil, keys[:depth]...) // A wrongly typed parent is for the API server to refuse.
			return
		}
	}
}

// keysOf returns nil for a path that goes through a list.
func keysOf(path fields.Path) []string {
	keys := make([]string, len(path))
	for i, step := range path {
		var ok bool
		if keys[i], ok = step.(string); !ok {
			return nil
		}
	}
	return keys
}

// clearRollingUpdates puts a null for the rollingUpdate block in each update strategy that allows none, and returns those.
func clearRollingUpdates(desired map[string]any) map[string]any {
	strategies := map[string]any{}
	for _, key := range []string{"strategy", "updateStrategy"} {
		strategy := fields.Map(desired, "spec", key)
		if kind := strategy["type"]; (kind == "Recreate" || kind == "OnDelete") && strategy["rollingUpdate"] == nil {
			strategy["rollingUpdate"] = nil
			strategies[key] = strategy
		}
	}
	return strategies
}

// strategyPatch returns a patch that touches no list, if the defaulted rollingUpdate block is the only clash.
func (w *write) strategyPatch(refusal error) map[string]any {
	details, strategies := statusOf(refusal).Details, clearRollingUpdates(w.desired())
	if details == nil || len(details.Causes) != 1 || !strings.HasSuffix(details.Causes[0].Field, "trategy.rollingUpdate") || len(strategies) == 0 {
		return nil
	}
	return map[string]any{"spec": strategies}
}

// whyNoUpdate tells an invalid manifest from one that only cannot be an update. The API server's
// codes and words do not, but a dry-run create validates first, and only then finds the name taken.
func (w *write) whyNoUpdate(ctx context.Context, live *unstructured.Unstructured, refusal, mergeErr error) error {
	if SortOf(w.reject(mergeErr)).Passes() {
		return mergeErr
	}
	_, err := w.preview().post(ctx)
	switch sort := SortOf(w.reject(err)); {
	case sort == Invalid, sort.Passes():
		return err
	case err != nil && sort != Exists && sort != Allocated && sort != Quota: // The last two are clashes with the live object itself.
		return refusal
	}
	rejection, ok := errors.AsType[*Rejection](w.reject(refusal))
	if !ok {
		return refusal
	}
	reason := rejection.Message
	if len(rejection.Fields) == 0 && w.ref.Is("", "PersistentVolumeClaim") {
		rejection.Fields = []string{"spec.resources"}
	}
	rejection.Sort, rejection.Fields = Immutable, w.changedWithin(live, rejection.Fields)
	if len(rejection.Fields) > 0 {
		rejection.Message = strings.Join(rejection.Fields, ", ") + " cannot change"
		if !selfEvident.MatchString(reason) {
			rejection.Message += " (" + reason + ")"
		}
	}
	return rejection
}

const maxFieldsNamed = 5

var (
	selfEvident = regexp.MustCompile(`field is immutable$|updates to statefulset spec|cannot change roleRef|may not change once set`)
	// The answer for a StatefulSet names only its spec, of which these parts can change.
	statefulSetMutable = []any{
		"replicas", "ordinals", "template", "updateStrategy", "revisionHistoryLimit", "persistentVolumeClaimRetentionPolicy", "minReadySeconds",
	}
)

// changedWithin narrows the fields that an answer blames down to those in which the manifest differs from live.
func (w *write) changedWithin(live *unstructured.Unstructured, blamed []string) []string {
	changes := fields.Diff(live.Object, w.options.Predict(live, w.desired()).Object)
	var named []string
	for _, outer := range blamed {
		count := len(named)
		for _, change := range changes {
			mutable := w.ref.GroupKind() == statefulSetKind && len(change) > 1 && slices.Contains(statefulSetMutable, change[1])
			if name := change.String(); !mutable && (name == outer || strings.HasPrefix(name, outer+".") || strings.HasPrefix(name, outer+"[")) {
				named = append(named, name)
			}
		}
		if len(named) == count {
			named = append(named, outer)
		}
	}
	named = slices.Compact(slices.Sorted(slices.Values(named)))
	return named[:min(len(named), maxFieldsNamed)]
}
