package syncer

import (
	"context"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/controller/application/reconcile"
	"headway/syncer/internal/controller/application/runner"
	"headway/syncer/internal/ownership/peers"
	"headway/syncer/model"
)

// Operations previews, starts, confirms and terminates syncs and deletions.
type Operations struct {
	apps  *application.Controller
	fleet *peers.Fleet
}

// edit changes an Application under its gate.
func (s *Operations) edit(ctx context.Context, id string, change func(*application.App, *api.Application) error) error {
	a, err := s.apps.Get(id)
	if err != nil {
		return err
	}
	return coded(a.Edit(ctx, a.Gate, func(app *api.Application) error { return change(a, app) }))
}

// PreviewSync returns the plan that Sync would run, with its diffs and the API server's objections.
func (s *Operations) PreviewSync(ctx context.Context, id string, req model.SyncRequest) (*model.Preview, error) {
	a, err := s.apps.Get(id)
	if err != nil {
		return nil, err
	}
	app := a.Object()
	op, err := operation.NewSync(app, req, false, operation.NewID())
	if err != nil {
		return nil, err
	}
	preview, err := runner.PreviewSync(ctx, a.Env(), op, req.AllDiffs)
	if err != nil {
		return nil, coded(err)
	}
	if operation.IsRollback(&op) && s.apps.SyncsItself(app) {
		preview.Warnings = append(preview.Warnings, "Auto-sync will be held until the app's manifests change, or until someone resumes it.")
	}
	if !operation.IsRollback(&op) && a.Hold() == reconcile.RolledBack {
		preview.Warnings = append(preview.Warnings, "The app has been rolled back, and this sync undoes that.")
	}
	if operation.WaitsForDependencies(&op) {
		preview.Warnings = append(preview.Warnings, s.fleet.DependencyWarnings(app)...)
	}
	if window := s.apps.Window(app, time.Now(), time.Time{}, true); window != nil {
		preview.Warnings = append(preview.Warnings, window.String())
	}
	return preview, nil
}

// Sync starts a sync or a rollback, and returns its ID without waiting for its end.
func (s *Operations) Sync(ctx context.Context, id string, req model.SyncRequest) (operationID string, err error) {
	a, err := s.apps.Get(id)
	if err != nil {
		return "", err
	}
	s.apps.AwaitProject(ctx, a.Object())
	if overtaken(a.Object(), req) {
		return "", model.ErrOvertaken
	}
	bind, err := confirm(ctx, a, req)
	if err != nil {
		return "", coded(err)
	}
	if err := s.makeWay(ctx, a, req); err != nil {
		return "", err
	}
	operationID = operation.NewID()
	err = a.Edit(ctx, a.Gate, func(app *api.Application) error {
		op, err := s.admit(a, app, req, operationID)
		if err != nil {
			return err
		}
		if err := bind(app, &op); err != nil {
			return err
		}
		if operation.IsRollback(&op) && s.apps.SyncsItself(app) && !op.Sync.DryRun {
			if app.Annotations[api.AnnotationRolledBack] == "" {
				operation.NoteHold(&op)
			}
			metav1.SetMetaDataAnnotation(&app.ObjectMeta, api.AnnotationRolledBack, a.State().RollbackBaseline(app))
		}
		// Scripts take an ended operationState for the end of the sync that they have just asked for.
		app.Operation, app.Status.OperationState = &op, nil
		return nil
	})
	if err != nil {
		return "", coded(err)
	}
	a.AwaitShown(ctx, func(shown *model.App) bool { return shown.Operation != nil && shown.Operation.ID == operationID })
	return operationID, nil
}

// confirm checks that the preview which a request names, if any, still holds. It returns the means to bind the operation to that.
func confirm(ctx context.Context, a *application.App, req model.SyncRequest) (bind func(*api.Application, *api.Operation) error, err error) {
	if req.Digest == "" {
		return func(*api.Application, *api.Operation) error { return nil }, nil
	}
	previewed, env := a.Object(), a.Env()
	env.App = func() *api.Application { return previewed }
	op, err := operation.NewSync(previewed, req, false, operation.NewID())
	if err != nil {
		return nil, err
	}
	bindPlan, err := runner.Confirm(ctx, env, op, req.Digest)
	return func(app *api.Application, op *api.Operation) error {
		if !reflect.DeepEqual(app.Spec, previewed.Spec) {
			return runner.ErrPlanChanged
		}
		bindPlan(op)
		return nil
	}, err
}

