package applicationset

import (
	"maps"
	"reflect"
	"slices"

	"headway/syncer/internal/kube/fields"
)

// ignorable is a JSON value, with the paths of what is ignored in it.
type ignorable struct {
	value   any
	ignored []fields.Path
}

func (m ignorable) whollyIgnored() bool {
	return slices.ContainsFunc(m.ignored, func(path fields.Path) bool { return len(path) == 0 })
}

// at takes a key or an index.
func (m ignorable) at(step any) ignorable {
	var inner ignorable
	inner.value, _ = fields.Get(m.value, fields.Path{step})
	for _, path := range m.ignored {
		if len(path) > 0 && path[0] == step {
			inner.ignored = append(inner.ignored, path[1:])
		}
	}
	return inner
}

// rest is the value without what is ignored.
func (m ignorable) rest() any {
	if len(m.ignored) == 0 {
		return m.value
	}
	if m.whollyIgnored() {
		return nil
	}
	if object, ok := m.value.(map[string]any); ok {
		rest := map[string]any{}
		for key := range object {
			if inner := m.at(key); !inner.whollyIgnored() {
				rest[key] = inner.rest()
			}
		}
		return rest
	}
	var rest []any
	for _, item := range m.governedItems() {
		rest = append(rest, item.rest())
	}
	if rest == nil {
		return nil // An empty list is left out of an Application.
	}
	return rest
}

func (m ignorable) items() []ignorable {
	list, _ := m.value.([]any)
	items := make([]ignorable, len(list))
	for i := range list {
		items[i] = m.at(i)
	}
	return items
}

func (m ignorable) governedItems() []ignorable {
	return slices.DeleteFunc(m.items(), ignorable.whollyIgnored)
}

// mergeIgnoring is wanted, except that it is live wherever something is ignored.
func mergeIgnoring(live, wanted ignorable) any {
	switch {
	case len(live.ignored) == 0 && len(wanted.ignored) == 0:
		return wanted.value
	case reflect.DeepEqual(live.rest(), wanted.rest()):
		return live.value
	case live.whollyIgnored() || wanted.whollyIgnored():
		return wanted.value // An expression picks it on one side only, so it is no longer the same thing.
	}
	_, liveIsList := live.value.([]any)
	if _, isList := wanted.value.([]any); isList || (liveIsList && wanted.value == nil) {
		return mergeListsIgnoring(live, wanted)
	}
	liveFields, _ := live.value.(map[string]any)
	wantedFields, isObject := wanted.value.(map[string]any)
	if !isObject && (wanted.value != nil || liveFields == nil) {
		return wanted.value
	}
	blended := map[string]any{}
	for _, key := range slices.Concat(slices.Collect(maps.Keys(liveFields)), slices.Collect(maps.Keys(wantedFields))) {
		if _, done := blended[key]; done {
			continue
		}
		value := mergeIgnoring(live.at(key), wanted.at(key))
		if asked, ok := wantedFields[key]; value != nil || (ok && asked == nil) {
			blended[key] = value
		}
	}
	if !isObject && len(blended) == 0 {
		return nil
	}
	return blended
}

// mergeListsIgnoring takes the entries that are not ignored from wanted, and puts the ignored ones of live back in their places.
func mergeListsIgnoring(live, wanted ignorable) any {
	want := wanted.governedItems()
	var blended []any
	for i, counterpart := range counterparts(live.governedItems(), want) {
		if counterpart == nil {
			blended = append(blended, want[i].value)
		} else {
			blended = append(blended, mergeIgnoring(*counterpart, want[i]))
		}
	}
	for i, item := range live.items() {
		if item.whollyIgnored() {
			blended = slices.Insert(blended, min(i, len(blended)), item.value)
		}
	}
	if blended == nil {
		return nil
	}
	return blended
}

// counterparts finds the live entry of each wanted one, which gives it its ignored fields.
func counterparts(live, wanted []ignorable) []*ignorable {
	found := make([]*ignorable, len(wanted))
	pair := func(same func(a, b ignorable) bool) {
		for i, item := range wanted {
			if at := slices.IndexFunc(live, func(other ignorable) bool { return same(other, item) }); at >= 0 && found[i] == nil {
				found[i] = new(live[at])
				live = slices.Delete(live, at, at+1)
			}
		}
	}
	agree := func(keys ...string) func(a, b ignorable) bool {
		return func(a, b ignorable) bool {
			return !slices.ContainsFunc(keys, func(key string) bool { return !reflect.DeepEqual(a.at(key).value, b.at(key).value) })
		}
	}
	sameLength := len(live) == len(wanted)
	pair(func(a, b ignorable) bool { return reflect.DeepEqual(a.rest(), b.rest()) })
	pair(agree("name", "repoURL", "chart", "path", "ref"))
	pair(func(a, b ignorable) bool { return a.at("name").value != nil && agree("name")(a, b) })
	pair(func(a, b ignorable) bool { return a.at("repoURL").value != nil && agree("repoURL", "chart")(a, b) })
	if sameLength { // What is left was edited in place.
		pair(agree("name"))
	}
	return found
}
