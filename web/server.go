// Package web is Headway's HTTP front. It mounts the pages, REST, gRPC and the
// webhook under the base path, and puts every route behind the same checks:
// where the request comes from, who sends it, and the route's own rule.
package web

import (
	"cmp"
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
	"headway/views"
	"headway/web/argo"
	"headway/web/auth"
	"headway/web/grpc"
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
	webhook.Engine
	Alive() error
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
	grpc      *grpc.Server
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
	methods := argo.Methods(s.service, config.Version)
	s.api = rest.New(rest.Config{Service: s.service, Methods: methods, Sessions: sessions{s}, Log: config.Log})
	s.grpc = grpc.New(grpc.Config{Service: s.service, Methods: methods, Log: config.Log})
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
		{Method: http.MethodPost, Pattern: webhookPath, Rule: auth.Public(), Handler: webhook.Handler(engine).ServeHTTP},
		{Method: http.MethodPost, Pattern: "/login", Rule: auth.Public(), Handler: s.signIn},
		{Method: http.MethodPost, Pattern: "/logout", Rule: auth.Public(), Handler: s.signOut},
		{Method: http.MethodPost, Pattern: "/auth/logout", Rule: auth.Public(), Handler: s.signOut}, // argocd logout calls this one.
		{Method: http.MethodGet, Pattern: "/auth/login", Rule: auth.Public(), Handler: s.beginSSO},
		{Method: http.MethodGet, Pattern: callbackPath, Rule: auth.Public(), Handler: s.finishSSO},
		{Method: http.MethodGet, Pattern: dexPattern, Rule: auth.Public(), Handler: s.proxyDex},
		{Method: http.MethodPost, Pattern: dexPattern, Rule: auth.Public(), Handler: s.proxyDex},
		{Method: http.MethodGet, Pattern: "/applications", Rule: auth.Public(), Handler: s.redirectArgoLink},
		{Method: http.MethodGet, Pattern: "/applications/{name}", Rule: auth.Public(), Handler: s.redirectArgoLink},
		{Method: http.MethodGet, Pattern: "/applications/{namespace}/{name}", Rule: auth.Public(), Handler: s.redirectArgoLink},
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

// ServeHTTP takes the base path off the request's. Probes also answer without it, as they bypass the proxy, and so does gRPC, which has no place for one.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	setSafetyHeaders(w.Header())
	switch base, path := s.config.BasePath, r.URL.Path; {
	case grpc.Is(r) && strings.HasPrefix(path, base+"/"):
		http.StripPrefix(base, http.HandlerFunc(s.serveGRPC)).ServeHTTP(w, r)
	case grpc.Is(r):
		s.serveGRPC(w, r)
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

// serveGRPC leaves the rule of a method that is about an app to the method, which has the app's name only once it has read the request.
func (s *Server) serveGRPC(w http.ResponseWriter, r *http.Request) {
	if r, err := s.admit(r, auth.Route{Rule: s.grpc.Rule(r)}); err != nil {
		s.grpc.Refuse(w, r, err)
	} else {
		s.grpc.ServeHTTP(w, r)
	}
}

// protect runs a route's handler only for a request that passes every check.
func (s *Server) protect(route auth.Route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if route.Pattern != webhookPath { // Its limit is a setting.
			r.Body = http.MaxBytesReader(w, r.Body, maxBody)
		}
		if r, err := s.admit(r, route); err != nil {
			s.refuse(w, r, err)
		} else {
			route.Handler(w, r)
		}
	}
}

// admit returns the request with its caller, whether or not they may go on.
func (s *Server) admit(r *http.Request, route auth.Route) (*http.Request, error) {
	caller, err := s.authority.Identify(r.Context(), tokenOf(r), s.addressOf(r))
	if route.Rule.Scope == auth.ScopePublic {
		err = nil
	}
	ctx := caller.Context(r.Context())
	if route.Pattern != dexPattern { // A SAML provider's page posts to Dex, which gets no cookie of Headway's.
		err = cmp.Or(s.checkOrigin(r), err)
	}
	if err == nil {
		ctx, err = s.service.Admit(ctx, route.Rule, appOf(r, route, caller), route.Method+" "+route.Pattern)
	}
	return r.WithContext(ctx), err
}

// appOf returns the app that a request names.
func appOf(r *http.Request, route auth.Route, caller *auth.Identity) service.AppRef {
	switch {
	case route.Rule.Scope != auth.ScopeApp, !caller.SignedIn() && !caller.Anonymous:
		return service.AppRef{}
	case isAPI(r):
		return rest.AppOf(r)
	}
	return service.AppRef{Name: chi.URLParam(r, "name")}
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

// redirectArgoLink leads from the address of a page of Argo CD's to Headway's. It looks nothing up, so it tells nothing.
func (s *Server) redirectArgoLink(w http.ResponseWriter, r *http.Request) {
	page := "/apps"
	if name := chi.URLParam(r, "name"); name != "" {
		page = views.AppPath(s.service.Apps.ID(chi.URLParam(r, "namespace"), name))
	}
	http.Redirect(w, r, s.config.BasePath+page, http.StatusFound)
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
