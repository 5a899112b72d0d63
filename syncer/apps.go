package syncer

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"headway/syncer/api"
	"headway/syncer/internal/config/project"
	"headway/syncer/internal/config/settingsfeed"
	"headway/syncer/internal/controller/application"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/controller/application/reconcile"
	"headway/syncer/internal/controller/application/runner"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/ownership"
	"headway/syncer/model"
)

// Applications reads, checks, creates and edits apps.
type Applications struct {
	apps    *application.Controller
	feed    *settingsfeed.Feed
	control *control.Client
	gate    *ownership.Gate
}

// Apps returns the present state of every app, ordered by ID. Only App is sure to have the steps of an operation that has succeeded.
func (s *Applications) Apps() []*model.App {
	apps := s.apps.Members()
	snapshots := make([]*model.App, len(apps))
	for i, a := range apps {
		snapshots[i] = a.Listed()
	}
	return snapshots
}

// App returns the present state of one app.
func (s *Applications) App(id string) (*model.App, bool) {
	a, ok := s.apps.Registry.Find(id)
	if !ok {
		return nil, false
	}
	return a.Snapshot(), true
}

// Refresh asks the app's repositories what they hold now, and returns once it has been compared with that.
// A hard one also renders and dry-runs again.
func (s *Applications) Refresh(ctx context.Context, id string, hard bool) error {
	a, err := s.apps.Get(id)
	if err != nil {
		return err
	}
	return coded(a.Refresh(ctx, hard))
}

// normalized returns what a person may set of an Application. The deletion annotation is left out, as it can force a delete.
func (s *Applications) normalized(app *api.Application) (*api.Application, error) {
	namespaces := s.feed.AppNamespaces()
	clean := &api.Application{
		TypeMeta: metav1.TypeMeta{APIVersion: api.GroupVersion.String(), Kind: api.ApplicationKind.Kind},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: cmp.Or(app.Namespace, namespaces.Control), Name: app.Name,
			Labels: app.Labels, Annotations: maps.Clone(app.Annotations), Finalizers: app.Finalizers,
		},
		Spec: app.Spec,
	}
	clean.Spec.Normalize()
	delete(clean.Annotations, api.AnnotationDeletion)
	delete(clean.Annotations, api.AnnotationEditedBy)
	delete(clean.Annotations, api.AnnotationOperationState)
	if !namespaces.Has(clean.Namespace) {
		err := model.Errorf(model.Invalid, "apps in the namespace %s are not enabled", clean.Namespace)
		return nil, model.WithHeadline(err, "namespace '%s' is not permitted", clean.Namespace)
	}
	return clean, nil
}

// ValidateApp checks an Application's name, sources and destination against its project. It fetches nothing.
func (s *Applications) ValidateApp(ctx context.Context, app *api.Application) error {
	return s.withDraft(ctx, app, nil)
}

func (s *Applications) checkSpec(app *api.Application) error {
	snapshot, rules, err := s.apps.Rules(app)
	if err != nil {
		return err
	}
	if _, err := snapshot.Cluster(app.Spec.Destination, app.Spec.Project); err != nil {
		return model.InvalidSpec(err)
	}
	for _, source := range app.Spec.AllSources() {
		if source.RepoURL == "" {
			return model.InvalidSpec(errors.New("a source has no repoURL"))
		}
		if err := rules.Source(source.RepoURL); err != nil {
			return model.InvalidSpec(err)
		}
	}
	return application.CheckSources(snapshot, app, app.Spec.AllSources())
}

// withDraft validates an Application, and then lends it to use, if that is set.
func (s *Applications) withDraft(ctx context.Context, app *api.Application, use func(*application.Workspace) error) error {
	if faults := validation.IsDNS1123Subdomain(app.Name); len(faults) > 0 {
		return model.Errorf(model.Invalid, "the name %q is not valid: %s", app.Name, strings.Join(faults, "; "))
	}
	app, err := s.normalized(app)
	if err != nil {
		return err
	}
	s.apps.AwaitProject(ctx, app)
	if err = s.checkSpec(app); model.IsInvalidSpec(err) {
		if _, exists := s.feed.Snapshot().Project(app.Spec.Project); !exists {
			err = model.WithHeadline(err, "app is not allowed in project %q", app.Spec.Project)
		}
		return model.Errorf(model.Invalid, "%w", err)
	} else if err != nil || use == nil {
		return coded(err)
	}
	if saved, ok := s.apps.Registry.Find(s.feed.AppNamespaces().ID(app.Namespace, app.Name)); ok {
		app.Status.Resources = saved.Peer().Resources
	}
	draft := s.apps.Draft(app)
	defer draft.Close()
	return coded(use(draft))
}

