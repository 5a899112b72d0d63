package operation

import (
	"context"
	"sync"
	"time"
)

// group runs steps side by side. The first failure cancels the rest.
type group struct {
	*run
	cancel context.CancelCauseFunc
	all    sync.WaitGroup
}

func (r *run) newGroup(ctx context.Context) (*group, context.Context) {
	ctx, cancel := context.WithCancelCause(ctx)
	return &group{run: r, cancel: cancel}, ctx
}

func (g *group) spawn(f func() error) {
	g.all.Go(func() {
		if err := g.guard(f); err != nil {
			g.cancel(err)
		}
	})
}

// then calls f unless the group, whose context ctx is, has been cancelled.
func (g *group) then(ctx context.Context, f func() error) {
	if ctx.Err() == nil {
		if err := f(); err != nil {
			g.cancel(err)
		}
	}
}

// each returns once f has returned for all the steps.
func (g *group) each(steps []int, f func(i int) error) {
	var batch sync.WaitGroup
	for _, i := range steps {
		batch.Go(func() {
			if err := g.guard(func() error { return f(i) }); err != nil {
				g.cancel(err)
			}
		})
	}
	batch.Wait()
}

// wait returns the first failure, or why ctx, the group's own context, was cancelled.
func (g *group) wait(ctx context.Context) error {
	g.all.Wait()
	defer g.cancel(nil)
	return context.Cause(ctx)
}

func (r *run) parallel(ctx context.Context, steps []int, f func(ctx context.Context, i int) error) error {
	g, ctx := r.newGroup(ctx)
	g.each(steps, func(i int) error { return f(ctx, i) })
	return g.wait(ctx)
}

// guard turns a panic into the failure of this operation alone.
func (r *run) guard(f func() error) error {
	return r.env.Watchdog.Guard("app "+r.env.ID, "the operation", f)
}

func acquire(ctx context.Context, slots chan struct{}) error {
	select {
	case slots <- struct{}{}:
		if ctx.Err() == nil {
			return nil
		}
		<-slots
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func within(done <-chan struct{}, d time.Duration) {
	select {
	case <-done:
	case <-time.After(d):
	}
}
