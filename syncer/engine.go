// Package syncer is the engine's front: what others may ask of it, and the wiring of its parts.
//
// Reads come from immutable snapshots in memory, so they answer while a cluster is down.
// Requests are written to the Application, so that a page, kubectl and a restart all take one path.
package syncer

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"headway/syncer/api"
	"headway/syncer/changes"
	"headway/syncer/internal/argocd"
	"headway/syncer/internal/config/settingsfeed"
	"headway/syncer/internal/config/signin"
	"headway/syncer/internal/controller/application"
	"headway/syncer/internal/controller/applicationset"
	"headway/syncer/internal/controller/branchplan"
	"headway/syncer/internal/controller/exchange"
	"headway/syncer/internal/controller/runtime"
	"headway/syncer/internal/diff"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/kube/destination"
	"headway/syncer/internal/notify"
	"headway/syncer/internal/ownership"
	"headway/syncer/internal/ownership/peers"
	"headway/syncer/internal/render"
	"headway/syncer/internal/render/plugin"
	"headway/syncer/internal/report/events"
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
	// URL is where this process serves.
	URL string
	// Observe forbids every write to every cluster.
	Observe bool
	// OperationTimeout is how long a sync may take unless its app says otherwise. Zero is for ever.
	OperationTimeout time.Duration
	SourceLimits     SourceLimits
	RenderLimits     RenderLimits
	// PluginDir has the sockets of the plugins' sidecars.
	PluginDir string
	// Replica is nil unless this process is one of several that share the apps.
	Replica *Replica
	History recorder.History
	Log     *slog.Logger
}

// Replica is how the other replicas reach this one.
type Replica struct {
	Listener net.Listener
	// Address leads to the listener.
	Address string
}

// SourceLimits bound what is fetched. A zero field is the default.
type SourceLimits = source.Limits

// RenderLimits bound the render pool. A zero field is the default.
type RenderLimits = render.Options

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

// Engine keeps clusters equal to git. Its methods, and those of its parts, are safe for concurrent use.
type Engine struct {
	*Applications
	*Operations
	*Resources
	*Adoption
	*ApplicationSets
	*Settings
	*Projects
	*Repositories
	*Catalog
	*Clusters
	*Trust
	*OwnEvents
	*Notifications
	*Plans
	*Origins
	*Monitor

	apps *application.Controller
	sets *applicationset.Controller
}

