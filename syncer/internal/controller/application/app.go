package application

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/changes"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/controller/application/reconcile"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/ownership/peers"
	"headway/syncer/model"
)

// showTimeout is how long a request that has been carried out waits for the app's snapshot to show it.
const showTimeout = 3 * time.Second

// App is one Application in this process. Its methods are safe for concurrent use.
type App struct {
	ID string
	// Workspace renders, compares and reads the app's objects.
	*Workspace

	controller *Controller
	member     *Member
	uid        types.UID
	inbox      *inbox
	history    *history
	deletions  objectDeletions
	published  atomic.Pointer[published]
	// done is closed when the loop has ended.
	done chan struct{}
}

// published is the outcome of one reconciliation, for each kind of reader.
type published struct {
	state    reconcile.State
	peer     *peers.State
	snapshot *model.App
}

// newApp needs the member's lock.
func newApp(m *Member) *App {
	c, id := m.controller, m.ID
	a := &App{ID: id, controller: c, member: m, uid: m.version.UID, inbox: newInbox(m.version), done: make(chan struct{})}
	app, changed := a.inbox.latest().Application, &c.config.Runtime.Changed
	a.published.Store(&published{state: reconcile.NewState(app, time.Now()), snapshot: &model.App{ID: id, Object: operation.WithoutNotes(app)}})
	a.Workspace = c.newWorkspace(id, a.inbox.latest, c.config.Renderer.OpenApp(id, a.inbox.sourcesMoved, func() { a.inbox.request(reconcile.DueSource) }), func() {
		changes.Wake(a.inbox.operationWake)
		a.inbox.request(reconcile.DueCluster)
		changed.NotifyApp(id)
	})
	a.history = &history{app: id, recorder: c.config.Recorder, mayStore: a.mayRecord, stored: func() {
		a.inbox.wake()
		changed.NotifyApp(id, changes.History)
	}}
	first := a.published.Load()
	first.peer = peerState(&first.state, a.inbox.latest().Object, first.snapshot)
	c.claims.Set(m, peers.Claims(app, app.Status.Resources))
	return a
}

// Snapshot is the app as pages and the API show it. No decision may rest on it.
func (a *App) Snapshot() *model.App { return a.published.Load().snapshot }

// State is the controller's, after the last reconciliation. The caller must not change it.
func (a *App) State() *reconcile.State { return &a.published.Load().state }

// Hold is what holds the app's auto-sync now.
func (a *App) Hold() reconcile.Hold { return a.State().Hold(a.inbox.latest().Object) }

// Peer is the app as other apps and sets see it.
func (a *App) Peer() peers.App {
	a.inbox.mu.Lock()
	defer a.inbox.mu.Unlock()
	v := a.inbox.version
	return peers.App{
		ID: a.ID, Object: v.Application, SpecVersion: v.SpecVersion, Repositories: v.repositories,
		SourcesChangedAt: a.inbox.sourcesChangedAt, State: a.published.Load().peer,
	}
}

// RefreshAfter has the app read its repositories, unless it has since t. It does not wait.
func (a *App) RefreshAfter(t time.Time) { a.inbox.requestRead(t) }

// Refresh asks the app's repositories what they hold now, and returns once it has been compared with that.
// A hard one also renders and dry-runs again.
func (a *App) Refresh(ctx context.Context, hard bool) error {
	asked, due := time.Now(), reconcile.DueRefresh
	if hard {
		due = reconcile.DueHardRefresh
	}
	a.inbox.request(due)
	err := a.await(ctx, func() bool {
		c := a.State().Comparison
		return c != nil && c.RefreshedAt.After(asked)
	})
	if current, _ := a.controller.Find(a.ID); current != a && errors.Is(a.errGone(), model.ErrElsewhere) {
		return a.errGone()
	}
	if err == nil {
		// Scripts read the Application next. If it cannot be written, the app says so itself.
		ctx, cancel := context.WithTimeout(ctx, showTimeout)
		defer cancel()
		_, _ = ask(ctx, a, func(reply chan<- error) reconcile.Message { return reconcile.Flush{Reply: reply} })
	}
	return err
}

// mayRecord keeps a replica that was frozen from writing into the history that another has carried on.
func (a *App) mayRecord() bool {
	_, err := a.config.Gate.ShardOf(a.Object())
	return err == nil || a.config.Gate.Share().All
}

