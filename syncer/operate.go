package syncer

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/appstatus"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/kube/destination"
	"headway/syncer/model"
)

// Causes that stop an operation without ending it.
var (
	errWithdrawn = errors.New("the request was replaced or removed before the operation began")
	errReconnect = errors.New("the cluster's Secret has changed")
)

// operating is the loop's state for operations. The Application says what is asked; this is what is being done.
type operating struct {
	run *run
	// state is ahead of the Application's, from the start of a run until its end has been written.
	state *api.OperationState
	// history is the app's history with the entry for an ended state.
	history []api.HistoryEntry
	// requested is the operation field as it was when the run began, and recorded whether the status has shown the run since.
	requested *api.Operation
	recorded  bool
	// basis is the Application as auto-sync saw it when it decided on the run. It is nil for any other.
	basis *api.Application
	// lastWritten is the last state whose end this process has written.
	lastWritten atomic.Pointer[api.OperationState]
	endedAt     time.Time
	// notBefore spaces out the resumes of an operation that cannot be carried on.
	notBefore time.Time
	// rereadAt is when the last read of the Application from the API server began, and rereading whether one runs.
	rereadAt  time.Time
	rereading bool
	// deleted marks a deletion that has done its work, so the finalizers may go.
	deleted bool
	// singles are the deletions of one object that run now, beside whatever else does.
	singles map[*single]bool

	// published is the newest state of the timeline, and shown the newest that has been stored.
	published atomic.Pointer[model.Operation]
	shown     *model.Operation
	// lastReal is shown, or what was shown before a dry run.
	lastReal *model.Operation
	// mirrored identifies the last operationState that the history knows of.
	mirrored string
}

// run is one call of the runner.
type run struct {
	cancel   context.CancelCauseFunc
	deletion bool
	dest     *destination.Destination
	// line is set for an automatic sync, which takes its turn.
	line *line
	// dropped marks a run whose checkpoints no longer count.
	dropped bool
	// kinds has one entry for each kind that the run may apply, for the status to list before it does.
	kinds atomic.Pointer[[]api.ResourceStatus]
	// digest is that of the manifests that it last rendered.
	digest atomic.Pointer[string]
}

// single is the deletion of one object.
type single struct {
	cancel context.CancelCauseFunc
	id     atomic.Pointer[string]
}

func (o *operating) busy() bool { return o.run != nil || o.state != nil }

func running(state *api.OperationState) bool { return state != nil && !state.Phase.Ended() }

func (a *app) operate(ctx context.Context, obj *api.Application, refusal error) {
	o := &a.operating
	a.closeUnseen(ctx, obj)
	switch {
	case o.run != nil:
		a.steer(obj, refusal)
	case refusal != nil:
		o.state, o.history, a.auto = nil, nil, autoState{}
		a.mirror(ctx, obj)
	case o.state == nil && !a.releasing.Load() && a.ring(o.notBefore):
		a.begin(ctx, obj)
	}
}

// begin starts what the Application asks for, or else what auto-sync does.
func (a *app) begin(ctx context.Context, obj *api.Application) {
	state, deleting := obj.Status.OperationState, obj.DeletionTimestamp != nil
	if !running(state) {
		a.mirror(ctx, obj)
	}
	switch {
	case running(state) && (!deleting || !operation.IsDeletion(&state.Operation)):
		a.startSync(ctx, obj, *state)
	case deleting:
		a.auto = autoState{}
		if slices.ContainsFunc(obj.Finalizers, operation.IsAppFinalizer) && !a.operating.deleted && !operation.DeletionPaused(obj) && a.reread(ctx) {
			a.start(ctx, obj, nil, "deleting", operation.Delete)
		}
	case obj.Operation != nil:
		a.startSync(ctx, obj, operation.Begin(obj, *obj.Operation, time.Now()))
	default:
		a.considerAutoSync(ctx, obj)
	}
}

// reread reports whether the Application has been read since this process became its writer, and otherwise reads it.
// A watch that lags may still show an operation that the last writer has long ended, or lack a rollback's hold.
func (a *app) reread(ctx context.Context) bool {
	o := &a.operating
	if o.rereadAt.After(*a.writableSince.Load()) {
		return true
	}
	if began := time.Now(); !o.rereading {
		o.rereading = true
		work := func(ctx context.Context) error { return a.engine.apps.Reload(ctx, a.id) }
		a.spawn(ctx, "reading the Application", time.Minute, work, func(_ context.Context, err error) {
			if o.rereading = false; err == nil {
				o.rereadAt = began
			} else {
				o.notBefore = time.Now().Add(time.Second)
			}
		})
	}
	return false
}

