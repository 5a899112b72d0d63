package pages

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/views"
	"headway/web/auth"
	"headway/web/service"
)

const createNamespace = "CreateNamespace=true"

func newAppPage(v *visit) (views.Page, error) {
	editor := views.Editor{Post: "/new", Manifest: sampleApp(v.service.Apps.Namespace())}
	if v.form.Get("as") != "yaml" {
		editor = formOf(v, &api.Application{Spec: api.ApplicationSpec{
			Project: api.DefaultProject, Destination: api.Destination{Name: api.LocalName}, SyncPolicy: &api.SyncPolicy{SyncOptions: api.SyncOptions{createNamespace}},
		}})
	}
	return views.Page{Title: "New app", Body: views.EditorPage(editor)}, nil
}

// switchEditor shows what has been typed in the other way.
func switchEditor(v *visit) (outcome, error) {
	app, err := readApp(v)
	if err != nil {
		return outcome{}, err
	}
	editor := views.Editor{Post: "/new", Manifest: manifestOf(app)}
	if v.form.Get("as") != "yaml" {
		if app.Spec.MultiSource() {
			return outcome{}, model.Errorf(model.Invalid, "the form has room for one source, and this app has a list of them")
		}
		editor = formOf(v, app)
	}
	return outcome{part: views.Partial("editor", views.EditorForm(editor))}, nil
}

// formOf fills the form in, and has it carry the whole manifest for the sake of what it has no field for.
func formOf(v *visit, app *api.Application) views.Editor {
	source, policy := cmp.Or(app.Spec.Source, &api.Source{}), app.Spec.Policy()
	auto := cmp.Or(app.Spec.AutoSync(), &api.Automated{})
	var parameters []string
	for _, p := range cmp.Or(source.Helm, &api.Helm{}).Parameters {
		parameters = append(parameters, p.Name+"="+p.Value)
	}
	editor := views.Editor{Post: "/new", Rest: manifestOf(app), Fields: map[string]string{
		"name": app.Name, "project": app.Spec.Project, "repository": source.RepoURL, "path": source.Path, "revision": source.TargetRevision, "chart": source.Chart,
		"parameters": strings.Join(parameters, "\n"), "images": strings.Join(cmp.Or(source.Kustomize, &api.Kustomize{}).Images, "\n"),
		"cluster": cmp.Or(app.Spec.Destination.Server, app.Spec.Destination.Name), "namespace": app.Spec.Destination.Namespace,
		"create-namespace": ticked(policy.SyncOptions.Has(createNamespace)), "automated": ticked(app.Spec.AutoSync() != nil), "prune": ticked(auto.Prune), "self-heal": ticked(auto.SelfHeal),
	}}
	for _, project := range projectNames(v, nil) {
		if v.who.CanIn(auth.Create, project, "*") {
			editor.Projects = append(editor.Projects, views.Option{Value: project})
		}
	}
	system := v.service.System.Summary(v.ctx)
	for _, cluster := range system.Clusters {
		editor.Clusters = append(editor.Clusters, views.Option{Value: cmp.Or(cluster.Name, cluster.Server), Label: cluster.Server})
	}
	for _, repo := range system.Repositories {
		editor.Repositories = append(editor.Repositories, views.Option{Value: repo.URL, Label: repo.Name})
	}
	return editor
}

// appFromForm reads a new app that is to be saved.
func appFromForm(v *visit) (*api.Application, error) {
	if !v.form.Has("manifest") && !v.flag("automated") && (v.flag("prune") || v.flag("self-heal")) {
		return nil, model.Errorf(model.Invalid, "prune and self-heal only apply to automatic syncs: tick \"Sync automatically\" too")
	}
	return readApp(v)
}

