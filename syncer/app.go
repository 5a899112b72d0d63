package syncer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/controller/runtime"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/kube/destination"
	"headway/syncer/internal/ownership"
	"headway/syncer/internal/render"
	"headway/syncer/model"
)

var errAppGone = fmt.Errorf("%w by the removal of the Application", operation.ErrSuperseded)

// app is one Application. Its loop decides everything and does no I/O: that runs in jobs, whose
// results come back through the inbox. So a hung repository or cluster never delays a decision.
type app struct {
	engine *Engine
	id     string
	uid    types.UID
	key    kube.Key
	log    *slog.Logger

	wake  chan struct{}
	inbox chan func(context.Context)
	done  chan struct{}
	jobs  sync.WaitGroup
	// due holds the dueWork that has been asked for and not begun.
	due atomic.Uint32
	// operationWake passes watch events on to the running operation.
	operationWake chan struct{}

	// Any goroutine may read these.
	held       atomic.Pointer[heldObject]
	snapshot   atomic.Pointer[model.App]
	assessment atomic.Pointer[assessment]
	// shownAssessment is the one that snapshot was made from.
	shownAssessment atomic.Pointer[assessment]
	renders         *render.Session
	link            destination.Link
	standing        atomic.Pointer[standing]
	// refreshAskedAt is when something that waits for the app last made it ask its repositories.
	refreshAskedAt atomic.Pointer[time.Time]
	turn           atomic.Pointer[turn]
	// writableSince is when this process last became the app's writer, and readWanted the time after which
	// something waits for the app to have read its repositories.
	writableSince, readWanted atomic.Pointer[time.Time]
	// sourceMovedAt is when one of the app's repositories last told of a change.
	sourceMovedAt atomic.Pointer[time.Time]
	// releasing keeps operations from starting while the app is handed back to Argo CD.
	releasing    atomic.Bool
	deletionSeen atomic.Bool

	// Only the loop touches these.
	comparing comparing
	operating operating
	auto      autoState
	writing   writing
	explained explained
	// refused is whether the gate refused in the last step.
	refused bool
	// misordered is what is wrong with the app's dependencies.
	misordered *model.Cause
	// alarm is when the loop must look again although nothing has happened.
	alarm time.Time
}

// heldObject is the newest version of the Application that has been seen.
type heldObject struct {
	*api.Application
	// unreadable is why the object does not fit its type. It then has only its metadata.
	unreadable error
	// specVersion counts the changes of the spec. The object's generation counts those of its status too.
	specVersion  int
	repositories ownership.Repositories
	// foreignStatus marks a status that Argo CD wrote.
	foreignStatus bool
}

func newApp(e *Engine, id string, obj *unstructured.Unstructured) *app {
	a := &app{
		engine: e, id: id, uid: obj.GetUID(), log: e.log.With("app", id),
		key:  kube.Key{Resource: control.Applications, Namespace: obj.GetNamespace(), Name: obj.GetName()},
		wake: make(chan struct{}, 1), operationWake: make(chan struct{}, 1),
		inbox: make(chan func(context.Context)), done: make(chan struct{}),
	}
	a.comparing.openedAt = time.Now()
	a.renders = e.renderer.Open(a.sourceMoved)
	a.writableSince.Store(&time.Time{})
	a.readWanted.Store(&time.Time{})
	a.held.Store(decodeApp(obj))
	a.snapshot.Store(&model.App{ID: id, Object: a.object()})
	a.standing.Store(&standing{shown: a.snapshot.Load()})
	a.due.Store(uint32(dueSource))
	return a
}

// decodeApp leaves out a status that it cannot read, as Headway writes that anew.
func decodeApp(obj *unstructured.Unstructured) *heldObject {
	held := &heldObject{}
	for _, fields := range [][]string{{"spec", "operation", "status"}, {"spec", "operation"}, {"status"}, {}} {
		metadata, _ := obj.Object["metadata"].(map[string]any)
		part := &unstructured.Unstructured{Object: map[string]any{"apiVersion": obj.GetAPIVersion(), "kind": obj.GetKind(), "metadata": metadata}}
		for _, field := range fields {
			part.Object[field] = obj.Object[field]
		}
		typed, err := control.Decode[api.Application](part)
		if err == nil {
			held.Application, held.foreignStatus, held.repositories = typed, statusIsForeign(typed), ownership.RepositoriesOf(typed.Spec.AllSources())
			typed.ManagedFields = nil
			break
		}
		if len(fields) == 2 {
			held.unreadable = err
		}
	}
	return held
}

func (a *app) object() *api.Application { return a.held.Load().Application }

// see takes a newer version of the Application.
func (a *app) see(obj *unstructured.Unstructured) {
	before, next := a.held.Load(), decodeApp(obj)
	if next.specVersion = before.specVersion; !reflect.DeepEqual(&next.Spec, &before.Spec) {
		next.specVersion++
	}
	if a.held.Store(next); ownership.Adopted(next.Application) != ownership.Adopted(before.Application) {
		a.engine.gate.Lease.Nudge()
	}
	runtime.Wake(a.operationWake)
	a.nudge()
}

func (a *app) nudge() { runtime.Wake(a.wake) }

// post hands f to the loop. It reports false if the loop has ended.
func (a *app) post(f func(context.Context)) bool {
	select {
	case a.inbox <- f:
		return true
	case <-a.done:
		return false
	}
}

// spawn runs work under the watchdog, and then done in the loop.
func (a *app) spawn(ctx context.Context, doing string, limit time.Duration, work func(context.Context) error, done func(context.Context, error)) {
	a.jobs.Go(func() {
		err := a.engine.watchdog.Do(ctx, "app "+a.id, doing, limit, work)
		a.post(func(ctx context.Context) { done(ctx, err) })
	})
}

