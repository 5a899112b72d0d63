package syncer

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"headway/syncer/api"
	"headway/syncer/changes"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/controller/exchange"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/source"
	"headway/syncer/model"
)

// Repositories lists, checks and saves repositories and credential templates.
type Repositories struct {
	*configStore
	sources *source.Hub
	apps    *Applications
	changed *changes.Broadcast
	others  func() []*exchange.Status
	// checks has a check by project and URL.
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
	return s.saveAs(ctx, repositorySecrets, repo, mode)
}

// SaveTemplate saves credentials for all the repositories below a URL.
func (s *Repositories) SaveTemplate(ctx context.Context, template api.NewRepository, mode model.SaveMode) error {
	return s.saveAs(ctx, templateSecrets, template, mode)
}

// passwordFirst is "user:password@host" with no scheme.
var passwordFirst = regexp.MustCompile(`^[^/@]*:[^/@]*@`)

// CheckRepositoryURL refuses what cannot be the URL of a repository, or with prefix the beginning of one. Its error does not quote it.
func (*Repositories) CheckRepositoryURL(repo api.Repository, prefix bool) error {
	switch url := strings.TrimSpace(repo.Repo); {
	case url == "":
		return model.Errorf(model.Invalid, "a repository needs a URL")
	case api.Redact(url) != url, passwordFirst.MatchString(url):
		return model.Errorf(model.Invalid, "give the user name and password in their own fields, not in the URL")
	case prefix && !strings.ContainsAny(url, " \t\r\n"):
		return nil
	}
	if err := source.CheckURL(settings.Repository{URL: repo.Repo, Type: repo.Type, EnableOCI: repo.EnableOCI}); err != nil {
		return model.Errorf(model.Invalid, "the URL cannot be used: %w", err)
	}
	return nil
}

// WithSavedCredentials returns an edit of a repository, or of a template, with the credentials that its Secret has now.
func (s *Repositories) WithSavedCredentials(repo api.NewRepository, isTemplate bool) (api.NewRepository, error) {
	kind := repositorySecrets
	if isTemplate {
		kind = templateSecrets
	}
	old, exists := findRepository(kind.all(s.feed.Snapshot()), repo.Repo, repo.Project)
	switch {
	case !exists:
		return repo, model.Errorf(model.NotFound, "%s '%s' not found", kind.noun, api.Redact(repo.Repo))
	case old.Auth() != "" && (repo.Proxy != "" && repo.Proxy != old.Shown.Proxy || repo.Insecure && !old.Insecure):
		return repo, model.Errorf(model.Invalid, "the saved credentials are not sent through another proxy, or to a host that is not verified: enter them again")
	case old.Auth() != "" && (repo.Username != old.Shown.Username || repo.RepositoryIdentity != old.Shown.RepositoryIdentity):
		return repo, model.Errorf(model.Invalid, "the saved credentials are those of another user or identity: enter the new ones, or remove them")
	case repo.Proxy == old.Shown.Proxy:
		repo.Proxy = old.Proxy
	}
	repo.Username = cmp.Or(old.Username, repo.Username)
	repo.Password, repo.BearerToken, repo.SSHPrivateKey = old.Password, old.BearerToken, old.SSHPrivateKey
	repo.TLSClientCertData, repo.TLSClientCertKey = old.TLSClientCertData, old.TLSClientCertKey
	repo.GitHubAppPrivateKey, repo.GCPServiceAccountKey, repo.AzureClientSecret = old.GitHubAppPrivateKey, old.GCPServiceAccountKey, old.Azure.ClientSecret
	return repo, nil
}

// read returns how a repository that has not been saved would be reached.
func (s *Repositories) read(repo api.NewRepository) (settings.Repository, error) {
	config, err := s.feed.Snapshot().ReadRepository(settings.RepositoryData(repo))
	// A project's members must not have a template's credentials sent by a way that they choose.
	if config.TemplateName != "" && repo.Proxy != "" && repo.Project != "" {
		return config, model.Errorf(model.Refused, "a repository of a project needs credentials of its own in order to have a proxy of its own")
	}
	return config, err
}

func (s *Repositories) saveAs(ctx context.Context, kind secretKind, repo api.NewRepository, mode model.SaveMode) error {
	if err := s.CheckRepositoryURL(repo.Repository, kind.label == settings.TypeTemplate); err != nil {
		return err
	}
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

// Templates returns the credential templates.
func (s *Repositories) Templates() (all []api.Repository) {
	for _, template := range s.feed.Snapshot().Templates {
		all = append(all, template.Shown)
	}
	return all
}

// SameRepository reports whether two URLs are spellings of one.
func (*Repositories) SameRepository(a, b string) bool { return repositoryKey(a) == repositoryKey(b) }
