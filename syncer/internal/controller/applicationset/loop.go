package applicationset

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/changes"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/controller/applicationset/generators"
	"headway/syncer/internal/controller/applicationset/reconcile"
	"headway/syncer/internal/diagnose"
	"headway/syncer/internal/ownership/peers"
	"headway/syncer/model"
)

// loop is the goroutine of one set.
type loop struct {
	*Set
	*Config
	log       *slog.Logger
	generator *generator
	picks     picks

	jobs           sync.WaitGroup
	cancelGenerate context.CancelFunc
}

func newLoop(s *Set) *loop {
	config := s.controller.config
	return &loop{
		Set: s, Config: config, log: config.Runtime.Log.With("set", s.ID),
		generator: &generator{config: config, id: s.ID, sources: config.Sources.Watch(s.sourceChanged)},
	}
}

func (l *loop) run(ctx context.Context) {
	defer l.generator.sources.Close()
	defer l.jobs.Wait()
	for {
		requeueAt := time.Now().Add(time.Minute)
		err := l.Runtime.Watchdog.Do(ctx, "set "+l.ID, "updating its apps", reconcile.WorkTimeout, func(roundCtx context.Context) error {
			began := time.Now()
			requeueAt = l.round(ctx, roundCtx)
			l.Metrics.SetReconciled(l.key.Namespace, l.key.Name, time.Since(began))
			return nil
		})
		if err != nil {
			l.showPanic(err)
		}
		// A large set rests in proportion, so that a storm of events from its apps costs a bounded share of a core.
		select {
		case <-ctx.Done():
			return
		case <-time.After(10*time.Millisecond + time.Duration(len(l.published.Load().state.Apps))*500*time.Microsecond):
		}
		select {
		case <-ctx.Done():
			return
		case <-l.wake:
		case <-time.After(time.Until(requeueAt)):
		}
	}
}

// round gives ctx to the work that outlives it.
func (l *loop) round(ctx, roundCtx context.Context) (requeueAt time.Time) {
	written, seen := l.observe(roundCtx)
	w := &writer{loop: l, set: seen.Set, leaseSince: seen.LeaseSince}
	state := l.published.Load().state
	for {
		var result reconcile.Result
		state, result = reconcile.Reconcile(state, seen, time.Now())
		seen.Outcome = reconcile.Outcome{Apps: map[string]reconcile.AppFailure{}}
		for _, effect := range result.Effects {
			switch effect := effect.(type) {
			case reconcile.Generate:
				l.generate(ctx, effect)
			case reconcile.CancelGenerate:
				l.cancelGenerate()
			default:
				if seen.Outcome.Err == nil {
					seen.Outcome.Err = w.run(roundCtx, effect, seen.Outcome.Apps)
				}
			}
		}
		if result.Report != nil {
			if ctx.Err() == nil {
				l.publish(state, written, result.Report)
			}
			return result.RequeueAt
		}
	}
}

// observe also returns the set as the cluster has it.
func (l *loop) observe(ctx context.Context) (*api.ApplicationSet, reconcile.Observed) {
	l.mu.Lock()
	written, seen := l.object, reconcile.Observed{Requests: l.requests, Generated: l.generated}
	l.requests = reconcile.Requests{ReadAfter: l.requests.ReadAfter}
	l.mu.Unlock()

	namespaces := l.Settings.AppNamespaces()
	seen.Refusal, seen.LeaseSince, seen.IDPrefix = l.Gate.Sets(), l.Gate.Lease.HeldSince(), namespaces.ID(written.Namespace, "")
	snapshot, unread := l.Settings.Whole()
	if unread != nil {
		snapshot = l.Settings.Snapshot()
	}
	apps, unlisted := l.Peers.Apps()
	seen.Set, seen.DryRun = reconcile.Effective(written, snapshot.Params.Sets), snapshot.Params.Sets.DryRun
	if seen.Unknown = cmp.Or(unread, snapshot.Unsafe, snapshot.Params.Sets.Unknown, unlisted); unread == nil && !namespaces.Has(written.Namespace) {
		seen.Unknown = fmt.Errorf("apps in namespace %s are not run. Add it to application.namespaces in %s", written.Namespace, settings.ParamsName)
	}
	if seen.Unknown != nil {
		return written, seen
	}
	if seen.Generated != nil {
		l.picks.nextPass()
		for i := range seen.Generated.Apps {
			seen.Wanted = append(seen.Wanted, l.compare(ctx, snapshot, &seen, &seen.Generated.Apps[i]))
		}
	}
	for app := range apps {
		if metav1.IsControlledBy(app.Object, written) && app.Object.Namespace == written.Namespace {
			seen.Owned = append(seen.Owned, app)
		}
	}
	return written, seen
}

