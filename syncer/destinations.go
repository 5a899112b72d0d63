package syncer

import (
	"context"
	"fmt"
	"sync"

	"headway/syncer/api"
	"headway/syncer/internal/cluster"
	"headway/syncer/internal/settings"
	"headway/syncer/model"
)

// destinations runs one cluster.Cluster for each cluster in the settings, and replaces it when its Secret changes.
type destinations struct {
	engine *Engine

	mu sync.Mutex
	// start is set while run is.
	start    func(*cluster.Cluster) (stop func())
	byDigest map[string]*destination
	// settingsDigest is that of the rules by which the clusters last cut their objects.
	settingsDigest string
}

type destination struct {
	settings.Cluster
	// live is nil when err says why the Secret cannot be used.
	live  *cluster.Cluster
	err   error
	stop  func()
	turns turnstile
}

func (d *destinations) run(ctx context.Context) error {
	var running sync.WaitGroup
	d.mu.Lock()
	d.start = func(c *cluster.Cluster) func() {
		ctx, stop := context.WithCancel(ctx)
		running.Go(func() { _ = c.Run(ctx) }) // It ends only with its context.
		return stop
	}
	d.mu.Unlock()
	d.engine.settingsChanged()
	<-ctx.Done()
	d.mu.Lock()
	d.start = nil
	d.mu.Unlock()
	running.Wait()
	return nil
}

func (d *destinations) update() {
	d.mu.Lock()
	defer d.mu.Unlock()
	snapshot, err := d.engine.settings.whole()
	if err != nil || d.start == nil {
		return
	}
	wanted := map[string]*destination{}
	for _, config := range snapshot.Clusters {
		if wanted[config.Digest] != nil {
			continue
		}
		kept := d.byDigest[config.Digest]
		if kept == nil {
			kept = d.open(config)
		} else if kept.live != nil && snapshot.Digest != d.settingsDigest {
			kept.live.SettingsChanged()
		}
		wanted[config.Digest] = kept
	}
	for digest, old := range d.byDigest {
		if wanted[digest] == nil && old.live != nil {
			old.stop()
		}
	}
	d.byDigest, d.settingsDigest = wanted, snapshot.Digest
}

func (d *destinations) open(config settings.Cluster) *destination {
	e, dest := d.engine, &destination{Cluster: config}
	rest, err := config.RESTConfig(e.config.REST)
	if err == nil {
		dest.live, err = cluster.New(cluster.Config{
			Name: config.Name, Server: config.Server, REST: rest,
			Namespaces: config.Namespaces, ClusterResources: config.ClusterResources,
			Settings: e.settings.snapshot, Log: e.log,
			OnRequest: func(req cluster.Request) {
				if e.metrics.kubeRequest(req); req.Verb == "Patch" && req.Code != 0 {
					dest.turns.moved()
				}
			},
		})
	}
	if err != nil {
		dest.err = &model.Fault{Subject: "cluster " + config.Name, Err: err}
		return dest
	}
	dest.stop = d.start(dest.live)
	return dest
}

// find returns where an app deploys to.
func (d *destinations) find(snapshot *settings.Snapshot, spec *api.ApplicationSpec) (*destination, error) {
	config, err := snapshot.Cluster(spec.Destination, spec.ProjectName())
	if err != nil {
		return nil, invalidSpec{err}
	}
	dest := d.all()[config.Digest]
	if dest == nil {
		d.update() // The snapshot is a moment ahead.
		if dest = d.all()[config.Digest]; dest == nil {
			return nil, fmt.Errorf("cluster %s is being replaced", config.Name)
		}
	}
	return dest, dest.err
}

// all returns a map that is replaced, never changed.
func (d *destinations) all() map[string]*destination {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.byDigest
}
