package syncer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/control"
	"headway/syncer/internal/operation"
	"headway/syncer/internal/wake"
	"headway/syncer/model"
)

// showLimit is how long a request that has been carried out waits for the app's snapshot to show it.
const showLimit = 3 * time.Second

// edit changes an Application under the app's gate, and returns once its snapshot shows the change.
func (e *Engine) edit(ctx context.Context, id string, change func(*app, *api.Application) error) error {
	a, err := e.findApp(id)
	if err != nil {
		return err
	}
	return a.edit(ctx, func() error { return a.refusal(a.object()) }, func(obj *api.Application) error { return change(a, obj) })
}

func (a *app) edit(ctx context.Context, allowed control.Gate, change func(*api.Application) error) error {
	if err := allowed(); err != nil {
		return err
	}
	reply, err := control.Update(ctx, a.engine.control, allowed, a.key, func(obj *api.Application) error {
		if obj.UID != a.uid {
			return model.Errorf(model.Conflict, "the app %s has been deleted and made again", a.id)
		}
		return change(obj)
	})
	if err != nil {
		return coded(err)
	}
	a.engine.apps.See(reply)
	a.awaitShown(ctx, func(shown *model.App) bool {
		return !control.Newer(reply.GetResourceVersion(), shown.Object.ResourceVersion)
	})
	return nil
}

// awaitShown gives up in silence, as the request stands whether or not it shows yet.
func (a *app) awaitShown(ctx context.Context, shows func(*model.App) bool) {
	ctx, cancel := context.WithTimeout(ctx, showLimit)
	defer cancel()
	_ = a.engine.await(ctx, func() bool { return a.gone() || shows(a.snapshot.Load()) })
}

func (a *app) gone() bool {
	current, _ := a.engine.apps.Find(a.id)
	return current != a
}

// PreviewSync returns the plan that Sync would run, with its diffs and the API server's objections.
func (e *Engine) PreviewSync(ctx context.Context, id string, req model.SyncRequest) (*model.Preview, error) {
	a, err := e.findApp(id)
	if err != nil {
		return nil, err
	}
	obj := a.object()
	op, err := operation.NewSync(obj, req, false)
	if err != nil {
		return nil, err
	}
	preview, err := operation.PreviewSync(ctx, a.env(), op)
	if err != nil {
		return nil, coded(err)
	}
	if operation.IsRollback(&op) && e.syncsItself(obj) {
		preview.Warnings = append(preview.Warnings, "Auto-sync will be held until the next commit, or until someone resumes it.")
	}
	preview.Warnings = append(preview.Warnings, a.orderWarnings(&op)...)
	if wait := a.window(obj, time.Time{}, true); wait != nil {
		preview.Warnings = append(preview.Warnings, wait.String())
	}
	return preview, nil
}

// Sync starts a sync or a rollback, and returns its ID without waiting for its end.
func (e *Engine) Sync(ctx context.Context, id string, req model.SyncRequest) (operationID string, err error) {
	if req.Digest != "" {
		preview, err := e.PreviewSync(ctx, id, req)
		if err != nil {
			return "", err
		}
		if preview.Digest != req.Digest {
			return "", model.Errorf(model.Conflict, "the plan has changed since it was shown")
		}
	}
	if err := e.makeWay(ctx, id, req); err != nil {
		return "", err
	}
	var started *app
	err = e.edit(ctx, id, func(a *app, obj *api.Application) error {
		if err := a.admitSync(obj, req); err != nil {
			return err
		}
		op, err := operation.NewSync(obj, req, false)
		if err != nil {
			return err
		}
		if operation.IsRollback(&op) && e.syncsItself(obj) && !op.Sync.DryRun {
			metav1.SetMetaDataAnnotation(&obj.ObjectMeta, api.AnnotationRolledBack, targetRevisions(&a.snapshot.Load().Object.Status))
		}
		// Scripts take an ended operationState for the end of the sync that they have just asked for.
		obj.Operation, obj.Status.OperationState = &op, nil
		started, operationID = a, operation.RequestID(&op)
		return nil
	})
	if err != nil {
		return "", err
	}
	started.awaitShown(ctx, func(shown *model.App) bool { return shown.Operation != nil && shown.Operation.ID == operationID })
	return operationID, nil
}

