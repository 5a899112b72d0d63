package converge

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/itchyny/gojq"

	"headway/syncer/api"
	"headway/syncer/internal/fields"
)

// ignore gives the ignored fields of wanted their live values.
func (u *updater) ignore(live, wanted api.SetTemplate) (api.SetTemplate, error) {
	rules := slices.DeleteFunc(slices.Clone(u.set.Spec.IgnoreApplicationDifferences), func(rule api.IgnoreAppDifference) bool {
		return rule.Name != "" && rule.Name != live.Metadata.Name
	})
	if len(rules) == 0 {
		return wanted, nil
	}
	from, err := u.strip(live, rules)
	if err != nil {
		return wanted, err
	}
	to, err := u.strip(wanted, rules)
	if err != nil {
		return wanted, err
	}
	data, err := json.Marshal(blend(from, to))
	if err != nil {
		return wanted, err
	}
	var blended api.SetTemplate
	err = json.Unmarshal(data, &blended)
	return blended, err
}

// stripped is a JSON value as it is, and without its ignored fields.
type stripped struct{ whole, rest any }

func (u *updater) strip(app api.SetTemplate, rules []api.IgnoreAppDifference) (stripped, error) {
	s := stripped{whole: plain(app), rest: plain(app)}
	for _, rule := range rules {
		for _, pointer := range rule.JSONPointers {
			if !strings.HasPrefix(pointer, "/") {
				return s, fmt.Errorf("the JSON pointer %q must begin with /", pointer)
			}
			if path, ok := fields.Resolve(s.rest, pointer); ok {
				fields.Remove(fields.Map(s.rest), []fields.Path{path})
			}
		}
		for _, expression := range rule.JQPathExpressions {
			var err error
			if s.rest, err = u.withoutQuery(s.rest, expression); err != nil {
				return s, fmt.Errorf("%s: %w", expression, err)
			}
		}
	}
	return s, nil
}

// jqLimit bounds one expression on one app.
const jqLimit = 2 * time.Second

// query is a compiled expression, or why it is of no use.
type query struct {
	code *gojq.Code
	err  error
}

func compile(expression string) *query {
	// try passes over an app that lacks the list which the expression walks. The line break ends a comment.
	parsed, err := gojq.Parse("del(try (" + expression + "\n))")
	if err != nil {
		return &query{err: err}
	}
	code, err := gojq.Compile(parsed)
	return &query{code, err}
}

func (u *updater) withoutQuery(value any, expression string) (any, error) {
	q := u.queries[expression]
	if q == nil {
		q = compile(expression)
		u.queries[expression] = q
	}
	if q.err != nil {
		return nil, q.err
	}
	ctx, cancel := context.WithTimeout(context.Background(), jqLimit)
	defer cancel()
	result, _ := q.code.RunWithContext(ctx, value).Next()
	if ctx.Err() != nil {
		// Else a pass would spend the limit once for each app of the set.
		q.err = fmt.Errorf("it did not end within %s", jqLimit)
		return nil, q.err
	}
	if err, failed := result.(error); failed {
		return nil, err
	}
	return result, nil
}

// blend is wanted, except that it is live wherever the two differ only in what is ignored.
func blend(live, wanted stripped) any {
	if reflect.DeepEqual(live.whole, live.rest) && reflect.DeepEqual(wanted.whole, wanted.rest) {
		return wanted.whole
	}
	if reflect.DeepEqual(live.rest, wanted.rest) || (size(live.rest) == 0 && size(wanted.rest) == 0) {
		return live.whole
	}
	if n := size(wanted.whole); isList(wanted.whole) && isList(live.whole) && size(wanted.rest) == n && size(live.whole) == n && size(live.rest) == n {
		items := make([]any, n)
		for i := range items {
			items[i] = blend(live.item(i), wanted.item(i))
		}
		return items
	}
	liveFields, _ := live.whole.(map[string]any)
	wantedFields, isObject := wanted.whole.(map[string]any)
	if !isObject && (wanted.whole != nil || liveFields == nil) {
		return wanted.whole
	}
	blended := map[string]any{}
	for _, key := range slices.Concat(slices.Collect(maps.Keys(liveFields)), slices.Collect(maps.Keys(wantedFields))) {
		value := blend(live.field(key), wanted.field(key))
		if asked, ok := wantedFields[key]; value != nil || (ok && asked == nil) {
			blended[key] = value
		}
	}
	if !isObject && len(blended) == 0 {
		return nil
	}
	return blended
}

func (s stripped) field(key string) stripped {
	whole, _ := s.whole.(map[string]any)
	rest, _ := s.rest.(map[string]any)
	return stripped{whole[key], rest[key]}
}

func (s stripped) item(i int) stripped {
	whole, _ := s.whole.([]any)
	rest, _ := s.rest.([]any)
	return stripped{whole[i], rest[i]}
}

func isList(value any) bool {
	_, ok := value.([]any)
	return ok
}

// size is the length of a list, 0 for nothing, and -1 for any other value.
func size(value any) int {
	if list, ok := value.([]any); ok || value == nil {
		return len(list)
	}
	return -1
}

// plain turns a typed value into maps and lists.
func plain(typed any) any {
	data, err := json.Marshal(typed)
	var value any
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	if err != nil {
		panic(fmt.Sprintf("a part of an Application is not plain data: %v", err))
	}
	return value
}
