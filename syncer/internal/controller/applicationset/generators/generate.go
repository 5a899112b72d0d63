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

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"sigs.k8s.io/yaml"
)

// scope is where a generator stands among others.
type scope struct {
	// outer is the result of a matrix's first generator, while its second one runs.
	outer params
	depth int
	// overrides marks a later child of a merge, whose results change those of the first.
	overrides bool
}

// generate may return results together with an error. Those are right, but there may be more.
func (r *run) generate(ctx context.Context, g generator, in scope) ([]params, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	results, partial := r.produce(ctx, g, in)
	if partial != nil {
		partial = fmt.Errorf("%s: %w", g.kind, partial)
	}
	if len(results) > maxResults {
		return nil, fmt.Errorf("%s: it gives more than %d results. Narrow it, or split the ApplicationSet", g.kind, maxResults)
	}
	results, err := r.selectFrom(ctx, results, g.selector, in)
	if err != nil {
		return nil, fmt.Errorf("selector: %w", err)
	}
	return results, partial
}

func (r *run) produce(ctx context.Context, g generator, in scope) ([]params, error) {
	switch g.kind {
	case "matrix", "merge":
		return r.combine(ctx, g, in)
	case "list":
		return leaf(ctx, r, g, in, r.list)
	case "clusters":
		return r.clusters(ctx, g, in)
	case "git":
		return leaf(ctx, r, g, in, r.git)
	case "pullRequest":
		return leaf(ctx, r, g, in, r.pullRequests)
	case "scmProvider":
		return leaf(ctx, r, g, in, r.scmProvider)
	case "clusterDecisionResource":
		return leaf(ctx, r, g, in, r.clusterDecisions)
	case "plugin":
		return leaf(ctx, r, g, in, r.plugin)
	}
	return nil, errors.New("there is no such generator. Use list, clusters, git, scmProvider, pullRequest, clusterDecisionResource, plugin, matrix or merge")
}

// leaf runs a generator that has no children, and adds its values to each result.
func leaf[Spec any](ctx context.Context, r *run, g generator, in scope, produce func(context.Context, Spec) ([]params, error)) ([]params, error) {
	var spec Spec
	if err := r.read(ctx, g.body, in, &spec); err != nil {
		return nil, err
	}
	results, partial := produce(ctx, spec)
	if len(g.values) == 0 || len(results) > maxResults {
		return results, partial
	}
	results, err := r.addValues(ctx, results, g.values, in)
	return results, cmp.Or(partial, err)
}

// read decodes a part of a generator, after filling in what an enclosing matrix gives it.
func (r *run) read(ctx context.Context, value any, in scope, into any) error {
	if in.outer == nil {
		return decode(value, into)
	}
	var filled any
	if err := r.fillOne(ctx, value, in.outer, &filled); err != nil {
		return err
	}
	return decode(filled, into)
}

// addValues returns the results whose values could be rendered.
func (r *run) addValues(ctx context.Context, results []params, values map[string]string, in scope) (valued []params, partial error) {
	visible, rendered := slices.Clone(results), make([]map[string]string, len(results))
	for i, result := range results {
		if rendered[i] = map[string]string{}; in.outer != nil {
			visible[i] = overlay(result, in.outer)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		err := r.fillEach(ctx, values[key], visible, func(i int, filled []byte, err error) {
			var text string
			if err == nil {
				err = json.Unmarshal(filled, &text)
			}
			// Inside a matrix a value is rendered twice, so it may hold an escaped reference to its own generator.
			if err == nil && in.outer != nil && strings.Contains(text, "{{") {
				err = r.fillOne(ctx, text, results[i], &text)
			}
			if err != nil {
				partial = cmp.Or(partial, fmt.Errorf("values.%s fails for the result %s: %w", key, results[i].label(), err))
				return
			}
			rendered[i][key] = text
		})
		if err != nil {
			return nil, fmt.Errorf("values.%s: %w", key, err)
		}
	}
	for i, result := range results {
		if len(rendered[i]) == len(values) {
			r.put(result, rendered[i], "values")
			valued = append(valued, result)
		}
	}
	return valued, partial
}

func (r *run) selectFrom(ctx context.Context, results []params, raw any, in scope) ([]params, error) {
	if raw == nil {
		return results, nil
	}
	var selector metav1.LabelSelector
	if err := r.read(ctx, raw, in, &selector); err != nil {
		return nil, err
	}
	matches, err := matcher(selector)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(results, func(p params) bool { return !matches(p.flat()) }), nil
}

// matcher is a label selector whose keys and values may be any text, as parameters hold paths and URLs.
func matcher(selector metav1.LabelSelector) (func(map[string]string) bool, error) {
	operators := map[metav1.LabelSelectorOperator]selection.Operator{
		metav1.LabelSelectorOpIn: selection.In, metav1.LabelSelectorOpNotIn: selection.NotIn,
		metav1.LabelSelectorOpExists: selection.Exists, metav1.LabelSelectorOpDoesNotExist: selection.DoesNotExist,
	}
	all := labels.SelectorFromValidatedSet(selector.MatchLabels)
	for _, expression := range selector.MatchExpressions {
		operator, ok := operators[expression.Operator]
		if !ok {
			return nil, fmt.Errorf("the operator %q is none of In, NotIn, Exists and DoesNotExist", expression.Operator)
		}
		if (operator == selection.In || operator == selection.NotIn) && len(expression.Values) == 0 {
			return nil, fmt.Errorf("%s %s needs values", expression.Key, expression.Operator)
		}
		// What is left for it to complain of is the syntax of labels, and it returns the requirement all the same.
		requirement, _ := labels.NewRequirement(expression.Key, operator, expression.Values)
		all = all.Add(*requirement)
	}
	return func(set map[string]string) bool { return all.Matches(labels.Set(set)) }, nil
}

type listSpec struct {
	Elements     []json.RawMessage `json:"elements"`
	ElementsYAML string            `json:"elementsYaml"`
}

func (r *run) list(_ context.Context, spec listSpec) ([]params, error) {
	var more []json.RawMessage
	if err := yaml.Unmarshal([]byte(spec.ElementsYAML), &more); err != nil {
		return nil, fmt.Errorf("elementsYaml is not a YAML list: %w", err)
	}
	var results []params
	for i, raw := range slices.Concat(spec.Elements, more) {
		var element map[string]any
		if unmarshal(raw, &element) != nil || element == nil {
			return nil, fmt.Errorf("element %d is not an object of keys and values", i+1)
		}
		results = append(results, r.shape(element))
	}
	return results, nil
}
