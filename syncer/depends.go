package syncer

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/depends"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/controller/runtime"
	"headway/syncer/model"
)

const (
	// Deletions count as one while each follows another within togetherGap, for up to togetherLimit.
	togetherGap   = 3 * time.Second
	togetherLimit = time.Minute

	codeDependency = "Dependency"
	codeDependent  = "Dependent"
)

var syncAnyway = model.Remedy{Action: model.RemedySyncAnyway, Text: "Sync anyway"}

// order knows which apps wait for which, so that a change wakes only those that it concerns.
type order struct {
	depends.Graph
	// watched holds the IDs that each app has looked at.
	watched runtime.Index[*app, string]

	mu sync.Mutex
	// lastDeletion is when the deletion of an app was last first seen, by its set, with "" for none.
	lastDeletion map[string]time.Time
}

func (o *order) appChanged(a *app) {
	for _, watcher := range o.watched.Holders(a.id) {
		watcher.nudge()
		runtime.Wake(watcher.operationWake)
	}
	if obj := a.object(); obj.DeletionTimestamp != nil && !a.deletionSeen.Swap(true) {
		o.mu.Lock()
		defer o.mu.Unlock()
		maps.DeleteFunc(o.lastDeletion, func(_ string, at time.Time) bool { return time.Since(at) > togetherGap })
		o.lastDeletion[setOf(obj)] = time.Now()
	}
}

// deletionsNear reports whether apps like this one are being deleted one after another, so that its turn may be next.
func (o *order) deletionsNear(a *app) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return time.Since(o.lastDeletion[setOf(a.object())]) < togetherGap
}

// checkOrder runs in the app's loop, and keeps what its status says of its dependencies.
func (a *app) checkOrder(obj *api.Application) {
	var via map[string]string
	if a.misordered = nil; obj.Annotations[api.AnnotationDependsOn] != "" && obj.DeletionTimestamp == nil {
		via = a.engine.order.Reach(a.object())
	}
	a.engine.order.watched.Set(a, slices.Sorted(maps.Keys(via)))
	switch {
	case len(via) == 0:
	case a.engine.apps.Listed() != nil:
		a.ring(time.Now().Add(time.Second))
	default:
		a.misordered = a.engine.order.Fault(obj)
	}
}

func (a *app) orderTrouble(_ *api.Application, status *api.ApplicationStatus, _ *assessment) *model.Wait {
	at := slices.IndexFunc(status.Conditions, func(c api.Condition) bool { return c.Type == api.DependencyError })
	if at < 0 || a.misordered == nil {
		return nil
	}
	return &model.Wait{
		Reason: "The dependencies cannot be met", Since: status.Conditions[at].LastTransitionTime.Time,
		Next: "Syncs wait until this is mended.", Cause: a.misordered,
	}
}

// turn is one operation's wait for other apps.
type turn struct {
	// key is the operation and its revisions. A sync that turns out to be of a newer commit waits anew.
	key    string
	since  time.Time
	passed bool
}

func (a *app) turnOf(state *api.OperationState) *turn {
	key := operation.ID(a.object(), state)
	if state.SyncResult != nil {
		key += strings.Join(state.SyncResult.AllRevisions(), ",")
	}
	if t := a.turn.Load(); t != nil && t.key == key {
		return t
	}
	t := &turn{key: key, since: time.Now()}
	a.turn.Store(t)
	return t
}

// awaitDependencies holds a sync before its first change. One that has begun goes on, whatever becomes of them.
func (a *app) awaitDependencies(state *api.OperationState) *model.Wait {
	ids, begun := a.engine.order.Of(a.object()), state.SyncResult != nil && len(state.SyncResult.Resources) > 0
	if len(ids) == 0 || begun || !waitsForApps(&state.Operation) {
		return nil
	}
	t := a.turnOf(state)
	if t.passed {
		return nil
	}
	wait := a.unmet(ids, t.since)
	if wait == nil {
		a.turn.Store(&turn{key: t.key, passed: true})
		return nil
	}
	wait.Stalled = wait.Stalled || time.Since(t.since) > stallAfter
	wait.Cause.Remedies = append(wait.Cause.Remedies, syncAnyway)
	return wait
}

