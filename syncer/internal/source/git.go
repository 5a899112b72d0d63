package source

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
)

var shortHash = regexp.MustCompile(`^[0-9a-fA-F]{7,39}$`)

// gitRepo keeps no refs on disk, only objects, so no push can leave it in a state that a fetch trips over.
type gitRepo struct {
	remote *remote
	limits Limits
	wire   gitWire
	refs   atomic.Pointer[refs]
	*gitCache
}

// gitCache is shared by all repos with one URL and credential, since its file can have only one writer.
type gitCache struct {
	path string
	// writing is held for a whole fetch. Only downloads wait for it; readers of trees never do.
	writing sync.Mutex
	store   *store
	// deep are the commits and tags whose whole history is in the store.
	deep []plumbing.Hash
}

func newGitRepo(at *remote, hub *Hub) *gitRepo {
	cache := &gitCache{path: filepath.Join(hub.dir, storesDir, at.storeKey)}
	g := &gitRepo{remote: at, limits: hub.limits, wire: &gitHTTP{remote: at}, gitCache: cache}
	if at.url.Scheme == "ssh" {
		g.wire = &gitSSH{remote: at, dir: hub.dir}
	}
	return g
}

func (g *gitRepo) check(ctx context.Context) error {
	_, err := g.wire.advertised(ctx)
	return err
}

func (g *gitRepo) list(ctx context.Context) (bool, error) {
	advertised, err := g.wire.advertised(ctx)
	if err != nil {
		return false, err
	}
	next := newRefs(advertised)
	if last := g.refs.Load(); last != nil && maps.Equal(last.byName, next.byName) {
		return false, nil
	}
	g.refs.Store(next)
	return true, nil
}

func (g *gitRepo) open(ctx context.Context, c call, spec Spec) (*Tree, error) {
	if len(spec.Revision) == 40 && plumbing.IsHash(spec.Revision) {
		return g.openCommit(ctx, c, ref{commit: plumbing.NewHash(spec.Revision)})
	}
	if err := c.follow(ctx); err != nil {
		return nil, err
	}
	if found, ok := g.refs.Load().resolve(spec.Revision, spec.TagPrefix); ok {
		return g.openCommit(ctx, c, found)
	}
	if !shortHash.MatchString(spec.Revision) {
		return nil, errNoRevision(g.remote.name, spec.Revision)
	}
	prefix := strings.ToLower(spec.Revision)
	return c.tree(ctx, prefix, func(ctx context.Context) (*Tree, error) { return g.load(ctx, c.repo, prefix, ref{}) })
}

func errNoRevision(url, revision string) error {
	if revision == "" || revision == "HEAD" {
		return fmt.Errorf("revision HEAD was not found: %s is empty or has no default branch; push one, or set targetRevision", url)
	}
	return fmt.Errorf("revision %q was not found: %s has no such branch, tag or commit; push it, or change targetRevision", revision, url)
}

func (g *gitRepo) openCommit(ctx context.Context, c call, want ref) (*Tree, error) {
	id := hex.EncodeToString(want.commit[:])
	return c.tree(ctx, id, func(ctx context.Context) (*Tree, error) { return g.load(ctx, c.repo, id, want) })
}

// load returns the commit whose hash begins with prefix. It tries the store, then that commit alone, then all history.
func (g *gitRepo) load(ctx context.Context, r *repo, prefix string, want ref) (*Tree, error) {
	g.writing.Lock()
	defer g.writing.Unlock()
	if err := g.openStore(); err != nil {
		return nil, fmt.Errorf("open the cache of %s: %w", g.remote.name, err)
	}
	if tree, err := g.stored(prefix); tree != nil || err != nil {
		return tree, err
	}
	if err := r.listed(ctx, time.Time{}, false); err != nil {
		return nil, err
	}
	if want.tip.IsZero() {
		want = cmp.Or(g.refs.Load().tipWith(prefix), want)
	}
	if !want.commit.IsZero() {
		err := r.fetch(ctx, func(ctx context.Context) error { return g.fetchOne(ctx, want) })
		if err != nil && !g.mayBeHidden(ctx, r, want, err) {
			return nil, err
		}
		if tree, err := g.stored(prefix); tree != nil || err != nil {
			return tree, err
		}
	}
	return g.loadFromHistory(ctx, r, prefix)
}

// mayBeHidden says whether a fetch may have failed only because the commit is not, or no longer, at a tip.
// Servers differ in how they refuse that.
func (g *gitRepo) mayBeHidden(ctx context.Context, r *repo, want ref, err error) bool {
	if OverLimit(err) || isUnreachable(err) {
		return false
	}
	return want.tip.IsZero() || r.listed(ctx, time.Now(), false) == nil && g.refs.Load().tipWith(want.commit.String()) == ref{}
}

func (g *gitRepo) loadFromHistory(ctx context.Context, r *repo, prefix string) (*Tree, error) {
	if err := r.listed(ctx, time.Now(), false); err != nil {
		return nil, err
	}
	if tips := g.refs.Load().tips(); !slices.Equal(tips, g.deep) && len(tips) > 0 {
		err := r.fetch(ctx, func(ctx context.Context) error {
			return g.fetch(ctx, wish{wants: tips, haves: g.deep}, plumbing.ZeroHash)
		})
		if err != nil {
			return nil, err
		}
		g.deep = tips
	}
	tree, err := g.stored(prefix)
	if tree == nil && err == nil {
		err = errNoRevision(g.remote.name, prefix)
	}
	return tree, err
}

func (g *gitRepo) openStore() (err error) {
	if g.store == nil || g.store.retired() {
		g.deep = nil
		g.store, err = openStore(g.path)
	}
	return err
}

// stored returns nil if the commit is not in the store.
func (g *gitRepo) stored(prefix string) (*Tree, error) {
	found := g.store.commitsWith(prefix)
	if len(found) > 1 {
		return nil, fmt.Errorf("more than one commit of %s begins with %s; give more digits", g.remote.name, prefix)
	}
	if len(found) == 0 {
		return nil, nil // Absence is the usual reason to fetch.
	}
	tree, err := g.store.tree(found[0])
	if errors.Is(err, ErrDamaged) {
		return nil, g.openStore()
	}
	if err != nil {
		return nil, err
	}
	tree.lfs = g.remote.config.EnableLFS
	return tree, nil
}

func (g *gitRepo) fetchOne(ctx context.Context, want ref) error {
	w := wish{wants: []plumbing.Hash{want.commit}, haves: g.store.recent(), shallow: true}
	if !want.tip.IsZero() {
		w.wants[0] = want.tip
	}
	err := g.fetch(ctx, w, want.commit)
	if err == nil || len(w.haves) == 0 || ctx.Err() != nil || OverLimit(err) || isUnreachable(err) || g.openStore() != nil {
		return err
	}
	// The store was damaged, or the host objects to a commit in it, which it would do at every later fetch too.
	w.haves = nil
	return g.fetch(ctx, w, want.commit)
}

func (g *gitRepo) fetch(ctx context.Context, w wish, commit plumbing.Hash) error {
	return g.wire.exchange(ctx, g.refs.Load().capabilities, w, func(req *packp.UploadPackRequest, answer io.Reader) error {
		pack, err := packOf(req, answer)
		if err != nil {
			return err
		}
		return g.store.addPack(pack, g.limits, commit)
	})
}

// tidy marks the store as in use, and retires it if it is mostly dead weight.
func (g *gitRepo) tidy(now time.Time) {
	if !g.writing.TryLock() {
		return
	}
	defer g.writing.Unlock()
	if g.store != nil {
		g.store.tidy(now)
	}
}
