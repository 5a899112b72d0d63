// Package pages answers the dashboard's requests: it turns the service's answers into view data,
// and forms into requests to the service.
//
// A page is a function of the present state. The same function answers the GET and feeds the
// websocket, so a new page is live once it is in the table of pages and marks its regions with views.Live.
package pages

import (
	"log/slog"
	"net/http"
	"strings"

	"github.com/go-chi/chi/v5"

	"headway/static"
	"headway/web/auth"
	"headway/web/service"
)

// Config is what New needs.
type Config struct {
	Service *service.Service
	// BasePath is empty, or a path such as "/headway".
	BasePath string
	Log      *slog.Logger
}

// Pages is the dashboard.
type Pages struct {
	service *service.Service
	base    string
	log     *slog.Logger
	// finder matches the address that a websocket asks for to a pattern of livePages.
	finder   *chi.Mux
	live     map[string]livePage
	drawings drawings
}

// livePage is an address that has a websocket.
type livePage struct {
	pattern string
	rule    auth.Rule
	show    page
}

func livePages() []livePage {
	return []livePage{
		{"/apps", auth.Filtered(), appsPage},
		{"/apps/{name}", service.GetApp.Rule, appPage},
		{"/apps/{name}/edit", service.UpdateApp.Rule, editAppPage},
		{"/new", auth.Filtered(), newAppPage},
		{"/sets", auth.Filtered(), setsPage},
		{"/sets/{set}", auth.Filtered(), setPage},
		{"/history", auth.Filtered(), historyPage},
		{"/history/{id}", auth.Filtered(), operationPage},
		{"/changes", auth.Filtered(), changesPage},
		{"/deploys", auth.Filtered(), deploysPage},
		{"/system", auth.Filtered(), systemPage},
		{repositoriesPath, auth.Filtered(), repositoriesPage},
		{hostsPath, service.ListCertificates.Rule, hostsPage},
		{clustersPath, auth.Filtered(), clustersPage},
		{projectsPath, auth.Filtered(), projectsPage},
		{accountsPath, auth.Filtered(), accountsPage},
		{notificationsPath, service.ReadNotifications.Rule, notificationsPage},
		{"/plan", auth.Filtered(), planPage},
		{"/audit", service.ReadAudit.Rule, auditPage},
	}
}

// New returns the dashboard.
func New(c Config) *Pages {
	p := &Pages{service: c.Service, base: c.BasePath, log: c.Log, finder: chi.NewMux(), live: map[string]livePage{}}
	for _, page := range livePages() {
		p.finder.Get(page.pattern, http.NotFound)
		p.live[page.pattern] = page
	}
	return p
}

