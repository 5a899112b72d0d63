package source

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"cmp"

	orasregistry "oras.land/oras-go/v2/registry"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/model"
)

// ask makes one call to a repository, apart from those that apps share, and keeps nothing.
func (h *Hub) ask(ctx context.Context, s *settings.Snapshot, repo settings.Repository, spec Spec, question func(context.Context, driver) error) error {
	at, err := newRemote(spec, repo, s)
	if err == nil {
		defer at.close()
		began := time.Now()
		err = metered(ctx, h.limits, func(ctx context.Context) error {
			return recoverPanic(ctx, func(ctx context.Context) error { return question(ctx, at.driver(h)) })
		})
		h.onRequest(Request{URL: at.name, Protocol: at.kind, Type: "ls-remote", Took: time.Since(began), Failed: err != nil})
	}
	if err != nil {
		return fmt.Errorf("repository %s: %w", api.Redact(repo.URL), err)
	}
	return nil
}

func registrySpec(repo settings.Repository) Spec {
	_, rest, _ := strings.Cut(repo.URL, "://")
	return Spec{Protocol: OCI, URL: "oci://" + cmp.Or(rest, repo.URL)}
}

func isRegistry(repo settings.Repository) bool {
	return repo.Type == "oci" || repo.Type == "helm" && (repo.EnableOCI || !strings.HasPrefix(repo.URL, "http"))
}

// Refs lists a git repository's branches and tags. With a commit, it lists only those that are at it.
func (h *Hub) Refs(ctx context.Context, s *settings.Snapshot, repo settings.Repository, commit string) (found model.Refs, err error) {
	err = h.ask(ctx, s, repo, Spec{URL: repo.URL}, func(ctx context.Context, d driver) error {
		git, _ := d.(*gitRepo)
		listed, err := git.client.list(ctx, []string{branchRefs, tagRefs})
		if err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(listed.byName)) {
			if commit != "" && listed.byName[name].commit.String() != commit {
				continue
			}
			if branch, ok := strings.CutPrefix(name, branchRefs); ok {
				found.Branches = append(found.Branches, branch)
			} else if tag, ok := strings.CutPrefix(name, tagRefs); ok {
				found.Tags = append(found.Tags, tag)
			}
		}
		return nil
	})
	return found, err
}

// Tags lists those of a repository in an OCI registry.
func (h *Hub) Tags(ctx context.Context, s *settings.Snapshot, repo settings.Repository) (tags []string, err error) {
	err = h.ask(ctx, s, repo, registrySpec(repo), func(ctx context.Context, d driver) (err error) {
		r, _ := d.(*registry)
		tags, err = orasregistry.Tags(ctx, r.repository())
		return r.explain(err)
	})
	return tags, err
}

// Charts lists those of a Helm repository, by name. A registry has no index, so it gives none.
func (h *Hub) Charts(ctx context.Context, s *settings.Snapshot, repo settings.Repository) (charts []model.Chart, err error) {
	if repo.Type = "helm"; isRegistry(repo) {
		return nil, nil
	}
	err = h.ask(ctx, s, repo, Spec{Protocol: Chart, URL: repo.URL}, func(ctx context.Context, d driver) error {
		r, _ := d.(*chartRepo)
		if _, err := r.list(ctx); err != nil {
			return err
		}
		all := r.index.Load().releases
		for _, name := range slices.Sorted(maps.Keys(all)) {
			chart := model.Chart{Name: name}
			for _, found := range all[name] {
				chart.Versions = append(chart.Versions, found.Version)
			}
			charts = append(charts, chart)
		}
		return nil
	})
	return charts, err
}

// Unpack reads a tar that a person has sent, plain or gzipped, under the limits of a download.
func (h *Hub) Unpack(packed io.Reader) (*Tree, error) {
	tree, err := scratch{h.disk, h.limits}.unpack(&cappedReader{packed, h.limits.DownloadBytes, h.limits.errDownload()}, false)
	if err != nil {
		return nil, model.Errorf(model.Invalid, "the files that were sent: %w", err)
	}
	tree.Revision.ID = fmt.Sprintf("%x", tree.root)
	return tree, nil
}

// Request is a finished call to a repository.
type Request struct {
	URL      string
	Protocol Protocol
	// Type is "ls-remote" or "fetch".
	Type   string
	Took   time.Duration
	Failed bool
}
