package service

import (
	"context"
	"slices"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/auth"
)

// ProjectEngine has the projects.
type ProjectEngine interface {
	Access() *model.Access
	Project(ctx context.Context, name string) (*api.AppProject, error)
	GlobalProjectsOf(name string) []string
	ProjectRules(name string) (model.ProjectRules, bool)
	OpenWindows(p *api.AppProject) []api.SyncWindow
	CreateProject(ctx context.Context, p *api.AppProject) (*api.AppProject, error)
	CheckProjectChange(p *api.AppProject) error
	UpdateProject(ctx context.Context, name string, change func(*api.AppProject) error) error
	DeleteProject(ctx context.Context, name string) error
}

// Projects are the AppProjects.
type Projects struct {
	apps   *Apps
	engine ProjectEngine
}

// List returns those that the caller may see.
func (s *Projects) List(ctx context.Context) []*api.AppProject {
	return s.where(func(name string) bool { return auth.From(ctx).Can(auth.GetProject, name) })
}

func (s *Projects) where(wanted func(name string) bool) (projects []*api.AppProject) {
	if access := s.engine.Access(); access != nil {
		for _, project := range access.Projects {
			if wanted(project.Name) {
				projects = append(projects, shownProject(project))
			}
		}
	}
	return projects
}

// shownProject lists each role's tokens in both of their places, as clients read either.
func shownProject(stored *api.AppProject) *api.AppProject {
	project := redacted(stored).DeepCopy()
	project.ManagedFields = nil
	auth.JoinTokens(project)
	return project
}

// Get fails with model.NotFound only for a caller who would see it.
func (s *Projects) Get(ctx context.Context, name string) (*api.AppProject, error) {
	if name == "" || !auth.From(ctx).Can(auth.GetProject, name) {
		return nil, auth.ErrDenied
	}
	project, err := s.engine.Project(ctx, name)
	if err != nil {
		return nil, err
	}
	return shownProject(project), nil
}

// Global returns the projects whose rules a project inherits. Seeing that project is enough, as they are its rules too.
func (s *Projects) Global(ctx context.Context, name string) ([]*api.AppProject, error) {
	if _, err := s.Get(ctx, name); err != nil {
		return nil, err
	}
	global := s.where(func(other string) bool { return slices.Contains(s.engine.GlobalProjectsOf(name), other) })
	for _, project := range global {
		if !auth.From(ctx).Can(auth.GetProject, project.Name) {
			project.Spec.Roles, project.Status, project.Annotations = nil, api.ProjectStatus{}, nil
		}
	}
	return global, nil
}

// Rules returns those that are in force for a project. Seeing it is enough, as for Global.
func (s *Projects) Rules(ctx context.Context, name string) (model.ProjectRules, error) {
	rules, ok := s.engine.ProjectRules(name)
	if !ok || !auth.From(ctx).Can(auth.GetProject, name) {
		return model.ProjectRules{}, auth.ErrDenied
	}
	rules.Spec = *redacted(&rules.Spec)
	return rules, nil
}

// OpenWindows returns a project's sync windows that are open now.
func (s *Projects) OpenWindows(ctx context.Context, name string) ([]api.SyncWindow, error) {
	project, err := s.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	return s.engine.OpenWindows(project), nil
}

// Create makes a project. The same one again succeeds, and a different one of that name needs upsert.
func (s *Projects) Create(ctx context.Context, project *api.AppProject, upsert bool) (*api.AppProject, error) {
	allowed := auth.From(ctx).Can(auth.CreateProject, project.Name)
	if old, err := s.engine.Project(ctx, project.Name); allowed && project.Name != "" && err == nil {
		switch merged := old.DeepCopy(); {
		case upsert:
			merged.Spec = project.Spec
			mergeMetadata(&merged.ObjectMeta, &project.ObjectMeta)
			return s.Update(ctx, merged)
		case !SameJSON(old.Spec, project.Spec):
			return nil, model.ErrDiffers("project")
		}
		return shownProject(old), nil
	}
	var created *api.AppProject
	err := changeOther(ctx, "create-project", "project "+project.Name, allowed, auth.CreateProject, func() (err error) {
		created, err = s.engine.CreateProject(ctx, project)
		return err
	})
	if err != nil {
		return nil, err
	}
	s.apps.announce(ctx, api.AppProjectKind, created, model.ReasonCreated, "created project")
	return shownProject(created), nil
}

