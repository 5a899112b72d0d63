package executor

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"
)

// group runs steps side by side. The first failure cancels the rest.
type group struct {
	guard  func(func() error) error
	cancel context.CancelCauseFunc
	all    sync.WaitGroup
}

func (r *run) newGroup(ctx context.Context) (*group, context.Context) {
	ctx, cancel := context.WithCancelCause(ctx)
	return &group{guard: r.Guard, cancel: cancel}, ctx
}

func (g *group) do(f func() error) {
	if err := g.guard(f); err != nil {
		g.cancel(err)
	}
}

func (g *group) spawn(f func() error) { g.all.Go(func() { g.do(f) }) }

// then calls f unless the group, whose context ctx is, has been canceled.
func (g *group) then(ctx context.Context, f func() error) {
	if ctx.Err() == nil {
		g.do(f)
	}
}

// maxStarted bounds the steps that each has under way, and so their memory. It is far above maxCalls, as a step may wait.
const maxStarted = 256

// each returns once f has returned for all the steps. At most limit run at a time.
func (g *group) each(steps []int, limit int, f func(i int) error) {
	var batch errgroup.Group
	batch.SetLimit(limit)
	for _, i := range steps {
		batch.Go(func() error {
			g.do(func() error { return f(i) })
			return nil
		})
	}
	_ = batch.Wait() // The first failure is the group's.
}

// wait returns the first failure, or why ctx, the group's own context, was canceled.
func (g *group) wait(ctx context.Context) error {
	g.all.Wait()
	defer g.cancel(nil)
	return context.Cause(ctx)
}

func (r *run) parallel(ctx context.Context, steps []int, f func(ctx context.Context, i int) error) error {
	g, ctx := r.newGroup(ctx)
	g.each(steps, maxStarted, func(i int) error { return f(ctx, i) })
	return g.wait(ctx)
}
