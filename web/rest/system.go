package rest

import (
	"bytes"
	"context"
	"net/http"

	"headway/syncer/model"
	"headway/web/auth"
	"headway/web/service"
)

func (a systemRoutes) endpoints() []endpoint {
	return []endpoint{
		{http.MethodGet, "/api/version", "Read Headway's version.", auth.Filtered(), typed(a.getVersion)},
		{http.MethodGet, "/api/openapi.json", "Read this document.", auth.Filtered(), raw(jsonType, a.getOpenAPI)},
		{http.MethodGet, "/api/v1/system", "Read the state of Headway and of what it depends on, as far as the caller may see it.", auth.Filtered(), typed(a.getSystem)},
		{http.MethodGet, "/api/v1/system/bundle", "Download a support bundle.", service.ExportBundle.Rule, raw("application/zip", a.getBundle)},
		{http.MethodGet, "/metrics", "Read the Prometheus metrics.", service.ReadMetrics.Rule, raw("text/plain", a.getMetrics)},
	}
}

// version has Argo CD's capital letter.
type version struct {
	Version string `json:"Version"`
}

func (a systemRoutes) getVersion(context.Context, none) (version, error) {
	return version{a.version}, nil
}

func (a systemRoutes) getOpenAPI(w http.ResponseWriter, _ *http.Request, _ none) error {
	return writeJSON(w, describe(a.all()))
}

func (a systemRoutes) getSystem(ctx context.Context, _ none) (*model.System, error) {
	return a.system.Get(ctx), nil
}

// getBundle builds the whole file first, so that a failure is an error and not a damaged download.
func (a systemRoutes) getBundle(w http.ResponseWriter, r *http.Request, _ none) error {
	var bundle bytes.Buffer
	if err := a.system.Bundle(r.Context(), &bundle); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/zip")
	w.Header().Set("Content-Disposition", `attachment; filename="headway-support.zip"`)
	_, _ = bundle.WriteTo(w) // The caller has left.
	return nil
}

func (a systemRoutes) getMetrics(w http.ResponseWriter, r *http.Request, _ none) error {
	metrics, err := a.system.Metrics(r.Context())
	if err == nil {
		metrics.ServeHTTP(w, r)
	}
	return err
}
