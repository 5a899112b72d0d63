package fields

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// Owner is one entry of managedFields.
type Owner struct {
	Manager, Subresource, APIVersion string
	// Applied is true for a server-side apply, which owns only what it sent. Any other write owns its defaults too.
	Applied bool
	// Raw is the entry as it is in the object.
	Raw map[string]any
}

// Owners reads the managedFields of obj.
func Owners(obj map[string]any) []Owner {
	entries, _ := Map(obj, "metadata")["managedFields"].([]any)
	owners := make([]Owner, len(entries))
	for i, entry := range entries {
		raw := Map(entry)
		owner := Owner{Applied: raw["operation"] == "Apply", Raw: raw}
		owner.Manager, _ = raw["manager"].(string)
		owner.Subresource, _ = raw["subresource"].(string)
		owner.APIVersion, _ = raw["apiVersion"].(string)
		owners[i] = owner
	}
	return owners
}

// Time is when the manager last changed a field, or zero.
func (o Owner) Time() time.Time {
	text, _ := o.Raw["time"].(string)
	at, _ := time.Parse(time.RFC3339, text)
	return at
}

// Set returns the fields that the entry owns. One that cannot be read owns none.
func (o Owner) Set() *fieldpath.Set {
	tree := Map(o.Raw, "fieldsV1")
	set := parseSet(tree)
	// A Secret's stringData is owned under that name, but stored in data.
	if keys, ok := tree["f:stringData"]; ok {
		set = set.Union(parseSet(map[string]any{"f:data": keys}))
	}
	return set
}

func parseSet(tree map[string]any) *fieldpath.Set {
	set := &fieldpath.Set{}
	data, err := json.Marshal(tree)
	if err != nil || set.FromJSON(bytes.NewReader(data)) != nil {
		return &fieldpath.Set{}
	}
	return set
}

// Union returns the fields of all the owners that match.
func Union(owners []Owner, match func(Owner) bool) *fieldpath.Set {
	set := &fieldpath.Set{}
	for _, owner := range owners {
		if match(owner) {
			set = set.Union(owner.Set())
		}
	}
	return set
}

// Leaves returns where in obj the innermost fields of set are.
func Leaves(obj map[string]any, set *fieldpath.Set) []Path {
	var paths []Path
	for field := range set.Leaves().All() {
		if path, ok := Locate(obj, field); ok {
			paths = append(paths, path)
		}
	}
	return paths
}

// Locate returns where in obj a managed field is.
func Locate(obj any, field fieldpath.Path) (Path, bool) {
	path := make(Path, 0, len(field))
	for _, element := range field {
		step := stepTo(obj, element)
		var ok bool
		if obj, ok = child(obj, step); !ok {
			return nil, false
		}
		path = append(path, step)
	}
	return path, true
}

func stepTo(parent any, element fieldpath.PathElement) any {
	items, _ := parent.([]any)
	switch {
	case element.FieldName != nil:
		return *element.FieldName
	case element.Index != nil:
		return *element.Index
	case element.Value != nil:
		return slices.IndexFunc(items, func(item any) bool { return value.Equals(value.NewValueInterface(item), *element.Value) })
	}
	return slices.IndexFunc(items, func(item any) bool { return hasKey(Map(item), *element.Key) })
}

// hasKey allows for a manifest that leaves a part of the key to its default.
func hasKey(item map[string]any, key value.FieldList) bool {
	for _, part := range key {
		have, ok := item[part.Name]
		if !ok && part.Name == "protocol" {
			have, ok = "TCP", true
		}
		if (ok || len(key) == 1) && !value.Equals(value.NewValueInterface(have), part.Value) {
			return false
		}
	}
	return true
}

// Extract returns a copy of obj that has only these fields.
func Extract(obj map[string]any, paths []Path) map[string]any { return Map(extract(obj, paths)) }

func extract(obj any, paths []Path) any {
	below := map[any][]Path{}
	for _, path := range paths {
		if len(path) == 0 {
			return copyField(nil, obj, nil)
		}
		below[path[0]] = append(below[path[0]], path[1:])
	}
	entries, items := map[string]any{}, []any{}
	for _, step := range slices.SortedFunc(maps.Keys(below), compareSteps) {
		part, _ := child(obj, step)
		if key, ok := step.(string); ok {
			entries[key] = extract(part, below[step])
		} else {
			items = append(items, extract(part, below[step]))
		}
	}
	if len(items) > 0 {
		return items
	}
	return entries
}
