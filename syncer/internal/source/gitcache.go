package source

import (
	"context"
	"sync"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
)

// gitCache is shared by all repos with one URL and credential, since its file can have only one writer.
type gitCache struct {
	disk *disk
	path string
	// Fetches take turns, so that each brings only what the last one did not.
	// One that has waited too long takes a spare turn. Commits that are named by a hash have their own,
	// so that no number of slow ones holds up a branch.
	turn, spareForTips, spareForHashes chan struct{}
	history                            history

	mu    sync.Mutex
	store *store
}

func newGitCache(d *disk, path string) *gitCache {
	return &gitCache{disk: d, path: path, turn: make(chan struct{}, 1), spareForTips: make(chan struct{}, 1), spareForHashes: make(chan struct{}, 1)}
}

// current returns the store, which is a new one if the last was retired.
func (c *gitCache) current() *store {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.store == nil || c.store.retired() {
		c.store = newStore(c.disk.openSpool(c.path))
	}
	return c.store
}

func (c *gitCache) takeTurn(ctx context.Context, spareTurn chan struct{}) (end func(), err error) {
	var spare chan struct{}
	for waited := time.After(patience); ; {
		select {
		case c.turn <- struct{}{}:
			return func() { <-c.turn }, nil
		case spare <- struct{}{}:
			return func() { <-spare }, nil
		case <-waited:
			spare = spareTurn
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// compact replaces an overgrown store with one that holds only the commits in use, and the newest. It needs no network.
func (c *gitCache) compact(inUse []plumbing.Hash) {
	c.mu.Lock()
	defer c.mu.Unlock()
	old := c.store
	if old == nil || old.retired() || !old.overgrown() {
		return
	}
	var newest plumbing.Hash
	if recent := old.recent(); len(recent) > 0 {
		newest = recent[len(recent)-1]
	}
	b, err := old.extract(append(inUse, newest))
	// If anything fails, what is needed is fetched again.
	old.retire()
	if err != nil {
		return
	}
	defer b.data.close()
	c.store = newStore(c.disk.openSpool(c.path))
	_ = c.store.add(b, newest)
}

func (c *gitCache) touch(now time.Time) {
	if !c.mu.TryLock() {
		return // It is being opened or compacted.
	}
	defer c.mu.Unlock()
	if c.store != nil {
		c.store.touch(now)
	}
}
