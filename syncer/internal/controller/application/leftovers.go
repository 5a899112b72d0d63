package application

import (
	"context"
	"slices"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/reconcile"
	"headway/syncer/internal/executor"
	"headway/syncer/model"
)

// leftoverAge is how long the history shows an operation as running before it is asked whether that is so.
const leftoverAge = 20 * time.Second

// keepEndingLeftovers is for replicas. One that has died, was frozen or could not reach the database
// may record the start of an operation after the next has taken its app over, and nobody then records the end.
func (c *Controller) keepEndingLeftovers(ctx context.Context) {
	var before []string
	for executor.Sleep(ctx, leftoverAge) == nil {
		readCtx, cancel := context.WithTimeout(ctx, historyReadTimeout)
		now, _ := c.config.Recorder.History.Unfinished(readCtx, "") // The System page shows a store that fails.
		slices.Sort(before)
		for _, id := range now {
			if _, lasted := slices.BinarySearch(before, id); !lasted {
				continue
			}
			if op, _ := c.config.Recorder.History.Operation(readCtx, id); op.Running() && !c.config.Recorder.Pending(id) {
				c.endIfLeftOver(ctx, op)
			}
		}
		cancel()
		before = now
	}
}

func (c *Controller) endIfLeftOver(ctx context.Context, op *model.Operation) {
	a, here := c.Find(op.App)
	switch {
	case !here && c.config.Gate.Share().Runs(""):
		c.endIfOrphaned(ctx, op)
	case !here, !a.mayRecord(), !op.Resource.IsZero() && a.deletions.any():
	case a.history.endUnlessCurrent(ctx, a.Object(), op):
	case a.State().Operation.Phase == reconcile.Idle:
		a.history.observe(ctx, a.Object())
	}
}

func (c *Controller) endIfOrphaned(ctx context.Context, op *model.Operation) {
	if _, exists := c.Registry.Find(op.App); !exists {
		c.config.Recorder.Record(ctx, interrupted(op, "The Application was removed while Headway was stopped, so the end of this operation was not seen."), nil)
	}
}

// endUnlessCurrent records the best end that is known of an operation that the store shows as running.
// It returns false for one that may still run, and has the next observe read the status afresh.
func (h *history) endUnlessCurrent(ctx context.Context, app *api.Application, op *model.Operation) (ended bool) {
	h.update(func() {
		switch known := h.latest != nil && h.latest.ID == op.ID; {
		case known && !h.latest.Running():
			h.recorder.Record(ctx, h.latest, nil)
		case known, resumable(app, op):
			h.observed = observedState{}
			return
		default:
			h.recorder.Record(ctx, interrupted(op, endNotSeen), nil)
		}
		ended = true
	})
	return ended
}
