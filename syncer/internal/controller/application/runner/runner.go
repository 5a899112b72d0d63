// Package runner carries out one operation. It renders, compares and plans, has an executor run the plan, and
// retries. From the executor's events it makes the operation's state for the Application, and its timeline.
//
// Run and DeleteResource block until the operation has ended or their context has. With the cause
// operation.ErrTerminated or operation.ErrSuperseded they end the operation within a second, whatever hangs.
// With any other cause they return it, and leave the operation to be resumed from its last checkpoint.
package runner

import (
	"context"
	"encoding/json"
	"log/slog"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/diff"
	"headway/syncer/internal/executor"
	"headway/syncer/internal/kube"
	"headway/syncer/model"
)

// Env is one app, as an operation or a preview sees it. Its functions are called from several goroutines.
type Env struct {
	ID  string
	Log *slog.Logger
	// Guard runs work, and turns a panic into its error.
	Guard func(work func() error) error
	// Timeout is how long a sync may take unless the app says otherwise. Zero is for ever.
	Timeout time.Duration
	// App returns the latest Application, which nobody changes.
	App      func() *api.Application
	Settings func() *settings.Snapshot
	// Connect fails for a cluster that is not registered.
	Connect func() (*kube.View, kube.Access, error)
	// Load renders and compares.
	Load func(ctx context.Context, target Target) (*Loaded, error)
	// Hold returns the sync window or dependency that keeps the next wave from starting, if any.
	Hold func(state *api.OperationState) *executor.Hold
	// DeclaredBy and Loss are those of executor.Guards.
	DeclaredBy, Loss func(model.Ref) string
	// Hider, which may be nil, masks all that is reported.
	Hider func() model.Hider
	// HideJSON does the same to a document, which may be nil.
	HideJSON func(json.RawMessage) json.RawMessage
}

func (e Env) hide() model.Hider {
	if e.Hider == nil {
		return nil
	}
	return e.Hider()
}

// Link connects a running operation with its controller.
type Link struct {
	// Wake signals a watch event or a change of the Application. It may be nil.
	Wake <-chan struct{}
	// Busy reports that status writes are queueing, so that only those with a cause should be made.
	Busy func() bool
	// Checkpoint returns once the state is in the Application's status. Calls never overlap.
	Checkpoint func(ctx context.Context, state api.OperationState) error
	// Report is handed a timeline that the operation no longer touches. It must not block.
	Report func(*model.Operation, operation.Waiting)
	// Previous is the app's last timeline, if any. A resumed operation continues it.
	Previous *model.Operation
	// Reason, with its evidence, is that of an automatic rollback that starts now.
	Reason *model.Cause
}

// Ending is an operation that has ended. The caller records it.
type Ending struct {
	State    api.OperationState
	Timeline *model.Operation
	// Err is nil if it has succeeded.
	Err error
}

// Target says what to render.
type Target struct {
	// Sources are the app's own when empty.
	Sources []api.Source
	// Revisions, one for each source, override the target revisions where they are not empty.
	Revisions []string
	// Manifests, when set, stand in for the sources.
	Manifests []string
	// Refresh asks the repositories what the revisions are now.
	Refresh bool
	// Regenerate lists the objects whose generated values are regenerated, once for this Operation, which is its ID.
	Regenerate []model.Ref
	Operation  string
	// Whole marks a sync of every object, which records its revisions as deployed.
	Whole bool
	// Automated marks a sync that is meant to follow git, and not to go to a revision of someone's choice.
	Automated bool
	// NoRender compares with no manifests, which finds what the app owns.
	NoRender bool
}

// Loaded is a Target, rendered and compared with the cluster.
type Loaded struct {
	// Revisions and Digest are those of the render, and are empty under NoRender.
	Revisions []model.Revision
	Digest    string
	Input     diff.Input
	Result    *diff.Result
	Owners    executor.Owners
}

// Run starts or resumes a sync, or the deletion of the app's objects. A deletion has no deadline, as there is nothing to go back to.
func Run(ctx context.Context, env Env, link Link, state api.OperationState) (*Ending, error) {
	return runWith(ctx, env, link, backendFor(env, &state.Operation), state)
}

func runWith(ctx context.Context, env Env, link Link, b backend, state api.OperationState) (*Ending, error) {
	if isDeletion(env, &state.Operation) {
		d := newAppDeletion(env, link, b, state)
		return d.supervise(ctx, d.deleteApp)
	}
	s := newSyncRun(env, link, b, state)
	return s.supervise(ctx, s.sync)
}

// isDeletion is false for an operation that only calls itself one. That fails as a sync with nothing to do.
func isDeletion(env Env, op *api.Operation) bool {
	return operation.IsDeletion(op) && env.App().DeletionTimestamp != nil
}
