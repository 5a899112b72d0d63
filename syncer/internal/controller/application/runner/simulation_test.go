package runner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/diagnose"
	"headway/syncer/internal/executor"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// The simulation is for what a real API server cannot do: hours that pass at once, and a crash at any call.

// fate is how a simulated object behaves.
type fate string

const (
	works       fate = "works"
	degrades    fate = "degrades"
	hangs       fate = "hangs"
	blocked     fate = "blocked"
	suspends    fate = "suspends"
	invalid     fate = "invalid"
	refusedLate fate = "refusedLate"
	flaky       fate = "flaky"
	sticks      fate = "sticks"
	panics      fate = "panics"
)

// thing is an object in git, in the cluster, or both.
type thing struct {
	Kind, Name  string
	Annotations manifest.Annotations
	Fate        fate
	Takes       time.Duration
	// Extra is live but not in git, and Exists is both.
	Extra, Exists bool
	// Forbidden and Excluded are left out of the comparison, by the project and by the settings.
	Forbidden, Excluded bool
}

func (t thing) ref() model.Ref {
	return model.Ref{Group: map[string]string{"Job": "batch", "Deployment": "apps"}[t.Kind], Kind: t.Kind, Namespace: "shop", Name: t.Name}
}

func (t thing) manifest() *manifest.Manifest {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(t.ref().GroupKind().WithVersion("v1"))
	obj.SetName(t.Name)
	obj.SetNamespace("shop")
	obj.SetAnnotations(t.Annotations)
	m, err := manifest.New(obj, "")
	if err != nil {
		panic(err)
	}
	return m
}

type liveThing struct {
	thing
	uid                    types.UID
	stamp                  string
	since                  time.Time
	old, deleting, release bool
}

// event is a real write, or a failure that the runner was told of.
type event struct {
	verb    string
	ref     model.Ref
	at      plan.Position
	attempt int64
	process int
	time    time.Time
}

var errCrash = errors.New("crash")

type simulation struct {
	things []thing
	// crashes lists the calls at which the process dies, either just before or just after they take effect.
	crashes    []int
	loseEvents bool
	hangFrom   time.Time
	hold       func() *executor.Hold
	wake       chan struct{}
	panics     atomic.Int32

	mu        sync.Mutex
	random    *rand.Rand
	app       *api.Application
	live      map[model.Ref]*liveThing
	events    []event
	faults    []string
	published *model.Operation
	waiting   operation.Waiting
	messages  []string
	digest    string
	calls     int
	process   int
	uids      int
	// cancel stops the operation that runs.
	cancel context.CancelCauseFunc
	flaked map[string]bool
}

func newSimulation(seed uint64, things ...thing) *simulation {
	s := &simulation{
		things: things, random: rand.New(rand.NewPCG(seed, 0)), wake: make(chan struct{}, 1), digest: "one",
		live: map[model.Ref]*liveThing{}, flaked: map[string]bool{}, hold: func() *executor.Hold { return nil },
		app: &api.Application{ObjectMeta: metav1.ObjectMeta{Name: "shop", UID: "app"}},
	}
	for _, t := range things {
		if t.Extra || t.Exists {
			s.create(t, "").old = true
		}
	}
	return s
}

func (s *simulation) create(t thing, stamp string) *liveThing {
	s.uids++
	live := &liveThing{thing: t, uid: types.UID(fmt.Sprintf("%08d", s.uids)), stamp: stamp, since: time.Now(), release: stamp == "" || t.Kind != "Job"}
	s.live[t.ref()] = live
	time.AfterFunc(t.Takes, s.notify)
	return live
}

func (s *simulation) notify() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *simulation) entry(ref model.Ref) *kube.Entry {
	live := s.live[ref]
	if live == nil {
		return nil
	}
	e := &kube.Entry{Ref: ref, UID: live.uid, App: "shop", Deleting: live.deleting, Annotations: manifest.Annotations{executor.AnnotationStamp: live.stamp}}
	for key, value := range live.Annotations {
		e.Annotations[key] = value
	}
	if !live.release {
		e.Finalizers = []string{api.FinalizerHook}
	}
	e.Health.Gates, e.Health.Blind = live.Kind != "ConfigMap", live.Kind == "Widget"
	switch {
	case !e.Health.Gates:
	case live.old:
		e.Health.Status = api.Healthy
	case time.Since(live.since) < live.Takes && live.Fate == suspends:
		e.Health.Status = api.Suspended
	case time.Since(live.since) < live.Takes, live.Fate == hangs, live.Fate == blocked:
		e.Health.Status = api.Progressing
	case live.Fate == degrades:
		e.Health.Status = api.Degraded
	default:
		e.Health.Status = api.Healthy
	}
	return e
}