// Routes returns every route of the dashboard, each with the rule of its use case.
func (p *Pages) Routes() []auth.Route {
	var routes []auth.Route
	get := func(pattern string, rule auth.Rule, handler http.HandlerFunc) {
		routes = append(routes, auth.Route{Method: http.MethodGet, Pattern: pattern, Rule: rule, Handler: handler})
	}
	post := func(pattern string, rule auth.Rule, do action) {
		routes = append(routes, auth.Route{Method: http.MethodPost, Pattern: pattern, Rule: rule, Handler: p.serveAction(do)})
	}
	asked := func(pattern string, rule auth.Rule, ask dialog, do action) {
		get(pattern, rule, p.serveDialog(ask))
		post(pattern, rule, do)
	}

	get("/static/*", auth.Public(), func(w http.ResponseWriter, r *http.Request) {
		static.Serve(w, r, strings.TrimPrefix(r.URL.Path, "/static/"))
	})
	get("/login", auth.Public(), p.serveSignIn)
	get("/", auth.Filtered(), p.redirect("/apps"))
	get("/settings", auth.Filtered(), p.redirect("/settings/repositories"))
	get("/live", auth.Filtered(), p.serveLive)
	get("/jump", auth.Filtered(), p.serveJump)
	for _, page := range livePages() {
		get(page.pattern, page.rule, p.servePage(page.show))
	}

	get("/apps/{name}/logs", service.ReadLogs.Rule, p.serveLogs)
	get("/apps/{name}/parameters", service.GetApp.Rule, p.serveParameters)
	post("/apps/{name}/refresh", service.GetApp.Rule, refresh)
	post("/apps/{name}/terminate", service.Terminate.Rule, terminate)
	post("/apps/{name}/pause", service.Pause.Rule, pause)
	post("/apps/{name}/edit", service.UpdateApp.Rule, reviewEdit)
	post("/apps/{name}/save", service.UpdateApp.Rule, submitEdit)
	asked("/apps/{name}/override", service.UpdateApp.Rule, askOverride, reviewOverride)
	asked("/apps/{name}/adopt", service.Adopt.Rule, askAdopt, adopt)
	asked("/apps/{name}/release", service.Release.Rule, askRelease, release)
	// The permission for these depends on the form (a rollback, one object, force), so only the service checks it.
	asked("/apps/{name}/sync", service.GetApp.Changing(service.Sync.Change), askSync, submitSync)
	asked("/apps/{name}/delete", service.GetApp.Changing(service.DeleteApp.Change), askDelete, submitDelete)
	asked("/apps/{name}/confirm", service.GetApp.Changing("confirm-deletion"), askConfirm, submitConfirm)
	asked("/apps/{name}/act", service.GetApp.Changing("resource-action"), askAct, submitAction)

	post("/sets/{set}/refresh", auth.Filtered(), refreshSet)
	asked("/sets/{set}/confirm", auth.Filtered(), askConfirmSet, confirmSet)

	post("/bulk/review", auth.Filtered(), reviewBulkSync)
	post("/bulk/sync", auth.Filtered(), bulkSync)
	post("/bulk/refresh", auth.Filtered(), bulkRefresh)
	post("/new", auth.Filtered(), reviewNew)
	post("/new/save", auth.Filtered(), submitNew)
	post("/new/switch", auth.Filtered(), switchEditor)
	post("/new/parameters", auth.Filtered(), showParameters)

	post(repositoriesPath+"/check", auth.Filtered(), checkRepository)
	asked(repositoriesPath+"/add", auth.Filtered(), askAddRepository, saveRepository(false))
	asked(repositoriesPath+"/edit", auth.Filtered(), askEditRepository, saveRepository(true))
	asked(repositoriesPath+"/remove", auth.Filtered(), askRemoveRepository, removeRepository)
	asked(hostsPath+"/add", service.AddCertificates.Rule, askAddHost, addHost)
	asked(hostsPath+"/remove", service.RemoveCertificates.Rule, askRemoveHost, removeHost)
	post(clustersPath+"/check", auth.Filtered(), checkCluster)
	asked(clustersPath+"/add", auth.Filtered(), askAddCluster, addCluster)
	asked(clustersPath+"/edit", auth.Filtered(), askEditCluster, editCluster)
	asked(clustersPath+"/remove", auth.Filtered(), askRemoveCluster, removeCluster)
	asked(projectsPath+"/add", auth.Filtered(), askAddProject, addProject)
	asked(projectsPath+"/edit", auth.Filtered(), askEditProject, editProject(readProject))
	asked(projectsPath+"/role", auth.Filtered(), askRole, editProject(readRole))
	asked(projectsPath+"/window", auth.Filtered(), askWindow, editProject(readWindow))
	asked(projectsPath+"/remove", auth.Filtered(), askRemoveProject, removeProject)
	asked(accountsPath+"/password", auth.Filtered(), askPassword, setPassword)
	asked(accountsPath+"/token", auth.Filtered(), askToken, makeToken)
	asked(accountsPath+"/revoke", auth.Filtered(), askRevoke, revokeToken)
	get("/audit/export", service.ReadAudit.Rule, p.serveAuditExport)
	asked(notificationsPath+"/test", service.SendTest.Rule, askTest, sendTest)
	get("/plan/result", auth.Filtered(), p.servePlan)
	return routes
}
