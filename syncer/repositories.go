package syncer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/controller/runtime"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/source"
	"headway/syncer/model"
)

// Repositories lists, checks and saves repositories and credential templates.
type Repositories struct {
	*configStore
	sources *source.Hub
	apps    *Applications
	changed *runtime.Broadcast
	// checks has, by project and URL, the last check of each configured repository. One that no app uses has no other state.
	checks sync.Map
}

func repositoryKey(repoURL string) string { return settings.NormalizeURL(api.Redact(repoURL)) }

func findRepository(all []settings.Repository, repoURL, project string) (settings.Repository, bool) {
	at := slices.IndexFunc(all, func(r settings.Repository) bool {
		return r.Project == project && repositoryKey(r.URL) == repositoryKey(repoURL)
	})
	if at < 0 {
		return settings.Repository{}, false
	}
	return all[at], true
}

// secretKind is what differs between the Secrets of repositories and those of templates.
type secretKind struct {
	label, prefix, noun string
	all                 func(*settings.Snapshot) []settings.Repository
}

var (
	repositorySecrets = secretKind{settings.TypeRepository, "repo", "repository", func(s *settings.Snapshot) []settings.Repository { return s.Repositories }}
	templateSecrets   = secretKind{settings.TypeTemplate, "creds", "repository credentials", func(s *settings.Snapshot) []settings.Repository { return s.Templates }}
)

// SaveRepository saves a repository and its credentials in a Secret. It connects to nothing.
func (s *Repositories) SaveRepository(ctx context.Context, repo api.NewRepository, mode model.SaveMode) error {
	defer s.checks.Delete(repo.Project + " " + repositoryKey(repo.Repo))
	return s.saveAs(ctx, repositorySecrets, repo, mode)
}

// SaveTemplate saves credentials for all the repositories below a URL.
func (s *Repositories) SaveTemplate(ctx context.Context, template api.NewRepository, mode model.SaveMode) error {
	return s.saveAs(ctx, templateSecrets, template, mode)
}

// read checks a repository that has not been saved, and returns how it would be reached.
func (s *Repositories) read(repo api.NewRepository) (settings.Repository, error) {
	switch {
	case strings.TrimSpace(repo.Repo) == "":
		return settings.Repository{}, model.Errorf(model.Invalid, "a repository needs a URL")
	case api.Redact(repo.Repo) != strings.TrimSpace(repo.Repo):
		return settings.Repository{}, model.Errorf(model.Invalid, "give the user name and password in their own fields, not in the URL")
	}
	config, err := s.feed.Snapshot().ReadRepository(settings.RepositoryData(repo))
	// A project's members must not have a template's credentials sent by a way that they choose.
	if config.TemplateName != "" && repo.Proxy != "" && repo.Project != "" {
		return config, model.Errorf(model.Refused, "a repository of a project needs credentials of its own in order to have a proxy of its own")
	}
	return config, err
}

func (s *Repositories) saveAs(ctx context.Context, kind secretKind, repo api.NewRepository, mode model.SaveMode) error {
	old, exists := findRepository(kind.all(s.feed.Snapshot()), repo.Repo, repo.Project)
	if !exists && mode == model.Update {
		return model.Errorf(model.NotFound, "%s '%s' not found", kind.noun, api.Redact(repo.Repo))
	}
	if exists && repo.Proxy == old.Shown.Proxy {
		repo.Proxy = old.Proxy
	}
	if _, err := s.read(repo); err != nil {
		return err
	}
	name, data := cmp.Or(old.SecretName, secretName(kind.prefix, repo.Project, repositoryKey(repo.Repo))), settings.RepositoryData(repo)
	return save(ctx, s.configStore, s.gate.Own, control.Secrets, blankSecret(name, map[string]string{settings.LabelSecretType: kind.label}), func(secret *corev1.Secret) error {
		data := settings.WithPullRequests(data, secret.Data)
		if mode == model.Create && secret.UID != "" && !sameData(secret.Data, data) {
			return model.ErrDiffers(kind.noun)
		}
		secret.Data = data
		return nil
	})
}

