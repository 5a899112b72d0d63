package pages

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/a-h/templ"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/views"
	"headway/web/auth"
	"headway/web/service"
)

func repositoryPath(below, url, project string, isTemplate bool) string {
	return views.With(repositoriesPath+below, "url", url, "project", project, "template", ticked(isTemplate))
}

func repositoryButtons(v *visit, url, project string, isTemplate bool) []views.Action {
	denied := func(p auth.Permission) string { return unless(v.who.CanScoped(p, project, url), p) }
	return []views.Action{
		{Label: "Edit", Dialog: repositoryPath("/edit", url, project, isTemplate), Denied: denied(auth.UpdateRepository)},
		{Label: "Remove", Style: views.Danger, Dialog: repositoryPath("/remove", url, project, isTemplate), Denied: denied(auth.DeleteRepository)},
	}
}

func repositoriesPage(v *visit) (views.Page, error) {
	var rows []views.RepositoryRow
	for _, repo := range v.service.System.Get(v.ctx).Repositories {
		test := []views.Action{{Label: "Test", Post: repositoryPath("/check", repo.URL, repo.Project, false)}}
		rows = append(rows, views.RepositoryRow{Repository: repo, Actions: append(test, views.When(repo.Configured, repositoryButtons(v, repo.URL, repo.Project, false))...)})
	}
	var templates []views.TemplateRow
	for _, template := range v.service.Repositories.Templates(v.ctx) {
		templates = append(templates, views.TemplateRow{Repository: template, Actions: repositoryButtons(v, template.Repo, template.Project, true)})
	}
	denied := whyNoAdding(v, auth.CreateRepository)
	return views.Page{Title: "Repositories", Body: views.Repositories(rows, templates,
		views.Action{ID: "add-template", Label: "Add a credential template", Dialog: repositoryPath("/add", "", "", true), Denied: denied},
		views.Action{ID: "add-repository", Label: "Add a repository", Icon: "plus", Dialog: repositoriesPath + "/add", Denied: denied},
	)}, nil
}

func repositoryNoun(v *visit) string {
	return cmp.Or(views.When(v.flag("template"), "credential template"), "repository")
}

func repositorySetting(v *visit) model.Setting {
	kind := cmp.Or(views.When(v.flag("template"), model.SettingTemplate), model.SettingRepository)
	return model.Setting{Kind: kind, Name: v.field("url"), Project: v.field("project")}
}

func askAddRepository(v *visit) (templ.Component, error) {
	form := repositoryForm(v, api.Repository{}, false)
	form.Dialog = views.Dialog{Title: "Add a " + repositoryNoun(v), Submit: "Add", Post: repositoryPath("/add", "", "", v.flag("template"))}
	return views.FormDialog(form), nil
}

func askEditRepository(v *visit) (templ.Component, error) {
	repo, err := v.service.Repositories.Saved(v.ctx, v.field("url"), v.field("project"), v.flag("template"))
	if err != nil {
		return nil, err
	}
	form := repositoryForm(v, repo, true)
	form.Dialog = views.Dialog{Title: "Edit the " + repositoryNoun(v), Submit: "Save", Post: repositoryPath("/edit", "", "", v.flag("template"))}
	form.Warnings = gitWarnings(v, repositorySetting(v))
	form.Note = "The saved credentials stay, unless you enter any: then those take the place of all of them."
	return views.FormDialog(form), nil
}

var repositoryTypes = []views.Option{{Value: "git", Label: "Git"}, {Value: "helm", Label: "Helm"}, {Value: "helm-oci", Label: "Helm, in an OCI registry"}, {Value: "oci", Label: "OCI artifact"}}

func repositoryForm(v *visit, repo api.Repository, exists bool) views.Form {
	identity, number := views.When(exists, views.Fixed), func(n int64) string { return views.When(n != 0, strconv.FormatInt(n, 10)) }
	last := views.When(exists, []views.Field{{Kind: views.Tick, Name: "no-credentials", Label: "Remove the saved credentials"}})
	if !v.flag("template") {
		last = append(last, views.Field{Kind: views.Tick, Name: "untested", Label: "Save it without a test"})
	}
	return views.Form{Note: "Credentials go into a Secret, and are never shown again.", Groups: []views.FieldGroup{
		{Fields: []views.Field{
			{Kind: identity, Name: "url", Label: cmp.Or(views.When(v.flag("template"), "URL prefix"), "Repository URL"), Value: repo.Repo, Required: true},
			{Kind: views.Select, Name: "type", Label: "Type", Value: repo.Type + views.When(repo.Type == "helm" && repo.EnableOCI, "-oci"), Options: repositoryTypes},
			{Kind: identity, Name: "project", Label: "Project", Hint: "With none, every project may use it.", Value: repo.Project},
			{Name: "username", Label: "User name", Value: repo.Username},
			{Kind: views.Password, Name: "password", Label: "Password or token"},
		}},
		{Title: "SSH key", Fields: []views.Field{{Kind: views.Lines, Name: "key", Label: "SSH private key", Hint: "Its host must be among the known hosts."}}},
		{Title: "Bearer token", Fields: []views.Field{{Kind: views.Password, Name: "bearer", Label: "Bearer token"}}},
		{Title: "GitHub App", Fields: []views.Field{
			{Name: "app-id", Label: "App ID", Value: number(repo.GitHubAppID)},
			{Name: "installation-id", Label: "Installation ID", Value: number(repo.GitHubAppInstallationID)},
			{Name: "enterprise", Label: "GitHub Enterprise API URL", Value: repo.GitHubAppEnterpriseBaseURL},
			{Kind: views.Lines, Name: "app-key", Label: "The App's private key"},
		}},
		{Title: "Google Cloud", Fields: []views.Field{{Kind: views.Lines, Name: "google-key", Label: "Service account key, as JSON"}}},
		{Title: "Azure", Fields: []views.Field{
			{Name: "azure-tenant", Label: "Tenant ID", Value: repo.AzureTenantID},
			{Name: "azure-client", Label: "Client ID", Value: repo.AzureClientID},
			{Kind: views.Password, Name: "azure-secret", Label: "Client secret"},
			{Kind: views.Tick, Name: "azure-identity", Label: "Use Headway's workload identity", Value: ticked(repo.UseAzureWorkloadIdentity)},
		}},
		{Title: "TLS client certificate", Fields: []views.Field{
			{Kind: views.Lines, Name: "certificate", Label: "Certificate, as PEM"}, {Kind: views.Lines, Name: "certificate-key", Label: "Its key, as PEM"},
		}},
		{Title: "Name and connection", Fields: []views.Field{
			{Name: "name", Label: "Name", Value: repo.Name},
			{Name: "proxy", Label: "Proxy URL", Value: repo.Proxy},
			{Name: "no-proxy", Label: "Hosts that need no proxy", Value: repo.NoProxy},
			{Kind: views.Tick, Name: "insecure", Label: "Do not verify the host", Value: ticked(repo.Insecure)},
			{Kind: views.Tick, Name: "plain-http", Label: "Use plain HTTP for a registry", Value: ticked(repo.InsecureOCIForceHTTP)},
		}},
		{Fields: last},
	}}
}

