package applicationset

import (
	"context"
	"time"

	"headway/syncer/changes"
	"headway/syncer/internal/controller/applicationset/reconcile"
	"headway/syncer/internal/ownership/peers"
	"headway/syncer/model"
)

// Report is what the leader tells the other replicas of a set. Its times are by the leader's clock until it is Shifted.
type Report struct {
	Snapshot         *model.Set
	State            peers.SetState
	SourcesChangedAt time.Time
}

// Shift turns the times that decisions rest on into this process's.
func (r *Report) Shift(local func(time.Time) time.Time) {
	r.SourcesChangedAt, r.State.Began, r.State.ReadAt = local(r.SourcesChangedAt), local(r.State.Began), local(r.State.ReadAt)
}

// Report may be compared with ==.
func (s *Set) Report() Report {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.published.Load()
	return Report{p.snapshot, p.state.Published, s.sourcesChangedAt}
}

// Leads reports whether this process runs the sets.
func (c *Controller) Leads() bool { return c.config.Gate.Share().Runs("") }

// Receive takes a report of the leader's. It returns false if that cannot be done yet.
func (c *Controller) Receive(report *Report) bool {
	s, known := c.Find(report.Snapshot.ID)
	if !known {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.runsHere || s.object.UID != report.Snapshot.Object.UID {
		return false
	}
	s.sourcesChangedAt = report.SourcesChangedAt
	s.published.Store(&published{state: reconcile.State{Published: report.State, HeldDeletion: report.Snapshot.HeldDeletion}, snapshot: report.Snapshot})
	c.config.Runtime.Changed.NotifyOf(changes.Sets)
	return true
}

// WantedReads returns the sets that something here waits for, and that the leader is to be asked about.
func (c *Controller) WantedReads() (ids []string) {
	for _, s := range c.All() {
		s.mu.Lock()
		after := s.requests.ReadAfter
		if !s.runsHere && s.published.Load().state.Published.ReadAt.Before(after) && time.Since(s.wantedAt) < 5*time.Second {
			ids = append(ids, s.ID)
		}
		s.mu.Unlock()
	}
	return ids
}

// run has the set's loop run whenever this process leads.
func (s *Set) run(ctx context.Context) {
	c, changed := s.controller, &s.controller.config.Runtime.Changed
	for ctx.Err() == nil && changed.Await(ctx, c.Leads) == nil {
		term, stop := context.WithCancel(ctx)
		if c.config.Gate.Division != nil {
			go func() {
				defer stop()
				_ = changed.Await(term, func() bool { return !c.Leads() }) // Either way the term ends.
			}()
		}
		s.mu.Lock()
		if s.runsHere, s.generated = true, nil; c.config.Gate.Division != nil {
			s.published.Store(&published{state: reconcile.NewState(s.object, c.config.Gate.Lease.HeldSince()), snapshot: s.Snapshot()})
		}
		s.mu.Unlock()
		newLoop(s).run(term)
		stop()
		s.mu.Lock()
		s.runsHere = false
		s.mu.Unlock()
	}
}
