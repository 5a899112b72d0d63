package syncer

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/controller/application/runner"
	"headway/syncer/model"
)

// ConfirmDeletion releases whatever the running operation holds for a person's confirmation.
func (s *Operations) ConfirmDeletion(ctx context.Context, id string) error {
	return s.edit(ctx, id, func(a *application.App, app *api.Application) error {
		// An earlier one would approve what nobody has been shown.
		if !a.State().Operation.Waiting.ForConfirmation {
			return model.Errorf(model.Conflict, "no operation of %s waits for a person, so there is nothing to confirm", id)
		}
		metav1.SetMetaDataAnnotation(&app.ObjectMeta, api.AnnotationDeletionApproved, time.Now().UTC().Format(time.RFC3339))
		return nil
	})
}

// PreviewDelete returns the plan that Delete would run.
func (s *Operations) PreviewDelete(ctx context.Context, id string, req model.DeleteRequest) (*model.Preview, error) {
	a, err := findFor(s.apps, id, req.Resource)
	if err != nil {
		return nil, err
	}
	preview, err := runner.PreviewDelete(ctx, a.Env(), req)
	if err != nil {
		return nil, coded(err)
	}
	switch shown := a.Snapshot(); {
	case !req.Resource.IsZero():
		if preview.Loss, err = a.LossOf(ctx, req.Resource); err != nil {
			return nil, coded(err)
		}
	case shown.Set != "":
		preview.Warnings = append(preview.Warnings, "The ApplicationSet "+shown.Set+" makes this app, and will make it again.")
	case shown.Parent != "":
		preview.Warnings = append(preview.Warnings, "The app "+shown.Parent+" declares this app, and brings it back at its next sync.")
	}
	return preview, nil
}

// Delete starts or changes the deletion of an app, or deletes one of its objects. It returns the ID of the operation.
func (s *Operations) Delete(ctx context.Context, id string, req model.DeleteRequest) (operationID string, err error) {
	a, err := findFor(s.apps, id, req.Resource)
	if err != nil {
		return "", err
	}
	if req.Digest != "" {
		preview, err := runner.PreviewDelete(ctx, a.Env(), req)
		if err != nil {
			return "", coded(err)
		}
		if preview.Digest != req.Digest {
			return "", runner.ErrPlanChanged
		}
	}
	if !req.Resource.IsZero() {
		return deleteObject(ctx, a, req)
	}
	err = a.Edit(ctx, a.Gate, func(app *api.Application) error {
		deletion := operation.NewDeletion(app, req)
		deletion.Request(app)
		operationID = deletion.ID
		return nil
	})
	if err != nil {
		return "", coded(err)
	}
	return operationID, coded(a.Delete(ctx))
}

func deleteObject(ctx context.Context, a *application.App, req model.DeleteRequest) (operationID string, err error) {
	if err := a.MayWrite(req.Resource); err != nil {
		return "", err
	}
	if loss, err := a.LossOf(ctx, req.Resource); err != nil {
		return "", coded(err)
	} else if loss != "" && !req.ConfirmLoss {
		return "", model.Errorf(model.Conflict, "%s was not deleted. %s To delete it all the same, confirm that loss", req.Resource, loss)
	}
	operationID, err = a.DeleteObject(ctx, req)
	return operationID, coded(err)
}
