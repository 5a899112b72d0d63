package reconcile

import (
	"time"

	"headway/syncer/backoff"
	"headway/syncer/internal/controller/applicationset/generators"
	"headway/syncer/model"
)

const (
	slowAfter = 5 * time.Second
	// webhookGap keeps a flood of webhooks, which anyone may be able to send, from using up a rate limit.
	webhookGap = 10 * time.Second
)

var generateBackoff = backoff.Policy{First: time.Second, Limit: 3 * time.Minute}

// Requests are reasons to run the generators.
type Requests struct {
	// SourceChanged is a change of something that they read.
	SourceChanged bool
	// Refresh asks for a run that believes no cache, and Webhook for the same at a limited rate.
	Refresh, Webhook bool
	// ReadAfter is the time after which the sources must have been read.
	ReadAfter time.Time
}

// Generated is a run of the generators that has ended.
type Generated struct {
	Run int
	*generators.Expansion
	At time.Time
}

// generation is when the generators run.
type generation struct {
	// run counts the effects Generate. began and version are those of the last.
	run     int
	running bool
	began   time.Time
	version version
	// current means that Observed.Generated is for the present version. It began at currentBegan.
	current      bool
	currentBegan time.Time
	nextAt       time.Time
	failures     int
	pending      Requests
	webhookAt    time.Time
	// term counts the times that this process became the writer. refused and leaseSince are as they were in the last round.
	term       int
	refused    bool
	leaseSince time.Time
	// refreshedAt is when the last run began that believed no cache. Until a run since then has read
	// every source, readAt is earlier, and each run asks the repositories.
	refreshedAt, readAt time.Time
}

// version tells which runs a round may act on. Another writer may have known more than a run from before this term.
type version struct {
	spec int64
	term int
	// rolling is no part of the spec, as the installation may switch it off. It changes the apps.
	rolling bool
}

// schedule takes in a run that has ended, and starts one if that is due.
func (g *generation) schedule(p *pass) []Effect {
	asked := &g.pending
	asked.SourceChanged, asked.Webhook = asked.SourceChanged || p.Requests.SourceChanged, asked.Webhook || p.Requests.Webhook
	asked.Refresh = asked.Refresh || p.Requests.Refresh
	// The Lease can go and come back between two rounds, as when the process is paused.
	if p.readOnly == nil && (g.refused || !p.LeaseSince.Equal(g.leaseSince)) {
		g.term, asked.Refresh = g.term+1, true
	}
	g.refused, g.leaseSince = p.readOnly != nil, p.LeaseSince
	if g.running && p.Generated != nil && p.Generated.Run == g.run {
		g.take(p.Generated, p.now)
	}
	present, off := version{p.Set.Generation, g.term, p.Set.Spec.Strategy.Rolling()}, p.Unknown != nil || p.Set.DeletionTimestamp != nil
	if g.version != present || off {
		if g.current, g.nextAt = false, (time.Time{}); g.running && g.version != (version{}) {
			g.version = version{}
			return []Effect{CancelGenerate{}}
		}
	}
	if g.running || off {
		return nil
	}
	if asked.Webhook && p.now.Sub(g.webhookAt) >= webhookGap {
		g.webhookAt, asked.Webhook, asked.Refresh = p.now, false, true
	}
	refresh, changed := asked.Refresh || g.refreshedAt.Before(p.Requests.ReadAfter), asked.SourceChanged
	if !changed && !refresh && g.current && (g.nextAt.IsZero() || p.now.Before(g.nextAt)) {
		return nil
	}
	asked.SourceChanged, asked.Refresh = false, false
	g.run, g.running, g.began, g.version = g.run+1, true, p.now, present
	if refresh {
		g.refreshedAt = p.now
	}
	// A run that was timed by requeueAfterSeconds, or that follows a failure, is there to ask the repository.
	timed := !changed && g.current
	return []Effect{Generate{Run: g.run, Set: p.Set, Forget: refresh, Refresh: timed || g.readAt.Before(g.refreshedAt)}}
}

func (g *generation) take(ended *Generated, now time.Time) {
	g.running, g.current, g.currentBegan, g.nextAt = false, true, g.began, ended.Again
	if len(ended.Failures) == 0 {
		g.failures, g.readAt = 0, g.refreshedAt
		return
	}
	g.failures++
	if retryAt := now.Add(generateBackoff.After(g.failures)); g.nextAt.IsZero() || retryAt.Before(g.nextAt) {
		g.nextAt = retryAt
	}
}

// requeueAt is no later than delay from now.
func (g *generation) requeueAt(now time.Time, delay time.Duration) time.Time {
	if g.running {
		return now.Add(min(delay, slowAfter)) // Its end starts a round too.
	}
	if !g.nextAt.IsZero() {
		delay = min(delay, g.nextAt.Sub(now))
	}
	if g.pending.Webhook {
		delay = min(delay, max(g.webhookAt.Add(webhookGap).Sub(now), time.Second))
	}
	return now.Add(delay)
}

// slow reports a run that has taken long enough for a person to wonder.
func (g *generation) slow(now time.Time) bool { return g.running && now.Sub(g.began) >= slowAfter }

func (g *generation) wait(now time.Time) *model.Wait {
	wait := &model.Wait{Reason: "Waiting for the generators", Since: g.began, Next: "The apps are updated when they have answered."}
	if g.slow(now) {
		wait.Stalled, wait.Deadline, wait.Next = true, g.began.Add(WorkTimeout), "The run is canceled and tried again."
		wait.Cause = &model.Cause{Code: "Waiting", Summary: "a repository, a git host's API or a plugin has not answered"}
	}
	return wait
}
