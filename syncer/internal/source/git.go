package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"headway/syncer/model"

	"github.com/go-git/go-git/v5/plumbing"
)

var shortHash = regexp.MustCompile(`^[0-9a-fA-F]{7,39}$`)

// IsCommit reports whether a revision is the whole hash of a commit.
func IsCommit(revision string) bool { return isFullHash(revision) }

func isFullHash(revision string) bool {
	return len(revision) == 2*hashField && plumbing.IsHash(revision)
}

// gitRepo keeps no refs on disk, only objects, so no push can leave it in a state that a fetch trips over.
type gitRepo struct {
	hub      *Hub
	remote   *remote
	client   *gitClient
	prefixes refPrefixes
	refs     atomic.Pointer[refs]
	cache    *gitCache
	ancestry ancestry
	// invalidatedAt is when the same repository, under another URL or credential, was last seen to differ from refs.
	invalidatedAt atomic.Pointer[time.Time]
}

func newGitRepo(at *remote, hub *Hub) *gitRepo {
	client := &gitClient{wire: &gitHTTP{remote: at}}
	if at.url.Scheme == "ssh" {
		client.wire = &gitSSH{remote: at}
	}
	return &gitRepo{hub: hub, remote: at, client: client, cache: newGitCache(hub.disk, filepath.Join(hub.disk.dir, storesDir, at.storeKey))}
}

func (g *gitRepo) list(ctx context.Context) (concerned, error) {
	next, err := g.client.list(ctx, g.prefixes.all())
	if err != nil {
		return nil, err
	}
	last := g.refs.Load()
	if last != nil && last.head == next.head && maps.Equal(last.byName, next.byName) {
		return nil, nil
	}
	g.invalidateOthers(next)
	if g.refs.Store(next); last == nil {
		return everyone, nil
	}
	// A push to one branch, as of a pull request, is nothing to the thousands of apps that follow another.
	return func(spec Spec) bool {
		before, _ := last.resolve(spec.Revision, spec.TagPrefix)
		after, found := next.resolve(spec.Revision, spec.TagPrefix)
		return !found || before != after
	}, nil
}

// invalidateOthers has those who reach this repository in another way list it again, if they disagree with what was just listed.
// Else they would go on serving a commit that is older than one that has been served here.
func (g *gitRepo) invalidateOthers(listed *refs) {
	name := pushName(g.remote.config.URL)
	for _, r := range g.hub.all() {
		if other, ok := r.driver.(*gitRepo); ok && other != g && r.pushName == name && listed.disagrees(other.refs.Load()) {
			other.invalidatedAt.Store(new(time.Now()))
			r.refresh()
		}
	}
}

func (g *gitRepo) open(ctx context.Context, c call, spec Spec) (*Tree, error) {
	if spec.part != onlyFiles {
		return g.openPart(ctx, c, spec)
	}
	if isFullHash(spec.Revision) {
		return g.openHash(ctx, c, strings.ToLower(spec.Revision))
	}
	if asked := g.prefixes.add(prefixesOf(spec)); asked.After(c.since) {
		c.since = asked
	}
	if invalidated := g.invalidatedAt.Load(); invalidated != nil && invalidated.After(c.since) {
		c.since = *invalidated
	}
	if err := c.follow(ctx); err != nil {
		return nil, err
	}
	if tip, ok := g.refs.Load().resolve(spec.Revision, spec.TagPrefix); ok {
		return c.tree(ctx, tip.commit.String(), func(ctx context.Context) (*Tree, error) { return g.loadTip(ctx, c.repo, tip) })
	}
	if !shortHash.MatchString(spec.Revision) {
		return nil, errNoRevision(g.remote.name, spec.Revision)
	}
	return g.openHash(ctx, c, strings.ToLower(spec.Revision))
}

func (g *gitRepo) openHash(ctx context.Context, c call, prefix string) (*Tree, error) {
	return c.tree(ctx, prefix, func(ctx context.Context) (*Tree, error) { return g.loadHash(ctx, c, prefix) })
}

// notFoundError is a revision or a version that a push may yet bring.
type notFoundError struct{ error }

func (e notFoundError) Unwrap() error { return e.error }

func isNotFound(err error) bool {
	_, ok := errors.AsType[notFoundError](err)
	return ok
}

func errNoRevision(url, revision string) error {
	if revision == "" || revision == "HEAD" {
		return notFoundError{fmt.Errorf("revision HEAD was not found: %s is empty or has no default branch; push one, or set targetRevision", url)}
	}
	return notFoundError{model.Errorf(model.NotFound, "revision %q was not found: %s has no such branch, tag or commit; push it, or change targetRevision", revision, url)}
}

