package service

import (
	"cmp"
	"context"
	"slices"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/auth"
)

// CatalogEngine reads what repositories hold.
type CatalogEngine interface {
	PluginNames() []string
	Refs(ctx context.Context, url, project string) (model.Refs, error)
	ArtifactTags(ctx context.Context, url, project string) ([]string, error)
	Charts(ctx context.Context, url, project string) ([]model.Chart, error)
	AppDirectories(ctx context.Context, project string, source api.Source) ([]model.AppDirectory, error)
	SourceDetails(ctx context.Context, project string, source api.Source) (model.SourceDetails, error)
	RevisionDetails(ctx context.Context, project string, source api.Source) (model.RevisionDetails, error)
}

// Catalog tells what can be deployed from a repository.
type Catalog struct {
	apps         *Apps
	repositories *Repositories
	engine       CatalogEngine
}

// mayBrowse returns the project whose credentials are used. A repository that is neither configured nor
// in use needs the permission to add it, or a reader could aim Headway anywhere.
func (s *Catalog) mayBrowse(ctx context.Context, url, project string) (string, error) {
	caller, engine := auth.From(ctx), s.repositories.engine
	if repo, err := s.repositories.find(ctx, engine.ConfiguredRepositories(), url, project); err == nil {
		return repo.Project, nil
	}
	if caller.CanScoped(auth.GetRepository, "", url) && (engine.KnowsRepository(url) || caller.CanScoped(auth.CreateRepository, "", url)) {
		return "", nil
	}
	return "", auth.ErrDenied
}

// Refs lists a git repository's branches and tags.
func (s *Catalog) Refs(ctx context.Context, url, project string) (model.Refs, error) {
	project, err := s.mayBrowse(ctx, url, project)
	if err != nil {
		return model.Refs{}, err
	}
	return s.engine.Refs(ctx, url, project)
}

// ArtifactTags lists those of a repository in an OCI registry.
func (s *Catalog) ArtifactTags(ctx context.Context, url, project string) ([]string, error) {
	project, err := s.mayBrowse(ctx, url, project)
	if err != nil {
		return nil, err
	}
	return s.engine.ArtifactTags(ctx, url, project)
}

// Charts lists those of a Helm repository.
func (s *Catalog) Charts(ctx context.Context, url, project string) ([]model.Chart, error) {
	project, err := s.mayBrowse(ctx, url, project)
	if err != nil {
		return nil, err
	}
	return s.engine.Charts(ctx, url, project)
}

// mayRead checks that the caller could make an app of the project deploy from any repository that it allows, which would show its files too.
func (s *Catalog) mayRead(ctx context.Context, project, appID string) error {
	if caller := auth.From(ctx); !caller.CanIn(auth.Create, project, appID) && !caller.CanIn(auth.Update, project, appID) {
		return auth.ErrDenied
	}
	return nil
}

// AppDirectories lists the charts and kustomizations of a git repository, for an app that the caller may create or update.
func (s *Catalog) AppDirectories(ctx context.Context, project, appID string, source api.Source) ([]model.AppDirectory, error) {
	project = cmp.Or(project, api.DefaultProject)
	if err := s.mayRead(ctx, project, appID); err != nil {
		return nil, err
	}
	return s.engine.AppDirectories(ctx, project, source)
}

// SourceDetails says what can be set on a source: one that an app has or had, or any for an app that the caller may create or update.
func (s *Catalog) SourceDetails(ctx context.Context, project, appID string, source api.Source) (model.SourceDetails, error) {
	project = cmp.Or(project, api.DefaultProject)
	if app, err := s.apps.Get(ctx, appID); err == nil && app.Object.Spec.ProjectName() == project {
		if at := slices.IndexFunc(sourcesOf(app.Object), func(own api.Source) bool { return SameJSON(own, source) }); at >= 0 {
			if stored, ok := s.apps.engine.App(appID); ok && stored.Object.ResourceVersion == app.Object.ResourceVersion {
				source = sourcesOf(stored.Object)[at]
			}
			return s.engine.SourceDetails(ctx, project, source)
		}
	}
	if err := s.mayRead(ctx, project, appID); err != nil {
		return model.SourceDetails{}, err
	}
	return s.engine.SourceDetails(ctx, project, source)
}

// sourcesOf returns the app's sources, and those of its history at the revisions that were deployed.
func sourcesOf(app *api.Application) []api.Source {
	all := slices.Clone(app.Spec.AllSources())
	for _, entry := range app.Status.History {
		for i, source := range entry.AllSources() {
			if revisions := entry.AllRevisions(); i < len(revisions) {
				source.TargetRevision = revisions[i]
			}
			all = append(all, source)
		}
	}
	return all
}

// RevisionDetails describes a revision of the app's source at an index: in its spec, or with an entry in that of its history.
func (s *Catalog) RevisionDetails(ctx context.Context, id, revision string, index int, entry *int64) (model.RevisionDetails, error) {
	if _, err := s.apps.Get(ctx, id); err != nil {
		return model.RevisionDetails{}, err
	}
	stored, ok := s.apps.engine.App(id)
	if !ok {
		return model.RevisionDetails{}, auth.ErrDenied
	}
	app := stored.Object
	sources := app.Spec.AllSources()
	if entry != nil {
		at := slices.IndexFunc(app.Status.History, func(e api.HistoryEntry) bool { return e.ID == *entry })
		if at < 0 {
			return model.RevisionDetails{}, model.Errorf(model.NotFound, "the history of %s has no entry %d", id, *entry)
		}
		sources = app.Status.History[at].AllSources()
	}
	if index < 0 || index >= len(sources) {
		return model.RevisionDetails{}, model.Errorf(model.Invalid, "there is no source at index %d: there are %d, counted from 0", index, len(sources))
	}
	source := sources[index]
	source.TargetRevision = revision
	return s.engine.RevisionDetails(ctx, app.Spec.ProjectName(), source)
}

// PluginNames are those of the config management plugins, for anyone who is signed in.
func (s *Catalog) PluginNames() []string { return s.engine.PluginNames() }
