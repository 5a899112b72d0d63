package source

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
)

// archiveTypes is what Helm accepts for a chart. GitHub's and GitLab's APIs answer anything else with JSON.
const archiveTypes = "application/gzip,application/octet-stream"

// chartRepo is a Helm repository: an index, and the archives that it points at.
type chartRepo struct {
	remote  *remote
	scratch scratch
	index   atomic.Pointer[chartIndex]
}

// chartIndex keeps of an index only what is needed to find an archive. Its document is closed.
type chartIndex struct {
	*document
	releases releases

	mu     sync.Mutex
	picked map[[2]string]func() (release, error)
}

func (r *chartRepo) check(ctx context.Context) error {
	_, err := r.list(ctx)
	return err
}

func (r *chartRepo) list(ctx context.Context) (concerned, error) {
	var last *document
	if index := r.index.Load(); index != nil {
		last = index.document
	}
	next, err := r.scratch.get(ctx, r.remote, r.remote.url.JoinPath("index.yaml"), last)
	if err != nil {
		return nil, fmt.Errorf("index.yaml: %w", err)
	}
	if next == last {
		return nil, nil
	}
	defer next.data.close()
	found, err := readIndex(next.reader(), indexPiece, r.scratch.limits)
	if err != nil {
		return nil, fmt.Errorf("index.yaml: %w", err)
	}
	r.index.Store(&chartIndex{document: next, releases: found, picked: map[[2]string]func() (release, error){}})
	return everyone, nil
}

func (r *chartRepo) open(ctx context.Context, c call, spec Spec) (*Tree, error) {
	if !isExact(spec.Revision) {
		if err := c.follow(ctx); err != nil {
			return nil, err
		}
		found, err := r.pick(spec)
		if err != nil {
			return nil, err
		}
		spec.Revision = found.Version
	}
	// A version that is at hand needs no index, so an app that pins one does not depend on its repository.
	key := fmt.Sprint(spec.Chart, " ", spec.Revision, " ", spec.PassCredentials)
	return c.tree(ctx, key, func(ctx context.Context) (*Tree, error) { return r.load(ctx, c, spec) })
}

func (r *chartRepo) pick(spec Spec) (release, error) {
	index, key := r.index.Load(), [2]string{spec.Chart, spec.Revision}
	index.mu.Lock()
	pick := index.picked[key]
	if pick == nil {
		pick = sync.OnceValues(func() (release, error) { return r.search(index, spec) })
		index.picked[key] = pick
	}
	index.mu.Unlock()
	return pick()
}

func (r *chartRepo) search(index *chartIndex, spec Spec) (release, error) {
	releases := index.releases[spec.Chart]
	if len(releases) == 0 {
		return release{}, fmt.Errorf("chart %q was not found in %s; check its name", spec.Chart, r.remote.name)
	}
	var versions []string
	for _, found := range releases {
		versions = append(versions, found.Version)
	}
	version, ok := chartVersion(versions, spec.Revision)
	if !ok {
		return release{}, errNoVersion(spec.Chart, spec.Revision, r.remote.name, versions)
	}
	return releases[slices.Index(versions, version)], nil
}

func errNoVersion(chart, revision, url string, versions []string) error {
	if newest, ok := highest(versions, "*"); ok {
		return notFoundError{fmt.Errorf("version %q of %s was not found in %s; the newest is %s", revision, chart, url, newest)}
	}
	return notFoundError{fmt.Errorf("version %q of %s was not found in %s", revision, chart, url)}
}

func (r *chartRepo) load(ctx context.Context, c call, spec Spec) (*Tree, error) {
	began, since := time.Now(), time.Time{}
	if c.retryIfDown {
		since = c.since
	}
	if err := c.repo.listed(ctx, since, c.retryIfDown); err != nil {
		return nil, err
	}
	found, err := r.pick(spec)
	if err != nil {
		// The index at hand may be older than the version.
		if err := c.repo.listed(ctx, began, false); err != nil {
			return nil, err
		}
		if found, err = r.pick(spec); err != nil {
			return nil, err
		}
	}
	if len(found.URLs) > 0 && strings.HasPrefix(found.URLs[0], "oci://") {
		return r.loadFromRegistry(ctx, c, found, spec.PassCredentials)
	}
	var tree *Tree
	err = c.repo.fetch(ctx, func(ctx context.Context) (err error) {
		if tree, err = r.download(ctx, found, spec); err != nil {
			return fmt.Errorf("chart %s %s: %w", spec.Chart, found.Version, err)
		}
		return nil
	})
	return tree, err
}

// loadFromRegistry is for an index that only points into a registry, as several public ones now do.
func (r *chartRepo) loadFromRegistry(ctx context.Context, c call, found release, passCredentials bool) (tree *Tree, err error) {
	address := found.URLs[0]
	if colon := strings.LastIndex(address, ":"); colon > strings.LastIndex(address, "/") {
		address = address[:colon]
	}
	config := r.remote.config
	if !passCredentials {
		config.Credentials, config.Insecure = settings.Credentials{}, false
	}
	at, err := newRemote(Spec{Protocol: OCI, URL: address, Revision: found.Version}, config, &settings.Snapshot{TLSCerts: r.remote.certs})
	if err != nil {
		return nil, fmt.Errorf("repository %s: %w", api.Redact(address), err)
	}
	defer at.close()
	at.isChart, at.rateLimits = true, r.remote.rateLimits
	inner := &registry{remote: at, scratch: r.scratch}
	err = c.repo.fetch(ctx, func(ctx context.Context) (err error) {
		if tree, err = inner.download(ctx, artifact{reference: tagOf(found.Version), revision: found.Version}); err != nil {
			return fmt.Errorf("%s: %w", at.name, err)
		}
		return nil
	})
	return tree, err
}

func (r *chartRepo) download(ctx context.Context, found release, spec Spec) (*Tree, error) {
	from, err := r.archiveURL(found)
	if err != nil {
		return nil, err
	}
	resp, err := r.remote.send(ctx, request{url: from, header: http.Header{"Accept": {archiveTypes}}, anywhere: spec.PassCredentials})
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	sum := sha256.New()
	tree, err := r.scratch.unpack(io.TeeReader(resp.Body, sum), true)
	if err != nil {
		return nil, err
	}
	// A server that calls an archive gzip-encoded has had it unzipped on the way, and its digest cannot be checked.
	want := strings.TrimPrefix(found.Digest, "sha256:")
	if len(want) == 2*sha256.Size && !resp.Uncompressed && !strings.EqualFold(want, hex.EncodeToString(sum.Sum(nil))) {
		// Helm does not check it, so public indexes go stale unnoticed.
		tree.warning = fmt.Sprintf("The chart %s %s in %s does not have the digest that index.yaml gives. It is used, as Helm would use it; ask its publisher to rebuild the index.",
			spec.Chart, found.Version, r.remote.name)
	}
	tree.Revision.ID = found.Version
	return tree, nil
}

func (r *chartRepo) archiveURL(found release) (*url.URL, error) {
	for _, address := range found.URLs {
		from, err := r.remote.url.JoinPath("index.yaml").Parse(address)
		if err != nil || from.Scheme != "http" && from.Scheme != "https" {
			continue
		}
		if from.RawQuery == "" && sameOrigin(r.remote.url, from) {
			from.RawQuery = r.remote.url.RawQuery
		}
		return from, nil
	}
	return nil, fmt.Errorf("the index gives no http or https URL for it, only %q", found.URLs)
}
