package service

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"headway/syncer/api"
	"headway/syncer/changes"
	"headway/syncer/model"
	"headway/web/auth"
)

// AppEngine is what the engine knows of the apps.
type AppEngine interface {
	Namespace() string
	Ready() error
	Changes() *changes.Broadcast
	Access() *model.Access
	Apps() []*model.App
	App(id string) (*model.App, bool)
	Refresh(ctx context.Context, id string, hard bool) error
	Windows(id string) (model.Windows, error)
	EventsOf(ctx context.Context, ref model.Ref, uid string) ([]model.Event, error)
	Emit(event model.Event)
}

// Apps finds apps for a caller.
type Apps struct{ engine AppEngine }

var (
	// ErrNotListed is the answer about an app while a missing one may still exist.
	ErrNotListed = model.Errorf(model.Unavailable, "Headway has not yet listed the apps")
	// ErrGone is an app that has been deleted since the caller saw it.
	ErrGone = errors.New("the app is gone")
)

// Namespace returns the control namespace.
func (s *Apps) Namespace() string { return s.engine.Namespace() }

// ID returns the ID of an app or a set. An empty namespace is the control namespace.
func (s *Apps) ID(namespace, name string) string {
	var app api.Application
	app.Namespace, app.Name = namespace, name
	return app.ID(s.Namespace())
}

// Watch returns a watcher, which must be closed. It follows all that is read in its context.
func (s *Apps) Watch() *changes.Watcher { return s.engine.Changes().Watch() }

// Get returns an app as the caller may see it.
func (s *Apps) Get(ctx context.Context, id string) (*model.App, error) {
	return s.find(ctx, GetApp.Permission, id)
}

// find returns an app on which the caller has p. Only someone who may see the app learns which permission they lack.
func (s *Apps) find(ctx context.Context, p auth.Permission, id string) (*model.App, error) {
	changes.Follow(ctx, changes.App(id))
	caller := auth.From(ctx)
	app, ok := s.engine.App(id)
	switch {
	case ok && caller.CanApp(p, app):
		return s.viewer(ctx).app(app), nil
	case ok && caller.CanApp(auth.Get, app):
		return nil, auth.Lacks(p)
	}
	return nil, auth.ErrDenied
}

// need checks that the caller has every one of the permissions on an app.
func (s *Apps) need(ctx context.Context, id string, permissions ...auth.Permission) error {
	for _, p := range permissions {
		if _, err := s.find(ctx, p, id); err != nil {
			return err
		}
	}
	return nil
}

// Reread returns the present state of an app that the caller has seen, or ErrGone.
func (s *Apps) Reread(ctx context.Context, seen *model.App) (*model.App, error) {
	app, err := s.Get(ctx, seen.ID)
	// A set may bring the app back at once, as another object.
	if current, ok := s.engine.App(seen.ID); !ok || current.Object.UID != seen.Object.UID {
		return nil, ErrGone
	}
	return app, err
}

// Refresh returns an app once it has been compared again. Seeing the app is enough, as this changes nothing.
func (s *Apps) Refresh(ctx context.Context, id string, hard bool) (*model.App, error) {
	if _, err := s.Get(ctx, id); err != nil {
		return nil, err
	}
	if err := s.engine.Refresh(ctx, id, hard); err != nil {
		return nil, err
	}
	return s.Get(ctx, id)
}

// Compared is Get, but right after an edit it waits for the comparison with the new spec.
func (s *Apps) Compared(ctx context.Context, id string) (*model.App, error) {
	app, err := s.Get(ctx, id)
	if err == nil && !app.Object.ComparedToSpec() {
		return s.Refresh(ctx, id, false)
	}
	return app, err
}

// Windows returns the sync windows that select an app.
func (s *Apps) Windows(ctx context.Context, id string) (model.Windows, error) {
	if _, err := s.Get(ctx, id); err != nil {
		return model.Windows{}, err
	}
	return s.engine.Windows(id)
}

// Badge returns the apps that a status badge sums up: the one with an ID, or all of some projects.
// With statusbadge.enabled it is for anyone, and without it for no one.
func (s *Apps) Badge(ctx context.Context, id string, projects []string) (statuses []*api.ApplicationStatus, enabled bool) {
	if !auth.From(ctx).Site().Badges {
		return nil, false
	}
	for _, app := range s.engine.Apps() {
		if app.ID == id || id == "" && slices.Contains(projects, app.Object.Spec.ProjectName()) {
			statuses = append(statuses, &app.Object.Status)
		}
	}
	return statuses, true
}

