// Package pages answers the dashboard's requests: it turns the engine's snapshots into view data,
// and forms into requests to the engine.
//
// A page is a function of the present state. The same function answers the GET and feeds the
// websocket, so a new page is live once it is in the table of pages and marks its regions with views.Live.
package pages

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"strings"

	"github.com/go-chi/chi/v5"

	"headway/static"
	"headway/store"
	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/auth"
)

// Engine is what pages ask of the engine. A method that takes a context checks the rights of the
// caller in it, names them as the actor and writes the audit entry. The others show everything.
type Engine interface {
	setEngine

	Namespace() string
	Changed() <-chan struct{}
	Apps() []*model.App
	Tree(id string) []*model.Node
	System() *model.System

	Diffs(ctx context.Context, id string) ([]model.Diff, error)
	Resource(ctx context.Context, id string, ref model.Ref) (*model.Detail, error)
	Events(ctx context.Context, id string, ref model.Ref) ([]model.Event, error)
	Logs(ctx context.Context, id string, req model.LogRequest) (io.ReadCloser, error)
	Between(ctx context.Context, id string, before, after *model.Operation) ([]model.Diff, error)

	PreviewSync(ctx context.Context, id string, req model.SyncRequest) (*model.Preview, error)
	Sync(ctx context.Context, id string, req model.SyncRequest) (string, error)
	Terminate(ctx context.Context, id string, req model.TerminateRequest) error
	Refresh(ctx context.Context, id string, hard bool) error
	PreviewDelete(ctx context.Context, id string, req model.DeleteRequest) (*model.Preview, error)
	Delete(ctx context.Context, id string, req model.DeleteRequest) error
	ConfirmDeletion(ctx context.Context, id string) error
	PauseAutoSync(ctx context.Context, id, actor string, paused bool) error
	Act(ctx context.Context, id string, req model.ActionRequest) error

	ValidateApp(ctx context.Context, app *api.Application) error
	PreviewApp(ctx context.Context, app *api.Application) (*model.Preview, error)
	CreateApp(ctx context.Context, app *api.Application) (*api.Application, error)
	UpdateApp(ctx context.Context, id string, change func(*api.Application) error) (*api.Application, error)
	PreviewAdopt(ctx context.Context, id string) (*model.Preview, error)
	Adopt(ctx context.Context, id string) error
	Release(ctx context.Context, id string) error

	AddRepository(ctx context.Context, repo model.NewRepository) error
	RemoveRepository(ctx context.Context, url, project string) error
	CheckRepository(ctx context.Context, url, project string) error
}

// Config is what New needs.
type Config struct {
	Engine Engine
	Store  *store.Store
	// BasePath is empty, or a path such as "/headway".
	BasePath string
	Log      *slog.Logger
}

// Pages is the dashboard.
type Pages struct {
	engine Engine
	store  *store.Store
	base   string
	log    *slog.Logger
	// finder matches the address that a websocket asks for to a pattern of livePages.
	finder *chi.Mux
	live   map[string]livePage
}

// livePage is an address that has a websocket.
type livePage struct {
	pattern string
	rule    auth.Rule
	show    page
}

func livePages() []livePage {
	return []livePage{
		{"/apps", auth.Filtered(), (*visit).apps},
		{"/apps/{name}", auth.OnApp(auth.Get), (*visit).appPage},
		{"/apps/{name}/compare", auth.OnApp(auth.Get), (*visit).compare},
		{"/apps/{name}/edit", auth.OnApp(auth.Update), (*visit).editApp},
		{"/new", auth.Filtered(), (*visit).newApp},
		{"/sets", auth.Filtered(), (*visit).sets},
		{"/sets/{set}", auth.Filtered(), (*visit).setPage},
		{"/history", auth.Filtered(), (*visit).historyPage},
		{"/history/{id}", auth.Filtered(), (*visit).operation},
		{"/system", auth.Filtered(), (*visit).system},
		{"/settings/repositories", auth.Filtered(), (*visit).repositories},
		{"/settings/clusters", auth.Filtered(), (*visit).clusters},
		{"/settings/projects", auth.Filtered(), (*visit).projects},
		{"/audit", auth.OnAll(auth.GetAudit), (*visit).audit},
	}
}

// New returns the dashboard.
func New(c Config) *Pages {
	p := &Pages{engine: c.Engine, store: c.Store, base: c.BasePath, log: c.Log, finder: chi.NewMux(), live: map[string]livePage{}}
	for _, page := range livePages() {
		p.finder.Get(page.pattern, http.NotFound)
		p.live[page.pattern] = page
	}
	return p
}

// Routes returns every route of the dashboard, each with the permission that it needs.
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

	get("/apps/{name}/logs", auth.OnApp(auth.Logs), p.serveLogs)
	post("/apps/{name}/refresh", auth.OnApp(auth.Get), (*visit).refresh)
	post("/apps/{name}/terminate", auth.OnApp(auth.Sync), (*visit).terminate)
	post("/apps/{name}/pause", auth.OnApp(auth.Sync), (*visit).pause)
	post("/apps/{name}/edit", auth.OnApp(auth.Update), (*visit).reviewEdit)
	post("/apps/{name}/save", auth.OnApp(auth.Update), (*visit).save)
	asked("/apps/{name}/override", auth.OnApp(auth.Update), (*visit).askOverride, (*visit).reviewOverride)
	asked("/apps/{name}/adopt", auth.OnApp(auth.Update), (*visit).askAdopt, (*visit).adopt)
	asked("/apps/{name}/release", auth.OnApp(auth.Update), (*visit).askRelease, (*visit).release)
	// The permission for these depends on the form (a rollback, one object, force), so the engine checks it.
	asked("/apps/{name}/sync", auth.OnApp(auth.Get), (*visit).askSync, (*visit).sync)
	asked("/apps/{name}/delete", auth.OnApp(auth.Get), (*visit).askDelete, (*visit).delete)
	asked("/apps/{name}/confirm", auth.OnApp(auth.Get), (*visit).askConfirm, (*visit).confirm)
	asked("/apps/{name}/act", auth.OnApp(auth.Get), (*visit).askAct, (*visit).act)

	post("/sets/{set}/refresh", auth.Filtered(), (*visit).refreshSet)
	asked("/sets/{set}/confirm", auth.Filtered(), (*visit).askConfirmSet, (*visit).confirmSet)

	post("/bulk/review", auth.Filtered(), (*visit).reviewBulkSync)
	post("/bulk/sync", auth.Filtered(), (*visit).bulkSync)
	post("/bulk/refresh", auth.Filtered(), (*visit).bulkRefresh)
	post("/new", auth.Filtered(), (*visit).reviewNew)
	post("/new/save", auth.Filtered(), (*visit).create)
	post("/settings/repositories/check", auth.Filtered(), (*visit).checkRepository)
	asked("/settings/repositories/add", auth.Filtered(), (*visit).askAddRepository, (*visit).addRepository)
	asked("/settings/repositories/remove", auth.Filtered(), (*visit).askRemoveRepository, (*visit).removeRepository)
	return routes
}
