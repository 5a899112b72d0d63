package pages

import (
	"cmp"
	"slices"
	"strings"

	"github.com/a-h/templ"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/views"
)

// policyPrefix is the part of a role's policy line that the form leaves out.
func policyPrefix(project, role string) string { return "p, proj:" + project + ":" + role + ", " }

func roleIndex(v *visit, project *api.AppProject) int {
	return slices.IndexFunc(project.Spec.Roles, func(role api.ProjectRole) bool { return role.Name == v.field("role") })
}

func askRole(v *visit) (templ.Component, error) {
	return projectDialog(v, projectPath("/role", v.field("project"), "role", v.field("role")), func(project *api.AppProject) (string, []views.FieldGroup) {
		var role api.ProjectRole
		at := roleIndex(v, project)
		if at >= 0 {
			role = project.Spec.Roles[at]
		}
		policies := strings.ReplaceAll(strings.Join(role.Policies, "\n"), policyPrefix(project.Name, role.Name), "")
		fields := []views.Field{
			{Kind: views.When(at >= 0, views.Fixed), Name: "name", Label: "Name", Value: role.Name, Required: true},
			{Name: "description", Label: "Description", Value: role.Description},
			{Kind: views.Lines, Name: "policies", Label: "Policies", Hint: "One a line, such as: applications, sync, " + project.Name + "/*, allow", Value: policies},
			{Kind: views.Lines, Name: "groups", Label: "Groups that have the role", Hint: "One a line, as single sign-on names them.", Value: strings.Join(role.Groups, "\n")},
		}
		if at >= 0 {
			fields = append(fields, views.Field{Kind: views.Tick, Name: "remove", Label: "Remove this role", Hint: "Its tokens stop working."})
		}
		return cmp.Or(views.When(at >= 0, "Edit a role of "), "Add a role to ") + project.Name, []views.FieldGroup{{Fields: fields}}
	})
}

func readRole(v *visit, project *api.AppProject) error {
	roles, at := &project.Spec.Roles, roleIndex(v, project)
	if at < 0 {
		at, *roles = len(*roles), append(*roles, api.ProjectRole{Name: v.field("name")})
	}
	role := &(*roles)[at]
	role.Description, role.Groups, role.Policies = v.field("description"), v.lines("groups"), v.lines("policies")
	for i, line := range role.Policies {
		if !strings.HasPrefix(line, "p,") {
			role.Policies[i] = policyPrefix(project.Name, role.Name) + line
		}
	}
	if v.flag("remove") {
		*roles = slices.Delete(*roles, at, at+1)
	}
	return nil
}

// windowIndex is -1 for a new one.
func windowIndex(v *visit, project *api.AppProject) int {
	if at := v.number("window", -1); at < len(project.Spec.SyncWindows) {
		return max(at, -1)
	}
	return -1
}

func askWindow(v *visit) (templ.Component, error) {
	return projectDialog(v, projectPath("/window", v.field("project"), "window", v.field("window")), func(project *api.AppProject) (string, []views.FieldGroup) {
		w, at := api.SyncWindow{Applications: []string{"*"}}, windowIndex(v, project)
		if at >= 0 {
			w = project.Spec.SyncWindows[at]
		}
		list := func(name, label string, globs []string) views.Field {
			return views.Field{Kind: views.Lines, Name: name, Label: label, Hint: "One name or glob a line.", Value: strings.Join(globs, "\n")}
		}
		fields := []views.Field{
			{Kind: views.Select, Name: "kind", Label: "Kind", Value: w.Kind, Options: []views.Option{{Value: "deny", Label: "Deny syncs in it"}, {Value: "allow", Label: "Allow syncs only in it"}}},
			{Name: "description", Label: "Description", Value: w.Description},
			{Name: "schedule", Label: "Opens at", Hint: "A cron schedule, such as 0 22 * * 5.", Value: w.Schedule, Required: true},
			{Name: "duration", Label: "Stays open for", Hint: "Such as 1h30m.", Value: w.Duration, Required: true},
			{Name: "zone", Label: "Time zone", Hint: "Such as Europe/Berlin. With none it is UTC.", Value: w.TimeZone},
			{Kind: views.Tick, Name: "manual", Label: "People may sync all the same", Value: ticked(w.ManualSync)},
			list("apps", "For these apps", w.Applications),
		}
		if at >= 0 {
			fields = append(fields, views.Field{Kind: views.Tick, Name: "remove", Label: "Remove this window"})
		}
		return cmp.Or(views.When(at >= 0, "Edit a sync window of "), "Add a sync window to ") + project.Name, []views.FieldGroup{{Fields: fields}, {Title: "More", Fields: []views.Field{
			list("namespaces", "For these namespaces", w.Namespaces), list("clusters", "For these clusters", w.Clusters),
			{Kind: views.Tick, Name: "all-lists", Label: "An app must fit every list, and not just one", Value: ticked(w.AndOperator)},
			{Kind: views.Tick, Name: "overrun", Label: "A sync that has begun may finish", Value: ticked(w.SyncOverrun)},
		}}}
	})
}

func readWindow(v *visit, project *api.AppProject) error {
	w := api.SyncWindow{
		Kind: v.field("kind"), Description: v.field("description"), Schedule: v.field("schedule"), Duration: v.field("duration"), TimeZone: v.field("zone"),
		Applications: v.lines("apps"), Namespaces: v.lines("namespaces"), Clusters: v.lines("clusters"),
		ManualSync: v.flag("manual"), AndOperator: v.flag("all-lists"), SyncOverrun: v.flag("overrun"),
	}
	switch windows, at := &project.Spec.SyncWindows, windowIndex(v, project); {
	case at < 0 && v.field("window") != "":
		return model.Errorf(model.NotFound, "the project has no such window")
	case at < 0:
		*windows = append(*windows, w)
	case v.flag("remove"):
		*windows = slices.Delete(*windows, at, at+1)
	default:
		(*windows)[at] = w
	}
	return nil
}
