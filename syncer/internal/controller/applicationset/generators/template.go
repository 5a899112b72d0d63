package generators

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/template"
	"text/template/parse"

	"k8s.io/apimachinery/pkg/runtime"

	"headway/syncer/api"
)

const (
	// maxRendered is more than an Application may hold, and maxExpanded what that much YAML may stand for through aliases.
	maxRendered = 2 << 20
	maxExpanded = 8 * maxRendered
	// maxSteps bounds the rounds of loops, the calls of templates and the pieces of text in one string.
	maxSteps = 1_000_000
)

var (
	errTooLong = fmt.Errorf("a template gives more than %d MiB of text", maxRendered>>20)
	errEndless = fmt.Errorf("a template takes more than %d steps; look for an endless loop", maxSteps)
)

// renderer fills parameters into strings, in either of the two template modes. Only a child process runs Go templates.
type renderer struct {
	goTemplate bool
	options    []string
	parsed     map[string]*template.Template
	// produced is what placeholders have been replaced with in one rendering.
	produced int
}

func newRenderer(goTemplate bool, options []string) *renderer {
	return &renderer{goTemplate: goTemplate, options: options, parsed: map[string]*template.Template{}}
}

func checkOptions(spec *api.SetSpec) error {
	known := []string{"missingkey=default", "missingkey=invalid", "missingkey=zero", "missingkey=error"}
	for _, option := range spec.GoTemplateOptions {
		if spec.GoTemplate && !slices.Contains(known, option) {
			return fmt.Errorf("goTemplateOptions has %q; the options are %s", option, strings.Join(known, ", "))
		}
	}
	return nil
}

func (r *renderer) render(value any, p params) rendering {
	r.produced = 0
	filled, err := r.value(value, p)
	var data []byte
	if err == nil {
		data, err = json.Marshal(filled)
	}
	if err != nil {
		return rendering{Error: cut(err.Error(), 2000)}
	}
	return rendering{Value: data}
}

// value renders each string of a JSON value on its own, keys included, so that no parameter can change its structure.
func (r *renderer) value(value any, p params) (any, error) {
	switch value := value.(type) {
	case string:
		return r.text(value, p)
	case map[string]any:
		return r.object(value, p)
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			var err error
			if items[i], err = r.value(item, p); err != nil {
				return nil, err
			}
		}
		return items, nil
	}
	return value, nil
}

func (r *renderer) object(object map[string]any, p params) (map[string]any, error) {
	rendered := make(map[string]any, len(object))
	for _, key := range slices.Sorted(maps.Keys(object)) {
		name, err := r.text(key, p)
		if err == nil {
			rendered[name], err = r.value(object[key], p)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
	}
	return rendered, nil
}

var placeholder = regexp.MustCompile(`\{\{[^{}]*\}\}`)

func (r *renderer) text(text string, p params) (string, error) {
	if !strings.Contains(text, "{{") {
		return text, nil
	}
	if r.goTemplate {
		return r.execute(text, p)
	}
	filled := placeholder.ReplaceAllStringFunc(text, func(match string) string {
		value, ok := p[strings.TrimSpace(match[2:len(match)-2])].(string)
		if r.produced += len(value); !ok || r.produced > maxExpanded {
			return match
		}
		return value
	})
	if len(filled) > maxRendered || r.produced > maxExpanded {
		return "", errTooLong
	}
	return filled, nil
}

// CheckSyntax finds the errors of a set's template that no parameter could cure.
func CheckSyntax(set *api.ApplicationSet) error {
	if err := checkOptions(&set.Spec); err != nil || !set.Spec.GoTemplate {
		return err
	}
	whole, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&set.Spec.Template)
	r := newRenderer(true, set.Spec.GoTemplateOptions)
	for queue := []any{whole}; len(queue) > 0 && err == nil; queue = queue[1:] {
		switch value := queue[0].(type) {
		case string:
			_, err = r.parse(value)
		case []any:
			queue = append(queue, value...)
		case map[string]any:
			for _, key := range slices.Sorted(maps.Keys(value)) {
				queue = append(queue, key, value[key])
			}
		}
	}
	if err == nil && set.Spec.TemplatePatch != "" {
		_, err = r.parse(set.Spec.TemplatePatch)
	}
	return err
}

func (r *renderer) parse(text string) (*template.Template, error) {
	if parsed, ok := r.parsed[text]; ok {
		return parsed, nil
	}
	parsed, err := template.New("").Funcs(functions()).Option(r.options...).Parse(text)
	if err != nil {
		return nil, &templateError{err}
	}
	for _, each := range parsed.Templates() {
		countSteps(each.Root)
	}
	r.parsed[text] = parsed
	return parsed, nil
}

func (r *renderer) execute(text string, p params) (string, error) {
	parsed, err := r.parse(text)
	if err != nil {
		return "", err
	}
	var out boundedText
	if err := parsed.Execute(&out, map[string]any(p)); err != nil {
		return "", &templateError{err}
	}
	return out.text.String(), nil
}

// countSteps has each block begin with an empty write. A template cannot be cancelled, and only its writer can end it.
func countSteps(block *parse.ListNode) {
	if block == nil {
		return
	}
	for _, node := range block.Nodes {
		var branch parse.BranchNode
		switch node := node.(type) {
		case *parse.IfNode:
			branch = node.BranchNode
		case *parse.RangeNode:
			branch = node.BranchNode
		case *parse.WithNode:
			branch = node.BranchNode
		}
		countSteps(branch.List)
		countSteps(branch.ElseList)
	}
	block.Nodes = slices.Insert(block.Nodes, 0, parse.Node(&parse.TextNode{NodeType: parse.NodeText}))
}

// templateError drops what text/template says about the template's name, as ours have none.
type templateError struct{ err error }

var templateNoise = regexp.MustCompile(`^template: :(\d+)(:\d+)?: (executing "" )?`)

func (e *templateError) Error() string {
	return templateNoise.ReplaceAllString(e.err.Error(), "line $1: ")
}

type boundedText struct {
	text  strings.Builder
	steps int
}

func (b *boundedText) Write(data []byte) (int, error) {
	if b.steps++; b.steps > maxSteps {
		return 0, errEndless
	}
	if b.text.Len()+len(data) > maxRendered {
		return 0, errTooLong
	}
	return b.text.Write(data)
}
