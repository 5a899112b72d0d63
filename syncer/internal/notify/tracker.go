package notify

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/notify/engine"
	"headway/syncer/model"
)

// mostStates is how many of one app may wait to be evaluated. Past that, older ones are passed over.
const mostStates = 64

// State is an app at one moment. Nothing that it points to is changed.
type State struct {
	ID string
	// Cluster is as in outbox.Header.
	Cluster string
	// Stored is the Application as the API server has it, and Verdict the status that Headway would write.
	Stored  *api.Application
	Verdict *api.ApplicationStatus
	// Compared means that the verdict is newer than the last operation's end, and than WriterSince.
	Compared bool
	// WriterSince is when this process began to run the app. It is zero while it does not.
	WriterSince time.Time
	// ArgoStatus marks a stored status that Argo CD wrote.
	ArgoStatus bool
	// Trouble, and the timeline of the last operation, may be nil.
	Trouble   *model.Wait
	Operation *model.Operation
}

// step is what makes a state worth evaluating even if a newer one follows at once.
type step struct {
	operation, trouble string
	phase              api.OperationPhase
	sync               api.SyncCode
	health             api.HealthCode
	compared, deleting bool
	timeline           bool
}

func (s *State) step() step {
	at := step{
		operation: operation.LastID(s.Stored), sync: s.Verdict.Sync.Status, health: s.Verdict.Health.Status,
		compared: s.Compared, deleting: s.Stored.DeletionTimestamp != nil, trouble: CauseID(s.Stored, s.Trouble),
	}
	if state := s.Stored.Status.OperationState; state != nil {
		at.phase, at.timeline = state.Phase, s.Operation != nil && s.Operation.ID == at.operation
	}
	return at
}

// awaitsVerdict marks an operation that has ended, beside a verdict from before it. Together they could pass for a healthy deploy.
func (s *State) awaitsVerdict() bool {
	state := s.Stored.Status.OperationState
	return !s.Compared && state != nil && state.Phase.Ended()
}

// application is what triggers read.
func (s *State) application() *api.Application {
	app := *operation.WithoutNotes(s.Stored)
	app.APIVersion, app.Kind = api.GroupVersion.String(), api.ApplicationKind.Kind
	if s.Compared {
		app.Status = *s.Verdict
		app.Status.OperationState, app.Status.History = operation.WithoutNotes(s.Stored).Status.OperationState, s.Stored.Status.History
	}
	return app.Masked()
}

// job is a state that is yet to be evaluated.
type job struct {
	*State
	// takeover marks the first since this process became the app's writer.
	takeover bool
	// overtaken marks the end of an operation that another followed before there was a verdict.
	overtaken bool
}

// tracker follows one app.
type tracker struct {
	uid types.UID
	id  string

	mu       sync.Mutex
	latest   *State
	jobs     []*job
	problems []string
	gone     bool

	// The rest belongs to the one worker that has the app.
	working
}

// working is what evaluations keep from one to the next.
type working struct {
	failures int
	// written has the annotations as the API server last answered with them, which the app's loop may not have seen yet.
	written annotated
	// unfinished is a transaction that has failed halfway.
	unfinished *transaction
	// cause is the ID of the last that was seen, first at causeSince. calmSince is when the app was first seen well again.
	cause                 string
	causeSince, calmSince time.Time
	answers               map[question]engine.Answer
}

// wants reports whether anything may be sent about an app.
func (s *setup) wants(app *api.Application) bool {
	reported := s.hosts && slices.ContainsFunc(app.Spec.AllSources(), func(src api.Source) bool {
		_, ok := reportedTo(s.snapshot, src.RepoURL, app.Spec.ProjectName())
		return ok
	})
	if reported || s.engine == nil {
		return reported
	}
	subscribes := func(annotations map[string]string) bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(annotations)), func(key string) bool { return strings.HasPrefix(key, engine.AnnotationPrefix) })
	}
	project, _ := s.snapshot.Project(app.Spec.ProjectName())
	return s.engine.Data["subscriptions"] != "" || subscribes(app.Annotations) || subscribes(cmp.Or(project, &api.AppProject{}).Annotations)
}

// see reports whether there is something to evaluate.
func (t *tracker) see(state *State, s *setup) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	before := t.latest
	t.latest = state
	takeover := before == nil || !before.WriterSince.Equal(state.WriterSince)
	if takeover {
		t.jobs, t.problems = nil, nil
	}
	if s.engine == nil && !s.hosts {
		return false
	}
	// Most states differ from the last in nothing that counts here. A change of the settings calls repeat.
	sameStep := !takeover && before.step() == state.step()
	if sameStep && before.Stored == state.Stored {
		return false
	}
	if state.WriterSince.IsZero() || !s.wants(state.Stored) {
		t.problems = nil
		return false
	}
	if takeover {
		t.jobs = append(t.jobs, &job{State: state, takeover: true})
		return true
	}
	if before.awaitsVerdict() && operation.LastID(before.Stored) != operation.LastID(state.Stored) {
		t.jobs = append(t.jobs, &job{State: before, overtaken: true})
	}
	// The first may be in a worker's hands.
	if n := len(t.jobs); n > 1 && (sameStep || n >= mostStates) {
		t.jobs = t.jobs[:n-1]
	}
	t.jobs = append(t.jobs, &job{State: state})
	return true
}

// repeat has the latest state evaluated again, and reports whether there is something to evaluate.
func (t *tracker) repeat(s *setup) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.latest == nil || t.gone || t.latest.WriterSince.IsZero() || !s.wants(t.latest.Stored) {
		t.problems = nil
	} else if len(t.jobs) < 2 {
		t.jobs = append(t.jobs, &job{State: t.latest})
	}
	return len(t.jobs) > 0
}

// application is nil until a state has been seen.
func (t *tracker) first() *job {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.jobs) == 0 {
		return nil
	}
	return t.jobs[0]
}

func (t *tracker) done(finished *job) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.jobs = slices.DeleteFunc(t.jobs, func(j *job) bool { return j == finished })
}

// end notes that the app has gone, and reports whether nothing is left to evaluate.
func (t *tracker) end() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.gone = true
	return len(t.jobs) == 0
}

func (t *tracker) ended() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.gone
}

// setProblems reports whether they have changed.
func (t *tracker) setProblems(problems []string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	before := t.problems
	t.problems = problems
	return !slices.Equal(before, problems)
}

func (t *tracker) currentProblems() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.problems
}
