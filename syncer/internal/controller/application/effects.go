package application

import (
	"cmp"
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/appstatus"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/controller/application/reconcile"
	"headway/syncer/internal/controller/application/runner"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/kube/destination"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/internal/report/events"
	"headway/syncer/model"
)

// How long each effect may take before the watchdog cancels it.
const (
	compareTimeout  = 10 * time.Minute
	checkTimeout    = 5 * time.Minute
	diagnoseTimeout = 30 * time.Second
	reloadTimeout   = time.Minute
	patchTimeout    = 5 * time.Minute
)

// start begins an effect, and never waits for it.
func (l *loop) start(ctx context.Context, effect reconcile.Effect) {
	switch effect := effect.(type) {
	case reconcile.Reply[error]:
		effect.To <- effect.Value
	case reconcile.Reply[*api.OperationState]:
		effect.To <- effect.Value
	case reconcile.CancelCompare:
		l.cancelCompare()
	case reconcile.CancelOperation:
		l.cancelOperation(effect.Cause)
	case reconcile.RunOperation:
		l.runOperation(ctx, effect)

	case reconcile.Compare:
		ctx, cancel := context.WithCancel(ctx)
		l.cancelCompare = cancel
		result := reconcile.Compared{Holds: effect.Holds}
		l.spawn(ctx, "comparing", compareTimeout, func(ctx context.Context) error { return l.compare(ctx, effect, &result) }, func(err error) reconcile.Message {
			cancel()
			result.Findings, result.Err = l.Details().findings, err
			return result
		})
	case reconcile.CheckSync:
		l.spawn(ctx, "checking a rejected sync again", checkTimeout,
			func(ctx context.Context) error { return runner.Check(ctx, l.Env(), effect.Operation) },
			func(err error) reconcile.Message { return reconcile.SyncChecked{Err: err} })
	case reconcile.Diagnose:
		result := reconcile.Diagnosed{Subject: effect.Subject}
		l.spawn(ctx, "finding the cause", diagnoseTimeout,
			func(ctx context.Context) error { result.Cause = l.diagnose(ctx, effect.Subject); return nil },
			func(error) reconcile.Message { return result })
	case reconcile.Reload:
		l.spawn(ctx, "reading the Application", reloadTimeout,
			func(ctx context.Context) error { return l.controller.Reload(ctx, l.ID) },
			func(err error) reconcile.Message { return reconcile.Reloaded{Err: err} })
	case reconcile.Patch:
		var version string
		l.spawn(ctx, "writing the status", patchTimeout,
			func(ctx context.Context) (err error) { version, err = l.patch(ctx, effect); return err },
			func(err error) reconcile.Message { return reconcile.Patched{ResourceVersion: version, Err: err} })
	default:
		panic(fmt.Sprintf("no way to run the effect %T", effect))
	}
}

// spawn runs work under the watchdog, and posts what done makes of its error.
func (l *loop) spawn(ctx context.Context, doing string, timeout time.Duration, work func(context.Context) error, done func(error) reconcile.Message) {
	l.jobs.Go(func() { l.inbox.post(done(l.config.Runtime.Watchdog.Do(ctx, "app "+l.ID, doing, timeout, work))) })
}

// patch returns the version that the Application has afterwards.
func (a *App) patch(ctx context.Context, effect reconcile.Patch) (string, error) {
	patch, err := control.Difference(effect.Live, a.packed(effect.Desired), effect.ResourceVersion)
	if err != nil || patch == nil {
		return effect.ResourceVersion, err
	}
	reply, err := a.config.Control.Patch(ctx, a.Gate, a.member.key, patch)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		err = cmp.Or(a.controller.Reload(ctx, a.ID), err)
	}
	if err != nil {
		return "", err
	}
	a.controller.See(reply)
	for _, event := range events.OfStatus(&effect.Live.Status, &effect.Desired.Status) {
		event.Ref, event.UID = manifest.RefOf(reply), string(a.uid)
		a.config.Events.Emit(a.config.Gate.Leased, event)
		a.logOperation(event, effect.Desired.Status.OperationState)
	}
	if reply.GetDeletionTimestamp() != nil && len(effect.Desired.Metadata.Finalizers) == 0 {
		a.controller.Forget(a.ID, a.uid) // The reply to the write that ends an object still shows its finalizers.
	}
	return reply.GetResourceVersion(), nil
}

