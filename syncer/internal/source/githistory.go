package source

import (
	"context"
	"io"
	"slices"
	"strings"
	"sync"
	"time"
	"weak"

	"github.com/go-git/go-git/v5/plumbing"
)

const listAllEvery = 10 * time.Minute

// history is what is known of a repository beyond its tips. Only those who need the history wait for its lock.
type history struct {
	// allListedAt is when a hash was last looked for among all refs, in vain.
	allListedAt sync.Map

	mu sync.Mutex
	// commits are all that commitTips lead to.
	commits, commitTips []plumbing.Hash
	// wholeTips are those whose history is in wholeStore, files and all.
	wholeTips  []plumbing.Hash
	wholeStore weak.Pointer[store]
	// tooLarge is kept for a while, as a new commit would not make the history smaller.
	tooLarge   error
	tooLargeAt time.Time
}

// search finds a commit that is named by a short hash, or that the host will not send alone.
// Whatever goes wrong fails only those who asked for it.
func (g *gitRepo) search(ctx context.Context, r *repo, prefix string) (*Tree, error) {
	h := &g.cache.history
	// The hash may be the head of a pull request, but one that is mistyped must not list them all at every retry.
	var within []string
	last, _ := h.allListedAt.Load(prefix)
	if at, _ := last.(time.Time); time.Since(at) < listAllEvery {
		within = []string{branchRefs, tagRefs}
	}
	var listed *refs
	err := r.callAside(ctx, "ls-remote", func(ctx context.Context) (err error) {
		listed, err = g.client.list(ctx, within)
		return err
	})
	if err != nil {
		return nil, err
	}
	if tip := listed.tipWith(prefix); tip != (ref{}) {
		if tree, err := g.fetchCommit(ctx, r, tip, byHash); tree != nil || err != nil {
			return tree, err
		}
	}
	if within == nil {
		h.allListedAt.Store(prefix, time.Now())
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	if tree, err := g.stored(prefix); tree != nil || err != nil {
		return tree, err
	}
	if h.tooLarge != nil && time.Since(h.tooLargeAt) < longestPauseAfter(h.tooLarge) {
		return nil, h.tooLarge
	}
	tips := listed.tips()
	if g.client.canFilter() {
		if tree, err := g.searchCommits(ctx, r, prefix, tips); tree != nil || isFinal(err) || isNotFound(err) {
			return tree, err
		}
	}
	return g.searchWholeHistory(ctx, r, prefix, tips)
}

// searchCommits fetches the history without its files, which is a small part of it, and then the one commit.
func (g *gitRepo) searchCommits(ctx context.Context, r *repo, prefix string, tips []plumbing.Hash) (*Tree, error) {
	h := &g.cache.history
	if len(tips) > 0 && !slices.Equal(tips, h.commitTips) {
		// They stay out of the store, where a commit has all of its files.
		b := newBatch(g.cache.disk)
		defer b.data.close()
		err := g.fetchForSearch(ctx, r, fetchRequest{wants: tips, haves: h.commitTips, commitsOnly: true}, func(pack io.Reader) error {
			return newStore(g.cache.disk.newSpool()).unpack(pack, g.hub.limits, b)
		})
		if err != nil {
			return nil, err
		}
		for _, at := range b.objects {
			if at.kind == plumbing.CommitObject {
				h.commits = append(h.commits, at.hash)
			}
		}
		plumbing.HashesSort(h.commits)
		h.commits, h.commitTips = slices.Compact(h.commits), tips
	}
	has := func(i int) bool { return i < len(h.commits) && strings.HasPrefix(h.commits[i].String(), prefix) }
	i, _ := slices.BinarySearchFunc(h.commits, prefix, func(hash plumbing.Hash, prefix string) int { return strings.Compare(hash.String(), prefix) })
	switch {
	case !has(i):
		return nil, errNoRevision(g.remote.name, prefix)
	case has(i + 1):
		return nil, notFoundError{g.errAmbiguous(prefix)}
	}
	return g.fetchCommit(ctx, r, ref{h.commits[i], h.commits[i]}, byHash)
}

func (g *gitRepo) searchWholeHistory(ctx context.Context, r *repo, prefix string, tips []plumbing.Hash) (*Tree, error) {
	h, s := &g.cache.history, g.cache.current()
	if h.wholeStore != weak.Make(s) {
		h.wholeStore, h.wholeTips = weak.Make(s), nil
	}
	if len(tips) > 0 && !slices.Equal(tips, h.wholeTips) {
		err := g.fetchForSearch(ctx, r, fetchRequest{wants: tips, haves: h.wholeTips}, func(pack io.Reader) error {
			return s.addPack(pack, g.hub.limits, plumbing.ZeroHash)
		})
		if err != nil {
			return nil, err
		}
		h.wholeTips = tips
	}
	tree, err := g.storedIn(s, prefix)
	if tree == nil && err == nil {
		err = errNoRevision(g.remote.name, prefix)
	}
	return tree, err
}

// fetchForSearch remembers that the history is too large.
func (g *gitRepo) fetchForSearch(ctx context.Context, r *repo, req fetchRequest, read func(pack io.Reader) error) error {
	err := g.fetchHistory(ctx, r, req, read)
	if OverLimit(err) {
		g.cache.history.tooLarge, g.cache.history.tooLargeAt = err, time.Now()
	}
	return err
}

func (g *gitRepo) fetchHistory(ctx context.Context, r *repo, req fetchRequest, read func(pack io.Reader) error) error {
	select {
	case r.host.historySlots <- struct{}{}:
		defer func() { <-r.host.historySlots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	return r.fetchAside(ctx, func(ctx context.Context) error { return g.client.fetch(ctx, req, read) })
}
