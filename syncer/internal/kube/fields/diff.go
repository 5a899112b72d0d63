package fields

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
)

// Diff returns the fields in which two values differ, in a fixed order. List items
// are paired by name, and have their index in before unless they are new.
func Diff(before, after any) []Path { return diff(before, after, nil, nil) }

func diff(before, after any, path Path, found []Path) []Path {
	switch before := before.(type) {
	case map[string]any:
		if after, ok := after.(map[string]any); ok {
			return diffMaps(before, after, path, found)
		}
	case []any:
		if after, ok := after.([]any); ok {
			return diffLists(before, after, path, found)
		}
	}
	// An operator may write a custom resource back with its quantities in another spelling.
	if reflect.DeepEqual(before, after) || (len(path) > 2 && path[len(path)-3] == "resources" && sameNumber(before, after, path)) {
		return found
	}
	return append(found, path)
}

func diffMaps(before, after map[string]any, path Path, found []Path) []Path {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		found = diff(before[key], after[key], path.With(key), found)
	}
	return found
}

func diffLists(before, after []any, path Path, found []Path) []Path {
	partners := pair(before, after)
	kept := slices.DeleteFunc(slices.Clone(partners), func(index int) bool { return index < 0 })
	if !slices.IsSorted(kept) {
		return append(found, path)
	}
	for i, j := range partners {
		if j < 0 {
			found = append(found, path.With(i))
		} else {
			found = diff(before[i], after[j], path.With(i), found)
		}
	}
	for j := range after {
		if _, paired := slices.BinarySearch(kept, j); !paired {
			found = append(found, path.With(j))
		}
	}
	return found
}

// pair gives, for each item of a, the index of the same item in b, or -1.
// Items go by a key that tells all of them apart if there is one, and else by position.
func pair(a, b []any) []int {
	partners := make([]int, len(a))
	for _, key := range []string{"name", "mountPath", "containerPort", "port"} {
		inA, inB := indexBy(a, key), indexBy(b, key)
		if inA == nil || inB == nil {
			continue
		}
		for id, i := range inA {
			partners[i] = -1
			if j, ok := inB[id]; ok {
				partners[i] = j
			}
		}
		return partners
	}
	for i := range partners {
		partners[i] = i
		if i >= len(b) {
			partners[i] = -1
		}
	}
	return partners
}

func indexBy(items []any, key string) map[string]int {
	index := map[string]int{}
	for i, item := range items {
		id, ok := child(item, key)
		if !ok {
			return nil
		}
		index[fmt.Sprint(id)] = i
	}
	if len(index) < len(items) {
		return nil
	}
	return index
}

// Overlay returns a copy of live with what desired sets. It stands in for the API server, so it
// keeps what may be a default or another spelling. A list item that only live has stays if spare says so.
func Overlay(live, desired map[string]any, spare func(item Path) bool) map[string]any {
	return overlayMap(runtime.DeepCopyJSON(live), desired, nil, spare)
}

func overlayMap(live, desired map[string]any, path Path, spare func(Path) bool) map[string]any {
	for key, value := range desired {
		if live[key] != nil || !Omitted(value) {
			live[key] = overlay(live[key], value, path.With(key), spare)
		}
	}
	return live
}

func overlay(live, desired any, path Path, spare func(Path) bool) any {
	switch desired := desired.(type) {
	case map[string]any:
		if live, ok := live.(map[string]any); ok {
			return overlayMap(live, desired, path, spare)
		}
	case []any:
		if live, ok := live.([]any); ok {
			return overlayList(live, desired, path, spare)
		}
	case nil:
		return live
	default:
		if sameNumber(live, desired, path) {
			return live
		}
	}
	return runtime.DeepCopyJSONValue(desired)
}

func overlayList(live, desired []any, path Path, spare func(Path) bool) []any {
	partners := pair(desired, live)
	merged := make([]any, 0, len(desired))
	for j, i := range partners {
		if i < 0 {
			merged = append(merged, runtime.DeepCopyJSONValue(desired[j]))
		} else {
			merged = append(merged, overlay(live[i], desired[j], path.With(i), spare))
		}
	}
	for i, item := range live {
		if !slices.Contains(partners, i) && spare(path.With(i)) {
			merged = slices.Insert(merged, min(i, len(merged)), item)
		}
	}
	return merged
}

// Omitted reports whether Kubernetes' own types may leave value out when they are encoded.
func Omitted(value any) bool { return Empty(value) || reflect.ValueOf(value).IsZero() }