// compare leaves the project's limits to the app itself, which enforces them like any other.
func (l *loop) compare(ctx context.Context, snapshot *settings.Snapshot, seen *reconcile.Observed, app *generators.App) reconcile.Wanted {
	wanted, name := reconcile.Wanted{App: app, Invalid: app.Err}, app.Object.Spec.ProjectName()
	if _, exists := snapshot.Project(name); wanted.Invalid == nil && !exists {
		wanted.Invalid = fmt.Errorf("the project %s does not exist. Create it, or change the template", name)
	} else if wanted.Invalid == nil {
		_, wanted.Invalid = snapshot.Cluster(app.Object.Spec.Destination, name)
	}
	if live, presence := l.Peers.App(seen.IDPrefix + app.Object.Name); presence == peers.Present {
		if wanted.Live = &live; wanted.Invalid == nil {
			edits, err := (&updater{set: seen.Set, picks: &l.picks}).edits(ctx, live.Object, app.Object)
			wanted.Differs, wanted.Undecided = len(edits) > 0, err
		}
	}
	return wanted
}

func (l *loop) generate(ctx context.Context, effect reconcile.Generate) {
	ctx, cancel := context.WithCancel(ctx)
	l.cancelGenerate = cancel
	l.jobs.Go(func() {
		defer cancel()
		ended := &reconcile.Generated{Run: effect.Run, Expansion: l.generator.run(ctx, effect), At: time.Now()}
		l.request(func(*reconcile.Requests) { l.generated = ended })
	})
}

func (l *loop) publish(state reconcile.State, written *api.ApplicationSet, report *reconcile.Report) {
	before := l.published.Load()
	next := &published{state: state, snapshot: report.Update(before.snapshot, written)}
	failed := next.snapshot.Object.Status.Condition(api.ErrorOccurred)
	if failed.Status == metav1.ConditionTrue && failed.Message != before.snapshot.Object.Status.Condition(api.ErrorOccurred).Message {
		l.log.Warn("set has an error", "error", failed.Message)
	}
	shown := !reflect.DeepEqual(next.snapshot, before.snapshot)
	if !shown {
		next.snapshot = before.snapshot
	}
	if l.published.Store(next); shown || state.Published != before.state.Published {
		l.Runtime.Changed.NotifyOf(changes.Sets)
	}
}

// showPanic also starts afresh, as a new process would, since the round may have started work that its state does not know of.
func (l *loop) showPanic(err error) {
	if l.cancelGenerate != nil {
		l.cancelGenerate()
	}
	l.jobs.Wait()
	l.mu.Lock()
	l.generated = nil
	l.mu.Unlock()
	shown := *l.Snapshot()
	shown.Waits = []*model.Wait{{Reason: "Headway failed on this ApplicationSet", Since: time.Now(), Stalled: true, Cause: diagnose.Error(err)}}
	l.published.Store(&published{state: reconcile.NewState(shown.Object, time.Time{}), snapshot: &shown})
	l.Runtime.Changed.NotifyOf(changes.Sets)
}