// admit turns a request into an operation, or says why the app cannot take it now.
func (s *Operations) admit(a *application.App, app *api.Application, req model.SyncRequest, id string) (api.Operation, error) {
	if app.DeletionTimestamp != nil {
		return api.Operation{}, model.Errorf(model.Conflict, "%s is being deleted", a.ID)
	}
	if overtaken(app, req) {
		return api.Operation{}, model.ErrOvertaken
	}
	if operation.InProgress(app) {
		return api.Operation{}, model.Errorf(model.Conflict, "another operation is already in progress on %s", a.ID)
	}
	_, rules, err := s.apps.Rules(app)
	if err == nil && len(req.Sync.Manifests) > 0 {
		err = rules.LocalManifests()
	}
	if err != nil {
		return api.Operation{}, err
	}
	switch window, state := rules.Window(time.Now(), time.Time{}, true), a.State(); {
	case req.Sync.DryRun:
	case window != nil:
		return api.Operation{}, model.WithHeadline(model.Errorf(model.Refused, "%s", window), "cannot sync: blocked by sync window")
	case s.apps.SyncsItself(app) && state.Hold(reconcile.NewObject(app)) == reconcile.NoHold && req.Rollback == nil && !isTarget(app, a.Peer().Revisions, req.Sync):
		return api.Operation{}, model.Errorf(model.Conflict, "auto-sync would undo a sync to another revision at once: pause it first, or roll back")
	}
	return operation.NewSync(app, req, false, id)
}

func overtaken(app *api.Application, req model.SyncRequest) bool {
	return req.LastOperation != nil && (*req.LastOperation != operation.LastID(app) || app.Operation != nil)
}

// isTarget reports whether a request asks for what the spec does, by name or by what that has resolved to.
func isTarget(app *api.Application, resolved []string, sync api.SyncOperation) bool {
	sources := app.Spec.AllSources()
	for i, revision := range sync.AllRevisions() {
		named := i < len(sources) && (revision == sources[i].TargetRevision || (revision == "HEAD" && sources[i].TargetRevision == ""))
		if revision != "" && !named && (i >= len(resolved) || revision != resolved[i]) {
			return false
		}
	}
	return len(sync.Manifests) == 0
}

// makeWay ends a sync that only waits for other apps, for a request that does not.
func (s *Operations) makeWay(ctx context.Context, a *application.App, req model.SyncRequest) error {
	running, idle := &a.State().Operation, *a.Object()
	if (!req.Anyway && req.Rollback == nil) || req.Sync.DryRun || !running.Waiting.ForDependencies {
		return nil
	}
	// A request that would be refused must leave the waiting sync in place.
	idle.Operation, idle.Status.OperationState = nil, nil
	if _, err := s.admit(a, &idle, req, ""); err != nil {
		return coded(err)
	}
	return s.Terminate(ctx, a.ID, model.TerminateRequest{Actor: req.Actor, Operation: operation.ID(&idle, running.State)})
}

// Terminate ends the running operation, or pauses the deletion. It succeeds only once a restart would not resume it.
func (s *Operations) Terminate(ctx context.Context, id string, req model.TerminateRequest) error {
	a, err := s.apps.Get(id)
	if err != nil {
		return err
	}
	runsHere, err := a.Terminate(ctx, req)
	if !runsHere {
		err = a.Edit(ctx, a.Gate, func(app *api.Application) error { return markTerminating(app, req.Operation) })
	}
	if err != nil {
		return coded(err)
	}
	a.AwaitShown(ctx, func(shown *model.App) bool {
		return !shown.Operation.Running() && !shown.Object.Status.OperationState.Running() && !a.Object().Status.OperationState.Running()
	})
	return nil
}

// markTerminating stops an operation that no process has taken up yet. meant is its ID, or empty for whichever there is.
func markTerminating(app *api.Application, meant string) error {
	if !operation.InProgress(app) {
		return model.Errorf(model.Conflict, "no operation is in progress on %s", app.Name)
	}
	if !app.Status.OperationState.Running() {
		app.Status.OperationState = new(operation.Begin(app, *app.Operation, time.Now(), operation.NewID()))
		app.Operation = &app.Status.OperationState.Operation
	}
	if meant != "" && operation.LastID(app) != meant {
		return model.Errorf(model.Conflict, "another operation is running on %s now, so nothing was stopped", app.Name)
	}
	app.Status.OperationState.Phase = api.Terminating
	return nil
}

// PauseAutoSync holds auto-sync without touching the spec, or lifts that and the hold of a rollback or a takeover.
func (s *Operations) PauseAutoSync(ctx context.Context, id, actor string, paused bool) error {
	return s.edit(ctx, id, func(_ *application.App, app *api.Application) error {
		for _, key := range []string{api.AnnotationPaused, api.AnnotationRolledBack, api.AnnotationTakeover} {
			delete(app.Annotations, key)
		}
		if paused {
			metav1.SetMetaDataAnnotation(&app.ObjectMeta, api.AnnotationPaused, actor)
		}
		return nil
	})
}
