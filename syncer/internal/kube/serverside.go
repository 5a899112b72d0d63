package kube

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/internal/kube/fields"
)

// maxFits bounds how often a manifest is cut to fit, as an answer may name only some of its faults.
const maxFits = 20

var undeclared = regexp.MustCompile(`(?m)(?:^\s*|: )\.((?:[^\s\[]|\[[^\]]*\])+): field not declared in schema`)

// applyServerSide is one request in the common case. Where the object's past stands in the way, a patch goes first:
// server-side apply removes no field that another manager holds too, and fails on managedFields of an old version.
func (w *write) applyServerSide(ctx context.Context) (*unstructured.Unstructured, error) {
	desired, live := w.desired(), w.live
	if BuiltIn(w.ref.Group) {
		fields.DropNulls(desired)
		w.body = encode(desired)
	}
	if live == nil {
		obj, err := w.applyFitted(ctx)
		if status := statusOf(err); status.Code == http.StatusNotFound && reasonOf(w.ref, status) != MissingNamespace {
			return w.post(ctx, w.whole()) // Some kinds, such as OpenShift's Project, cannot be created by a patch.
		}
		if err != nil || !slices.ContainsFunc(fields.Owners(obj.Object), func(o fields.Owner) bool { return bySync(obj, o) && !ours(o) }) {
			return obj, err
		}
		// The object was not new after all, and has a past that the cache did not know of.
		if live, err = w.get(ctx); live == nil {
			return obj, err
		}
	}
	past := w.options.historyOf(live)
	dropped := past.dropped(desired)
	// An entry that no apply has left holds defaults too. Only the API server can tell those from what git dropped.
	unsure := slices.ContainsFunc(past.entries, func(o fields.Owner) bool { return !o.Applied })
	if unsure {
		dropped = append(dropped, past.droppedByManagers(desired, true)...)
	}
	held := fields.Leaves(live.Object, fields.Union(fields.Owners(live.Object), func(o fields.Owner) bool { return !ours(o) }))
	needsPatch := past.record != nil || slices.ContainsFunc(dropped, func(path fields.Path) bool { return path.Touches(held) })

	first := w
	if needsPatch {
		first = w.preview()
	}
	obj, err := first.applyFitted(ctx)
	switch {
	case err == nil && (!needsPatch || (!w.real && !unsure)):
		if needsPatch {
			removeAlso(obj, live, dropped)
		}
		w.touched = slices.Concat(dropped, fields.Leaves(obj.Object, fields.Union(fields.Owners(obj.Object), ours)))
		return obj, nil
	case err != nil && !w.pastMayExplain(err):
		return nil, err
	}

	merged := w.mergeWithout(dropped, past.record != nil)
	w.touched = fields.Diff(live.Object, merged)
	if entries := w.entriesTakenOver(statusOf(err).Code == http.StatusInternalServerError); len(entries) > 0 {
		fields.Map(merged, "metadata")["managedFields"] = entries
	}
	if obj, err = w.overwrite(ctx, merged); err != nil {
		return nil, w.whyNoUpdate(ctx, live, err)
	}
	if !w.real {
		return obj, nil
	}
	return w.applyFitted(ctx)
}

// removeAlso takes out of obj the fields that are at these paths in live.
func removeAlso(obj, live *unstructured.Unstructured, paths []fields.Path) {
	var found []fields.Path
	for _, path := range paths {
		if at, ok := fields.Find(obj.Object, live.Object, path); ok {
			found = append(found, at)
		}
	}
	fields.Remove(obj.Object, found)
}

// pastMayExplain reports whether a refusal may lie in the live object, and not in the manifest.
func (w *write) pastMayExplain(refusal error) bool {
	status := statusOf(refusal)
	switch reason := reasonOf(w.ref, status); {
	case status.Code != http.StatusInternalServerError:
		return reason == Immutable || (reason == Invalid && status.Code == http.StatusUnprocessableEntity)
	case strings.HasPrefix(status.Message, textBadPatch), strings.Contains(status.Message, "failed calling webhook"):
		return false
	}
	return slices.ContainsFunc(fields.Owners(w.live.Object), func(o fields.Owner) bool { return o.APIVersion != w.live.GetAPIVersion() })
}

