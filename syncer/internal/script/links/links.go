// Package links works out the deep links that argocd-cm defines. Their conditions and templates run in a child process.
package links

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"strings"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
	"github.com/expr-lang/expr"
	"sigs.k8s.io/yaml"

	"headway/syncer/internal/script/isolate"
	"headway/syncer/model"
)

var evaluator = isolate.Define("links", isolate.Limits{MemoryBytes: 128 << 20, CPU: 2 * time.Second, OutputBytes: 1 << 20}, evaluate)

func init() { evaluator.ServeIfChild() }

type call struct {
	Definitions string
	Subject     json.RawMessage
}

type definition struct {
	Title       string `json:"title"`
	URL         string `json:"url"`
	Description string `json:"description"`
	IconClass   string `json:"icon.class"`
	If          string `json:"if"`
}

// Of returns the links that the definitions, a YAML list, give for a subject.
// As in Argo CD, one whose condition or template fails on this subject is left out.
func Of(ctx context.Context, definitions string, subject model.LinkSubject) ([]model.DeepLink, error) {
	encoded, err := json.Marshal(subject)
	if err != nil || strings.TrimSpace(definitions) == "" {
		return nil, err
	}
	found, err := evaluator.Call(ctx, isolate.Key{Code: definitions}, call{definitions, encoded})
	if err != nil {
		return nil, model.Errorf(model.Conflict, "the links in argocd-cm: %w", err)
	}
	return found, nil
}

func evaluate(c call) (found []model.DeepLink, err error) {
	var (
		definitions []definition
		subject     map[string]any
	)
	if err := errors.Join(yaml.Unmarshal([]byte(c.Definitions), &definitions), json.Unmarshal(c.Subject, &subject)); err != nil {
		return nil, err
	}
	subject["app"] = subject["application"]
	functions := sprig.HermeticTxtFuncMap()
	for _, d := range definitions {
		if holds, err := expr.Eval(cmp.Or(d.If, "true"), subject); err != nil || holds != true {
			continue
		}
		var address strings.Builder
		parsed, err := template.New(d.Title).Funcs(functions).Parse(d.URL)
		if err != nil || parsed.Execute(&address, subject) != nil {
			continue
		}
		// A part of the address may come from an object's annotation.
		if link, err := url.Parse(address.String()); err == nil && (link.Scheme == "http" || link.Scheme == "https") {
			found = append(found, model.DeepLink{Title: d.Title, URL: address.String(), Description: d.Description, IconClass: d.IconClass})
		}
	}
	return found, nil
}
