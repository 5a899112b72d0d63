// Package syncer is the engine's front: what others may ask of it, and one loop for each app.
//
// Reads come from immutable snapshots in memory, so they answer while a cluster is down.
// Requests are written to the Application, so that a page, kubectl and a restart all take one path.
package syncer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"headway/syncer/api"
	"headway/syncer/internal/cluster"
	"headway/syncer/internal/compare"
	"headway/syncer/internal/control"
	"headway/syncer/internal/converge"
	"headway/syncer/internal/lease"
	"headway/syncer/internal/render"
	"headway/syncer/internal/source"
	"headway/syncer/internal/watchdog"
	"headway/syncer/model"
)

// Config is all that an Engine is given.
type Config struct {
	// REST reaches the control cluster, which is also https://kubernetes.default.svc.
	REST      *rest.Config
	Namespace string
	// AppNamespaces are globs or /regexps/ for the other namespaces whose Applications are run.
	AppNamespaces []string
	DataDir       string
	Version       string
	// Observe forbids every write to every cluster.
	Observe bool
	// OperationTimeout is how long a sync may take unless its app says otherwise. Zero is for ever.
	OperationTimeout time.Duration
	SourceLimits     SourceLimits
	RenderLimits     RenderLimits
	History          History
	Log              *slog.Logger
}

// SourceLimits bound what is fetched. A zero field is the default.
type SourceLimits = source.Limits

// RenderLimits bound the render pool. A zero field is the default.
type RenderLimits = render.Options

// Engine keeps clusters equal to git. Its methods are safe for concurrent use.
type Engine struct {
	config    Config
	log       *slog.Logger
	startedAt time.Time

	control *control.Client
	// home follows Headway's own objects. It is apart from the local destination, which a Secret may limit or remove.
	home         *cluster.Cluster
	gate         *gate
	settings     *settingsFeed
	accessFile   *accessFile
	destinations *destinations
	sources      *source.Hub
	renderer     *render.Renderer
	verdicts     *compare.Cache
	recorder     *recorder
	watchdog     *watchdog.Watchdog
	metrics      *metrics
	apps         *registry
	sets         setRegistry
	order        order
	claims       claims
	changed      broadcast

	install atomic.Pointer[model.Contact]
	// beat is when the engine's own clock last ticked, in Unix nanoseconds.
	beat atomic.Int64
}

// New prepares an Engine and its data folder. It calls no cluster.
func New(config Config) (*Engine, error) {
	cacheDir := filepath.Join(config.DataDir, "cache")
	if err := os.MkdirAll(cacheDir, 0o700); err != nil {
		return nil, fmt.Errorf("prepare the data folder: %w", err)
	}
	e := &Engine{config: config, log: config.Log, startedAt: time.Now()}
	e.watchdog = watchdog.New(filepath.Join(config.DataDir, "stacks.txt"), e.log)
	e.metrics = newMetrics(e)
	e.recorder = newRecorder(config.History, e.log)
	e.settings = newSettingsFeed(config.Namespace, config.Observe, e.settingsChanged)
	e.destinations = &destinations{engine: e}
	e.apps, e.sets.engine = newRegistry(e), e
	e.sources = source.New(source.Options{Dir: cacheDir, Limits: config.SourceLimits, Log: e.log, OnRequest: e.metrics.gitRequest})
	config.RenderLimits.Log = e.log
	e.renderer = render.New(e.sources, config.RenderLimits)

	var err error
	if e.verdicts, err = compare.OpenCache(cacheDir); err != nil {
		return nil, err
	}
	if e.accessFile, err = openAccessFile(config.DataDir); err != nil {
		return nil, err
	}
	return e, e.connectHome()
}

func (e *Engine) connectHome() (err error) {
	if e.control, err = control.New(e.config.REST); err != nil {
		return err
	}
	// The Lease has a client of its own, so that a renewal never queues behind status writes.
	leaseClient, err := control.New(e.config.REST)
	if err != nil {
		return err
	}
	identity, err := leaseIdentity(e.config.DataDir)
	if err != nil {
		return err
	}
	e.gate = &gate{observe: e.config.Observe, argo: &argoWatch{}, anyAdopted: e.apps.anyAdopted}
	e.gate.lease = lease.New(leaseClient, e.config.Namespace, identity, e.gate.seeksLease)
	e.home, err = cluster.New(cluster.Config{
		Name: "control", Server: api.LocalServer, REST: e.config.REST, Settings: e.settings.snapshot, Log: e.log,
	})
	return err
}

