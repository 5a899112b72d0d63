// Package metrics serves Headway's Prometheus series. It counts events as it is told of them,
// and reads all that is a matter of present state at each scrape.
package metrics

import (
	"cmp"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"headway/syncer/api"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/source"
	"headway/syncer/model"
)

// State is the engine as a scrape reads it.
type State interface {
	App(id string) (*model.App, bool)
	Apps() []*model.App
	Sets() []*model.Set
	System() *model.System
	ConfiguredClusters() []api.Cluster
}

// Metrics is safe for concurrent use.
type Metrics struct {
	state State
	// leased returns nil while this process holds the Lease.
	leased   func() error
	registry *prometheus.Registry

	reconcile    *prometheus.HistogramVec
	setReconcile *prometheus.HistogramVec
	git, oci     repositorySeries
	signIns      *prometheus.CounterVec

	// The counts of each app are plain numbers, as a fleet has tens of thousands of them.
	mu    sync.Mutex
	byApp map[string]*appCounts
}

type appCounts struct {
	requests map[kube.Request]uint64
	syncs    map[syncOutcome]uint64
	syncTime time.Duration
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
	m.setReconcile = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "argocd_appset_reconcile", Help: "Seconds that a round of an ApplicationSet took.",
	}, []string{"namespace", "name"})
	m.signIns = prometheus.NewCounterVec(prometheus.CounterOpts{Name: "argocd_login_request_total", Help: "Sign-ins with a password."}, []string{"status"})
	m.git = newRepositorySeries(m.registry, "git", map[string]string{"ls-remote": "lsremote", "fetch": "fetch"})
	m.oci = newRepositorySeries(m.registry, "oci", map[string]string{"ls-remote": "resolve_revision", "fetch": "extract"})
	m.registry.MustRegister(m.reconcile, m.setReconcile, m.signIns, m,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Add serves the series of another part too.
func (m *Metrics) Add(series prometheus.Collector) { m.registry.MustRegister(series) }

// Handler serves every series in Prometheus's format.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

// Compared counts a comparison.
func (m *Metrics) Compared(obj *api.Application, server string, took time.Duration) {
	m.reconcile.WithLabelValues(obj.Namespace, server).Observe(took.Seconds())
}

// SetReconciled counts a round of a set.
func (m *Metrics) SetReconciled(namespace, name string, took time.Duration) {
	m.setReconcile.WithLabelValues(namespace, name).Observe(took.Seconds())
}

// ForgetSet drops the counts of a set that has gone.
func (m *Metrics) ForgetSet(namespace, name string) {
	m.setReconcile.DeleteLabelValues(namespace, name)
}

// SignIn counts an attempt to sign in with a password.
func (m *Metrics) SignIn(succeeded bool) {
	m.signIns.WithLabelValues(map[bool]string{true: "success", false: "failure"}[succeeded]).Inc()
}

// SourceRequest counts a request to a repository. A Helm repository counts as git, so that an alert covers it too.
func (m *Metrics) SourceRequest(req source.Request) {
	if req.Protocol == source.OCI {
		m.oci.count(req)
	} else {
		m.git.count(req)
	}
}

// KubeRequest counts a request to a cluster, if it was for an app.
func (m *Metrics) KubeRequest(req kube.Request) {
	m.count(req.App, func(counts *appCounts) { counts.requests[req]++ })
}

// OperationEnded counts the end of a sync.
func (m *Metrics) OperationEnded(id string, state *api.OperationState) {
	if sync := state.Operation.Sync; sync != nil {
		m.count(id, func(counts *appCounts) {
			counts.syncs[syncOutcome{state.Phase, sync.DryRun}]++
			counts.syncTime += cmp.Or(state.FinishedAt, &state.StartedAt).Sub(state.StartedAt.Time)
		})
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
		return appCounts{requests: maps.Clone(counts.requests), syncs: maps.Clone(counts.syncs), syncTime: counts.syncTime}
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
