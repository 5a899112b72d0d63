package syncer

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"

	"headway/syncer/api"
	"headway/syncer/changes"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/source"
	"headway/syncer/model"
)

// TryRepository connects to a repository that need not have been saved.
func (s *Repositories) TryRepository(ctx context.Context, repo api.NewRepository) error {
	if err := s.CheckRepositoryURL(repo.Repository, false); err != nil {
		return err
	}
	config, err := s.read(repo)
	if err != nil {
		return err
	}
	config, artifacts := s.asUsed(config, repo.Project)
	if err := s.sources.Check(ctx, s.feed.Snapshot(), config, artifacts...); err != nil {
		return model.Errorf(model.Invalid, "%w", err)
	}
	return nil
}

// KnowsRepository reports whether a repository is configured or in use.
func (s *Repositories) KnowsRepository(repoURL string) bool {
	return slices.ContainsFunc(s.states(s.apps.Apps()), func(r model.Repository) bool { return repositoryKey(r.URL) == repositoryKey(repoURL) })
}

// check is the last result of CheckRepository, which holds for as long as the repository is reached in the same way.
type check struct {
	model.Contact
	config settings.Repository
}

// retryTimeout is how long a check that has passed waits for the apps' own try.
const retryTimeout = 3 * time.Second

// CheckRepository connects to a repository that is configured or in use, and has its apps try again. It calls no other URL.
func (s *Repositories) CheckRepository(ctx context.Context, repoURL, project string) error {
	if !s.KnowsRepository(repoURL) {
		return model.Errorf(model.NotFound, "the repository %s is neither configured nor in use", api.Redact(repoURL))
	}
	defer s.changed.Notify()
	snapshot, key := s.feed.Snapshot(), repositoryKey(repoURL)
	result := check{model.Contact{LastSuccess: time.Now()}, snapshot.Repository(repoURL, project)}
	config, artifacts := s.asUsed(result.config, project)
	err := s.sources.Check(ctx, snapshot, config, artifacts...)
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	if err != nil {
		result.Contact = model.Contact{Error: err.Error(), Since: time.Now()}
	}
	if s.checks.Store(project+" "+key, result); err != nil {
		return model.Errorf(model.Unavailable, "%w", err)
	}
	for _, a := range s.apps.apps.All() {
		uses := func(spec source.Spec) bool { return repositoryKey(spec.URL) == key }
		if a.Snapshot().ComparisonFailure() != "" && slices.ContainsFunc(a.Reads(), uses) {
			a.RefreshAfter(time.Now())
		}
	}
	if s.fetched()[key].Error != "" {
		s.sources.Refresh([]string{repoURL})
		ctx, cancel := context.WithTimeout(ctx, retryTimeout)
		defer cancel()
		_ = s.changed.Await(ctx, func() bool { return s.fetched()[key].Error == "" }, changes.Apps) // Its state shows a fault that lasts.
	}
	return nil
}

// asUsed gives a repository with no Secret the type that apps take it for, and returns some of the paths below it that they read.
func (s *Repositories) asUsed(config settings.Repository, project string) (_ settings.Repository, artifacts []string) {
	const most = 3
	bare := func(url string) string { return strings.Trim(strings.TrimPrefix(url, "oci://"), "/") + "/" }
	for _, a := range s.apps.apps.Members() {
		for _, spec := range a.Reads() {
			name, below := strings.CutPrefix(bare(spec.URL), bare(config.URL))
			if !below || project != "" && project != a.Object().Spec.ProjectName() {
				continue
			}
			if config.SecretName == "" && spec.URL == config.URL {
				config.Type = spec.Protocol.String()
			}
			if spec.Protocol == source.Chart {
				name += spec.Chart
			}
			if name != "" && len(artifacts) < most && !slices.Contains(artifacts, name) {
				artifacts = append(artifacts, name)
			}
		}
	}
	return config, artifacts
}

// withCheck returns the fault that apps have with a repository, or else the later of their contact and the last check.
func (s *Repositories) withCheck(contact model.Contact, repoURL, project string) model.Contact {
	stored, _ := s.checks.Load(project + " " + repositoryKey(repoURL))
	checked, ok := stored.(check)
	if ok && contact.Error == "" && checked.At().After(contact.At()) && reflect.DeepEqual(checked.config, s.feed.Snapshot().Repository(checked.config.URL, project)) {
		return checked.Contact
	}
	return contact
}

// checkLife is how long a check counts for the API, which makes another after that.
const checkLife = 10 * time.Minute

// ConfiguredRepositories returns those that have a Secret, by project and URL. One that no app uses, and that was not checked lately, is Unknown.
func (s *Repositories) ConfiguredRepositories() (all []api.Repository) {
	snapshot, fetched := s.feed.Snapshot(), s.fetched()
	for _, repo := range snapshot.Repositories {
		contact := fetched[repositoryKey(repo.URL)].Contact
		if checked := s.withCheck(contact, repo.URL, repo.Project); time.Since(checked.At()) < checkLife {
			contact = checked
		}
		if repo.Err != nil {
			contact.Error = repo.Err.Error()
		}
		shown := repo.Shown
		shown.ConnectionState, shown.InheritedCreds = contact.State(), snapshot.Repository(repo.URL, repo.Project).TemplateName != ""
		all = append(all, shown)
	}
	slices.SortFunc(all, func(a, b api.Repository) int {
		return cmp.Or(cmp.Compare(a.Project, b.Project), cmp.Compare(a.Repo, b.Repo))
	})
	return all
}

// fetched has the repositories in use, by key. Of several ways to one, it has one that fails.
func (s *Repositories) fetched() map[string]model.Repository {
	fetched := map[string]model.Repository{}
	all := s.sources.Status()
	for _, other := range s.others() {
		all = append(all, other.System.Repositories...)
	}
	for _, repo := range all {
		if key := repositoryKey(repo.URL); fetched[key].Error == "" {
			fetched[key] = repo
		}
	}
	return fetched
}

// states joins what is configured, what has been fetched, and which apps use each.
func (s *Repositories) states(apps []*model.App) []model.Repository {
	users, fetched := map[string][]string{}, s.fetched()
	for _, shown := range apps {
		for _, src := range shown.Object.Spec.AllSources() {
			if key := repositoryKey(src.RepoURL); len(users[key]) == 0 || users[key][len(users[key])-1] != shown.ID {
				users[key] = append(users[key], shown.ID)
			}
		}
	}
	var all []model.Repository
	listed := map[string]bool{}
	for _, repo := range s.feed.Snapshot().Repositories {
		key := repositoryKey(repo.URL)
		shown := model.Repository{
			Contact: s.withCheck(fetched[key].Contact, repo.URL, repo.Project), URL: api.Redact(repo.URL), Type: repo.Type, Name: repo.Name, Project: repo.Project,
			Configured: true, Auth: repo.Auth(), Apps: users[key],
		}
		if repo.Err != nil {
			shown.Error = repo.Err.Error()
		}
		all, listed[key] = append(all, shown), true
	}
	for key, repo := range fetched {
		if repo.Apps = users[key]; !listed[key] {
			repo.Contact = s.withCheck(repo.Contact, repo.URL, repo.Project)
			all = append(all, repo)
		}
	}
	slices.SortStableFunc(all, func(a, b model.Repository) int { return strings.Compare(a.URL, b.URL) })
	return all
}
