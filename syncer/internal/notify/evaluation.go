package notify

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/notify/engine"
	"headway/syncer/internal/notify/outbox"
)

// evaluation works out what one state of an app calls for, and has that saved.
type evaluation struct {
	config  *Config
	setup   *setup
	ledger  *ledger
	series  *series
	tracker *tracker
	job     *job
	now     time.Time

	// problems are for the System page, and again is when time alone may change the outcome.
	problems []string
	again    time.Time
}

// draft is the outcome for one reading of the annotations.
type draft struct {
	*memory
	app      appKey
	serial   int64
	messages []*outbox.Message[letter]
	// holding has the keys of the conditions that hold.
	holding map[string]bool
}

func (e *evaluation) run(ctx context.Context) error {
	t, stored := e.tracker, e.job.Stored
	if t.unfinished != nil && t.unfinished.ledger == e.ledger {
		if err := e.commit(ctx, t.unfinished, t.written); err != nil {
			return err
		}
	}
	if t.unfinished = nil; e.job.takeover {
		t.working = working{failures: t.failures}
	}
	from := annotatedOf(stored.ResourceVersion, stored.Annotations)
	if t.written != (annotated{}) && (t.written.version == "" || control.Newer(t.written.version, from.version)) {
		from = t.written
	}

	for fresh := false; ; fresh = true {
		d, err := e.decide(ctx, from)
		if err != nil {
			return err
		}
		changes := d.changes(from)
		if len(changes) == 0 {
			return nil
		}
		if !fresh {
			// The watch may not show yet what another writer has sent.
			now, exists, err := e.ledger.read(ctx, d.app)
			if err != nil {
				return err
			}
			if exists && (now.own != from.own || now.argo != from.argo) {
				from, t.written = now, now
				continue
			}
		}
		return e.commit(ctx, &transaction{ledger: e.ledger, app: d.app, cluster: e.job.Cluster, messages: d.messages, changes: changes}, from)
	}
}

func (e *evaluation) commit(ctx context.Context, tx *transaction, before annotated) (err error) {
	t := e.tracker
	t.unfinished = tx
	if t.written, err = tx.commit(ctx, before); err == nil {
		t.unfinished = nil
	}
	return err
}

func (e *evaluation) decide(ctx context.Context, from annotated) (*draft, error) {
	stored := e.job.Stored
	d := &draft{memory: readMemory(stored.UID, from), app: appKey{stored.Namespace, stored.Name, stored.UID}, holding: map[string]bool{}}
	d.serial, e.problems = d.Serial+1, nil

	// What holds when Headway takes an app over, or takes the place of the notifications controller, is old.
	besideArgo := e.config.Gate.Triggers() != nil
	allOld := e.job.takeover && stored.Status.Sync.Status != "" && (!d.known || e.job.ArgoStatus)
	argosOld := d.BesideArgo && !besideArgo
	if allOld {
		d.TakenOver, d.Stuck = takenOverAt(stored, e.now).Unix(), nil
	}
	if !allOld && !e.job.overtaken && e.job.awaitsVerdict() {
		return d, nil
	}
	d.BesideArgo = besideArgo

	app := e.job.application()
	if e.job.overtaken {
		app = new(*app)
		app.Status.Health = api.HealthStatus{Status: api.Progressing, LastTransitionTime: app.Status.Health.LastTransitionTime}
	}
	if err := e.commitStatus(d, allOld); err != nil || e.setup.engine == nil {
		return d, err
	}
	subject, err := e.subject(app, d.memory)
	if err != nil {
		return nil, err
	}
	result, err := engine.Evaluate(ctx, e.setup.engine, e.job.ID, subject, besideArgo, e.ask(app))
	if err != nil {
		return nil, fmt.Errorf("a trigger %w", err)
	}
	e.problems = append(e.problems, result.Problems...)
	for _, c := range result.Conditions {
		builtIn := engine.IsBuiltIn(c.Trigger)
		known := d.sentOf(builtIn)
		e.series.evaluated(c.Trigger, c.Holds)
		d.holding[c.Key] = c.Holds
		switch _, done := known[c.Key]; {
		case !c.Holds:
			delete(known, c.Key)
		case done:
		case allOld || (argosOld && !builtIn):
			known[c.Key] = e.now.Unix()
		default:
			header := outbox.Header{Lane: serviceLane(c.To.Service), Chain: e.job.ID + " " + c.To.Recipient, About: c.Trigger + " of " + e.job.ID}
			body := &letter{Notification: &notification{Trigger: c.Trigger, Templates: c.Templates, To: c.To, Subject: subject}}
			if err := e.post(d, header, body, receipt{Key: c.Key, BuiltIn: builtIn}); err != nil {
				return nil, err
			}
		}
	}
	if d.Sent.trim(d.holding); !besideArgo {
		d.argo.trim(d.holding)
	}
	return d, nil
}

