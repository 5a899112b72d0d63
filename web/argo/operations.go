package argo

import (
	"cmp"
	"context"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/rpc"
	"headway/web/service"
)

// OperationHeader carries the ID of the operation that a sync or a rollback began.
const OperationHeader = "Headway-Operation"

type operations struct{ *service.Service }

func (a operations) methods() []rpc.Method {
	return []rpc.Method{
		method("Sync", rpc.Post(AppPath+"/sync", "*"), service.Sync.Rule, starting[SyncRequest](a), "Begin a sync, and answer at once."),
		method("Rollback", rpc.Post(AppPath+"/rollback", "*"), service.GetApp.Changing("rollback"), starting[RollbackRequest](a),
			"Begin a rollback to an entry of status.history. It needs the permission to sync."),
		method("TerminateOperation", rpc.Delete(AppPath+"/operation"), service.Terminate.Rule, rpc.Unary(a.terminate),
			"Terminate the running operation. With operation, only if it has that ID."),
		method("Delete", rpc.Delete(AppPath), service.DeleteApp.Rule, rpc.Unary(a.delete),
			"Begin to delete an app, or change how it is being deleted. force needs force-delete too."),
	}
}

// SyncRequest is Argo CD's, with Headway's own fields at the end.
type SyncRequest struct {
	Name          string             `json:"name,omitempty" pb:"1"`
	Namespace     string             `json:"appNamespace,omitempty" pb:"12"`
	Project       string             `json:"project,omitempty" pb:"13"`
	Revision      string             `json:"revision,omitempty" pb:"2"`
	DryRun        bool               `json:"dryRun,omitempty" pb:"3"`
	Prune         bool               `json:"prune,omitempty" pb:"4"`
	Strategy      *api.SyncStrategy  `json:"strategy,omitempty" pb:"5"`
	Resources     []api.SyncResource `json:"resources,omitempty" pb:"7"`
	Manifests     []string           `json:"manifests,omitempty" pb:"8"`
	Infos         []api.Info         `json:"infos,omitempty" pb:"9"`
	RetryStrategy *api.Retry         `json:"retryStrategy,omitempty" pb:"10"`
	// SyncOptions replace the app's own.
	SyncOptions *rpc.Items[string] `json:"syncOptions,omitempty" pb:"11"`
	// Revisions are for the sources at SourcePositions, which count from 1.
	SourcePositions []rpc.Integer `json:"sourcePositions,omitempty" pb:"14"`
	Revisions       []string      `json:"revisions,omitempty" pb:"15"`
	SyncExtras
}

// SyncExtras are Headway's own fields of a sync.
type SyncExtras struct {
	Anyway   bool        `json:"anyway,omitempty"`
	Recreate []model.Ref `json:"recreate,omitempty"`
	// Regenerate lists objects whose generated values, such as a chart's random password, are regenerated.
	Regenerate []model.Ref `json:"regenerate,omitempty"`
	Digest     string      `json:"digest,omitempty"`
	// AllDiffs lifts a preview's limit on the number of diffs.
	AllDiffs bool `json:"allDiffs,omitempty"`
}

// RollbackRequest names an entry of an app's status.history.
type RollbackRequest struct {
	Name      string       `json:"name,omitempty" pb:"1"`
	ID        *rpc.Integer `json:"id" pb:"2"`
	DryRun    bool         `json:"dryRun,omitempty" pb:"3"`
	Prune     bool         `json:"prune,omitempty" pb:"4"`
	Namespace string       `json:"appNamespace,omitempty" pb:"6"`
	Project   string       `json:"project,omitempty" pb:"7"`
	Digest    string       `json:"digest,omitempty"`
}

// LeadsToSync is a SyncRequest or a RollbackRequest.
type LeadsToSync interface {
	rpc.AppRequest
	Request(spec *api.ApplicationSpec) (model.SyncRequest, error)
}

// App implements rpc.AppRequest.
func (q SyncRequest) App() service.AppRef { return appRef(q.Name, q.Namespace, q.Project) }

// Request implements LeadsToSync.
func (q SyncRequest) Request(spec *api.ApplicationSpec) (model.SyncRequest, error) {
	req := model.SyncRequest{
		Sync:  api.SyncOperation{Prune: q.Prune, DryRun: q.DryRun, SyncStrategy: q.Strategy, Resources: q.Resources, Manifests: q.Manifests},
		Retry: q.RetryStrategy, Info: q.Infos, Anyway: q.Anyway, Recreate: q.Recreate, Regenerate: q.Regenerate,
		Digest: q.Digest, AllDiffs: q.AllDiffs,
	}
	if q.SyncOptions != nil {
		req.Sync.SyncOptions = append(api.SyncOptions{}, q.SyncOptions.Items...)
	}
	revisions, err := placeRevisions(spec, q.Revision, q.Revisions, q.SourcePositions)
	if spec.MultiSource() {
		req.Sync.Revisions = revisions
	} else if len(revisions) > 0 {
		req.Sync.Revision = revisions[0]
	}
	return req, err
}

