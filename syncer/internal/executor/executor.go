// Package executor runs one plan against one cluster: it checks the plan with dry runs, takes its steps wave by
// wave, and waits with a reason and a deadline. All that it does goes out as an Event.
//
// The order of the steps is package plan's. Retries, and what becomes of the events, are the caller's.
package executor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// Config is a plan, and all that running it needs.
type Config struct {
	// App is the ID of the app whose objects these are.
	App     string
	Plan    plan.Plan
	Cluster Cluster
	Options api.SyncOptions
	// Propagation is the policy for deletes, if one was asked for.
	Propagation metav1.DeletionPropagation
	Removal     Removal
	Stamp       Stamp
	Resume      Resume
	Guards      Guards
	Runtime
}

// Removal is how the plan's prunes and deletes are taken.
type Removal int

// The ways to remove.
const (
	// Prune fails the step if the API server refuses.
	Prune Removal = iota
	// DeleteApp keeps trying, and shows a refusal as the cause of a wait.
	DeleteApp
	// DeleteObject removes the very object that a person picked, whatever its annotations say.
	DeleteObject
)

// Resume is what an earlier process had done with the same plan. It is zero for a new run.
type Resume struct {
	Progress plan.Progress
	Steps    []model.Step
	// Wait is what it was waiting for. A wait for the same object keeps its clocks.
	Wait *model.Wait
}

// Guards are what the executor asks before it goes on or deletes. None of them does I/O.
type Guards struct {
	// Hold returns the sync window or dependency that keeps the next wave from starting, if any.
	Hold func() *Hold
	// Owners is nil for a plan that waits for no other app.
	Owners Owners
	// DeclaredBy names another app that declares this object, or uses this Namespace.
	DeclaredBy func(model.Ref) string
	// Loss says what Headway itself would lose with the object. It is empty for most.
	Loss func(model.Ref) string
	// Confirmation is empty until a person confirms the deletions, and changes with each confirmation.
	Confirmation func() string
}

// Runtime is shared by the executors of one operation.
type Runtime struct {
	// Emit takes each event. It must not block, nor call the executor.
	Emit func(Event)
	// Checkpoint returns once a resume would know of every event so far.
	Checkpoint func(context.Context) error
	Waiter     *Waiter
	// Guard runs work, and turns a panic into its error.
	Guard func(work func() error) error
	Log   *slog.Logger
}

// Executor runs one plan. Its methods must not be called at the same time.
type Executor struct {
	*run
	preflight *preflight
	remover   *remover
	writer    *writer
	hooks     *hooks
	// remove starts a prune or a delete, and returns what is left to wait for, if anything.
	remove func(ctx context.Context, i int) (*condition, error)
}

// run is what every part of an Executor works with. Steps are named by their index in the plan.
type run struct {
	Config
	api   *client
	steps *stepLog
	// startedBefore holds, for each step that an earlier process took, when it did.
	startedBefore map[int]time.Time
}

// New emits the plan's steps, and starts nothing.
func New(config Config) *Executor {
	steps, startedBefore := resumedSteps(config.Plan, config.Resume)
	r := &run{Config: config, api: newClient(config.Cluster), steps: &stepLog{steps: steps, emit: config.Emit}, startedBefore: startedBefore}
	r.Emit(Planned{Steps: slices.Clone(steps)})

	e := &Executor{run: r, preflight: &preflight{run: r, deferred: make([]plan.Obstacle, len(r.Plan))}, remover: &remover{run: r, owners: r.Guards.Owners}}
	e.writer = &writer{run: r, preflight: e.preflight, remover: e.remover, oldUIDs: r.Resume.Progress.Old}
	e.hooks = &hooks{run: r, writer: e.writer, remover: e.remover, adopted: make([]*kube.Entry, len(r.Plan)), inUse: make([]bool, len(r.Plan))}
	if e.remove = e.remover.prune; r.Removal == DeleteApp {
		e.remove = e.remover.deleteWithRetry
	}
	return e
}

