// Package engine runs Argo CD's notifications-engine: it reads argocd-notifications-cm, evaluates triggers, fills in
// templates and calls services. All of that happens in child processes, as a trigger or a template may never end,
// and the library's services take no deadline.
package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/script/isolate"
	"headway/syncer/model"
)

const (
	// sendTimeout covers the few retries that the library makes by itself.
	sendTimeout = 30 * time.Second
	// mostQuestions is how many things one call may ask of repositories.
	mostQuestions = 8
)

var child = isolate.Define("notifications", isolate.Limits{MemoryBytes: 256 << 20, CPU: 5 * time.Second, OutputBytes: 1 << 20}, answer)

func init() { child.ServeIfChild() }

// Config is the settings of notifications. It holds secrets.
type Config struct {
	// Digest changes with the rest.
	Digest string
	// Data is argocd-notifications-cm, Secret is argocd-notifications-secret, and Certificates is argocd-tls-certs-cm.
	Data                 map[string]string
	Secret, Certificates map[string][]byte
}

// Subject is what triggers and templates read.
type Subject struct {
	// App is an Application, and Project its AppProject, which may be missing.
	App     json.RawMessage `json:"app"`
	Project json.RawMessage `json:"project,omitempty"`
	Facts   Facts           `json:"facts"`
}

// Destination is a service of the Config, and whom it is to reach.
type Destination struct {
	Service   string `json:"service"`
	Recipient string `json:"recipient,omitempty"`
}

// Condition is one of a trigger, for one destination.
type Condition struct {
	Trigger string
	// Key is the name under which Argo CD's notifications controller would remember it.
	Key       string
	Holds     bool
	Templates []string
	To        Destination
}

// Summary is what a Config offers, and what is wrong with it.
type Summary struct {
	Services []model.NotificationService
	Problems []string
}

// Evaluation is the state of every trigger that an app subscribes to.
type Evaluation struct {
	Conditions []Condition
	Problems   []string
}

// Question is what a trigger or a template wants to know of the app's repository: a commit, or with none the app's details.
type Question struct{ Commit string }

// Answer has the part that was asked for, or an error.
type Answer struct {
	Question
	Metadata model.CommitDetails
	Details  model.SourceDetails
	// Overrides are the Helm parameters that the app sets.
	Overrides []api.HelmParameter
	Err       string
}

// Ask answers a Question.
type Ask func(context.Context, Question) Answer

// request has a Subject to evaluate, with Templates a notification to send, and with neither asks for a Summary.
type request struct {
	Config      *Config
	Subject     *Subject
	BuiltInOnly bool
	Templates   []string
	To          *Destination
	Answers     []Answer
}

type reply struct {
	Summary    Summary
	Evaluation Evaluation
	// Question means that the rest is void, and nothing was sent.
	Question *Question
	// Broken is a fault of the settings, and Failed one of the service.
	Broken, Failed string
}

func call(ctx context.Context, f *isolate.Func[request, reply], key isolate.Key, req request, ask Ask) (reply, error) {
	for len(req.Answers) <= mostQuestions {
		bounded, cancel := context.WithTimeout(ctx, sendTimeout)
		got, err := f.Call(bounded, key, req)
		if cancel(); err != nil || got.Question == nil {
			return got, err
		}
		req.Answers = append(req.Answers, ask(ctx, *got.Question))
	}
	return reply{}, fmt.Errorf("asked for more than %d commits", mostQuestions)
}

// Summarize reads a Config.
func Summarize(ctx context.Context, config *Config) (Summary, error) {
	got, err := call(ctx, child, isolate.Key{Code: config.Digest}, request{Config: config}, nil)
	return got.Summary, err
}

// Evaluate runs the triggers that an app subscribes to, or with builtInOnly those of them that Argo CD lacks.
func Evaluate(ctx context.Context, config *Config, app string, subject *Subject, builtInOnly bool, ask Ask) (Evaluation, error) {
	got, err := call(ctx, child, isolate.Key{Code: config.Digest, Subject: app}, request{Config: config, Subject: subject, BuiltInOnly: builtInOnly}, ask)
	return got.Evaluation, err
}

// ErrTemplate is wrapped by the error of a notification that could not be put together, so that its service was not called.
var ErrTemplate = errors.New("the notification cannot be made")

// Sender sends one notification at a time, in a process that no other shares.
type Sender struct{ child *isolate.Func[request, reply] }

// NewSender starts nothing. Slack's threads are known only to the process that began them, so with threads it is kept for long.
func NewSender(threads bool) Sender {
	if threads {
		return Sender{child.Dedicated(7 * 24 * time.Hour)}
	}
	return Sender{child.Dedicated(0)}
}

// Send returns once the service has accepted the notification. Its error holds no secret.
func (s Sender) Send(ctx context.Context, config *Config, subject *Subject, templates []string, to Destination, ask Ask) error {
	key := isolate.Key{Code: fmt.Sprint(config.Digest, templates)}
	got, err := call(ctx, s.child, key, request{Config: config, Subject: subject, Templates: templates, To: &to}, ask)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("it did not answer within %s", sendTimeout)
	case err != nil:
		return fmt.Errorf("%w: the template %w", ErrTemplate, err)
	case got.Broken != "":
		return fmt.Errorf("%w: %s", ErrTemplate, got.Broken)
	case got.Failed != "":
		return errors.New(got.Failed)
	}
	return nil
}