// New prepares an Engine and its data directory. It calls no cluster.
func New(config Config) (*Engine, error) {
	e := &Engine{}
	shared, home, err := e.connect(config)
	if err != nil {
		return nil, err
	}
	directory := &directory{}
	shared.Fleet = &peers.Fleet{
		Directory: directory, Settings: shared.Settings, Clusters: &ownership.Clusters{}, Namespace: config.Namespace, LastChanges: shared.Sources.LastChanges,
	}
	shared.AppChanged = func(app *api.Application) { e.sets.AppChanged(app) }
	e.apps = application.NewController(shared, func() { e.sets.WakeAll() })
	e.sets = applicationset.NewController(&applicationset.Config{
		Settings: shared.Settings, Control: shared.Control, Gate: shared.Gate, Peers: directory, Sources: shared.Sources, Runtime: shared.Runtime,
		Apps: e.apps, Metrics: shared.Metrics,
	})
	directory.apps, directory.sets = e.apps, e.sets

	accessFile, err := signin.Open(config.DataDir)
	if err != nil {
		return nil, err
	}
	others := func() []*exchange.Status {
		if e.exchange == nil {
			return nil
		}
		return e.exchange.Statuses()
	}
	e.Applications = &Applications{apps: e.apps, feed: shared.Settings, control: shared.Control, gate: shared.Gate}
	e.Operations = &Operations{apps: e.apps, fleet: shared.Fleet}
	e.Resources = &Resources{apps: e.apps, feed: shared.Settings}
	e.Adoption = &Adoption{operations: e.Operations, gate: shared.Gate, control: shared.Control, changed: &shared.Runtime.Changed, observe: config.Observe}
	e.advise = e.parentAdvice
	e.ApplicationSets = &ApplicationSets{sets: e.sets}
	store := &configStore{namespace: config.Namespace, feed: shared.Settings, gate: shared.Gate, control: shared.Control}
	e.Origins = &Origins{namespace: config.Namespace, feed: shared.Settings, fleet: shared.Fleet}
	e.Settings = &Settings{configStore: store, accessFile: accessFile, changed: &shared.Runtime.Changed}
	e.Projects, e.Clusters, e.Trust = &Projects{store, e.apps}, &Clusters{store, shared.Destinations, others}, &Trust{store}
	e.Repositories = &Repositories{configStore: store, sources: shared.Sources, apps: e.Applications, changed: &shared.Runtime.Changed, others: others}
	e.Catalog = &Catalog{namespace: config.Namespace, feed: shared.Settings, sources: shared.Sources, renderer: shared.Renderer}
	e.OwnEvents = &OwnEvents{control: shared.Control, gate: shared.Gate, emitter: shared.Events}
	e.Plans = &Plans{planner: branchplan.New(branchplan.Config{
		Apps: e.apps, Sets: e.sets, Settings: shared.Settings, Sources: shared.Sources, Watchdog: shared.Runtime.Watchdog,
		UntouchedElsewhere: func(ctx context.Context, branch branchplan.Branch) []string { return e.untouchedElsewhere(ctx, branch) },
	}), untouchedElsewhere: func(context.Context, branchplan.Branch) []string { return nil }}
	shared.Notifier = notify.New(notify.Config{
		Namespace: config.Namespace, URL: config.URL, Settings: shared.Settings, Control: shared.Control, Gate: shared.Gate, Sources: shared.Sources,
		Repositories: e.Catalog, Apps: e.Apps, Plan: e.Plan, Changed: &shared.Runtime.Changed, Log: config.Log,
	})
	shared.Metrics.Add(shared.Notifier.Series())
	e.Notifications = &Notifications{notifier: shared.Notifier, others: others}
	installer := &installer{Settings: e.Settings, dataDir: config.DataDir, watchdog: shared.Runtime.Watchdog, log: config.Log}
	e.Monitor = &Monitor{
		config: config, startedAt: time.Now(), shared: shared, apps: e.apps, settings: e.Settings, repositories: e.Repositories, clusters: e.Clusters,
		home: home, installer: installer,
	}
	if config.Replica != nil {
		e.exchange = exchange.New(exchange.Config{
			Namespace: config.Namespace, Listener: config.Replica.Listener, Gate: shared.Gate, Control: shared.Control, Apps: e.apps, Sets: e.sets,
			Status: e.status.Load, Changed: &shared.Runtime.Changed, Log: config.Log,
		})
	}
	return e, nil
}

