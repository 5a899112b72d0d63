package syncer

import (
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"headway/syncer/api"
	"headway/syncer/internal/cluster"
	"headway/syncer/internal/source"
)

// metrics counts events. All that is a matter of present state is read at each scrape: see series.go.
type metrics struct {
	engine   *Engine
	registry *prometheus.Registry

	reconcile   *prometheus.HistogramVec
	gitRequests *prometheus.CounterVec
	gitDuration *prometheus.HistogramVec

	// The counts of each app are plain numbers, as a fleet has tens of thousands of them.
	mu    sync.Mutex
	byApp map[string]*appCounts
}

type appCounts struct {
	requests map[cluster.Request]uint64
	syncs    map[syncOutcome]uint64
}

type syncOutcome struct {
	phase  api.OperationPhase
	dryRun bool
}

func newMetrics(e *Engine) *metrics {
	m := &metrics{engine: e, registry: prometheus.NewRegistry(), byApp: map[string]*appCounts{}}
	m.reconcile = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "argocd_app_reconcile", Help: "Seconds that a comparison took.", Buckets: prometheus.ExponentialBuckets(0.25, 2, 7),
	}, []string{"namespace", "dest_server"})
	m.gitRequests = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "argocd_git_request_total", Help: "Requests to git repositories.",
	}, []string{"repo", "request_type"})
	m.gitDuration = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "argocd_git_request_duration_seconds", Help: "Seconds that a request to a git repository took.", Buckets: []float64{0.1, 0.25, 0.5, 1, 2, 4, 10, 20},
	}, []string{"repo", "request_type"})
	m.registry.MustRegister(m.reconcile, m.gitRequests, m.gitDuration, m,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Metrics serves every series in Prometheus's format.
func (e *Engine) Metrics() http.Handler {
	return promhttp.HandlerFor(e.metrics.registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

func (m *metrics) compared(obj *api.Application, server string, took time.Duration) {
	m.reconcile.WithLabelValues(obj.Namespace, server).Observe(took.Seconds())
}

func (m *metrics) gitRequest(url, requestType string, took time.Duration) {
	m.gitRequests.WithLabelValues(source.Redact(url), requestType).Inc()
	m.gitDuration.WithLabelValues(source.Redact(url), requestType).Observe(took.Seconds())
}

func (m *metrics) kubeRequest(req cluster.Request) {
	m.count(req.App, func(counts *appCounts) { counts.requests[req]++ })
}

func (m *metrics) operationEnded(id string, state *api.OperationState) {
	if sync := state.Operation.Sync; sync != nil {
		m.count(id, func(counts *appCounts) { counts.syncs[syncOutcome{state.Phase, sync.DryRun}]++ })
	}
}

func (m *metrics) count(id string, add func(*appCounts)) {
	if _, err := m.engine.apps.find(id); err != nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byApp[id] == nil {
		m.byApp[id] = &appCounts{requests: map[cluster.Request]uint64{}, syncs: map[syncOutcome]uint64{}}
	}
	add(m.byApp[id])
}

func (m *metrics) counts(id string) appCounts {
	m.mu.Lock()
	defer m.mu.Unlock()
	if counts := m.byApp[id]; counts != nil {
		return appCounts{requests: maps.Clone(counts.requests), syncs: maps.Clone(counts.syncs)}
	}
	return appCounts{}
}

func (m *metrics) forget(a *app) {
	if _, err := m.engine.apps.find(a.id); err == nil {
		return // An app of the same name has taken its place.
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.byApp, a.id)
}
