// Package source turns a git repository, a chart repository, an OCI registry or a URL into a tree of files at a revision.
//
// A repository is asked once, however many apps use it, and its answer is kept until the next poll or webhook.
// Work on the network belongs to no caller: one that gives up only stops waiting. Each host and port has its own
// limit of calls, and while a repository is known to be down its callers get the cause at once.
package source

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"headway/syncer/model"
)

const (
	tickEvery = 500 * time.Millisecond
	// keepUnused lets a repository outlive a preview, so that the app made from it finds the repository warm.
	keepUnused = 5 * time.Second
	sweepEvery = time.Minute
)

// Options configure a Hub.
type Options struct {
	// Dir is a private cache. Anything in it may be deleted while Headway is stopped.
	Dir    string
	Limits Limits
	Log    *slog.Logger
	// OnRequest is told of every call to a repository.
	OnRequest func(Request)
}

// Hub holds every repository in use.
type Hub struct {
	disk       *disk
	limits     Limits
	log        *slog.Logger
	onRequest  func(Request)
	webhooks   chan struct{}
	rateLimits rateLimits

	life context.Context // Calls to a repository are shared, and end with the Hub rather than with a caller.
	stop context.CancelFunc
	// starting orders the start of background work against the wait for it.
	starting sync.Mutex
	work     sync.WaitGroup

	mu    sync.Mutex
	repos map[string]*repo
	hosts map[string]*host
}

// New returns a Hub. It polls and retries only while Run runs.
func New(o Options) *Hub {
	life, stop := context.WithCancel(context.Background())
	log := cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	hub := &Hub{
		disk: newDisk(o.Dir, log), limits: o.Limits.withDefaults(), log: log, onRequest: o.OnRequest,
		rateLimits: rateLimits{waits: map[quota]map[string]rateLimitError{}},
		webhooks:   make(chan struct{}, 1), life: life, stop: stop, repos: map[string]*repo{}, hosts: map[string]*host{},
	}
	if hub.onRequest == nil {
		hub.onRequest = func(Request) {}
	}
	return hub
}

// Run polls, retries and drops what is no longer used, until ctx ends. Then it ends every call.
func (h *Hub) Run(ctx context.Context) error {
	defer h.shutDown()
	h.background(h.disk.watch)
	tick, sweep := time.NewTicker(tickEvery), time.NewTicker(sweepEvery)
	defer tick.Stop()
	defer sweep.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case now := <-tick.C:
			h.dropUnused(now)
			for _, r := range h.all() {
				r.tick(now)
			}
		case now := <-sweep.C:
			for _, r := range h.all() {
				r.sweep(now)
			}
			h.rateLimits.sweep(now)
			removeOldStores(h.disk.dir, now)
		}
	}
}

func (h *Hub) shutDown() {
	h.starting.Lock()
	h.stop()
	h.starting.Unlock()
	h.work.Wait()
	for _, r := range h.all() {
		r.remote.close()
	}
}

// background runs work until it ends or the Hub stops. After that, work still runs, to tell its waiters so.
func (h *Hub) background(work func(ctx context.Context)) {
	h.starting.Lock()
	defer h.starting.Unlock()
	if h.life.Err() != nil {
		go work(h.life)
		return
	}
	h.work.Go(func() { work(h.life) })
}

func (h *Hub) all() []*repo {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Values(h.repos))
}

// join adds u to the users of the repository that remote reaches.
func (h *Hub) join(u *use, at *remote) *repo {
	h.mu.Lock()
	defer h.mu.Unlock()
	r := h.repos[at.key]
	if r == nil {
		if h.hosts[at.hostPort()] == nil {
			h.hosts[at.hostPort()] = newHost(at.hostPort(), h.log)
		}
		r = newRepo(h, h.hosts[at.hostPort()], at)
		h.shareCache(r)
		h.repos[at.key] = r
	}
	r.add(u)
	return r
}

func (h *Hub) shareCache(r *repo) {
	git, isGit := r.driver.(*gitRepo)
	for _, other := range h.repos {
		if twin, ok := other.driver.(*gitRepo); ok && isGit && twin.cache.path == git.cache.path {
			git.cache = twin.cache
			return
		}
	}
}

// Disk says whether the cache's directory takes writes. While it does not, downloads are kept in memory.
func (h *Hub) Disk() model.Contact { return h.disk.status() }

// dropReplacedCache removes the cache of a dropped repository that is now read with other credentials.
// A token that is replaced every hour would else leave a copy each time.
func (h *Hub) dropReplacedCache(dropped *repo) {
	git, isGit := dropped.driver.(*gitRepo)
	if !isGit {
		return
	}
	replaced := false
	for _, r := range h.repos {
		if other, ok := r.driver.(*gitRepo); ok && other.cache == git.cache {
			return
		} else if ok && other.remote.url.String() == git.remote.url.String() {
			replaced = replaced || other.refs.Load() != nil
		}
	}
	if replaced {
		_ = os.Remove(git.cache.path)
	}
}

// Limits returns the limits in force.
func (h *Hub) Limits() Limits { return h.limits }

func (h *Hub) dropUnused(now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	used := map[*host]bool{}
	for key, r := range h.repos {
		if r.unused(now) {
			delete(h.repos, key)
			r.remote.close()
			h.dropReplacedCache(r)
			continue
		}
		used[r.host] = true
	}
	maps.DeleteFunc(h.hosts, func(_ string, h *host) bool { return !used[h] })
}

// Refresh reads again the repositories with the host and path of any of urls, whatever their scheme, user and port.
// It does not wait. Their watchers are notified if something has moved.
func (h *Hub) Refresh(urls []string) {
	pushed := map[string]bool{}
	for _, url := range urls {
		pushed[pushName(url)] = true
	}
	for _, r := range h.all() {
		if !pushed[r.pushName] {
			continue
		}
		r.refresh()
		select {
		case h.webhooks <- struct{}{}:
		default:
		}
	}
}

// Webhooks receives when a repository in use was refreshed, which means that a render is likely to follow.
func (h *Hub) Webhooks() <-chan struct{} { return h.webhooks }

// LastChanges returns, for each git repository in use whose URL matches, when it was last found to have changed.
// A repository that is read under several URLs or credentials has an entry for each, as each hears of commits by itself.
func (h *Hub) LastChanges(matches func(url string) bool) []time.Time {
	var times []time.Time
	for _, r := range h.all() {
		if r.remote.kind == Git && matches(r.remote.name) {
			r.mu.Lock()
			times = append(times, r.movedAt)
			r.mu.Unlock()
		}
	}
	return times
}

// Status lists the repositories in use, by URL. Plain files are listed only while they fail.
func (h *Hub) Status() []model.Repository {
	var list []model.Repository
	for _, r := range h.all() {
		if status := r.status(); r.remote.kind != URL || status.Error != "" {
			list = append(list, status)
		}
	}
	// A failing entry goes first, and so stands for all that differ only by credential or by OCI tag.
	slices.SortFunc(list, func(a, b model.Repository) int {
		return cmp.Or(cmp.Compare(a.URL, b.URL), cmp.Compare(a.Project, b.Project), cmp.Compare(b.Error, a.Error))
	})
	var merged []model.Repository
	for _, next := range list {
		if n := len(merged); n == 0 || merged[n-1].URL != next.URL || merged[n-1].Project != next.Project {
			merged = append(merged, next)
		}
		last := &merged[len(merged)-1]
		last.Apps = slices.Compact(slices.Sorted(slices.Values(slices.Concat(last.Apps, next.Apps))))
	}
	return merged
}
