// Package render turns an app's sources into manifests.
//
// Helm, Kustomize, Jsonnet and YAML itself run in a few child processes, which can be killed and have a memory cap.
// A child asks this package for every input, and its result is kept with that list. The result stands for as long
// as the same questions get the same answers, so a commit renders only the apps whose files it changed.
// Results hold Secret values, so they reach the disk only encrypted, and only if git holds all that is in them.
package render

import (
	"cmp"
	"context"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"headway/syncer/internal/render/plugin"
	"headway/syncer/internal/render/sops/keyring"
	"headway/syncer/internal/source"
	"headway/syncer/model"
)

// Options configure a Renderer. Zero values are the defaults.
type Options struct {
	// Workers is how many renders run at once. Slow ones are moved aside, and do not count.
	Workers int
	Timeout time.Duration
	// MemoryBytes is the most that one render may use.
	MemoryBytes int64
	// ManifestBytes is the most that one source may render to, and the largest file that it may read.
	ManifestBytes int64
	Plugins       plugin.Options
	// Dir, if set, is where results are saved. Build tells this program from any other that may have saved some.
	Dir, Build string
	Log        *slog.Logger
}

// The default limits.
const (
	DefaultTimeout       = 90 * time.Second
	DefaultMemoryBytes   = 1 << 30
	DefaultManifestBytes = 64 << 20
)

// DefaultWorkers is one for each core, from two to four.
func DefaultWorkers() int { return min(max(runtime.GOMAXPROCS(0), 2), 4) }

// Renderer renders for all apps.
type Renderer struct {
	hub     *source.Hub
	options Options
	pool    *pool
	plugins *plugin.Roster
	keyring *keyring.Keyring

	renders, hits atomic.Uint64
	capabilities  capabilityDigests
}

// New returns a Renderer. It starts processes when they are needed.
func New(hub *source.Hub, o Options) *Renderer {
	o = Options{
		Workers: cmp.Or(o.Workers, DefaultWorkers()), Timeout: cmp.Or(o.Timeout, DefaultTimeout),
		MemoryBytes: cmp.Or(o.MemoryBytes, DefaultMemoryBytes), ManifestBytes: cmp.Or(o.ManifestBytes, DefaultManifestBytes),
		Plugins: o.Plugins, Dir: o.Dir, Build: o.Build, Log: cmp.Or(o.Log, slog.New(slog.DiscardHandler)),
	}
	return &Renderer{hub: hub, options: o, pool: newPool(o), plugins: plugin.NewRoster(o.Plugins, o.Timeout, o.ManifestBytes), keyring: keyring.New()}
}

// Run ends idle processes, and starts one while a pushed commit is being fetched. When ctx ends, it ends them all.
func (r *Renderer) Run(ctx context.Context) error {
	defer r.pool.close()
	var probing sync.WaitGroup
	defer probing.Wait()
	probing.Go(func() { r.plugins.Run(ctx) })
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	started, sweepAt := time.Now(), time.After(sweepAfter)
	for {
		select {
		case <-ctx.Done():
			return nil
		case now := <-tick.C:
			r.pool.retireIdle(now)
		case <-sweepAt:
			r.sweep(started.Add(-time.Minute))
		case <-r.hub.Webhooks():
			r.pool.warm()
		}
	}
}

// Status says how busy the pool is, and how often a result could be used again.
func (r *Renderer) Status() model.RenderPool {
	return model.RenderPool{
		Size: r.options.Workers, Busy: int(r.pool.busy.Load()), Queued: int(r.pool.queued.Load()),
		Renders: r.renders.Load(), Hits: r.hits.Load(),
	}
}
