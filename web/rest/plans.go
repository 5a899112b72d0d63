package rest

import (
	"context"

	"headway/syncer/model"
	"headway/web/argo"
	"headway/web/auth"
	"headway/web/rpc"
	"headway/web/service"
)

// plans are Headway's own methods on apps: what would happen, and what lets it happen.
type plans struct{ *service.Service }

func (a plans) methods() []rpc.Method {
	get, app, do := service.GetApp.Rule, argo.AppPath, a.Operations
	return []rpc.Method{
		method(rpc.Post(app+"/confirm-deletion", "*"), get.Changing("confirm-deletion"), rpc.OnApp(do.ConfirmDeletion),
			"Let a prune or a deletion that waits for a person go on. It needs the permission to sync, or to delete."),
		method(rpc.Post(app+"/pause", "*"), service.Pause.Rule, rpc.OnApp(do.Pause), "Hold auto-sync."),
		method(rpc.Post(app+"/resume", "*"), service.Resume.Rule, rpc.OnApp(do.Resume), "Lift a pause of auto-sync, or the hold after a rollback or a takeover."),
		method(rpc.Post(app+"/adopt", "*"), service.Adopt.Rule, rpc.OnApp(do.Adopt), "Take an app over from Argo CD."),
		method(rpc.Post(app+"/release", "*"), service.Release.Rule, rpc.OnApp(do.Release), "Hand an adopted app back to Argo CD."),
		method(rpc.Post(app+"/preview/sync", "*"), get, previewing[argo.SyncRequest](a), "Show the plan of a sync, with diffs. Nothing changes."),
		method(rpc.Post(app+"/preview/rollback", "*"), get, previewing[argo.RollbackRequest](a), "Show the plan of a rollback. Nothing changes."),
		method(rpc.Get(app+"/preview/delete"), get, rpc.Unary(a.previewDelete), "Show the plan of a deletion: of the app, or with kind and resourceName of one object."),
		method(rpc.Get(app+"/preview/adopt"), get, rpc.Unary(a.previewAdopt), "Show what adopting an app would do."),
		method(rpc.Get(app+"/diff"), get, rpc.Unary(a.diffs), "List how each object that is not Synced would change."),
		method(rpc.Post("/api/v1/plan", "*"), auth.Filtered(), rpc.Unary(a.Plans.Make),
			"Show what merging revision into the branch base would do to each app that the caller may see. Nothing changes. With public, it is fit for a pull request."),
		method(rpc.Get(app+"/exists"), auth.Filtered(), rpc.Unary(a.exists),
			"Say whether an app exists, if the caller would see it in project, or with none in every project."),
	}
}

func previewing[Q argo.LeadsToSync](a plans) rpc.Handler {
	return rpc.Unary(func(ctx context.Context, q Q) (*model.Preview, error) {
		app := service.AppOf(ctx)
		req, err := q.Request(&app.Object.Spec)
		if err != nil {
			return nil, err
		}
		return a.Operations.PreviewSync(ctx, app.ID, req)
	})
}

type previewDeleteQuery struct {
	argo.DeleteRequest
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Object    string `json:"resourceName,omitempty"`
}

func (a plans) previewDelete(ctx context.Context, q previewDeleteQuery) (*model.Preview, error) {
	req, err := q.Request()
	if object := (argo.ObjectName{Group: q.Group, Kind: q.Kind, Namespace: q.Namespace, Name: q.Object}); err == nil && object != (argo.ObjectName{}) {
		req.Resource, err = object.Ref()
	}
	if err != nil {
		return nil, err
	}
	return a.Operations.PreviewDelete(ctx, service.AppOf(ctx).ID, req)
}

func (a plans) previewAdopt(ctx context.Context, _ service.AppRef) (*model.Preview, error) {
	return a.Operations.PreviewAdopt(ctx, service.AppOf(ctx).ID)
}

type refreshQuery struct {
	service.AppRef
	Refresh string `json:"refresh,omitempty"`
}

func (a plans) diffs(ctx context.Context, q refreshQuery) (rpc.List[model.Diff], error) {
	app, err := argo.Refreshed(ctx, a.Apps, q.Refresh)
	if err != nil {
		return rpc.List[model.Diff]{}, err
	}
	diffs, err := a.Resources.Diffs(ctx, app.ID)
	return rpc.ListOf(diffs), err
}

// Existence is an answer that is certain. Other routes answer the same for an app that is missing and for one that is hidden.
type Existence struct {
	Exists bool `json:"exists"`
}

func (a plans) exists(ctx context.Context, q service.AppRef) (Existence, error) {
	exists, err := a.Apps.Exists(ctx, q.Project, a.Apps.ID(q.Namespace, q.Name))
	return Existence{exists}, err
}