// Exists says whether there is an app with this ID, in project if that is set.
// It fails with auth.ErrDenied if there may be one that the caller cannot see.
func (s *Apps) Exists(ctx context.Context, project, id string) (bool, error) {
	// Asked first, as an app that is missing from a list that is not whole may still exist.
	unlisted := s.engine.Ready()
	caller, access := auth.From(ctx), s.engine.Access()
	app, exists := s.engine.App(id)
	hides := func(p *api.AppProject) bool { return !caller.Sees(p.Name, id) }
	switch {
	case exists && (project == "" || project == app.Object.Spec.ProjectName()) && caller.CanApp(auth.Get, app):
		return true, nil
	case unlisted != nil || access == nil:
		return false, ErrNotListed
	case project != "" && caller.Sees(project, id),
		project == "" && !exists && caller.Sees(api.DefaultProject, id) && !slices.ContainsFunc(access.Projects, hides):
		return false, nil
	}
	return false, auth.ErrDenied
}

// Filter narrows a list of apps or sets. A zero field lets all through.
type Filter struct {
	Name, Namespace string
	// Selector is a label selector.
	Selector string
	Projects []string
	// Repo is the URL of one of an app's sources.
	Repo string
	// IDs, unless it is nil, are the only apps that are looked at.
	IDs []string
}

// matcher returns the test for all that apps and sets have in common.
func (f Filter) matcher() (func(object metav1.Object, project string) bool, error) {
	selector, err := labels.Parse(f.Selector)
	if err != nil {
		return nil, model.Errorf(model.Invalid, "the selector cannot be read: %w", err)
	}
	projects := keep(f.Projects, func(name string) bool { return name != "" })
	return func(object metav1.Object, project string) bool {
		return (f.Name == "" || f.Name == object.GetName()) && (f.Namespace == "" || f.Namespace == object.GetNamespace()) &&
			(len(projects) == 0 || slices.Contains(projects, project)) && selector.Matches(labels.Set(object.GetLabels()))
	}, nil
}

// List returns the apps that fit the filter and that the caller may see, ordered by ID.
func (s *Apps) List(ctx context.Context, filter Filter) ([]*model.App, error) {
	matches, err := filter.matcher()
	if err != nil {
		return nil, err
	}
	if s.engine.Ready() != nil && len(s.engine.Apps()) == 0 {
		return nil, ErrNotListed
	}
	topic := changes.Apps
	if filter.Name != "" && filter.Namespace != "" {
		filter.IDs = []string{s.ID(filter.Namespace, filter.Name)}
		topic = changes.App(filter.IDs[0])
	}
	changes.Follow(ctx, topic)
	var apps []*model.App
	for _, id := range filter.IDs {
		if app, ok := s.engine.App(id); ok {
			apps = append(apps, app)
		}
	}
	if filter.IDs == nil {
		apps = s.engine.Apps()
	}
	fromRepo := func(source api.Source) bool { return api.Redact(source.RepoURL) == api.Redact(filter.Repo) }
	return s.visible(ctx, apps, func(app *model.App) bool {
		spec := &app.Object.Spec
		return matches(app.Object, spec.ProjectName()) && (filter.Repo == "" || slices.ContainsFunc(spec.AllSources(), fromRepo))
	}), nil
}

// Visible returns, in a new slice, all the apps that are known so far and that the caller may see.
// A watcher follows only how they are listed, and so must follow those that it shows more of.
func (s *Apps) Visible(ctx context.Context) []*model.App {
	changes.Follow(ctx, changes.Listing)
	return s.visible(ctx, s.engine.Apps(), func(*model.App) bool { return true })
}

func (s *Apps) visible(ctx context.Context, apps []*model.App, wanted func(*model.App) bool) []*model.App {
	v := s.viewer(ctx)
	seen := keep(apps, func(app *model.App) bool { return wanted(app) && v.CanApp(GetApp.Permission, app) })
	for i, app := range seen {
		seen[i] = v.app(app)
	}
	return seen
}

// keep returns a new slice.
func keep[T any](all []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(append([]T{}, all...), func(item T) bool { return !wanted(item) })
}
