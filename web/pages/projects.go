package pages

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/a-h/templ"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/views"
	"headway/web/auth"
)

func projectPath(below, name string, pairs ...string) string {
	return views.With(projectsPath+below, append(pairs, "project", name)...)
}

func projectsPage(v *visit) (views.Page, error) {
	apps := map[string]int{}
	for _, app := range v.service.Apps.Visible(v.ctx) {
		apps[app.Object.Spec.ProjectName()]++
	}
	var list []views.Project
	for _, project := range v.service.Projects.List(v.ctx) {
		if rules, err := v.service.Projects.Rules(v.ctx, project.Name); err == nil { // It may have gone since.
			card := projectCard(v, project)
			card.ProjectRules, card.Apps = rules, apps[project.Name]
			list = append(list, card)
		}
	}
	slices.SortFunc(list, func(a, b views.Project) int {
		return cmp.Or(min(len(b.Problems), 1)-min(len(a.Problems), 1), strings.Compare(a.Name, b.Name))
	})
	add := views.Action{ID: "add-project", Label: "Add a project", Icon: "plus", Dialog: projectsPath + "/add", Denied: unless(v.who.Can(auth.CreateProject, "*"), auth.CreateProject)}
	return views.Page{Title: "Projects", Body: views.Projects(list, add)}, nil
}

func projectCard(v *visit, project *api.AppProject) views.Project {
	name := project.Name
	edit := func(label, path string) views.Action {
		return views.Action{Label: label, Dialog: path, Denied: unless(v.who.Can(auth.UpdateProject, name), auth.UpdateProject)}
	}
	card := views.Project{Name: name, Actions: []views.Action{
		edit("Edit", projectPath("/edit", name)), edit("Add a role", projectPath("/role", name)), edit("Add a sync window", projectPath("/window", name)),
		{Label: "Remove", Style: views.Danger, Dialog: projectPath("/remove", name), Denied: unless(v.who.Can(auth.DeleteProject, name), auth.DeleteProject)},
	}}
	for i := range project.Spec.SyncWindows {
		card.OwnWindows = append(card.OwnWindows, []views.Action{edit("Edit the window", projectPath("/window", name, "window", strconv.Itoa(i)))})
	}
	for _, role := range project.Spec.Roles {
		holder := tokenHolder{project: name, name: role.Name}
		shown := views.Role{ProjectRole: role, Actions: []views.Action{
			edit("Edit the role", projectPath("/role", name, "role", role.Name)), edit("Make a token", holder.path("/token")),
		}}
		for _, token := range role.JWTTokens {
			shown.Tokens = append(shown.Tokens, holder.token(token, unless(v.who.Can(auth.UpdateProject, name), auth.UpdateProject)))
		}
		card.Roles = append(card.Roles, shown)
	}
	return card
}

// projectDialog edits one part of the project that the address names. fields also gives the title.
func projectDialog(v *visit, path string, fields func(*api.AppProject) (string, []views.FieldGroup)) (templ.Component, error) {
	project, err := v.service.Projects.Get(v.ctx, v.field("project"))
	if err != nil {
		return nil, err
	}
	title, groups := fields(project)
	groups[0].Fields = append(groups[0].Fields, views.Field{Kind: views.Hidden, Name: "base", Value: specKey(project)})
	return views.FormDialog(views.Form{
		Dialog: views.Dialog{Title: title, Submit: "Save", Post: path}, Groups: groups,
		Warnings: gitWarnings(v, model.Setting{Kind: model.SettingProject, Name: project.Name}),
	}), nil
}

func specKey(project *api.AppProject) string {
	text, _ := json.Marshal(project.Spec) // It was read from JSON.
	return views.Key(string(text))
}

// editProject saves what read makes of the form, unless someone else has changed the project since it was shown.
func editProject(read func(*visit, *api.AppProject) error) action {
	return func(v *visit) (outcome, error) {
		_, err := v.service.Projects.Edit(v.ctx, v.field("project"), func(project *api.AppProject) error {
			if specKey(project) != v.field("base") {
				return model.Errorf(model.Conflict, "someone else has changed the project since you began, so nothing was saved: open it again")
			}
			return read(v, project)
		})
		return outcome{said: "Saved the project " + v.field("project") + "."}, err
	}
}

func kindLines(kinds []api.KindPattern) string {
	var lines []string
	for _, k := range kinds {
		lines = append(lines, strings.TrimSpace(strings.TrimPrefix(k.Group+"/"+k.Kind, "/")+" "+k.Name))
	}
	return strings.Join(lines, "\n")
}

// readKinds keeps a list as it is while its text is, as an empty one may differ from none.
func readKinds(v *visit, name string, kinds *[]api.KindPattern) {
	if strings.Join(v.lines(name), "\n") == kindLines(*kinds) {
		return
	}
	*kinds = nil
	for _, line := range v.lines(name) {
		kind, object, _ := strings.Cut(line, " ")
		group, kind, grouped := strings.Cut(kind, "/")
		if !grouped {
			group, kind = "", group
		}
		*kinds = append(*kinds, api.KindPattern{Group: group, Kind: kind, Name: strings.TrimSpace(object)})
	}
}

