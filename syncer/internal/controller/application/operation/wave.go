package operation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/plan"
	"headway/syncer/model"
)

// explainFailureWithin keeps a slow diagnosis from hiding a failure.
const explainFailureWithin = 3 * time.Second

// prunePatience is how long a pruned object that does not go holds up the writes of its wave. It may be waiting for one of them.
const prunePatience = 2 * time.Second

// runWaves takes the waves in order, up to the first failure.
func (a *attempt) runWaves(ctx context.Context, waves []plan.Wave) error {
	for _, wave := range waves {
		wave = a.remaining(wave)
		if len(wave.Batches) == 0 {
			continue
		}
		if err := a.runWave(ctx, wave); err != nil {
			if end, ok := errors.AsType[*ending](err); ok && end.explain != nil {
				ctx, cancel := context.WithTimeout(ctx, explainFailureWithin)
				end.explain(ctx)
				cancel()
			}
			return err
		}
	}
	return nil
}

func (a *attempt) remaining(wave plan.Wave) plan.Wave {
	var batches [][]int
	for _, batch := range wave.Batches {
		if batch = a.filter(batch, func(step *plan.Step) bool { return !a.over(step) }); len(batch) > 0 {
			batches = append(batches, batch)
		}
	}
	wave.Batches = batches
	return wave
}

func (a *attempt) runWave(ctx context.Context, wave plan.Wave) error {
	for _, before := range []func(context.Context, plan.Wave) error{a.awaitConfirmation, a.awaitOwners, a.awaitHold, a.recheck, a.recordRecreations} {
		if err := before(ctx, wave); err != nil {
			return err
		}
	}
	g, waveCtx := a.newGroup(ctx)
	a.startBatches(waveCtx, g, wave)
	if err := g.wait(waveCtx); err != nil {
		return err
	}
	return a.closeWave(ctx, wave)
}

// startBatches starts the wave's steps in order, and leaves their waits running in g.
func (a *attempt) startBatches(ctx context.Context, g *group, wave plan.Wave) {
	firstWrite := slices.IndexFunc(wave.Batches, func(batch []int) bool { return a.plan[batch[0]].Writes() })
	if firstWrite < 0 {
		firstWrite = len(wave.Batches)
	}
	removed := make(chan struct{})
	goOn := sync.OnceFunc(func() { close(removed) })
	g.spawn(func() error {
		defer goOn()
		a.takeBatches(ctx, g, wave.Batches[:firstWrite], wave.Await, goOn)
		return nil
	})
	<-removed
	if ctx.Err() == nil {
		// Old hooks go after the prunes and before the first write.
		g.each(a.filter(wave.Steps(), isHook), func(i int) error { return a.failStep(ctx, i, a.clearHook(ctx, i)) })
	}
	a.takeBatches(ctx, g, wave.Batches[firstWrite:], wave.Await, func() {})
}

// takeBatches calls held when a removal has kept the next batch waiting for prunePatience.
func (a *attempt) takeBatches(ctx context.Context, g *group, batches [][]int, await bool, held func()) {
	for n, batch := range batches {
		moreRemovals := n+1 < len(batches) && a.plan[batches[n+1][0]].Removes()
		g.then(ctx, func() error { return a.intendHooks(ctx, batch) })
		g.then(ctx, func() error {
			g.each(batch, func(i int) error {
				step := &a.plan[i]
				rest, err := a.start(ctx, i)
				switch {
				case err != nil:
					return a.failStep(ctx, i, err)
				case step.Action == model.ActionDelete, step.Removes() && moreRemovals && len(step.Live.Finalizers) > 0:
					// What the next batch removes may be what this object needs in order to go.
					defer time.AfterFunc(prunePatience, held).Stop()
					return a.settle(ctx, i, rest)
				case await && rest != nil:
					g.spawn(func() error { return a.settle(ctx, i, rest) })
					return nil
				default:
					return a.settle(ctx, i, nil)
				}
			})
			return nil
		})
		g.then(ctx, func() error { return a.confirmHooks(ctx, batch) })
		if plan.IsNamespace(a.plan[batch[0]].Ref) {
			g.then(ctx, func() error { return a.recheckNamespaced(ctx) })
		}
	}
}

func isHook(step *plan.Step) bool { return step.Action == model.ActionHook }

