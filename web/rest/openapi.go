package rest

import (
	"cmp"
	"encoding/json"
	"path"
	"reflect"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/web/auth"
	"headway/web/rpc"
)

// document is as much of OpenAPI 3.0 as this API needs.
type document struct {
	OpenAPI    string                           `json:"openapi"`
	Info       map[string]string                `json:"info"`
	Security   []map[string][]string            `json:"security"`
	Paths      map[string]map[string]*operation `json:"paths"`
	Components components                       `json:"components"`
}

type components struct {
	SecuritySchemes map[string]map[string]string `json:"securitySchemes"`
	Schemas         schemas                      `json:"schemas"`
}

type operation struct {
	Summary     string                `json:"summary"`
	Description string                `json:"description,omitempty"`
	Security    []map[string][]string `json:"security,omitzero"`
	Parameters  []parameter           `json:"parameters,omitempty"`
	RequestBody *payload              `json:"requestBody,omitempty"`
	Responses   map[string]*payload   `json:"responses"`
}

type parameter struct {
	Name     string  `json:"name"`
	In       string  `json:"in"`
	Required bool    `json:"required,omitempty"`
	Schema   *schema `json:"schema"`
}

type payload struct {
	Description string                        `json:"description,omitempty"`
	Content     map[string]map[string]*schema `json:"content"`
}

type schema struct {
	Ref                  string             `json:"$ref,omitempty"`
	Type                 string             `json:"type,omitempty"`
	Format               string             `json:"format,omitempty"`
	Items                *schema            `json:"items,omitempty"`
	Properties           map[string]*schema `json:"properties,omitempty"`
	AdditionalProperties *schema            `json:"additionalProperties,omitempty"`
}

// schemas are the named types met so far.
type schemas map[string]*schema

func describe(endpoints []endpoint) document {
	doc := document{
		OpenAPI:  "3.0.3",
		Info:     map[string]string{"title": "Headway", "version": "1"},
		Security: []map[string][]string{{"token": {}}},
		Paths:    map[string]map[string]*operation{},
		Components: components{
			SecuritySchemes: map[string]map[string]string{"token": {"type": "http", "scheme": "bearer"}},
			Schemas:         schemas{},
		},
	}
	for _, e := range endpoints {
		if doc.Paths[e.path()] == nil {
			doc.Paths[e.path()] = map[string]*operation{}
		}
		doc.Paths[e.path()][strings.ToLower(e.Verb)] = doc.Components.Schemas.operation(e)
	}
	return doc
}

func (s schemas) operation(e endpoint) *operation {
	op := &operation{Summary: e.summary, Parameters: s.parameters(e), Responses: map[string]*payload{
		"200":     s.payload("Success.", e.media, e.reply),
		"default": s.payload("A refusal or a failure.", jsonType, reflect.TypeFor[rpc.Failure]()),
	}}
	if e.Body != "" {
		op.RequestBody = s.payload("", jsonType, fieldAt(reflect.New(e.request).Elem(), e.Body).Type())
	}
	if e.media == linesType {
		line := op.Responses["200"].Content[linesType]
		line["schema"] = &schema{Type: "object", Properties: map[string]*schema{"result": line["schema"], "error": s.of(reflect.TypeFor[rpc.Failure]())}}
	}
	if e.rule.Scope == auth.ScopePublic {
		op.Security = []map[string][]string{}
	}
	if e.rule.Permission != (auth.Permission{}) {
		op.Description = "Needs `" + e.rule.Permission.String() + "`."
	}
	return op
}

// path is the route as OpenAPI has it, where two that differ only in the names of their placeholders would clash.
func (e *endpoint) path() string {
	return strings.NewReplacer(
		"*", "{subresource}", "{project.metadata.name}", "{name}", "{repo.repo}", "{repo}", "{source.repoURL}", "{repo}", "{creds.url}", "{url}",
	).Replace(e.pattern())
}

func (s schemas) parameters(e endpoint) []parameter {
	var parameters []parameter
	for _, match := range placeholder.FindAllStringSubmatch(e.path(), -1) {
		parameters = append(parameters, parameter{Name: match[1], In: "path", Required: true, Schema: &schema{Type: "string"}})
	}
	if e.request == nil {
		return parameters
	}
	for _, name := range queryNames(e.Route, e.request) {
		parameters = append(parameters, parameter{Name: name, In: "query", Schema: s.of(fieldAt(reflect.New(e.request).Elem(), name).Type())})
	}
	return parameters
}

func (s schemas) payload(description, media string, t reflect.Type) *payload {
	content := map[string]*schema{}
	if t != nil {
		content["schema"] = s.of(t)
	}
	return &payload{Description: description, Content: map[string]map[string]*schema{media: content}}
}

// of returns the schema of the JSON that encoding/json makes of t.
func (s schemas) of(t reflect.Type) *schema {
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return s.of(t.Elem())
	case t == reflect.TypeFor[time.Time](), t == reflect.TypeFor[metav1.Time]():
		return &schema{Type: "string", Format: "date-time"}
	case t.Implements(reflect.TypeFor[json.Marshaler]()):
		return &schema{}
	case kind == reflect.String:
		return &schema{Type: "string"}
	case kind == reflect.Bool:
		return &schema{Type: "boolean"}
	case t == reflect.TypeFor[[]byte]():
		return &schema{Type: "string", Format: "byte"}
	case kind == reflect.Slice:
		return &schema{Type: "array", Items: s.of(t.Elem())}
	case kind == reflect.Map:
		return &schema{Type: "object", AdditionalProperties: s.of(t.Elem())}
	case kind == reflect.Struct:
		return s.named(t)
	}
	return &schema{Type: "integer"}
}

// named refers to a struct's schema. An envelope, such as List[T], is written out in place.
func (s schemas) named(t reflect.Type) *schema {
	object := &schema{Type: "object", Properties: map[string]*schema{}}
	if t.NumField() == 0 || strings.Contains(t.Name(), "[") {
		return s.fill(object, t)
	}
	name := path.Base(t.PkgPath()) + "." + strings.ToUpper(t.Name()[:1]) + t.Name()[1:]
	if s[name] == nil {
		s[name] = object
		s.fill(object, t)
	}
	return &schema{Ref: "#/components/schemas/" + name}
}

func (s schemas) fill(object *schema, t reflect.Type) *schema {
	for field := range t.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case field.Anonymous && name == "":
			s.fill(object, field.Type)
		case field.IsExported() && name != "-":
			object.Properties[cmp.Or(name, field.Name)] = s.of(field.Type)
		}
	}
	return object
}