// readRepository lays the form over what it has no field for.
func readRepository(v *visit, repo api.Repository) (api.NewRepository, error) {
	var errApp, errInstallation error
	repo.Repo, repo.Project, repo.Name, repo.Username = v.field("url"), v.field("project"), v.field("name"), v.field("username")
	repo.Type, repo.EnableOCI = strings.CutSuffix(v.field("type"), "-oci")
	repo.Proxy, repo.NoProxy, repo.Insecure, repo.InsecureOCIForceHTTP = v.field("proxy"), v.field("no-proxy"), v.flag("insecure"), v.flag("plain-http")
	repo.GitHubAppID, errApp = wholeNumber(v, "app-id", "the App ID")
	repo.GitHubAppInstallationID, errInstallation = wholeNumber(v, "installation-id", "the installation ID")
	repo.GitHubAppEnterpriseBaseURL = v.field("enterprise")
	repo.AzureTenantID, repo.AzureClientID, repo.UseAzureWorkloadIdentity = v.field("azure-tenant"), v.field("azure-client"), v.flag("azure-identity")
	return api.NewRepository{
		Repository: repo, Password: v.form.Get("password"), BearerToken: v.field("bearer"), SSHPrivateKey: v.pem("key"),
		TLSClientCertData: v.pem("certificate"), TLSClientCertKey: v.pem("certificate-key"),
		GitHubAppPrivateKey: v.pem("app-key"), GCPServiceAccountKey: v.text("google-key"), AzureClientSecret: v.field("azure-secret"),
	}, cmp.Or(errApp, errInstallation)
}

func saveRepository(exists bool) action {
	return func(v *visit) (outcome, error) {
		var saved api.Repository
		if exists {
			saved, _ = v.service.Repositories.Saved(v.ctx, v.field("url"), v.field("project"), v.flag("template")) // Saving fails too, and is recorded.
		}
		repo, err := readRepository(v, saved)
		if err != nil {
			return outcome{}, err
		}
		entered := repo != api.NewRepository{Repository: repo.Repository}
		if v.flag("no-credentials") && !entered {
			repo.Username, repo.RepositoryIdentity = "", api.RepositoryIdentity{}
		}
		form := service.RepositoryForm{
			NewRepository: repo, IsTemplate: v.flag("template"), Exists: exists, KeepCredentials: !entered && !v.flag("no-credentials"), Untested: v.flag("untested"),
		}
		return outcome{said: cmp.Or(views.When(exists, "Saved "), "Added ") + api.Redact(repo.Repo) + "."}, v.service.Repositories.Submit(v.ctx, form)
	}
}

func checkRepository(v *visit) (outcome, error) {
	address := v.form.Get("url")
	return outcome{said: "Connected to " + api.Redact(address) + "."}, v.service.Repositories.Check(v.ctx, address, v.form.Get("project"))
}

func askRemoveRepository(v *visit) (templ.Component, error) {
	repo, err := v.service.Repositories.Saved(v.ctx, v.field("url"), v.field("project"), v.flag("template"))
	if err != nil {
		return nil, err
	}
	text := "The Secret with the credentials for " + repo.Repo + " is deleted."
	if v.flag("template") {
		text += " Repositories below that URL may then be unreadable."
	} else if state, _ := v.service.Repositories.State(v.ctx, repo.Repo, repo.Project); len(state.Apps) > 0 { // One that is not listed has no apps.
		text += " It is used by " + views.Count(len(state.Apps), "app") + ", which may then be unable to read it."
	}
	return views.Confirm(views.Confirmation{
		Dialog: views.Dialog{Title: "Remove this " + repositoryNoun(v), Submit: "Remove", Destroys: true, Post: repositoryPath("/remove", repo.Repo, repo.Project, v.flag("template"))},
		Text:   text, Warnings: gitWarnings(v, repositorySetting(v)),
	}), nil
}

func removeRepository(v *visit) (outcome, error) {
	address, remove := v.form.Get("url"), v.service.Repositories.Remove
	if v.flag("template") {
		remove = v.service.Repositories.RemoveTemplate
	}
	return outcome{said: "Removed " + api.Redact(address) + "."}, remove(v.ctx, address, v.form.Get("project"))
}
