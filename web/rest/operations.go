package rest

import (
	"context"
	"net/http"
	"reflect"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/service"
)

// OperationHeader carries the ID of the operation that a sync or a rollback began.
const OperationHeader = "Headway-Operation"

func (a operationRoutes) endpoints() []endpoint {
	get := service.GetApp.Rule
	return []endpoint{
		{http.MethodPost, appPath + "/sync", "Begin a sync, and answer at once.", service.Sync.Rule, starting[SyncRequest](a)},
		{http.MethodPost, appPath + "/rollback", "Begin a rollback to an entry of status.history. It needs the permission to sync.", get, starting[RollbackRequest](a)},
		{http.MethodDelete, appPath + "/operation", "Terminate the running operation. With operation, only if it has that ID.", service.Terminate.Rule, typed(a.terminate)},
		{http.MethodDelete, appPath, "Begin to delete an app, or change how it is being deleted. force needs force-delete too.", service.DeleteApp.Rule, typed(a.deleteApp)},
		{http.MethodPost, appPath + "/confirm-deletion", "Let a prune or a deletion that waits for a person go on. It needs the permission to sync, or to delete.", get, onApp(a.operations.ConfirmDeletion)},
		{http.MethodPost, appPath + "/pause", "Hold auto-sync.", service.Pause.Rule, onApp(a.operations.Pause)},
		{http.MethodPost, appPath + "/resume", "Lift a pause of auto-sync, or the hold after a rollback or a takeover.", service.Resume.Rule, onApp(a.operations.Resume)},
		{http.MethodPost, appPath + "/adopt", "Take an app over from Argo CD.", service.Adopt.Rule, onApp(a.operations.Adopt)},
		{http.MethodPost, appPath + "/release", "Hand an adopted app back to Argo CD.", service.Release.Rule, onApp(a.operations.Release)},
		{http.MethodPost, appPath + "/preview/sync", "Show the plan of a sync, with diffs. Nothing changes.", get, previewing[SyncRequest](a)},
		{http.MethodPost, appPath + "/preview/rollback", "Show the plan of a rollback. Nothing changes.", get, previewing[RollbackRequest](a)},
		{http.MethodGet, appPath + "/preview/delete", "Show the plan of a deletion: of the app, or with kind and resourceName of one object.", get, typed(a.previewDelete)},
		{http.MethodGet, appPath + "/preview/adopt", "Show what adopting an app would do.", get, typed(a.previewAdopt)},
	}
}

// SyncRequest is Argo CD's, with Headway's own fields at the end.
type SyncRequest struct {
	Revision string `json:"revision,omitempty"`
	// Revisions are for the sources at SourcePositions, which count from 1.
	Revisions       []string           `json:"revisions,omitempty"`
	SourcePositions []Integer          `json:"sourcePositions,omitempty"`
	Prune           bool               `json:"prune,omitempty"`
	DryRun          bool               `json:"dryRun,omitempty"`
	Strategy        *api.SyncStrategy  `json:"strategy,omitempty"`
	Resources       []api.SyncResource `json:"resources,omitempty"`
	SyncOptions     *SyncOptions       `json:"syncOptions,omitempty"`
	RetryStrategy   *api.Retry         `json:"retryStrategy,omitempty"`
	Infos           []api.Info         `json:"infos,omitempty"`
	Manifests       []string           `json:"manifests,omitempty"`

	Anyway   bool        `json:"anyway,omitempty"`
	Recreate []model.Ref `json:"recreate,omitempty"`
	// Regenerate lists objects whose generated values, such as a chart's random password, are regenerated.
	Regenerate []model.Ref `json:"regenerate,omitempty"`
	Digest     string      `json:"digest,omitempty"`
	// AllDiffs lifts a preview's limit on the number of diffs.
	AllDiffs bool `json:"allDiffs,omitempty"`
}

// SyncOptions replace the app's own.
type SyncOptions struct {
	Items []string `json:"items"`
}

// RollbackRequest names an entry of an app's status.history.
type RollbackRequest struct {
	ID     *Integer `json:"id"`
	Prune  bool     `json:"prune,omitempty"`
	DryRun bool     `json:"dryRun,omitempty"`
	Digest string   `json:"digest,omitempty"`
}

// syncBody is the body of a request that leads to a sync.
type syncBody interface {
	request(spec *api.ApplicationSpec) (model.SyncRequest, error)
}

func (b SyncRequest) request(spec *api.ApplicationSpec) (model.SyncRequest, error) {
	req := model.SyncRequest{
		Sync:  api.SyncOperation{Prune: b.Prune, DryRun: b.DryRun, SyncStrategy: b.Strategy, Resources: b.Resources, Manifests: b.Manifests},
		Retry: b.RetryStrategy, Info: b.Infos, Anyway: b.Anyway, Recreate: b.Recreate, Regenerate: b.Regenerate,
		Digest: b.Digest, AllDiffs: b.AllDiffs,
	}
	if b.SyncOptions != nil {
		req.Sync.SyncOptions = append(api.SyncOptions{}, b.SyncOptions.Items...)
	}
	revisions, err := placeRevisions(spec, b.Revision, b.Revisions, b.SourcePositions)
	if spec.MultiSource() {
		req.Sync.Revisions = revisions
	} else if len(revisions) > 0 {
		req.Sync.Revision = revisions[0]
	}
	return req, err
}