// post adds a message to the draft. One for a lane that is full is left unrecorded, for a later evaluation.
func (e *evaluation) post(d *draft, header outbox.Header, body *letter, r receipt) error {
	if waiting, _ := e.ledger.outbox.Waiting(header.Lane, ""); waiting >= outbox.MostPerLane {
		e.problems = append(e.problems, fmt.Sprintf("%s has %d messages waiting, and takes no more", header.Lane, outbox.MostPerLane))
		e.retryAt(e.now.Add(time.Minute))
		return nil
	}
	header.Cluster = e.job.Cluster
	// Messages of one state keep their order through a restart.
	header.At, r.App, r.Serial, body.Receipt = e.now.Add(time.Duration(len(d.messages))), d.app, d.serial, &r
	m, err := outbox.NewMessage(fmt.Sprint(r, header.Lane, header.Chain), header, body)
	d.messages = append(d.messages, m)
	d.record(r, e.now)
	return err
}

func (e *evaluation) retryAt(at time.Time) {
	if e.again.IsZero() || at.Before(e.again) {
		e.again = at
	}
}

func (e *evaluation) subject(app *api.Application, m *memory) (subject *engine.Subject, err error) {
	subject = &engine.Subject{Facts: e.facts(m)}
	if project, ok := e.setup.snapshot.Project(app.Spec.ProjectName()); ok {
		if subject.Project, err = json.Marshal(project); err != nil {
			return nil, err
		}
		subject.Project = api.RedactJSON(subject.Project)
	}
	subject.App, err = json.Marshal(app)
	return subject, err
}

// question is one that a trigger has asked while the app was at these revisions.
type question struct {
	engine.Question
	generation string
}

// ask spares the repository a request at each evaluation.
func (e *evaluation) ask(app *api.Application) engine.Ask {
	const mostKept = 16
	ask, t := askRepositories(e.config.Repositories, app), e.tracker
	return func(ctx context.Context, q engine.Question) engine.Answer {
		sources, _ := json.Marshal(app.Spec.AllSources()) // They were decoded from JSON.
		key := question{q, fmt.Sprint(app.Status.Sync.AllRevisions(), string(sources))}
		answer, known := t.answers[key]
		if known {
			return answer
		}
		if answer = ask(ctx, q); answer.Err != "" {
			e.retryAt(e.now.Add(time.Minute))
			return answer
		}
		if t.answers == nil || len(t.answers) >= mostKept {
			t.answers = map[question]engine.Answer{}
		}
		t.answers[key] = answer
		return answer
	}
}

// askRepositories answers from an app's first source, or for a commit from the source that is at it.
func askRepositories(repositories Repositories, app *api.Application) engine.Ask {
	return func(ctx context.Context, q engine.Question) engine.Answer {
		ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
		defer cancel()
		answer, sources := engine.Answer{Question: q}, app.Spec.AllSources()
		if len(sources) == 0 {
			answer.Err = "the app has no source"
			return answer
		}
		src := sources[0]
		var err error
		if q.Commit == "" {
			if answer.Details, err = repositories.SourceDetails(ctx, app.Spec.ProjectName(), src); src.Helm != nil {
				answer.Overrides = src.Helm.Parameters
			}
		} else {
			at := slices.Index(app.Status.Sync.AllRevisions(), q.Commit)
			if at < 0 || at >= len(sources) {
				at = max(0, slices.IndexFunc(sources, func(s api.Source) bool { return s.Chart == "" }))
			}
			src = sources[at]
			src.TargetRevision = q.Commit
			details, failure := repositories.RevisionDetails(ctx, app.Spec.ProjectName(), src)
			answer.Metadata, err = details.Commit, failure
		}
		if err != nil {
			answer.Err = api.RedactText(err.Error())
		}
		return answer
	}
}
