package kube

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/backoff"
	"headway/syncer/changes"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

const (
	// searchParallel is how many kinds are listed at a time.
	searchParallel = 4
	// searchRest is how many times its own duration a search is followed by none that can wait.
	searchRest = 10
	// searchRetry is the longest that a kind which could not be listed goes without another try.
	searchRetry = 2 * time.Minute
)

// search finds the tracked objects of kinds that are not watched, by listing their metadata. One serves all apps of a cluster.
type search struct {
	soon, now chan struct{}
	// begun and ended let a caller wait for a search that began after it asked.
	begun, ended atomic.Uint64
	done         signal
	// found is by app. It is never changed once stored.
	found atomic.Pointer[map[string][]unexpected]
}

// unexpected is a tracked object of a kind that was not watched.
type unexpected struct {
	ref model.Ref
	uid types.UID
}

func newSearch() *search {
	s := &search{soon: make(chan struct{}, 1), now: make(chan struct{}, 1)}
	s.found.Store(&map[string][]unexpected{})
	return s
}

// SearchSoon asks for a search. The view is notified if that finds anything of its app.
func (v *View) SearchSoon() { changes.Wake(v.cluster.search.soon) }

// SearchNow waits a bounded time for a search that begins after the call.
func (v *View) SearchNow(ctx context.Context) {
	s := v.cluster.search
	ctx, cancel := context.WithTimeout(ctx, v.cluster.timing.firstList)
	defer cancel()
	next := s.begun.Load() + 1
	changes.Wake(s.now)
	for done := s.done.wait(); s.ended.Load() < next && ctx.Err() == nil; done = s.done.wait() {
		pause(ctx, time.Hour, done)
	}
}

// Found returns the app's objects that the last search found. Tracked has them once Watch has named them.
func (v *View) Found() []model.Ref {
	v.cluster.mu.RLock()
	defer v.cluster.mu.RUnlock()
	var refs []model.Ref
	for _, object := range (*v.cluster.search.found.Load())[v.app] {
		// Some APIs show the objects of another group once more.
		if known := v.cluster.index.byUID[object.uid]; known == nil || known.Ref == object.ref {
			refs = append(refs, object.ref)
		}
	}
	return refs
}

func (c *Cluster) keepSearching(ctx context.Context) {
	s := c.search
	var restUntil time.Time
	var due <-chan time.Time
	for {
		select {
		case <-s.now:
		case <-s.soon:
			pause(ctx, time.Until(restUntil), s.now)
		case <-due:
		case <-ctx.Done():
			return
		}
		for _, asked := range []chan struct{}{s.soon, s.now} {
			select {
			case <-asked:
			default:
			}
		}
		number, began := s.begun.Add(1), time.Now()
		period := c.timing.relist
		if !c.searchOnce(ctx) {
			period = min(period, searchRetry)
		}
		rest := max(c.timing.searchGap, searchRest*time.Since(began))
		restUntil, due = time.Now().Add(min(rest, period)), time.After(backoff.Jitter(period))
		s.ended.Store(number)
		s.done.raise()
	}
}

// searchOnce reports whether every kind answered. One that Headway may not list holds nothing that it could prune.
func (c *Cluster) searchOnce(ctx context.Context) bool {
	tracking := c.config.Settings().Tracking
	var mu sync.Mutex
	found := map[string][]unexpected{}
	var group errgroup.Group
	group.SetLimit(searchParallel)
	for _, list := range c.unwatched() {
		group.Go(func() error {
			_, err := c.listObjects(ctx, list, func(obj *unstructured.Unstructured) {
				if app := appOf(obj, tracking); app != "" && len(obj.GetOwnerReferences()) == 0 {
					mu.Lock()
					defer mu.Unlock()
					found[app] = append(found[app], unexpected{manifest.RefOf(obj), obj.GetUID()})
				}
			})
			if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsMethodNotSupported(err) {
				return nil
			}
			return err
		})
	}
	err := group.Wait()
	if err != nil && ctx.Err() == nil {
		c.log.Debug("cannot search every kind for tracked objects", "error", err)
	}
	c.search.found.Store(&found)
	c.mu.RLock()
	defer c.mu.RUnlock()
	for app := range found {
		for _, view := range c.index.viewsOf[app] {
			view.notify()
		}
	}
	return err == nil
}

// unwatched returns a list call for each scope that may hold a tracked object and has no watch.
func (c *Cluster) unwatched() []call {
	catalog, settings := c.catalog.Load(), c.config.Settings()
	c.mu.RLock()
	defer c.mu.RUnlock()
	if catalog == nil || len(c.views) == 0 {
		return nil
	}
	var lists []call
	for kind, served := range catalog.preferred {
		isEvent := kind.Kind == "Event" && BuiltIn(kind.Group)
		if !served.watchable || isEvent || kind == crdKind || catalog.unavailable[kind.Group] || settings.Excluded(c.config.Server, kind) {
			continue
		}
		namespaces := c.config.Namespaces
		if len(namespaces) == 0 || !served.namespaced {
			namespaces = []string{""}
		}
		for _, namespace := range namespaces {
			ref := model.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: namespace}
			if c.reaches(ref) == nil && c.watches[c.scopeOf(ref)] == nil {
				lists = append(lists, call{resource: served, namespace: namespace, header: http.Header{"Accept": {metadataListType}}})
			}
		}
	}
	return lists
}
