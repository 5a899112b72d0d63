package generators

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"headway/syncer/internal/script/isolate"
)

// goTemplates runs Go templates, as Sprig has many ways to use up memory.
var goTemplates = isolate.Define("set-templates", isolate.Limits{MemoryBytes: 256 << 20, CPU: 20 * time.Second, OutputBytes: 64 << 20}, renderBatch)

func init() { goTemplates.ServeIfChild() }

// batch is one value, to be rendered with each of several results.
type batch struct {
	Options []string
	Value   json.RawMessage
	Results []json.RawMessage
}

// rendering is a rendered value, or why there is none.
type rendering struct {
	Value json.RawMessage `json:",omitempty"`
	Error string          `json:",omitempty"`
}

// A batch ends at either size. A round trip for each result would be slow for a large set.
const batchResults, batchBytes = 100, 4 << 20

// renderInChild renders value for the first few results, and at least for one.
func (r *run) renderInChild(ctx context.Context, value json.RawMessage, results []params) ([]rendering, error) {
	call, size, digest := batch{Options: r.set.Spec.GoTemplateOptions, Value: value}, 0, sha256.New()
	for _, result := range results[:min(len(results), batchResults)] {
		data, err := json.Marshal(tagged(map[string]any(result)))
		if err != nil {
			return nil, err
		}
		call.Results = append(call.Results, data)
		digest.Write(data)
		if size += len(data); size > batchBytes {
			break
		}
	}
	// A call that was stopped is not repeated for a while, unless its template or its parameters have been changed.
	key := isolate.Key{Code: fmt.Sprintf("%x", sha256.Sum256(value)), Subject: string(digest.Sum(nil))}
	rendered, err := goTemplates.Call(ctx, key, call)
	if err != nil {
		return nil, fmt.Errorf("the template %w", err)
	}
	return rendered, nil
}

func renderBatch(call batch) ([]rendering, error) {
	var value any
	if err := unmarshal(call.Value, &value); err != nil {
		return nil, err
	}
	renderer := newRenderer(true, call.Options)
	all := make([]rendering, len(call.Results))
	for i, data := range call.Results {
		var result map[string]any
		if err := unmarshal(data, &result); err != nil {
			return nil, err
		}
		untagged(result)
		all[i] = renderer.render(value, result)
	}
	return all, nil
}

// JSON does not tell maps and lists of strings from others, and templates do.
const tagTexts, tagList = "\x00map", "\x00list"

func tagged(value any) any {
	switch value := value.(type) {
	case map[string]string:
		return map[string]any{tagTexts: value}
	case []string:
		return map[string]any{tagList: value}
	case map[string]any:
		fields := make(map[string]any, len(value))
		for key, item := range value {
			fields[key] = tagged(item)
		}
		return fields
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = tagged(item)
		}
		return items
	}
	return value
}

// untagged undoes tagged in place, and makes numbers printable.
func untagged(value any) any {
	switch value := value.(type) {
	case json.Number:
		return printable(value)
	case []any:
		for i, item := range value {
			value[i] = untagged(item)
		}
	case map[string]any:
		if inner, ok := value[tagTexts]; ok {
			texts := map[string]string{}
			for key, item := range asMap(inner) {
				texts[key] = fmt.Sprint(item)
			}
			return texts
		}
		if inner, ok := value[tagList]; ok {
			var list []string
			items, _ := inner.([]any)
			for _, item := range items {
				list = append(list, fmt.Sprint(item))
			}
			return list
		}
		for key, item := range value {
			value[key] = untagged(item)
		}
	}
	return value
}
