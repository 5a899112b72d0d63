package service

import (
	"context"
	"slices"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/auth"
)

// SettingsEngine has the projects, and changes the repositories.
type SettingsEngine interface {
	Access() *model.Access
	AddRepository(ctx context.Context, repo model.NewRepository) error
	RemoveRepository(ctx context.Context, url, project string) error
	CheckRepository(ctx context.Context, url, project string) error
}

// Settings are the projects and the repositories.
type Settings struct {
	system *System
	engine SettingsEngine
}

// Projects returns those that the caller may see.
func (s *Settings) Projects(ctx context.Context) (projects []*api.AppProject) {
	if access := s.engine.Access(); access != nil {
		for _, project := range access.Projects {
			if auth.From(ctx).Can(auth.GetProject, project.Name) {
				projects = append(projects, redacted(project))
			}
		}
	}
	return projects
}

// Project fails with model.NotFound only for a caller who would see it.
func (s *Settings) Project(ctx context.Context, name string) (*api.AppProject, error) {
	if !auth.From(ctx).Can(auth.GetProject, name) {
		return nil, auth.ErrDenied
	}
	for _, project := range s.Projects(ctx) {
		if project.Name == name {
			return project, nil
		}
	}
	return nil, model.Errorf(model.NotFound, "project %q not found", name)
}

// Repository returns one that the caller may see.
func (s *Settings) Repository(ctx context.Context, url, project string) (model.Repository, error) {
	visible := s.system.Get(ctx).Repositories
	at := slices.IndexFunc(visible, func(repo model.Repository) bool { return repo.URL == url && repo.Project == project })
	if at < 0 {
		return model.Repository{}, auth.ErrDenied
	}
	return visible[at], nil
}

func changeRepository(ctx context.Context, action string, p auth.Permission, url, project string, work func() error) error {
	err := auth.Lacks(p)
	if auth.From(ctx).CanScoped(p, project, url) {
		err = work()
	}
	return audited(ctx, change{action: action, detail: auth.Scoped(project, api.Redact(url))}, err)
}

// AddRepository needs the permission to create that repository.
func (s *Settings) AddRepository(ctx context.Context, repo model.NewRepository) error {
	return changeRepository(ctx, "add-repository", auth.CreateRepository, repo.URL, repo.Project, func() error {
		return s.engine.AddRepository(ctx, repo)
	})
}

// RemoveRepository needs the permission to delete that repository.
func (s *Settings) RemoveRepository(ctx context.Context, url, project string) error {
	return changeRepository(ctx, "remove-repository", auth.DeleteRepository, url, project, func() error {
		return s.engine.RemoveRepository(ctx, url, project)
	})
}

// CheckRepository connects to a repository that the caller may see. It must be a known one, or a reader could aim Headway anywhere.
func (s *Settings) CheckRepository(ctx context.Context, url, project string) error {
	if _, err := s.Repository(ctx, url, project); err != nil {
		return err
	}
	return s.engine.CheckRepository(ctx, url, project)
}