// start takes a step, and returns what is left to wait for, if anything.
func (a *attempt) start(ctx context.Context, i int) (*wait, error) {
	switch step := &a.plan[i]; {
	case step.Removes():
		return a.remove(ctx, i)
	case isHook(step):
		return a.startHook(ctx, i)
	default:
		return a.startWrite(ctx, i)
	}
}

func (a *attempt) settle(ctx context.Context, i int, rest *wait) error {
	if rest != nil {
		if err := a.await(ctx, rest); err != nil {
			return a.failStep(ctx, i, err)
		}
	}
	a.editStep(i, func(step *model.Step) {
		if active(step.State) {
			step.State, step.Cause, step.FinishedAt = model.StepSucceeded, nil, time.Now()
		}
	})
	return nil
}

// closeWave notes that the wave is over. That costs a write only if it has steps that a resume must not repeat.
func (a *attempt) closeWave(ctx context.Context, wave plan.Wave) error {
	done := func(p *progress) {
		if wave.Compare(p.Attempt.Done) > 0 && wave.Phase != api.SyncFail {
			p.Attempt.Done = wave.Position
		}
	}
	hooks := a.filter(wave.Steps(), func(step *plan.Step) bool { return isHook(step) && step.Runs() })
	if len(hooks) == 0 || wave.Phase == api.SyncFail {
		a.edit(func() { done(&a.progress) })
		return nil
	}
	if err := a.checkpoint(ctx, done); err != nil {
		return err
	}
	a.tidyHooks(ctx, hooks, func(*plan.Step, hookResult) bool { return false })
	return nil
}

// awaitHold waits out a sync window or a dependency. Neither holds a deletion that has begun, or what follows a failure.
func (a *attempt) awaitHold(ctx context.Context, wave plan.Wave) error {
	if wave.Phase != api.PreSync && wave.Phase != api.Sync && wave.Phase != api.PostSync {
		return nil
	}
	return a.hold(ctx)
}

func (r *run) hold(ctx context.Context) error {
	state := r.current()
	if r.env.Hold(state) == nil {
		return nil
	}
	w := &wait{step: noStep, reason: "Held", held: true, scheduled: true}
	w.hint = func() string {
		if hold := r.env.Hold(state); hold != nil {
			return hold.String()
		}
		return ""
	}
	w.probe = func(context.Context) (bool, error) {
		hold := r.env.Hold(state)
		if hold != nil {
			r.edit(func() {
				w.ref, w.reason, w.cause = hold.Ref, hold.Reason, hold.Cause
				w.until, w.next, w.stalled = hold.Deadline, hold.Next, hold.Stalled
			})
		}
		return hold == nil, nil
	}
	return r.await(ctx, w)
}

func (a *attempt) awaitConfirmation(ctx context.Context, wave plan.Wave) error {
	steps := a.filter(wave.Steps(), func(step *plan.Step) bool { return step.Confirm })
	if len(steps) == 0 {
		return nil
	}
	refs := a.refs(steps)
	summary := "deleting " + listed(refs) + " needs confirmation"
	for _, i := range steps {
		if loss := strings.TrimSuffix(a.plan[i].Loss, "."); !strings.Contains(summary, loss) {
			summary += ". " + loss
		}
	}
	started := a.current().StartedAt.Time
	confirmed := func() bool { return approved(a.env.App(), started) }
	return a.await(ctx, &wait{
		step: noStep, ref: refs[0], reason: "Waiting for a person to confirm", held: true,
		hint:  func() string { return fmt.Sprint(confirmed()) },
		probe: func(context.Context) (bool, error) { return confirmed(), nil },
		cause: &model.Cause{
			Code: codeConfirmation, Summary: summary,
			Remedies: []model.Remedy{{Action: model.RemedyConfirm, Text: "Confirm the deletion"}},
		},
	})
}

// approved reports whether a person has confirmed since the operation, or the app's deletion, began.
func approved(app *api.Application, started time.Time) bool {
	starts := []time.Time{started.Truncate(time.Second)}
	if app.DeletionTimestamp != nil {
		starts = append(starts, app.DeletionTimestamp.Time)
	}
	at, err := time.Parse(time.RFC3339, app.Annotations[api.AnnotationDeletionApproved])
	return err == nil && !at.Before(slices.MinFunc(starts, time.Time.Compare))
}
