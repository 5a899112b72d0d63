package syncer

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/api"
	"headway/syncer/internal/config/project"
	"headway/syncer/internal/controller/application"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/model"
)

// Projects creates, edits and deletes AppProjects.
type Projects struct {
	*configStore
	apps *application.Controller
}

func (s *Projects) key(name string) kube.Key {
	return kube.Key{Resource: control.Projects, Namespace: s.namespace, Name: name}
}

// Project asks the API server, so that what it returns can be edited and saved. While that does not answer, it goes by the settings.
func (s *Projects) Project(ctx context.Context, name string) (*api.AppProject, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	obj, err := s.control.Get(ctx, s.key(name))
	if err == nil {
		s.feed.See(obj)
		return decodeOwn[api.AppProject](obj)
	}
	known := s.feed.Snapshot().Access.Projects
	if at := slices.IndexFunc(known, func(p *api.AppProject) bool { return p.Name == name }); at >= 0 && !apierrors.IsNotFound(err) {
		return known[at], nil
	}
	return nil, coded(err)
}

// GlobalProjectsOf names the projects whose rules a project inherits.
func (s *Projects) GlobalProjectsOf(name string) []string {
	return s.feed.Snapshot().GlobalProjectsOf(name)
}

// ProjectRules returns false for a project that is not known.
func (s *Projects) ProjectRules(name string) (model.ProjectRules, bool) {
	snapshot := s.feed.Snapshot()
	p, ok := snapshot.Project(name)
	if !ok {
		return model.ProjectRules{}, false
	}
	rules := model.ProjectRules{Spec: p.Spec, Inherits: snapshot.GlobalProjectsOf(name), Problems: project.Problems(p)}
	for _, window := range p.Spec.SyncWindows {
		rules.Windows = append(rules.Windows, project.StateOf(window, time.Now()))
	}
	return rules, true
}

// OpenWindows returns a project's sync windows that are open now.
func (*Projects) OpenWindows(p *api.AppProject) []api.SyncWindow {
	return project.OpenWindows(p.Spec.SyncWindows, time.Now())
}

// CreateProject fails with model.Conflict if one of that name exists.
func (s *Projects) CreateProject(ctx context.Context, p *api.AppProject) (*api.AppProject, error) {
	if err := project.Validate(p); err != nil {
		return nil, err
	}
	obj, err := s.control.Create(ctx, s.gate.Own, control.Projects, &api.AppProject{
		TypeMeta:   metav1.TypeMeta{APIVersion: api.GroupVersion.String(), Kind: api.AppProjectKind.Kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: s.namespace, Name: p.Name, Labels: p.Labels, Annotations: p.Annotations, Finalizers: p.Finalizers},
		Spec:       p.Spec,
	})
	if err != nil {
		return nil, coded(err)
	}
	s.feed.See(obj)
	return decodeOwn[api.AppProject](obj)
}

// UpdateProject edits a project, and checks nothing. change may be called more than once.
func (s *Projects) UpdateProject(ctx context.Context, name string, change func(*api.AppProject) error) error {
	obj, err := control.Update(ctx, s.control, s.gate.Own, s.key(name), change)
	if err == nil {
		s.feed.See(obj)
	}
	return coded(err)
}

// CheckProjectChange refuses a project that is not valid, or that no longer allows the source or the destination of one of its apps.
func (s *Projects) CheckProjectChange(p *api.AppProject) error {
	if err := project.Validate(p); err != nil {
		return err
	}
	before := s.feed.Snapshot()
	after := before.WithProject(p)
	var sources, destinations int
	for _, app := range s.appsOf(p.Name) {
		was, err := project.For(before, app, s.namespace)
		if err != nil {
			continue
		}
		if is, err := project.For(after, app, s.namespace); err != nil {
			destinations++
		} else if slices.ContainsFunc(app.Spec.AllSources(), func(src api.Source) bool { return was.Source(src.RepoURL) == nil && is.Source(src.RepoURL) != nil }) {
			sources++
		}
	}
	var harms []string
	if sources > 0 {
		harms = append(harms, fmt.Sprintf("%d applications source became invalid", sources))
	}
	if destinations > 0 {
		harms = append(harms, fmt.Sprintf("%d applications destination became invalid", destinations))
	}
	if len(harms) > 0 {
		return model.Errorf(model.Invalid, "as a result of project update %s, so it was not saved: move or delete those apps first", strings.Join(harms, " and "))
	}
	return nil
}

func (s *Projects) appsOf(name string) (apps []*api.Application) {
	for _, a := range s.apps.Members() {
		if app := a.Object(); app.Spec.ProjectName() == name {
			apps = append(apps, app)
		}
	}
	return apps
}

// DeleteProject refuses the default project, and one that has apps.
func (s *Projects) DeleteProject(ctx context.Context, name string) error {
	if name == api.DefaultProject {
		return model.Errorf(model.Invalid, "name '%s' is reserved and cannot be deleted", name)
	}
	if err := s.apps.Listed(); err != nil {
		return coded(err)
	}
	if apps := s.appsOf(name); len(apps) > 0 {
		return model.Errorf(model.Invalid, "project is referenced by %d applications: move or delete them first", len(apps))
	}
	return s.delete(ctx, s.key(name))
}

// decodeOwn reads one of Headway's own objects for a reply.
func decodeOwn[T any](obj *unstructured.Unstructured) (*T, error) {
	obj = obj.DeepCopy()
	obj.SetManagedFields(nil)
	return control.Decode[T](obj)
}