func (s *simulation) state() *api.OperationState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.app.Status.OperationState
}

func (s *simulation) timeline() *model.Operation {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.published
}

// run plays the controller. It starts one process after another, until one has recorded the end that next leaves no work after.
func (s *simulation) run(ctx context.Context, next func(*api.Application) *api.OperationState) error {
	for {
		runCtx, cancel := context.WithCancelCause(ctx)
		s.mu.Lock()
		s.process++
		p, state := &process{simulation: s, number: s.process, crash: cancel}, next(s.app)
		s.cancel = cancel
		s.mu.Unlock()
		if state == nil {
			cancel(nil)
			return nil
		}
		link := p.link()
		ending, err := runWith(runCtx, p.env(), link, p, *state)
		if err == nil {
			link.Report(ending.Timeline, operation.Waiting{})
			err = link.Checkpoint(context.WithoutCancel(ctx), ending.State)
		}
		cancel(nil)
		s.mu.Lock()
		dead, more := p.dead, next(s.app) != nil
		s.mu.Unlock()
		if !dead && (err != nil || !more) {
			return err
		}
	}
}

func (s *simulation) sync(ctx context.Context, op api.Operation) error {
	s.app.Status.OperationState = new(operation.Begin(s.app, op, time.Now(), operation.NewID()))
	return s.run(ctx, func(app *api.Application) *api.OperationState {
		if state := app.Status.OperationState; state.Running() {
			return state
		}
		return nil
	})
}

func (s *simulation) delete(ctx context.Context) error {
	return s.run(ctx, func(app *api.Application) *api.OperationState {
		if phase := operation.DeletionPhase(app); phase == api.Succeeded || phase == api.Failed {
			return nil
		}
		return new(operation.DeletionOf(app).Begin(app, app.Status.OperationState, time.Now()))
	})
}

func (s *simulation) supersedable() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.waiting.Supersedable
}

// process is one life of Headway. Once it is dead, nothing that it does has an effect.
type process struct {
	*simulation
	number int
	crash  context.CancelCauseFunc
	dead   bool
}

func (p *process) env() Env {
	return Env{
		ID: "shop", Log: slog.New(slog.DiscardHandler), Timeout: time.Hour,
		Hold:       func(*api.OperationState) *executor.Hold { return p.hold() },
		DeclaredBy: func(model.Ref) string { return "" }, Loss: func(model.Ref) string { return "" },
		Guard: func(work func() error) (err error) {
			defer func() {
				if recover() != nil {
					p.panics.Add(1)
					err = model.ErrPanic
				}
			}()
			return work()
		},
		App: func() *api.Application {
			p.mu.Lock()
			defer p.mu.Unlock()
			return p.app
		},
	}
}

func (p *process) link() Link {
	link := Link{
		Wake: p.wake, Busy: func() bool { return false },
		Report: func(op *model.Operation, waiting operation.Waiting) {
			p.mu.Lock()
			defer p.mu.Unlock()
			if !p.dead {
				p.published, p.waiting = op, waiting
			}
		},
		Checkpoint: func(ctx context.Context, state api.OperationState) error {
			return p.control(ctx, func() error {
				p.app = p.app.DeepCopy()
				p.app.Status.OperationState, p.messages = &state, append(p.messages, state.Message)
				return nil
			})
		},
	}
	if p.loseEvents {
		link.Wake = nil
	}
	if p.number%2 == 0 {
		link.Previous = p.timeline()
	}
	return link
}

// control is a request to the control cluster, which never hangs.
func (p *process) control(ctx context.Context, effect func() error) error {
	if err := executor.Sleep(ctx, time.Millisecond); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls++
	dies, err := slices.Contains(p.crashes, p.calls), errCrash
	if !p.dead && (!dies || p.random.IntN(2) == 0) {
		err = effect()
	}
	if dies && !p.dead {
		p.dead = true
		p.crash(errCrash)
	}
	if p.dead {
		return errCrash
	}
	return err
}