// Run works until ctx ends. Running operations are then left for the next process to resume.
func (e *Engine) Run(ctx context.Context) error {
	// The Lease and the recorder outlive the apps, whose last writes need them.
	lastCtx, stopLast := context.WithCancel(context.WithoutCancel(ctx))
	var last sync.WaitGroup
	defer last.Wait()
	defer stopLast()
	last.Go(func() { _ = e.gate.lease.Run(lastCtx, e.gateChanged) })
	last.Go(func() { e.recorder.run(lastCtx) })

	group, ctx := errgroup.WithContext(ctx)
	for _, run := range []func(context.Context) error{
		e.home.Run, e.sources.Run, e.renderer.Run, e.verdicts.Run, e.destinations.run,
		e.followArgo, e.followControl, e.keepInstalled, e.tick,
	} {
		group.Go(func() error { return run(ctx) })
	}
	if err := group.Wait(); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// followControl starts once the CRDs have had their chance to be installed, so that a first start logs no fault.
func (e *Engine) followControl(ctx context.Context) error {
	if err := e.await(ctx, func() bool { return e.install.Load() != nil }); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return e.settings.follow(ctx, e.home, e.control) })
	group.Go(func() error {
		if err := e.await(ctx, e.settings.tried); err != nil {
			return err
		}
		return e.apps.follow(ctx)
	})
	group.Go(func() error {
		// Else every start would report, on every set, that it does not know the apps yet.
		if err := e.await(ctx, func() bool { return e.apps.tried() && e.gate.decided() }); err != nil {
			return err
		}
		return e.sets.follow(ctx)
	})
	return group.Wait()
}

// tick proves to Alive that the engine's shared locks are free, and notices a Lease that ran out unrenewed.
func (e *Engine) tick(ctx context.Context) error {
	for {
		e.System()
		e.gateChanged()
		e.beat.Store(time.Now().UnixNano())
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(5 * time.Second):
		}
	}
}

// Alive fails only when the engine itself has stopped making progress. A dead remote never fails it.
func (e *Engine) Alive() error {
	if beat := e.beat.Load(); beat != 0 && time.Since(time.Unix(0, beat)) > 2*time.Minute {
		return errors.New("the engine has not answered its own check for two minutes")
	}
	return e.watchdog.Stuck()
}

// Ready says what Headway still lacks in order to serve, or returns nil.
func (e *Engine) Ready() error {
	install := e.install.Load()
	switch {
	case install == nil:
		return errors.New("starting: " + e.gate.describe())
	case !e.canSignIn() && install.Error != "":
		return errors.New(install.Error)
	case !e.canSignIn():
		return errors.Join(errors.New("the sign-in settings have not been read yet"), e.settings.fault())
	}
	return e.apps.listed()
}

// Namespace returns the control namespace.
func (e *Engine) Namespace() string { return e.config.Namespace }

// Changed returns a channel that is closed at the next change of anything that a page shows.
func (e *Engine) Changed() <-chan struct{} { return e.changed.next() }

// Poke makes the repositories at these URLs, and their pull requests, be read again now.
func (e *Engine) Poke(urls []string) {
	e.sources.Poke(urls)
	e.sets.each(func(set *converge.Loop) { set.Poke(urls) })
}

// await returns once done does, asking again at every change.
func (e *Engine) await(ctx context.Context, done func() bool) error {
	for {
		changed := e.changed.next()
		if done() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (e *Engine) settingsChanged() {
	e.destinations.update()
	e.apps.each(func(a *app) { a.request(dueCompare) })
	e.sets.each((*converge.Loop).Regenerate)
	e.changed.notify()
}

// gateChanged wakes every app when what Headway may write is no longer the same.
func (e *Engine) gateChanged() {
	now, before := e.gate.poll()
	if now.decided && (now.description != before.description || !before.decided) {
		e.log.Info("write gate", "state", now.description)
	}
	if now != before {
		e.apps.each((*app).nudge)
		e.sets.each((*converge.Loop).Wake)
		e.changed.notify()
	}
}
