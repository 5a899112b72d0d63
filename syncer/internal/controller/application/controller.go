// Package application is the Application controller. Each app has one goroutine that gathers what has been observed,
// calls reconcile.Reconcile, and starts the effects that it returns. That goroutine holds no rule and does no I/O,
// so a hung repository or cluster never delays a decision.
package application

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/api"
	"headway/syncer/changes"
	"headway/syncer/internal/config/project"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/config/settingsfeed"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/controller/application/reconcile"
	"headway/syncer/internal/controller/runtime"
	"headway/syncer/internal/diff"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/kube/destination"
	"headway/syncer/internal/notify"
	"headway/syncer/internal/ownership"
	"headway/syncer/internal/ownership/peers"
	"headway/syncer/internal/render"
	"headway/syncer/internal/report/events"
	"headway/syncer/internal/report/metrics"
	"headway/syncer/internal/report/recorder"
	"headway/syncer/internal/source"
	"headway/syncer/model"
)

// Config is what the controller shares with the rest of the engine.
type Config struct {
	Settings     *settingsfeed.Feed
	Control      *control.Client
	Gate         *ownership.Gate
	Fleet        *peers.Fleet
	Destinations *destination.Pool
	Sources      *source.Hub
	Renderer     *render.Renderer
	Verdicts     *diff.Cache
	Recorder     *recorder.Recorder
	Metrics      *metrics.Metrics
	Events       *events.Emitter
	Notifier     *notify.Notifier
	Runtime      *runtime.Shared
	// OperationTimeout is how long a sync may take unless its app says otherwise. Zero is for ever.
	OperationTimeout time.Duration
	// AlwaysDryRun sends dry runs for the apps that are only observed too.
	AlwaysDryRun bool
	// AppChanged is told of an app that has come, gone or published a new state.
	AppChanged func(*api.Application)
}

// Controller runs every Application. Its methods are safe for concurrent use.
type Controller struct {
	*runtime.Registry[*Member]
	config *Config
	// members counts those that have begun and not ended.
	members sync.WaitGroup
	// claims has the objects that each app claims, and dependencies the IDs that it waits for.
	claims       runtime.Index[*Member, model.Ref]
	dependencies runtime.Index[*App, string]

	mu sync.Mutex
	// lastDeletion is when the deletion of an app was last first seen, by the name of its set.
	lastDeletion map[string]time.Time

	// reporting guards reports, which counts them.
	reporting  sync.Mutex
	reports    uint64
	wantsReads chan struct{}
}

var errAppGone = fmt.Errorf("%w by the removal of the Application", operation.ErrSuperseded)

// NewController starts nothing. onList is called after each full list of the Applications.
func NewController(config *Config, onList func()) *Controller {
	c := &Controller{config: config, lastDeletion: map[string]time.Time{}, wantsReads: make(chan struct{}, 1)}
	c.Registry = runtime.NewRegistry(config.Runtime, runtime.RegistryConfig[*Member]{
		Kind: api.ApplicationKind, Resource: control.Applications, Namespaces: config.Settings.AppNamespaces(),
		New: func(id string, obj *unstructured.Unstructured) (*Member, bool) { return newMember(c, id, obj), true },
		See: (*Member).see, Run: func(ctx context.Context, m *Member) { m.begin(ctx) }, Gone: errAppGone,
		OnMember: func(id string) { config.Runtime.Changed.NotifyApp(id, changes.Apps, changes.Listing) },
		OnList: func() {
			for _, a := range c.All() {
				if a.Object().Annotations[api.AnnotationDependsOn] != "" {
					a.inbox.wake()
				}
			}
			onList()
		},
	})
	return c
}

// Run works until ctx ends. Running operations are then left for the next process to resume.
func (c *Controller) Run(ctx context.Context) error {
	var left []*model.Operation
	if c.config.Gate.Division == nil {
		left = unfinishedOperations(ctx, c.config.Recorder, "")
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer c.members.Wait()
		return c.Registry.Run(ctx)
	})
	group.Go(func() error {
		if err := c.config.Runtime.Changed.Await(ctx, func() bool { return c.Listed() == nil }); err != nil {
			return err
		}
		if c.config.Gate.Division == nil {
			for _, op := range left {
				c.endIfOrphaned(ctx, op)
			}
			return nil
		}
		c.keepEndingLeftovers(ctx)
		return nil
	})
	return group.Wait()
}

// Member fails with model.NotFound for an ID that is no app's.
func (c *Controller) Member(id string) (*Member, error) {
	if m, ok := c.Registry.Find(id); ok {
		return m, nil
	}
	return nil, model.Errorf(model.NotFound, "there is no app %q", id)
}

// Members returns every app, ordered by ID. The caller must not change the slice.
func (c *Controller) Members() []*Member { return c.Registry.All() }

// Get returns an app that this process runs. For that of another replica, it fails with model.ErrElsewhere.
func (c *Controller) Get(id string) (*App, error) {
	m, err := c.Member(id)
	if err != nil {
		return nil, err
	}
	if a, here := m.Local(); here {
		return a, nil
	}
	return nil, model.Errorf(model.Unavailable, "%w", model.ErrElsewhere)
}

// Find is Get with no reason.
func (c *Controller) Find(id string) (*App, bool) {
	if m, ok := c.Registry.Find(id); ok {
		return m.Local()
	}
	return nil, false
}

