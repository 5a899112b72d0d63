package argo

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/rpc"
	"headway/web/service"
)

// The paths of all apps and of one, in REST.
const (
	AppsPath = "/api/v1/applications"
	AppPath  = AppsPath + "/{name}"
)

type apps struct{ *service.Service }

func (a apps) methods() []rpc.Method {
	get, update := service.GetApp.Rule, service.UpdateApp.Rule
	return []rpc.Method{
		method("List", rpc.Get(AppsPath), signedIn, rpc.Unary(a.list), "List the apps that the caller may see."),
		method("Watch", rpc.Get("/api/v1/stream/applications"), signedIn, rpc.Streaming(a.watch), "Follow those apps as they change."),
		method("Get", rpc.Get(AppPath), get, rpc.Unary(a.get), "Read an app. With refresh=normal or hard, compare it first."),
		method("Create", rpc.Post(AppsPath, "application"), signedIn, rpc.Unary(a.create), "Create an app. The same app again succeeds; a different one needs upsert."),
		method("Update", rpc.Put(AppsPath+"/{application.metadata.name}", "application"), update, rpc.Unary(a.update),
			"Replace an app's spec, labels, annotations and finalizers."),
		method("UpdateSpec", rpc.Put(AppPath+"/spec", "spec"), update, rpc.Unary(a.updateSpec), "Replace an app's spec."),
		method("Patch", rpc.Patch(AppPath, "*"), update, rpc.Unary(a.patch), "Change an app by a JSON patch or a merge patch."),
		method("GetApplicationSyncWindows", rpc.Get(AppPath+"/syncwindows"), get, rpc.Unary(a.windows), "List the sync windows that select an app, and those that are open."),
		method("ListLinks", rpc.Get(AppPath+"/links"), get, rpc.Unary(a.links), "List an app's deep links."),
	}
}

// AppQuery names one app, or filters a list.
type AppQuery struct {
	Name      string   `json:"name,omitempty" pb:"1"`
	Refresh   string   `json:"refresh,omitempty" pb:"2"`
	Projects  []string `json:"projects,omitempty" pb:"3"`
	Selector  string   `json:"selector,omitempty" pb:"5"`
	Repo      string   `json:"repo,omitempty" pb:"6"`
	Namespace string   `json:"appNamespace,omitempty" pb:"7"`
	Project   []string `json:"project,omitempty" pb:"8"`
}

// App implements rpc.AppRequest.
func (q AppQuery) App() service.AppRef {
	return service.AppRef{Name: q.Name, Namespace: q.Namespace, Project: cmp.Or(slices.Concat(q.Project, q.Projects)...)}
}

// Filter is the query as one of a list.
func (q AppQuery) Filter() service.Filter {
	return service.Filter{Name: q.Name, Namespace: q.Namespace, Selector: q.Selector, Projects: slices.Concat(q.Projects, q.Project), Repo: q.Repo}
}

func (a apps) matching(ctx context.Context, filter service.Filter) (ids []string, objects []*api.Application, err error) {
	found, err := a.Apps.List(ctx, filter)
	for _, app := range found {
		ids, objects = append(ids, app.ID), append(objects, app.Object)
	}
	return ids, objects, err
}

func (a apps) list(ctx context.Context, q AppQuery) (rpc.List[*api.Application], error) {
	_, objects, err := a.matching(ctx, q.Filter())
	return rpc.ListOf(objects), err
}

type appEvent struct {
	// Type is ADDED, MODIFIED or DELETED.
	Type        string           `json:"type" pb:"1"`
	Application *api.Application `json:"application" pb:"2"`
}

func (appEvent) Shared() {}