func destinationLine(d api.Destination) string {
	return model.JoinNonEmpty(" ", views.When(d.Server != "", "server="+d.Server), views.When(d.Name != "", "name="+d.Name), "namespace="+d.Namespace)
}

func projectFields(spec api.ProjectSpec) []views.FieldGroup {
	var destinations []string
	for _, d := range spec.Destinations {
		destinations = append(destinations, destinationLine(d))
	}
	const kindHint = "One a line, as group/Kind, or Kind in the core group. */* is every kind."
	return []views.FieldGroup{
		{Fields: []views.Field{
			{Name: "description", Label: "Description", Value: spec.Description},
			{Kind: views.Lines, Name: "sources", Label: "Source repositories", Hint: "One URL or glob a line. * allows all, and ! in front denies.", Value: strings.Join(spec.SourceRepos, "\n")},
			{
				Kind: views.Lines, Name: "destinations", Label: "Destinations", Value: strings.Join(destinations, "\n"),
				Hint: "One a line, as name=in-cluster namespace=shop-*, or with server=URL for the name.",
			},
			{Kind: views.Lines, Name: "cluster-kinds", Label: "Allowed cluster-wide kinds", Hint: kindHint, Value: kindLines(spec.ClusterResourceWhitelist)},
		}},
		{Title: "More rules", Fields: []views.Field{
			{Kind: views.Lines, Name: "denied-cluster-kinds", Label: "Denied cluster-wide kinds", Value: kindLines(spec.ClusterResourceBlacklist)},
			{Kind: views.Lines, Name: "kinds", Label: "Allowed namespaced kinds", Hint: "With none, all are.", Value: kindLines(spec.NamespaceResourceWhitelist)},
			{Kind: views.Lines, Name: "denied-kinds", Label: "Denied namespaced kinds", Value: kindLines(spec.NamespaceResourceBlacklist)},
			{Kind: views.Lines, Name: "app-namespaces", Label: "Namespaces that its Applications may be in", Value: strings.Join(spec.SourceNamespaces, "\n")},
		}},
	}
}

func readProject(v *visit, project *api.AppProject) error {
	spec := &project.Spec
	spec.Description, spec.SourceRepos, spec.SourceNamespaces, spec.Destinations = v.field("description"), v.lines("sources"), v.lines("app-namespaces"), nil
	for _, line := range v.lines("destinations") {
		var d api.Destination
		parts := map[string]*string{"server": &d.Server, "name": &d.Name, "namespace": &d.Namespace}
		for word := range strings.FieldsSeq(line) {
			key, value, _ := strings.Cut(word, "=")
			if parts[key] == nil {
				return model.Errorf(model.Invalid, "the destination %q is not of the form name=CLUSTER namespace=NAMESPACE", api.RedactText(line))
			}
			*parts[key] = value
		}
		spec.Destinations = append(spec.Destinations, d)
	}
	readKinds(v, "cluster-kinds", &spec.ClusterResourceWhitelist)
	readKinds(v, "denied-cluster-kinds", &spec.ClusterResourceBlacklist)
	readKinds(v, "kinds", &spec.NamespaceResourceWhitelist)
	readKinds(v, "denied-kinds", &spec.NamespaceResourceBlacklist)
	return nil
}

func askAddProject(*visit) (templ.Component, error) {
	groups := projectFields(api.ProjectSpec{})
	groups[0].Fields = slices.Insert(groups[0].Fields, 0, views.Field{Name: "name", Label: "Name", Required: true})
	return views.FormDialog(views.Form{Dialog: views.Dialog{Title: "Add a project", Submit: "Add", Post: projectsPath + "/add"}, Groups: groups}), nil
}

func addProject(v *visit) (outcome, error) {
	project := &api.AppProject{}
	project.Name = v.field("name")
	if err := readProject(v, project); err != nil {
		return outcome{}, err
	}
	_, err := v.service.Projects.Create(v.ctx, project, false)
	return outcome{said: "Added the project " + project.Name + "."}, err
}

func askEditProject(v *visit) (templ.Component, error) {
	return projectDialog(v, projectPath("/edit", v.field("project")), func(project *api.AppProject) (string, []views.FieldGroup) {
		return "Edit the project " + project.Name, projectFields(project.Spec)
	})
}

func askRemoveProject(v *visit) (templ.Component, error) {
	name := v.field("project")
	_, err := v.service.Projects.Get(v.ctx, name)
	return views.Confirm(views.Confirmation{
		Dialog:   views.Dialog{Title: "Remove the project " + name, Submit: "Remove", Destroys: true, Post: projectPath("/remove", name)},
		Text:     "Its rules and roles are deleted, and its roles' tokens stop working. A project that has apps is not removed.",
		Warnings: gitWarnings(v, model.Setting{Kind: model.SettingProject, Name: name}),
	}), err
}

func removeProject(v *visit) (outcome, error) {
	return outcome{said: "Removed the project " + v.field("project") + "."}, v.service.Projects.Delete(v.ctx, v.field("project"))
}
