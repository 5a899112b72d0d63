package application

import (
	"context"
	"errors"
	"sync"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/report/recorder"
	"headway/syncer/model"
)

const (
	historyReadTimeout = 10 * time.Second
	// endDelay is how long the end of an operation is kept from the pages while the Application does not show it.
	// Whoever sees an end may ask for the next operation at once.
	endDelay = 350 * time.Millisecond
)

// history turns the events of an app's operations into stored timelines. It is safe for concurrent use.
type history struct {
	app      string
	recorder *recorder.Recorder
	// mayStore is false while another replica may be running the app.
	mayStore func() bool
	// stored is called when shown has changed.
	stored func()

	mu sync.Mutex
	// latest is the newest timeline, shown the newest that has been stored, and lastReal the newest of those that is no dry run.
	latest, shown, lastReal *model.Operation
	// recordEnd, if set, records an end that is being kept back.
	recordEnd func()
	// observed identifies the last operationState that the history knows of.
	observed observedState
}

type observedState struct {
	id, message string
	phase       api.OperationPhase
}

func observedStateOf(app *api.Application, state *api.OperationState) observedState {
	return observedState{operation.ID(app, state), state.Message, state.Phase}
}

// unfinishedOperations are those that the store shows as running: of one app, or with no ID of all.
// A store that fails gives none, and the System page shows it.
func unfinishedOperations(ctx context.Context, store *recorder.Recorder, app string) []*model.Operation {
	ctx, cancel := context.WithTimeout(ctx, historyReadTimeout)
	defer cancel()
	ids, _ := store.History.Unfinished(ctx, app)
	var operations []*model.Operation
	for _, id := range ids {
		if op, _ := store.History.Operation(ctx, id); op.Running() {
			operations = append(operations, op)
		}
	}
	return operations
}

