package service

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/auth"
)

// RepositoryEngine has the repositories and the credential templates.
type RepositoryEngine interface {
	ConfiguredRepositories() []api.Repository
	Templates() []api.Repository
	KnowsRepository(url string) bool
	SameRepository(a, b string) bool
	CheckRepositoryURL(repo api.Repository, prefix bool) error
	WithSavedCredentials(repo api.NewRepository, isTemplate bool) (api.NewRepository, error)
	TryRepository(ctx context.Context, repo api.NewRepository) error
	CheckRepository(ctx context.Context, url, project string) error
	SaveRepository(ctx context.Context, repo api.NewRepository, mode model.SaveMode) error
	SaveTemplate(ctx context.Context, template api.NewRepository, mode model.SaveMode) error
	RemoveRepository(ctx context.Context, url, project string) error
	RemoveTemplate(ctx context.Context, url, project string) error
}

// Repositories are those with a Secret, and the credential templates. No answer holds a credential.
type Repositories struct {
	system *System
	engine RepositoryEngine
}

// A list waits this long, in all, for the checks of repositories whose state is not known.
const (
	checksTimeout  = 10 * time.Second
	parallelChecks = 8
)

func visibleRepositories(ctx context.Context, all []api.Repository) []api.Repository {
	return keep(all, func(repo api.Repository) bool {
		return auth.From(ctx).CanScoped(auth.GetRepository, repo.Project, repo.Repo)
	})
}

// List returns those that the caller may see, and that wanted accepts. It first connects to those whose state is not known, or with recheck to all.
func (s *Repositories) List(ctx context.Context, wanted func(api.Repository) bool, recheck bool) []api.Repository {
	list := func() []api.Repository {
		return keep(visibleRepositories(ctx, s.engine.ConfiguredRepositories()), wanted)
	}
	timed, cancel := context.WithTimeout(ctx, checksTimeout)
	defer cancel()
	var checks errgroup.Group
	checks.SetLimit(parallelChecks)
	for _, repo := range list() {
		if (recheck || repo.ConnectionState.AttemptedAt == nil) && timed.Err() == nil {
			checks.Go(func() error { return s.engine.CheckRepository(timed, repo.Repo, repo.Project) })
		}
	}
	_ = checks.Wait() // A failure is in the repository's state.
	return list()
}

// find takes no project to mean the only one that has the repository, if none has it without a project.
func (s *Repositories) find(ctx context.Context, all []api.Repository, url, project string) (api.Repository, error) {
	found := keep(visibleRepositories(ctx, all), func(repo api.Repository) bool { return s.engine.SameRepository(repo.Repo, url) })
	switch at := slices.IndexFunc(found, func(repo api.Repository) bool { return repo.Project == project }); {
	case at >= 0:
		return found[at], nil
	case len(found) == 1 && project == "":
		return found[0], nil
	case len(found) > 0:
		return api.Repository{}, model.Errorf(model.NotFound, "repository not found for url %q and project %q", api.Redact(url), project)
	}
	return api.Repository{}, auth.ErrDenied
}

// Get returns one that has a Secret.
func (s *Repositories) Get(ctx context.Context, url, project string, recheck bool) (api.Repository, error) {
	repo, err := s.find(ctx, s.engine.ConfiguredRepositories(), url, project)
	if err != nil {
		return repo, err
	}
	return s.find(ctx, s.List(ctx, func(other api.Repository) bool { return other.Repo == repo.Repo }, recheck), repo.Repo, repo.Project)
}

// State returns one that the caller may see, whether it has a Secret or is only in use.
func (s *Repositories) State(ctx context.Context, url, project string) (model.Repository, error) {
	visible := s.system.Get(ctx).Repositories
	at := slices.IndexFunc(visible, func(repo model.Repository) bool { return repo.URL == url && repo.Project == project })
	if at < 0 {
		return model.Repository{}, auth.ErrDenied
	}
	return visible[at], nil
}

// Check connects to a repository that the caller may see. It must be a known one, or a reader could aim Headway anywhere.
func (s *Repositories) Check(ctx context.Context, url, project string) error {
	if _, err := s.State(ctx, url, project); err != nil {
		return err
	}
	return s.engine.CheckRepository(ctx, url, project)
}

// Try connects to a repository that the caller could add.
func (s *Repositories) Try(ctx context.Context, repo api.NewRepository) error {
	if !mayHaveRepository(auth.From(ctx), auth.CreateRepository, repo) {
		return auth.Lacks(auth.CreateRepository)
	}
	return s.engine.TryRepository(ctx, repo)
}

// mayHaveRepository checks p. A repository that is reached with Headway's own identity is more than its project's, so it needs p without the project too.
func mayHaveRepository(caller *auth.Identity, p auth.Permission, repo api.NewRepository) bool {
	return caller.CanScoped(p, repo.Project, repo.Repo) && (!repo.BorrowsIdentity() || caller.CanScoped(p, "", repo.Repo))
}

