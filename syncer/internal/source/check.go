package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	orasremote "oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"headway/syncer/internal/config/settings"
)

func specToCheck(repo settings.Repository) Spec {
	switch {
	case isRegistry(repo):
		return registrySpec(repo)
	case repo.Type == "helm":
		return Spec{Protocol: Chart, URL: repo.URL}
	}
	return Spec{URL: repo.URL}
}

// CheckURL says why no repository of this type can have this URL. It calls nothing, and its error does not quote the URL.
func CheckURL(repo settings.Repository) error {
	spec := specToCheck(repo)
	scheme, _, hasScheme := strings.Cut(repo.URL, "://")
	if hasScheme && spec.Protocol == OCI && scheme != "oci" && scheme != "http" && scheme != "https" {
		return errors.New("a registry's URL begins with oci://, or with its host")
	}
	at := &remote{kind: spec.Protocol, config: repo}
	if err := at.setURL(spec.URL); err != nil {
		return err
	}
	if strings.ContainsAny(strings.TrimSpace(repo.URL), " \t\r\n") {
		return errors.New("it has a space in it")
	}
	return nil
}

// Check says whether a repository can be read with its credentials, by beginning to read it as an app would.
// artifacts are the paths below a registry's URL that apps read.
func (h *Hub) Check(ctx context.Context, s *settings.Snapshot, repo settings.Repository, artifacts ...string) error {
	return h.ask(ctx, s, repo, specToCheck(repo), func(ctx context.Context, d driver) error {
		if r, ok := d.(*registry); ok && (repo.Type == "helm" || len(artifacts) > 0) {
			return r.checkGroup(ctx, artifacts)
		}
		return d.check(ctx)
	})
}

// errEnough ends an answer whose beginning has shown that it comes.
var errEnough = errors.New("that is enough")

// check also begins a download, which a host may refuse although it lists the refs.
func (g *gitRepo) check(ctx context.Context) error {
	listed, err := g.client.list(ctx, g.prefixes.all())
	if err != nil || listed.byName["HEAD"].tip.IsZero() {
		return err
	}
	began := false
	err = g.client.fetch(ctx, fetchRequest{wants: []plumbing.Hash{listed.byName["HEAD"].tip}, shallow: true}, func(pack io.Reader) error {
		if _, err := io.ReadFull(pack, make([]byte, len("PACK"))); err != nil {
			return err
		}
		began = true
		return errEnough
	})
	if began || err == nil {
		return nil
	}
	return fmt.Errorf("it lists its refs, and refuses a download: %w", err)
}

// check asks for the artifact that the URL names. Many registries let anyone ask whether they are there.
func (r *registry) check(ctx context.Context) error {
	if repo := r.repository(); repo.Reference.Repository != "" {
		return r.explain(firstTags(ctx, repo))
	}
	return r.checkGroup(ctx, nil)
}

// checkGroup is for a URL that only leads up to the artifacts.
func (r *registry) checkGroup(ctx context.Context, artifacts []string) error {
	below := func(name string) *orasremote.Repository {
		repo := r.repository()
		repo.Reference.Repository = path.Join(repo.Reference.Repository, name)
		return repo
	}
	for _, name := range artifacts {
		if err := firstTags(ctx, below(name)); err != nil {
			return fmt.Errorf("%s: %w", path.Clean(name), r.explain(err))
		}
	}
	if len(artifacts) > 0 {
		return nil
	}
	probe := below("headway-check")
	whole := &orasremote.Registry{RepositoryOptions: orasremote.RepositoryOptions{Client: probe.Client, PlainHTTP: probe.PlainHTTP, Reference: probe.Reference}}
	if err := whole.Ping(ctx); err != nil || r.remote.config.Auth() == "" {
		return r.explain(err)
	}
	// Asking for any artifact makes the registry look at the password. One that has given a token may still answer 401 for what does not exist.
	err := firstTags(ctx, probe)
	refusal, _ := errors.AsType[*errcode.ErrorResponse](err)
	scheme, _ := r.client.Cache.GetScheme(ctx, probe.Reference.Host()) // It is unknown if no token was given.
	if refusal != nil && refusal.StatusCode == http.StatusUnauthorized && scheme != auth.SchemeBearer {
		return r.explain(err)
	}
	return nil
}

func firstTags(ctx context.Context, repo *orasremote.Repository) error {
	if err := repo.Tags(ctx, "", func([]string) error { return errEnough }); !errors.Is(err, errEnough) {
		return err
	}
	return nil
}