// All returns the apps that this process runs, ordered by ID.
func (c *Controller) All() (apps []*App) {
	for _, m := range c.Members() {
		if a, here := m.Local(); here {
			apps = append(apps, a)
		}
	}
	return apps
}

// Place starts and stops apps, after a change of the share or of the clusters.
func (c *Controller) Place() {
	for _, m := range c.Members() {
		m.update(func() {})
	}
}

// Load is what the apps of one cluster are doing.
type Load struct {
	Apps int
	// Here counts those whose loop runs in this process, and Operating those of them that are at work.
	Here, Operating int
}

// Loads is by the address of the cluster.
func (c *Controller) Loads() map[string]Load {
	loads := map[string]Load{}
	for _, m := range c.Members() {
		m.mu.Lock()
		server, a := m.server, m.app
		m.mu.Unlock()
		load := loads[server]
		if load.Apps++; a != nil {
			if load.Here++; a.State().Operation.Busy() || operation.InProgress(a.Object()) && a.Gate() == nil || a.deletions.any() {
				load.Operating++
			}
		}
		loads[server] = load
	}
	return loads
}

// WakeAll has every app reconciled.
func (c *Controller) WakeAll() {
	for _, a := range c.All() {
		a.inbox.wake()
	}
}

// SettingsChanged has every app compared again.
func (c *Controller) SettingsChanged() {
	for _, a := range c.All() {
		a.inbox.request(reconcile.DueCluster)
		a.inbox.wake() // A comparison may be due already, and hang.
	}
}

// Claiming is peers.Directory.Claiming.
func (c *Controller) Claiming(ref model.Ref) []*Member { return c.claims.Holders(ref) }

// LastDeletion is peers.Directory.LastDeletion.
func (c *Controller) LastDeletion(set string) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lastDeletion[set]
}

func (c *Controller) noteDeletion(app *api.Application) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.lastDeletion, func(_ string, at time.Time) bool { return time.Since(at) > time.Minute })
	c.lastDeletion[app.OwningSet()] = time.Now()
}

// show tells the pages of a new snapshot.
func (c *Controller) show(before, after *model.App) {
	topics := []changes.Topic{changes.Apps, changes.Listing}
	if before.ListsLike(after) {
		topics = topics[:1]
	}
	c.config.Runtime.Changed.NotifyApp(after.ID, topics...)
}

// announce wakes those that wait for an app that has come, gone or changed.
func (c *Controller) announce(m *Member) {
	c.config.AppChanged(m.Object())
	for _, dependent := range c.dependencies.Holders(m.ID) {
		dependent.inbox.wake()
		changes.Wake(dependent.inbox.operationWake)
	}
}

// SyncsItself reports whether an app is synced with no person asking: by auto-sync, or by the rollout of its set.
func (c *Controller) SyncsItself(app *api.Application) bool {
	return app.Spec.AutoSync() != nil || c.syncedBySet(app)
}

func (c *Controller) syncedBySet(app *api.Application) bool {
	id := c.setID(app)
	if id == "" || c.config.Settings.Snapshot().Params.Sets.NoProgressiveSyncs {
		return false
	}
	set, presence := c.config.Fleet.Set(id)
	return presence == peers.Present && metav1.IsControlledBy(app, set.Object) && set.Object.Spec.Strategy.Rolling()
}

// setID is that of the set that owns an app, if one does.
func (c *Controller) setID(app *api.Application) string {
	if name := app.OwningSet(); name != "" {
		return c.config.Settings.AppNamespaces().ID(app.Namespace, name)
	}
	return ""
}

// Refusal says why this process may not act on an app now.
func (c *Controller) Refusal(app *api.Application) error {
	if err := c.config.Gate.App(app); err != nil {
		return err
	}
	if cluster, err := c.config.Settings.Snapshot().Cluster(app.Spec.Destination, app.Spec.ProjectName()); err == nil && cluster.SkipReconcile {
		return model.Errorf(model.Refused, "the app is left alone, as the Secret of cluster %s has the annotation %s", cluster.Name, api.AnnotationSkipReconcile)
	}
	return nil
}

// Rules checks an app's spec against its project, before anything is fetched or read.
func (c *Controller) Rules(app *api.Application) (*settings.Snapshot, *project.Rules, error) {
	snapshot, err := c.config.Settings.Whole()
	if err != nil {
		return nil, nil, err
	}
	rules, err := project.For(snapshot, app, c.config.Fleet.Namespace)
	if err != nil {
		return nil, nil, model.InvalidSpec(err)
	}
	return snapshot, rules, nil
}

// Window is project.Rules.Window. A project that cannot be read has none: the comparison reports it.
func (c *Controller) Window(app *api.Application, now, startedAt time.Time, manual bool) *model.Wait {
	_, rules, err := c.Rules(app)
	if err != nil {
		return nil
	}
	return rules.Window(now, startedAt, manual)
}

// AwaitProject lets the watch deliver a project that was made a moment before its app is used.
func (c *Controller) AwaitProject(ctx context.Context, app *api.Application) {
	const mostLag = 10 * time.Second
	key := kube.Key{Resource: control.Projects, Namespace: c.config.Fleet.Namespace, Name: app.Spec.ProjectName()}
	known := func() bool {
		_, ok := c.config.Settings.Snapshot().Project(key.Name)
		return ok
	}
	if known() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, mostLag)
	defer cancel()
	if _, err := c.config.Control.Get(ctx, key); err == nil {
		_ = c.config.Runtime.Changed.Await(ctx, known) // If it does not come, Rules says so.
	}
}
