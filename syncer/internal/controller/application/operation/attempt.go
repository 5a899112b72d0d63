package operation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

const (
	// maxCalls is how many requests one operation has on their way.
	maxCalls    = 16
	readTimeout = 10 * time.Second
	// writeTimeout leaves room for admission webhooks, which may take 30 s.
	writeTimeout = time.Minute
	// writeGrace lets a write that is on its way finish when the operation stops, so that its outcome is known.
	writeGrace = time.Second
)

// attempt is one pass over a plan.
type attempt struct {
	*run
	world   world
	plan    plan.Plan
	options api.SyncOptions
	// stamp marks the hooks of this attempt.
	stamp string
	// resumed is how far an earlier process had come.
	resumed cursor
	// deferred holds, for each step, why it has not passed preflight yet. Only that step's goroutine writes to it.
	deferred []plan.Obstacle
	// adopted holds, for each hook that an earlier process created, the object.
	adopted []*kube.Entry
	// startedBefore holds, for each step that an earlier process took, when it did.
	startedBefore map[int]time.Time
	// inUse marks each hook that was to be recreated, and is applied over as something needs it.
	inUse []bool
	// postponed is set during the first preflight, and holds the step that each must come after.
	postponed []*plan.Step
	// owners is nil for a removal that waits for no other app, and once a person has confirmed.
	owners Owners
	// declarers has the apps that declared objects of the present wave when no doubt was left.
	declarers map[model.Ref]string
	// remove takes a step that prunes or deletes, and returns the wait for its end, if any.
	remove func(ctx context.Context, i int) (*wait, error)
	// propagation is the policy for deletes, if one was asked for.
	propagation metav1.DeletionPropagation
	calls       chan struct{}
}

// in returns the means to make requests, with no plan.
func (r *run) in(w world) *attempt {
	return &attempt{run: r, world: w, calls: make(chan struct{}, maxCalls)}
}

// begin shows the plan as the steps of the present attempt.
func (r *run) begin(w world, p plan.Plan, options api.SyncOptions) *attempt {
	a := r.in(w)
	a.plan, a.options, a.remove, a.startedBefore = p, options, a.prune, map[int]time.Time{}
	a.deferred, a.adopted = make([]plan.Obstacle, len(p)), make([]*kube.Entry, len(p))
	a.inUse = make([]bool, len(p))
	r.edit(func() {
		a.resumed, a.stamp = r.progress.Attempt, fmt.Sprintf("%s/%d/", r.progress.Series, r.state.RetryCount)
		r.attempt().Steps = a.continued(r.attempt().Steps)
	})
	return a
}

// continued returns the plan's steps, with what an earlier process recorded of those that it finished.
// Steps that the plan no longer has, as their objects are gone, come last.
func (a *attempt) continued(earlier []model.Step) []model.Step {
	type key struct {
		api.Phase
		model.Ref
	}
	finished := map[key]model.Step{}
	for _, step := range earlier {
		if begun(step) {
			finished[key{step.Phase, step.Ref}] = step
		}
	}
	steps := make([]model.Step, len(a.plan))
	for i := range a.plan {
		step := &a.plan[i]
		before, known := finished[key{step.Phase, step.Ref}]
		delete(finished, key{step.Phase, step.Ref})
		steps[i] = step.Model()
		failed := a.resumed.Failure != "" && step.Phase != api.SyncFail
		switch {
		case step.Action == model.ActionKeep:
			steps[i].State = model.StepSkipped
		case known && (failed || (a.over(step) && !active(before.State))):
			steps[i] = before
			steps[i].Wave = step.Wave
		case !failed && a.over(step):
			steps[i].State, steps[i].StartedAt, steps[i].FinishedAt = model.StepSucceeded, time.Now(), time.Now()
		case known && before.UID != "" && isHook(step) == (before.Action == model.ActionHook):
			// It is taken again, but what it did the first time is what counts.
			steps[i].Action, steps[i].StartedAt = before.Action, before.StartedAt
			a.startedBefore[i] = before.StartedAt
		case !failed && isHook(step) && a.mayHaveStarted(step):
			steps[i].State, steps[i].StartedAt = model.StepRunning, time.Now()
		}
	}
	for _, step := range earlier {
		if _, left := finished[key{step.Phase, step.Ref}]; left && step.Action != model.ActionKeep {
			if active(step.State) {
				step.State, step.Cause = model.StepSucceeded, nil
			}
			steps = append(steps, step)
		}
	}
	return steps
}

// over reports whether an earlier process finished the step. A removal that is still in the plan is never over.
func (a *attempt) over(step *plan.Step) bool {
	return step.Writes() && a.resumed.Done != plan.Position{} && step.Compare(a.resumed.Done) <= 0
}

func (a *attempt) filter(steps []int, keep func(*plan.Step) bool) []int {
	return slices.DeleteFunc(slices.Clone(steps), func(i int) bool { return !keep(&a.plan[i]) })
}

func (a *attempt) refs(steps []int) []model.Ref {
	var refs []model.Ref
	for _, i := range steps {
		refs = append(refs, a.plan[i].Ref)
	}
	return refs
}

func (a *attempt) allSteps() []int { return upTo(len(a.plan)) }

func upTo(n int) []int {
	indexes := make([]int, n)
	for i := range indexes {
		indexes[i] = i
	}
	return indexes
}

// call makes one request, once there is room for it.
func (a *attempt) call(ctx context.Context, timeout time.Duration, f func(context.Context) error) error {
	if err := acquire(ctx, a.calls); err != nil {
		return err
	}
	defer func() { <-a.calls }()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return f(ctx)
}

// change makes a request that writes. None starts once ctx has ended.
func (a *attempt) change(ctx context.Context, f func(context.Context) error) error {
	return a.call(ctx, writeTimeout, func(ctx context.Context) error {
		graceful, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
		defer cancel(nil)
		defer context.AfterFunc(ctx, func() {
			within(graceful.Done(), writeGrace)
			cancel(context.Cause(ctx))
		})()
		return f(graceful)
	})
}

// read asks the API server. It returns nil for an object that does not exist.
func (a *attempt) read(ctx context.Context, ref model.Ref) (live *kube.Entry, err error) {
	err = a.call(ctx, readTimeout, func(ctx context.Context) error {
		live, err = a.world.read(ctx, ref)
		return err
	})
	return live, err
}

// mustRead keeps asking, as a step cannot be judged without the answer.
func (a *attempt) mustRead(ctx context.Context, i int) (live *kube.Entry, err error) {
	ref := a.plan[i].Ref
	err = a.persist(ctx, i, "Waiting to read "+ref.Short(), func(ctx context.Context) error {
		live, err = a.read(ctx, ref)
		return err
	})
	return live, err
}

// failStep records err as the step's failure, unless the step was only stopped.
func (a *attempt) failStep(ctx context.Context, i int, err error) error {
	stopped := context.Cause(ctx)
	if err == nil || (stopped != nil && (errors.Is(err, stopped) || errors.Is(err, ctx.Err()))) {
		return err
	}
	end, ok := errors.AsType[*ending](err)
	if !ok {
		end = refusal(a.plan[i].Ref, err)
	}
	a.endStep(i, model.StepFailed, end.message, end.cause)
	return end
}

// slow names a call that does not return soon.
func (r *run) slow(reason string, f func() error) error {
	defer r.enter(&wait{step: noStep, reason: reason, quiet: true})()
	return f()
}
