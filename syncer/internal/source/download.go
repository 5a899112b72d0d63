package source

import (
	"context"
	"maps"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
)

// download is the tree of one commit, chart version or artifact: on its way, at hand, or failed.
// Its fields are guarded by the lock of the repo.
type download struct {
	ended   chan struct{}
	endedAt time.Time
	tree    *Tree

	err       error
	failures  int
	retryAt   time.Time
	announced bool
}

type loadFunc func(ctx context.Context) (*Tree, error)

// tree returns what load gives, which runs once for all who ask for the key. A failure is kept for a while too.
func (c call) tree(ctx context.Context, key string, load loadFunc) (*Tree, error) {
	r := c.repo
	r.mu.Lock()
	d := r.downloads[key]
	if d == nil || d.outdated(c) {
		d = r.startDownload(key, d, load)
	}
	c.held = d
	running := d.endedAt.IsZero()
	r.mu.Unlock()
	if running {
		select {
		case <-d.ended:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return d.tree, d.err
}

func (d *download) outdated(c call) bool {
	switch {
	case d.endedAt.IsZero():
		return false
	case d.err != nil:
		return time.Now().After(d.retryAt) || c.retryIfDown && d.endedAt.Before(c.since)
	}
	return d.tree.objects.retired() || c.hard && d.endedAt.Before(c.since)
}

func (r *repo) startDownload(key string, previous *download, load loadFunc) *download {
	d := &download{ended: make(chan struct{})}
	if previous != nil && previous.err != nil {
		d.failures = previous.failures
	}
	r.downloads[key] = d
	r.hub.background(func(ctx context.Context) {
		tree, err := load(ctx)
		r.mu.Lock()
		defer r.mu.Unlock()
		d.tree, d.err, d.endedAt = tree, err, time.Now()
		if err != nil {
			d.failures++
			d.retryAt = nextTry(d.endedAt, d.failures, err)
		}
		close(d.ended)
	})
	return d
}

// downloadsDue says, once for each, whether a failed download may now be tried again.
func (r *repo) downloadsDue(now time.Time) (due bool) {
	for _, d := range r.downloads {
		if d.err != nil && !d.announced && now.After(d.retryAt) {
			d.announced, due = true, true
		}
	}
	return due
}

// allowRetries is for when the repository has changed, which may have cured the downloads that failed.
func (r *repo) allowRetries() (anyFailed bool) {
	for _, d := range r.downloads {
		if d.err != nil {
			d.retryAt, d.announced, anyFailed = time.Time{}, true, true
		}
	}
	return anyFailed
}

// retryNotFound is for a push, which may have brought a commit to a branch that nobody follows, and that no list shows.
func (r *repo) retryNotFound() {
	for _, d := range r.downloads {
		if isNotFound(d.err) {
			d.retryAt, d.announced = d.endedAt.Add(time.Second), false
		}
	}
}

// commitsInUse returns the commits that users were last given.
func (r *repo) commitsInUse() (commits []plumbing.Hash) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for u := range r.uses {
		if u.held != nil && u.held.tree != nil {
			commits = append(commits, plumbing.NewHash(u.held.tree.Revision.ID))
		}
	}
	return commits
}

// sweep forgets the trees that nobody uses.
func (r *repo) sweep(now time.Time) {
	r.mu.Lock()
	held := map[*download]bool{}
	var specs []Spec
	for u := range r.uses {
		held[u.held], specs = true, append(specs, u.spec)
	}
	maps.DeleteFunc(r.downloads, func(_ string, d *download) bool {
		return !held[d] && !d.endedAt.IsZero() && now.Sub(d.endedAt) > sweepEvery
	})
	r.mu.Unlock()
	if git, ok := r.driver.(*gitRepo); ok {
		git.sweep(now, specs)
	}
}