func (p *process) request(ctx context.Context, effect func() error) error {
	if !p.hangFrom.IsZero() && !time.Now().Before(p.hangFrom) {
		<-ctx.Done()
		return &model.Fault{Subject: "cluster", Err: ctx.Err()}
	}
	return p.control(ctx, effect)
}

func (p *process) note(verb string, ref model.Ref, at plan.Position) {
	p.events = append(p.events, event{verb, ref, at, p.app.Status.OperationState.RetryCount, p.number, time.Now()})
}

func (p *process) connect() (executor.Cluster, error) { return p, nil }

func (p *process) load(ctx context.Context, _ Target) (*planInput, error) {
	s := &planInput{cluster: p, revisions: []model.Revision{{ID: "abc"}}, observe: func(*executor.Witness) {}}
	s.covers = func(ref model.Ref) bool { return !p.thing(ref).Excluded }
	s.forbids = func(ref model.Ref) bool { return p.thing(ref).Forbidden }
	return s, p.request(ctx, func() error {
		s.digest = p.digest
		for _, t := range p.things {
			if t.Forbidden || t.Excluded {
				continue
			}
			o := plan.Object{Ref: t.ref()}
			if !t.Extra {
				o.Desired = t.manifest()
			}
			if live := p.entry(o.Ref); live != nil {
				o.Live, o.Synced = executor.LiveOf(live, "shop"), !p.live[o.Ref].old
			}
			s.objects = append(s.objects, o)
		}
		return nil
	})
}

func (s *simulation) thing(ref model.Ref) thing {
	return s.things[slices.IndexFunc(s.things, func(t thing) bool { return t.ref() == ref })]
}

func (p *process) Cached(ref model.Ref) *kube.Entry {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.loseEvents {
		return nil
	}
	return p.entry(ref)
}

func (p *process) Read(ctx context.Context, ref model.Ref) (live *kube.Entry, err error) {
	err = p.request(ctx, func() error {
		live = p.entry(ref)
		return nil
	})
	return live, err
}

func (p *process) DryRun(ctx context.Context, step *plan.Step, _ executor.Verb) error {
	return p.request(ctx, func() error {
		if p.thing(step.Ref).Fate == invalid {
			return &kube.Rejection{Ref: step.Ref, Reason: kube.Invalid, Message: "spec.replicas is negative", Err: errors.New("invalid")}
		}
		return nil
	})
}

func (p *process) Write(ctx context.Context, step *plan.Step, how executor.Verb, stamp string) (result *kube.Result, err error) {
	err = p.request(ctx, func() error {
		t, live := p.thing(step.Ref), p.live[step.Ref]
		p.note("write", step.Ref, step.Position)
		if p.checkOrder(step); t.Fate == panics {
			panic("an odd object")
		}
		reason := map[fate]kube.Reason{invalid: kube.Invalid, refusedLate: kube.Allocated}[t.Fate]
		switch {
		case t.Fate == flaky && !p.flaked[t.Name]:
			p.flaked[t.Name], reason = true, kube.Transient
		case how == executor.Create && live != nil:
			reason = kube.Exists
			p.faults = append(p.faults, fmt.Sprint(step.Ref, " was created while it existed"))
		}
		if reason != "" {
			p.note("failure", step.Ref, step.Position)
			return &kube.Rejection{Ref: step.Ref, Reason: reason, Message: "no", Err: errors.New("no")}
		}
		switch {
		case live == nil:
			p.create(t, stamp)
			p.note("create", step.Ref, step.Position)
		case stamp != "":
			live.stamp, live.release = stamp, t.Kind != "Job"
		case live.old:
			live.old, live.since = false, time.Now()
		}
		result = &kube.Result{Live: p.entry(step.Ref), Action: kube.Configured}
		return nil
	})
	return result, err
}

