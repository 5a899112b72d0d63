package generators

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"headway/syncer/api"
)

// params is one result of a generator: nested for Go templates, and with dotted keys otherwise.
// Maps of strings keep their type, so that index gives "" for a key that they lack.
type params map[string]any

// put sets a value at a path, in the shape of the set's template mode.
func (r *run) put(p params, value any, path ...string) {
	if !r.set.Spec.GoTemplate {
		flatten(strings.Join(path, "."), value, func(key, text string) { p[key] = text })
		return
	}
	for _, key := range slices.Backward(path[1:]) {
		value = map[string]any{key: value}
	}
	p[path[0]] = value
}

// shape makes a result of an object that a generator has read.
func (r *run) shape(object map[string]any) params {
	p := params{}
	for key, value := range object {
		r.put(p, value, key)
	}
	return p
}

func flatten(key string, value any, yield func(key, text string)) {
	switch value := value.(type) {
	case map[string]any:
		for name, item := range value {
			flatten(key+"."+name, item, yield)
		}
	case map[string]string:
		for name, item := range value {
			yield(key+"."+name, item)
		}
	case []any:
		for i, item := range value {
			flatten(key+"."+strconv.Itoa(i), item, yield)
		}
	case []string:
		for i, item := range value {
			yield(key+"."+strconv.Itoa(i), item)
		}
	case json.Number:
		yield(key, fmt.Sprint(printable(value)))
	default:
		yield(key, fmt.Sprint(value))
	}
}

func (p params) flat() map[string]string {
	flat := map[string]string{}
	for key, value := range p {
		flatten(key, value, func(key, text string) { flat[key] = text })
	}
	return flat
}

// list is the form for people, which is kept in memory for every app.
func (p params) list() []api.Info {
	const maxListed, maxValue = 100, 200
	flat := p.flat()
	keys := slices.Sorted(maps.Keys(flat))
	list := make([]api.Info, 0, min(len(keys), maxListed+1))
	for _, key := range keys[:min(len(keys), maxListed)] {
		list = append(list, api.Info{Name: key, Value: cut(flat[key], maxValue)})
	}
	if more := len(keys) - maxListed; more > 0 {
		list = append(list, api.Info{Name: "…", Value: fmt.Sprintf("%d more", more)})
	}
	return list
}

// label tells a result from the others in a message.
func (p params) label() string {
	flat := p.flat()
	var parts []string
	for _, key := range []string{"name", "number", "path", "path.path", "path.filename"} {
		if value, ok := flat[key]; ok {
			parts = append(parts, key+"="+value)
		}
	}
	if len(parts) == 0 {
		for _, info := range p.list() {
			parts = append(parts, info.Name+"="+info.Value)
		}
	}
	return "{" + cut(strings.Join(parts, ", "), 200) + "}"
}

func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}

// overlay returns a copy of base with top laid over it, map by map.
func overlay(base, top map[string]any) map[string]any {
	merged := make(map[string]any, len(base)+len(top))
	for key, value := range base {
		merged[key] = clone(value)
	}
	for key, value := range top {
		merged[key] = overlayValue(merged[key], value)
	}
	return merged
}

func overlayValue(base, top any) any {
	baseTexts, plainBase := base.(map[string]string)
	if topTexts, plainTop := top.(map[string]string); plainBase && plainTop {
		merged := map[string]string{}
		maps.Copy(merged, baseTexts)
		maps.Copy(merged, topTexts)
		return merged
	}
	if baseMap, topMap := asMap(base), asMap(top); baseMap != nil && topMap != nil {
		return overlay(baseMap, topMap)
	}
	return clone(top)
}

func asMap(value any) map[string]any {
	texts, ok := value.(map[string]string)
	if !ok {
		object, _ := value.(map[string]any)
		return object
	}
	object := make(map[string]any, len(texts))
	for key, text := range texts {
		object[key] = text
	}
	return object
}

// clone keeps one app's template from changing another's parameters, as Sprig's set and merge would.
func clone(value any) any {
	switch value := value.(type) {
	case map[string]any:
		return overlay(value, nil)
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = clone(item)
		}
		return items
	}
	return value
}
