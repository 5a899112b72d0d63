// Package metrics serves Headway's Prometheus series. It counts events as it is told of them,
// and reads all that is a matter of present state at each scrape.
package metrics

import (
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"headway/syncer/api"
	"headway/syncer/internal/kube"
	"headway/syncer/model"
)

// State is the engine as a scrape reads it.
type State interface {
	App(id string) (*model.App, bool)
	Apps() []*model.App
	Sets() []*model.Set
	System() *model.System
}

// Metrics is safe for concurrent use.
type Metrics struct {
	state State
	// leased returns nil while this process holds the Lease.
	leased   func() error
	registry *prometheus.Registry

	reconcile   *prometheus.HistogramVec
	gitRequests *prometheus.CounterVec
	gitDuration *prometheus.HistogramVec

	// The counts of each app are plain numbers, as a fleet has tens of thousands of them.
	mu    sync.Mutex
	byApp map[string]*appCounts
}

type appCounts struct {
	requests map[kube.Request]uint64
	syncs    map[syncOutcome]uint64
}

type syncOutcome struct {
	phase  api.OperationPhase
	dryRun bool
}

// New returns the series of an engine.
func New(state State, leased func() error) *Metrics {
	m := &Metrics{state: state, leased: leased, registry: prometheus.NewRegistry(), byApp: map[string]*appCounts{}}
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

// Handler serves every series in Prometheus's format.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

// Compared counts a comparison.
func (m *Metrics) Compared(obj *api.Application, server string, took time.Duration) {
	m.reconcile.WithLabelValues(obj.Namespace, server).Observe(took.Seconds())
}

// GitRequest counts a request to a repository.
func (m *Metrics) GitRequest(url, requestType string, took time.Duration) {
	m.gitRequests.WithLabelValues(api.Redact(url), requestType).Inc()
	m.gitDuration.WithLabelValues(api.Redact(url), requestType).Observe(took.Seconds())
}

// KubeRequest counts a request to a cluster, if it was for an app.
func (m *Metrics) KubeRequest(req kube.Request) {
	m.count(req.App, func(counts *appCounts) { counts.requests[req]++ })
}

// OperationEnded counts the end of a sync.
func (m *Metrics) OperationEnded(id string, state *api.OperationState) {
	if sync := state.Operation.Sync; sync != nil {
		m.count(id, func(counts *appCounts) { counts.syncs[syncOutcome{state.Phase, sync.DryRun}]++ })
	}
}

func (m *Metrics) count(id string, add func(*appCounts)) {
	if _, ok := m.state.App(id); !ok {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byApp[id] == nil {
		m.byApp[id] = &appCounts{requests: map[kube.Request]uint64{}, syncs: map[syncOutcome]uint64{}}
	}
	add(m.byApp[id])
}

func (m *Metrics) counts(id string) appCounts {
	m.mu.Lock()
	defer m.mu.Unlock()
	if counts := m.byApp[id]; counts != nil {
		return appCounts{requests: maps.Clone(counts.requests), syncs: maps.Clone(counts.syncs)}
	}
	return appCounts{}
}

// Forget drops the counts of an app that has gone, unless another of the same name has taken its place.
func (m *Metrics) Forget(id string) {
	if _, ok := m.state.App(id); ok {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.byApp, id)
}
