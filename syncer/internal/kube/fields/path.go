// Package fields addresses, compares and merges the fields of decoded objects,
// and reads who owns them from managedFields. It does no I/O and needs no schema.
package fields

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Path leads to a field. Each step is a map key (string) or a list index (int).
type Path []any

var (
	escape   = strings.NewReplacer("~", "~0", "/", "~1")
	unescape = strings.NewReplacer("~1", "/", "~0", "~")
)

// Pointer is the path as a JSON pointer.
func (p Path) Pointer() string {
	var text strings.Builder
	for _, step := range p {
		text.WriteString("/" + escape.Replace(fmt.Sprint(step)))
	}
	return text.String()
}

// String is the form that the API server uses: spec.ports[0].name.
func (p Path) String() string {
	var text strings.Builder
	for _, step := range p {
		if index, ok := step.(int); ok {
			text.WriteString("[" + strconv.Itoa(index) + "]")
		} else {
			text.WriteString("." + fmt.Sprint(step))
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}

// With returns a new path, one step longer.
func (p Path) With(step any) Path { return append(slices.Clip(p), step) }

// Within reports whether p is outer or lies below it.
func (p Path) Within(outer Path) bool {
	return len(p) >= len(outer) && slices.Equal(p[:len(outer)], outer)
}

// Touches reports whether p lies at, below or above any of the others.
func (p Path) Touches(others []Path) bool {
	return slices.ContainsFunc(others, func(other Path) bool { return p.Within(other) || other.Within(p) })
}

// Resolve follows a JSON pointer, and reports whether obj has that field.
func Resolve(obj any, pointer string) (Path, bool) {
	rest, ok := strings.CutPrefix(pointer, "/")
	if !ok {
		return nil, false
	}
	var path Path
	for token := range strings.SplitSeq(rest, "/") {
		var step any = unescape.Replace(token)
		if _, isList := obj.([]any); isList {
			if index, err := strconv.Atoi(token); err == nil {
				step = index
			}
		}
		if obj, ok = child(obj, step); !ok {
			return nil, false
		}
		path = append(path, step)
	}
	return path, true
}

// Get returns the value at path, not a copy.
func Get(obj any, path Path) (any, bool) {
	for _, step := range path {
		var ok bool
		if obj, ok = child(obj, step); !ok {
			return nil, false
		}
	}
	return obj, true
}

// Map returns the map under these keys, not a copy, or nil.
func Map(obj any, keys ...any) map[string]any {
	value, _ := Get(obj, keys)
	found, _ := value.(map[string]any)
	return found
}

func child(parent, step any) (any, bool) {
	switch step := step.(type) {
	case string:
		entries, _ := parent.(map[string]any)
		value, ok := entries[step]
		return value, ok
	case int:
		if items, _ := parent.([]any); step >= 0 && step < len(items) {
			return items[step], true
		}
	}
	return nil, false
}

// Remove takes the fields out of obj. All paths refer to obj as it was before the call.
func Remove(obj map[string]any, paths []Path) {
	// From the back, so that no removal moves a list item that is yet to go.
	paths = slices.SortedFunc(slices.Values(paths), func(a, b Path) int { return slices.CompareFunc(b, a, compareSteps) })
	for _, path := range slices.CompactFunc(paths, slices.Equal) {
		if len(path) > 0 {
			remove(obj, path)
		}
	}
}

func compareSteps(a, b any) int {
	i, _ := a.(int)
	j, _ := b.(int)
	s, _ := a.(string)
	t, _ := b.(string)
	return cmp.Or(cmp.Compare(s, t), cmp.Compare(i, j))
}

func remove(parent any, path Path) any {
	value, ok := child(parent, path[0])
	if !ok {
		return parent
	}
	key, _ := path[0].(string)
	index, _ := path[0].(int)
	switch parent := parent.(type) {
	case map[string]any:
		if len(path) == 1 {
			delete(parent, key)
		} else {
			parent[key] = remove(value, path[1:])
		}
	case []any:
		if len(path) == 1 {
			return slices.Delete(parent, index, index+1)
		}
		parent[index] = remove(value, path[1:])
	}
	return parent
}

// Walk calls visit for every field of obj, parents first. The path may be kept.
func Walk(obj any, visit func(path Path, value any)) { walk(obj, nil, visit) }

func walk(obj any, path Path, visit func(Path, any)) {
	if len(path) > 0 {
		visit(path, obj)
	}
	switch obj := obj.(type) {
	case map[string]any:
		for key, value := range obj {
			walk(value, path.With(key), visit)
		}
	case []any:
		for index, value := range obj {
			walk(value, path.With(index), visit)
		}
	}
}

// Select returns the paths of the fields that match.
func Select(obj any, match func(path Path, value any) bool) []Path {
	var found []Path
	Walk(obj, func(path Path, value any) {
		if match(path, value) {
			found = append(found, path)
		}
	})
	return found
}

// Empty reports whether value is null, or a map or list with nothing in it.
func Empty(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return len(value) == 0
	case []any:
		return len(value) == 0
	}
	return value == nil
}

// DropNulls takes each field whose value is null out of obj.
func DropNulls(obj any) {
	switch obj := obj.(type) {
	case map[string]any:
		for key, value := range obj {
			if DropNulls(value); value == nil {
				delete(obj, key)
			}
		}
	case []any:
		for _, item := range obj {
			DropNulls(item)
		}
	}
}
