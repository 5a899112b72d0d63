package syncer

import "time"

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
	return a.engine.control.Crowded() || (dest != nil && dest.Turns.Crowded())
}

// yields reports whether to put something off for the crowd, and has the loop look again.
func (a *app) yields(until time.Time) bool {
	if !a.crowded() || a.ring(until) {
		return false
	}
	a.ring(time.Now().Add(crowdPoll))
	return true
}
