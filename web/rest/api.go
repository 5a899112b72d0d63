// Package rest is the HTTP API: Argo CD's methods on Argo CD's routes, so that
// scripts keep working, and Headway's own for plans, waits and history.
//
// The OpenAPI document is made from the types of the methods.
package rest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"cmp"

	"github.com/go-chi/chi/v5"

	"headway/syncer/model"
	"headway/web/auth"
	"headway/web/rpc"
	"headway/web/service"
)

// Sessions begins and ends sessions, with their cookie.
type Sessions interface {
	Begin(w http.ResponseWriter, r *http.Request, name, password string) (token string, err error)
	End(w http.ResponseWriter, r *http.Request) error
}

// Config is all that an API is given.
type Config struct {
	Service *service.Service
	// Methods are Argo CD's.
	Methods  []rpc.Method
	Sessions Sessions
	Log      *slog.Logger
}

// API holds the endpoints.
type API struct {
	endpoints []endpoint
	log       *slog.Logger
}

// endpoint is a route, with what the OpenAPI document says of it.
type endpoint struct {
	rpc.Route
	summary string
	rule    auth.Rule
	// request and reply are nil where there is none. media is the type of the reply.
	request, reply reflect.Type
	media          string
	// serve returns nil once it has begun to write.
	serve func(http.ResponseWriter, *http.Request) error
}

// New returns the API of a service.
func New(c Config) *API {
	a, s := &API{log: c.Log}, c.Service
	for _, m := range slices.Concat(c.Methods, ssoMethods(), plans{s}.methods(), history{s}.methods(), system{s}.methods()) {
		for _, route := range m.Routes {
			a.endpoints = append(a.endpoints, endpointOf(s, &m, route))
		}
	}
	a.endpoints = slices.Concat(a.endpoints, sessions{c.Sessions}.endpoints(), system{s}.endpoints(func() []endpoint { return a.endpoints }))
	return a
}

func method(routes rpc.Routes, rule auth.Rule, handler rpc.Handler, summary string) rpc.Method {
	return rpc.Method{Routes: routes, Rule: rule, Handler: handler, Summary: summary}
}

func endpointOf(s *service.Service, m *rpc.Method, route rpc.Route) endpoint {
	e := endpoint{Route: route, summary: m.Summary, rule: m.Rule, request: m.Request, reply: m.Reply, media: jsonType}
	if m.Streams {
		e.media = linesType
	}
	e.serve = func(w http.ResponseWriter, r *http.Request) error {
		c := newConn(w, r, &e, m)
		return c.finish(m.Serve(r.Context(), s, c))
	}
	return e
}

var placeholder = regexp.MustCompile(`{([\w.]+?)(\.\.\.)?}`)

// pattern is the route as chi takes it. The name of an app is always {name}, whichever field of the request it goes into.
func (e *endpoint) pattern() string {
	named := e.rule.Scope != auth.ScopeApp
	return placeholder.ReplaceAllStringFunc(e.Pattern, func(text string) string {
		switch {
		case strings.HasSuffix(text, "...}"):
			return "*"
		case !named:
			named = true
			return "{name}"
		}
		return text
	})
}

// Routes returns every route of the API.
func (a *API) Routes() []auth.Route {
	var routes []auth.Route
	for _, e := range a.endpoints {
		routes = append(routes, auth.Route{Method: e.Verb, Pattern: e.pattern(), Rule: e.rule, Handler: func(w http.ResponseWriter, r *http.Request) {
			if err := e.serve(w, r); err != nil {
				a.Refuse(w, r, err)
			}
		}})
	}
	return routes
}

// AppOf returns the app that a request names. Like Argo CD, it takes the namespace from the query or the body.
func AppOf(r *http.Request) service.AppRef {
	query := r.URL.Query()
	app := service.AppRef{Name: chi.URLParam(r, "name"), Namespace: query.Get("appNamespace"), Project: query.Get("project")}
	if strings.HasSuffix(r.URL.Path, "/"+app.Name+"/links") {
		app.Namespace = cmp.Or(query.Get("namespace"), app.Namespace)
	}
	if app.Namespace == "" && r.ContentLength != 0 {
		// A body that is cut or is not JSON fails again, with its message, when the handler reads it.
		data, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(data), r.Body))
		var body struct {
			AppNamespace string `json:"appNamespace"`
			Metadata     struct {
				Namespace string `json:"namespace"`
			} `json:"metadata"`
		}
		_ = json.Unmarshal(data, &body)
		app.Namespace = cmp.Or(body.AppNamespace, body.Metadata.Namespace)
	}
	return app
}

// HiddenHeader marks a refusal that leaves open whether its subject is missing or forbidden.
const HiddenHeader = "Headway-Hidden"

var errMediaType = model.Errorf(model.Invalid, "the body must be sent with Content-Type: application/json")

// Refuse answers with an error.
func (a *API) Refuse(w http.ResponseWriter, r *http.Request, err error) {
	if auth.Hidden(err) {
		w.Header().Set(HiddenHeader, "true")
	}
	if rpc.IsBug(err) {
		a.log.ErrorContext(r.Context(), "a request failed", "method", r.Method, "path", r.URL.Path, "error", err)
	}
	status := auth.Status(err)
	if errors.Is(err, errMediaType) {
		status = http.StatusUnsupportedMediaType
	}
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(rpc.FailureOf(err)) // The caller has left.
}