// packed is the stored form. Its difference from the form in memory sets each place that notes can be in, whichever holds them now.
func (a *App) packed(owned reconcile.Owned) reconcile.Owned {
	app := *a.Object()
	app.Annotations, app.Operation, app.Status = owned.Metadata.Annotations, owned.Operation, owned.Status
	operation.Pack(&app)
	owned.Metadata.Annotations, owned.Operation, owned.Status = app.Annotations, app.Operation, app.Status
	return owned
}

func (l *loop) runOperation(ctx context.Context, effect reconcile.RunOperation) {
	ctx, cancel := context.WithCancelCause(ctx)
	if l.cancelOperation = cancel; effect.Stop != nil {
		cancel(effect.Stop)
	}
	doing := "syncing"
	if operation.IsDeletion(&effect.State.Operation) {
		doing = "deleting"
	}
	run := &operationRun{App: l.App, effect: effect, destination: l.destination}
	var ending *runner.Ending
	l.spawn(ctx, doing, 0, func(ctx context.Context) (err error) { ending, err = run.run(ctx); return err }, func(err error) reconcile.Message {
		defer cancel(nil)
		if ending == nil {
			l.history.interrupt(ctx, l.Object(), err)
			return reconcile.OperationExited{Err: err}
		}
		l.history.end(ctx, ending.Timeline)
		return reconcile.OperationExited{State: new(ending.State)} // A copy, which does not keep the timeline and its diffs in memory.
	})
}

// operationRun connects one run of an operation with the app's loop and its history.
type operationRun struct {
	*App
	effect reconcile.RunOperation
	// destination is nil if the app has none that is valid.
	destination *destination.Destination
	// waiting is what the loop was last told.
	waiting operation.Waiting
}

func (r *operationRun) run(ctx context.Context) (*runner.Ending, error) {
	leaveQueue := r.awaitTurn(ctx)
	defer leaveQueue()
	r.controller.AwaitProject(ctx, r.Object())

	env := r.Env()
	if load := env.Load; !operation.IsDryRun(&r.effect.State.Operation) {
		env.Load = func(ctx context.Context, target runner.Target) (*runner.Loaded, error) {
			loaded, err := load(ctx, target)
			if err == nil && !target.NoRender {
				kinds := appstatus.OneOfEachKind(appstatus.Resources(r.Object(), loaded.Result, true))
				r.inbox.post(reconcile.OperationLoaded{Run: r.effect.Run, Digest: loaded.Digest, Kinds: kinds})
			}
			return loaded, err
		}
	}
	return runner.Run(ctx, env, runner.Link{
		Wake: r.inbox.operationWake, Previous: r.history.newest(), Checkpoint: r.checkpoint, Reason: r.effect.Reason,
		Busy: func() bool { return r.config.Control.Busy() || (r.destination != nil && r.destination.Syncs.Busy()) },
		Report: func(timeline *model.Operation, waiting operation.Waiting) {
			if waiting != r.waiting {
				r.waiting = waiting
				r.inbox.post(reconcile.OperationWaiting{Run: r.effect.Run, Waiting: waiting})
			}
			if r.history.record(ctx, timeline); waiting.Cause != "" {
				leaveQueue()
			}
		},
	}, *r.effect.State.DeepCopy())
}

func (r *operationRun) awaitTurn(ctx context.Context) (leave func()) {
	if !r.effect.Queued {
		return func() {}
	}
	defer r.config.Runtime.Watchdog.Queue("app "+r.ID, "waiting for its turn to sync")()
	defer r.inbox.post(reconcile.OperationAdmitted{Run: r.effect.Run})
	return r.destination.Syncs.Enter(ctx, r.ID)
}

func (r *operationRun) checkpoint(ctx context.Context, state api.OperationState) error {
	refusal, err := ask(ctx, r.App, func(reply chan<- error) reconcile.Message {
		return reconcile.Checkpoint{Run: r.effect.Run, State: &state, Reply: reply}
	})
	if err = cmp.Or(err, refusal); err == nil && r.destination != nil {
		r.destination.Syncs.Moved(r.ID) // Syncs that wait for their checkpoints do not hang.
	}
	return err
}
