// Package applicationset keeps the Applications of one set equal to what the set wants.
//
// Each pass starts from the present state, so an event only saves time. A cached app is a hint
// that something needs doing: what is written or deleted rests on the API server's answer.
// Generators run beside the passes, so a hung repository delays no repair.
package applicationset

import (
	"context"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/controller/applicationset/generators"
	"headway/syncer/internal/controller/runtime"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/model"
)

const (
	// passEvery is the longest rest between two passes. A pass that finds nothing to do sends no request.
	passEvery = 30 * time.Second
	slowAfter = 5 * time.Second
	// pokeGap keeps a flood of webhooks, which anyone may be able to send, from using up a rate limit.
	pokeGap   = 10 * time.Second
	workLimit = 10 * time.Minute
	// Failed work is repeated after firstRetry, and then ever less often.
	firstRetry, lastRetry = time.Second, time.Minute
)

// Engine is what a set needs of the rest of Headway. Apps are those of the set's namespace, by name.
type Engine interface {
	// Unready says why the settings or the apps are not known. Nothing may be concluded then.
	Unready() error
	// Gate says why the set and its apps may not be written now.
	Gate() error
	// LeasedSince is when this process last took the Lease.
	LeasedSince() time.Time
	// Params are the installation's settings for all sets.
	Params() settings.SetParams
	// World is what the generators read in one run. With refresh, repositories are asked anew.
	World(set *api.ApplicationSet, refresh bool) (world generators.World, done func())
	// Validate says why an app could not run, such as an unknown project.
	Validate(app *api.Application) error
	App(name string) (App, bool)
	Owned(set types.UID) []App
	// Saw and Lost pass on what the API server has answered about an app.
	Saw(obj *unstructured.Unstructured)
	Lost(name string, uid types.UID)
	// SawSet passes on the set itself.
	SawSet(obj *unstructured.Unstructured)
	// Current reports whether the app's State is still its latest, and rests on a look at its repositories
	// that began after since. If not, it asks for such a look.
	Current(app App, since time.Time) bool
	// Sync starts an automatic sync, unless the app has moved on from its State.
	Sync(ctx context.Context, app App, sync api.SyncOperation) error
	// Changed announces a new State.
	Changed()
}

// App is an Application that exists.
type App struct {
	// Object is the newest version that has been seen. State may lag behind it.
	Object *api.Application
	State  *model.App
	// Settled marks a State from a comparison of the present spec, begun after the last operation ended.
	Settled bool
	// Last is the last operation that was no dry run. It may be nil.
	Last *api.OperationState
	// Hold says why nothing but a person may sync the app, such as a pause.
	Hold string
}

// Options are what a Loop is given.
type Options struct {
	// IDPrefix makes an ID of the name of the set, or of one of its apps.
	IDPrefix string
	Engine   Engine
	Control  *control.Client
	Watchdog *runtime.Watchdog
	Log      *slog.Logger
}

// Loop runs one set. Its methods are safe for concurrent use.
type Loop struct {
	Options
	key kube.Key

	set   atomic.Pointer[api.ApplicationSet]
	state atomic.Pointer[model.Set]
	wake  chan struct{}
	reach atomic.Pointer[generators.Reach]
	// outcome is nil before the first pass.
	outcome atomic.Pointer[outcome]
	// asked is the time after which the sources must have been read.
	asked atomic.Pointer[time.Time]
	// staleAt is when something that the generators read last changed.
	staleAt atomic.Pointer[time.Time]
	// stale asks for a run of the generators, and refresh for one that believes no cache.
	// poked is a refresh that a webhook has asked for.
	stale, refresh, poked atomic.Bool

	// Only Run touches these.
	generation generation
	// readOnly is whether the gate refused in the last pass, and leasedSince what the engine said then.
	readOnly    bool
	leasedSince time.Time
	retry       time.Duration
	// approved are the apps whose deletion a person has confirmed. Reverse order takes several passes.
	approved map[types.UID]bool
	// due is when each app was first seen to need the sync that it now needs.
	due   map[string]dueSync
	picks picks
}

// New returns the Loop of a set. It starts nothing.
func New(set *api.ApplicationSet, options Options) *Loop {
	l := &Loop{
		Options: options, leasedSince: options.Engine.LeasedSince(), wake: make(chan struct{}, 1),
		key: kube.Key{Resource: control.Sets, Namespace: set.Namespace, Name: set.Name},
	}
	l.set.Store(set)
	l.reach.Store(new(generators.ReachOf(set)))
	l.asked.Store(&time.Time{})
	l.staleAt.Store(&time.Time{})
	l.state.Store(&model.Set{ID: options.IDPrefix + set.Name, Object: set})
	return l
}

