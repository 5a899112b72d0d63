package application

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/utils/ptr"

	"headway/syncer/changes"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/controller/application/runner"
	"headway/syncer/model"
)

// objectDeletions are the deletions of single objects that run now, beside whatever else does. No restart resumes them.
type objectDeletions struct {
	mu      sync.Mutex
	running map[*objectDeletion]struct{}
	closed  bool
	all     sync.WaitGroup
}

type objectDeletion struct {
	cancel context.CancelCauseFunc
	// id is that of its operation, once that has been reported.
	id atomic.Pointer[string]
}

// start returns false once the app has gone.
func (d *objectDeletions) start(deletion *objectDeletion, work func()) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return false
	}
	if d.running == nil {
		d.running = map[*objectDeletion]struct{}{}
	}
	d.running[deletion] = struct{}{}
	d.all.Go(func() {
		work()
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.running, deletion)
	})
	return true
}

// terminate reports whether it has stopped any.
func (d *objectDeletions) terminate(req model.TerminateRequest) (stopped bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for deletion := range d.running {
		if id := deletion.id.Load(); req.Operation == "" || (id != nil && *id == req.Operation) {
			deletion.cancel(fmt.Errorf("%w by %s", operation.ErrTerminated, req.Actor))
			stopped = true
		}
	}
	return stopped
}

func (d *objectDeletions) any() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.running) > 0
}

func (d *objectDeletions) close(cause error) {
	d.mu.Lock()
	d.closed = true
	for deletion := range d.running {
		deletion.cancel(cause)
	}
	d.mu.Unlock()
	d.all.Wait()
}

// DeleteObject waits a moment for the result, and for the history to have it. A deletion that takes longer goes on, and shows in the history.
func (a *App) DeleteObject(ctx context.Context, req model.DeleteRequest) (operationID string, err error) {
	workCtx, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	deletion, result, changed := &objectDeletion{cancel: cancel}, make(chan error, 1), &a.config.Runtime.Changed
	report := func(op *model.Operation) {
		deletion.id.Store(&op.ID)
		a.config.Recorder.Record(workCtx, op, func(*model.Operation) { changed.NotifyApp(a.ID, changes.History) })
	}
	started := a.deletions.start(deletion, func() {
		defer cancel(nil)
		err := a.config.Runtime.Watchdog.Do(workCtx, "app "+a.ID, "deleting "+req.Resource.String(), 0, func(ctx context.Context) error {
			ending, err := runner.DeleteResource(ctx, a.Env(), report, req)
			if err == nil {
				a.config.Recorder.Record(ctx, ending.Timeline, func(*model.Operation) {
					changed.NotifyApp(a.ID, changes.History)
					result <- ending.Err
				})
			}
			return err
		})
		if err != nil {
			result <- err
		}
	})
	if !started {
		cancel(nil)
		return "", a.errGone()
	}
	select {
	case err = <-result:
	case <-time.After(showTimeout):
	case <-ctx.Done():
		err = errors.Join(errors.New("the deletion goes on"), ctx.Err())
	}
	return ptr.Deref(deletion.id.Load(), ""), err
}
