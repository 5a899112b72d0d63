package generators

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
)

// generator is one entry of a list of generators. Its body stays untyped until
// it runs, because inside a matrix any string of it may hold parameters.
type generator struct {
	kind     string
	body     map[string]any
	selector any
	// values and template are taken out of the body, as they are rendered later and with other parameters.
	values   map[string]string
	template map[string]any
}

func parseGenerator(raw api.JSON) (generator, error) {
	var fields map[string]any
	if err := unmarshal(raw.Raw, &fields); err != nil {
		return generator{}, errors.New("it is not an object")
	}
	g := generator{selector: fields["selector"]}
	delete(fields, "selector")
	kinds := slices.Sorted(maps.Keys(fields))
	if len(kinds) != 1 {
		return g, fmt.Errorf("it must name exactly one kind of generator, and names %d: %v", len(kinds), kinds)
	}
	g.kind = kinds[0]
	body, ok := fields[g.kind].(map[string]any)
	if !ok {
		return g, fmt.Errorf("%s must be an object; write {} for an empty one", g.kind)
	}
	g.body = body
	g.template, _ = body["template"].(map[string]any)
	if err := decode(body["values"], &g.values); err != nil {
		return g, fmt.Errorf("%s: values must be strings: %w", g.kind, err)
	}
	delete(body, "template")
	delete(body, "values")
	return g, nil
}

// decode refuses unknown fields: a misspelt selector would otherwise match everything.
func decode(value, into any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	decoder.UseNumber()
	return plainText(decoder.Decode(into))
}

// plainText words an error of encoding/json for someone who wrote YAML.
func plainText(err error) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("field %q cannot be a %s", wrong.Field, wrong.Value)
	}
	if err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

// describe says in a few words what the generator reads.
func (g generator) describe() string {
	switch g.kind {
	case "clusters":
		var spec clustersSpec
		if decode(g.body, &spec) != nil || spec.Selector.Size() == 0 {
			return "all"
		}
		return metav1.FormatLabelSelector(&spec.Selector)
	case "git":
		return describeAs[gitSpec](g)
	case "pullRequest":
		return describeAs[pullsSpec](g)
	case "scmProvider":
		return describeAs[scmSpec](g)
	case "clusterDecisionResource":
		return describeAs[decisionsSpec](g)
	case "plugin":
		return describeAs[pluginSpec](g)
	case "matrix", "merge":
		return describeAs[combinedSpec](g)
	}
	return ""
}

func describeAs[T fmt.Stringer](g generator) string {
	var spec T
	if decode(g.body, &spec) != nil {
		return "" // The run reports it.
	}
	return spec.String()
}