func (a apps) watch(ctx context.Context, q AppQuery, out rpc.Stream[appEvent]) error {
	filter := q.Filter()
	// Whoever waits for an app must not be told of one of the same name in another namespace.
	if filter.Name != "" {
		filter.Namespace = cmp.Or(filter.Namespace, a.Apps.Namespace())
	}
	return watch(ctx, a.Service, out,
		func(ctx context.Context, only []string) ([]string, []*api.Application, error) {
			filter.IDs = only
			return a.matching(ctx, filter)
		},
		func(kind string, app *api.Application) appEvent { return appEvent{kind, app} })
}

// Refreshed returns the request's app, compared again if refresh asks for that.
func Refreshed(ctx context.Context, apps *service.Apps, refresh string) (*model.App, error) {
	switch app := service.AppOf(ctx); refresh {
	case "", "false":
		return app, nil
	case "normal", "true", "hard":
		return apps.Refresh(ctx, app.ID, refresh == "hard")
	}
	return nil, model.Errorf(model.Invalid, "refresh must be normal or hard, not %q", refresh)
}

func (a apps) get(ctx context.Context, q AppQuery) (*api.Application, error) {
	app, err := Refreshed(ctx, a.Apps, q.Refresh)
	if err != nil {
		return nil, err
	}
	return app.Object, nil
}

func validating(validate *bool) service.SaveOptions {
	return service.SaveOptions{SkipValidation: validate != nil && !*validate}
}

type createAppRequest struct {
	Application api.Application `json:"application" pb:"1"`
	Upsert      bool            `json:"upsert,omitempty" pb:"2"`
	Validate    *bool           `json:"validate,omitempty" pb:"3"`
}

func (a apps) create(ctx context.Context, q createAppRequest) (*api.Application, error) {
	options := validating(q.Validate)
	options.Upsert = q.Upsert
	return a.Edits.Apply(ctx, &q.Application, options)
}

type updateAppRequest struct {
	Application api.Application `json:"application" pb:"1"`
	Validate    *bool           `json:"validate,omitempty" pb:"2"`
	Project     string          `json:"project,omitempty" pb:"3"`
	Namespace   string          `json:"appNamespace,omitempty"`
}

func (q updateAppRequest) App() service.AppRef {
	return service.AppRef{Name: q.Application.Name, Namespace: cmp.Or(q.Namespace, q.Application.Namespace), Project: q.Project}
}

// checkWhole keeps a body that was meant as a patch from emptying the spec.
func checkWhole(spec *api.ApplicationSpec) error {
	if spec.Destination == (api.Destination{}) {
		return model.Errorf(model.Invalid, "the request must have the whole spec, and this one has no destination")
	}
	return nil
}

func (a apps) update(ctx context.Context, q updateAppRequest) (*api.Application, error) {
	app := &q.Application
	return a.Edits.Edit(ctx, service.AppOf(ctx), validating(q.Validate), func(into *api.Application) error {
		into.Spec, into.Labels, into.Annotations, into.Finalizers = app.Spec, app.Labels, app.Annotations, app.Finalizers
		return checkWhole(&app.Spec)
	})
}

type updateSpecRequest struct {
	Name      string              `json:"name" pb:"1"`
	Spec      api.ApplicationSpec `json:"spec" pb:"2"`
	Validate  *bool               `json:"validate,omitempty" pb:"3"`
	Namespace string              `json:"appNamespace,omitempty" pb:"4"`
	Project   string              `json:"project,omitempty" pb:"5"`
}

func (q updateSpecRequest) App() service.AppRef { return appRef(q.Name, q.Namespace, q.Project) }

func appRef(name, namespace, project string) service.AppRef {
	return service.AppRef{Name: name, Namespace: namespace, Project: project}
}

func (a apps) updateSpec(ctx context.Context, q updateSpecRequest) (*api.ApplicationSpec, error) {
	app, err := a.Edits.Edit(ctx, service.AppOf(ctx), validating(q.Validate), func(into *api.Application) error {
		into.Spec = q.Spec
		return checkWhole(&q.Spec)
	})
	if err != nil {
		return nil, err
	}
	return &app.Spec, nil
}