func (a *app) admitSync(obj *api.Application, req model.SyncRequest) error {
	if obj.DeletionTimestamp != nil {
		return model.Errorf(model.Conflict, "%s is being deleted", a.id)
	}
	if obj.Operation != nil || running(obj.Status.OperationState) {
		return model.Errorf(model.Conflict, "another operation is already in progress on %s", a.id)
	}
	_, rules, err := a.engine.rules(obj)
	if err == nil {
		err = rules.Unenforceable()
	}
	if err != nil || req.Sync.DryRun {
		return err
	}
	if wait := rules.Window(time.Now(), time.Time{}, true); wait != nil {
		return model.Errorf(model.Refused, "%s", wait)
	}
	if a.engine.syncsItself(obj) && pause(obj, a.assessment.Load()) == "" && req.Rollback == nil && !a.isTarget(obj, req.Sync) {
		return model.Errorf(model.Conflict, "auto-sync would undo a sync to another revision at once: pause it first, or roll back")
	}
	return nil
}

// isTarget reports whether a request asks for what the spec does, by name or by what that has resolved to.
func (a *app) isTarget(obj *api.Application, sync api.SyncOperation) bool {
	sources, resolved := obj.Spec.AllSources(), a.snapshot.Load().Object.Status.Sync.AllRevisions()
	for i, revision := range sync.AllRevisions() {
		named := i < len(sources) && (revision == sources[i].TargetRevision || (revision == "HEAD" && sources[i].TargetRevision == ""))
		if revision != "" && !named && (i >= len(resolved) || revision != resolved[i]) {
			return false
		}
	}
	return len(sync.Manifests) == 0
}

// Terminate ends the running operation, or pauses the deletion.
func (e *Engine) Terminate(ctx context.Context, id string, req model.TerminateRequest) error {
	a, err := e.findApp(id)
	if err != nil {
		return err
	}
	if op := a.snapshot.Load().Operation; op.Running() && req.Operation != "" && op.ID != req.Operation {
		return model.Errorf(model.Conflict, "another operation is running on %s now, so nothing was stopped", id)
	}
	// The runner is told directly, so that this works while the control cluster hangs too.
	told := make(chan bool, 1)
	cause := fmt.Errorf("%w by %s", operation.ErrTerminated, req.Actor)
	if a.post(func(context.Context) { told <- a.terminate(cause) }) && !<-told {
		err = e.edit(ctx, id, func(_ *app, obj *api.Application) error { return markTerminating(obj) })
	}
	if err == nil {
		a.awaitShown(ctx, func(shown *model.App) bool {
			return !shown.Operation.Running() && !running(shown.Object.Status.OperationState) && !running(a.object().Status.OperationState)
		})
	}
	return err
}

// terminate reports whether it stopped anything. Deletions of single objects are stopped only when nothing else runs.
func (a *app) terminate(cause error) bool {
	o, obj := &a.operating, a.object()
	if o.run != nil {
		o.run.cancel(cause)
		return !o.run.dropped
	}
	if obj.Operation != nil || running(obj.Status.OperationState) {
		return false
	}
	for _, cancel := range o.singles {
		cancel(cause)
	}
	return len(o.singles) > 0
}

func markTerminating(obj *api.Application) error {
	if !running(obj.Status.OperationState) {
		if obj.Operation == nil {
			return model.Errorf(model.Conflict, "no operation is in progress on %s", obj.Name)
		}
		obj.Status.OperationState = new(operation.Begin(obj, *obj.Operation, time.Now()))
		obj.Operation = &obj.Status.OperationState.Operation
	}
	obj.Status.OperationState.Phase = api.Terminating
	return nil
}

// Refresh asks the app's repositories what they hold now, and returns once it has been compared with that.
// A hard one also renders and dry-runs anew.
func (e *Engine) Refresh(ctx context.Context, id string, hard bool) error {
	a, err := e.findApp(id)
	if err != nil {
		return err
	}
	asked, work := time.Now(), dueRefresh
	if hard {
		work = dueHard
	}
	a.request(work)
	return coded(e.await(ctx, func() bool {
		found := a.shownAssessment.Load()
		return a.gone() || (found != nil && found.refreshedAt.After(asked))
	}))
}

// PauseAutoSync holds auto-sync without touching the spec, or lifts that and a rollback's hold.
func (e *Engine) PauseAutoSync(ctx context.Context, id, actor string, paused bool) error {
	return e.edit(ctx, id, func(_ *app, obj *api.Application) error {
		delete(obj.Annotations, api.AnnotationPaused)
		delete(obj.Annotations, api.AnnotationRolledBack)
		if paused {
			metav1.SetMetaDataAnnotation(&obj.ObjectMeta, api.AnnotationPaused, actor)
		}
		return nil
	})
}

