package applicationset

import (
	"maps"
	"reflect"
	"slices"

	"headway/syncer/internal/kube/fields"
)

// marked is a JSON value, with the paths of what is ignored in it.
type marked struct {
	value   any
	ignored []fields.Path
}

func (m marked) whollyIgnored() bool {
	return slices.ContainsFunc(m.ignored, func(path fields.Path) bool { return len(path) == 0 })
}

// at takes a key or an index.
func (m marked) at(step any) marked {
	var inner marked
	inner.value, _ = fields.Get(m.value, fields.Path{step})
	for _, path := range m.ignored {
		if len(path) > 0 && path[0] == step {
			inner.ignored = append(inner.ignored, path[1:])
		}
	}
	return inner
}

// rest is the value without what is ignored.
func (m marked) rest() any {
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

func (m marked) items() []marked {
	list, _ := m.value.([]any)
	items := make([]marked, len(list))
	for i := range list {
		items[i] = m.at(i)
	}
	return items
}

func (m marked) governedItems() []marked { return slices.DeleteFunc(m.items(), marked.whollyIgnored) }

// blend is wanted, except that it is live wherever something is ignored.
func blend(live, wanted marked) any {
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
		return blendLists(live, wanted)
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
		value := blend(live.at(key), wanted.at(key))
		if asked, ok := wantedFields[key]; value != nil || (ok && asked == nil) {
			blended[key] = value
		}
	}
	if !isObject && len(blended) == 0 {
		return nil
	}
	return blended
}

// blendLists takes the entries that are not ignored from wanted, and puts the ignored ones of live back in their places.
func blendLists(live, wanted marked) any {
	want := wanted.governedItems()
	var blended []any
	for i, counterpart := range counterparts(live.governedItems(), want) {
		if counterpart == nil {
			blended = append(blended, want[i].value)
		} else {
			blended = append(blended, blend(*counterpart, want[i]))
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
func counterparts(live, wanted []marked) []*marked {
	found := make([]*marked, len(wanted))
	pair := func(same func(a, b marked) bool) {
		for i, item := range wanted {
			if at := slices.IndexFunc(live, func(other marked) bool { return same(other, item) }); at >= 0 && found[i] == nil {
				found[i] = new(live[at])
				live = slices.Delete(live, at, at+1)
			}
		}
	}
	agree := func(keys ...string) func(a, b marked) bool {
		return func(a, b marked) bool {
			return !slices.ContainsFunc(keys, func(key string) bool { return !reflect.DeepEqual(a.at(key).value, b.at(key).value) })
		}
	}
	sameLength := len(live) == len(wanted)
	pair(func(a, b marked) bool { return reflect.DeepEqual(a.rest(), b.rest()) })
	pair(agree("name", "repoURL", "chart", "path", "ref"))
	pair(func(a, b marked) bool { return a.at("name").value != nil && agree("name")(a, b) })
	pair(func(a, b marked) bool { return a.at("repoURL").value != nil && agree("repoURL", "chart")(a, b) })
	if sameLength { // What is left was edited in place.
		pair(agree("name"))
	}
	return found
}
