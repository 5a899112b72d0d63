package syncer

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/config/feature"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/controller/application/appstatus"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/diff"
	"headway/syncer/internal/render"
	"headway/syncer/model"
)

// dueWork is a set of reasons to compare.
type dueWork uint32

const (
	// dueCompare is a change in the cluster or the settings.
	dueCompare dueWork = 1 << iota
	// dueSource is a change of the spec, or in one of the app's repositories.
	dueSource
	// dueRefresh asks the repositories again, and dueHard renders and dry-runs anew.
	dueRefresh
	dueHard
)

const (
	compareLimit = 10 * time.Minute
	// A running operation causes a watch event with each write, and compares once more at its end.
	compareGapWhileOperating = time.Second
	compareGap               = 20 * time.Millisecond
)

// assessment is the outcome of one comparison. It is never changed.
type assessment struct {
	// spec and foreign are what it was made for.
	spec        *api.ApplicationSpec
	specVersion int
	foreign     bool
	began       time.Time
	// refreshedAt is when the last one that asked the repositories began.
	refreshedAt time.Time
	// readAt is a time after which the repositories were read, for what is in rendered.
	readAt time.Time
	// err is why there is no new verdict, since failingSince. The rest is then as fresh as it could be made.
	err          error
	failingSince time.Time
	staleSince   time.Time

	// at and judged are the time and the spec of the last comparison that gave a verdict.
	at         time.Time
	judged     *api.ApplicationSpec
	cluster    settings.Cluster
	place      *place
	rendered   *render.Result
	revisions  []model.Revision
	input      diff.Input
	result     *diff.Result
	resources  []api.ResourceStatus
	conditions []api.Condition
	children   []child
	review     review
}

// comparing is the loop's state for comparisons.
type comparing struct {
	// cancel is set while one runs.
	cancel context.CancelFunc
	// asked is what the running or last one was begun for.
	asked comparedFor
	began time.Time
	// openedAt is when the app began to follow its repositories. It is given no older list of their refs.
	openedAt time.Time
	// dueSince is when the next one was first asked for.
	dueSince  time.Time
	notBefore time.Time
	againAt   time.Time
	failures  int
	// servedRefresh is the refresh annotation that has been carried out, and is to be removed.
	servedRefresh string
}

type comparedFor struct {
	specVersion       int
	baselines         baselines
	unreadable        bool
	foreign, deleting bool
	refresh           string
}

func (a *app) request(work dueWork) {
	if dueWork(a.due.Or(uint32(work)))&work != work {
		a.nudge()
	}
}

// refreshAsked identifies a request by annotation. It is empty when there is none.
func refreshAsked(obj *api.Application) string {
	if value, ok := obj.Annotations[api.AnnotationRefresh]; ok {
		return value + "@" + obj.Annotations[api.AnnotationRefreshTimestamp]
	}
	return ""
}

func (a *app) compareIfDue(ctx context.Context, held *heldObject) {
	c, obj := &a.comparing, held.Application
	now := comparedFor{held.specVersion, baselinesOf(held), held.unreadable != nil, a.engine.gate.Foreign(obj) != nil, obj.DeletionTimestamp != nil, refreshAsked(obj)}
	if now.refresh == "" {
		c.asked.refresh, c.servedRefresh = "", ""
	}
	if now != c.asked {
		// Whatever is being compared is out of date, and may hang on a repository that the app no longer names.
		if c.cancel != nil {
			c.cancel()
		}
		a.due.Or(uint32(dueSource | refreshWork(obj, c.servedRefresh)))
		c.asked, c.notBefore = now, time.Time{}
	}
	if c.cancel != nil {
		return
	}
	if !c.againAt.IsZero() && a.ring(c.againAt) {
		a.due.Or(uint32(dueCompare))
	}
	if a.mustRead(obj) {
		a.due.Or(uint32(dueRefresh))
	}
	if due := dueWork(a.due.Load()); due != 0 && (due != dueCompare || a.timeToFollowCluster()) {
		a.startComparing(ctx, obj, dueWork(a.due.Swap(0)))
	}
}

// readAfter has the app read its repositories, unless it has since t.
func (a *app) readAfter(t time.Time) {
	for wanted := a.readWanted.Load(); wanted.Before(t); wanted = a.readWanted.Load() {
		if a.readWanted.CompareAndSwap(wanted, &t) {
			a.nudge()
		}
	}
}

// mustRead asks a repository that has failed only once. It is asked again when a comparison has succeeded without that.
func (a *app) mustRead(obj *api.Application) bool {
	wanted, found := *a.readWanted.Load(), a.assessment.Load()
	if found == nil {
		return a.comparing.openedAt.Before(wanted)
	}
	return obj.DeletionTimestamp == nil && found.readAt.Before(wanted) && (found.err == nil || found.refreshedAt.Before(wanted))
}

func (a *app) timeToFollowCluster() bool {
	c := &a.comparing
	if c.dueSince.IsZero() {
		c.dueSince = time.Now()
	}
	return a.ring(c.notBefore) && (!running(a.operating.state) || !a.yields(c.dueSince.Add(comparePatience)))
}

func refreshWork(obj *api.Application, served string) dueWork {
	switch {
	case refreshAsked(obj) == served:
		return 0
	case obj.Annotations[api.AnnotationRefresh] == "hard":
		return dueHard
	}
	return dueRefresh
}

