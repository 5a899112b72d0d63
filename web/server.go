// Package web is Headway's HTTP front. It mounts the pages, the API and the
// webhook under the base path, and puts every route behind the same checks:
// where the request comes from, who sends it, and the route's own rule.
package web

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"

	"headway/store"
	"headway/syncer/model"
	"headway/web/auth"
	"headway/web/pages"
	"headway/web/rest"
	"headway/web/service"
	"headway/web/webhook"
)

const (
	// maxBody is above the largest object that Kubernetes stores.
	maxBody     = 4 << 20
	webhookPath = "/api/webhook"
)

// Engine is all that the server needs of the engine.
type Engine interface {
	service.Engine
	auth.Engine
	Alive() error
	RefreshRepositories(urls []string)
}

// Config is all that a Server is given.
type Config struct {
	Engine  Engine
	Store   *store.Store
	Version string
	// BasePath is empty, or a path such as "/headway".
	BasePath string
	// TrustedProxies are the sources whose X-Forwarded-For is believed.
	TrustedProxies []netip.Prefix
	Log            *slog.Logger
}

// Server answers every request to the main port.
type Server struct {
	config    Config
	authority *auth.Authority
	service   *service.Service
	api       *rest.API
	// refusePage answers a browser with a page that shows the error.
	refusePage func(http.ResponseWriter, *http.Request, error)
	origins    *http.CrossOriginProtection
	routes     []auth.Route
	router     http.Handler
}

// New mounts every route. It fails if one names no rule.
func New(config Config) (*Server, error) {
	s := &Server{config: config, authority: auth.New(config.Engine, config.Store, config.Log), origins: http.NewCrossOriginProtection()}
	s.service = service.New(config.Engine, config.Store)
	s.api = rest.New(rest.Config{Service: s.service, Sessions: sessions{s}, Version: config.Version, Log: config.Log})
	site := pages.New(pages.Config{Service: s.service, BasePath: config.BasePath, Log: config.Log})
	s.refusePage = site.Refuse
	s.routes = slices.Concat(s.ownRoutes(), s.api.Routes(), site.Routes())
	var err error
	s.router, err = s.mount(s.routes)
	return s, err
}

func (s *Server) ownRoutes() []auth.Route {
	engine := s.config.Engine
	return []auth.Route{
		{Method: http.MethodGet, Pattern: "/healthz", Rule: auth.Public(), Handler: probe(engine.Alive)},
		{Method: http.MethodGet, Pattern: "/readyz", Rule: auth.Public(), Handler: probe(engine.Ready)},
		{Method: http.MethodPost, Pattern: webhookPath, Rule: auth.Public(), Handler: webhook.Handler(engine.Access, engine.RefreshRepositories).ServeHTTP},
		{Method: http.MethodPost, Pattern: "/login", Rule: auth.Public(), Handler: s.signIn},
		{Method: http.MethodPost, Pattern: "/logout", Rule: auth.Public(), Handler: s.signOut},
		{Method: http.MethodGet, Pattern: "/auth/login", Rule: auth.Public(), Handler: s.beginSSO},
		{Method: http.MethodGet, Pattern: callbackPath, Rule: auth.Public(), Handler: s.finishSSO},
	}
}

// Routes returns every route that the server answers.
func (s *Server) Routes() []auth.Route { return s.routes }

func (s *Server) mount(routes []auth.Route) (http.Handler, error) {
	router := chi.NewRouter()
	router.Use(middleware.GetHead, middleware.Compress(3))
	for _, route := range routes {
		if err := route.Check(); err != nil {
			return nil, err
		}
		router.Method(route.Method, route.Pattern, s.protect(route))
	}
	router.NotFound(s.refusing(model.Errorf(model.NotFound, "there is nothing at this address")))
	router.MethodNotAllowed(s.refusing(auth.ErrMethod))
	return router, nil
}

// refusing answers every caller who is signed in with err.
func (s *Server) refusing(err error) http.HandlerFunc {
	return s.protect(auth.Route{Rule: auth.Filtered(), Handler: func(w http.ResponseWriter, r *http.Request) { s.refuse(w, r, err) }})
}