// ConfirmDeletion releases whatever the running operation holds for a person's confirmation.
func (e *Engine) ConfirmDeletion(ctx context.Context, id string) error {
	return e.edit(ctx, id, func(a *app, obj *api.Application) error {
		// An earlier one would approve what nobody has been shown.
		if !a.operating.published.Load().Offers(model.RemedyConfirm) {
			return model.Errorf(model.Conflict, "no operation of %s waits for a person, so there is nothing to confirm", id)
		}
		metav1.SetMetaDataAnnotation(&obj.ObjectMeta, api.AnnotationDeletionApproved, time.Now().UTC().Format(time.RFC3339))
		return nil
	})
}

// PreviewDelete returns the plan that Delete would run.
func (e *Engine) PreviewDelete(ctx context.Context, id string, req model.DeleteRequest) (*model.Preview, error) {
	a, err := e.findFor(id, req.Resource)
	if err != nil {
		return nil, err
	}
	preview, err := operation.PreviewDelete(ctx, a.env(), req)
	if err != nil {
		return nil, coded(err)
	}
	if shown := a.snapshot.Load(); req.Resource.IsZero() && shown.Set != "" {
		preview.Warnings = append(preview.Warnings, "The set "+shown.Set+" makes this app, and will make it again.")
	} else if req.Resource.IsZero() && shown.Parent != "" {
		preview.Warnings = append(preview.Warnings, "The app "+shown.Parent+" declares this app, and brings it back at its next sync.")
	}
	return preview, nil
}

// Delete starts or changes the deletion of an app, or deletes one of its objects.
func (e *Engine) Delete(ctx context.Context, id string, req model.DeleteRequest) error {
	a, err := e.findFor(id, req.Resource)
	if err != nil {
		return err
	}
	if !req.Resource.IsZero() {
		return a.deleteResource(ctx, req)
	}
	allowed := func() error { return a.refusal(a.object()) }
	err = a.edit(ctx, allowed, func(obj *api.Application) error {
		finalizers, annotation := operation.DeletionPatch(obj, req)
		if req.Force && req.RemoveFinalizers {
			finalizers = slices.DeleteFunc(finalizers, func(f string) bool { return !operation.IsAppFinalizer(f) })
		}
		obj.Finalizers = finalizers
		metav1.SetMetaDataAnnotation(&obj.ObjectMeta, api.AnnotationDeletion, annotation)
		return nil
	})
	if err == nil {
		err = e.control.Delete(ctx, allowed, a.key, a.uid)
	}
	if err != nil {
		return coded(err)
	}
	_ = e.apps.Reload(ctx, id) // It only makes the deletion show sooner than the watch would.
	a.awaitShown(ctx, (*model.App).Deleting)
	return nil
}

// deleteResource waits a moment for the result, and for the history to have it. A deletion that takes longer goes on, and shows in the history.
func (a *app) deleteResource(ctx context.Context, req model.DeleteRequest) error {
	if err := a.mayWrite(req.Resource); err != nil {
		return err
	}
	result, recorded := make(chan error, 1), make(chan struct{}, 1)
	posted := a.post(func(ctx context.Context) {
		env := a.env()
		env.Publish = func(op *model.Operation) {
			a.engine.recorder.Record(ctx, op, func(op *model.Operation) {
				if a.engine.changed.Notify(); !op.Running() {
					wake.Signal(recorded)
				}
			})
		}
		work := func(ctx context.Context) error { return operation.DeleteResource(ctx, env, req) }
		if a.operating.singles == nil {
			a.operating.singles = map[*model.DeleteRequest]context.CancelCauseFunc{}
		}
		ctx, cancel := context.WithCancelCause(ctx)
		a.operating.singles[&req] = cancel
		a.spawn(ctx, "deleting "+req.Resource.String(), 0, work, func(_ context.Context, err error) {
			cancel(nil)
			delete(a.operating.singles, &req)
			result <- err
		})
	})
	if !posted {
		return model.Errorf(model.NotFound, "the app %s has gone", a.id)
	}
	limit := time.After(showLimit)
	select {
	case err := <-result:
		select {
		case <-recorded:
		case <-limit:
		}
		return coded(err)
	case <-limit:
		return nil
	case <-ctx.Done():
		return errors.Join(errors.New("the deletion goes on"), ctx.Err())
	}
}
