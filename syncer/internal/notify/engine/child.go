package engine

import (
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/argoproj/notifications-engine/pkg/controller"
	"github.com/argoproj/notifications-engine/pkg/services"
	"github.com/argoproj/notifications-engine/pkg/subscriptions"
	httputil "github.com/argoproj/notifications-engine/pkg/util/http"
	"github.com/sirupsen/logrus"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// AnnotationPrefix begins every annotation that subscribes to something.
const AnnotationPrefix = "notifications.argoproj.io/subscri"

// The state of a child process, which answers one request at a time.
var (
	current *settings
	logged  loggedErrors
)

// loggedErrors gathers what the library only logs, such as a condition that fails.
type loggedErrors struct {
	mu    sync.Mutex
	texts []string
}

func (*loggedErrors) Levels() []logrus.Level { return []logrus.Level{logrus.ErrorLevel} }

func (l *loggedErrors) Fire(entry *logrus.Entry) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.texts = append(l.texts, entry.Message)
	return nil
}

func (l *loggedErrors) take() (texts []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	texts, l.texts = l.texts, nil
	return texts
}

var prepareChild = sync.OnceFunc(func() {
	logrus.SetOutput(io.Discard)
	logrus.AddHook(&logged)
	// The library's HTTP client prints each URL, which would fill a pipe that nobody reads. The new file takes the old one's number.
	_ = os.Stderr.Close()
	os.Stderr, _ = os.OpenFile(os.DevNull, os.O_WRONLY, 0)
})

func answer(req request) (reply, error) {
	prepareChild()
	if current == nil || current.config.Digest != req.Config.Digest {
		current = readSettings(req.Config)
		httputil.SetCertResolver(func(host string) ([]string, error) {
			if name, _, err := net.SplitHostPort(host); err == nil {
				host = name
			}
			if pem := req.Config.Certificates[host]; pem != nil {
				return []string{string(pem)}, nil
			}
			return nil, nil
		})
	}
	if logged.take(); req.Subject == nil {
		return reply{Summary: current.summary()}, nil
	}
	scope, err := newScope(current, req)
	if err != nil {
		return reply{}, err
	}
	if req.To != nil {
		return current.send(scope, req.Templates, *req.To), nil
	}
	evaluation := current.evaluate(scope, req.BuiltInOnly)
	return reply{Evaluation: evaluation, Question: scope.unanswered}, nil
}

// destinations are those of the default subscriptions, the app and its project, by trigger.
func (s *settings) destinations(scope *scope) services.Destinations {
	all := s.defaults.GetGlobalDestinations(scope.app.GetLabels())
	for _, object := range []*unstructured.Unstructured{scope.app, scope.project} {
		annotations := object.GetAnnotations()
		maps.DeleteFunc(annotations, func(key, _ string) bool { return !strings.HasPrefix(key, AnnotationPrefix) })
		all.Merge(subscriptions.NewAnnotations(annotations).GetDestinations(s.defaults.DefaultTriggers, s.defaults.ServiceDefaultTriggers))
	}
	return all.Dedup()
}

// mostDestinations is for one trigger of one app, and keeps an annotation from filling the outbox.
const mostDestinations = 20

func (s *settings) evaluate(scope *scope, builtInOnly bool) (e Evaluation) {
	problem := func(format string, args ...any) {
		e.Problems = append(e.Problems, s.scrub(fmt.Sprintf(format, args...)))
	}
	all := s.destinations(scope)
	for _, text := range logged.take() {
		problem("its subscriptions cannot be read: %s", text)
	}
	// A condition on the last operation fails until there is one, and many are written like that.
	_, hasSynced, _ := unstructured.NestedFieldNoCopy(scope.app.Object, "status", "operationState", "syncResult")

	for _, trigger := range slices.Sorted(maps.Keys(all)) {
		if builtInOnly && !IsBuiltIn(trigger) {
			continue
		}
		results, err := s.triggers.Run(trigger, scope.variables(Destination{}))
		if err != nil {
			problem("it subscribes to the trigger %q, which is missing or broken", trigger)
		}
		for _, text := range logged.take() {
			if headline, _, _ := strings.Cut(text, "\n"); hasSynced || !strings.Contains(headline, "<nil>") {
				problem("trigger.%s: %s", trigger, headline)
			}
		}
		destinations := all[trigger]
		if len(destinations) > mostDestinations {
			problem("it has more than %d recipients for the trigger %q, so none is notified", mostDestinations, trigger)
			continue
		}
		for _, to := range destinations {
			if _, ok := s.services[to.Service]; !ok {
				problem("it subscribes to the service %q, which is missing or broken", to.Service)
				continue
			}
			for _, result := range results {
				e.Conditions = append(e.Conditions, Condition{
					Trigger: trigger, Key: controller.StateItemKey(false, "", trigger, result, to), Holds: result.Triggered,
					Templates: result.Templates, To: Destination(to),
				})
			}
		}
	}
	return e
}

func (s *settings) send(scope *scope, templates []string, to Destination) reply {
	service, ok := s.services[to.Service]
	if !ok {
		return reply{Broken: fmt.Sprintf("the service %q is missing or broken", to.Service)}
	}
	notification, err := s.templates.FormatNotification(scope.variables(to), templates...)
	if scope.unanswered != nil {
		return reply{Question: scope.unanswered}
	}
	if err != nil {
		return reply{Broken: s.scrub(err.Error())}
	}
	if err := service.Send(*notification, services.Destination(to)); err != nil {
		return reply{Failed: s.scrub(err.Error())}
	}
	return reply{}
}