// readApp reads a new app, from its manifest or from the form's fields.
func readApp(v *visit) (app *api.Application, err error) {
	if v.form.Has("manifest") {
		return parseManifest(v.form.Get("manifest"))
	}
	if app = (&api.Application{TypeMeta: applicationType}); v.field("rest") != "" {
		if app, err = parseManifest(v.form.Get("rest")); err != nil {
			return nil, err
		}
	}
	spec := &app.Spec
	app.Name, spec.Project, spec.Destination = v.field("name"), v.field("project"), api.Destination{Name: v.field("cluster"), Namespace: v.field("namespace")}
	if strings.Contains(spec.Destination.Name, "://") {
		spec.Destination.Server, spec.Destination.Name = spec.Destination.Name, ""
	}
	spec.Source, spec.SyncPolicy = cmp.Or(spec.Source, &api.Source{}), cmp.Or(spec.SyncPolicy, &api.SyncPolicy{})
	readPolicy(v, spec)
	return app, readSource(v, spec.Source)
}

func readPolicy(v *visit, spec *api.ApplicationSpec) {
	policy, auto := spec.SyncPolicy, cmp.Or(spec.AutoSync(), &api.Automated{})
	if auto.Prune, auto.SelfHeal = v.flag("prune"), v.flag("self-heal"); v.flag("automated") || spec.AutoSync() != nil {
		policy.Automated = views.When(v.flag("automated"), auto)
	}
	policy.SyncOptions = slices.DeleteFunc(policy.SyncOptions, func(option string) bool { return option == createNamespace })
	if v.flag("create-namespace") {
		policy.SyncOptions = append(policy.SyncOptions, createNamespace)
	}
	if service.SameJSON(policy, &api.SyncPolicy{}) {
		spec.SyncPolicy = nil
	}
}

func readSource(v *visit, source *api.Source) error {
	source.RepoURL, source.Path, source.Chart, source.TargetRevision = v.field("repository"), v.field("path"), v.field("chart"), v.field("revision")
	if source.Chart == "" {
		source.Path = cmp.Or(source.Path, ".")
	}
	if images := v.lines("images"); len(images) > 0 || source.Kustomize != nil {
		source.Kustomize = cmp.Or(source.Kustomize, &api.Kustomize{})
		source.Kustomize.Images = images
	}
	if v.field("parameters") == "" && source.Helm == nil {
		return nil
	}
	source.Helm = cmp.Or(source.Helm, &api.Helm{})
	before := source.Helm.Parameters
	source.Helm.Parameters = nil
	for _, line := range v.lines("parameters") {
		name, value, ok := strings.Cut(line, "=")
		if !ok {
			return model.Errorf(model.Invalid, "write each Helm parameter on one line, as name=value")
		}
		forced := slices.ContainsFunc(before, func(p api.HelmParameter) bool { return p.Name == name && p.ForceString })
		source.Helm.Parameters = append(source.Helm.Parameters, api.HelmParameter{Name: strings.TrimSpace(name), Value: value, ForceString: forced})
	}
	return nil
}

// settable lists the chart's parameters and the kustomization's images, each with its present value.
func settable(v *visit, project, id string, sources []api.Source) views.Settable {
	var found views.Settable
	for _, source := range sources {
		details, err := v.service.Catalog.SourceDetails(v.ctx, project, id, source)
		if err != nil {
			found.Failure = "What can be set could not be read. " + model.Sentence(api.RedactText(err.Error()))
		}
		for _, p := range cmp.Or(details.Helm, &model.HelmDetails{}).Parameters {
			found.Names = append(found.Names, views.Option{Value: p.Name, Label: p.Value})
		}
		for _, image := range cmp.Or(details.Kustomize, &model.KustomizeDetails{}).Images {
			name, whole := splitImage(image)
			found.Names = append(found.Names, views.Option{Value: name, Label: whole})
		}
	}
	return found
}

func showParameters(v *visit) (outcome, error) {
	app, err := readApp(v)
	if err != nil {
		return outcome{}, err
	}
	found := settable(v, app.Spec.Project, cmp.Or(app.Name, "*"), app.Spec.AllSources())
	return outcome{part: views.Partial("settable", views.SettableList(found))}, nil
}

func (p *Pages) serveParameters(w http.ResponseWriter, r *http.Request) {
	v := p.visit(r)
	var sources []api.Source
	for _, target := range overrideTargets(v.app.Object) {
		sources = append(sources, v.app.Object.Spec.AllSources()[target.source])
	}
	v.write(w, http.StatusOK, v.bareFrame(), views.Partial("settable", views.SettableList(settable(v, v.app.Object.Spec.ProjectName(), v.app.ID, sources))))
}