// mergeWithout returns the live object with the manifest's values, and without the dropped fields.
func (w *write) mergeWithout(dropped []fields.Path, dropRecord bool) map[string]any {
	base, desired := w.live.DeepCopy().Object, w.desired()
	if fields.Remove(base, dropped); dropRecord {
		delete(fields.Map(base, "metadata", "annotations"), LastApplied)
	}
	if typed(desired) == nil {
		return overlay(base, desired, false)
	}
	change := threeWayMerge(nil, desired, base)
	w.notes = append(w.notes, change.notes...)
	return change.merged
}

// entriesTakenOver returns the live managedFields with those of all earlier syncs made into Headway's own.
// With oneVersion, the others' too are set to the manifest's version.
func (w *write) entriesTakenOver(oneVersion bool) []map[string]any {
	owners, version := fields.Owners(w.live.Object), w.live.GetAPIVersion()
	taken := func(o fields.Owner) bool { return bySync(w.live, o) }
	entries := entriesExcept(owners, taken)
	for i := range entries {
		if entries[i] = maps.Clone(entries[i]); oneVersion {
			entries[i]["apiVersion"] = version
		}
	}
	if set := fields.Union(owners, taken).RecursiveDifference(notDeclared); !set.Empty() {
		entries = append(entries, managerEntry(applyManager, "Apply", version, set))
	}
	return entries
}

// repeatsKey reports whether server-side apply refused a manifest only for a list that repeats a key.
func repeatsKey(err error) bool {
	message := statusOf(err).Message
	return strings.Contains(message, "duplicate entries for key") && !undeclared.MatchString(message)
}

func (w *write) applyAs(ctx context.Context, manager string) (*unstructured.Unstructured, error) {
	return w.send(ctx, http.MethodPatch, string(types.ApplyYAMLPatchType), url.Values{"fieldManager": {manager}, "force": {"true"}}, w.body)
}

// applyFitted applies, and drops from the manifest what client-side apply would have skipped.
func (w *write) applyFitted(ctx context.Context) (*unstructured.Unstructured, error) {
	for fits := 0; ; fits++ {
		obj, err := w.applyAs(ctx, applyManager)
		if err == nil || fits == maxFits || !w.fit(err) {
			return obj, err
		}
	}
}

// fit drops the nulls that an answer objects to, and the unknown fields unless they are to be refused.
// Other nulls stay: among Helm values, for one, they have a meaning.
func (w *write) fit(err error) bool {
	status := statusOf(err)
	var invalid, unknown []string
	if status.Code == http.StatusUnprocessableEntity && status.Details != nil {
		for _, cause := range status.Details.Causes {
			invalid = append(invalid, withoutItems(cause.Field))
		}
	}
	if strings.HasPrefix(status.Message, textBadPatch) {
		for _, match := range undeclared.FindAllStringSubmatch(status.Message, -1) {
			unknown = append(unknown, withoutItems(match[1]))
		}
	}
	if len(invalid)+len(unknown) == 0 {
		return false
	}
	desired, lenient := w.desired(), w.options.SkipValidation || !w.options.ServerSide
	unfit := fields.Select(desired, func(path fields.Path, value any) bool {
		name := withoutItems(path.String())
		return (slices.Contains(unknown, name) && (lenient || value == nil)) || (slices.Contains(invalid, name) && value == nil)
	})
	if len(unknown) > 0 && lenient {
		w.notes = append(w.notes, "Left out "+strings.Join(unknown, ", ")+", which the schema does not have.")
	}
	fields.Remove(desired, unfit)
	w.body = encode(desired)
	return len(unfit) > 0
}