// connect makes the parts that reach clusters and repositories. home is as in Monitor.
func (e *Engine) connect(config Config) (c *application.Config, home *kube.Cluster, err error) {
	log, cacheDir := config.Log, filepath.Join(config.DataDir, "cache")
	c = &application.Config{
		Settings: settingsfeed.New(config.Namespace, config.AppNamespaces, config.Observe, e.settingsChanged),
		Recorder: recorder.New(config.History, log), OperationTimeout: config.OperationTimeout,
	}
	if c.Control, err = control.New(config.REST); err != nil {
		return nil, nil, err
	}
	gate := ownership.GateConfig{Observe: config.Observe, Namespace: config.Namespace, Identity: ownership.LeaseIdentity(config.DataDir)}
	gate.AnyAdopted = func() bool {
		return slices.ContainsFunc(e.apps.Members(), func(m *application.Member) bool { return argocd.Adopted(m.Object()) })
	}
	gate.ServerOf = func(app *api.Application) string { return application.ServerOf(c.Settings.Snapshot(), app) }
	if config.Replica != nil {
		gate.Replica = &ownership.ReplicaConfig{Address: config.Replica.Address}
		if gate.Replica.Client, err = control.New(config.REST); err != nil {
			return nil, nil, err
		}
	}
	if gate.Client, err = control.New(config.REST); err != nil {
		return nil, nil, err
	}
	if home, err = kube.New(kube.Config{Name: "control", Server: api.LocalServer, REST: config.REST, Settings: c.Settings.Snapshot, Log: log}); err != nil {
		return nil, nil, err
	}
	c.Gate = ownership.NewGate(gate)
	c.Runtime = &runtime.Shared{Watchdog: runtime.NewWatchdog(filepath.Join(config.DataDir, "stacks.txt"), log), Log: log, Follow: home.Follow, Get: c.Control.Get}
	c.Metrics, c.Events = metrics.New(ownShare{e}, c.Gate.Leased), events.NewEmitter(c.Control, log)
	c.Destinations = &destination.Pool{
		Local: config.REST, Settings: c.Settings, OnRequest: c.Metrics.KubeRequest, Log: log, Runs: func(server string) bool { return c.Gate.Share().Runs(server) },
	}
	c.Sources = source.New(source.Options{Dir: cacheDir, Limits: config.SourceLimits, Log: log, OnRequest: c.Metrics.SourceRequest})
	config.RenderLimits.Log, config.RenderLimits.Dir, config.RenderLimits.Build = log, filepath.Join(cacheDir, "renders"), buildOf(config.Version)
	config.RenderLimits.Plugins = plugin.Options{SocketDir: config.PluginDir, File: filepath.Join(config.DataDir, "plugins.json"), Changed: e.settingsChanged}
	c.Renderer = render.New(c.Sources, config.RenderLimits)
	c.Verdicts, err = diff.OpenCache(cacheDir)
	return c, home, err
}

// buildOf also tells apart two builds that have one version, as those of a checkout do. Go puts its build ID near the start of the file.
func buildOf(version string) string {
	path, _ := os.Executable() // The version alone must then do.
	program, err := os.Open(path)
	if err != nil {
		return version
	}
	defer func() { _ = program.Close() }()
	head, _ := io.ReadAll(io.LimitReader(program, 64<<10))
	return fmt.Sprintf("%s %x", version, sha256.Sum256(head))
}

// Run works until ctx ends. Running operations are then left for the next process to resume.
func (e *Engine) Run(ctx context.Context) error {
	c := e.shared
	// The Lease and the recorder outlive the apps, whose last writes need them.
	lastCtx, stopLast := context.WithCancel(context.WithoutCancel(ctx))
	var last sync.WaitGroup
	defer last.Wait()
	defer stopLast()
	last.Go(func() { c.Gate.Run(lastCtx, e.gateChanged) })
	last.Go(func() { c.Recorder.Run(lastCtx) })

	group, ctx := errgroup.WithContext(ctx)
	start := func(ready func() bool, run func(context.Context) error) {
		group.Go(func() error {
			if err := c.Runtime.Changed.Await(ctx, ready); err != nil {
				return err
			}
			return run(ctx)
		})
	}
	for _, run := range []func(context.Context) error{
		e.home.Run, c.Sources.Run, c.Renderer.Run, c.Verdicts.Run, c.Events.Run, c.Notifier.Run, e.installer.run, e.tick, e.followFaults, e.reopenLocal,
		func(ctx context.Context) error { return c.Destinations.Run(ctx, e.settingsChanged) },
		func(ctx context.Context) error { return c.Gate.FollowWorkloads(ctx, e.home, e.gateChanged) },
	} {
		group.Go(func() error { return run(ctx) })
	}
	if division := c.Gate.Division; division != nil {
		group.Go(func() error { return division.Follow(ctx, e.home) })
		group.Go(func() error { return division.Run(ctx, &fleetWork{Engine: e}, c.Gate.SeeksNoLease) })
		group.Go(func() error { return e.exchange.Run(ctx) })
	}
	// The CRDs get their chance to be installed first, so that a first start logs no fault.
	start(func() bool { return e.installer.status.Load() != nil }, func(ctx context.Context) error { return c.Settings.Follow(ctx, e.home, c.Control) })
	start(c.Settings.Tried, e.apps.Run)
	// Else every start would report, on every set, that it does not know the apps yet.
	start(func() bool { return e.apps.Tried() && c.Gate.Decided() }, e.sets.Run)
	if err := group.Wait(); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// tick notices a Lease that ran out unrenewed, and closes the clusters that were opened for a plan.
func (e *Engine) tick(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(context.Context) {
		e.gateChanged()
		e.shared.Destinations.Update()
	}, 5*time.Second)
	return nil
}