// Gate says why this process may not act on the app now.
func (a *App) Gate() error { return a.controller.Refusal(a.Object()) }

// Edit is Member.Edit.
func (a *App) Edit(ctx context.Context, gate control.Gate, change func(*api.Application) error) error {
	_, err := a.member.Edit(ctx, gate, change)
	return err
}

// Delete asks the API server to delete the Application, and returns once its snapshot shows that.
func (a *App) Delete(ctx context.Context) error {
	if err := a.controller.config.Control.Delete(ctx, a.Gate, a.member.key, a.uid); err != nil {
		return err
	}
	_ = a.controller.Reload(ctx, a.ID) // It only makes the deletion show sooner than the watch would.
	a.AwaitShown(ctx, (*model.App).Deleting)
	return nil
}

// AwaitShown lets the reply to a request wait for the pages to catch up. It gives up in silence, as the request stands either way.
func (a *App) AwaitShown(ctx context.Context, shows func(*model.App) bool) {
	ctx, cancel := context.WithTimeout(ctx, showTimeout)
	defer cancel()
	_ = a.await(ctx, func() bool { return shows(a.Snapshot()) })
}

// await also returns when the app has gone.
func (a *App) await(ctx context.Context, done func() bool) error {
	return a.controller.config.Runtime.Changed.Await(ctx, func() bool {
		current, _ := a.controller.Find(a.ID)
		return current != a || done()
	}, changes.App(a.ID))
}

// ask posts a message that has a reply, and waits for that.
func ask[T any](ctx context.Context, a *App, message func(reply chan<- T) reconcile.Message) (answer T, err error) {
	reply := make(chan T, 1)
	a.inbox.post(message(reply))
	select {
	case answer = <-reply:
		return answer, nil
	case <-ctx.Done():
		return answer, context.Cause(ctx)
	case <-a.done:
		return answer, a.errGone()
	}
}

func (a *App) errGone() error {
	if _, err := a.controller.Member(a.ID); err == nil && a.config.Gate.Division != nil {
		return model.Errorf(model.Unavailable, "%w", model.ErrElsewhere)
	}
	return model.Errorf(model.NotFound, "the app %s has gone", a.ID)
}

// WhileIdle calls work while no operation can start. It fails with model.Conflict if one runs.
func (a *App) WhileIdle(ctx context.Context, work func() error) error {
	// The loop answers at once, and a request that gave up on the answer could not undo it.
	refusal, err := ask(context.WithoutCancel(ctx), a, func(reply chan<- error) reconcile.Message { return reconcile.BeginHandBack{Reply: reply} })
	if err = cmp.Or(err, refusal); err != nil {
		return err
	}
	defer a.inbox.post(reconcile.EndHandBack{})
	return work()
}

// terminateTimeout is how long Terminate waits for the Application to show the end. It is past the longest pause between two writes.
const terminateTimeout = 12 * time.Second

// Terminate stops what this process runs, and succeeds only once a restart would not resume it. It tells the runner
// directly, so that it stops while the control cluster hangs too. It returns false if nothing that is meant runs here.
func (a *App) Terminate(ctx context.Context, req model.TerminateRequest) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, terminateTimeout)
	defer cancel()
	end, err := ask(ctx, a, func(reply chan<- *api.OperationState) reconcile.Message {
		return reconcile.Terminate{Actor: req.Actor, Operation: req.Operation, Reply: reply}
	})
	switch {
	case model.CodeOf(err) == model.NotFound, errors.Is(err, model.ErrElsewhere):
		return true, err
	case err != nil:
		return true, model.Errorf(model.Unavailable, "the operation on %s was stopped, but that could not be recorded in the Application yet, "+
			"so another Headway process would resume it. Headway keeps trying: check that the operation ends", a.ID)
	case end == nil:
		// Deletions of single objects are stopped only when they are named, or when nothing else runs.
		return (req.Operation != "" || !operation.InProgress(a.Object())) && a.deletions.terminate(req), nil
	case end.Phase != api.Terminating && operation.OutcomeOf(end) != operation.OutcomeTerminated:
		return true, model.Errorf(model.Conflict, "the operation on %s had already ended: %s", a.ID, end.Message)
	}
	return true, nil
}
