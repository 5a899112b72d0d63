package application

import (
	"context"
	"errors"
	"math/rand/v2"
	"reflect"
	"sync"
	"time"

	"headway/syncer/api"
	"headway/syncer/changes"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/controller/application/reconcile"
	"headway/syncer/internal/diagnose"
	"headway/syncer/internal/executor"
	"headway/syncer/internal/kube/destination"
	"headway/syncer/internal/ownership/peers"
	"headway/syncer/model"
)

// loop is the goroutine of one app, and the effects that it has started.
type loop struct {
	*App
	state reconcile.State
	// destination is the one that was last observed. It may be nil.
	destination *destination.Destination
	// announced has the IDs of the causes that have been logged since the app was last well.
	announced []string
	// cause is the ID of the present one, which has held since causeSince.
	cause      string
	causeSince time.Time

	jobs            sync.WaitGroup
	cancelCompare   context.CancelFunc
	cancelOperation context.CancelCauseFunc
}

// run reconciles the app until ctx ends. After a panic it starts afresh from the Application, as a new process would.
func (a *App) run(ctx context.Context) {
	defer a.close(ctx)
	state := *a.State()
	for {
		state.Operation.NoteTerminated(a.history.load(ctx, a.Object()))
		err := (&loop{App: a, state: state}).run(ctx)
		if err == nil {
			return
		}
		failed := *a.published.Load()
		failed.snapshot = new(*failed.snapshot)
		failed.snapshot.Trouble = &model.Wait{Reason: "Headway failed on this app", Since: time.Now(), Cause: diagnose.Error(err)}
		a.published.Store(&failed)
		a.config.Runtime.Changed.NotifyApp(a.ID, changes.Apps, changes.Listing)
		a.config.Notifier.See(a.notice(&failed.state, a.inbox.latest().Object, failed.snapshot))
		if executor.Sleep(ctx, time.Minute) != nil {
			return
		}
		a.inbox.take() // The results of the effects that were canceled.
		state = reconcile.NewState(a.Object(), time.Time{})
	}
}

func (a *App) close(ctx context.Context) {
	close(a.done)
	a.controller.dependencies.Set(a, nil)
	a.deletions.close(context.Cause(ctx))
	removed := errors.Is(context.Cause(ctx), errAppGone)
	if a.history.close(ctx, removed); removed {
		a.recordRemoval(ctx)
		a.renders.Discard()
	}
	a.Close()
	a.config.Metrics.Forget(a.ID)
	a.config.Notifier.Forget(a.uid)
}

func (l *loop) run(ctx context.Context) error {
	defer l.jobs.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-l.inbox.loopWake:
		case <-timer.C:
		}
		var requeueAt time.Time
		// The effects must outlive the call, so they get the loop's context and not the watchdog's.
		err := l.config.Runtime.Watchdog.Do(ctx, "app "+l.ID, "reconciling", time.Minute, func(context.Context) error {
			requeueAt = l.reconcile(ctx)
			return nil
		})
		if err != nil {
			return err
		}
		if timer.Stop(); !requeueAt.IsZero() {
			timer.Reset(time.Until(requeueAt))
		}
	}
}

func (l *loop) reconcile(ctx context.Context) (requeueAt time.Time) {
	seen := l.observe()
	// The clock is read after the inbox, so that a comparison counts as begun after all that asked for it.
	clock := reconcile.Clock{Now: time.Now()}
	var result reconcile.Result
	l.state, result = reconcile.Reconcile(l.state, seen, clock.Now)
	clock.RequeueAt = result.RequeueAt
	for _, event := range result.Events {
		l.dispatch(ctx, event)
	}
	// The state is published before a reply goes out, so that whoever gets one finds the state that it is about.
	l.publish(&seen, &clock)
	for _, effect := range result.Effects {
		l.start(ctx, effect)
	}
	return clock.RequeueAt
}

