package notify

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"headway/syncer/internal/notify/engine"
	"headway/syncer/internal/notify/outbox"
	"headway/syncer/model"
)

// mostProblems is how many the System page lists.
const mostProblems = 20

func (n *Notifier) lanes() []outbox.Lane {
	if box := n.outbox.Load(); box != nil {
		return box.Lanes()
	}
	return nil
}

// Status returns the services, and what does not work.
func (n *Notifier) Status() model.Notifications {
	n.mu.Lock()
	status := model.Notifications{Services: slices.Clone(n.summary.Services), Problems: slices.Clone(n.summary.Problems)}
	if n.fault.Error != "" {
		status.Problems = append(status.Problems, n.fault.Error)
	}
	apps := slices.Collect(maps.Values(n.apps))
	n.mu.Unlock()

	affected := map[string][]string{}
	for _, t := range apps {
		for _, problem := range t.currentProblems() {
			affected[problem] = append(affected[problem], t.id)
		}
	}
	for _, problem := range slices.Sorted(maps.Keys(affected)) {
		ids := slices.Compact(slices.Sorted(slices.Values(affected[problem])))
		who := "app " + ids[0]
		if len(ids) > 1 {
			who += " and " + model.Count(len(ids)-1, "other")
		}
		status.Problems = append(status.Problems, who+": "+problem)
	}

	for _, lane := range n.lanes() {
		if at := slices.IndexFunc(status.Services, func(s model.NotificationService) bool { return serviceLane(s.Name) == lane.Name }); at >= 0 {
			status.Services[at].Contact, status.Services[at].Waiting = lane.Contact, lane.Waiting
		}
	}
	if err := n.config.Gate.Triggers(); err != nil && len(status.Services) > 0 {
		status.Note = model.Sentence(err.Error())
	}
	return status
}

// Parts are for the System page. There are none where nothing is set up.
func (n *Notifier) Parts() (parts []model.Part) {
	n.mu.Lock()
	readAt := n.summarizedAt
	n.mu.Unlock()
	if status := n.Status(); len(status.Services)+len(status.Problems) > 0 {
		part := model.Part{Name: "Notifications", Detail: model.JoinNonEmpty(" ", model.Count(len(status.Services), "service")+".", status.Note)}
		if part.Error = strings.Join(status.Problems[:min(len(status.Problems), mostProblems)], "\n"); part.Error == "" {
			part.LastSuccess = readAt
		}
		parts = append(parts, part)
	}
	for _, lane := range n.lanes() {
		parts = append(parts, model.Part{Name: lane.Name, Contact: lane.Contact, Detail: model.Count(lane.Waiting, "message") + " waiting"})
	}
	return parts
}

// SendTest sends one message past the outbox, and returns the service's answer.
func (n *Notifier) SendTest(ctx context.Context, service, recipient string) error {
	s := n.currentSetup()
	if s.engine == nil || !slices.ContainsFunc(n.Status().Services, func(known model.NotificationService) bool { return known.Name == service }) {
		return model.Errorf(model.NotFound, "argocd-notifications-cm has no service %q that can be read", service)
	}
	select {
	case n.testing <- struct{}{}:
		defer func() { <-n.testing }()
	default:
		return model.Errorf(model.Conflict, "another test is being sent")
	}
	subject := &engine.Subject{App: []byte("{}"), Facts: engine.Facts{URL: s.link(&n.config, "/settings/notifications")}}
	err := n.tester.Send(ctx, s.engine, subject, []string{engine.TestTemplate}, engine.Destination{Service: service, Recipient: recipient}, nil)
	if err != nil {
		return model.Errorf(model.Unavailable, "the service %s did not take the test: %w", service, err)
	}
	return nil
}

// Series are the notifier's metrics.
func (n *Notifier) Series() prometheus.Collector { return n.series }

// series has Argo CD's two counters, and reads the rest at each scrape.
type series struct {
	notifier                *Notifier
	deliveries, evaluations *prometheus.CounterVec
	waiting, problems       *prometheus.Desc
}

func newSeries(n *Notifier) *series {
	return &series{
		notifier: n,
		deliveries: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "argocd_notifications_deliveries_total", Help: "Tries to deliver a notification.",
		}, []string{"trigger", "service", "succeeded"}),
		evaluations: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "argocd_notifications_trigger_eval_total", Help: "Evaluations of a trigger's condition.",
		}, []string{"name", "triggered"}),
		waiting:  prometheus.NewDesc("headway_outbox_messages", "Messages that are yet to be delivered.", []string{"to"}, nil),
		problems: prometheus.NewDesc("headway_notification_problems", "Keys, triggers and subscriptions that do not work.", nil, nil),
	}
}

func (s *series) delivered(trigger, service string, succeeded bool) {
	s.deliveries.WithLabelValues(trigger, service, strconv.FormatBool(succeeded)).Inc()
}

func (s *series) evaluated(trigger string, holds bool) {
	s.evaluations.WithLabelValues(trigger, strconv.FormatBool(holds)).Inc()
}

// Describe implements prometheus.Collector.
func (s *series) Describe(out chan<- *prometheus.Desc) {
	s.deliveries.Describe(out)
	s.evaluations.Describe(out)
	out <- s.waiting
	out <- s.problems
}

// Collect implements prometheus.Collector.
func (s *series) Collect(out chan<- prometheus.Metric) {
	s.deliveries.Collect(out)
	s.evaluations.Collect(out)
	for _, lane := range s.notifier.lanes() {
		out <- prometheus.MustNewConstMetric(s.waiting, prometheus.GaugeValue, float64(lane.Waiting), lane.Name)
	}
	out <- prometheus.MustNewConstMetric(s.problems, prometheus.GaugeValue, float64(len(s.notifier.Status().Problems)))
}
