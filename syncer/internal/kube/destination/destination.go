// Package destination runs one cluster.Cluster for each cluster in the settings, replaces it when
// its Secret changes, and keeps each app's view on the present one.
package destination

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/config/settingsfeed"
	"headway/syncer/internal/credentials"
	"headway/syncer/internal/kube"
	"headway/syncer/model"
)

// Destination is a cluster under one version of its Secret.
type Destination struct {
	settings.Cluster
	// Serial tells it from every other that the Pool has opened. It counts from 1.
	Serial uint64
	// Live is nil when Err says why the Secret cannot be used.
	Live  *kube.Cluster
	Err   error
	Syncs SyncLimiter

	stop func()
}

// Pool holds every Destination. Its methods are safe for concurrent use.
type Pool struct {
	// Local reaches the cluster that Headway runs in.
	Local     *rest.Config
	Settings  *settingsfeed.Feed
	OnRequest func(kube.Request)
	// Runs tells the clusters that stay open. Another replica's is opened when a plan needs it.
	Runs func(server string) bool
	// NoCommands refuses a cluster whose Secret names a program to run.
	NoCommands bool
	Log        *slog.Logger

	mu sync.Mutex
	// start is set while Run is.
	start    func(*kube.Cluster) (stop func())
	opened   uint64
	byDigest map[string]*Destination
	// settingsDigest is that of the rules by which the clusters last cut their objects.
	settingsDigest string
	// borrowed has when each cluster of another replica was last asked for.
	borrowed map[string]time.Time
}

// Run keeps the clusters running until ctx ends. It calls started once Update takes effect.
func (d *Pool) Run(ctx context.Context, started func()) error {
	var running sync.WaitGroup
	d.mu.Lock()
	d.start = func(c *kube.Cluster) func() {
		ctx, stop := context.WithCancel(ctx)
		running.Go(func() { _ = c.Run(ctx) }) // It ends only with its context.
		return stop
	}
	d.mu.Unlock()
	started()
	<-ctx.Done()
	d.mu.Lock()
	d.start = nil
	d.mu.Unlock()
	running.Wait()
	return nil
}

// borrowFor is longer than a plan may take.
const borrowFor = 11 * time.Minute

// Update follows a change of the settings, or of what Runs says.
func (d *Pool) Update() {
	d.mu.Lock()
	defer d.mu.Unlock()
	snapshot, err := d.Settings.Whole()
	if err != nil || d.start == nil {
		return
	}
	wanted := map[string]*Destination{}
	maps.DeleteFunc(d.borrowed, func(_ string, at time.Time) bool { return time.Since(at) > borrowFor })
	for _, config := range snapshot.Clusters {
		if wanted[config.Digest] != nil || !d.Runs(config.Server) && d.borrowed[config.Server].IsZero() {
			continue
		}
		kept := d.byDigest[config.Digest]
		if kept == nil {
			kept = d.open(config)
		} else if kept.Live != nil && snapshot.Digest != d.settingsDigest {
			kept.Live.SettingsChanged()
		}
		wanted[config.Digest] = kept
	}
	for digest, old := range d.byDigest {
		if wanted[digest] == nil && old.Live != nil {
			old.stop()
		}
	}
	d.byDigest, d.settingsDigest = wanted, snapshot.Digest
}

func (d *Pool) open(config settings.Cluster) *Destination {
	d.opened++
	dest := &Destination{Cluster: config, Serial: d.opened}
	connection, err := credentials.ForCluster(config, d.Local)
	if command := config.ExecCommand(); d.NoCommands && command != "" {
		err = fmt.Errorf("its Secret names the command %s, which a check does not run", command)
	}
	if err == nil {
		dest.Live, err = kube.New(kube.Config{
			Name: config.Name, Server: config.Server, REST: connection,
			Namespaces: config.Namespaces, ClusterResources: config.ClusterResources,
			Settings: d.Settings.Snapshot, Log: d.Log,
			OnRequest: func(req kube.Request) {
				d.OnRequest(req)
				dest.Syncs.see(req)
			},
		})
	}
	if err != nil {
		dest.Err = &model.Fault{Kind: model.FaultCluster, Subject: "cluster " + config.Name, Err: err}
		return dest
	}
	dest.stop = d.start(dest.Live)
	return dest
}

// Find returns the destination with these settings. If its Secret cannot be used, it returns that error too.
func (d *Pool) Find(config settings.Cluster) (*Destination, error) {
	if !d.Runs(config.Server) {
		d.mu.Lock()
		if d.borrowed == nil {
			d.borrowed = map[string]time.Time{}
		}
		d.borrowed[config.Server] = time.Now()
		d.mu.Unlock()
	}
	dest := d.All()[config.Digest]
	if dest == nil {
		d.Update() // The caller's settings are a moment ahead.
		if dest = d.All()[config.Digest]; dest == nil {
			return nil, fmt.Errorf("cluster %s is being replaced", config.Name)
		}
	}
	return dest, dest.Err
}

// All returns a map that is replaced, never changed.
func (d *Pool) All() map[string]*Destination {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.byDigest
}

// Link is an app's view of its destination, which is opened again when the cluster's Secret changes. Its zero value is ready.
type Link struct {
	mu     sync.Mutex
	dest   *Destination
	view   *kube.View
	closed bool
}

// To returns the app's view of dest, and closes one of any other. notify is as for cluster.Cluster.Open.
func (l *Link) To(dest *Destination, id string, notify func()) (*kube.View, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil, model.Errorf(model.NotFound, "the app %s has gone", id)
	}
	if l.dest != dest {
		if l.view != nil {
			l.view.Close()
		}
		l.dest, l.view = dest, dest.Live.Open(id, notify)
	}
	return l.view, nil
}

// Current is nil before the first To, and after Close.
func (l *Link) Current() *Destination {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.dest
}

// Close ends the view for good.
func (l *Link) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.view != nil {
		l.view.Close()
	}
	l.dest, l.view, l.closed = nil, nil, true
}
