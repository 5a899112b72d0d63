package pages

import (
	"slices"
	"strings"

	"github.com/a-h/templ"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/views"
	"headway/web/auth"
	"headway/web/service"
)

const repositoriesPath = "/settings/repositories"

func systemPage(v *visit) (views.Page, error) {
	bundle := views.Action{
		Label: "Support bundle", Icon: "download", Link: "/api/v1/system/bundle",
		Denied: views.When(!service.ExportBundle.Allowed(v.ctx), lacking(service.ExportBundle.Permission)),
	}
	system := v.service.System.Get(v.ctx)
	slices.SortStableFunc(system.Repositories, func(a, b model.Repository) int { return failingFirst(a.Contact, b.Contact) })
	slices.SortStableFunc(system.Clusters, func(a, b model.Cluster) int { return failingFirst(a.Contact, b.Contact) })
	return views.Page{Title: "System", Body: views.SystemPage(views.System{System: system, Bundle: bundle})}, nil
}

func failingFirst(a, b model.Contact) int {
	return views.When(b.Error != "", 1) - views.When(a.Error != "", 1)
}

func repositoriesPage(v *visit) (views.Page, error) {
	var rows []views.RepositoryRow
	for _, repo := range v.service.System.Get(v.ctx).Repositories {
		path := func(below string) string {
			return views.With(repositoriesPath+below, "url", repo.URL, "project", repo.Project)
		}
		row := views.RepositoryRow{Repository: repo, Actions: []views.Action{{Label: "Test", Post: path("/check")}}}
		if repo.Configured {
			denied := views.When(!v.who.CanScoped(auth.DeleteRepository, repo.Project, repo.URL), lacking(auth.DeleteRepository))
			row.Actions = append(row.Actions, views.Action{Label: "Remove", Style: views.Danger, Dialog: path("/remove"), Denied: denied})
		}
		rows = append(rows, row)
	}
	mayAdd := slices.ContainsFunc(append(projectNames(v, nil), ""), func(project string) bool {
		return v.who.CanScoped(auth.CreateRepository, project, "*")
	})
	add := views.Action{
		ID: "add-repository", Label: "Add a repository", Icon: "plus", Dialog: repositoriesPath + "/add", Denied: views.When(!mayAdd, lacking(auth.CreateRepository)),
	}
	return views.Page{Title: "Repositories", Body: views.Repositories(rows, add)}, nil
}

func askAddRepository(v *visit) (templ.Component, error) {
	return views.AddRepository(views.Dialog{Title: "Add a repository", Submit: "Add", Post: repositoriesPath + "/add"}), nil
}

func addRepository(v *visit) (outcome, error) {
	field := func(name string) string { return strings.TrimSpace(v.form.Get(name)) }
	repo := api.NewRepository{
		Repository: api.Repository{Repo: field("url"), Project: field("project"), Username: field("username")},
		Password:   v.form.Get("password"), SSHPrivateKey: strings.ReplaceAll(v.form.Get("key"), "\r\n", "\n"),
	}
	repo.Type, repo.EnableOCI = strings.CutSuffix(field("type"), "-oci")
	return outcome{said: "Added " + api.Redact(repo.Repo) + "."}, v.service.Repositories.Add(v.ctx, repo)
}

func checkRepository(v *visit) (outcome, error) {
	address := v.form.Get("url")
	return outcome{said: "Connected to " + api.Redact(address) + "."}, v.service.Repositories.Check(v.ctx, address, v.form.Get("project"))
}

func askRemoveRepository(v *visit) (templ.Component, error) {
	repo, err := v.service.Repositories.State(v.ctx, v.form.Get("url"), v.form.Get("project"))
	if err != nil {
		return nil, err
	}
	return views.Confirm(views.Confirmation{
		Dialog: views.Dialog{
			Title: "Remove this repository", Submit: "Remove", Destroys: true,
			Post: views.With(repositoriesPath+"/remove", "url", repo.URL, "project", repo.Project),
		},
		Text: "The Secret with the credentials for " + repo.URL + " is deleted." +
			views.When(len(repo.Apps) > 0, " It is used by "+views.Count(len(repo.Apps), "app")+", which may then be unable to read it."),
	}), nil
}

func removeRepository(v *visit) (outcome, error) {
	address := v.form.Get("url")
	return outcome{said: "Removed " + api.Redact(address) + "."}, v.service.Repositories.Remove(v.ctx, address, v.form.Get("project"))
}

func clustersPage(v *visit) (views.Page, error) {
	return views.Page{Title: "Clusters", Body: views.Clusters(v.service.System.Get(v.ctx).Clusters)}, nil
}

func projectsPage(v *visit) (views.Page, error) {
	apps := map[string]int{}
	for _, app := range v.service.Apps.Visible(v.ctx) {
		apps[app.Object.Spec.ProjectName()]++
	}
	var list []views.Project
	for _, project := range v.service.Projects.List(v.ctx) {
		list = append(list, views.Project{AppProject: project, Apps: apps[project.Name]})
	}
	slices.SortFunc(list, func(a, b views.Project) int { return strings.Compare(a.Name, b.Name) })
	return views.Page{Title: "Projects", Body: views.Projects(list)}, nil
}