// isFinal says that asking for the same in another way would not help.
func isFinal(err error) bool {
	return OverLimit(err) || isUnreachable(err) || isRateLimited(err) || errors.Is(err, errNoRoom) || errors.Is(err, context.Canceled)
}

// loadTip returns the commit that a listed ref points at.
func (g *gitRepo) loadTip(ctx context.Context, r *repo, want ref) (*Tree, error) {
	id := want.commit.String()
	if tree, err := g.stored(id); tree != nil || err != nil {
		return tree, err
	}
	tree, err := g.fetchCommit(ctx, r, want, byName)
	if tree != nil || isFinal(err) {
		return tree, err
	}
	// A host may refuse a commit that is no longer at a tip. Any other refusal stands.
	if err != nil && (r.listed(ctx, time.Now(), false) != nil || g.refs.Load().tipWith(id) != ref{}) {
		return nil, err
	}
	return g.search(ctx, r, id)
}

// loadHash returns the commit whose hash begins with prefix. It tries the store, then that commit alone, then the history.
func (g *gitRepo) loadHash(ctx context.Context, c call, prefix string) (*Tree, error) {
	if tree, err := g.stored(prefix); tree != nil || err != nil {
		return tree, err
	}
	// A commit that is new here may be the new head of a branch, which must not then be served from an older list.
	if err := c.repo.listed(ctx, c.since, false); err != nil {
		return nil, err
	}
	want := g.refs.Load().tipWith(prefix)
	if want == (ref{}) && isFullHash(prefix) {
		want = ref{plumbing.NewHash(prefix), plumbing.NewHash(prefix)}
	}
	if want != (ref{}) {
		if tree, err := g.fetchCommit(ctx, c.repo, want, byHash); tree != nil || isFinal(err) {
			return tree, err
		}
	}
	return g.search(ctx, c.repo, prefix)
}

// stored returns nil if the commit is not in the store.
func (g *gitRepo) stored(prefix string) (*Tree, error) { return g.storedIn(g.cache.current(), prefix) }

func (g *gitRepo) storedIn(s *store, prefix string) (*Tree, error) {
	found := s.commitsWith(prefix)
	if len(found) > 1 {
		return nil, g.errAmbiguous(prefix)
	}
	if len(found) == 0 {
		return nil, nil // Absence is the usual reason to fetch.
	}
	tree, err := s.tree(found[0])
	if errors.Is(err, ErrDamaged) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	tree.lfs = g.remote.config.EnableLFS
	return tree, nil
}

func (g *gitRepo) errAmbiguous(prefix string) error {
	return fmt.Errorf("more than one commit of %s begins with %s; give more digits", g.remote.name, prefix)
}

// naming is how a user named a commit. A failure to fetch a branch or a tag is the repository's; that for a hash is the user's alone.
type naming bool

const byName, byHash naming = true, false

// fetchCommit fetches one commit with no history. It returns nil if the host sent something else.
func (g *gitRepo) fetchCommit(ctx context.Context, r *repo, want ref, named naming) (*Tree, error) {
	fetch, spareTurn := r.fetch, g.cache.spareForTips
	if named == byHash {
		fetch, spareTurn = r.fetchAside, g.cache.spareForHashes
	}
	endTurn, err := g.cache.takeTurn(ctx, spareTurn)
	if err != nil {
		return nil, err
	}
	defer endTurn()
	s, id := g.cache.current(), want.commit.String()
	if tree, err := g.storedIn(s, id); tree != nil || err != nil {
		return tree, err
	}
	err = fetch(ctx, func(ctx context.Context) error {
		add := func(pack io.Reader) error { return s.addPack(pack, g.hub.limits, want.commit) }
		s = g.cache.current()
		req := fetchRequest{wants: []plumbing.Hash{want.tip}, haves: s.recent(), shallow: true}
		err := g.client.fetch(ctx, req, add)
		if err == nil || len(req.haves) == 0 || ctx.Err() != nil || isFinal(err) {
			return err
		}
		// The store was damaged, or the host objects to a commit in it, which it would do at every later fetch too.
		s, req.haves = g.cache.current(), nil
		return g.client.fetch(ctx, req, add)
	})
	if err != nil {
		return nil, err
	}
	if s.overgrown() {
		g.cache.compact(append(r.commitsInUse(), want.commit))
	}
	if tree, err := g.stored(id); tree != nil || err != nil {
		return tree, err
	}
	return g.storedIn(s, id) // Another fetch had the store compacted meanwhile.
}

// sweep marks the cache as in use, and stops listing the refs that none of specs needs.
func (g *gitRepo) sweep(now time.Time, specs []Spec) {
	g.cache.touch(now)
	g.prefixes.keepOnly(specs, now.Add(-sweepEvery))
}
