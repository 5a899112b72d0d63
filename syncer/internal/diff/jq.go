package diff

import (
	"context"
	"fmt"
	"time"

	"github.com/itchyny/gojq"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/internal/kube/fields"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/internal/script/isolate"
)

// maxPicked ends an expression that yields without end.
const maxPicked = 100_000

// jq runs one expression on one object.
var jq = isolate.Define("jq", isolate.Limits{MemoryBytes: 128 << 20, CPU: 2 * time.Second, OutputBytes: 8 << 20}, pick)

func init() { jq.ServeIfChild() }

type jqCall struct {
	Expression string
	Object     map[string]any
}

// evaluate returns the fields that a jq expression picks. One that trips over an absent field picks nothing there.
func evaluate(ctx context.Context, expression string, obj map[string]any) ([]fields.Path, error) {
	key := isolate.Key{Code: expression, Subject: manifest.RefOf(&unstructured.Unstructured{Object: obj}).String()}
	paths, err := jq.Call(ctx, key, jqCall{expression, obj})
	for _, path := range paths {
		for i, step := range path {
			if index, ok := step.(float64); ok { // JSON has no integers.
				path[i] = int(index)
			}
		}
	}
	return paths, err
}

// pick is evaluate, inside the child process.
func pick(call jqCall) ([]fields.Path, error) {
	query, err := gojq.Parse("path(" + call.Expression + "\n)")
	var code *gojq.Code
	if err == nil {
		code, err = gojq.Compile(query)
	}
	if err != nil {
		return nil, fmt.Errorf("is not valid: %w", err)
	}
	var paths []fields.Path
	results := code.Run(call.Object)
	for count := 0; max(count, len(paths)) < maxPicked; count++ {
		result, more := results.Next()
		if !more {
			return paths, nil
		}
		if steps, _ := result.([]any); len(steps) > 0 {
			paths = append(paths, existing(call.Object, nil, steps)...)
		}
	}
	return nil, fmt.Errorf("did not end within %d results", maxPicked)
}

// existing follows the steps of a path of jq's from value, which is at path, and returns the fields that they lead to.
func existing(value any, path fields.Path, steps []any) []fields.Path {
	if len(steps) == 0 {
		return []fields.Path{path}
	}
	if items, ok := value.([]any); ok {
		return existingItems(items, 0, path, steps)
	}
	key, isKey := steps[0].(string)
	if inner, ok := fields.Map(value)[key]; isKey && ok {
		return existing(inner, path.With(key), steps[1:])
	}
	return nil
}

// existingItems is existing for a slice of a list, which begins at first. jq counts from the slice's start, or back from its end.
func existingItems(items []any, first int, path fields.Path, steps []any) []fields.Path {
	if len(steps) == 0 {
		var paths []fields.Path
		for i := range items {
			paths = append(paths, path.With(first+i))
		}
		return paths
	}
	index := func(step any, otherwise int) int {
		i, ok := step.(int)
		if !ok {
			return otherwise
		}
		if i < 0 {
			return len(items) + i
		}
		return i
	}
	if slice, ok := steps[0].(map[string]any); ok {
		from := min(max(index(slice["start"], 0), 0), len(items))
		to := min(max(index(slice["end"], len(items)), from), len(items))
		return existingItems(items[from:to], first+from, path, steps[1:])
	}
	if i := index(steps[0], -1); i >= 0 && i < len(items) {
		return existing(items[i], path.With(first+i), steps[1:])
	}
	return nil
}
