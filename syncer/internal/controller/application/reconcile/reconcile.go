// Package reconcile holds every rule of the Application controller, as one pure function.
//
// Reconcile is told what is, and answers with effects to run, events to publish, and when to be called again.
// It does no I/O and reads no clock, and it never sees a timeline, the history or a page.
package reconcile

import (
	"fmt"
	"time"

	"headway/syncer/api"
	"headway/syncer/backoff"
	"headway/syncer/internal/controller/application/operation"
)

// State is all that the controller remembers of one Application. Whatever must survive a restart is in the
// Application instead. A State is a value: Reconcile changes nothing that an earlier one points to.
type State struct {
	Writer    Writer
	Comparing Comparing
	Operation Operation
	AutoSync  AutoSync
	Diagnosis Diagnosis
	Write     Write
	// AutoRollback is zero unless the app rolls back by itself.
	AutoRollback AutoRollback
	// Comparison is what the comparisons have found. It is nil until the first has ended.
	Comparison *Comparison
	// Desired is the Application with Headway's own status, whether or not Headway may write it.
	Desired *api.Application
	// handingBack keeps operations from starting while the app is released to Argo CD.
	handingBack bool
}

// NewState is the state of an app whose repositories are first read after now.
func NewState(app *api.Application, now time.Time) State {
	return State{Desired: app, Comparing: Comparing{due: DueSource, openedAt: now}}
}

// Result is what Reconcile asks for.
type Result struct {
	// Effects are started in order.
	Effects []Effect
	Events  []Event
	// RequeueAt is when to call again although nothing has happened. It is zero for never.
	RequeueAt time.Time
}

// Reconcile looks at the present state and starts whatever that calls for, so a call too many does no harm.
func Reconcile(s State, seen Observed, now time.Time) (State, Result) {
	p := &pass{Observed: &seen, Clock: Clock{Now: now}}
	s.Writer.observe(p, s.Operation.Busy())
	if s.Writer.Refusal != nil {
		s.Operation.abandon(p, s.Writer.Refusal)
	} else if s.Operation.endedElsewhere(p.App.Application) {
		s.Operation.abandon(p, errEndedElsewhere)
	}
	for _, message := range seen.Messages {
		message.deliver(&s, p)
	}
	compare(&s, p)
	followReleases(&s, p)
	operate(&s, p)
	findCause(&s, p)
	s.Desired = desired(&s, p)
	write(&s, p)
	return s, Result{Effects: p.effects, Events: p.events, RequeueAt: p.RequeueAt}
}

// Clock is one reading of the time, and the earliest later time that was asked about.
type Clock struct{ Now, RequeueAt time.Time }

// Due reports whether t has come. If not, it asks to be called again then.
func (c *Clock) Due(t time.Time) bool {
	if !t.After(c.Now) {
		return true
	}
	c.Requeue(t)
	return false
}

// Requeue asks to be called again no later than t.
func (c *Clock) Requeue(t time.Time) {
	if c.RequeueAt.IsZero() || t.Before(c.RequeueAt) {
		c.RequeueAt = t
	}
}

// pass is one call of Reconcile: what it was told, and what it has decided so far.
type pass struct {
	*Observed
	Clock
	effects []Effect
	events  []Event
}

func (p *pass) run(effect Effect) { p.effects = append(p.effects, effect) }

func (p *pass) emit(event Event) { p.events = append(p.events, event) }

// randomUpTo is at most d.
func (p *pass) randomUpTo(d time.Duration) time.Duration {
	return time.Duration(p.Random % uint64(max(d, 0)+1))
}

// retryAt is when to try again after this many failures in a row.
func (p *pass) retryAt(failures int, limit time.Duration) time.Time {
	delay := backoff.Policy{First: time.Second, Limit: limit}.After(failures)
	return p.Now.Add(delay + p.randomUpTo(delay/4))
}

func (p *pass) newID() string {
	return operation.Digest(string(p.App.UID), fmt.Sprint(p.Random, p.Now.UnixNano()))
}

// While many apps are at work, as in a fleet's first sync, the API server is the limit.
// Whatever a later request would make needless is then put off, for no longer than these.
const (
	// statusDelay is how long changes of the status wait for a running operation's checkpoint to carry them.
	// A status write costs the API server as much as several applies.
	statusDelay = 30 * time.Second
	// compareDelay is how long a sync's own writes wait for the comparison at its end. One that
	// comes between a write and its reply finds no verdict for the object, and sends a dry run.
	compareDelay = 10 * time.Second
	// healthDelay is how long what was just applied gets to become healthy, before that is written and explained.
	healthDelay = 3 * time.Second
	// busyPoll is how soon an app sees that the API server is no longer busy.
	busyPoll = 3 * time.Second
)

// postpones reports whether to put something off as the API server is busy.
func (p *pass) postpones(until time.Time) bool {
	if !p.Cluster.Busy || p.Due(until) {
		return false
	}
	p.Requeue(p.Now.Add(busyPoll))
	return true
}