// Steps returns the steps as they are now. The first are those of the plan, in its order.
func (e *Executor) Steps() []model.Step { return e.steps.all() }

// Reject fails a step that the caller will not have run.
func (e *Executor) Reject(i int, failure *Failure) { e.recordFailure(i, failure) }

func (r *run) recordFailure(i int, failure *Failure) {
	reply := refusedReply(r.Plan[i].Ref, failure.Err)
	r.steps.record(StepEnded{Step: i, State: model.StepFailed, Message: failure.Message, Reply: reply, Cause: failure.Cause, At: time.Now()})
}

// PassDryRun ends every step that a successful sync would take.
func (e *Executor) PassDryRun() {
	for i := range e.Plan {
		if e.Plan[i].Action != model.ActionKeep && e.Plan[i].Phase != api.SyncFail {
			e.steps.record(StepEnded{Step: i, State: model.StepSucceeded, Message: "dry run", Reply: dryRunReply(&e.Plan[i]), At: time.Now()})
		}
	}
}

func (r *run) allSteps() []int {
	indexes := make([]int, len(r.Plan))
	for i := range indexes {
		indexes[i] = i
	}
	return indexes
}

func (r *run) filter(steps []int, keep func(*plan.Step) bool) []int {
	return slices.DeleteFunc(slices.Clone(steps), func(i int) bool { return !keep(&r.Plan[i]) })
}

func (r *run) refs(steps []int) []model.Ref {
	var refs []model.Ref
	for _, i := range steps {
		refs = append(refs, r.Plan[i].Ref)
	}
	return refs
}

// readWithRetry keeps asking, as a step cannot be judged without the answer.
func (r *run) readWithRetry(ctx context.Context, i int) (live *kube.Entry, err error) {
	ref := r.Plan[i].Ref
	err = r.retryUntilSuccess(ctx, i, "Waiting to read "+ref.Short(), func(ctx context.Context) error {
		live, err = r.api.read(ctx, ref)
		return err
	})
	return live, err
}

// retryUntilSuccess shows each failure of f as the cause of the step.
func (r *run) retryUntilSuccess(ctx context.Context, i int, reason string, f func(context.Context) error) error {
	return r.await(ctx, i, retrying(reason, f))
}

// await waits for a condition on behalf of a step.
func (r *run) await(ctx context.Context, i int, c *condition) error {
	c.onCause = func(cause *model.Cause) { r.steps.record(StepExplained{Step: i, Cause: cause}) }
	if !c.Quiet {
		r.steps.record(StepWaiting{Step: i})
	}
	return r.Waiter.await(ctx, c)
}

// objectCondition is the part that all waits on the object of a step share.
func (r *run) objectCondition(i int, uid types.UID, reason string) *condition {
	step := &r.Plan[i]
	c := &condition{Wait: Wait{Wait: model.Wait{Ref: step.Ref, UID: string(uid), Reason: reason, Since: r.startedBefore[i]}}}
	if before := r.Resume.Wait; !c.Since.IsZero() && before != nil && before.Ref == step.Ref {
		c.resumes = before
	}
	c.hint = func() string {
		cached := r.Cluster.Cached(step.Ref)
		if cached == nil {
			return ""
		}
		return fmt.Sprint(cached.UID, cached.Deleting, cached.Finalizers, cached.Health.Status, cached.Health.Message)
	}
	if timeout, err := step.Annotations().Timeout(); err == nil {
		c.limit.timeout = timeout
	}
	return c
}

// failStep records err as the step's failure, unless the step was only stopped.
func (r *run) failStep(ctx context.Context, i int, err error) error {
	stopped := context.Cause(ctx)
	if err == nil || (stopped != nil && (errors.Is(err, stopped) || errors.Is(err, ctx.Err()))) {
		return err
	}
	failure, ok := errors.AsType[*Failure](err)
	if !ok {
		failure = requestFailure(r.Plan[i].Ref, err)
	}
	r.recordFailure(i, failure)
	return failure
}
