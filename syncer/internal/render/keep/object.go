package keep

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"headway/syncer/internal/kube/fields"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/internal/render/worker"
	"headway/syncer/model"
)

// identity names an object across renders: by its name in a Flat one, which twins with random names share.
type identity struct {
	ref  model.Ref
	twin int
}

func identities(manifests []*manifest.Manifest) []identity {
	ids, seen := make([]identity, len(manifests)), map[model.Ref]int{}
	for i, m := range manifests {
		ids[i] = identity{m.Ref, seen[m.Ref]}
		seen[m.Ref]++
	}
	return ids
}

// partners gives, for each manifest of a, the index of the same object in another render, or -1.
func partners(a, b []*manifest.Manifest) []int {
	free := map[identity]int{}
	for j, id := range identities(b) {
		free[id] = j
	}
	found := slices.Repeat([]int{-1}, len(a))
	for i, id := range identities(a) {
		if j, ok := free[id]; ok {
			found[i] = j
			delete(free, id)
		}
	}
	left := slices.Sorted(maps.Values(free))
	for i, m := range a {
		if found[i] >= 0 {
			continue
		}
		if at := slices.IndexFunc(left, func(j int) bool { return b[j].Ref.GroupKind() == m.Ref.GroupKind() && b[j].Origin == m.Origin }); at >= 0 {
			found[i] = left[at]
			left = slices.Delete(left, at, at+1)
		}
	}
	return found
}

// template is an object with generated fields.
type template struct {
	id       identity
	manifest *manifest.Manifest
	// content is that of the Flat render.
	content map[string]any
	fields  []field
}

// field is one in which two renders differ.
type field struct {
	path fields.Path
	pair
	pattern *pattern
	// isText is false for a number, a list or a map, whose pair is JSON.
	isText bool
}

// templatesOf compares a Flat render with a Distinct one.
func templatesOf(flat, distinct *worker.Output) []*template {
	s, ids := standInsOf(flat.Draws, distinct.Draws), identities(flat.Manifests)
	var templates []*template
	for i, j := range partners(flat.Manifests, distinct.Manifests) {
		if m := flat.Manifests[i]; j >= 0 && !bytes.Equal(m.JSON, distinct.Manifests[j].JSON) {
			t := &template{id: ids[i], manifest: m, content: m.Object().Object}
			t.addFields(s, nil, t.content, distinct.Manifests[j].Object().Object)
			templates = append(templates, t)
		}
	}
	return templates
}

func (t *template) addFields(s standIns, path fields.Path, flat, distinct any) {
	switch a := flat.(type) {
	case map[string]any:
		keys := slices.Sorted(maps.Keys(a))
		if b, ok := distinct.(map[string]any); ok && (len(path) == 0 || slices.Equal(keys, slices.Sorted(maps.Keys(b)))) {
			for _, key := range keys {
				t.addFields(s, path.With(key), a[key], b[key])
			}
			return
		}
	case []any:
		if b, ok := distinct.([]any); ok && len(a) == len(b) {
			for i := range a {
				t.addFields(s, path.With(i), a[i], b[i])
			}
			return
		}
	}
	if reflect.DeepEqual(flat, distinct) {
		return
	}
	f := field{path: path, pair: pair{textOf(flat), textOf(distinct)}}
	if _, f.isText = flat.(string); f.isText {
		f.pattern = s.patternOf(f.pair)
	} else {
		f.pattern = s.wholePattern(f.pair)
	}
	t.fields = append(t.fields, f)
}

func textOf(value any) string {
	if text, ok := value.(string); ok || value == nil {
		return text
	}
	encoded, _ := json.Marshal(value) // It was decoded from JSON.
	return string(encoded)
}

func isSecret(ref model.Ref) bool { return ref.Is("", "Secret") }

func (t *template) hasRandomName() bool {
	return slices.ContainsFunc(t.fields, func(f field) bool { return f.path.Pointer() == "/metadata/name" })
}

// runsOnce is true for a hook that does something, as opposed to one that holds data. Each render is meant to give it new values.
func (t *template) runsOnce() bool {
	return t.manifest.Annotations.IsHook() && !isSecret(t.id.ref) && !t.id.ref.Is("", "ConfigMap")
}

