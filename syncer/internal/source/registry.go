package source

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	orasregistry "oras.land/oras-go/v2/registry"
	orasremote "oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"
)

const largestManifest = 4 << 20

// registry is one tag, range or digest of one repository in an OCI registry.
type registry struct {
	remote  *remote
	scratch scratch
	current atomic.Pointer[artifact]

	once   sync.Once
	client *registryClient
}

// artifact is what a revision stood for when it was last asked about.
type artifact struct {
	// reference is a digest, or the tag of a chart's version.
	reference string
	// revision is what is reported: a chart's version, else the digest.
	revision string
	// missing says that the registry answered, and has nothing of that name.
	missing error
}

// A tag cannot hold "+", so Helm writes "_".
func tagOf(version string) string { return strings.ReplaceAll(version, "+", "_") }

func (r *registry) repository() *orasremote.Repository {
	at := r.remote
	r.once.Do(func() { r.client = newRegistryClient(at) })
	return &orasremote.Repository{
		Client: r.client, PlainHTTP: at.url.Scheme == "http",
		Reference: orasregistry.Reference{Registry: at.url.Host, Repository: strings.Trim(at.url.Path, "/")},
	}
}

func (r *registry) list(ctx context.Context) (concerned, error) {
	next, err := r.resolve(ctx)
	if err != nil {
		return nil, r.explain(err)
	}
	if last := r.current.Swap(&next); last != nil && last.reference == next.reference {
		return nil, nil
	}
	return everyone, nil
}

func (r *registry) resolve(ctx context.Context) (artifact, error) {
	repo, version := r.repository(), r.remote.revision
	if !r.remote.isChart {
		version = cmp.Or(version, "latest")
	}
	if isRange(version) || r.remote.isChart && !isExact(version) && !isDigest(version) {
		tags, err := orasregistry.Tags(ctx, repo)
		if err != nil {
			return artifact{}, err
		}
		for i, tag := range tags {
			tags[i] = strings.ReplaceAll(tag, "_", "+")
		}
		var ok bool
		if version, ok = chartVersion(tags, version); !ok {
			return artifact{missing: errNoVersion(repo.Reference.Repository, r.remote.revision, r.remote.name, tags)}, nil
		}
	}
	found, err := repo.Resolve(ctx, tagOf(version))
	if errors.Is(err, errdef.ErrNotFound) || errors.Is(err, errdef.ErrInvalidReference) {
		return artifact{missing: errNoVersion(repo.Reference.Repository, version, r.remote.name, nil)}, nil
	}
	if !r.remote.isChart {
		version = found.Digest.String()
	}
	return artifact{reference: found.Digest.String(), revision: version}, err
}

func isDigest(revision string) bool { return strings.HasPrefix(revision, "sha256:") }

func (r *registry) open(ctx context.Context, c call, spec Spec) (*Tree, error) {
	if isDigest(spec.Revision) || r.remote.isChart && isExact(spec.Revision) {
		return c.tree(ctx, spec.Revision, func(ctx context.Context) (*Tree, error) {
			if err := c.repo.listed(ctx, time.Now(), c.retryIfDown); err != nil {
				return nil, err
			}
			return r.load(ctx, c.repo, *r.current.Load())
		})
	}
	if err := c.follow(ctx); err != nil {
		return nil, err
	}
	found := *r.current.Load()
	if found.missing != nil {
		return nil, found.missing
	}
	return c.tree(ctx, found.reference+found.revision, func(ctx context.Context) (*Tree, error) { return r.load(ctx, c.repo, found) })
}

func (r *registry) load(ctx context.Context, repo *repo, found artifact) (tree *Tree, err error) {
	if found.missing != nil {
		return nil, found.missing
	}
	err = repo.fetch(ctx, func(ctx context.Context) (err error) {
		tree, err = r.download(ctx, found)
		return err
	})
	return tree, err
}

func (r *registry) download(ctx context.Context, found artifact) (*Tree, error) {
	repo := r.repository()
	manifest, err := fetchManifest(ctx, repo, found.reference)
	if err != nil {
		return nil, r.explain(err)
	}
	layer, isChart, err := contentLayer(manifest, r.remote.isChart, r.layerTypes())
	if err != nil {
		return nil, err
	}
	if layer.Size > r.scratch.limits.DownloadBytes {
		return nil, r.scratch.limits.errDownload()
	}
	blob, err := repo.Fetch(ctx, layer)
	if err != nil {
		return nil, r.explain(err)
	}
	defer func() { _ = blob.Close() }()
	checked := content.NewVerifyReader(blob, layer)
	tree, err := r.scratch.unpack(checked, isChart)
	if err != nil {
		return nil, err
	}
	if err := checked.Verify(); err != nil {
		return nil, fmt.Errorf("the layer does not have its digest %s: %w", layer.Digest, err)
	}
	tree.Revision.ID, tree.Annotations = found.revision, manifest.Annotations
	return tree, nil
}

func fetchManifest(ctx context.Context, repo *orasremote.Repository, reference string) (none ocispec.Manifest, err error) {
	described, body, err := repo.FetchReference(ctx, reference)
	if err != nil {
		return none, err
	}
	defer func() { _ = body.Close() }()
	if described.Size > largestManifest {
		return none, fmt.Errorf("its manifest is larger than %s", Size(largestManifest))
	}
	data, err := content.ReadAll(io.LimitReader(body, largestManifest), described)
	if err != nil {
		return none, err
	}
	var manifest ocispec.Manifest
	if err := json.Unmarshal(data, &manifest); err != nil {
		return none, fmt.Errorf("its manifest cannot be read: %w", err)
	}
	return manifest, nil
}

// explain gives a registry's refusals the same words as those of other repositories.
func (r *registry) explain(err error) error {
	signedIn := r.remote.config.Auth() != ""
	if refusal, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		return errStatus(refusal.StatusCode, signedIn)
	}
	if errors.Is(err, auth.ErrBasicCredentialNotFound) {
		return errStatus(http.StatusUnauthorized, false)
	}
	return withoutURL(err)
}