// Update replaces a project's spec, labels, annotations and finalizers. With a resourceVersion, only that version is replaced.
func (s *Projects) Update(ctx context.Context, project *api.AppProject) (*api.AppProject, error) {
	allowed := project.Name != "" && auth.From(ctx).Can(auth.UpdateProject, project.Name)
	err := changeOther(ctx, "update-project", "project "+project.Name, allowed, auth.UpdateProject, func() error {
		return s.engine.UpdateProject(ctx, project.Name, func(stored *api.AppProject) error {
			if project.ResourceVersion != "" && project.ResourceVersion != stored.ResourceVersion {
				return model.Errorf(model.Conflict, "the object has been modified: read project %s again, and make the change on that", project.Name)
			}
			edited := restored(project, stored)
			if err := mayWiden(auth.From(ctx), &stored.Spec, &edited.Spec); err != nil {
				return err
			}
			stored.Spec, stored.Labels, stored.Annotations, stored.Finalizers = edited.Spec, edited.Labels, edited.Annotations, edited.Finalizers
			auth.JoinTokens(stored)
			return s.engine.CheckProjectChange(stored)
		})
	})
	if err != nil {
		return nil, err
	}
	updated, err := s.engine.Project(ctx, project.Name)
	if err != nil {
		return nil, err
	}
	s.apps.announce(ctx, api.AppProjectKind, updated, model.ReasonUpdated, "updated project")
	return shownProject(updated), nil
}

// Edit is Update of the project as it is now.
func (s *Projects) Edit(ctx context.Context, name string, edit func(*api.AppProject) error) (*api.AppProject, error) {
	if !auth.From(ctx).Can(auth.UpdateProject, name) {
		return nil, audited(ctx, change{action: "update-project", detail: "project " + name}, auth.Lacks(auth.UpdateProject))
	}
	project, err := s.Get(ctx, name)
	if err == nil {
		err = edit(project)
	}
	if err != nil {
		return nil, err
	}
	return s.Update(ctx, project)
}

// restored returns an edited project with what its editor was not shown, or could not send.
func restored(project, stored *api.AppProject) *api.AppProject {
	edited, shown := project.DeepCopy(), redacted(stored)
	for i, url := range edited.Spec.SourceRepos {
		if at := slices.Index(shown.Spec.SourceRepos, url); at >= 0 {
			edited.Spec.SourceRepos[i] = stored.Spec.SourceRepos[at]
		}
	}
	// An empty list allows no kind, and none allows all. gRPC cannot tell the two apart.
	if list := stored.Spec.NamespaceResourceWhitelist; len(list) == 0 && edited.Spec.NamespaceResourceWhitelist == nil {
		edited.Spec.NamespaceResourceWhitelist = list
	}
	return edited
}

// mayWiden checks, as Argo CD does, for the permission to update each repository and cluster that an edit opens to the project.
func mayWiden(caller *auth.Identity, before, after *api.ProjectSpec) error {
	for _, url := range after.SourceRepos {
		if !slices.Contains(before.SourceRepos, url) && !caller.Can(auth.UpdateRepository, url) {
			return auth.Lacks(auth.UpdateRepository)
		}
	}
	kinds := func(p *api.ProjectSpec) [][]api.KindPattern {
		return [][]api.KindPattern{p.ClusterResourceWhitelist, p.ClusterResourceBlacklist, p.NamespaceResourceWhitelist, p.NamespaceResourceBlacklist}
	}
	sameKinds := slices.EqualFunc(kinds(before), kinds(after), slices.Equal)
	for _, to := range after.Destinations {
		known := slices.ContainsFunc(before.Destinations, func(d api.Destination) bool { return d.Server == to.Server && d.Name == to.Name })
		if (!known || !sameKinds) && !caller.Can(auth.UpdateCluster, to.Server) {
			return auth.Lacks(auth.UpdateCluster)
		}
	}
	return nil
}

// Delete refuses the default project, and one that has apps.
func (s *Projects) Delete(ctx context.Context, name string) error {
	return changeOther(ctx, "delete-project", "project "+name, name != "" && auth.From(ctx).Can(auth.DeleteProject, name), auth.DeleteProject, func() error {
		project, err := s.engine.Project(ctx, name)
		if err == nil {
			err = s.engine.DeleteProject(ctx, name)
		}
		if err == nil {
			s.apps.announce(ctx, api.AppProjectKind, project, model.ReasonDeleted, "deleted project")
		}
		return err
	})
}
