package keep

import (
	"bytes"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"headway/syncer/internal/kube/fields"
	"headway/syncer/internal/kube/manifest"
)

// annotationRegenerated has the ID of the operation that last regenerated an object's values, so that a resume does not do it again.
const annotationRegenerated = "headway/regenerated-by"

func sameManifest(a, b *manifest.Manifest) bool { return bytes.Equal(a.JSON, b.JSON) }

// findLive finds the live object of each template.
func (r *resolution) findLive(ctx context.Context, templates []*template) (map[*template]*Live, error) {
	lives := map[*template]*Live{}
	for _, t := range templates {
		if t.runsOnce() && r.Started.IsZero() {
			continue
		}
		candidates, err := r.candidatesFor(ctx, t)
		if err != nil {
			return nil, err
		}
		fewest := 0
		for _, live := range candidates {
			// What an earlier sync has run says nothing about this one.
			if t.runsOnce() && live.GetCreationTimestamp().Time.Before(r.Started) || isTaken(lives, live) {
				continue
			}
			if changes := t.realChanges(live.Object); lives[t] == nil || changes < fewest {
				lives[t], fewest = live, changes
			}
		}
		if lives[t] != nil && t.needsNewName(lives[t].Object) && !r.Memory.named(r.Input, t, lives[t].GetName()) {
			delete(lives, t)
		}
	}
	return lives, nil
}

func isTaken(lives map[*template]*Live, live *Live) bool {
	for t, other := range lives {
		if other == live && t.hasRandomName() {
			return true
		}
	}
	return false
}

// candidatesFor returns the object of that name or, if the name is random, the app's objects whose names fit it.
func (r *resolution) candidatesFor(ctx context.Context, t *template) ([]*Live, error) {
	at := slices.IndexFunc(t.fields, func(f field) bool { return f.path.Pointer() == "/metadata/name" })
	if at < 0 {
		live, err := r.live.get(ctx, t.id.ref, t.manifest.Version)
		if live == nil {
			return nil, err
		}
		return []*Live{live}, nil
	}
	refs, err := r.live.tracked(ctx, t.id.ref)
	if err != nil {
		return nil, err
	}
	var candidates []*Live
	for _, ref := range refs {
		isFixed := slices.ContainsFunc(r.Base.Manifests, func(m *manifest.Manifest) bool { return m.Ref.Kind == ref.Kind && m.Ref.Name == ref.Name })
		if isFixed || t.fields[at].pattern.matchExactly(ref.Name, true) == nil {
			continue
		}
		live, err := r.live.get(ctx, ref, t.manifest.Version)
		if err != nil {
			return nil, err
		}
		if live != nil && live.GetDeletionTimestamp() == nil {
			candidates = append(candidates, live)
		}
	}
	return candidates, nil
}

// realChanges counts the fields, apart from generated ones, that the template would change in another state of the object.
func (t *template) realChanges(other map[string]any) int {
	desired := runtime.DeepCopyJSON(t.content)
	for _, f := range t.fields {
		f.set(desired, f.path, t.textIn(other, f))
	}
	return len(changesTo(other, desired))
}

// needsNewName is true for an object that cannot be changed, and whose name is random so that a change makes another.
func (t *template) needsNewName(other map[string]any) bool {
	isImmutable := t.id.ref.Is("batch", "Job") || t.id.ref.Is("", "Pod") || t.id.ref.Is("", "ConfigMap") && t.content["immutable"] == true
	return isImmutable && t.hasRandomName() && !t.runsOnce() && t.realChanges(other) > 0
}

// addMadeOnce adds the objects that the chart emits only while lookup finds nothing, as they are in the cluster.
func (r *resolution) addMadeOnce(ctx context.Context, rendered *rendering) error {
	for i, id := range identities(r.Base.Manifests) {
		m := r.Base.Manifests[i]
		// A hook is not pruned, and would be deleted and made again.
		if rendered.byID[id] != nil || m.Annotations.IsHook() {
			continue
		}
		live, err := r.live.get(ctx, m.Ref, m.Version)
		if err != nil {
			return err
		}
		if live != nil && live.Owner == ThisApp {
			o := &object{manifest: m, content: liveFields(stored(m.Object().Object), live.Object), live: live}
			rendered.objects, rendered.byID[id] = append(rendered.objects, o), o
		}
	}
	return nil
}

// liveFields returns the live values of the fields that are declared.
func liveFields(declared, live map[string]any) map[string]any {
	kept := map[string]any{}
	for key, value := range declared {
		inner, isMap := value.(map[string]any)
		if liveInner, ok := live[key].(map[string]any); ok && isMap {
			kept[key] = liveFields(inner, liveInner)
		} else if live[key] != nil {
			kept[key] = runtime.DeepCopyJSONValue(live[key])
		}
	}
	return kept
}

func annotationOf(content map[string]any, key string) string {
	return textOf(fields.Map(content, "metadata", "annotations")[key])
}

func annotate(o *object, key, value string) {
	if metadata := fields.Map(o.edit(), "metadata"); metadata["annotations"] == nil {
		delete(metadata, "annotations")
	}
	_ = unstructured.SetNestedField(o.content, value, "metadata", "annotations", key) // The render has checked that they are a map.
}

// keepAnnotation leaves one of this package's annotations on the object, since taking it off would be one more write.
func keepAnnotation(o *object, key string) {
	if o.live != nil && annotationOf(o.live.Object, key) != "" && annotationOf(o.edit(), key) == "" {
		annotate(o, key, annotationOf(o.live.Object, key))
	}
}

func (r *resolution) isRegenerated(content map[string]any) bool {
	return r.ID != "" && annotationOf(content, annotationRegenerated) == r.ID
}

func (r *resolution) markRegenerated(o *object) {
	if r.ID != "" {
		annotate(o, annotationRegenerated, r.ID)
	}
}
