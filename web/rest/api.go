// Package rest is the HTTP API: Argo CD's routes in Argo CD's shapes, so that
// scripts keep working, and Headway's own for plans, waits and history.
//
// A handler is a function from typed parameters to a typed reply. The OpenAPI
// document is made from those same types.
package rest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"slices"

	"github.com/go-chi/chi/v5"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/auth"
	"headway/web/service"
)

const (
	appsPath = "/api/v1/applications"
	appPath  = appsPath + "/{name}"
)

// Sessions begins and ends sessions, with their cookie.
type Sessions interface {
	Begin(w http.ResponseWriter, r *http.Request, name, password string) (token string, err error)
	End(w http.ResponseWriter, r *http.Request) error
}

// Config is all that an API is given.
type Config struct {
	Service  *service.Service
	Sessions Sessions
	Version  string
	Log      *slog.Logger
}

// API holds the endpoints.
type API struct {
	apps      *service.Apps
	endpoints []endpoint
	log       *slog.Logger
}

// The handlers, by subject, each with the use cases that it needs.
type (
	sessionRoutes struct{ sessions Sessions }
	appRoutes     struct {
		apps  *service.Apps
		edits *service.Edits
	}
	operationRoutes struct {
		apps       *service.Apps
		operations *service.Operations
	}
	resourceRoutes struct {
		operationRoutes

		resources *service.Resources
	}
	historyRoutes struct {
		apps    *service.Apps
		history *service.History
	}
	setRoutes struct {
		apps *service.Apps
		sets *service.Sets
	}
	settingsRoutes struct {
		settings *service.Settings
		system   *service.System
	}
	systemRoutes struct {
		system  *service.System
		version string
		all     func() []endpoint
	}
)

// New returns the API of a service.
func New(c Config) *API {
	s := c.Service
	a, operations := &API{apps: s.Apps, log: c.Log}, operationRoutes{s.Apps, s.Operations}
	a.endpoints = slices.Concat(
		sessionRoutes{c.Sessions}.endpoints(), appRoutes{s.Apps, s.Edits}.endpoints(), operations.endpoints(), resourceRoutes{operations, s.Resources}.endpoints(),
		historyRoutes{s.Apps, s.History}.endpoints(), setRoutes{s.Apps, s.Sets}.endpoints(), accountEndpoints(), settingsRoutes{s.Settings, s.System}.endpoints(),
		systemRoutes{s.System, c.Version, func() []endpoint { return a.endpoints }}.endpoints(),
	)
	return a
}

// Routes returns every route of the API.
func (a *API) Routes() []auth.Route {
	var routes []auth.Route
	for _, e := range a.endpoints {
		routes = append(routes, auth.Route{Method: e.method, Pattern: e.pattern, Rule: e.rule, Handler: func(w http.ResponseWriter, r *http.Request) {
			err := checkProject(r)
			if err == nil {
				err = e.serve(w, r)
			}
			if err != nil {
				a.Refuse(w, r, err)
			}
		}})
	}
	return routes
}

// AppID returns the ID of the app that a request names. Like Argo CD, it takes the namespace from the query or the body.
func (a *API) AppID(r *http.Request) string {
	namespace := r.URL.Query().Get("appNamespace")
	if namespace == "" && r.ContentLength != 0 {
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
		namespace = cmp.Or(body.AppNamespace, body.Metadata.Namespace)
	}
	return a.apps.ID(namespace, chi.URLParam(r, "name"))
}

// checkProject holds a request about an app to the project that it names, if any.
func checkProject(r *http.Request) error {
	app, project := service.AppOf(r.Context()), r.URL.Query().Get("project")
	if app != nil && project != "" && project != app.Object.Spec.ProjectName() {
		return notInProject(r, project)
	}
	return nil
}

func notInProject(r *http.Request, project string) error {
	return model.Errorf(model.NotFound, "application %q not found in project %q", chi.URLParam(r, "name"), project)
}

// notFoundIfVisible turns "permission denied" into "not found" for a caller who names a project in which they would see the app.
func (a *API) notFoundIfVisible(r *http.Request, err error) error {
	project := r.URL.Query().Get("project")
	if project == "" || chi.URLParam(r, "name") == "" || !errors.Is(err, auth.ErrDenied) {
		return err
	}
	if exists, unknown := a.apps.Exists(r.Context(), project, a.AppID(r)); !exists && unknown == nil {
		return notInProject(r, project)
	}
	return err
}

// HiddenHeader marks a refusal that leaves open whether its subject is missing or forbidden.
const HiddenHeader = "Headway-Hidden"

// Failure is the body of every reply that is not a success.
type Failure struct {
	Error string `json:"error"`
	// Code is a gRPC status code.
	Code    int    `json:"code"`
	Message string `json:"message"`
}

var errMediaType = errors.New("the body must be sent with Content-Type: application/json")

func failureOf(err error) (int, Failure) {
	status := auth.Status(err)
	if errors.Is(err, errMediaType) {
		status = http.StatusUnsupportedMediaType
	}
	code := map[int]int{
		http.StatusBadRequest: 3, http.StatusUnsupportedMediaType: 3, http.StatusNotFound: 5, http.StatusForbidden: 7,
		http.StatusRequestEntityTooLarge: 8, http.StatusTooManyRequests: 8, http.StatusMethodNotAllowed: 12,
		http.StatusInternalServerError: 13, http.StatusServiceUnavailable: 14, http.StatusUnauthorized: 16,
	}[status]
	if model.CodeOf(err) == model.Conflict {
		code = 9
	}
	message := api.RedactText(err.Error())
	return status, Failure{Error: message, Code: code, Message: message}
}

// Refuse answers with an error.
func (a *API) Refuse(w http.ResponseWriter, r *http.Request, err error) {
	err = a.notFoundIfVisible(r, err)
	if auth.Hidden(err) {
		w.Header().Set(HiddenHeader, "true")
	}
	status, failure := failureOf(err)
	if status == http.StatusInternalServerError && !errors.Is(err, context.Canceled) {
		a.log.ErrorContext(r.Context(), "a request failed", "method", r.Method, "path", r.URL.Path, "error", err)
	}
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(failure) // The caller has left.
}