func (a *app) startComparing(ctx context.Context, obj *api.Application, due dueWork) {
	c := &a.comparing
	asked := c.asked
	jobCtx, cancel := context.WithCancel(ctx)
	c.cancel, c.began, c.dueSince = cancel, time.Now(), time.Time{}
	next := &assessment{readAt: c.openedAt}
	if last := a.assessment.Load(); last != nil {
		*next = *last
	}
	next.spec, next.specVersion, next.foreign, next.began = &obj.Spec, asked.specVersion, asked.foreign, c.began
	next.review = review{asked.baselines, asked.baselines}
	if due&(dueRefresh|dueHard) != 0 {
		next.refreshedAt = c.began
	}
	// The verdict on the namespace's metadata rests on the last sync, whose end may not have been written yet.
	if state := a.operating.state; state != nil {
		obj = new(*obj)
		obj.Status.OperationState = state
	}
	work := func(ctx context.Context) error { return a.assess(ctx, obj, due, next) }
	a.spawn(jobCtx, "comparing", compareLimit, work, func(_ context.Context, err error) {
		outdated := jobCtx.Err() != nil
		cancel()
		c.cancel = nil
		if outdated {
			a.due.Or(uint32(due))
			return
		}
		c.servedRefresh = asked.refresh
		a.compared(obj, next, err)
	})
}

// assess fills in next. When the sources fail it still follows the cluster, with the last manifests.
func (a *app) assess(ctx context.Context, obj *api.Application, due dueWork, next *assessment) error {
	p, err := a.connect(obj)
	if err != nil {
		return err
	}
	next.cluster = p.dest.Cluster
	rendered, renderErr := next.rendered, error(nil)
	if obj.DeletionTimestamp != nil {
		rendered = nil
	} else if fresh, err := a.render(ctx, obj, p, operation.Target{Refresh: due&dueRefresh != 0}, due&dueHard != 0); err != nil {
		renderErr = err
	} else {
		rendered, next.rendered, next.revisions = fresh, fresh, fresh.Revisions
		if due&(dueRefresh|dueHard) != 0 {
			next.readAt = next.began
		}
	}
	in := a.input(obj, p, rendered)
	in.Fresh = due&dueHard != 0
	result, err := diff.Compare(ctx, in)
	if err != nil {
		if renderErr != nil {
			return renderErr
		}
		return err
	}
	a.engine.identifyCluster(ctx, p)
	next.place, next.input, next.result = p, in, result
	next.children = a.engine.childrenIn(p.dest.Server, result.Items)
	next.resources = appstatus.Resources(obj, result, rendered != nil)
	next.conditions = slices.Concat(result.Conditions, a.scope(obj, p).WatchOrphans(ctx), feature.Warnings(p.settings, obj))
	if err := p.rules.Unenforceable(); err != nil {
		next.conditions = append(next.conditions, api.Condition{Type: api.SyncError, Message: err.Error()})
	}
	if rendered != nil {
		next.conditions = append(next.conditions, rendered.Conditions...)
	}
	if rendered != nil && renderErr == nil {
		next.review = a.reviewBaselines(ctx, obj, next)
	}
	return cmp.Or(renderErr, ctx.Err())
}

func (a *app) compared(obj *api.Application, next *assessment, err error) {
	c, now := &a.comparing, time.Now()
	a.logFault(next.err, err)
	if err == nil && isFault(next.err) {
		a.writing.retryAt = time.Time{} // The outage that has just ended has most likely failed the status writes too.
	}
	next.err = err
	snapshot := a.engine.settings.Snapshot()
	c.againAt = now.Add(max(snapshot.Poll, time.Minute) + rand.N(snapshot.PollJitter+1))
	if err == nil {
		c.failures, next.at, next.failingSince, next.staleSince = 0, now, time.Time{}, time.Time{}
		next.judged = next.spec
		if recheck := next.result.Recheck; !recheck.IsZero() && recheck.Before(c.againAt) {
			c.againAt = recheck
		}
	} else {
		if c.failures++; c.failures == 1 {
			next.failingSince = now
		}
		if isFault(err) && next.staleSince.IsZero() && !next.at.IsZero() {
			next.staleSince = next.failingSince
		}
		c.againAt = now.Add(backOff(c.failures, 2*time.Minute))
	}
	c.notBefore = now.Add(compareGap)
	if running(a.operating.state) {
		c.notBefore = now.Add(compareGapWhileOperating)
	}
	a.claim(obj, next) // Whoever finds the app compared must find its claims too.
	a.assessment.Store(next)
	a.engine.metrics.Compared(obj, next.cluster.Server, now.Sub(next.began))
}

// logFault logs an app's own error when it begins. A shared one is logged by what failed, once.
func (a *app) logFault(before, err error) {
	if err != nil && !isFault(err) && (before == nil || before.Error() != err.Error()) {
		a.log.Warn("cannot compare", "error", err)
	}
}

func isFault(err error) bool {
	_, ok := errors.AsType[*model.Fault](err)
	return ok
}

// backOff doubles from one second up to limit, with jitter.
func backOff(failures int, limit time.Duration) time.Duration {
	pause := min(time.Second<<min(failures-1, 20), limit)
	return pause + rand.N(pause/4+1)
}

// current returns the last comparison if it may be acted on, and otherwise nil: it is a whole one of this spec,
// begun after t, with repositories that were read since this process became the writer.
func (a *app) current(obj *api.Application, t time.Time) *assessment {
	found := a.assessment.Load()
	if found == nil || found.err != nil || found.rendered == nil || found.began.Before(t) || a.stale(found) || !reflect.DeepEqual(found.spec, &obj.Spec) {
		return nil
	}
	return found
}

// stale reports whether another writer may have deployed a newer commit than the one that was compared.
func (a *app) stale(found *assessment) bool { return found.readAt.Before(*a.writableSince.Load()) }

func (found *assessment) items() []diff.Item {
	if found == nil || found.result == nil {
		return nil
	}
	return found.result.Items
}
