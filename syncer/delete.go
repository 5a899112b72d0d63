package syncer

import (
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/controller/runtime"
	"headway/syncer/model"
)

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
	if !req.Resource.IsZero() {
		if preview.Loss, err = a.lossOfOne(ctx, req.Resource); err != nil {
			return nil, coded(err)
		}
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
	if req.Digest != "" {
		preview, err := operation.PreviewDelete(ctx, a.env(), req)
		if err != nil {
			return coded(err)
		}
		if preview.Digest != req.Digest {
			return operation.ErrPlanChanged
		}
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
	if loss, err := a.lossOfOne(ctx, req.Resource); err != nil {
		return coded(err)
	} else if loss != "" && !req.ConfirmLoss {
		return model.Errorf(model.Conflict, "%s was not deleted. %s To delete it all the same, confirm that loss", req.Resource, loss)
	}
	result, recorded := make(chan error, 1), make(chan struct{}, 1)
	posted := a.post(func(ctx context.Context) {
		ctx, cancel := context.WithCancelCause(ctx)
		env, s := a.env(), &single{cancel: cancel}
		env.Publish = func(op *model.Operation) {
			s.id.Store(&op.ID)
			a.engine.recorder.Record(ctx, op, func(op *model.Operation) {
				if a.engine.changed.Notify(); !op.Running() {
					runtime.Wake(recorded)
				}
			})
		}
		work := func(ctx context.Context) error { return operation.DeleteResource(ctx, env, req) }
		if a.operating.singles == nil {
			a.operating.singles = map[*single]bool{}
		}
		a.operating.singles[s] = true
		a.spawn(ctx, "deleting "+req.Resource.String(), 0, work, func(_ context.Context, err error) {
			cancel(nil)
			delete(a.operating.singles, s)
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