// checkOrder notes a write that comes before something of an earlier wave is ready.
func (p *process) checkOrder(step *plan.Step) {
	for _, t := range p.things {
		at := plan.Position{Phase: api.Sync, Wave: t.Annotations.Wave()}
		if t.Annotations.IsHook() {
			at.Phase = t.Annotations.Phases()[0]
		}
		if t.Extra || step.Phase == api.SyncFail || step.Phase == api.PreDelete || step.Phase == api.PostDelete || at.Compare(step.Position) >= 0 {
			continue
		}
		if live := p.entry(t.ref()); live == nil || (live.Health.Gates && live.Health.Status != api.Healthy) {
			p.faults = append(p.faults, fmt.Sprint(step.Ref, " was written before ", t.ref(), " was ready"))
		}
	}
}

func (p *process) Delete(ctx context.Context, ref model.Ref, uid types.UID, _ metav1.DeletionPropagation) error {
	return p.alter(ctx, "delete", ref, uid, func(live *liveThing) { live.deleting = true })
}

func (p *process) RemoveFinalizers(ctx context.Context, ref model.Ref, uid types.UID, names ...string) error {
	return p.alter(ctx, "release", ref, uid, func(live *liveThing) {
		if live.release = true; !slices.Contains(names, api.FinalizerHook) {
			live.Fate = works
		}
	})
}

func (p *process) alter(ctx context.Context, verb string, ref model.Ref, uid types.UID, change func(*liveThing)) error {
	return p.request(ctx, func() error {
		if live := p.live[ref]; live != nil && live.uid == uid {
			p.note(verb, ref, plan.Position{})
			if change(live); live.deleting && live.release && live.Fate != sticks {
				delete(p.live, ref)
				p.notify()
			}
		}
		return nil
	})
}

func (p *process) WhyUnhealthy(_ context.Context, ref model.Ref) *model.Cause {
	if p.thing(ref).Fate == blocked {
		return &model.Cause{Code: "ImagePull", Chain: []model.Link{{Ref: ref}}, Summary: "image not found", Blocker: true}
	}
	return &model.Cause{Code: "Running", Chain: []model.Link{{Ref: ref}}, Summary: "it takes its time"}
}

func (p *process) HookIsIdle(_ context.Context, hook model.Ref) bool {
	return p.thing(hook).Fate == blocked
}

func (p *process) WhyNotDeleted(_ context.Context, ref model.Ref) *model.Cause {
	return &model.Cause{Code: "Finalizer", Chain: []model.Link{{Ref: ref}}, Summary: "finalizer example.com/stuck"}
}

func (p *process) Holders(ctx context.Context, ref model.Ref) (found []diagnose.Holder, err error) {
	err = p.request(ctx, func() error {
		if live := p.live[ref]; live != nil && live.Fate == sticks {
			found = []diagnose.Holder{{Ref: ref, UID: live.uid, Finalizers: []string{"example.com/stuck"}}}
		}
		return nil
	})
	return found, err
}

func (*process) LastEvent(context.Context, model.Ref) time.Time                       { return time.Time{} }
func (*process) Descendants(types.UID) []types.UID                                    { return nil }
func (*process) Kill(context.Context, model.Ref, types.UID) error                     { return nil }
func (*process) Annotate(context.Context, model.Ref, types.UID, string, string) error { return nil }
func (*process) HookLog(context.Context, model.Ref) []model.Evidence                  { return nil }
func (*process) AwaitsFirstPod(context.Context, model.Ref) bool                       { return false }

func (*process) UserOf(context.Context, model.Ref, bool) (model.Ref, error) { return model.Ref{}, nil }

func (*process) HoldsAddress(context.Context, model.Ref, *manifest.Manifest) (bool, error) {
	return false, nil
}

func (*process) StatefulSet(context.Context, *manifest.Manifest) (executor.LiveStatefulSet, error) {
	return executor.LiveStatefulSet{}, nil
}

func (*process) OrphanedPods(context.Context, *manifest.Manifest, bool) ([]*kube.Entry, error) {
	return nil, nil
}

func (s *simulation) count(verb, name string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(s.events), func(e event) bool { return e.verb != verb || e.ref.Name != name }))
}

func (s *simulation) String() string {
	var text strings.Builder
	for _, e := range s.events {
		fmt.Fprintf(&text, "%s process %d attempt %d: %s %s %v\n", e.time.Format("15:04:05.000"), e.process, e.attempt, e.verb, e.ref.Short(), e.at)
	}
	return text.String() + strings.Join(s.messages, "\n")
}

func (*process) Definition(context.Context, model.Ref) (*executor.LiveDefinition, error) {
	return nil, nil
}
