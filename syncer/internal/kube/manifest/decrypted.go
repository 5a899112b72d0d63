package manifest

import (
	"slices"
	"strings"

	"headway/syncer/internal/kube/fields"
)

// AnnotationDecrypted lists the fields of an object that hold decrypted values, one pattern to a line. It is on the live object too,
// which can so be masked when its key, its file or the process that rendered it is gone. It never counts as a difference.
//
// A pattern is a JSON pointer in which the step into a list is [NAME] for the item of that name, and [] for every item.
const AnnotationDecrypted = "headway/decrypted"

// KeyStep is the step of a pattern into a map.
func KeyStep(key string) string { return fields.Path{strings.ReplaceAll(key, "\n", " ")}.Pointer() }

// ItemStep is the step of a pattern to an item of a list.
func ItemStep(item any) string {
	name, _ := fields.Map(item)["name"].(string)
	return KeyStep("[" + name + "]")
}

// Patterns returns those in the annotations of objects, any of which may be nil.
func Patterns(objects ...map[string]any) (patterns []string) {
	for _, obj := range objects {
		if text, _ := fields.Map(obj, "metadata", "annotations")[AnnotationDecrypted].(string); text != "" {
			patterns = append(patterns, strings.Split(text, "\n")...)
		}
	}
	return patterns
}

// Inherited returns the patterns for what a controller makes from an object's pod template: pods, Jobs, ReplicaSets and ControllerRevisions.
func Inherited(patterns []string) (inherited []string) {
	for _, pattern := range patterns {
		inPod := pattern
		if at := strings.LastIndex(pattern, "/template/"); at >= 0 {
			inPod = pattern[at+len("/template"):]
		} else if strings.HasSuffix(pattern, "/template") || strings.HasSuffix(pattern, "/jobTemplate") {
			inPod = "/spec"
		}
		inherited = append(inherited, pattern, inPod, "/spec/template"+inPod, "/data/spec/template"+inPod)
	}
	return inherited
}

// Matching returns the fields of obj that patterns name, none of which lies within another.
func Matching(obj map[string]any, patterns []string) (paths []fields.Path) {
	var descend func(path fields.Path, value any, rests []string)
	step := func(path fields.Path, value any, rests []string, steps ...string) {
		var deeper []string
		for _, rest := range rests {
			for _, step := range steps {
				if after, ok := strings.CutPrefix(rest, step); ok && (after == "" || after[0] == '/') {
					deeper = append(deeper, after)
				}
			}
		}
		if slices.Contains(deeper, "") {
			paths = append(paths, path)
		} else if len(deeper) > 0 {
			descend(path, value, deeper)
		}
	}
	descend = func(path fields.Path, value any, rests []string) {
		for key, inner := range fields.Map(value) {
			step(path.With(key), inner, rests, KeyStep(key))
		}
		items, _ := value.([]any)
		for i, item := range items {
			step(path.With(i), item, rests, ItemStep(item), ItemStep(nil))
		}
	}
	if len(patterns) > 0 {
		descend(nil, obj, patterns)
	}
	return paths
}

// Replace sets the field of obj at a path that exists.
func Replace(obj map[string]any, path fields.Path, value any) {
	parent, _ := fields.Get(obj, path[:len(path)-1])
	switch last := path[len(path)-1].(type) {
	case string:
		fields.Map(parent)[last] = value
	case int:
		items, _ := parent.([]any)
		items[last] = value
	}
}

// WithDecrypted returns a copy that has AnnotationDecrypted.
func (m *Manifest) WithDecrypted(patterns []string) *Manifest {
	obj := m.Object()
	metadata := fields.Map(obj.Object, "metadata")
	if fields.Map(metadata, "annotations") == nil {
		metadata["annotations"] = map[string]any{}
	}
	fields.Map(metadata, "annotations")[AnnotationDecrypted] = strings.Join(patterns, "\n")
	marked, _ := New(obj, m.Origin) // It was made from the same object before.
	return marked
}