// placeRevisions returns a revision for each source, empty where the spec's holds, or nil if none is named.
func placeRevisions(spec *api.ApplicationSpec, one string, many []string, positions []rpc.Integer) ([]string, error) {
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

// App implements rpc.AppRequest.
func (q RollbackRequest) App() service.AppRef { return appRef(q.Name, q.Namespace, q.Project) }

// Request implements LeadsToSync.
func (q RollbackRequest) Request(*api.ApplicationSpec) (model.SyncRequest, error) {
	if q.ID == nil {
		return model.SyncRequest{}, model.Errorf(model.Invalid, "a rollback needs the id of an entry of status.history")
	}
	return model.SyncRequest{Rollback: new(int64(*q.ID)), Sync: api.SyncOperation{Prune: q.Prune, DryRun: q.DryRun}, Digest: q.Digest}, nil
}

func starting[Q LeadsToSync](a operations) rpc.Handler {
	return rpc.Unary(func(ctx context.Context, q Q) (*api.Application, error) {
		app := service.AppOf(ctx)
		req, err := q.Request(&app.Object.Spec)
		if err != nil {
			return nil, err
		}
		operation, err := a.Operations.Sync(ctx, app.ID, req)
		if err != nil {
			return nil, err
		}
		if now, err := a.Apps.Get(ctx, app.ID); err == nil {
			app = now
		}
		rpc.SetHeader(ctx, OperationHeader, operation)
		return app.Object, nil
	})
}

type terminateRequest struct {
	appName
	Operation *string `json:"operation,omitempty"`
}

func (a operations) terminate(ctx context.Context, q terminateRequest) (rpc.Empty, error) {
	// A variable that is not set must not come to mean whichever runs.
	if q.Operation != nil && *q.Operation == "" {
		return rpc.Empty{}, model.Errorf(model.Invalid, "operation is empty: give an ID, or leave it out")
	}
	return rpc.Empty{}, a.Operations.Terminate(ctx, service.AppOf(ctx).ID, *cmp.Or(q.Operation, new("")))
}

// deleteExtras are Headway's own fields of a deletion.
type deleteExtras struct {
	RemoveFinalizers bool `json:"removeFinalizers,omitempty"`
	// Digest and ConfirmLoss answer a preview.
	Digest      string `json:"digest,omitempty"`
	ConfirmLoss bool   `json:"confirmLoss,omitempty"`
}

func (q deleteExtras) request(force bool) (model.DeleteRequest, error) {
	if q.RemoveFinalizers && !force {
		return model.DeleteRequest{}, model.Errorf(model.Invalid, "removeFinalizers needs force=true")
	}
	return model.DeleteRequest{Force: force, RemoveFinalizers: q.RemoveFinalizers, Digest: q.Digest, ConfirmLoss: q.ConfirmLoss}, nil
}

// DeleteRequest deletes an app.
type DeleteRequest struct {
	Name        string `json:"name" pb:"1"`
	Cascade     *bool  `json:"cascade,omitempty" pb:"2"`
	Propagation string `json:"propagationPolicy,omitempty" pb:"3"`
	Namespace   string `json:"appNamespace,omitempty" pb:"4"`
	Project     string `json:"project,omitempty" pb:"5"`
	Force       bool   `json:"force,omitempty"`
	deleteExtras
}

// App implements rpc.AppRequest.
func (q DeleteRequest) App() service.AppRef { return appRef(q.Name, q.Namespace, q.Project) }

// Request is the deletion as the service takes it.
func (q DeleteRequest) Request() (model.DeleteRequest, error) {
	req, err := q.request(q.Force)
	req.KeepResources, req.Background = q.Cascade != nil && !*q.Cascade, q.Propagation == "background"
	switch {
	case q.Propagation != "" && q.Propagation != "foreground" && !req.Background:
		err = model.Errorf(model.Invalid, "propagationPolicy must be foreground or background, not %q", q.Propagation)
	case req.KeepResources && (req.Force || q.Propagation != ""):
		err = model.Errorf(model.Invalid, "cascade=false keeps the resources, so it goes with neither force nor propagationPolicy")
	}
	return req, err
}

func (a operations) delete(ctx context.Context, q DeleteRequest) (rpc.Empty, error) {
	req, err := q.Request()
	if err != nil {
		return rpc.Empty{}, err
	}
	return rpc.Empty{}, a.Operations.Delete(ctx, service.AppOf(ctx).ID, req)
}
