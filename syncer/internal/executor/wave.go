package executor

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

const (
	// explainFailureTimeout keeps a slow diagnosis from hiding a failure.
	explainFailureTimeout = 3 * time.Second
	// pruneGrace is how long a pruned object that does not go holds up the writes of its wave. It may be waiting for one of them.
	pruneGrace = 2 * time.Second
)

// Run takes these waves of the plan in order, up to the first failure. It leaves out what an earlier process finished.
func (e *Executor) Run(ctx context.Context, waves []plan.Wave) error {
	for _, wave := range waves {
		if wave = e.unfinished(wave); len(wave.Batches) == 0 {
			continue
		}
		if err := e.runWave(ctx, wave); err != nil {
			if failure, ok := errors.AsType[*Failure](err); ok && failure.explain != nil {
				ctx, cancel := context.WithTimeout(ctx, explainFailureTimeout)
				failure.explain(ctx)
				cancel()
			}
			return err
		}
	}
	return nil
}

func (e *Executor) unfinished(wave plan.Wave) plan.Wave {
	var batches [][]int
	for _, batch := range wave.Batches {
		if batch = e.filter(batch, func(step *plan.Step) bool { return !e.Resume.Progress.Finished(step) }); len(batch) > 0 {
			batches = append(batches, batch)
		}
	}
	wave.Batches = batches
	return wave
}

func (e *Executor) runWave(ctx context.Context, wave plan.Wave) error {
	for _, prepare := range []func(context.Context, plan.Wave) error{
		e.remover.awaitConfirmation, e.remover.awaitOwners, e.awaitHold, e.preflight.checkWave, e.writer.intendRecreations,
	} {
		if err := prepare(ctx, wave); err != nil {
			return err
		}
	}
	g, waveCtx := e.newGroup(ctx)
	e.startWave(waveCtx, g, wave)
	if err := g.wait(waveCtx); err != nil || wave.Phase == api.SyncFail {
		return err
	}
	e.Emit(WaveDone{Wave: wave.Position})
	// A checkpoint costs a write, so one is made only for steps that a resume must not repeat.
	hooks := e.filter(wave.Steps(), func(step *plan.Step) bool { return step.IsHook() && step.Runs() })
	if len(hooks) == 0 {
		return nil
	}
	if err := e.Checkpoint(ctx); err != nil {
		return err
	}
	e.hooks.cleanUp(ctx, hooks, func(*plan.Step, hookResult) bool { return false })
	return nil
}

// awaitHold waits out a sync window or a dependency. Neither holds a deletion that has begun, or what follows a failure.
func (e *Executor) awaitHold(ctx context.Context, wave plan.Wave) error {
	if wave.Phase != api.PreSync && wave.Phase != api.Sync && wave.Phase != api.PostSync {
		return nil
	}
	return e.Waiter.AwaitHold(ctx, e.Guards.Hold)
}

// startWave starts the wave's steps in order, and leaves their waits running in g.
func (e *Executor) startWave(ctx context.Context, g *group, wave plan.Wave) {
	firstWrite := slices.IndexFunc(wave.Batches, func(batch []int) bool { return e.Plan[batch[0]].Writes() })
	if firstWrite < 0 {
		firstWrite = len(wave.Batches)
	}
	removed := make(chan struct{})
	startWrites := sync.OnceFunc(func() { close(removed) })
	g.spawn(func() error {
		defer startWrites()
		e.startBatches(ctx, g, wave.Batches[:firstWrite], wave.Await, startWrites)
		return nil
	})
	<-removed
	if ctx.Err() == nil {
		// Old hooks go after the prunes and before the first write.
		g.each(e.filter(wave.Steps(), (*plan.Step).IsHook), maxStarted, func(i int) error { return e.failStep(ctx, i, e.hooks.prepare(ctx, i)) })
	}
	e.startBatches(ctx, g, wave.Batches[firstWrite:], wave.Await, func() {})
}

// startBatches calls slow when a removal has kept the next batch waiting for pruneGrace.
func (e *Executor) startBatches(ctx context.Context, g *group, batches [][]int, await bool, slow func()) {
	for n, batch := range batches {
		moreRemovals := n+1 < len(batches) && e.Plan[batches[n+1][0]].Removes()
		g.then(ctx, func() error { return e.hooks.recordIntent(ctx, batch) })
		g.then(ctx, func() error {
			limit := maxStarted
			if e.Plan[batch[0]].Removes() {
				limit = len(batch) // Any of them may wait for another to go.
			}
			g.each(batch, limit, func(i int) error {
				step := &e.Plan[i]
				pending, err := e.startStep(ctx, i)
				switch {
				case err != nil:
					return e.failStep(ctx, i, err)
				case step.Action == model.ActionDelete, step.Removes() && moreRemovals && len(step.Live.Finalizers) > 0:
					// What the next batch removes may be what this object needs in order to go.
					defer time.AfterFunc(pruneGrace, slow).Stop()
					return e.finishStep(ctx, i, pending)
				case await && pending != nil:
					g.spawn(func() error { return e.finishStep(ctx, i, pending) })
					return nil
				default:
					return e.finishStep(ctx, i, nil)
				}
			})
			return nil
		})
		g.then(ctx, func() error { return e.hooks.recordCreation(ctx, batch) })
		if plan.IsNamespace(e.Plan[batch[0]].Ref) {
			g.then(ctx, func() error { return e.preflight.checkNewNamespaces(ctx) })
		}
	}
}

// startStep returns what is left to wait for, if anything.
func (e *Executor) startStep(ctx context.Context, i int) (*condition, error) {
	switch step := &e.Plan[i]; {
	case step.Removes():
		return e.remove(ctx, i)
	case step.IsHook():
		return e.hooks.start(ctx, i)
	}
	result, err := e.writer.write(ctx, i, "")
	if err != nil {
		return nil, err
	}
	return e.healthCondition(i, result), nil
}

func (e *Executor) finishStep(ctx context.Context, i int, pending *condition) error {
	if pending != nil {
		if err := e.await(ctx, i, pending); err != nil {
			return e.failStep(ctx, i, err)
		}
	}
	if e.steps.get(i).Active() {
		e.steps.end(i, model.StepSucceeded, "", nil)
	}
	return nil
}