// pointer is where the API server keeps the field.
func (t *template) pointer(f field) string {
	if isSecret(t.id.ref) && f.path[0] == "stringData" {
		return append(fields.Path{"data"}, f.path[1:]...).Pointer()
	}
	return f.path.Pointer()
}

// textIn returns a field as another state of the object has it, or "".
func (t *template) textIn(other map[string]any, f field) string {
	if isSecret(t.id.ref) && len(f.path) == 2 && (f.path[0] == "data" || f.path[0] == "stringData") {
		key, _ := f.path[1].(string)
		text := textOf(fields.Map(stored(other), "data")[key])
		if f.path[0] == "data" {
			return text
		}
		decoded, _ := base64.StdEncoding.DecodeString(text) // The API server has checked it.
		return string(decoded)
	}
	path, ok := t.locate(other, f)
	if !ok {
		return ""
	}
	value, _ := fields.Get(other, path)
	return textOf(value)
}

// locate finds a field in another state of the object, whose lists may have gained or lost items.
func (t *template) locate(other map[string]any, f field) (fields.Path, bool) {
	var path fields.Path
	for n, step := range f.path {
		if index, ok := step.(int); ok {
			own, _ := fields.Get(t.content, f.path[:n])
			others, _ := fields.Get(other, path)
			ownItems, _ := own.([]any)
			otherItems, _ := others.([]any)
			step = t.sameItem(f, n, index, ownItems, otherItems)
		}
		path = path.With(step)
	}
	_, ok := fields.Get(other, path)
	return path, ok
}

// sameItem gives the index among others of the item that step n of a field's path leads to, or -1.
func (t *template) sameItem(f field, n, index int, own, others []any) int {
	name, named := fields.Map(own[index])["name"].(string)
	if named && !slices.ContainsFunc(t.fields, func(f2 field) bool { return slices.Equal(f2.path, f.path[:n+1].With("name")) }) {
		return slices.IndexFunc(others, func(item any) bool { return fields.Map(item)["name"] == name })
	}
	best, most := -1, 0
	for i, item := range others {
		value, _ := fields.Get(item, f.path[n+1:])
		text, score := textOf(value), 0
		for points, holds := range map[int]bool{
			8: f.pattern.matchExactly(text, true) != nil,
			4: commonPrefix(text, f.pattern.literals[0]) > shortestKey/2,
			2: i > 0 && index > 0 && reflect.DeepEqual(others[i-1], own[index-1]),
			1: i == index && len(own) == len(others),
		} {
			if holds {
				score += points
			}
		}
		isOwnText := slices.ContainsFunc(own, func(mine any) bool { return reflect.DeepEqual(mine, item) })
		if score > most && text != "" && !isOwnText {
			best, most = i, score
		}
	}
	return best
}

// set puts text at a field's place, in the type that the field has.
func (f field) set(content map[string]any, path fields.Path, text string) {
	var value any = text
	if !f.isText && kjson.Unmarshal([]byte(text), &value) != nil {
		value = text
	}
	parent, _ := fields.Get(content, path[:len(path)-1])
	switch step := path[len(path)-1].(type) {
	case string:
		if entries, ok := parent.(map[string]any); ok {
			entries[step] = value
		}
	case int:
		if items, _ := parent.([]any); step < len(items) {
			items[step] = value
		}
	}
}

// stored returns a Secret as the API server keeps it, with stringData as data, and any other object as it is.
func stored(content map[string]any) map[string]any {
	texts := fields.Map(content, "stringData")
	if content["kind"] != "Secret" || texts == nil {
		return content
	}
	content = maps.Clone(content)
	data := map[string]any{}
	maps.Copy(data, fields.Map(content, "data"))
	for key, value := range texts {
		data[key] = base64.StdEncoding.EncodeToString([]byte(textOf(value)))
	}
	content["data"] = data
	delete(content, "stringData")
	return content
}

// changesTo returns the fields outside metadata that applying desired would change in an earlier state of the object.
func changesTo(earlier, desired map[string]any) []fields.Path {
	earlier, desired = stored(earlier), runtime.DeepCopyJSON(stored(desired))
	delete(desired, "metadata")
	delete(desired, "status")
	return fields.Diff(earlier, fields.Overlay(earlier, desired, func(fields.Path) bool { return true }))
}
