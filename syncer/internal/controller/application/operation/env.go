// Package operation runs plans. It checks a plan against the API server, takes its steps, waits
// with a reason and a deadline, and retries. It records enough before each step that cannot be
// repeated for another process to go on from there. The order of the steps is package plan's.
//
// Sync, Delete and DeleteResource block until the operation has ended or their context has. With
// the cause ErrTerminated or ErrSuperseded they end the operation within a second, whatever hangs.
// With any other cause they return it, and leave the operation to be resumed from its last checkpoint.
package operation

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/controller/runtime"
	"headway/syncer/internal/diff"
	"headway/syncer/internal/kube"
	"headway/syncer/model"
)

// The causes with which to cancel an operation's context in order to end it. Wrap one to say more,
// as in fmt.Errorf("%w by %s", ErrTerminated, actor): the text becomes the operation's message.
var (
	// ErrTerminated is a person's wish, so hooks that are still running are deleted.
	ErrTerminated = errors.New("terminated")
	// ErrSuperseded makes way for a newer commit, and leaves hooks alone.
	ErrSuperseded = errors.New("superseded")
)

// Env is one app, as an operation sees it. Its functions are called from several goroutines.
type Env struct {
	ID  string
	Log *slog.Logger
	// Watchdog is told of panics.
	Watchdog *runtime.Watchdog
	// Timeout is how long a sync may take unless the app says otherwise. Zero is for ever.
	Timeout time.Duration
	// App returns the latest Application, which nobody changes.
	App      func() *api.Application
	Settings func() *settings.Snapshot
	// Connect fails for a cluster that is not registered.
	Connect func(ctx context.Context) (*kube.View, kube.Access, error)
	// Load renders and compares.
	Load func(ctx context.Context, target Target) (*Loaded, error)
	// Hold returns the sync window or dependency that keeps the next wave from starting, if any.
	Hold func(state *api.OperationState) *model.Wait
	// Declared names another app that declares this object, or uses this Namespace.
	Declared func(ref model.Ref) (otherApp string)
	// Loss says in a sentence what Headway itself would lose with the object. It is empty for most.
	Loss func(ref model.Ref) string
	// Wake signals a watch event or a change to the Application. Operations that run side by side
	// cannot share one. A lost signal costs time, as every wait has a timer too.
	Wake <-chan struct{}
	// Crowded, if set, reports that status writes are queueing, so that only those with a cause should be made.
	Crowded func() bool
	// Checkpoint writes the state to the Application's status before it returns. Calls never overlap.
	Checkpoint func(ctx context.Context, state api.OperationState) error
	// Publish is handed a copy that the operation no longer touches. It never blocks.
	Publish func(*model.Operation)
	// Previous is the app's last stored operation, if any. A resumed operation continues its timeline.
	Previous *model.Operation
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
	// Regenerate lists the objects whose generated values are made anew, once for this Operation, which is its ID.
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
	Compare   *diff.Result
	// Owners may be nil.
	Owners Owners
}