// load reads the app's last operation, and ends those that a crash left in the store and nowhere else.
// It returns the ID of one that a person has terminated, which the Application may not show.
func (h *history) load(ctx context.Context, app *api.Application) (terminated string) {
	readCtx, cancel := context.WithTimeout(ctx, historyReadTimeout)
	defer cancel()
	read := func(id string) *model.Operation {
		op, _ := h.recorder.History.Operation(readCtx, id) // Without the store, observe tells what the status does.
		return op
	}
	var latest, shown, lastReal *model.Operation
	state := app.Status.OperationState
	if state != nil {
		shown = read(operation.LastID(app))
		latest, lastReal = shown, shown
		if before := operation.LastReal(state); before != nil && before != state {
			lastReal = read(operation.ID(app, before))
		}
	} else if app.Operation != nil {
		// It may have been terminated before the status could show that it had begun.
		if asked := read(operation.RequestID(app.Operation)); asked != nil && asked.Terminated {
			latest = asked
		}
	}
	if latest != nil && latest.Terminated && !latest.Superseded {
		terminated = latest.ID
	}
	for _, op := range unfinishedOperations(readCtx, h.recorder, h.app) {
		if !resumable(app, op) {
			h.recorder.Record(ctx, interrupted(op, "Headway stopped during this operation, and it was not resumed."), nil)
		} else if !latest.Running() {
			latest = op // The status does not show it yet, and another process may carry it out.
		}
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	h.latest, h.shown, h.lastReal = latest, shown, lastReal
	if shown != nil && shown.Phase == state.Phase && state.Phase.Ended() {
		h.observed = observedStateOf(app, state)
	}
	return terminated
}

// resumable reports whether the Application still tells of this operation.
func resumable(app *api.Application, op *model.Operation) bool {
	return operation.LastID(app) == op.ID || (app.Operation != nil && operation.RequestID(app.Operation) == op.ID) ||
		(app.DeletionTimestamp != nil && operation.DeletionOf(app).ID == op.ID)
}

func interrupted(op *model.Operation, message string) *model.Operation {
	ended := *op
	ended.Basis = model.Presumed
	ended.Phase, ended.Message, ended.FinishedAt, ended.Wait = api.Error, message, time.Now(), nil
	if ended.Applied.Kept != "" {
		ended.Applied.Kept = model.KeptSome
	}
	return &ended
}

const endNotSeen = "The end of this operation was not seen."

// update runs change under the lock, after any end that was kept back.
func (h *history) update(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if recordEnd := h.recordEnd; recordEnd != nil {
		h.recordEnd = nil
		recordEnd()
	}
	change()
}

// store has a timeline stored, and then shown. The caller holds the lock.
func (h *history) store(ctx context.Context, op *model.Operation) {
	if !h.mayStore() {
		h.observed = observedState{} // The status is read again once it may.
		return
	}
	if h.latest.Running() && h.latest.ID != op.ID {
		h.recorder.Record(ctx, interrupted(h.latest, endNotSeen), nil)
	}
	if h.latest = op; !op.Running() {
		h.latest = withoutChanges(op)
	}
	h.recorder.Record(ctx, op, func(op *model.Operation) {
		defer h.stored()
		op = withoutChanges(op)
		h.mu.Lock()
		defer h.mu.Unlock()
		// The end of one operation may be stored after the start of the next.
		if h.shown == nil || op.ID == h.shown.ID || op.ID == h.latest.ID {
			if h.shown = op; !op.DryRun {
				h.lastReal = op
			}
		}
	})
}

// withoutChanges is for what stays in memory.
func withoutChanges(op *model.Operation) *model.Operation {
	light := *op
	light.Changes = nil
	return &light
}

// record takes a timeline of the operation that this process runs.
func (h *history) record(ctx context.Context, op *model.Operation) {
	h.update(func() { h.store(ctx, op) })
}

// end takes its last, and keeps that back until written is called, or for endDelay.
func (h *history) end(ctx context.Context, op *model.Operation) {
	h.update(func() {
		timer := time.AfterFunc(endDelay, func() { h.update(func() {}) })
		h.recordEnd = func() {
			timer.Stop()
			h.store(ctx, op)
		}
	})
}

// written is told that the Application shows the end of this process's operation.
func (h *history) written(app *api.Application, state *api.OperationState) {
	h.update(func() { h.observed = observedStateOf(app, state) })
}

// interrupt is told of a run that has exited without an end.
func (h *history) interrupt(ctx context.Context, app *api.Application, err error) {
	h.update(func() {
		switch {
		case !h.latest.Running():
		case errors.Is(err, model.ErrPanic):
			h.store(ctx, interrupted(h.latest, err.Error()))
		case !resumable(app, h.latest) && !errors.Is(err, context.Canceled):
			h.store(ctx, interrupted(h.latest, "The operation stopped before it had changed anything: "+err.Error()))
		}
	})
}

// observe records an operation that only the status tells of: Argo CD's, another replica's, or one whose end a crash kept from the store.
func (h *history) observe(ctx context.Context, app *api.Application) {
	h.update(func() {
		if h.latest.Running() && !resumable(app, h.latest) {
			h.store(ctx, interrupted(h.latest, endNotSeen))
		}
		state := app.Status.OperationState
		if state == nil || h.observed == observedStateOf(app, state) {
			return
		}
		h.observed = observedStateOf(app, state)
		op := operation.Record(app, h.app, state)
		op.Basis = model.FromStatus
		op.Observed = operation.RequestID(&state.Operation) == "" && !operation.IsDeletion(&state.Operation)
		if known := h.latest; known != nil && known.ID == op.ID {
			if !known.Running() && (known.Phase == op.Phase || (op.Running() && known.Terminated && !known.Superseded)) {
				return // The history knows more than the status.
			}
			if !op.Observed {
				op.Attempts, op.Revisions, op.Reason = known.Attempts, known.Revisions, known.Reason // They have the timings and the evidence.
				if op.Applied, op.Changes = known.Applied, known.Changes; op.Applied.Kept != "" {
					op.Applied.Kept = model.KeptSome
				}
			}
			if op.Running() && op.Message == known.Message {
				op.Wait = known.Wait
			}
		}
		h.store(ctx, op)
	})
}

// close ends the timeline of an operation whose Application was removed under it.
func (h *history) close(ctx context.Context, removed bool) {
	h.update(func() {
		if removed && h.latest.Running() {
			h.store(ctx, interrupted(h.latest, "The Application was removed before the operation ended."))
		}
	})
}

// newest returns the timeline that a resumed operation continues, if any.
func (h *history) newest() (op *model.Operation) {
	h.update(func() { op = h.latest })
	return op
}

// timelines returns what the pages show. Either may be nil.
func (h *history) timelines() (shown, lastReal *model.Operation) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.shown, h.lastReal
}
