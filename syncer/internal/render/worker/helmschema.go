package worker

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
	chart "helm.sh/helm/v4/pkg/chart/v2"

	"headway/syncer/internal/kube/document"
)

const (
	schemaURL      = "file:///values.schema.json"
	mostViolations = 5
)

// checkSchemas checks values against the schema of a chart and those of its subcharts.
func (b helmTool) checkSchemas(r release, ch *chart.Chart, values map[string]any) error {
	if ch.Schema != nil {
		if err := b.checkSchema(ch.Schema, values); err != nil {
			return document.In(r.label(path.Join(ch.ChartFullPath(), "values.schema.json")), err)
		}
	}
	for _, sub := range ch.Dependencies() {
		if own, ok := values[sub.Name()].(map[string]any); ok {
			if err := b.checkSchemas(r, sub, own); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b helmTool) checkSchema(text []byte, values map[string]any) error {
	if _, err := document.ParseJSON(text); err != nil {
		return err
	}
	parsed, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return err
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(schemaLoader{b.build})
	if err := compiler.AddResource(schemaURL, parsed); err != nil {
		return err
	}
	schema, err := compiler.Compile(schemaURL)
	if err != nil {
		return err
	}
	err = schema.Validate(values)
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		found := slices.Compact(slices.Sorted(slices.Values(violations(invalid))))
		return fmt.Errorf("the values do not fit the schema: %s", strings.Join(found[:min(len(found), mostViolations)], "; "))
	}
	return err
}

// violations says where and how, and never quotes a value.
func violations(err *jsonschema.ValidationError) []string {
	var found []string
	for _, cause := range err.Causes {
		found = append(found, violations(cause)...)
	}
	if len(found) > 0 {
		return found
	}
	how := "breaks the rule " + strings.Join(err.ErrorKind.KeywordPath(), " ")
	switch rule := err.ErrorKind.(type) {
	case *kind.Pattern:
		how = "does not match the pattern " + rule.Want
	case *kind.Required, *kind.Type, *kind.AdditionalProperties, *kind.Enum, *kind.Const, *kind.Minimum, *kind.Maximum, *kind.MinLength, *kind.MaxLength:
		how = rule.LocalizedString(message.NewPrinter(language.English))
	}
	return []string{"at /" + strings.Join(err.InstanceLocation, "/") + ": " + how}
}

// schemaLoader resolves a $ref to another document.
type schemaLoader struct{ b *build }

func (l schemaLoader) Load(url string) (any, error) {
	switch scheme, _, _ := strings.Cut(url, ":"); scheme {
	case "urn":
		return true, nil // Helm allows anything there too.
	case "http", "https":
		data, err := l.b.download(url)
		if err != nil {
			return nil, err
		}
		return jsonschema.UnmarshalJSON(bytes.NewReader(data))
	}
	return nil, errors.New("a schema may refer only to itself, or to an http or https URL")
}
