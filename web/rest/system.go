package rest

import (
	"bytes"
	"context"
	"net/http"

	"headway/syncer/model"
	"headway/web/auth"
)

func (a *API) systemEndpoints() []endpoint {
	return []endpoint{
		{http.MethodGet, "/api/version", "Read Headway's version.", auth.Filtered(), typed(a.getVersion)},
		{http.MethodGet, "/api/openapi.json", "Read this document.", auth.Filtered(), raw(jsonType, a.getOpenAPI)},
		{http.MethodGet, "/api/v1/system", "Read the state of Headway and of what it depends on, as far as the caller may see it.", auth.Filtered(), typed(a.getSystem)},
		{http.MethodGet, "/api/v1/system/bundle", "Download a support bundle.", auth.OnAll(auth.ExportSystem), raw("application/zip", a.getBundle)},
		{http.MethodGet, "/metrics", "Read the Prometheus metrics.", auth.OnAll(auth.GetSystem), raw("text/plain", a.getMetrics)},
	}
}

// version has Argo CD's capital letter.
type version struct {
	Version string `json:"Version"`
}

func (a *API) getVersion(context.Context, none) (version, error) { return version{a.version}, nil }

func (a *API) getOpenAPI(w http.ResponseWriter, _ *http.Request, _ none) error {
	return writeJSON(w, describe(a.endpoints()))
}

func (a *API) getSystem(ctx context.Context, _ none) (*model.System, error) {
	return auth.From(ctx).System(a.engine.System()), nil
}

// getBundle builds the whole file first, so that a failure is an error and not a damaged download.
func (a *API) getBundle(w http.ResponseWriter, r *http.Request, _ none) error {
	var bundle bytes.Buffer
	if err := a.engine.Bundle(r.Context(), &bundle); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/zip")
	w.Header().Set("Content-Disposition", `attachment; filename="headway-support.zip"`)
	_, _ = bundle.WriteTo(w) // The caller has left.
	return nil
}

func (a *API) getMetrics(w http.ResponseWriter, r *http.Request, _ none) error {
	a.engine.Metrics().ServeHTTP(w, r)
	return nil
}