// placeRevisions returns a revision for each source, empty where the spec's holds, or nil if none is named.
func placeRevisions(spec *api.ApplicationSpec, one string, many []string, positions []Integer) ([]string, error) {
	count := len(spec.AllSources())
	switch {
	case one != "" && (count > 1 || len(many) > 0):
		return nil, model.Errorf(model.Invalid, "revision is for an app with one source; otherwise give revisions and sourcePositions alone")
	case one != "":
		return []string{one}, nil
	case len(many) != len(positions):
		return nil, model.Errorf(model.Invalid, "there are %d revisions and %d sourcePositions; give one of each for a source", len(many), len(positions))
	case len(many) == 0:
		return nil, nil
	}
	placed := make([]string, count)
	for i, position := range positions {
		if position < 1 || int64(position) > int64(count) {
			return nil, model.Errorf(model.Invalid, "there is no source at position %d: the app has %d, counted from 1", position, count)
		}
		placed[position-1] = many[i]
	}
	return placed, nil
}

func (b RollbackRequest) request(*api.ApplicationSpec) (model.SyncRequest, error) {
	if b.ID == nil {
		return model.SyncRequest{}, model.Errorf(model.Invalid, "a rollback needs the id of an entry of status.history")
	}
	return model.SyncRequest{Rollback: new(int64(*b.ID)), Sync: api.SyncOperation{Prune: b.Prune, DryRun: b.DryRun}, Digest: b.Digest}, nil
}

func starting[B syncBody](a operationRoutes) handler {
	h := raw(jsonType, func(w http.ResponseWriter, r *http.Request, _ none) error {
		var body B
		if err := readJSON(r, &body); err != nil {
			return err
		}
		app := service.AppOf(r.Context())
		req, err := body.request(&app.Object.Spec)
		if err != nil {
			return err
		}
		operation, err := a.operations.Sync(r.Context(), app.ID, req)
		if err != nil {
			return err
		}
		if now, err := a.apps.Get(r.Context(), app.ID); err == nil {
			app = now
		}
		w.Header().Set(OperationHeader, operation)
		return writeJSON(w, app.Object)
	})
	h.body, h.reply = reflect.TypeFor[B](), reflect.TypeFor[api.Application]()
	return h
}

func previewing[B syncBody](a operationRoutes) handler {
	return typedBody(func(ctx context.Context, _ none, body B) (*model.Preview, error) {
		app := service.AppOf(ctx)
		req, err := body.request(&app.Object.Spec)
		if err != nil {
			return nil, err
		}
		return a.operations.PreviewSync(ctx, app.ID, req)
	})
}

type terminateQuery struct {
	Operation *string `query:"operation"`
}

func (a operationRoutes) terminate(ctx context.Context, q terminateQuery) (none, error) {
	var operation string
	if q.Operation != nil {
		// A variable that is not set must not come to mean whichever runs.
		if operation = *q.Operation; operation == "" {
			return none{}, model.Errorf(model.Invalid, "operation is empty: give an ID, or leave it out")
		}
	}
	return none{}, a.operations.Terminate(ctx, service.AppOf(ctx).ID, operation)
}

func (a operationRoutes) previewAdopt(ctx context.Context, _ none) (*model.Preview, error) {
	return a.operations.PreviewAdopt(ctx, service.AppOf(ctx).ID)
}

type forceQuery struct {
	Force            bool `query:"force"`
	RemoveFinalizers bool `query:"removeFinalizers"`
	// Digest and ConfirmLoss answer a preview.
	Digest      string `query:"digest"`
	ConfirmLoss bool   `query:"confirmLoss"`
}

func (q forceQuery) request() (model.DeleteRequest, error) {
	if q.RemoveFinalizers && !q.Force {
		return model.DeleteRequest{}, model.Errorf(model.Invalid, "removeFinalizers needs force=true")
	}
	return model.DeleteRequest{Force: q.Force, RemoveFinalizers: q.RemoveFinalizers, Digest: q.Digest, ConfirmLoss: q.ConfirmLoss}, nil
}

type deleteQuery struct {
	forceQuery

	Cascade     *bool  `query:"cascade"`
	Propagation string `query:"propagationPolicy"`
}

func (q deleteQuery) request() (model.DeleteRequest, error) {
	req, err := q.forceQuery.request()
	req.KeepResources, req.Background = q.Cascade != nil && !*q.Cascade, q.Propagation == "background"
	switch {
	case q.Propagation != "" && q.Propagation != "foreground" && !req.Background:
		err = model.Errorf(model.Invalid, "propagationPolicy must be foreground or background, not %q", q.Propagation)
	case req.KeepResources && (req.Force || q.Propagation != ""):
		err = model.Errorf(model.Invalid, "cascade=false keeps the resources, so it goes with neither force nor propagationPolicy")
	}
	return req, err
}

func (a operationRoutes) deleteApp(ctx context.Context, q deleteQuery) (none, error) {
	req, err := q.request()
	if err != nil {
		return none{}, err
	}
	return none{}, a.operations.Delete(ctx, service.AppOf(ctx).ID, req)
}

type previewDeleteQuery struct {
	deleteQuery
	resourceQuery
}

func (a operationRoutes) previewDelete(ctx context.Context, q previewDeleteQuery) (*model.Preview, error) {
	req, err := q.request()
	if err == nil && q.resourceQuery != (resourceQuery{}) {
		req.Resource, err = q.ref()
	}
	if err != nil {
		return nil, err
	}
	return a.operations.PreviewDelete(ctx, service.AppOf(ctx).ID, req)
}