func holdsQuantity(path Path) bool {
	last := len(path) - 1
	return path[last] == "sizeLimit" || path[last] == "averageValue" || slices.ContainsFunc(path[:last], func(step any) bool {
		return step == "requests" || step == "limits" || step == "hard" || step == "capacity" || step == "overhead"
	})
}

// sameNumber tells 1000m from 1 only outside the fields that hold quantities.
func sameNumber(a, b any, path Path) bool {
	_, aIsText := a.(string)
	_, bIsText := b.(string)
	if (aIsText || bIsText) && !holdsQuantity(path) {
		return false
	}
	x, isA := quantity(a)
	y, isB := quantity(b)
	return isA && isB && x.Cmp(y) == 0
}

// vast matches an exponent that would be multiplied out, which takes minutes and gigabytes for 1e999999999.
var vast = regexp.MustCompile(`[eE][-+]?\d{3}`)

// HasVastNumber reports whether value is or holds a text that is not safe to parse as a quantity.
func HasVastNumber(value any) bool {
	return len(Select([]any{value}, func(_ Path, inner any) bool {
		text, _ := inner.(string)
		return wholeVast.MatchString(text)
	})) > 0
}

var wholeVast = regexp.MustCompile(`^\s*[-+]?[\d.]*[eE][-+]?\d{3,}\s*$`)

func quantity(value any) (resource.Quantity, bool) {
	text := fmt.Sprint(value)
	if vast.MatchString(text) {
		return resource.Quantity{}, false
	}
	parsed, err := resource.ParseQuantity(text)
	return parsed, err == nil
}

// Copy gives target the value that source has at path. Where target lacks a list item on
// the way, it gets the item if path ends there, and otherwise stays as it is.
func Copy(target, source map[string]any, path Path) {
	if _, ok := Get(source, path); ok && len(path) > 0 {
		copyField(target, source, path)
	}
}

func copyField(target, source any, path Path) any {
	if len(path) == 0 {
		return runtime.DeepCopyJSONValue(source)
	}
	value, _ := child(source, path[0])
	if key, ok := path[0].(string); ok {
		entries, _ := target.(map[string]any)
		copied := copyField(entries[key], value, path[1:])
		if copied == nil {
			return target
		}
		if entries == nil {
			entries = map[string]any{}
		}
		entries[key] = copied
		return entries
	}
	index, _ := path[0].(int)
	from, _ := source.([]any)
	items, _ := target.([]any)
	switch partner := pair(from, items)[index]; {
	case partner >= 0:
		items[partner] = copyField(items[partner], value, path[1:])
		return items
	case len(path) == 1:
		return slices.Insert(items, min(index, len(items)), runtime.DeepCopyJSONValue(value))
	}
	return target
}

// Has reports whether target has the field that is at path in source.
func Has(target, source any, path Path) bool {
	_, ok := Find(target, source, path)
	return ok
}

// Find returns where target has the field that is at path in source. List items are paired as in Copy.
// If target lacks the field, the path is the part of the way that it has.
func Find(target, source any, path Path) (Path, bool) {
	found := make(Path, 0, len(path))
	for _, step := range path {
		mine := step
		if index, ok := step.(int); ok {
			from, _ := source.([]any)
			items, _ := target.([]any)
			mine = pair(from, items)[index]
		}
		source, _ = child(source, step)
		var ok bool
		if target, ok = child(target, mine); !ok {
			return found, false
		}
		found = append(found, mine)
	}
	return found, true
}

// Dropped returns the outermost fields of live that before has and after does not.
func Dropped(live, before, after any) []Path { return dropped(live, before, after, nil, nil) }

func dropped(live, before, after any, path Path, found []Path) []Path {
	switch before := before.(type) {
	case map[string]any:
		for key, old := range before {
			now, has := child(live, key)
			if kept, _ := child(after, key); has && kept != nil {
				found = dropped(now, old, kept, path.With(key), found)
			} else if has && !Empty(old) {
				found = append(found, path.With(key))
			}
		}
	case []any:
		liveItems, _ := live.([]any)
		afterItems, _ := after.([]any)
		inLive, inAfter := pair(before, liveItems), pair(before, afterItems)
		for i, old := range before {
			if at := inLive[i]; at >= 0 && inAfter[i] >= 0 {
				found = dropped(liveItems[at], old, afterItems[inAfter[i]], path.With(at), found)
			} else if at >= 0 {
				found = append(found, path.With(at))
			}
		}
	}
	return found
}
