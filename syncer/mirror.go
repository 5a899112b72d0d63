package syncer

import (
	"context"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/model"
)

const (
	recallLimit = 10 * time.Second
	endNotSeen  = "The end of this operation was not seen."
)

// recall loads the app's last operation, and closes those that a crash left in the history and nowhere else.
func (a *app) recall(ctx context.Context) {
	readCtx, cancel := context.WithTimeout(ctx, recallLimit)
	defer cancel()
	obj := a.object()
	var resumable *model.Operation
	for _, op := range a.engine.unfinished(readCtx, a.id) {
		if a.resumable(obj, op) {
			resumable = op
		} else {
			a.engine.recorder.Record(ctx, interrupted(op, "Headway stopped during this operation, and it was not resumed."), nil)
		}
	}
	a.recallLast(readCtx, obj)
	if resumable != nil && !a.operating.published.Load().Running() {
		a.operating.published.Store(resumable) // The status does not show it yet, and another process may carry it out.
	}
}

func (a *app) recallLast(ctx context.Context, obj *api.Application) {
	history, state := a.engine.config.History, obj.Status.OperationState
	if state == nil && obj.Operation != nil {
		// It may have been terminated before the status could show that it had begun.
		if asked, _ := history.Operation(ctx, operation.RequestID(obj.Operation)); asked != nil && asked.Terminated {
			a.operating.published.Store(asked)
		}
	}
	if state == nil {
		return
	}
	last, _ := history.Operation(ctx, operation.ID(obj, state))
	a.operating.shown, a.operating.lastReal = last, last
	a.operating.published.Store(last)
	if before := operation.LastReal(state); before != nil && before != state {
		a.operating.lastReal, _ = history.Operation(ctx, operation.ID(obj, before))
	}
	if last != nil && last.Phase == state.Phase && state.Phase.Ended() {
		a.operating.mirrored = mirrorKey(obj, state)
	}
}

// closeOrphans ends the operations in the history whose Applications were removed while Headway was stopped.
func (e *Engine) closeOrphans(ctx context.Context) error {
	readCtx, cancel := context.WithTimeout(ctx, recallLimit)
	defer cancel()
	left := e.unfinished(readCtx, "")
	if err := e.await(ctx, func() bool { return e.apps.Listed() == nil }); err != nil {
		return err
	}
	for _, op := range left {
		if _, err := e.findApp(op.App); err != nil {
			e.recorder.Record(ctx, interrupted(op, "The Application was removed while Headway was stopped, so the end of this operation was not seen."), nil)
		}
	}
	return nil
}

// unfinished returns the operations that the history shows as running: those of one app, or with no ID of all.
// A store that fails gives none, and the System page shows it.
func (e *Engine) unfinished(ctx context.Context, app string) []*model.Operation {
	ids, _ := e.config.History.Unfinished(ctx, app)
	var operations []*model.Operation
	for _, id := range ids {
		if op, _ := e.config.History.Operation(ctx, id); op.Running() {
			operations = append(operations, op)
		}
	}
	return operations
}

// resumable reports whether the Application still tells of this operation.
func (a *app) resumable(obj *api.Application, op *model.Operation) bool {
	state := obj.Status.OperationState
	return (state != nil && operation.ID(obj, state) == op.ID) ||
		(obj.Operation != nil && operation.RequestID(obj.Operation) == op.ID) ||
		(obj.DeletionTimestamp != nil && op.Kind.Deletes() && op.Resource.IsZero())
}

func interrupted(op *model.Operation, message string) *model.Operation {
	ended := *op
	ended.Phase, ended.Message, ended.FinishedAt, ended.Wait = api.Error, message, time.Now(), nil
	return &ended
}

func mirrorKey(obj *api.Application, state *api.OperationState) string {
	return operation.ID(obj, state) + " " + string(state.Phase) + " " + state.Message
}

// mirror records an operation that only the status tells of: Argo CD's, another replica's, or one whose end a crash kept from the store.
func (a *app) mirror(ctx context.Context, obj *api.Application) {
	o, state := &a.operating, obj.Status.OperationState
	if state == nil || mirrorKey(obj, state) == o.mirrored || (running(state) && a.wasTerminated(operation.ID(obj, state))) {
		return
	}
	o.mirrored = mirrorKey(obj, state)
	op := operation.Record(obj, a.id, state)
	op.Observed = operation.RequestID(&state.Operation) == "" && !operation.IsDeletion(&state.Operation)
	switch known := o.published.Load(); {
	case known != nil && known.ID == op.ID && !op.Observed:
		op.Attempts, op.Revisions = known.Attempts, known.Revisions // They have the timings and the evidence.
	case known.Running() && known.ID != op.ID:
		a.engine.recorder.Record(ctx, interrupted(known, endNotSeen), nil)
	}
	a.publish(ctx, op)
}

// closeUnseen ends an operation that another process has carried on, once the Application no longer tells of it.
func (a *app) closeUnseen(ctx context.Context, obj *api.Application) {
	if known := a.operating.published.Load(); !a.operating.busy() && known.Running() && !a.resumable(obj, known) {
		a.publish(ctx, interrupted(known, endNotSeen))
	}
}

// argoVerdict is nil unless the status in the cluster is Argo CD's.
func (a *app) argoVerdict(obj *api.Application, own *api.ApplicationStatus) *model.ArgoVerdict {
	if obj.Status.Sync.Status == "" || a.engine.gate.Observing() == nil || a.engine.gate.Foreign(obj) == nil {
		return nil
	}
	verdict := &model.ArgoVerdict{Sync: obj.Status.Sync.Status, Health: obj.Status.Health.Status}
	verdict.Differs = verdict.Sync != own.Sync.Status || verdict.Health != own.Health.Status
	return verdict
}
