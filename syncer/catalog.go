package syncer

import (
	"context"
	"errors"
	"slices"

	"headway/syncer/api"
	"headway/syncer/internal/config/project"
	"headway/syncer/internal/config/settingsfeed"
	"headway/syncer/internal/render"
	"headway/syncer/internal/render/describe"
	"headway/syncer/internal/source"
	"headway/syncer/model"
)

// Catalog reads what repositories hold, with the credentials of a project, which may be empty.
type Catalog struct {
	namespace string
	feed      *settingsfeed.Feed
	sources   *source.Hub
	renderer  *render.Renderer
}

// Refs lists a git repository's branches and tags.
func (s *Catalog) Refs(ctx context.Context, url, project string) (model.Refs, error) {
	snapshot := s.feed.Snapshot()
	refs, err := s.sources.Refs(ctx, snapshot, snapshot.Repository(url, project), "")
	return refs, coded(err)
}

// ArtifactTags lists those of a repository in an OCI registry.
func (s *Catalog) ArtifactTags(ctx context.Context, url, project string) ([]string, error) {
	snapshot := s.feed.Snapshot()
	tags, err := s.sources.Tags(ctx, snapshot, snapshot.Repository(url, project))
	return tags, coded(err)
}

// Charts lists those of a Helm repository.
func (s *Catalog) Charts(ctx context.Context, url, project string) ([]model.Chart, error) {
	snapshot := s.feed.Snapshot()
	charts, err := s.sources.Charts(ctx, snapshot, snapshot.Repository(url, project))
	return charts, coded(err)
}

// withTree lends the files of a source, if the project allows its repository.
func withTree[T any](ctx context.Context, s *Catalog, projectName string, src api.Source, use func(source.Access, *source.Tree) (T, error)) (result T, err error) {
	snapshot, err := s.feed.Whole()
	if err != nil {
		return result, coded(err)
	}
	rules, err := project.SourcesOf(snapshot, projectName)
	if err != nil {
		return result, err
	}
	access := source.Access{Owner: "the API", Project: projectName, Settings: snapshot, Permit: rules.Source}
	watcher := s.sources.Watch(func() {})
	defer watcher.Close()
	pass := watcher.Begin(access)
	defer pass.End(true)
	tree, err := pass.Open(ctx, source.SpecOf(src))
	if err == nil {
		result, err = use(access, tree)
	}
	return result, coded(err)
}

// PluginNames are those by which a source can ask for a config management plugin.
func (s *Catalog) PluginNames() (names []string) {
	for _, p := range s.renderer.Plugins() {
		names = append(names, p.Name)
	}
	return names
}

// AppDirectories lists the charts and kustomizations of a git repository.
func (s *Catalog) AppDirectories(ctx context.Context, project string, src api.Source) ([]model.AppDirectory, error) {
	return withTree(ctx, s, project, src, func(_ source.Access, tree *source.Tree) ([]model.AppDirectory, error) {
		return describe.Directories(ctx, tree)
	})
}

// SourceDetails says what can be set on a source.
func (s *Catalog) SourceDetails(ctx context.Context, project string, src api.Source) (model.SourceDetails, error) {
	return withTree(ctx, s, project, src, func(access source.Access, tree *source.Tree) (model.SourceDetails, error) {
		details, err := describe.Source(ctx, tree, src)
		if err == nil && src.Plugin != nil && src.Plugin.Name != "" {
			details.Plugin = &model.PluginDetails{}
			details.Plugin.Parameters, err = s.renderer.PluginParameters(ctx, tree, src)
		}
		if err != nil || details.Kustomize == nil {
			return details, err
		}
		session := s.renderer.Open(func() {})
		defer session.Close()
		app := &api.Application{Spec: api.ApplicationSpec{Project: project, Source: &src}}
		app.Namespace, app.Name = s.namespace, "details"
		rendered, err := session.Render(ctx, render.Request{
			App: app, Settings: access.Settings, Sources: app.Spec.AllSources(), Revisions: []string{tree.Revision.ID}, Permit: access.Permit, Exact: true,
		})
		if failure, ok := errors.AsType[*render.Error](err); ok && failure.Withheld {
			return details, nil
		} else if err != nil {
			return details, err
		}
		for _, m := range rendered.Manifests {
			details.Kustomize.Images = append(details.Kustomize.Images, m.Images()...)
		}
		details.Kustomize.Images = slices.Compact(slices.Sorted(slices.Values(details.Kustomize.Images)))
		return details, nil
	})
}

// RevisionDetails describes the target revision of a source.
func (s *Catalog) RevisionDetails(ctx context.Context, project string, src api.Source) (model.RevisionDetails, error) {
	return withTree(ctx, s, project, src, func(access source.Access, tree *source.Tree) (model.RevisionDetails, error) {
		details, err := describe.Revision(ctx, tree)
		if err != nil || tree.Commit == nil {
			return details, err
		}
		refs, err := s.sources.Refs(ctx, access.Settings, access.Settings.Repository(src.RepoURL, project), tree.Revision.ID)
		details.Commit.Tags = refs.Tags
		return details, err
	})
}
