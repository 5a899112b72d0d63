package syncer

import (
	"context"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/kube/control"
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
	preview, err := operation.PreviewSync(ctx, a.env(), op, req.AllDiffs)
	if err != nil {
		return nil, coded(err)
	}
	if operation.IsRollback(&op) && e.syncsItself(obj) {
		preview.Warnings = append(preview.Warnings, "Auto-sync will be held until the app's manifests change, or until someone resumes it.")
	}
	preview.Warnings = append(preview.Warnings, a.orderWarnings(&op)...)
	if wait := a.window(obj, time.Time{}, true); wait != nil {
		preview.Warnings = append(preview.Warnings, wait.String())
	}
	return preview, nil
}

// Sync starts a sync or a rollback, and returns its ID without waiting for its end.
func (e *Engine) Sync(ctx context.Context, id string, req model.SyncRequest) (operationID string, err error) {
	if a, err := e.findApp(id); err == nil {
		e.awaitProject(ctx, a.object())
	}
	var confirmed *confirmedSync
	if req.Digest != "" {
		if confirmed, err = e.confirm(ctx, id, req); err != nil {
			return "", err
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
		if confirmed != nil {
			if obj.UID != confirmed.app.UID || !reflect.DeepEqual(obj.Spec, confirmed.app.Spec) {
				return operation.ErrPlanChanged
			}
			confirmed.binding.Bind(&op)
		}
		if operation.IsRollback(&op) && e.syncsItself(obj) && !op.Sync.DryRun {
			metav1.SetMetaDataAnnotation(&obj.ObjectMeta, api.AnnotationRolledBack, a.rollbackBaseline(obj))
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

// confirmedSync is a preview that still holds, and the Application that it is of.
type confirmedSync struct {
	app     *api.Application
	binding operation.Binding
}

func (e *Engine) confirm(ctx context.Context, id string, req model.SyncRequest) (*confirmedSync, error) {
	a, err := e.findApp(id)
	if err != nil {
		return nil, err
	}
	obj, env := a.object(), a.env()
	env.App = func() *api.Application { return obj }
	op, err := operation.NewSync(obj, req, false)
	if err != nil {
		return nil, err
	}
	binding, err := operation.Confirm(ctx, env, op, req.Digest)
	return &confirmedSync{obj, binding}, coded(err)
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
	if a.engine.syncsItself(obj) && a.pause(obj) == "" && req.Rollback == nil && !a.isTarget(obj, req.Sync) {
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