// State returns the set as pages show it.
func (l *Loop) State() *model.Set { return l.state.Load() }

// Set returns the version of the set that the loop goes by.
func (l *Loop) Set() *api.ApplicationSet { return l.set.Load() }

// See takes a newer version of the set.
func (l *Loop) See(set *api.ApplicationSet) {
	if set.Generation != l.Set().Generation {
		l.reach.Store(new(generators.ReachOf(set)))
	}
	_, askedBefore := l.set.Swap(set).Annotations[api.AnnotationSetRefresh]
	if _, asked := set.Annotations[api.AnnotationSetRefresh]; asked && !askedBefore {
		l.refresh.Store(true)
	}
	l.Wake()
}

// Wake asks for a pass.
func (l *Loop) Wake() { runtime.Wake(l.wake) }

// Regenerate asks for a run of the generators, as something that they read may have changed.
func (l *Loop) Regenerate() {
	l.staleAt.Store(new(time.Now()))
	l.stale.Store(true)
	l.Wake()
}

// Refresh is Regenerate, with every repository, plugin and git host asked anew.
func (l *Loop) Refresh() {
	l.refresh.Store(true)
	l.Wake()
}

// Poke is Refresh, if the set lists the pull requests of the repository at one of urls.
func (l *Loop) Poke(urls []string) {
	if generators.ListsPulls(l.Set().Spec.Generators, urls) {
		l.poked.Store(true)
		l.Wake()
	}
}

// Run works until ctx ends.
func (l *Loop) Run(ctx context.Context) {
	var jobs sync.WaitGroup
	defer jobs.Wait()
	for {
		l.step(ctx, &jobs)
		// A large set rests in proportion, so that a storm of events from its apps costs a bounded share of a core.
		if !rest(ctx, 10*time.Millisecond+time.Duration(len(l.State().Apps))*500*time.Microsecond, nil) {
			return
		}
		if !rest(ctx, l.untilNext(), l.wake) {
			return
		}
	}
}

func rest(ctx context.Context, pause time.Duration, woken <-chan struct{}) bool {
	timer := time.NewTimer(pause)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return false
	case <-timer.C:
	case <-woken:
	}
	return true
}

func (l *Loop) untilNext() time.Duration {
	pause := passEvery
	if l.retry > 0 {
		pause = l.retry
	}
	g := &l.generation
	if g.running {
		return min(pause, slowAfter) // Its end wakes the loop.
	}
	if !g.next.IsZero() {
		pause = min(pause, time.Until(g.next))
	}
	if l.poked.Load() {
		pause = min(pause, max(time.Until(g.pokedAt.Add(pokeGap)), time.Second))
	}
	return pause
}

func (l *Loop) step(ctx context.Context, jobs *sync.WaitGroup) {
	p := &pass{Loop: l, written: l.Set(), before: l.State(), readOnly: l.Engine.Gate(), unready: l.Engine.Unready()}
	params := l.Engine.Params() // After Unready, so that they are not those from before the settings were read.
	if p.set, p.dryRun = effective(p.written, params), params.DryRun; p.dryRun && p.readOnly == nil {
		p.readOnly = errDryRun
	}
	l.generate(ctx, jobs, p)
	if err := l.Watchdog.Do(ctx, "set "+l.key.Name, "updating its apps", workLimit, p.run); err != nil {
		p.err = err
	}
	if ctx.Err() != nil {
		return
	}
	if l.retry = backOff(l.retry); p.err == nil && !p.plan.failed() {
		l.retry = 0
	}
	if next := p.state(); !reflect.DeepEqual(next, p.before) {
		if failed := next.Object.Status.Condition(api.ErrorOccurred); failed.Status == "True" && failed.Message != p.before.Object.Status.Condition(api.ErrorOccurred).Message {
			l.Log.Warn("set has an error", "error", failed.Message)
		}
		l.state.Store(next)
		l.Engine.Changed()
	}
	if now, last := p.outcomeNow(), l.outcome.Load(); last == nil || *last != now {
		l.outcome.Store(&now)
		l.Engine.Changed()
	}
}

func backOff(last time.Duration) time.Duration { return min(max(2*last, firstRetry), lastRetry) }
