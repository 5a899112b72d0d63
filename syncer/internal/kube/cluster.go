// Package kube is the one Kubernetes client. A Client sends requests. A Cluster adds what a destination needs:
// discovery, watches, dry runs, applies and field ownership.
//
// A Cluster watches the kinds that its views need, and keeps a small Entry for each object. That
// cache is a hint: whatever decides a deletion asks the API server. Every call has a deadline and
// fails at once while the cluster is known to be down, and each kind and namespace fails alone.
package kube

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/rest"

	"headway/syncer/changes"
	"headway/syncer/internal/config/settings"
	"headway/syncer/model"
)

// Config says how to reach a cluster, and which parts of it may be used.
type Config struct {
	Name, Server string
	REST         *rest.Config
	// Namespaces, if any, are the only ones in use. Cluster-scoped objects then need ClusterResources.
	Namespaces       []string
	ClusterResources bool
	Settings         func() *settings.Snapshot
	Log              *slog.Logger
	// OnRequest, if set, is told of each call about objects. It must not block.
	OnRequest func(Request)
}

// Request is a finished call. App is empty for a list or a watch, and Code is 0 when there was no answer.
type Request struct {
	App, Verb, Kind, Namespace string
	Code                       int
	DryRun                     bool
}

// Cluster is a connection to one API server. It does nothing until Run is called.
type Cluster struct {
	config   Config
	log      *slog.Logger
	timing   timing
	client   *Client
	lanes    *lanes
	catalog  atomic.Pointer[catalog]
	probeNow chan struct{}
	startNow chan struct{}
	// probed is raised after each probe, and moved after a change of the catalog or the contact.
	probed, moved signal
	// probesBegun and probesEnded let a caller wait for a probe that began after it asked.
	probesBegun, probesEnded atomic.Uint64
	// unusable is why no call is tried now.
	unusable atomic.Pointer[model.Fault]
	search   *search

	mu      sync.RWMutex
	contact model.Contact
	views   map[*View]struct{}
	watches map[scope]*kindWatch
	follows map[*follower]struct{}
	index   index
	// cutWith is the settings that the entries were cut under.
	cutWith *settings.Snapshot
}

// New prepares a connection, and sends nothing.
func New(config Config) (*Cluster, error) {
	client, err := NewClient(config.REST)
	if err != nil {
		return nil, fmt.Errorf("cluster %s: %w", config.Server, err)
	}
	c := &Cluster{
		config:   config,
		log:      config.Log.With("cluster", config.Name, "server", config.Server),
		timing:   defaultTiming,
		client:   client,
		lanes:    newLanes(),
		probeNow: make(chan struct{}, 1),
		startNow: make(chan struct{}, 1),
		views:    map[*View]struct{}{},
		watches:  map[scope]*kindWatch{},
		follows:  map[*follower]struct{}{},
		index:    newIndex(),
		search:   newSearch(),
	}
	client.onReply = c.count
	return c, nil
}

// Run keeps discovery and the watches going until ctx ends. It leaves no connection open, and later calls fail.
func (c *Cluster) Run(ctx context.Context) error {
	var running sync.WaitGroup
	running.Go(func() { c.keepProbing(ctx) })
	running.Go(func() { c.keepSearching(ctx) })
	for ctx.Err() == nil {
		c.startWatches(ctx, &running)
		select {
		case <-c.startNow:
		case <-ctx.Done():
		}
	}
	running.Wait()
	c.unusable.Store(c.fault(errClosed))
	c.client.Close()
	c.moved.raise()
	c.probed.raise()
	return nil
}

func (c *Cluster) startWatches(ctx context.Context, running *sync.WaitGroup) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, watch := range c.watches {
		if watch.stop == nil {
			ctx, stop := context.WithCancel(ctx)
			watch.stop = stop
			running.Go(func() {
				defer stop()
				watch.stream.run(ctx)
			})
		}
	}
}

// SettingsChanged lists everything again if the tracking or health rules differ from those in use.
func (c *Cluster) SettingsChanged() {
	now := c.config.Settings()
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.cutWith
	if c.cutWith = now; before == nil || (before.Tracking == now.Tracking && before.Health.Digest() == now.Health.Digest()) {
		return
	}
	for _, watch := range c.watches {
		watch.invalidate()
	}
}

// Relist reads discovery and every watched kind again.
func (c *Cluster) Relist() {
	changes.Wake(c.probeNow)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, watch := range c.watches {
		watch.invalidate()
	}
}

// Status is how the cluster and each of its watches are doing.
func (c *Cluster) Status() model.Cluster {
	status := model.Cluster{Name: c.config.Name, Server: c.config.Server, Namespaces: c.config.Namespaces}
	if catalog := c.catalog.Load(); catalog != nil {
		status.Version, status.Kinds, status.APIVersions = catalog.version, len(catalog.preferred), catalog.apiVersions
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	status.Contact = c.contact
	for view := range c.views {
		status.Apps = append(status.Apps, view.app)
	}
	slices.Sort(status.Apps)
	status.Apps = slices.Compact(status.Apps)
	for _, watch := range c.watches {
		status.Watches = append(status.Watches, watch.stream.status(len(watch.slots)+len(watch.stubs)))
	}
	for follower := range c.follows {
		status.Watches = append(status.Watches, follower.stream.status(int(follower.count.Load())))
	}
	slices.SortFunc(status.Watches, func(a, b model.Watch) int {
		return strings.Compare(a.Kind+" "+a.Group+" "+a.Namespace, b.Kind+" "+b.Group+" "+b.Namespace)
	})
	return status
}

// reaches says why an object is outside the part of the cluster that may be used.
func (c *Cluster) reaches(ref model.Ref) error {
	allowed := c.config.Namespaces
	switch {
	case len(allowed) == 0, ref.Namespace == "" && c.config.ClusterResources, slices.Contains(allowed, ref.Namespace):
		return nil
	case ref.Namespace == "":
		return model.Errorf(model.Refused, `%s is cluster-scoped, and %s is limited to namespaces. Set clusterResources to "true" in its Secret`, ref.Kind, c.name())
	}
	return model.Errorf(model.Refused, "namespace %s is not among those of %s (%s). Add it to namespaces in the cluster's Secret",
		ref.Namespace, c.name(), strings.Join(allowed, ", "))
}

// signal wakes all who wait for it. Take the channel before reading the state that it stands for.
type signal struct {
	mu   sync.Mutex
	next chan struct{}
}

func (s *signal) wait() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

func (s *signal) raise() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}
