package pages

import (
	"cmp"
	"slices"
	"strconv"

	"headway/syncer/model"
	"headway/views"
	"headway/web/auth"
	"headway/web/service"
)

const (
	repositoriesPath = "/settings/repositories"
	hostsPath        = "/settings/hosts"
	clustersPath     = "/settings/clusters"
	projectsPath     = "/settings/projects"
	accountsPath     = "/settings/accounts"
)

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

// gitWarnings say, before a setting is saved, that a sync will put it back.
func gitWarnings(v *visit, setting model.Setting) []string {
	app, declared := v.service.Settings.FromGit(v.ctx, setting)
	who := cmp.Or(views.When(app != "", "The app "+app), "An app")
	return views.When(declared, []string{who + " declares this in git, and its next sync may undo a change that is made here. Change it in git instead."})
}

// unless is the Denied of a button.
func unless(allowed bool, p auth.Permission) string { return views.When(!allowed, lacking(p)) }

// whyNoAdding is empty if the person may add a repository or a cluster, to some project or to all.
func whyNoAdding(v *visit, p auth.Permission) string {
	return unless(slices.ContainsFunc(append(projectNames(v, nil), ""), func(project string) bool { return v.who.CanScoped(p, project, "*") }), p)
}

func ticked(set bool) string { return views.When(set, "true") }

// wholeNumber reads a field that may be empty.
func wholeNumber(v *visit, name, label string) (int64, error) {
	n, err := strconv.ParseInt(cmp.Or(v.field(name), "0"), 10, 64)
	if err != nil || n < 0 {
		return 0, model.Errorf(model.Invalid, "%s must be a whole number", label)
	}
	return n, nil
}