func (a *app) startSync(ctx context.Context, obj *api.Application, state api.OperationState) {
	if !a.reread(ctx) {
		return
	}
	shown, dest := state, a.link.Current()
	var line *line
	if dest != nil && state.Operation.InitiatedBy.Automated && state.SyncResult == nil {
		line = newLine(dest)
		if dest.Syncs.Full() {
			shown.Message = line.String()
		}
	}
	a.start(ctx, obj, &shown, "syncing", func(ctx context.Context, env operation.Env) error {
		if line != nil {
			leave, publish := a.takeTurn(ctx, line), env.Publish
			defer leave()
			env.Publish = func(op *model.Operation) {
				if publish(op); !op.Running() || (op.Wait != nil && op.Wait.Cause != nil) {
					leave()
				}
			}
		}
		a.engine.awaitProject(ctx, obj)
		return operation.Sync(ctx, env, *state.DeepCopy())
	})
	a.operating.run.line = line
}

// start runs a sync from state, or with none the deletion.
func (a *app) start(ctx context.Context, obj *api.Application, state *api.OperationState, doing string, work func(context.Context, operation.Env) error) {
	o := &a.operating
	runCtx, cancel := context.WithCancelCause(ctx)
	r := &run{cancel: cancel, deletion: state == nil}
	r.dest, _ = a.engine.destinationOf(a.engine.settings.Snapshot(), &obj.Spec) // The runner reports a missing one.
	o.run, o.state, o.history, o.requested, o.recorded = r, state, nil, obj.Operation, r.deletion
	a.comparing.notBefore = time.Now().Add(compareGapWhileOperating)
	if o.basis = nil; state != nil && obj.Operation == nil {
		o.basis = obj
	}
	dryRun := state != nil && operation.IsDryRun(&state.Operation)
	if !dryRun {
		a.auto.started(a.assessment.Load())
	}

	env := a.runEnv(ctx, r, obj, dryRun)
	if a.wasTerminated(a.operationID(obj)) {
		cancel(operation.ErrTerminated)
	}
	a.steer(obj, nil)
	a.spawn(runCtx, doing, 0, func(ctx context.Context) error { return work(ctx, env) }, func(ctx context.Context, err error) {
		cancel(nil)
		a.finish(ctx, r, err)
	})
}

// env is the app as a preview sees it.
func (a *app) env() operation.Env {
	return operation.Env{
		ID: a.id, Log: a.log, Watchdog: a.engine.watchdog, Timeout: a.engine.config.OperationTimeout,
		App: a.object, Settings: a.engine.settings.Snapshot, Load: a.loadWithDoubt,
		Connect: a.connectForOperation, Hold: a.holdOperation, Declared: a.declaredElsewhere, Loss: a.loss,
	}
}

// runEnv adds to env the means to record. ctx is the loop's.
func (a *app) runEnv(ctx context.Context, r *run, obj *api.Application, dryRun bool) operation.Env {
	env := a.env()
	env.Wake, env.Previous, env.Crowded = a.operationWake, a.operating.published.Load(), a.crowded
	env.Publish = func(op *model.Operation) { a.publish(ctx, op) }
	env.Checkpoint = func(ctx context.Context, state api.OperationState) error { return a.checkpoint(ctx, r, &state) }
	env.Load = func(ctx context.Context, target operation.Target) (*operation.Loaded, error) {
		loaded, err := a.loadWithDoubt(ctx, target)
		if err == nil && !target.NoRender && !dryRun {
			r.digest.Store(&loaded.Digest)
			r.kinds.Store(new(appstatus.OneOfEachKind(appstatus.Resources(obj, loaded.Compare, true))))
		}
		return loaded, err
	}
	return env
}

