package reconcile

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/autosync"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/model"
)

var (
	errDown    = errors.New("it does not answer")
	errStandby = model.Errorf(model.Refused, "another process holds the Lease")
)

// nothing is the content of a cluster that has none of the app's objects, and drifted that of one that was changed by hand.
const nothing, drifted = 0, -1

// fake is all that lies around the controller: an API server with one Application, a repository,
// a cluster, and two processes of which one holds the Lease. It checks the engine's rules as it goes.
type fake struct {
	t     *testing.T
	rng   *rand.Rand
	now   time.Time
	trace []string

	app *api.Application
	// commits has, for each commit, a number that changes with the app's manifests. live is that of the cluster.
	commits          []int
	live             int
	gitDown, apiDown bool

	processes  [2]*process
	writer     *process
	leaseSince time.Time

	// deployed is the commit that was last synced to, rollbacks aside, and over has the operations that must never run again.
	deployed, rolledBackFrom int
	over                     map[string]bool
}

func newFake(t *testing.T, seed uint64, policy *api.SyncPolicy) *fake {
	f := &fake{t: t, rng: rand.New(rand.NewPCG(seed, 0)), now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), commits: []int{1}, over: map[string]bool{}}
	f.app = &api.Application{
		ObjectMeta: metav1.ObjectMeta{Name: "web", UID: "1", ResourceVersion: "1", Finalizers: []string{api.FinalizerResources}},
		Spec:       api.ApplicationSpec{Source: &api.Source{RepoURL: "https://git.example/shop"}, SyncPolicy: policy},
	}
	f.processes = [2]*process{f.start("a"), f.start("b")}
	f.giveLease(f.processes[0])
	return f
}

