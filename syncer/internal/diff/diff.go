package diff

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/fields"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// Describe shows how a sync would change one item, from the API server's present answer.
func Describe(ctx context.Context, in Input, item Item) (model.Diff, error) {
	diff, err := diffOf(ctx, in, item)
	return model.Hider(in.Access.Hidden).Diff(diff), err
}

// DescribeWith is Describe for another manifest of the item's object. That of a Secret, or of an object with decrypted values, is not used:
// it comes with masked values, and whoever sent real ones could tell whether they had guessed right.
func DescribeWith(ctx context.Context, in Input, item Item, m *manifest.Manifest) (model.Diff, error) {
	if !item.Ref.Is("", "Secret") && (item.Desired == nil || len(manifest.Patterns(item.Desired.Object().Object)) == 0) {
		p, err := prepare(in, m, item.Ref)
		if err != nil {
			return model.Diff{}, model.Errorf(model.Invalid, "%w", err)
		}
		item.Desired, item.sum, item.Prune = p.manifest, p.sum, false
	}
	return Describe(ctx, in, item)
}

func diffOf(ctx context.Context, in Input, item Item) (model.Diff, error) {
	diff := model.Diff{Ref: item.Ref, Status: item.Status, Prune: item.Prune}
	if err := cmp.Or(item.Forbidden, item.Unreadable); err != nil {
		diff.Note = err.Error()
		return diff, nil
	}
	if item.Desired == nil {
		live, err := in.View.Get(ctx, item.Ref)
		if live != nil {
			diff.Before, diff.After = sides(item.Ref, trimmed(live, false), nil, manifest.Patterns(live.Object), in.Settings)
		}
		return diff, err
	}
	e := &examination{}
	if !item.Hook { // A hook is made again.
		var err error
		if e, err = examine(ctx, in, rulesOf(in).of(item.Ref), item); err != nil {
			return diff, err
		}
		diff.Status = e.status()
	}
	desired := item.Desired.Object().Object
	decrypted := manifest.Patterns(desired)
	if e.live == nil {
		e.after = desired
	} else {
		diff.Changes, decrypted = e.blame(), append(decrypted, manifest.Patterns(e.live.Object)...)
	}
	if e.noDryRun != nil {
		diff.Note = localNote(item.Ref, e.noDryRun)
	} else if e.rejected != nil {
		diff.Note = e.rejectedNote(item.Desired)
	} else if e.onlyUnrecorded {
		diff.Note = "The live object already has these values, but someone else set them. A sync records that git declares them, so that they go when git drops them."
	}
	diff.Before, diff.After = sides(item.Ref, e.before, e.after, decrypted, in.Settings)
	return diff, nil
}

// rejectedNote is no warning for an object that asks to be recreated when it cannot be updated.
func (e *examination) rejectedNote(desired *manifest.Manifest) string {
	forced := slices.Concat(desired.Annotations.Options(), manifest.AnnotationsOf(e.live).Options()).Has("Force=true")
	if rejection, ok := errors.AsType[*kube.Rejection](e.rejected); ok && rejection.Reason == kube.Immutable && forced && plan.Recreatable(desired.Ref) {
		return "A sync recreates it, as it has Force=true and " + rejection.Message + "."
	}
	return e.rejected.Error()
}

// Between shows how two renders differ. Objects that are the same in both are left out.
func Between(before, after []*manifest.Manifest, s *settings.Snapshot) []model.Diff {
	pairs := map[model.Ref][2]map[string]any{}
	for side, manifests := range [2][]*manifest.Manifest{before, after} {
		for _, m := range manifests {
			ref, obj := m.Ref, m.Object()
			ref.Name = cmp.Or(ref.Name, m.GenerateName)
			normalize(obj)
			if kube.BuiltIn(ref.Group) {
				fields.DropNulls(obj.Object)
			}
			pair := pairs[ref]
			pair[side] = obj.Object
			pairs[ref] = pair
		}
	}
	var diffs []model.Diff
	for _, ref := range slices.SortedFunc(maps.Keys(pairs), model.Ref.Compare) {
		old, now := pairs[ref][0], pairs[ref][1]
		diff := model.Diff{Ref: ref, Status: api.OutOfSync, Prune: now == nil}
		if old != nil && now != nil {
			for _, path := range fields.Diff(old, now) {
				diff.Changes = append(diff.Changes, model.FieldChange{Path: path.Pointer()})
			}
			if len(diff.Changes) == 0 {
				continue
			}
		}
		diff.Before, diff.After = sides(ref, old, now, manifest.Patterns(old, now), s)
		diffs = append(diffs, diff)
	}
	return diffs
}

// sides masks both sides of a diff in place, and prints them. One that is nil is empty.
func sides(ref model.Ref, before, after map[string]any, decrypted []string, s *settings.Snapshot) (string, string) {
	mask(before, after, kube.IsSecret(ref), decrypted, s)
	return printed(before), printed(after)
}

func printed(obj map[string]any) string {
	if obj == nil {
		return ""
	}
	text, _ := yaml.JSONToYAML(encode(obj)) // JSON is YAML.
	return string(text)
}

// Changed describes what a write has made of an object. Either state may be nil. It returns false if they are the same.
func Changed(before, after *unstructured.Unstructured, s *settings.Snapshot) (model.Change, bool) {
	var (
		change    model.Change
		states    [2]map[string]any
		decrypted []string
	)
	for i, obj := range []*unstructured.Unstructured{before, after} {
		if obj != nil {
			change.Ref, states[i], decrypted = manifest.RefOf(obj), trimmed(obj, false), append(decrypted, manifest.Patterns(obj.Object)...)
		}
	}
	if reflect.DeepEqual(states[0], states[1]) && before.GetUID() == after.GetUID() {
		return change, false
	}
	if mask(states[0], states[1], kube.IsSecret(change.Ref), decrypted, s); before != nil {
		change.Before = encode(states[0])
	}
	if after != nil {
		change.After = encode(states[1])
	}
	return change, true
}
