package rest

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"

	"headway/syncer/model"
	"headway/web/auth"
	"headway/web/rpc"
	"headway/web/service"
)

type system struct{ *service.Service }

func (a system) methods() []rpc.Method {
	return []rpc.Method{
		method(rpc.Get("/api/v1/system"), auth.Filtered(), rpc.Unary(func(ctx context.Context, _ rpc.Empty) (*model.System, error) {
			return a.System.Get(ctx), nil
		}), "Read the state of Headway and of what it depends on, as far as the caller may see it."),
		method(rpc.Get("/api/v1/system/notifications"), service.ReadNotifications.Rule, rpc.Unary(func(ctx context.Context, _ rpc.Empty) (model.Notifications, error) {
			return a.Notifications.Status(ctx)
		}), "Read the state of each notification service, and which triggers and subscriptions do not work."),
		method(rpc.Post("/api/v1/system/notifications/test", "*"), service.SendTest.Rule, rpc.Unary(func(ctx context.Context, q testRequest) (rpc.Empty, error) {
			return rpc.Empty{}, a.Notifications.SendTest(ctx, q.Service, q.Recipient)
		}), "Send a test through a notification service, and wait for its answer."),
	}
}

type testRequest struct {
	Service   string `json:"service"`
	Recipient string `json:"recipient,omitempty"`
}

// endpoints are those whose replies have no Go type. all returns every endpoint of the API.
func (a system) endpoints(all func() []endpoint) []endpoint {
	file := func(pattern string, rule auth.Rule, media string, serve func(http.ResponseWriter, *http.Request) error, summary string) endpoint {
		return endpoint{Route: rpc.Get(pattern)[0], summary: summary, rule: rule, media: media, serve: serve}
	}
	openAPI := func(w http.ResponseWriter, _ *http.Request) error {
		data, err := json.Marshal(describe(all()))
		if err == nil {
			writeJSON(w, data)
		}
		return err
	}
	return []endpoint{
		file("/api/openapi.json", auth.Filtered(), jsonType, openAPI, "Read this document."),
		file("/api/v1/system/bundle", service.ExportBundle.Rule, "application/zip", a.bundle, "Download a support bundle."),
		file("/metrics", service.ReadMetrics.Rule, "text/plain", a.metrics, "Read the Prometheus metrics."),
		file("/api/badge", auth.Public(), svgType, a.badge, "Draw the status of the app with name and namespace, or of all the apps of each project. It needs statusbadge.enabled."),
	}
}

// bundle builds the whole file first, so that a failure is an error and not a damaged download.
func (a system) bundle(w http.ResponseWriter, r *http.Request) error {
	var bundle bytes.Buffer
	if err := a.System.Bundle(r.Context(), &bundle); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/zip")
	w.Header().Set("Content-Disposition", `attachment; filename="headway-support.zip"`)
	_, _ = bundle.WriteTo(w) // The caller has left.
	return nil
}

func (a system) metrics(w http.ResponseWriter, r *http.Request) error {
	metrics, err := a.System.Metrics(r.Context())
	if err == nil {
		metrics.ServeHTTP(w, r)
	}
	return err
}