func changeRepository(ctx context.Context, action string, p auth.Permission, url, project string, work func() error) error {
	return changeOther(ctx, action, auth.Scoped(project, api.Redact(url)), auth.From(ctx).CanScoped(p, project, url), p, work)
}

const templateNoun = "credentials"

// saving audits a save as an addition, unless it replaces one of all. What is no URL may be a password, and is recorded nowhere.
func (s *Repositories) saving(ctx context.Context, noun string, all []api.Repository, repo api.NewRepository, mode model.SaveMode, work func() error) error {
	if err := s.engine.CheckRepositoryURL(repo.Repository, noun == templateNoun); err != nil {
		return err
	}
	exists := slices.ContainsFunc(all, func(old api.Repository) bool {
		return old.Project == repo.Project && s.engine.SameRepository(old.Repo, repo.Repo)
	})
	action, p := "add-"+noun, auth.CreateRepository
	if mode == model.Update || mode == model.Upsert && exists {
		action, p = "update-"+noun, auth.UpdateRepository
	}
	return changeOther(ctx, action, auth.Scoped(repo.Project, api.Redact(repo.Repo)), mayHaveRepository(auth.From(ctx), p, repo), p, work)
}

// RepositoryForm is a repository or a credential template, as a person has filled it in.
type RepositoryForm struct {
	api.NewRepository
	IsTemplate bool
	// Exists marks an edit, and KeepCredentials one that leaves those as they are.
	Exists, KeepCredentials bool
	// Untested saves a repository that does not answer.
	Untested bool
}

// Submit tests a repository, and saves it if that passes. A template has no one repository to test.
func (s *Repositories) Submit(ctx context.Context, form RepositoryForm) (err error) {
	repo, noun, mode, save := form.NewRepository, "repository", model.Create, s.engine.SaveRepository
	if form.IsTemplate {
		noun, save = templateNoun, s.engine.SaveTemplate
	}
	if form.Exists {
		mode = model.Update
	}
	// Without the permission, the refusal below must not tell whether it exists.
	if form.Exists && form.KeepCredentials && auth.From(ctx).CanScoped(auth.UpdateRepository, repo.Project, repo.Repo) {
		if repo, err = s.engine.WithSavedCredentials(repo, form.IsTemplate); err != nil {
			return err
		}
	}
	return s.saving(ctx, noun, nil, repo, mode, func() error {
		if !form.IsTemplate && !form.Untested {
			if err := s.engine.TryRepository(ctx, repo); err != nil {
				return model.Errorf(model.Invalid, "the test failed, so nothing was saved: %w", err)
			}
		}
		return save(ctx, repo, mode)
	})
}

// Saved returns a repository that has a Secret, or a template, without connecting to it.
func (s *Repositories) Saved(ctx context.Context, url, project string, isTemplate bool) (api.Repository, error) {
	if isTemplate {
		return s.find(ctx, s.engine.Templates(), url, project)
	}
	return s.find(ctx, s.engine.ConfiguredRepositories(), url, project)
}

// Save is for the API. As in Argo CD, a new repository that belongs to no project must connect.
func (s *Repositories) Save(ctx context.Context, repo api.NewRepository, mode model.SaveMode) (api.Repository, error) {
	err := s.saving(ctx, "repository", s.engine.ConfiguredRepositories(), repo, mode, func() error {
		if mode != model.Update && repo.Project == "" {
			if err := s.engine.TryRepository(ctx, repo); err != nil {
				return err
			}
		}
		return s.engine.SaveRepository(ctx, repo, mode)
	})
	return api.Repository{Repo: api.Redact(repo.Repo), Type: cmp.Or(repo.Type, "git"), Name: repo.Name, Project: repo.Project}, err
}

// Remove deletes a repository's Secret.
func (s *Repositories) Remove(ctx context.Context, url, project string) error {
	if repo, err := s.find(ctx, s.engine.ConfiguredRepositories(), url, project); err == nil {
		url, project = repo.Repo, repo.Project
	}
	return changeRepository(ctx, "remove-repository", auth.DeleteRepository, url, project, func() error { return s.engine.RemoveRepository(ctx, url, project) })
}

// Templates returns the credential templates that the caller may see.
func (s *Repositories) Templates(ctx context.Context) []api.Repository {
	return visibleRepositories(ctx, s.engine.Templates())
}

// SaveTemplate saves credentials for all the repositories below a URL.
func (s *Repositories) SaveTemplate(ctx context.Context, template api.NewRepository, mode model.SaveMode) error {
	return s.saving(ctx, templateNoun, s.engine.Templates(), template, mode, func() error { return s.engine.SaveTemplate(ctx, template, mode) })
}

// RemoveTemplate deletes a template's Secret.
func (s *Repositories) RemoveTemplate(ctx context.Context, url, project string) error {
	template, _ := s.find(ctx, s.engine.Templates(), url, project) // One that is not found has no project.
	return changeRepository(ctx, "remove-credentials", auth.DeleteRepository, url, template.Project, func() error {
		return s.engine.RemoveTemplate(ctx, url, template.Project)
	})
}
