package argo

import (
	"cmp"
	"context"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/rpc"
	"headway/web/service"
)

type resources struct{ *service.Service }

func (a resources) methods() []rpc.Method {
	const one, all = AppPath + "/resource", AppsPath + "/{applicationName}"
	get := service.GetApp.Rule
	return []rpc.Method{
		method("ResourceTree", rpc.Get(all+"/resource-tree"), get, rpc.Unary(a.tree), "List an app's objects and their children."),
		method("WatchResourceTree", rpc.Get("/api/v1/stream/applications/{applicationName}/resource-tree"), get, rpc.Streaming(a.watchTree), "Follow that tree."),
		method("ManagedResources", rpc.Get(all+"/managed-resources"), get, rpc.Unary(a.managed), "Read the desired and live state of an app's objects."),
		method("ServerSideDiff", rpc.Get(AppsPath+"/{appName}/server-side-diff"), get, rpc.Unary(a.serverSideDiff),
			"Compare manifests with an app's live objects, by a dry run."),
		method("ListResourceEvents", rpc.Get(AppPath+"/events"), get, rpc.Unary(a.events), "List the events of an app and its objects, or of one object."),
		method("PodLogs", append(rpc.Get(AppPath+"/pods/{podName}/logs"), rpc.Get(AppPath+"/logs")...), service.ReadLogs.Rule, rpc.Streaming(a.logs),
			"Read the log of one pod, of those under one object, or of all an app's pods."),
		method("GetResource", rpc.Get(one), get, rpc.Unary(a.get), "Read one live object."),
		method("PatchResource", rpc.Post(one, "patch"), get.Changing("patch-resource"), rpc.Unary(a.patch), "Patch one live object. It needs update/GROUP/KIND/NAMESPACE/NAME."),
		method("DeleteResource", rpc.Delete(one), get.Changing("delete"), rpc.Unary(a.delete),
			"Delete one object. It needs delete/GROUP/KIND/NAMESPACE/NAME, and for force also force-delete."),
		method("ListResourceActions", rpc.Get(one+"/actions"), get, rpc.Unary(a.actions), "List the actions that one object has."),
		method("RunResourceAction", rpc.Post(one+"/actions", "action"), get.Changing("resource-action"), rpc.Unary(a.act), "Run the action that the body names. It needs action/GROUP/KIND/ACTION."),
		method("RunResourceActionV2", rpc.Post(one+"/actions/v2", "*"), get.Changing("resource-action"), rpc.Unary(a.act), "Run an action, with parameters. It needs action/GROUP/KIND/ACTION."),
		method("ListResourceLinks", rpc.Get(one+"/links"), get, rpc.Unary(a.links), "List the deep links of one object."),
	}
}

// ObjectName names one object of an app.
type ObjectName struct {
	Namespace string `json:"namespace,omitempty" pb:"2"`
	Name      string `json:"resourceName" pb:"3"`
	Group     string `json:"group,omitempty" pb:"5"`
	Kind      string `json:"kind" pb:"6"`
}

// Ref fails if a part is missing, as such a ref could be taken for the whole app.
func (q ObjectName) Ref() (model.Ref, error) {
	if q.Kind == "" || q.Name == "" {
		return model.Ref{}, model.Errorf(model.Invalid, "name the object with kind and resourceName, and with group and namespace if it has them")
	}
	return model.ParseRef(model.Ref{Group: q.Group, Kind: q.Kind, Namespace: q.Namespace, Name: q.Name}.Key())
}

// matches treats an empty field as any.
func (q ObjectName) matches(ref model.Ref) bool {
	return ref == model.Ref{
		Group: cmp.Or(q.Group, ref.Group), Kind: cmp.Or(q.Kind, ref.Kind),
		Namespace: cmp.Or(q.Namespace, ref.Namespace), Name: cmp.Or(q.Name, ref.Name),
	}
}

type objectRequest struct {
	AppName string `json:"name" pb:"1"`
	ObjectName
	AppNamespace string `json:"appNamespace,omitempty" pb:"7"`
	Project      string `json:"project,omitempty" pb:"8"`
}

func (q objectRequest) App() service.AppRef { return appRef(q.AppName, q.AppNamespace, q.Project) }

// live fails for an object that the app declares, and that does not exist.
func (a resources) live(ctx context.Context, q objectRequest) (*model.Detail, error) {
	ref, err := q.Ref()
	if err != nil {
		return nil, err
	}
	detail, err := a.Resources.Resource(ctx, service.AppOf(ctx).ID, ref)
	if err == nil && detail.Live == nil {
		return nil, model.Errorf(model.NotFound, "%s does not exist in the cluster", ref)
	}
	return detail, err
}