// reopenLocal lets the limits of the local cluster go with their Secret once no app is left that they could hold for.
func (e *Engine) reopenLocal(ctx context.Context) error {
	feed := e.shared.Settings
	unused := func() bool {
		lost := feed.Snapshot().ShutLocal
		return lost != nil && e.apps.Listed() == nil && !slices.ContainsFunc(e.apps.Members(), func(a *application.Member) bool {
			to := a.Object().Spec.Destination
			return strings.TrimRight(to.Server, "/") == api.LocalServer || to.Name == lost.Name || to.Name == api.LocalName
		})
	}
	for e.shared.Runtime.Changed.Await(ctx, unused, changes.Listing) == nil && ctx.Err() == nil {
		feed.ReopenLocal()
	}
	return nil
}

// Namespace returns the control namespace.
func (e *Engine) Namespace() string { return e.shared.Fleet.Namespace }

// Changes tells of each change of anything that a page shows.
func (e *Engine) Changes() *changes.Broadcast { return &e.shared.Runtime.Changed }

// RefreshRepositories makes the repositories at these URLs, and their pull requests, be read again now.
func (e *Engine) RefreshRepositories(urls []string) {
	e.shared.Sources.Refresh(urls)
	e.sets.Webhook(urls)
}

func (e *Engine) settingsChanged() {
	e.shared.Destinations.Update()
	if division := e.shared.Gate.Division; division != nil {
		division.Review()
		e.apps.Place()
	}
	e.apps.SettingsChanged()
	e.sets.SettingsChanged()
	e.shared.Notifier.Recheck()
	e.shared.Runtime.Changed.Notify()
}

// gateChanged wakes every app and set when what Headway may write is no longer the same.
func (e *Engine) gateChanged() {
	now, before := e.shared.Gate.Poll()
	if now.Decided && (now.Description != before.Description || !before.Decided) {
		e.shared.Runtime.Log.Info("write gate", "state", now.Description)
	}
	if division := e.shared.Gate.Division; division != nil {
		division.Review()
	}
	if now != before {
		e.apps.WakeAll()
		e.sets.WakeAll()
		e.shared.Notifier.Recheck()
		e.shared.Runtime.Changed.Notify()
	}
}

// coded gives an error of a cluster or a repository the code that a caller should see.
func coded(err error) error {
	switch {
	case err == nil, model.CodeOf(err) != model.Internal:
		return err
	case apierrors.IsNotFound(err):
		return model.Errorf(model.NotFound, "%w", err)
	case apierrors.IsAlreadyExists(err), apierrors.IsConflict(err):
		return model.Errorf(model.Conflict, "%w", err)
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err), apierrors.IsRequestEntityTooLargeError(err),
		model.IsInvalidSpec(err), errors.As(err, new(*render.Error)):
		return model.Errorf(model.Invalid, "%w", err)
	}
	return model.Errorf(model.Unavailable, "%w", err)
}