func (f *fake) note(format string, args ...any) {
	f.trace = append(f.trace, f.now.Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

func (f *fake) require(holds bool, rule string) {
	f.t.Helper()
	if !holds {
		f.t.Fatalf("broken: %s\n%s", rule, strings.Join(f.trace[max(0, len(f.trace)-60):], "\n"))
	}
}

// edit stores a new version as the API server would, with its times cut to seconds.
func (f *fake) edit(change func(*api.Application)) {
	next := f.app.DeepCopy()
	change(next)
	version, _ := strconv.Atoi(f.app.ResourceVersion)
	next.ResourceVersion = strconv.Itoa(version + 1)
	data, err := json.Marshal(next)
	f.app = new(api.Application)
	f.require(err == nil && json.Unmarshal(data, f.app) == nil, "the Application has a JSON form")
	if state := f.app.Status.OperationState; state != nil && state.Phase.Ended() {
		f.over[operation.LastID(f.app)] = true
	}
}

func (f *fake) head() int { return len(f.commits) - 1 }

func (f *fake) contentAt(revision string) int {
	commit, _ := strconv.Atoi(revision)
	return f.commits[commit]
}

func (f *fake) giveLease(p *process) {
	f.now = f.now.Add(time.Millisecond)
	f.writer, f.leaseSince = p, f.now
	p.reconcile()
}

// request asks for a sync or a rollback, unless one is in progress.
func (f *fake) request(req model.SyncRequest) {
	if operation.InProgress(f.app) || f.app.DeletionTimestamp != nil {
		return
	}
	op, err := operation.NewSync(f.app, req, false, operation.Digest(f.app.ResourceVersion))
	f.require(err == nil, "the request is valid")
	f.edit(func(app *api.Application) {
		if app.Operation, app.Status.OperationState = &op, nil; req.Rollback != nil {
			f.rolledBackFrom = f.deployed
			metav1.SetMetaDataAnnotation(&app.ObjectMeta, api.AnnotationRolledBack, f.writer.state.RollbackBaseline(app))
		}
	})
}

// process is one Headway. Its watch and its copy of the repository lag until they are told otherwise.
type process struct {
	*fake
	name     string
	state    State
	seen     *Object
	commit   int
	findings Findings

	due       Due
	inbox     []Message
	jobs      []job
	requeueAt time.Time
	// effects are those of the last reconciliation, and writes counts the patches and operations of all.
	effects []Effect
	writes  int
	// cause is why the operation that runs was canceled.
	cause error
}

// job is the next step of an effect.
type job struct {
	name string
	run  func()
}

func (f *fake) start(name string) *process {
	return &process{fake: f, name: name, state: NewState(f.app, f.now), seen: NewObject(f.app), commit: f.head()}
}

func (p *process) watch() {
	if p.seen.ResourceVersion != p.app.ResourceVersion {
		p.seen = NewObject(p.app)
	}
}

func (p *process) post(m Message) { p.inbox = append(p.inbox, m) }

func (p *process) pending(name string) int {
	return slices.IndexFunc(p.jobs, func(j job) bool { return j.name == name })
}

func (p *process) add(name string, run func()) {
	p.require(p.pending(name) < 0, "only one "+name+" runs at a time")
	p.jobs = append(p.jobs, job{name, run})
}

// finish takes one step of an effect, and reconciles.
func (p *process) finish(at int) {
	j := p.jobs[at]
	p.jobs = slices.Delete(p.jobs, at, at+1)
	p.note("%s: %s", p.name, j.name)
	j.run()
	p.reconcile()
}

func (p *process) reconcile() {
	p.now = p.now.Add(time.Millisecond)
	seen := Observed{
		App: p.seen, Requested: p.due, Messages: p.inbox, Random: p.rng.Uint64(), Cluster: Cluster{Connection: 1},
		Gate: Gate{Refusal: errStandby}, Settings: Settings{Poll: 3 * time.Minute, Window: func(time.Time) *model.Wait { return nil }},
	}
	if p.writer == p {
		seen.Gate = Gate{LeaseSince: p.leaseSince}
	}
	before := p.seen.DeepCopy()
	state, result := Reconcile(p.state, seen, p.now)
	again, resultAgain := Reconcile(p.state, seen, p.now)
	p.require(reflect.DeepEqual(before, p.seen.Application) && reflect.DeepEqual(state, again) && reflect.DeepEqual(result, resultAgain),
		"Reconcile changes nothing that it is given, and gives the same answer twice")
	if state.Operation.Phase != p.state.Operation.Phase {
		p.note("%s is %v", p.name, state.Operation.Phase)
	}
	p.state, p.due, p.inbox, p.requeueAt, p.effects = state, 0, nil, result.RequeueAt, result.Effects
	for _, effect := range result.Effects {
		p.begin(effect)
	}
}

func (p *process) begin(effect Effect) {
	switch effect := effect.(type) {
	case Compare:
		p.add("compare", func() { p.compare(effect) })
	case Reload:
		p.add("reload", func() {
			if p.apiDown {
				p.post(Reloaded{Err: errDown})
				return
			}
			p.watch()
			p.post(Reloaded{})
		})
	case CheckSync:
		p.add("check", func() { p.post(SyncChecked{}) })
	case Patch:
		p.require(p.writer == p, "only the holder of the Lease writes")
		p.writes++
		p.add("patch", func() { p.post(p.patch(effect)) })
	case RunOperation:
		p.require(p.writer == p, "only the holder of the Lease runs operations")
		p.writes++
		p.cause = effect.Stop
		(&fakeRun{process: p, RunOperation: effect}).begin()
	case CancelOperation:
		p.require(p.pending("operation") >= 0 || len(p.inbox) == 0, "only what runs is canceled")
		if p.cause == nil {
			p.cause = effect.Cause
		}
	case Reply[error]:
		p.require(len(effect.To) == 0, "a request is answered once")
		effect.To <- effect.Value
	case Reply[*api.OperationState]:
		p.require(len(effect.To) == 0, "a request is answered once")
		if effect.To <- effect.Value; effect.Value != nil {
			id := operation.ID(p.app, effect.Value)
			p.require(p.over[id] || p.app.Status.OperationState.Phase == api.Terminating, "a terminate is in the Application before it is acknowledged")
		}
	}
}

func (p *process) compare(effect Compare) {
	result := Compared{Holds: effect.Holds}
	if effect.Due.Refreshes() && p.gitDown {
		result.Findings, result.Err = p.findings, errDown
		p.post(result)
		return
	}
	if effect.Due.Refreshes() {
		p.commit = p.head()
	}
	revision, status := strconv.Itoa(p.commit), api.OutOfSync
	digest := func(revisions []string) (string, error) { return strconv.Itoa(p.contentAt(revisions[0])), nil }
	if p.live == p.contentAt(revision) {
		status = api.Synced
	}
	p.findings = Findings{
		Manifests: &Manifests{Revisions: []model.Revision{{ID: revision}}, Digest: strconv.Itoa(p.contentAt(revision))},
		Diff:      &Diff{Status: status, Health: model.Health{Status: api.Healthy}, Resources: []api.ResourceStatus{{Kind: "ConfigMap", Name: "a", Status: status}}},
	}
	if hold := effect.Holds.Rollback; hold != "" {
		now := autosync.NewBaseline([]string{revision}, effect.App.Spec.AllSources(), p.findings.Manifests.Digest)
		next, lasts := autosync.ParseBaseline(hold).Review(now, digest)
		if result.Holds.Rollback = ""; lasts {
			result.Holds.Rollback = next.String()
		}
	}
	result.Findings, result.Rendered = p.findings, true
	p.post(result)
}

func (p *process) patch(effect Patch) Patched {
	before, want := p.app, effect.Desired
	switch {
	case p.writer != p:
		return Patched{Err: errStandby}
	case p.apiDown:
		return Patched{Err: errDown}
	case effect.ResourceVersion != before.ResourceVersion:
		p.watch()
		return Patched{Err: apierrors.NewConflict(schema.GroupResource{}, "web", errDown)}
	}
	p.edit(func(app *api.Application) {
		app.Annotations, app.Finalizers, app.Operation, app.Status = want.Metadata.Annotations, want.Metadata.Finalizers, want.Operation, want.Status
	})
	p.checkWrite(before, p.app)
	p.watch()
	return Patched{ResourceVersion: p.app.ResourceVersion}
}

// checkWrite has the rules for what the controller may do to the Application.
func (f *fake) checkWrite(before, after *api.Application) {
	state, id := after.Status.OperationState, operation.LastID(after)
	began := id != operation.LastID(before)
	f.note("wrote %s at %s, operation %s", after.Status.Sync.Status, after.Status.Sync.Revision, id)
	f.require(!state.Running() || !f.over[id], "an operation that has ended stays so")
	f.require(!began || !before.Status.OperationState.Running() || after.DeletionTimestamp != nil, "an operation ends before the next begins")
	if before.Operation != nil && after.DeletionTimestamp == nil && !reflect.DeepEqual(before.Operation, after.Operation) {
		f.require(id == operation.RequestID(before.Operation), "a request is never dropped")
	}
	_, paused := after.Annotations[api.AnnotationPaused]
	hold := after.Annotations[api.AnnotationRolledBack]
	f.require(!began || !state.Operation.InitiatedBy.Automated || !paused && hold == "", "auto-sync starts nothing while it is held")
	if before.Annotations[api.AnnotationRolledBack] != "" && hold == "" {
		f.require(f.commits[f.rolledBackFrom] != f.commits[f.head()], "a rollback's hold lasts until the app's manifests change")
	}
	entries := func(app *api.Application) int64 {
		if n := len(app.Status.History); n > 0 {
			return app.Status.History[n-1].ID + 1
		}
		return 0
	}
	succeeded := state != nil && operation.WritesHistory(state) && (began || before.Status.OperationState.Running())
	f.require(entries(after) == entries(before)+map[bool]int64{true: 1}[succeeded], "each whole sync that succeeds has one entry in the history")
	f.require(len(after.Finalizers) > 0 || f.live == nothing, "the app's finalizer stays until its objects have gone")
}

// fakeRun does as the runner does: it records the operation, and only then changes the cluster.
type fakeRun struct {
	*process
	RunOperation
}

func (r *fakeRun) begin() {
	r.State = *r.State.DeepCopy()
	if r.State.Phase == api.Terminating {
		r.cause = operation.ErrTerminated
	}
	if !r.Queued {
		r.then(r.record)
		return
	}
	r.then(func() {
		r.post(OperationAdmitted{Run: r.Run})
		r.then(r.record)
	})
}

// then takes a step unless the run is canceled first.
func (r *fakeRun) then(step func()) {
	r.add("operation", func() {
		switch {
		case r.cause == nil:
			step()
		case errors.Is(r.cause, operation.ErrTerminated):
			r.end(api.Failed, operation.OutcomeTerminated)
		case errors.Is(r.cause, operation.ErrSuperseded):
			r.end(api.Failed, operation.OutcomeSuperseded)
		default:
			r.post(OperationExited{Err: r.cause})
		}
	})
}

func (r *fakeRun) id() string { return operation.ID(r.app, &r.State) }

func (r *fakeRun) record() {
	if sync := r.State.Operation.Sync; sync != nil && r.State.SyncResult == nil {
		if r.State.SyncResult = operation.Requested(r.app, *sync); sync.Revision == "" {
			r.commit, r.due = r.head(), r.due|DueSource
			r.State.SyncResult.Revision = strconv.Itoa(r.commit)
		}
	}
	reply := make(chan error, 1)
	r.post(Checkpoint{Run: r.Run, State: r.State.DeepCopy(), Reply: reply})
	var await func()
	await = func() {
		if len(reply) == 0 {
			r.then(await)
		} else if <-reply == nil {
			r.then(r.apply)
		} else {
			r.then(r.record)
		}
	}
	r.then(await)
}

func (r *fakeRun) apply() {
	if r.writer != r.process {
		r.then(r.apply) // The gate refuses, until the loop cancels the run.
		return
	}
	op := &r.State.Operation
	r.require(operation.LastID(r.app) == r.id(), "an operation is recorded before it changes anything")
	r.require(!r.over[r.id()], "an operation that has ended changes nothing")
	if r.live = nothing; op.Sync != nil {
		commit, _ := strconv.Atoi(r.State.SyncResult.Revision)
		r.note("%s deploys %d", r.name, commit)
		if r.live = r.commits[commit]; !operation.IsRollback(op) {
			r.require(r.commits[commit] >= r.commits[r.deployed], "only a rollback deploys older manifests")
			r.deployed = commit
		}
	}
	for _, p := range r.processes {
		p.due |= DueCluster
	}
	r.then(func() { r.end(api.Succeeded, "") })
}

func (r *fakeRun) end(phase api.OperationPhase, outcome operation.Outcome) {
	operation.SetProgress(&r.State, r.id(), operation.Progress{Outcome: outcome})
	r.State.Phase, r.State.FinishedAt = phase, &metav1.Time{Time: r.now}
	r.post(OperationExited{State: &r.State})
}

// settle lets every effect end and every timer fire, for a while.
func (f *fake) settle(span time.Duration) {
	for end, steps := f.now.Add(span), 0; f.now.Before(end); steps++ {
		f.require(steps < 2000, "the controller comes to rest")
		next := end
		for _, p := range f.processes {
			p.watch()
			if p.reconcile(); len(p.jobs) > 0 {
				p.finish(0)
				next = f.now.Add(20 * time.Millisecond)
			}
			if !p.requeueAt.IsZero() && p.requeueAt.Before(next) {
				next = p.requeueAt
			}
		}
		if next.After(f.now) {
			f.now = next
		}
	}
}
