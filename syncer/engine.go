// Package syncer is the engine's front: what others may ask of it, and one loop for each app.
//
// Reads come from immutable snapshots in memory, so they answer while a cluster is down.
// Requests are written to the Application, so that a page, kubectl and a restart all take one path.
package syncer

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"headway/syncer/api"
	"headway/syncer/internal/config/settingsfeed"
	"headway/syncer/internal/config/signin"
	"headway/syncer/internal/controller/application/depends"
	"headway/syncer/internal/controller/runtime"
	"headway/syncer/internal/diff"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/kube/destination"
	"headway/syncer/internal/ownership"
	"headway/syncer/internal/render"
	"headway/syncer/internal/report/metrics"
	"headway/syncer/internal/report/recorder"
	"headway/syncer/internal/source"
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
	History          recorder.History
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
	home         *kube.Cluster
	gate         *ownership.Gate
	settings     *settingsfeed.Feed
	accessFile   *signin.File
	destinations *destination.Pool
	sources      *source.Hub
	renderer     *render.Renderer
	verdicts     *diff.Cache
	recorder     *recorder.Recorder
	watchdog     *runtime.Watchdog
	metrics      *metrics.Metrics
	apps         *runtime.Registry[*app]
	sets         *runtime.Registry[*set]
	order        order
	claims       runtime.Index[*app, model.Ref]
	sameClusters ownership.Clusters
	changed      runtime.Broadcast

	install atomic.Pointer[model.Contact]
	// beat is when the engine's own clock last ticked, in Unix nanoseconds.
	beat atomic.Int64
}

// New prepares an Engine and its data folder. It calls no cluster.
func New(config Config) (*Engine, error) {
	cacheDir := filepath.Join(config.DataDir, "cache")
	e := &Engine{config: config, log: config.Log, startedAt: time.Now()}
	e.watchdog = runtime.NewWatchdog(filepath.Join(config.DataDir, "stacks.txt"), e.log)
	e.recorder = recorder.New(config.History, e.log)
	e.settings = settingsfeed.New(config.Namespace, config.Observe, e.settingsChanged)
	if err := e.connectHome(); err != nil {
		return nil, err
	}
	e.apps, e.sets = e.newApps(), e.newSets()
	e.order = order{Graph: depends.Graph{ControlNamespace: config.Namespace, Find: e.objectOf}, lastDeletion: map[string]time.Time{}}
	e.metrics = metrics.New(e, e.gate.Leased)
	e.destinations = &destination.Pool{Local: config.REST, Settings: e.settings, OnRequest: e.metrics.KubeRequest, Log: e.log}
	e.sources = source.New(source.Options{Dir: cacheDir, Limits: config.SourceLimits, Log: e.log, OnRequest: e.metrics.GitRequest})
	config.RenderLimits.Log = e.log
	e.renderer = render.New(e.sources, config.RenderLimits)

	var err error
	if e.verdicts, err = diff.OpenCache(cacheDir); err != nil {
		return nil, err
	}
	if e.accessFile, err = signin.Open(config.DataDir); err != nil {
		return nil, err
	}
	return e, nil
}

func (e *Engine) connectHome() (err error) {
	if e.control, err = control.New(e.config.REST); err != nil {
		return err
	}
	config := ownership.GateConfig{Observe: e.config.Observe, Namespace: e.config.Namespace, Identity: ownership.LeaseIdentity(e.config.DataDir), AnyAdopted: e.anyAdopted}
	if config.Client, err = control.New(e.config.REST); err != nil {
		return err
	}
	e.gate = ownership.NewGate(config)
	e.home, err = kube.New(kube.Config{
		Name: "control", Server: api.LocalServer, REST: e.config.REST, Settings: e.settings.Snapshot, Log: e.log,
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
	last.Go(func() { _ = e.gate.Lease.Run(lastCtx, e.gateChanged) })
	last.Go(func() { e.recorder.Run(lastCtx) })

	group, ctx := errgroup.WithContext(ctx)
	for _, run := range []func(context.Context) error{
		e.home.Run, e.sources.Run, e.renderer.Run, e.verdicts.Run, e.followControl, e.keepInstalled, e.closeOrphans, e.tick,
		func(ctx context.Context) error { return e.destinations.Run(ctx, e.settingsChanged) },
		func(ctx context.Context) error { return e.gate.FollowArgo(ctx, e.home, e.gateChanged) },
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
	group.Go(func() error { return e.settings.Follow(ctx, e.home, e.control) })
	group.Go(func() error {
		if err := e.await(ctx, e.settings.Tried); err != nil {
			return err
		}
		return e.apps.Run(ctx)
	})
	group.Go(func() error {
		// Else every start would report, on every set, that it does not know the apps yet.
		if err := e.await(ctx, func() bool { return e.apps.Tried() && e.gate.Decided() }); err != nil {
			return err
		}
		return e.sets.Run(ctx)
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
		return errors.New("starting: " + e.gate.Describe())
	case !signin.Possible(e.Access()) && install.Error != "":
		return errors.New(install.Error)
	case !signin.Possible(e.Access()):
		return errors.Join(errors.New("the sign-in settings have not been read yet"), e.settings.Fault())
	}
	return e.apps.Listed()
}

// Namespace returns the control namespace.
func (e *Engine) Namespace() string { return e.config.Namespace }

// Changed returns a channel that is closed at the next change of anything that a page shows.
func (e *Engine) Changed() <-chan struct{} { return e.changed.Next() }

// Poke makes the repositories at these URLs, and their pull requests, be read again now.
func (e *Engine) Poke(urls []string) {
	e.sources.Poke(urls)
	for _, s := range e.sets.All() {
		s.Poke(urls)
	}
}

// await returns once done does, asking again at every change.
func (e *Engine) await(ctx context.Context, done func() bool) error {
	for {
		changed := e.changed.Next()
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
	e.destinations.Update()
	for _, a := range e.apps.All() {
		a.request(dueCompare)
		a.nudge() // A comparison may be due already, and hang.
	}
	for _, s := range e.sets.All() {
		s.Regenerate()
	}
	e.changed.Notify()
}

// gateChanged wakes every app when what Headway may write is no longer the same.
func (e *Engine) gateChanged() {
	now, before := e.gate.Poll()
	if now.Decided && (now.Description != before.Description || !before.Decided) {
		e.log.Info("write gate", "state", now.Description)
	}
	if now != before {
		for _, a := range e.apps.All() {
			a.nudge()
		}
		for _, s := range e.sets.All() {
			s.Wake()
		}
		e.changed.Notify()
	}
}

// DefaultLimits returns what a zero field of the limits stands for, so that flags can show it.
func DefaultLimits() (SourceLimits, RenderLimits) {
	fetch := SourceLimits{
		DownloadBytes: source.DefaultDownloadBytes, UnpackedBytes: source.DefaultUnpackedBytes,
		Files: source.DefaultFiles, Silence: source.DefaultSilence,
	}
	return fetch, RenderLimits{
		Workers: render.DefaultWorkers(), Timeout: render.DefaultTimeout,
		MemoryBytes: render.DefaultMemoryBytes, ManifestBytes: render.DefaultManifestBytes,
	}
}
