package syncer

import (
	"context"
	"sync/atomic"
	"time"

	"headway/syncer/internal/kube/destination"
	"headway/syncer/model"
)

// While many apps are at work, as in a fleet's first sync, the API server is the limit. Whatever a
// later request would make needless is then put off, for no longer than these.
const (
	// newsPatience is how long a running operation's news wait for a checkpoint to carry them.
	// A status write costs the API server as much as several applies.
	newsPatience = stallAfter
	// comparePatience is how long a sync's own writes wait for the comparison at its end. One that
	// comes between a write and its reply finds no verdict for the object, and sends a dry run.
	comparePatience = 10 * time.Second
	// healthPatience is how long what was just applied gets to become healthy, before that is written and explained.
	healthPatience = 3 * time.Second
	// crowdPoll is how soon an app sees that the crowd has gone.
	crowdPoll = 3 * time.Second
)

func (a *app) crowded() bool {
	dest := a.link.Current()
	return a.engine.control.Crowded() || (dest != nil && dest.Syncs.Crowded())
}

// yields reports whether to put something off for the crowd, and has the loop look again.
func (a *app) yields(until time.Time) bool {
	if !a.crowded() || a.ring(until) {
		return false
	}
	a.ring(time.Now().Add(crowdPoll))
	return true
}

// line is an automatic sync's wait for its turn. The operation has not begun until that is over, so it cannot tell of it.
type line struct {
	dest  *destination.Destination
	since time.Time
	over  atomic.Bool
}

func newLine(dest *destination.Destination) *line { return &line{dest: dest, since: time.Now()} }

func (l *line) String() string {
	return "Waiting for its turn, as many apps are syncing to cluster " + l.dest.Name + "."
}

func (a *app) takeTurn(ctx context.Context, l *line) (leave func()) {
	defer a.engine.watchdog.Queue("app "+a.id, "waiting for its turn to sync")()
	defer a.nudge()
	defer l.over.Store(true)
	return l.dest.Syncs.Enter(ctx)
}

// inLine returns nil unless the app's sync has been kept waiting for its turn.
func (a *app) inLine() *line {
	if r := a.operating.run; r != nil && r.line != nil && !r.line.over.Load() && a.ring(r.line.since.Add(writeGap)) {
		return r.line
	}
	return nil
}

// lineTrouble is a line that stands still. A long one that moves is none.
func (a *app) lineTrouble(l *line) *model.Wait {
	if !a.ring(l.since.Add(stallAfter)) || !a.ring(l.dest.Syncs.AdmittedAt().Add(stallAfter)) {
		return nil
	}
	return &model.Wait{
		Reason: "Waiting for its turn to sync", Since: l.since, Stalled: true, Next: "It starts when one of the syncs before it ends, or begins to wait.",
		Cause: &model.Cause{Code: "Waiting", Summary: "the automatic syncs to cluster " + l.dest.Name + " are slow; the System page lists them"},
	}
}