// ring makes the loop look again at t, and reports whether t has already come.
func (a *app) ring(t time.Time) bool {
	if !t.After(time.Now()) {
		return true
	}
	if a.alarm.IsZero() || t.Before(a.alarm) {
		a.alarm = t
	}
	return false
}

func (a *app) loop(ctx context.Context) {
	defer a.close()
	a.engine.appChanged(a)
	a.claim(a.object(), nil)
	a.recall(ctx)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		event := func(context.Context) {}
		select {
		case <-ctx.Done():
			a.leave(ctx)
			return
		case event = <-a.inbox:
		case <-a.wake:
		case <-timer.C:
		}
		a.alarm = time.Time{}
		// The jobs that a step starts must outlive it, so they get the loop's context and not the watchdog's.
		err := a.engine.watchdog.Do(ctx, "app "+a.id, "deciding", time.Minute, func(context.Context) error {
			event(ctx)
			a.step(ctx)
			return nil
		})
		if err != nil {
			a.showPanic(err)
		}
		if timer.Stop(); !a.alarm.IsZero() {
			timer.Reset(time.Until(a.alarm))
		}
	}
}

// step looks at the present state and starts whatever it calls for. Events only wake it.
func (a *app) step(ctx context.Context) {
	held := a.held.Load()
	obj := held.Application
	refusal := a.noteWriter(a.refusal(obj))
	if refusal != nil {
		a.writing.failures, a.writing.err, a.writing.retryAt = 0, nil, time.Time{} // No write is owed any more.
	}
	a.compareIfDue(ctx, held)
	a.checkOrder(obj)
	a.operate(ctx, obj, refusal)
	a.explainIfDue(ctx, obj)
	want := a.wanted(held, refusal)
	a.show(obj, want, refusal)
	a.stand(obj, refusal)
	if refusal == nil {
		a.writeIfDue(ctx, held, want)
	}
}

// noteWriter has the repositories read again when this process becomes the app's writer. Whoever wrote
// before, a Headway or Argo CD, may have deployed a commit that this process has not heard of.
// It returns the refusal that this step goes by.
func (a *app) noteWriter(refusal error) error {
	since, before := a.engine.gate.Lease.HeldSince(), *a.writableSince.Load()
	switch {
	case a.refused:
		since = time.Now()
	case refusal == nil && since.After(before) && a.operating.busy():
		// The Lease lapsed between two steps, as when the process was paused. What was running is no longer ours.
		refusal = model.Errorf(model.Refused, "the Lease was not renewed in time")
		a.nudge()
	}
	if a.refused = refusal != nil; !a.refused && since.After(before) {
		a.writableSince.Store(&since)
		a.readAfter(since)
	}
	return refusal
}

// refusal says why this process may not act on the app now.
func (a *app) refusal(obj *api.Application) error {
	if err := a.engine.gate.App(obj); err != nil {
		return err
	}
	if config, err := a.engine.settings.Snapshot().Cluster(obj.Spec.Destination, obj.Spec.ProjectName()); err == nil && config.SkipReconcile {
		return model.Errorf(model.Refused, "the app is left alone, as the Secret of cluster %s has the annotation %s", config.Name, api.AnnotationSkipReconcile)
	}
	return nil
}

// show replaces the app's snapshot, if anything in it has changed.
func (a *app) show(obj, want *api.Application, refusal error) {
	shown := *obj
	shown.Status, shown.Operation = want.Status, want.Operation
	next := &model.App{
		ID: a.id, Object: &shown, Operation: a.operating.shown,
		AutoSyncHold: a.autoSyncHold(obj, &want.Status), Paused: a.auto.paused, Adopted: ownership.Adopted(obj),
		Set: a.engine.setIDOf(obj), DependsOn: a.engine.order.Of(obj), Parent: a.parentOf(obj), Argo: a.argoVerdict(obj, &want.Status),
	}
	found := a.assessment.Load()
	if found != nil {
		next.Server, next.ClusterName, next.Revisions = found.cluster.Server, found.cluster.Name, found.revisions
		next.ComparedAt, next.StaleSince = found.at, found.staleSince
	}
	if refusal != nil {
		next.ReadOnly = refusal.Error()
	}
	next.Trouble = a.trouble(obj, &want.Status)
	if found != a.shownAssessment.Load() || !reflect.DeepEqual(next, a.snapshot.Load()) {
		a.snapshot.Store(next)
		a.shownAssessment.Store(found)
		a.engine.changed.Notify()
	}
}

func (a *app) showPanic(err error) {
	next := *a.snapshot.Load()
	next.Trouble = &model.Wait{Reason: "Headway failed on this app", Since: time.Now(), Cause: &model.Cause{Code: "Panic", Summary: err.Error()}}
	a.snapshot.Store(&next)
	a.engine.changed.Notify()
	a.alarm = time.Now().Add(time.Minute)
}

// leave closes the history of an operation whose Application was removed under it.
func (a *app) leave(ctx context.Context) {
	close(a.done)
	a.engine.appChanged(a)
	a.jobs.Wait()
	if last := a.operating.published.Load(); errors.Is(context.Cause(ctx), errAppGone) && last.Running() {
		a.engine.recorder.Record(ctx, interrupted(last, "The Application was removed before the operation ended."), nil)
	}
}

func (a *app) close() {
	a.renders.Close()
	a.link.Close()
	a.engine.claims.Set(a, nil)
	a.engine.order.watched.Set(a, nil)
	a.engine.metrics.Forget(a.id)
}
