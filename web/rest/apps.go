package rest

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/labels"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/auth"
)

func (a *API) appEndpoints() []endpoint {
	return []endpoint{
		{http.MethodGet, appsPath, "List the apps that the caller may see.", auth.Filtered(), typed(a.listApps)},
		{http.MethodGet, "/api/v1/stream/applications", "Follow those apps as they change.", auth.Filtered(), streamed(a.watchApps)},
		{http.MethodPost, appsPath, "Create an app. The same app again succeeds; a different one needs upsert.", auth.Filtered(), typedBody(a.createApp)},
		{http.MethodGet, appPath, "Read an app. With refresh=normal or hard, compare it first.", auth.OnApp(auth.Get), typed(a.getApp)},
		{http.MethodGet, appPath + "/exists", "Say whether an app exists, if the caller would see it in project, or with none in every project.", auth.Filtered(), typed(a.appExists)},
		{http.MethodPut, appPath, "Replace an app's spec, labels, annotations and finalizers.", auth.OnApp(auth.Update), typedBody(a.putApp)},
		{http.MethodPut, appPath + "/spec", "Replace an app's spec.", auth.OnApp(auth.Update), typedBody(a.putSpec)},
		{http.MethodPatch, appPath, "Change an app by a JSON patch or a merge patch.", auth.OnApp(auth.Update), typedBody(a.patchApp)},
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

// matching returns the apps that fit the query and that the caller may see.
func (a *API) matching(caller *auth.Identity, q appQuery) ([]*model.App, error) {
	selector, err := labels.Parse(q.Selector)
	if err != nil {
		return nil, model.Errorf(model.Invalid, "the selector cannot be read: %w", err)
	}
	if a.engine.Ready() != nil && len(a.engine.Apps()) == 0 {
		return nil, model.Errorf(model.Unavailable, "Headway has not yet listed the apps")
	}
	projects := slices.DeleteFunc(slices.Concat(q.Projects, q.Project), func(name string) bool { return name == "" })
	var apps []*model.App
	for _, app := range a.engine.Apps() {
		object := app.Object
		if (q.Name == "" || q.Name == object.Name) && (q.Namespace == "" || q.Namespace == object.Namespace) &&
			(len(projects) == 0 || slices.Contains(projects, object.Spec.ProjectName())) && selector.Matches(labels.Set(object.Labels)) &&
			(q.Repo == "" || slices.ContainsFunc(object.Spec.AllSources(), func(s api.Source) bool { return api.Redact(s.RepoURL) == api.Redact(q.Repo) })) {
			apps = append(apps, app)
		}
	}
	return caller.Apps(apps), nil
}

func (a *API) listApps(ctx context.Context, q appQuery) (List[*api.Application], error) {
	apps, err := a.matching(auth.From(ctx), q)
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

func (a *API) watchApps(ctx context.Context, q appQuery, out *stream[appEvent]) error {
	var sent map[string]*api.Application
	return a.follow(ctx, out.ping, func(caller *auth.Identity) error {
		apps, err := a.matching(caller, q)
		if err != nil {
			return err
		}
		var events []appEvent
		present := make(map[string]*api.Application, len(apps))
		for _, app := range apps {
			present[app.ID] = app.Object
			if old, known := sent[app.ID]; !known {
				events = append(events, appEvent{"ADDED", app.Object})
			} else if old != app.Object && !sameJSON(old, app.Object) {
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

func sameJSON[T any](a, b T) bool {
	first, errFirst := json.Marshal(a)
	second, errSecond := json.Marshal(b)
	return errFirst == nil && errSecond == nil && bytes.Equal(first, second)
}

type refreshQuery struct {
	Refresh string `query:"refresh"`
}

// refreshed returns the request's app, compared anew if the query asks for that.
func (a *API) refreshed(ctx context.Context, q refreshQuery) (*model.App, error) {
	app := auth.AppOf(ctx)
	switch q.Refresh {
	case "", "false":
		return app, nil
	case "normal", "true", "hard":
		if err := a.engine.Refresh(ctx, app.ID, q.Refresh == "hard"); err != nil {
			return nil, err
		}
		return auth.From(ctx).App(auth.Get, app.ID)
	}
	return nil, model.Errorf(model.Invalid, "refresh must be normal or hard, not %q", q.Refresh)
}

func (a *API) getApp(ctx context.Context, q refreshQuery) (*api.Application, error) {
	app, err := a.refreshed(ctx, q)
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

func (a *API) appExists(ctx context.Context, q existsQuery) (Existence, error) {
	var app api.Application
	app.Name, app.Namespace = q.Name, q.Namespace
	exists, err := a.engine.AppExists(ctx, q.Project, app.ID(a.engine.Namespace()))
	return Existence{exists}, err
}

type saveQuery struct {
	Validate *bool `query:"validate"`
}

// validate checks what differs from the spec before. So an app whose source is broken can still have its policy changed.
func (a *API) validate(ctx context.Context, q saveQuery, before *api.ApplicationSpec, app *api.Application) error {
	switch {
	case q.Validate != nil && !*q.Validate, sameJSON(before, &app.Spec):
		return nil
	case before != nil && sameJSON(before.AllSources(), app.Spec.AllSources()):
		return a.engine.ValidateApp(ctx, app)
	}
	return a.engine.TryRender(ctx, app)
}

type createQuery struct {
	saveQuery

	Upsert bool `query:"upsert"`
}

func (a *API) createApp(ctx context.Context, q createQuery, app api.Application) (*api.Application, error) {
	caller, id := auth.From(ctx), app.ID(a.engine.Namespace())
	app.Spec.Project = app.Spec.ProjectName()
	// Without the right, creating is still tried, so that the refusal is recorded.
	if !caller.CanIn(auth.Create, app.Spec.Project, id) {
		return a.engine.CreateApp(ctx, &app)
	}
	old, err := caller.App(auth.Get, id)
	if err != nil {
		if err := a.validate(ctx, q.saveQuery, nil, &app); err != nil {
			return nil, err
		}
		return a.engine.CreateApp(ctx, &app)
	}
	unchanged := func(object *api.Application) bool {
		merged := object.DeepCopy()
		merge(merged, &app)
		return sameJSON(merged, object)
	}
	// The same app may come with its credentials, or as it was shown.
	stored, exists := a.engine.App(id)
	switch {
	case old.Deleting():
		return nil, model.Errorf(model.Conflict, "application %s is being deleted; create it again once it is gone", app.Name)
	case unchanged(old.Object), exists && unchanged(stored.Object):
		return old.Object, nil
	case !q.Upsert:
		return nil, model.Errorf(model.Invalid, "existing application spec is different, use upsert flag to force update")
	}
	return a.update(ctx, q.saveQuery, old, func(into *api.Application) error {
		merge(into, &app)
		return nil
	})
}

// merge gives into the spec of from, and adds its labels, annotations and finalizers.
func merge(into, from *api.Application) {
	into.Spec = from.Spec
	into.Labels, into.Annotations = union(into.Labels, from.Labels), union(into.Annotations, from.Annotations)
	for _, finalizer := range from.Finalizers {
		if !slices.Contains(into.Finalizers, finalizer) {
			into.Finalizers = append(into.Finalizers, finalizer)
		}
	}
}

func union(base, added map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, base)
	maps.Copy(all, added)
	return all
}

// update checks an edit on the app as last seen, and then makes it on the app as it is.
func (a *API) update(ctx context.Context, q saveQuery, old *model.App, edit func(*api.Application) error) (*api.Application, error) {
	trial := old.Object.DeepCopy()
	if err := edit(trial); err != nil {
		return nil, err
	}
	if trial.Name != old.Object.Name || trial.Namespace != old.Object.Namespace {
		return nil, model.Errorf(model.Invalid, "the name and namespace of application %s cannot change", old.Object.Name)
	}
	if err := a.validate(ctx, q, &old.Object.Spec, trial); err != nil {
		return nil, err
	}
	return a.engine.UpdateApp(ctx, old.ID, edit)
}

func (a *API) putApp(ctx context.Context, q saveQuery, app api.Application) (*api.Application, error) {
	old := auth.AppOf(ctx)
	if app.Name != old.Object.Name {
		return nil, model.Errorf(model.Invalid, "the body must be the whole application, with metadata.name %s", old.Object.Name)
	}
	return a.update(ctx, q, old, func(into *api.Application) error {
		into.Spec, into.Labels, into.Annotations, into.Finalizers = app.Spec, app.Labels, app.Annotations, app.Finalizers
		return nil
	})
}

func (a *API) putSpec(ctx context.Context, q saveQuery, spec api.ApplicationSpec) (*api.ApplicationSpec, error) {
	app, err := a.update(ctx, q, auth.AppOf(ctx), func(into *api.Application) error {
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

func (a *API) patchApp(ctx context.Context, q saveQuery, req PatchRequest) (*api.Application, error) {
	return a.update(ctx, q, auth.AppOf(ctx), func(into *api.Application) error {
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
