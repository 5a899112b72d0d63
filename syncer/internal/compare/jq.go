package compare

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/itchyny/gojq"

	"headway/syncer/internal/fields"
)

const (
	// jqDeadline bounds one expression on one object.
	jqDeadline = 2 * time.Second
	// maxPicked ends an expression that yields without end before it has filled the memory.
	maxPicked = 100_000
)

// evaluate returns the fields that a jq expression picks. One that trips over an absent field picks nothing there.
func evaluate(ctx context.Context, expression string, obj map[string]any) ([]fields.Path, error) {
	query, err := gojq.Parse("path(" + expression + "\n)")
	var code *gojq.Code
	if err == nil {
		code, err = gojq.Compile(query)
	}
	if err != nil {
		return nil, fmt.Errorf("is not valid: %w", err)
	}
	var input any // gojq takes no int64.
	if err := json.Unmarshal(encode(obj), &input); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, jqDeadline)
	defer cancel()
	var paths []fields.Path
	for results, count := code.RunWithContext(ctx, input), 0; ; count++ {
		result, more := results.Next()
		switch {
		case ctx.Err() != nil, count == maxPicked:
			return nil, fmt.Errorf("did not end within %s. Mend it", jqDeadline)
		case !more:
			return paths, nil
		}
		if steps, _ := result.([]any); len(steps) > 0 {
			paths = append(paths, existing(obj, nil, steps)...)
		}
	}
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