func (l *loop) observe() reconcile.Observed {
	seen, c, gate := l.inbox.take(), l.controller, l.config.Gate
	app, snapshot := seen.App.Application, l.config.Settings.Snapshot()
	seen.Gate = reconcile.Gate{Refusal: c.Refusal(app), Unmanaged: gate.Unmanaged(app) != nil, Argo: gate.ArgoStopped()}
	seen.Gate.LeaseSince, _ = gate.ShardOf(app) // The refusal has that too.
	seen.Settings = reconcile.Settings{
		ControlNamespace: l.config.Fleet.Namespace, Poll: snapshot.Poll, PollJitter: snapshot.PollJitter, Apps: c.Len(),
		Window: func(at time.Time) *model.Wait { return c.Window(app, at, time.Time{}, false) },
	}
	seen.Cluster.Busy = l.config.Control.Busy()
	if l.destination = nil; !errors.Is(seen.Gate.Refusal, model.ErrElsewhere) || gate.Share().Runs(ServerOf(snapshot, app)) {
		l.destination, _ = l.destinationOf(snapshot, app) // The comparison and the runner report the error.
	}
	if l.destination != nil {
		d := l.destination
		seen.Cluster = reconcile.Cluster{Name: d.Name, Connection: d.Serial, Busy: seen.Cluster.Busy || d.Syncs.Busy(), QueueFull: d.Syncs.Full()}
	}
	dependencies, fault := l.config.Fleet.CheckDependencies(app)
	c.dependencies.Set(l.App, dependencies)
	seen.DependencyFault, seen.SyncedBySet, seen.Random = fault, c.syncedBySet(app), rand.Uint64()
	return seen
}

// dispatch hands an event to those that make something of it.
func (l *loop) dispatch(ctx context.Context, event reconcile.Event) {
	switch event := event.(type) {
	case reconcile.ComparisonEnded:
		l.config.Metrics.Compared(l.Object(), event.Server, event.Took)
	case reconcile.ComparisonFailed:
		l.log.Warn("cannot compare", "error", event.Err)
	case reconcile.OperationEnded:
		l.config.Metrics.OperationEnded(l.ID, event.State)
	case reconcile.OperationWritten:
		l.history.written(l.Object(), event.State)
	case reconcile.StatusObserved:
		l.history.observe(ctx, event.App)
	}
}

// publish makes the new state known to requests, to other apps and to the pages.
func (l *loop) publish(seen *reconcile.Observed, clock *reconcile.Clock) {
	before := l.published.Load()
	next := &published{state: l.state, peer: before.peer, snapshot: l.present(seen, clock)}
	compared := next.state.Comparison != before.state.Comparison
	if reflect.DeepEqual(next.snapshot.Object, before.snapshot.Object) {
		next.snapshot.Object = before.snapshot.Object
	}
	shown := compared || !reflect.DeepEqual(next.snapshot, before.snapshot)
	if !shown {
		next.snapshot = before.snapshot
	}
	if peer := peerState(&next.state, seen.App, next.snapshot); !reflect.DeepEqual(peer, before.peer) {
		next.peer = peer
	}
	if compared {
		// Whoever finds the app compared must find its claims too.
		l.controller.claims.Set(l.member, peers.Claims(seen.App.Application, next.peer.Resources))
	}
	l.published.Store(next)
	l.announce(seen.App, next.snapshot, clock)
	if shown {
		l.controller.show(before.snapshot, next.snapshot)
	}
	if next.peer != before.peer || (seen.App.DeletionTimestamp != nil && !before.snapshot.Deleting()) {
		l.controller.announce(l.member)
		l.config.Runtime.Changed.NotifyApp(l.ID) // The other replicas are told too.
	}
}

func peerState(s *reconcile.State, app *reconcile.Object, shown *model.App) *peers.State {
	status := &s.Desired.Status
	peer := &peers.State{
		Spec: &app.Spec, Sync: status.Sync.Status, Health: status.Health.Status, Revisions: status.Sync.AllRevisions(),
		Resources: app.Status.Resources, SourceTypes: status.SourceTypes,
		Operating: s.Operation.Busy() || status.OperationState.Running(), Current: s.Settled(app.Application),
		LastID: operation.LastID(app.Application), LastOperation: s.AutoSync.Last, Hold: s.HoldMessage(app), Explanation: explain(shown),
	}
	if status.SourceType != "" {
		peer.SourceTypes = []api.SourceType{status.SourceType}
	}
	if s.Writer.Refusal != nil {
		peer.Hold = "Headway does not sync it: " + s.Writer.Refusal.Error()
	}
	if c := s.Comparison; c != nil {
		peer.Comparison = &peers.Comparison{
			SpecVersion: c.SpecVersion, Began: c.Began, ReadAt: c.ReadAt, Err: c.Err, Rendered: c.Manifests != nil, Revisions: c.Revisions(),
		}
		if c.Diff != nil {
			peer.Resources, peer.Comparison.Children = c.Diff.Resources, c.Diff.Children
		}
	}
	return peer
}