// TryRender is ValidateApp, and also checks that the sources render, as the repositories are now.
func (s *Applications) TryRender(ctx context.Context, app *api.Application) error {
	return s.withDraft(ctx, app, func(draft *application.Workspace) error {
		_, err := draft.Render(ctx, runner.Target{Refresh: true})
		if fault, ok := errors.AsType[*model.Fault](err); ok && fault.Kind == model.FaultRepository {
			return model.WithHeadline(model.Errorf(model.Invalid, "%s", err), "repository not accessible")
		} else if model.CodeOf(err) == model.NotFound {
			return model.Errorf(model.Invalid, "%w", err)
		}
		return err
	})
}

// PreviewApp returns the plan that a sync would run if the Application were saved like this.
func (s *Applications) PreviewApp(ctx context.Context, app *api.Application) (preview *model.Preview, err error) {
	err = s.withDraft(ctx, app, func(draft *application.Workspace) error {
		auto := app.Spec.AutoSync()
		op, err := operation.NewSync(draft.Object(), model.SyncRequest{Sync: api.SyncOperation{Prune: auto != nil && auto.Prune}}, false, operation.NewID())
		if err == nil {
			preview, err = runner.PreviewSync(ctx, draft.Env(), op, false)
		}
		return err
	})
	return preview, err
}

// Outlook says what auto-sync does once an Application is saved like this. It is empty if that is off.
func (s *Applications) Outlook(_ context.Context, app *api.Application) string {
	if app.Spec.AutoSync() == nil {
		return ""
	}
	app, err := s.normalized(app)
	if err != nil {
		return ""
	}
	hold, busy := reconcile.NoHold, false
	if saved, ok := s.apps.Find(s.feed.AppNamespaces().ID(app.Namespace, app.Name)); ok {
		if hold, busy = saved.Hold(), operation.InProgress(saved.Object()); saved.Gate() != nil {
			return model.Sentence("This is saved, and this Headway does not deploy it: " + saved.Gate().Error())
		}
		if app.OwnerReferences = saved.Object().OwnerReferences; !s.apps.SyncsItself(app) {
			return "This is deployed when the app's ApplicationSet reaches its step."
		}
	}
	switch window := s.apps.Window(app, time.Now(), time.Time{}, false); {
	case hold == reconcile.Paused:
		return "Auto-sync is paused, so this is not deployed until someone resumes it or syncs."
	case window != nil:
		return model.Sentence("This is not deployed yet, as " + window.Cause.Summary)
	case hold != reconcile.NoHold:
		return "Auto-sync is held. If this changes the app's manifests, it lifts the hold, and all that is shown below is deployed: also what a rollback has undone."
	case busy:
		return "Auto-sync is on, so this is deployed once the operation that runs now has ended."
	}
	return "Auto-sync is on, so this is deployed as soon as it is saved."
}

// CreateApp saves a new Application. It fails with model.Conflict if one of that name exists.
func (s *Applications) CreateApp(ctx context.Context, app *api.Application) (*api.Application, error) {
	app, err := s.normalized(app)
	if err != nil {
		return nil, err
	}
	reply, err := s.control.Create(ctx, func() error { return s.gate.Spec(app) }, control.Applications, app)
	if err != nil {
		return nil, coded(err)
	}
	s.apps.See(reply)
	if app, err = control.Decode[api.Application](reply); err == nil {
		app.ManagedFields = nil
	}
	return app, err
}

// UpdateApp lets change edit an Application's spec, labels, annotations and finalizers. It may be called more than once.
func (s *Applications) UpdateApp(ctx context.Context, id, actor string, change func(*api.Application) error) (*api.Application, error) {
	a, err := s.apps.Member(id)
	if err != nil {
		return nil, err
	}
	saved, err := a.Edit(ctx, func() error { return s.gate.Spec(a.Object()) }, func(app *api.Application) error {
		draft := app.DeepCopy()
		if err := change(draft); err != nil {
			return err
		}
		draft, err := s.normalized(draft)
		if err != nil {
			return err
		}
		for _, key := range []string{api.AnnotationDeletion, api.AnnotationEditedBy} {
			if value, ok := app.Annotations[key]; ok {
				metav1.SetMetaDataAnnotation(&draft.ObjectMeta, key, value)
			}
		}
		edited := !reflect.DeepEqual(app.Spec.AllSources(), draft.Spec.AllSources()) || app.Spec.Destination != draft.Spec.Destination
		app.Spec, app.Labels, app.Annotations, app.Finalizers = draft.Spec, draft.Labels, draft.Annotations, draft.Finalizers
		if edited && s.apps.SyncsItself(app) {
			operation.NoteEditor(app, actor)
		}
		return nil
	})
	return saved, coded(err)
}

// Windows returns the sync windows that select an app.
func (s *Applications) Windows(id string) (model.Windows, error) {
	a, err := s.apps.Member(id)
	if err != nil {
		return model.Windows{}, err
	}
	_, rules, err := s.apps.Rules(a.Object())
	if err != nil {
		return model.Windows{}, coded(err)
	}
	now, assigned := time.Now(), rules.Windows()
	return model.Windows{Assigned: assigned, Open: project.OpenWindows(assigned, now), CanSync: rules.Window(now, time.Time{}, true) == nil}, nil
}