type liveObject struct {
	// Manifest is JSON text.
	Manifest string `json:"manifest" pb:"1"`
}

func (a resources) get(ctx context.Context, q objectRequest) (liveObject, error) {
	detail, err := a.live(ctx, q)
	if err != nil {
		return liveObject{}, err
	}
	return liveObject{string(detail.Live)}, nil
}

func (a resources) links(ctx context.Context, q objectRequest) (rpc.Items[model.DeepLink], error) {
	detail, err := a.live(ctx, q)
	if err != nil {
		return rpc.Items[model.DeepLink]{}, err
	}
	links, err := a.Settings.AppLinks(ctx, service.AppOf(ctx).ID, detail.Live)
	return rpc.ItemsOf(links), err
}

type patchObjectRequest struct {
	AppName string `json:"name" pb:"1"`
	ObjectName
	// Patch is JSON text, and PatchType its media type.
	Patch        string `json:"patch" pb:"7"`
	PatchType    string `json:"patchType" pb:"8"`
	AppNamespace string `json:"appNamespace,omitempty" pb:"9"`
	Project      string `json:"project,omitempty" pb:"10"`
}

func (q patchObjectRequest) App() service.AppRef { return appRef(q.AppName, q.AppNamespace, q.Project) }

func (a resources) patch(ctx context.Context, q patchObjectRequest) (liveObject, error) {
	ref, err := q.Ref()
	if err != nil {
		return liveObject{}, err
	}
	object, err := a.Resources.Patch(ctx, service.AppOf(ctx).ID, model.PatchRequest{Ref: ref, Type: q.PatchType, Patch: []byte(q.Patch)})
	return liveObject{string(object)}, err
}

type deleteObjectRequest struct {
	AppName string `json:"name" pb:"1"`
	ObjectName
	Force        bool   `json:"force,omitempty" pb:"7"`
	Orphan       bool   `json:"orphan,omitempty" pb:"8"`
	AppNamespace string `json:"appNamespace,omitempty" pb:"9"`
	Project      string `json:"project,omitempty" pb:"10"`
	deleteExtras
}

func (q deleteObjectRequest) App() service.AppRef {
	return appRef(q.AppName, q.AppNamespace, q.Project)
}

func (a resources) delete(ctx context.Context, q deleteObjectRequest) (rpc.Empty, error) {
	req, err := q.request(q.Force && !q.Orphan)
	if err != nil {
		return rpc.Empty{}, err
	}
	if req.Resource, err = q.Ref(); err != nil {
		return rpc.Empty{}, err
	}
	req.KeepResources = q.Orphan
	return rpc.Empty{}, a.Operations.Delete(ctx, service.AppOf(ctx).ID, req)
}

// ActionList holds the actions of one object, disabled ones included.
type ActionList struct {
	Actions []model.OfferedAction `json:"actions" pb:"1"`
}

func (a resources) actions(ctx context.Context, q objectRequest) (ActionList, error) {
	ref, err := q.Ref()
	if err != nil {
		return ActionList{}, err
	}
	detail, err := a.Resources.Resource(ctx, service.AppOf(ctx).ID, ref)
	if err != nil {
		return ActionList{}, err
	}
	return ActionList{Actions: append([]model.OfferedAction{}, detail.Actions...)}, detail.ActionsErr
}

// ActionRequest runs an action on one object.
type ActionRequest struct {
	AppName string `json:"name,omitempty" pb:"1"`
	ObjectName
	Action       model.ResourceAction `json:"action" pb:"7"`
	AppNamespace string               `json:"appNamespace,omitempty" pb:"8"`
	Project      string               `json:"project,omitempty" pb:"9"`
	Parameters   []api.Info           `json:"resourceActionParameters,omitempty" pb:"10"`
}

// App implements rpc.AppRequest.
func (q ActionRequest) App() service.AppRef { return appRef(q.AppName, q.AppNamespace, q.Project) }

func (a resources) act(ctx context.Context, q ActionRequest) (rpc.Empty, error) {
	ref, err := q.Ref()
	if err != nil {
		return rpc.Empty{}, err
	}
	req := model.ActionRequest{Ref: ref, Action: q.Action, Params: map[string]string{}}
	for _, parameter := range q.Parameters {
		req.Params[parameter.Name] = parameter.Value
	}
	return rpc.Empty{}, a.Resources.Act(ctx, service.AppOf(ctx).ID, req)
}
