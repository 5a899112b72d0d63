package syncer

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/model"
)

func repositoryKey(repoURL string) string { return settings.NormalizeURL(api.Redact(repoURL)) }

func (s *Settings) configured(repoURL, project string) (settings.Repository, bool) {
	all := s.feed.Snapshot().Repositories
	at := slices.IndexFunc(all, func(r settings.Repository) bool {
		return r.Project == project && repositoryKey(r.URL) == repositoryKey(repoURL)
	})
	if at < 0 {
		return settings.Repository{}, false
	}
	return all[at], true
}

// AddRepository saves a repository and its credentials in a Secret.
func (s *Settings) AddRepository(ctx context.Context, repo model.NewRepository) error {
	switch _, exists := s.configured(repo.URL, repo.Project); {
	case strings.TrimSpace(repo.URL) == "":
		return model.Errorf(model.Invalid, "a repository needs a URL")
	case api.Redact(repo.URL) != strings.TrimSpace(repo.URL):
		return model.Errorf(model.Invalid, "give the user name and password in their own fields, not in the URL")
	case !slices.Contains([]string{"", "git", "helm", "oci"}, repo.Type):
		return model.Errorf(model.Invalid, "the type must be git, helm or oci")
	case exists:
		return model.Errorf(model.Conflict, "the repository %s is already configured", repo.URL)
	}
	fields := map[string]string{
		"url": repo.URL, "type": repo.Type, "name": repo.Name, "project": repo.Project,
		"username": repo.Username, "password": repo.Password, "sshPrivateKey": repo.SSHPrivateKey,
	}
	if repo.EnableOCI {
		fields["enableOCI"] = "true"
	}
	sum := sha256.Sum256([]byte(repo.Project + " " + repositoryKey(repo.URL)))
	return s.saveSecret(ctx, s.gate.Own, fmt.Sprintf("repo-%x", sum[:6]), map[string]string{settings.LabelSecretType: "repository"}, func(data map[string][]byte) error {
		for key, value := range fields {
			if value != "" {
				data[key] = []byte(value)
			}
		}
		return nil
	})
}

// RemoveRepository deletes a repository's Secret.
func (s *Settings) RemoveRepository(ctx context.Context, repoURL, project string) error {
	repo, ok := s.configured(repoURL, project)
	if !ok {
		return model.Errorf(model.NotFound, "the repository %s is not configured", api.Redact(repoURL))
	}
	key := kube.Key{Resource: control.Secrets, Namespace: s.namespace, Name: repo.SecretName}
	secret, err := s.control.Get(ctx, key)
	if err == nil {
		err = s.control.Delete(ctx, s.gate.Own, key, secret.GetUID())
	}
	if err == nil {
		s.feed.Forget(secret)
	}
	return coded(err)
}

// CheckRepository connects to a repository that is configured or in use. It calls no other URL.
func (s *Settings) CheckRepository(ctx context.Context, repoURL, project string) error {
	if !slices.ContainsFunc(s.repositories(s.apps.Apps()), func(r model.Repository) bool { return repositoryKey(r.URL) == repositoryKey(repoURL) }) {
		return model.Errorf(model.NotFound, "the repository %s is neither configured nor in use", api.Redact(repoURL))
	}
	snapshot := s.feed.Snapshot()
	defer s.changed.Notify()
	return coded(s.sources.Check(ctx, snapshot, snapshot.Repository(repoURL, project)))
}

// repositories joins what is configured, what has been fetched, and which apps use each.
func (s *Settings) repositories(apps []*model.App) []model.Repository {
	users, fetched := map[string][]string{}, map[string]model.Repository{}
	for _, shown := range apps {
		for _, src := range shown.Object.Spec.AllSources() {
			if key := repositoryKey(src.RepoURL); len(users[key]) == 0 || users[key][len(users[key])-1] != shown.ID {
				users[key] = append(users[key], shown.ID)
			}
		}
	}
	for _, repo := range s.sources.Status() {
		if key := repositoryKey(repo.URL); fetched[key].Error == "" {
			fetched[key] = repo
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
