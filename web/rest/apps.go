package rest

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/auth"
	"headway/web/service"
)

func (a appRoutes) endpoints() []endpoint {
	return []endpoint{
		{http.MethodGet, appsPath, "List the apps that the caller may see.", auth.Filtered(), typed(a.listApps)},
		{http.MethodGet, "/api/v1/stream/applications", "Follow those apps as they change.", auth.Filtered(), streamed(a.watchApps)},
		{http.MethodPost, appsPath, "Create an app. The same app again succeeds; a different one needs upsert.", auth.Filtered(), typedBody(a.createApp)},
		{http.MethodGet, appPath, "Read an app. With refresh=normal or hard, compare it first.", service.GetApp.Rule, typed(a.getApp)},
		{http.MethodGet, appPath + "/exists", "Say whether an app exists, if the caller would see it in project, or with none in every project.", auth.Filtered(), typed(a.appExists)},
		{http.MethodPut, appPath, "Replace an app's spec, labels, annotations and finalizers.", service.UpdateApp.Rule, typedBody(a.putApp)},
		{http.MethodPut, appPath + "/spec", "Replace an app's spec.", service.UpdateApp.Rule, typedBody(a.putSpec)},
		{http.MethodPatch, appPath, "Change an app by a JSON patch or a merge patch.", service.UpdateApp.Rule, typedBody(a.patchApp)},
	}
}

type appQuery struct {
	Name      string   `query:"name"`
	Namespace string   `query:"appNamespace"`
	Selector  string   `query:"selector"`
	Projects  []string `query:"projects"`
	Project   []string `query:"project"`
	Repo      string   `query:"repo"`
}

func (q appQuery) filter() service.Filter {
	return service.Filter{Name: q.Name, Namespace: q.Namespace, Selector: q.Selector, Projects: slices.Concat(q.Projects, q.Project), Repo: q.Repo}
}

func (a appRoutes) listApps(ctx context.Context, q appQuery) (List[*api.Application], error) {
	apps, err := a.apps.List(ctx, q.filter())
	objects := make([]*api.Application, len(apps))
	for i, app := range apps {
		objects[i] = app.Object
	}
	return listOf(objects), err
}

type appEvent struct {
	// Type is ADDED, MODIFIED or DELETED.
	Type        string           `json:"type"`
	Application *api.Application `json:"application"`
}

func (a appRoutes) watchApps(ctx context.Context, q appQuery, out *stream[appEvent]) error {
	var sent map[string]*api.Application
	return out.follow(ctx, a.apps, func(ctx context.Context) error {
		apps, err := a.apps.List(ctx, q.filter())
		if err != nil {
			return err
		}
		var events []appEvent
		present := make(map[string]*api.Application, len(apps))
		for _, app := range apps {
			present[app.ID] = app.Object
			if old, known := sent[app.ID]; !known {
				events = append(events, appEvent{"ADDED", app.Object})
			} else if old != app.Object && !service.SameJSON(old, app.Object) {
				events = append(events, appEvent{"MODIFIED", app.Object})
			}
		}
		for id, old := range sent {
			if present[id] == nil {
				events = append(events, appEvent{"DELETED", old})
			}
		}
		if sent == nil && len(events) == 0 {
			err = out.ping()
		}
		for i := 0; err == nil && i < len(events); i++ {
			err = out.send(events[i])
		}
		sent = present
		return err
	})
}

type refreshQuery struct {
	Refresh string `query:"refresh"`
}

// app returns the request's app, compared again if the query asks for that.
func (q refreshQuery) app(ctx context.Context, apps *service.Apps) (*model.App, error) {
	switch app := service.AppOf(ctx); q.Refresh {
	case "", "false":
		return app, nil
	case "normal", "true", "hard":
		return apps.Refresh(ctx, app.ID, q.Refresh == "hard")
	}
	return nil, model.Errorf(model.Invalid, "refresh must be normal or hard, not %q", q.Refresh)
}

func (a appRoutes) getApp(ctx context.Context, q refreshQuery) (*api.Application, error) {
	app, err := q.app(ctx, a.apps)
	if err != nil {
		return nil, err
	}
	return app.Object, nil
}

type existsQuery struct {
	Name      string `path:"name"`
	Namespace string `query:"appNamespace"`
	Project   string `query:"project"`
}

// Existence is an answer that is certain. Other routes answer the same for an app that is missing and for one that is hidden.
type Existence struct {
	Exists bool `json:"exists"`
}

func (a appRoutes) appExists(ctx context.Context, q existsQuery) (Existence, error) {
	exists, err := a.apps.Exists(ctx, q.Project, a.apps.ID(q.Namespace, q.Name))
	return Existence{exists}, err
}

type saveQuery struct {
	Validate *bool `query:"validate"`
}

func (q saveQuery) options() service.SaveOptions {
	return service.SaveOptions{SkipValidation: q.Validate != nil && !*q.Validate}
}

type createQuery struct {
	saveQuery

	Upsert bool `query:"upsert"`
}

func (a appRoutes) createApp(ctx context.Context, q createQuery, app api.Application) (*api.Application, error) {
	options := q.options()
	options.Upsert = q.Upsert
	return a.edits.Apply(ctx, &app, options)
}

func (a appRoutes) putApp(ctx context.Context, q saveQuery, app api.Application) (*api.Application, error) {
	old := service.AppOf(ctx)
	if app.Name != old.Object.Name {
		return nil, model.Errorf(model.Invalid, "the body must be the whole application, with metadata.name %s", old.Object.Name)
	}
	return a.edits.Edit(ctx, old, q.options(), func(into *api.Application) error {
		into.Spec, into.Labels, into.Annotations, into.Finalizers = app.Spec, app.Labels, app.Annotations, app.Finalizers
		return nil
	})
}

func (a appRoutes) putSpec(ctx context.Context, q saveQuery, spec api.ApplicationSpec) (*api.ApplicationSpec, error) {
	app, err := a.edits.Edit(ctx, service.AppOf(ctx), q.options(), func(into *api.Application) error {
		into.Spec = spec
		return nil
	})
	if err != nil {
		return nil, err
	}
	return &app.Spec, nil
}

// PatchRequest changes an app.
type PatchRequest struct {
	// Patch is JSON text.
	Patch string `json:"patch"`
	// PatchType is "json", which is the default, or "merge".
	PatchType string `json:"patchType,omitempty"`
}

func (a appRoutes) patchApp(ctx context.Context, q saveQuery, req PatchRequest) (*api.Application, error) {
	return a.edits.Edit(ctx, service.AppOf(ctx), q.options(), func(into *api.Application) error {
		data, err := json.Marshal(into)
		if err != nil {
			return err
		}
		if data, err = req.apply(data); err == nil {
			*into = api.Application{}
			err = json.Unmarshal(data, into)
		}
		if err != nil {
			return model.Errorf(model.Invalid, "the patch cannot be applied: %w", err)
		}
		return nil
	})
}

func (req PatchRequest) apply(document []byte) ([]byte, error) {
	switch req.PatchType {
	case "merge":
		return jsonpatch.MergePatch(document, []byte(req.Patch))
	case "json", "":
		patch, err := jsonpatch.DecodePatch([]byte(req.Patch))
		if err != nil {
			return nil, err
		}
		// Each copy can double the document.
		options := jsonpatch.NewApplyOptions()
		options.AccumulatedCopySizeLimit = 4 << 20
		return patch.ApplyWithOptions(document, options)
	}
	return nil, model.Errorf(model.Invalid, "patchType must be json or merge, not %q", req.PatchType)
}
