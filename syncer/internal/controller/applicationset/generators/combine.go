package generators

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"headway/syncer/api"
)

// combinedSpec is a matrix or a merge.
type combinedSpec struct {
	Generators []api.JSON `json:"generators"`
	MergeKeys  []string   `json:"mergeKeys"`
}

func (s combinedSpec) String() string {
	var parts []string
	for _, raw := range s.Generators {
		child, _ := parseGenerator(raw) // The run reports what is wrong with it.
		if detail := child.describe(); detail != "" {
			child.kind += " (" + detail + ")"
		}
		parts = append(parts, child.kind)
	}
	return strings.Join(parts, " and ")
}

func (r *run) combine(ctx context.Context, g generator, in scope) ([]params, error) {
	if in.depth++; in.depth > 2 {
		return nil, errors.New("matrix and merge can be nested only once")
	}
	var spec combinedSpec
	if err := decode(g.body, &spec); err != nil {
		return nil, err
	}
	children := make([]generator, len(spec.Generators))
	for i, raw := range spec.Generators {
		var err error
		if children[i], err = parseGenerator(raw); err != nil {
			return nil, fmt.Errorf("generator %d: %w", i+1, err)
		}
	}
	if g.kind == "matrix" {
		return r.matrix(ctx, children, in)
	}
	return r.merge(ctx, children, spec.MergeKeys, in)
}

func (r *run) matrix(ctx context.Context, children []generator, in scope) ([]params, error) {
	if len(children) != 2 {
		return nil, fmt.Errorf("it needs exactly two generators, and has %d", len(children))
	}
	firsts, partial := r.generate(ctx, children[0], in)
	var results []params
	for _, first := range firsts {
		seconds, err := r.generate(ctx, children[1], scope{outer: overlay(first, in.outer), depth: in.depth, overrides: in.overrides})
		if endsTheRun(err) {
			return nil, err
		}
		if err != nil {
			partial = cmp.Or(partial, fmt.Errorf("for the result %s: %w", first.label(), err))
		}
		for _, second := range seconds {
			if err := cmp.Or(r.checkPair(first, second), r.hold(weight(map[string]any(first))+weight(map[string]any(second)))); err != nil {
				return nil, err
			}
			results = append(results, overlay(second, first))
		}
		if len(results) > maxResults {
			break // The caller refuses them.
		}
	}
	return results, partial
}

func (r *run) checkPair(first, second params) error {
	if r.set.Spec.GoTemplate {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(first)) {
		if value, ok := second[key]; ok && value != first[key] {
			return fmt.Errorf("both generators set %s, to %q and to %q. Rename one, or give a git generator a pathParamPrefix", key, first[key], value)
		}
	}
	return nil
}

// merge gives nothing when a child fails: a result without its override would be wrong, not merely missing.
func (r *run) merge(ctx context.Context, children []generator, keys []string, in scope) ([]params, error) {
	if len(children) < 2 || len(keys) == 0 {
		return nil, errors.New("it needs two or more generators, and mergeKeys")
	}
	var merged []params
	var places map[string]int
	for i, child := range children {
		results, err := r.generate(ctx, child, scope{outer: in.outer, depth: in.depth, overrides: in.overrides || i > 0})
		if err != nil {
			return nil, err
		}
		found, err := placesByKey(results, keys)
		if err != nil {
			return nil, fmt.Errorf("generator %d: %w", i+1, err)
		}
		if i == 0 {
			merged, places = results, found
			continue
		}
		for key, from := range found {
			if to, ok := places[key]; ok {
				merged[to] = overlay(merged[to], results[from])
			}
		}
	}
	return merged, nil
}

func placesByKey(results []params, keys []string) (map[string]int, error) {
	places := make(map[string]int, len(results))
	for i, result := range results {
		values := map[string]any{}
		for _, key := range keys {
			values[key] = result.lookup(key)
		}
		key, err := json.Marshal(values)
		if err != nil {
			return nil, err
		}
		if _, repeated := places[string(key)]; repeated {
			return nil, fmt.Errorf("two results have the merge keys %s. Add a key that tells them apart", key)
		}
		places[string(key)] = i
	}
	return places, nil
}

// lookup also follows a dotted key into nested parameters.
func (p params) lookup(key string) any {
	if value, ok := p[key]; ok {
		return value
	}
	if text, ok := p.flat()[key]; ok {
		return text
	}
	return nil
}