// PatchRequest changes an app.
type PatchRequest struct {
	Name string `json:"name,omitempty" pb:"1"`
	// Patch is JSON text.
	Patch string `json:"patch" pb:"2"`
	// PatchType is "json", which is the default, or "merge".
	PatchType string `json:"patchType,omitempty" pb:"3"`
	Namespace string `json:"appNamespace,omitempty" pb:"5"`
	Project   string `json:"project,omitempty" pb:"6"`
	Validate  *bool  `json:"validate,omitempty"`
}

// App implements rpc.AppRequest.
func (q PatchRequest) App() service.AppRef { return appRef(q.Name, q.Namespace, q.Project) }

func (a apps) patch(ctx context.Context, q PatchRequest) (*api.Application, error) {
	return a.Edits.Edit(ctx, service.AppOf(ctx), validating(q.Validate), func(into *api.Application) error {
		data, err := json.Marshal(into)
		if err != nil {
			return err
		}
		if data, err = q.apply(data); err == nil {
			*into = api.Application{}
			err = json.Unmarshal(data, into)
		}
		if err != nil {
			return model.Errorf(model.Invalid, "the patch cannot be applied: %w", err)
		}
		return nil
	})
}

func (q PatchRequest) apply(document []byte) ([]byte, error) {
	switch q.PatchType {
	case "merge":
		return jsonpatch.MergePatch(document, []byte(q.Patch))
	case "json", "":
		patch, err := jsonpatch.DecodePatch([]byte(q.Patch))
		if err != nil {
			return nil, err
		}
		// Each copy can double the document.
		options := jsonpatch.NewApplyOptions()
		options.AccumulatedCopySizeLimit = 4 << 20
		return patch.ApplyWithOptions(document, options)
	}
	return nil, model.Errorf(model.Invalid, "patchType must be json or merge, not %q", q.PatchType)
}

type appName struct {
	Name      string `json:"name" pb:"1"`
	Namespace string `json:"appNamespace,omitempty" pb:"2"`
	Project   string `json:"project,omitempty" pb:"3"`
}

func (q appName) App() service.AppRef { return service.AppRef(q) }

type appWindows struct {
	Active   []appWindow `json:"activeWindows,omitempty" pb:"1"`
	Assigned []appWindow `json:"assignedWindows,omitempty" pb:"2"`
	CanSync  bool        `json:"canSync" pb:"3"`
}

type appWindow struct {
	Kind       string `json:"kind" pb:"1"`
	Schedule   string `json:"schedule" pb:"2"`
	Duration   string `json:"duration" pb:"3"`
	ManualSync bool   `json:"manualSync" pb:"4"`
}

func briefWindows(all []api.SyncWindow) (brief []appWindow) {
	for _, w := range all {
		brief = append(brief, appWindow{w.Kind, w.Schedule, w.Duration, w.ManualSync})
	}
	return brief
}

func (a apps) windows(ctx context.Context, _ appName) (appWindows, error) {
	found, err := a.Apps.Windows(ctx, service.AppOf(ctx).ID)
	return appWindows{Active: briefWindows(found.Open), Assigned: briefWindows(found.Assigned), CanSync: found.CanSync}, err
}

type appLinksRequest struct {
	Name      string `json:"name" pb:"1"`
	Namespace string `json:"namespace,omitempty" pb:"3"`
	Project   string `json:"project,omitempty" pb:"4"`
	// AppNamespace is the name that all other routes have for Namespace.
	AppNamespace string `json:"appNamespace,omitempty"`
}

func (q appLinksRequest) App() service.AppRef {
	return appRef(q.Name, cmp.Or(q.Namespace, q.AppNamespace), q.Project)
}

func (a apps) links(ctx context.Context, _ appLinksRequest) (rpc.Items[model.DeepLink], error) {
	links, err := a.Settings.AppLinks(ctx, service.AppOf(ctx).ID, nil)
	return rpc.ItemsOf(links), err
}
