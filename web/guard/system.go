package guard

import (
	"context"
	"io"
	"slices"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/auth"
)

func changeRepository(ctx context.Context, action string, p auth.Permission, url, project string, work func() error) error {
	return change{action: action, detail: auth.Scoped(project, api.Redact(url))}.run(ctx, func(string) error {
		if !auth.From(ctx).CanScoped(p, project, url) {
			return auth.Lacks(p)
		}
		return work()
	})
}

// AddRepository needs the right to create that repository.
func (e *Engine) AddRepository(ctx context.Context, repo model.NewRepository) error {
	return changeRepository(ctx, "add-repository", auth.CreateRepository, repo.URL, repo.Project, func() error {
		return e.inner.AddRepository(ctx, repo)
	})
}

// RemoveRepository needs the right to delete that repository.
func (e *Engine) RemoveRepository(ctx context.Context, url, project string) error {
	return changeRepository(ctx, "remove-repository", auth.DeleteRepository, url, project, func() error {
		return e.inner.RemoveRepository(ctx, url, project)
	})
}

// CheckRepository needs the right to see that repository. It must be a known one, or a reader could aim Headway anywhere.
func (e *Engine) CheckRepository(ctx context.Context, url, project string) error {
	visible := auth.From(ctx).System(e.System()).Repositories
	if !slices.ContainsFunc(visible, func(repo model.Repository) bool { return repo.URL == url && repo.Project == project }) {
		return auth.ErrDenied
	}
	return e.inner.CheckRepository(ctx, url, project)
}

// Bundle needs the right to export the system's state.
func (e *Engine) Bundle(ctx context.Context, w io.Writer) error {
	return change{action: "support-bundle"}.run(ctx, func(string) error {
		if !auth.From(ctx).Can(auth.ExportSystem, "*") {
			return auth.Lacks(auth.ExportSystem)
		}
		return e.inner.Bundle(ctx, w)
	})
}
