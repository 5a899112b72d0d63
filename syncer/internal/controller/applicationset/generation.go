package applicationset

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/controller/applicationset/generators"
	"headway/syncer/model"
)

// generation is the runs of a set's generators. There is one at a time.
type generation struct {
	expander generators.Expander
	running  bool
	// began and version are those of the latest run, and stop cancels it.
	began   time.Time
	version version
	stop    context.CancelFunc
	ended   atomic.Pointer[generated]
	// latest is nil until a run for the present version has ended.
	latest *generated
	// latestBegan is when that run began.
	latestBegan time.Time
	next        time.Time
	retry       time.Duration
	pokedAt     time.Time
	// term counts the times that this process became the writer.
	term int
	// forgotAt is when the last run began that believed no cache. Until a run since then has read
	// every source, readAfter is earlier, and each run asks the repositories.
	forgotAt, readAfter time.Time
}

// version tells which runs a pass may act on. Another writer may have known more than a run from before this term.
type version struct {
	spec int64
	term int
	// rolling is no part of the spec, as the installation may switch it off. It changes the apps.
	rolling bool
}

type generated struct {
	*generators.Expansion
	at time.Time
}

// generate takes in a run that has ended, and starts one if that is due.
func (l *Loop) generate(ctx context.Context, jobs *sync.WaitGroup, p *pass) {
	g := &l.generation
	// The Lease can go and come back between two passes, as when the process is paused.
	leasedSince := l.Engine.LeasedSince()
	if p.readOnly == nil && (l.readOnly || !leasedSince.Equal(l.leasedSince)) {
		g.term++
		l.refresh.Store(true)
	}
	l.readOnly, l.leasedSince = p.readOnly != nil, leasedSince
	if ended := g.ended.Swap(nil); ended != nil {
		g.take(ended)
	}
	present := version{p.set.Generation, g.term, p.set.Spec.Strategy.Rolling()}
	if g.version != present || p.unready != nil || p.set.DeletionTimestamp != nil {
		g.latest, g.next = nil, time.Time{}
		if g.running {
			g.stop()
			g.version = version{}
		}
	}
	if g.running || p.unready != nil || p.set.DeletionTimestamp != nil {
		return
	}
	stale, refresh := l.stale.Swap(false), l.refresh.Swap(false)
	refresh = refresh || g.forgotAt.Before(*l.asked.Load())
	if time.Since(g.pokedAt) >= pokeGap && l.poked.Swap(false) {
		g.pokedAt, refresh = time.Now(), true
	}
	if stale || refresh || g.latest == nil || (!g.next.IsZero() && !time.Now().Before(g.next)) {
		g.running, g.began, g.version = true, time.Now(), present
		ctx, g.stop = context.WithCancel(ctx)
		// A run that was timed by requeueAfterSeconds, or that follows a failure, is there to ask the repository.
		timed := !stale && g.latest != nil
		if refresh {
			g.forgotAt = g.began
		}
		ask := timed || g.readAfter.Before(g.forgotAt)
		jobs.Go(func() { l.expand(ctx, p.set, refresh, ask) })
	}
}

func (g *generation) take(ended *generated) {
	g.stop()
	g.running, g.latest, g.latestBegan, g.next = false, ended, g.began, ended.Again
	if len(ended.Failures) == 0 {
		g.retry, g.readAfter = 0, g.forgotAt
		return
	}
	g.retry = min(max(2*g.retry, firstRetry), 3*lastRetry)
	if retry := time.Now().Add(g.retry); g.next.IsZero() || retry.Before(g.next) {
		g.next = retry
	}
}

// slow reports a run that has taken long enough for a person to wonder.
func (g *generation) slow() bool { return g.running && time.Since(g.began) >= slowAfter }

func (g *generation) wait() *model.Wait {
	wait := &model.Wait{Reason: "Waiting for the generators", Since: g.began, Next: "The apps are updated when they have answered."}
	if g.slow() {
		wait.Stalled, wait.Deadline, wait.Next = true, g.began.Add(workLimit), "The run is cancelled and tried again."
		wait.Cause = &model.Cause{Code: "Waiting", Summary: "a repository, a git host's API or a plugin has not answered"}
	}
	return wait
}

func (l *Loop) expand(ctx context.Context, set *api.ApplicationSet, forget, refresh bool) {
	g := &l.generation
	if forget {
		g.expander.Forget()
	}
	var expansion *generators.Expansion
	err := l.Watchdog.Do(ctx, "set "+set.Name, "running its generators", workLimit, func(ctx context.Context) error {
		world, done := l.Engine.World(set, refresh)
		defer done()
		expansion = g.expander.Expand(ctx, world, set)
		return nil
	})
	if err != nil {
		expansion = &generators.Expansion{Failures: []generators.Failure{{Err: err}}}
	}
	g.ended.Store(&generated{Expansion: expansion, at: time.Now()})
	l.Wake()
}
