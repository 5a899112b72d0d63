package pages

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/a-h/templ"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/views"
)

var overrideSorts = map[api.SourceType]string{api.SourceHelm: "Helm parameter", api.SourceKustomize: "Image"}

// override is a Helm parameter or a Kustomize image of one source.
type override struct {
	source      int
	tool        api.SourceType
	name, value string
}

// target names the source and the tool, for a form.
func (o override) target() string { return fmt.Sprintf("%s-%d", o.tool, o.source) }

// overrideTargets has an override with no name for each source that can take one.
func overrideTargets(app *api.Application) []override {
	tools := app.Status.SourceTypes
	if !app.Spec.MultiSource() {
		tools = []api.SourceType{app.Status.SourceType}
	}
	var targets []override
	for i, source := range app.Spec.AllSources() {
		tool := cmp.Or(views.When(source.Helm != nil || source.Chart != "", api.SourceHelm), views.When(source.Kustomize != nil, api.SourceKustomize))
		if tool == "" && i < len(tools) {
			tool = tools[i]
		}
		if overrideSorts[tool] != "" {
			targets = append(targets, override{source: i, tool: tool})
		}
	}
	return targets
}

func overridesOf(app *api.Application) []override {
	var list []override
	for i, source := range app.Spec.AllSources() {
		for _, parameter := range cmp.Or(source.Helm, &api.Helm{}).Parameters {
			list = append(list, override{i, api.SourceHelm, parameter.Name, parameter.Value})
		}
		for _, image := range cmp.Or(source.Kustomize, &api.Kustomize{}).Images {
			name, value := splitImage(image)
			list = append(list, override{i, api.SourceKustomize, name, value})
		}
	}
	return list
}

// splitImage reads Kustomize's "name=image:tag", or "name:tag" for a change of tag alone.
func splitImage(entry string) (name, image string) {
	if name, image, ok := strings.Cut(entry, "="); ok {
		return name, image
	}
	name, _, _ = strings.Cut(entry, "@")
	if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") {
		name = name[:colon]
	}
	return name, entry
}

// apply puts the override in place of any of the same name. With remove, it only takes that one away.
func (o override) apply(app *api.Application, remove bool) {
	source := app.Spec.Source
	if app.Spec.MultiSource() {
		source = &app.Spec.Sources[o.source]
	}
	if o.tool == api.SourceHelm {
		source.Helm = cmp.Or(source.Helm, &api.Helm{})
		source.Helm.Parameters = put(source.Helm.Parameters, remove, func(p api.HelmParameter) bool { return p.Name == o.name },
			func(p *api.HelmParameter) { p.Name, p.Value = o.name, o.value })
		return
	}
	source.Kustomize = cmp.Or(source.Kustomize, &api.Kustomize{})
	named := func(entry string) bool {
		name, _ := splitImage(entry)
		return name == o.name
	}
	source.Kustomize.Images = put(source.Kustomize.Images, remove, named, func(entry *string) { *entry = o.name + "=" + o.value })
}

// put sets the item that is named, which it adds if need be, or removes it.
func put[T any](list []T, remove bool, named func(T) bool, set func(*T)) []T {
	if remove {
		return slices.DeleteFunc(list, named)
	}
	at := slices.IndexFunc(list, named)
	if at < 0 {
		at, list = len(list), append(list, *new(T))
	}
	set(&list[at])
	return list
}

func askOverride(v *visit) (templ.Component, error) {
	sources := v.app.Object.Spec.AllSources()
	var targets []views.Option
	for _, target := range overrideTargets(v.app.Object) {
		source := sources[target.source]
		of := views.When(len(sources) > 1, " of "+cmp.Or(source.Name, source.Chart, source.Path))
		targets = append(targets, views.Option{Value: target.target(), Label: overrideSorts[target.tool] + of})
	}
	return views.OverrideDialog(views.Dialog{Title: "Add an override", Submit: "Check and preview", Post: v.appPath("/override")}, targets, v.appPath("/parameters")), nil
}

func reviewOverride(v *visit) (outcome, error) {
	targets := overrideTargets(v.app.Object)
	at := slices.IndexFunc(targets, func(target override) bool { return target.target() == v.form.Get("target") })
	if at < 0 {
		return outcome{}, model.Errorf(model.Invalid, "only a Helm or Kustomize source has anything to override")
	}
	o := targets[at]
	o.name, o.value = strings.TrimSpace(v.form.Get("name")), v.form.Get("value")
	if o.name == "" || o.tool == api.SourceKustomize && o.value == "" && !v.flag("remove") {
		return outcome{}, model.Errorf(model.Invalid, "an override needs a name, and an image needs a value too")
	}
	app := v.app.Object.DeepCopy()
	o.apply(app, v.flag("remove"))
	return reviewChange(v, app)
}