// ServeHTTP takes the base path off the request's. Probes also answer without it, as they bypass the proxy.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	setSafetyHeaders(w.Header())
	switch base, path := s.config.BasePath, r.URL.Path; {
	case strings.HasPrefix(path, base+"/"):
		http.StripPrefix(base, s.router).ServeHTTP(w, r)
	case path == "/healthz" || path == "/readyz":
		s.router.ServeHTTP(w, r)
	case path == "/" || path == base:
		http.Redirect(w, r, base+"/", http.StatusFound)
	default:
		http.NotFound(w, r)
	}
}

// protect runs a route's handler only for a request that passes every check.
func (s *Server) protect(route auth.Route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if route.Pattern != webhookPath { // Its limit is a setting.
			r.Body = http.MaxBytesReader(w, r.Body, maxBody)
		}
		caller, err := s.authority.Identify(r.Context(), tokenOf(r), s.addressOf(r))
		if route.Rule.Scope == auth.ScopePublic {
			err = nil
		}
		ctx := caller.Context(r.Context())
		if foreign := s.checkOrigin(r); foreign != nil {
			err = foreign
		}
		if err == nil {
			appID := s.appID(r, route, caller)
			ctx, err = s.service.Admit(ctx, route.Rule, appID)
			err = s.noteDenial(ctx, route, appID, err)
		}
		if r = r.WithContext(ctx); err != nil {
			s.refuse(w, r, err)
			return
		}
		route.Handler(w, r)
	}
}

// noteDenial records a refused change. While the apps are still being listed, a missing one is no denial.
func (s *Server) noteDenial(ctx context.Context, route auth.Route, appID string, err error) error {
	switch caller := auth.From(ctx); {
	case !errors.Is(err, auth.ErrDenied):
	case appID != "" && s.config.Engine.Ready() != nil:
		return service.ErrNotListed
	case route.Method != http.MethodGet && caller.SignedIn():
		caller.Audit(ctx, "denied", appID, route.Method+" "+route.Pattern, err)
	}
	return err
}

// appID returns the ID of the app that a request names.
func (s *Server) appID(r *http.Request, route auth.Route, caller *auth.Identity) string {
	switch {
	case route.Rule.Scope != auth.ScopeApp, !caller.SignedIn() && !caller.Anonymous:
		return ""
	case isAPI(r):
		return s.api.AppID(r)
	}
	return chi.URLParam(r, "name")
}

func isAPI(r *http.Request) bool {
	return strings.HasPrefix(r.URL.Path, "/api/") || r.URL.Path == "/metrics"
}

// refuse answers in the caller's own form: JSON, a way to the sign-in page, or a page.
func (s *Server) refuse(w http.ResponseWriter, r *http.Request, err error) {
	switch {
	case isAPI(r):
		s.api.Refuse(w, r, err)
	case !errors.Is(err, auth.ErrSignIn):
		s.refusePage(w, r, err)
	case isUpgrade(r):
		http.Error(w, auth.ErrSignIn.Error(), http.StatusUnauthorized)
	default:
		s.sendToSignIn(w, r)
	}
}

func (s *Server) sendToSignIn(w http.ResponseWriter, r *http.Request) {
	code, back := "", r.URL.RequestURI()
	if tokenOf(r) != "" {
		code = auth.SignInEnded
	}
	partial := r.Header.Get("Hx-Request") != ""
	if partial || r.Method != http.MethodGet {
		// Come back to the page that the person was on, not to a fragment or a form's target.
		back = ""
		if page, err := url.Parse(r.Referer()); err == nil && page.Path != "" {
			back = strings.TrimPrefix(page.RequestURI(), s.config.BasePath)
		}
	}
	if partial {
		w.Header().Set("Hx-Redirect", s.signInPage(code, back))
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	http.Redirect(w, r, s.signInPage(code, back), http.StatusSeeOther)
}

// probe answers "ok" or 503. Anyone may ask, so the reason is left to the log.
func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if check() != nil {
			http.Error(w, "not ok: Headway's log has the reason", http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	}
}