// RemoveRepository deletes a repository's Secret.
func (s *Repositories) RemoveRepository(ctx context.Context, repoURL, project string) error {
	defer s.checks.Delete(project + " " + repositoryKey(repoURL))
	return s.remove(ctx, repositorySecrets, repoURL, project)
}

// RemoveTemplate deletes a template's Secret.
func (s *Repositories) RemoveTemplate(ctx context.Context, url, project string) error {
	return s.remove(ctx, templateSecrets, url, project)
}

func (s *Repositories) remove(ctx context.Context, kind secretKind, url, project string) error {
	repo, ok := findRepository(kind.all(s.feed.Snapshot()), url, project)
	if !ok {
		return model.Errorf(model.NotFound, "%s '%s' not found", kind.noun, api.Redact(url))
	}
	return s.delete(ctx, s.secretKey(repo.SecretName))
}

// TryRepository connects to a repository that need not have been saved.
func (s *Repositories) TryRepository(ctx context.Context, repo api.NewRepository) error {
	config, err := s.read(repo)
	if err != nil {
		return err
	}
	if err := s.sources.Check(ctx, s.feed.Snapshot(), config); err != nil {
		return model.Errorf(model.Invalid, "%w", err)
	}
	return nil
}

// KnowsRepository reports whether a repository is configured or in use.
func (s *Repositories) KnowsRepository(repoURL string) bool {
	return slices.ContainsFunc(s.states(s.apps.Apps()), func(r model.Repository) bool { return repositoryKey(r.URL) == repositoryKey(repoURL) })
}

// CheckRepository connects to a repository that is configured or in use. It calls no other URL.
func (s *Repositories) CheckRepository(ctx context.Context, repoURL, project string) error {
	if !s.KnowsRepository(repoURL) {
		return model.Errorf(model.NotFound, "the repository %s is neither configured nor in use", api.Redact(repoURL))
	}
	snapshot, contact := s.feed.Snapshot(), model.Contact{LastSuccess: time.Now()}
	defer s.changed.Notify()
	err := s.sources.Check(ctx, snapshot, snapshot.Repository(repoURL, project))
	if err != nil {
		contact = model.Contact{Error: err.Error(), Since: time.Now()}
	}
	if !errors.Is(ctx.Err(), context.Canceled) {
		s.checks.Store(project+" "+repositoryKey(repoURL), contact)
	}
	return coded(err)
}

// checkLife is how long a check of a repository counts.
const checkLife = 10 * time.Minute

// ConfiguredRepositories returns those that have a Secret, by project and URL. One that no app uses, and that was not checked lately, is Unknown.
func (s *Repositories) ConfiguredRepositories() (all []api.Repository) {
	snapshot, fetched := s.feed.Snapshot(), s.fetched()
	for _, repo := range snapshot.Repositories {
		contact := fetched[repositoryKey(repo.URL)].Contact
		stored, _ := s.checks.Load(repo.Project + " " + repositoryKey(repo.URL))
		if checked, _ := stored.(model.Contact); time.Since(checked.At()) < checkLife && checked.At().After(contact.At()) {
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

// Templates returns the credential templates.
func (s *Repositories) Templates() (all []api.Repository) {
	for _, template := range s.feed.Snapshot().Templates {
		all = append(all, template.Shown)
	}
	return all
}

// SameRepository reports whether two URLs are spellings of one.
func (*Repositories) SameRepository(a, b string) bool { return repositoryKey(a) == repositoryKey(b) }

// fetched has the repositories in use, by key. Of several ways to one, it has one that fails.
func (s *Repositories) fetched() map[string]model.Repository {
	fetched := map[string]model.Repository{}
	for _, repo := range s.sources.Status() {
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
			Contact: fetched[key].Contact, URL: api.Redact(repo.URL), Type: repo.Type, Name: repo.Name, Project: repo.Project,
			Configured: true, Auth: repo.Auth(), Apps: users[key],
		}
		if repo.Err != nil {
			shown.Error = repo.Err.Error()
		}
		all, listed[key] = append(all, shown), true
	}
	for key, repo := range fetched {
		if repo.Apps = users[key]; !listed[key] {
			all = append(all, repo)
		}
	}
	slices.SortStableFunc(all, func(a, b model.Repository) int { return strings.Compare(a.URL, b.URL) })
	return all
}