// unmet names the dependency to wait for, and prefers one that is in trouble.
// Each is asked to look at its repositories again, as it may be Synced only for not having seen the commit that both share.
func (a *app) unmet(ids []string, since time.Time) (wait *model.Wait) {
	if a.engine.apps.Listed() != nil {
		return &model.Wait{Reason: "Waiting for the list of apps", Cause: &model.Cause{Code: codeDependency, Summary: "Headway is starting"}}
	}
	if cause := a.engine.order.Fault(a.object()); cause != nil {
		return &model.Wait{Reason: "The dependencies cannot be met", Next: "The sync starts when this is mended.", Stalled: true, Cause: cause}
	}
	for _, id := range ids {
		other, err := a.engine.findApp(id)
		if err != nil {
			return a.unmet(a.engine.order.Of(a.object()), since) // It has just gone.
		}
		now := other.standing.Load()
		good, fresh := syncedAndHealthy(now.shown), other.refreshedSince(now, since)
		if fresh && good && now.settledFor(other.object()) {
			continue
		}
		if troubled := now.shown.Trouble != nil; wait == nil || (troubled && !wait.Stalled) {
			wait = &model.Wait{
				Reason: "Waiting for app " + id, Next: "The sync starts when " + id + " is Synced and Healthy.",
				Stalled: troubled, Cause: a.causeIn(now.shown, codeDependency),
			}
			if good && !troubled && !now.shown.Operation.Running() {
				wait.Cause.Summary = "it is being compared with its latest revision"
			}
		}
	}
	return wait
}

// causeIn goes on into another app, unless that is in another project, which those who see this app may have no right to.
func (a *app) causeIn(other *model.App, code string) *model.Cause {
	if other.Object.Spec.ProjectName() == a.object().Spec.ProjectName() {
		return other.CauseForOthers(code)
	}
	return &model.Cause{Code: code, Chain: []model.Link{model.AppLink(other.ID)}, Summary: other.Standing()}
}

// awaitDependents holds a deletion while an app that depends on this one is being deleted, or may be about to.
func (a *app) awaitDependents(state *api.OperationState) *model.Wait {
	var staying *app
	var via map[string]string
	for _, other := range a.engine.apps.All() {
		obj := other.object()
		if !slices.Contains(a.engine.order.Of(obj), a.id) {
			continue
		}
		if via == nil {
			via = a.engine.order.Reach(a.object())
		}
		if _, cyclic := via[other.id]; cyclic {
			continue // Each would wait for the other.
		}
		if obj.DeletionTimestamp == nil {
			if staying == nil || a.engine.order.deletionsNear(other) {
				staying = other
			}
			continue
		}
		shown := other.snapshot.Load()
		return &model.Wait{
			Reason: "Waiting for app " + other.id + " to be deleted", Next: "This app's objects go once " + other.id + " has gone, as it depends on them.",
			Stalled: shown.Trouble != nil, Cause: a.causeIn(shown, codeDependent),
		}
	}
	if waited := time.Since(a.turnOf(state).since); staying != nil && (waited < togetherGap || (waited < togetherLimit && a.engine.order.deletionsNear(staying))) {
		return &model.Wait{Reason: "Waiting a moment, in case " + staying.id + " is deleted too", Next: "If it is not, this deletion goes on."}
	}
	return nil
}

// makeWay ends a sync that only waits for other apps, for a request that does not.
func (e *Engine) makeWay(ctx context.Context, id string, req model.SyncRequest) error {
	a, err := e.findApp(id)
	if err != nil {
		return err
	}
	waiting := a.snapshot.Load().Operation
	if (!req.Anyway && req.Rollback == nil) || req.Sync.DryRun || !waiting.AwaitsApps() {
		return nil
	}
	// A request that would be refused must leave the waiting sync in place.
	idle := *a.object()
	idle.Operation, idle.Status.OperationState = nil, nil
	if err := a.admitSync(&idle, req); err != nil {
		return err
	}
	if _, err := operation.NewSync(&idle, req, false); err != nil {
		return err
	}
	return e.Terminate(ctx, id, model.TerminateRequest{Actor: req.Actor, Operation: waiting.ID})
}

// orderWarnings say, for a preview, which apps this sync would wait for.
func (a *app) orderWarnings(op *api.Operation) []string {
	if !waitsForApps(op) {
		return nil
	}
	if cause := a.engine.order.Fault(a.object()); cause != nil {
		return []string{"The sync will wait: " + cause.Summary + "."}
	}
	var warnings []string
	for _, id := range a.engine.order.Of(a.object()) {
		if other, ok := a.engine.App(id); ok && !syncedAndHealthy(other) {
			warnings = append(warnings, "The sync will wait for the app "+id+": "+strings.TrimSuffix(other.Standing(), ".")+".")
		}
	}
	return warnings
}

func waitsForApps(op *api.Operation) bool {
	return op.Sync != nil && !op.Sync.DryRun && !operation.Anyway(op) && !operation.IsRollback(op)
}

func syncedAndHealthy(app *model.App) bool {
	return app.Object.Status.Sync.Status == api.Synced && app.Object.Status.Health.Status == api.Healthy
}
