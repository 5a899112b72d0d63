package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"headway/syncer/api"
	"headway/syncer/internal/source"
)

// repositorySeries count the requests to repositories of one protocol.
type repositorySeries struct {
	requests *prometheus.CounterVec
	duration *prometheus.HistogramVec
	// failures are by the type of the request.
	failures map[string]*prometheus.CounterVec
}

// newRepositorySeries takes, for each type of request, its word in the name of the series of its failures.
func newRepositorySeries(registry *prometheus.Registry, protocol string, words map[string]string) repositorySeries {
	prefix, labels := "argocd_"+protocol+"_", []string{"repo", "request_type"}
	s := repositorySeries{
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{Name: prefix + "request_total", Help: "Requests to repositories."}, labels),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: prefix + "request_duration_seconds", Help: "Seconds that a request to a repository took.", Buckets: []float64{0.1, 0.25, 0.5, 1, 2, 4, 10, 20},
		}, labels),
		failures: map[string]*prometheus.CounterVec{},
	}
	registry.MustRegister(s.requests, s.duration)
	for requestType, word := range words {
		s.failures[requestType] = prometheus.NewCounterVec(prometheus.CounterOpts{Name: prefix + word + "_fail_total", Help: "Such requests that failed."}, []string{"repo"})
		registry.MustRegister(s.failures[requestType])
	}
	return s
}

func (s repositorySeries) count(req source.Request) {
	url := api.Redact(req.URL)
	s.requests.WithLabelValues(url, req.Type).Inc()
	s.duration.WithLabelValues(url, req.Type).Observe(req.Took.Seconds())
	// Each starts at 0, or increase() would miss a repository's first failure.
	for requestType, failures := range s.failures {
		failures.WithLabelValues(url).Add(one(req.Failed && requestType == req.Type))
	}
}
