package syncer

import (
	"context"
	"fmt"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/model"
)

// recordLimit is how long Terminate waits for the Application to show the end. It is past the longest pause between two writes.
const recordLimit = 12 * time.Second

// Terminate ends the running operation, or pauses the deletion. It succeeds only once a restart would not resume it.
func (e *Engine) Terminate(ctx context.Context, id string, req model.TerminateRequest) error {
	a, err := e.findApp(id)
	if err != nil {
		return err
	}
	// The runner is told directly, so that it stops while the control cluster hangs too.
	told := make(chan stopped, 1)
	if !a.post(func(context.Context) { told <- a.terminate(req) }) {
		return model.Errorf(model.NotFound, "the app %s has gone", id)
	}
	switch stopped := <-told; {
	case stopped.single:
	case stopped.operation != "":
		err = a.awaitTerminated(ctx, stopped.operation)
	default:
		err = e.edit(ctx, id, func(_ *app, obj *api.Application) error { return markTerminating(obj, req.Operation) })
	}
	if err == nil {
		a.awaitShown(ctx, func(shown *model.App) bool {
			return !shown.Operation.Running() && !running(shown.Object.Status.OperationState) && !running(a.object().Status.OperationState)
		})
	}
	return err
}

// stopped is what the loop has stopped. It is zero if this process runs nothing that was meant.
type stopped struct {
	operation string
	// single marks deletions of one object, which no restart resumes.
	single bool
}

// terminate stops deletions of single objects only when they are named, or when nothing else runs.
func (a *app) terminate(req model.TerminateRequest) stopped {
	o, obj := &a.operating, a.object()
	cause := fmt.Errorf("%w by %s", operation.ErrTerminated, req.Actor)
	if id := a.operationID(obj); id != "" && (req.Operation == "" || req.Operation == id) {
		if o.run != nil {
			o.run.cancel(cause)
		}
		return stopped{operation: id}
	}
	var result stopped
	idle := obj.Operation == nil && !running(obj.Status.OperationState)
	for s := range o.singles {
		if id := s.id.Load(); (req.Operation == "" && idle) || (id != nil && *id == req.Operation) {
			s.cancel(cause)
			result.single = true
		}
	}
	return result
}

// operationID is that of the operation which this process runs, or whose end it has yet to write. It is empty for none.
func (a *app) operationID(obj *api.Application) string {
	switch o := &a.operating; {
	case o.state != nil:
		return operation.ID(obj, o.state)
	case o.run != nil && o.run.deletion && !o.run.dropped:
		return operation.DeletionID(obj)
	}
	return ""
}

// wasTerminated reports whether the history knows that a person stopped this operation, although the Application does not.
func (a *app) wasTerminated(id string) bool {
	op := a.operating.published.Load()
	return op != nil && op.ID == id && op.Terminated && !op.Superseded
}

func (a *app) awaitTerminated(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, recordLimit)
	defer cancel()
	var end *api.OperationState
	err := a.engine.await(ctx, func() bool {
		obj := a.object()
		for _, state := range []*api.OperationState{a.operating.lastWritten.Load(), obj.Status.OperationState} {
			if state != nil && state.Phase != api.Running && operation.ID(obj, state) == id {
				end = state
			}
		}
		return end != nil || a.gone()
	})
	switch {
	case err != nil:
		return model.Errorf(model.Unavailable, "the operation on %s was stopped, but that could not be recorded in the Application yet, "+
			"so another Headway process would resume it. Headway keeps trying: check that the operation ends", a.id)
	case end == nil:
		return model.Errorf(model.NotFound, "the app %s has gone", a.id)
	case end.Phase != api.Terminating && !operation.Terminated(end):
		return model.Errorf(model.Conflict, "the operation on %s had already ended: %s", a.id, end.Message)
	}
	return nil
}

// markTerminating stops an operation that no process has taken up yet. meant is its ID, or empty for whichever there is.
func markTerminating(obj *api.Application, meant string) error {
	if !running(obj.Status.OperationState) {
		if obj.Operation == nil {
			return model.Errorf(model.Conflict, "no operation is in progress on %s", obj.Name)
		}
		obj.Status.OperationState = new(operation.Begin(obj, *obj.Operation, time.Now()))
		obj.Operation = &obj.Status.OperationState.Operation
	}
	if meant != "" && operation.ID(obj, obj.Status.OperationState) != meant {
		return model.Errorf(model.Conflict, "another operation is running on %s now, so nothing was stopped", obj.Name)
	}
	obj.Status.OperationState.Phase = api.Terminating
	return nil
}