// steer stops the running operation if anything calls for that.
func (a *app) steer(obj *api.Application, refusal error) {
	o, r, live := &a.operating, a.operating.run, obj.Status.OperationState
	inStatus := live != nil && o.state != nil && operation.ID(obj, live) == operation.ID(obj, o.state)
	o.recorded = o.recorded || inStatus
	dest, _ := a.engine.destinationOf(a.engine.settings.Snapshot(), &obj.Spec)
	switch {
	case refusal != nil:
		a.drop(refusal)
	case !o.recorded && (!reflect.DeepEqual(obj.Operation, o.requested) || a.basisChanged(obj)):
		a.drop(errWithdrawn)
	case inStatus && live.Phase == api.Terminating, r.deletion && o.state == nil && live != nil && live.Phase == api.Terminating:
		r.cancel(operation.ErrTerminated)
	case obj.DeletionTimestamp != nil && !r.deletion:
		r.cancel(fmt.Errorf("%w by the app's deletion", operation.ErrSuperseded))
	case dest != r.dest && o.recorded:
		r.cancel(errReconnect)
	case a.outdated(obj):
		r.cancel(fmt.Errorf("%w by a newer revision", operation.ErrSuperseded))
	}
}

// basisChanged reports whether auto-sync decided on a version of the Application that has turned out to be old.
func (a *app) basisChanged(obj *api.Application) bool {
	basis := a.operating.basis
	return basis != nil && basis != obj &&
		(lastOperationID(basis) != lastOperationID(obj) || !reflect.DeepEqual(&basis.Spec, &obj.Spec) || a.pause(obj) != "")
}

// drop stops the run and forgets what it has not written. Whoever may write next resumes from the Application.
func (a *app) drop(cause error) {
	o := &a.operating
	o.run.cancel(cause)
	o.run.dropped, o.state, o.history = true, nil, nil
	a.writing.release(len(a.writing.waiters), cause)
}

// checkpoint returns once the state is in the Application's status.
func (a *app) checkpoint(ctx context.Context, r *run, state *api.OperationState) error {
	state = state.DeepCopy()
	written := make(chan error, 1)
	a.post(func(context.Context) {
		o := &a.operating
		if o.run != r || r.dropped {
			written <- errWithdrawn
			return
		}
		a.writing.waiters = append(a.writing.waiters, written)
		if o.state = state; state.Phase.Ended() {
			a.ended(state)
		}
	})
	select {
	case err := <-written:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-a.done:
		return context.Canceled
	}
}

// ended compares at once, so that one write can carry both the result and the new verdict.
func (a *app) ended(state *api.OperationState) {
	o, obj := &a.operating, a.object()
	o.endedAt, o.mirrored, o.history = time.Now(), mirrorKey(obj, state), nil
	if operation.WritesHistory(state) {
		o.history = appstatus.WithEntry(obj, state)
	}
	a.comparing.notBefore = time.Time{}
	a.request(dueCompare)
	a.engine.metrics.OperationEnded(a.id, state)
}

func (a *app) finish(ctx context.Context, r *run, err error) {
	o, last := &a.operating, a.operating.published.Load()
	o.run, o.deleted = nil, r.deletion && err == nil
	switch {
	case errors.Is(err, model.ErrPanic):
		// Resuming would only panic again.
		o.notBefore = time.Now().Add(time.Minute)
		if last.Running() {
			a.publish(ctx, interrupted(last, err.Error()))
		}
		if running(o.state) {
			state := *o.state
			state.Phase, state.Message, state.FinishedAt = api.Error, err.Error(), new(metav1.Now())
			o.state = &state
			a.ended(o.state)
		}
	case err != nil && (o.state == nil || running(o.state)):
		o.state, o.notBefore = nil, time.Now().Add(time.Second)
		a.writing.release(len(a.writing.waiters), err)
		if last.Running() && !a.resumable(a.object(), last) {
			a.publish(ctx, interrupted(last, "The operation stopped before it had changed anything: "+err.Error()))
		}
	}
}

// publish stores a state of the timeline, and then shows it.
func (a *app) publish(ctx context.Context, op *model.Operation) {
	a.operating.published.Store(op)
	a.engine.recorder.Record(ctx, op, func(op *model.Operation) {
		a.post(func(context.Context) {
			// The end of one operation may be stored after the start of the next.
			if shown := a.operating.shown; shown == nil || op.ID == shown.ID || op.ID == a.operating.published.Load().ID {
				if a.operating.shown = op; !op.DryRun {
					a.operating.lastReal = op
				}
			}
		})
		a.engine.changed.Notify()
	})
}
