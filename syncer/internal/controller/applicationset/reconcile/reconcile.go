// Package reconcile holds every rule of the ApplicationSet controller, as one pure function.
//
// A round starts from what has been observed, so an event only saves time. Reconcile is called again with the
// same observation and the outcome of its effects, until it answers with a Report. It does no I/O and reads no clock.
package reconcile

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"headway/syncer/api"
	"headway/syncer/backoff"
	"headway/syncer/internal/controller/applicationset/generators"
	"headway/syncer/internal/ownership/peers"
	"headway/syncer/model"
)

const (
	// roundEvery is the longest rest between two rounds. One that finds nothing to do sends no request.
	roundEvery = 30 * time.Second
	// WorkTimeout bounds a run of the generators, and a round.
	WorkTimeout = 10 * time.Minute
)

var roundBackoff = backoff.Policy{First: time.Second, Limit: time.Minute}

// State is all that the controller remembers of one ApplicationSet. It is a value: Reconcile changes nothing that an earlier one points to.
type State struct {
	// Published is the outcome of the last round, for the apps that wait for the set.
	Published peers.SetState
	// Apps has the names of those that the set wants or owns, in order.
	Apps []string
	// HeldDeletion is the code that confirms the deletion that waits for a person, if one does.
	HeldDeletion string

	generation generation
	round      round
	// status is Headway's own, whether or not it may be written.
	status api.SetStatus
	// failedRounds counts those in a row in which a write failed.
	failedRounds int
	// approved are the apps whose deletion may go ahead. Reverse order takes several rounds.
	approved approvals
	// due is when each app was first seen to need the sync that it now needs.
	due map[string]dueSync
}

// NewState is that of a set that has just been seen. leaseSince is as in Observed.
func NewState(set *api.ApplicationSet, leaseSince time.Time) State {
	return State{status: set.Status, generation: generation{leaseSince: leaseSince}}
}

// Observed is what exists, as one round sees it.
type Observed struct {
	// Set is as Effective makes it.
	Set *api.ApplicationSet
	// IDPrefix makes an ID of the name of one of its apps.
	IDPrefix string
	// Refusal says why this process may not write the set and its apps, and DryRun that no process may.
	Refusal error
	DryRun  bool
	// LeaseSince is when this process last took the Lease.
	LeaseSince time.Time
	// Unknown says why the settings or the apps are not known. Nothing may be concluded then.
	Unknown error
	// Requests have come since the last round.
	Requests Requests
	// Generated is the last run of the generators that has ended, if any, and Wanted has an entry for each of its apps.
	Generated *Generated
	Wanted    []Wanted
	// Owned are the apps that the set controls.
	Owned []peers.App
	// Outcome is that of the last effects of this round.
	Outcome Outcome
}

// Wanted is a generated app, set against the one that exists.
type Wanted struct {
	*generators.App
	// Live is nil if there is no app of its name.
	Live *peers.App
	// Invalid says why it could not run, such as an unknown project.
	Invalid error
	// Differs means that Live is not as the set wants it, and Undecided why that cannot be told.
	Differs   bool
	Undecided error
}

// Result is what Reconcile asks for.
type Result struct {
	// Effects are run in order, up to the first that fails for the whole set.
	Effects []Effect
	// Report is set when the round is over. The effects that come with it only start work, and have no outcome.
	Report *Report
	// RequeueAt is when the next round is due if nothing happens.
	RequeueAt time.Time
}

// stage is how far a round has come.
type stage int

const (
	idle stage = iota
	// New apps come before deletions, so that they can take over the objects of those that they replace.
	applying
	deleting
	// finishing starts the syncs of a rollout, or lets a deleted set go.
	finishing
	reporting
)

// round is what the effects of one round have come to so far.
type round struct {
	stage stage
	// failures are those of single apps, by name, and err is that of the set itself.
	failures map[string]AppFailure
	err      error
}

// pass is one call of Reconcile.
type pass struct {
	*State
	*Observed
	now time.Time
	// readOnly says why nothing is written.
	readOnly error
	// planned is false while the generators have not yet run for this spec.
	planned bool
	plan    plan
	held    hold
	rollout rollout
}

// Reconcile takes a round one stage further.
func Reconcile(s State, seen Observed, now time.Time) (State, Result) {
	p := &pass{State: &s, Observed: &seen, now: now, readOnly: seen.Refusal}
	if seen.DryRun && p.readOnly == nil {
		p.readOnly = errDryRun
	}
	var effects []Effect
	if s.round.stage == idle {
		effects = s.generation.schedule(p)
	} else {
		s.round.take(seen.Outcome)
	}
	p.makePlan()

	stages := map[stage]func() []Effect{applying: p.apply, deleting: p.delete, finishing: p.finish, reporting: p.writeStatus}
	for p.readOnly == nil && s.round.stage < reporting && !errors.Is(s.round.err, ErrOutdated) {
		if s.round.stage++; s.round.err != nil {
			s.round.stage = reporting
		}
		if next := stages[s.round.stage](); len(next) > 0 {
			return s, Result{Effects: append(effects, next...)}
		}
	}
	result := p.endRound()
	result.Effects = effects
	return s, result
}

func (r *round) take(outcome Outcome) {
	failures := maps.Clone(r.failures)
	if failures == nil {
		failures = map[string]AppFailure{}
	}
	maps.Copy(failures, outcome.Apps)
	r.failures, r.err = failures, cmp.Or(outcome.Err, r.err)
}

func (p *pass) makePlan() {
	switch {
	case p.Unknown != nil:
		return
	case p.Set.DeletionTimestamp != nil:
		p.plan = planDeletion(p.Set, p.Owned)
	case !p.generation.current:
		return
	default:
		p.plan = planApps(p.Set, p.Wanted, p.Owned, len(p.Generated.Failures) > 0)
		p.holdMassDeletion()
	}
	p.planned = true
	if p.rollout = newRollout(&p.Set.Spec.Strategy, p.plan); reverses(p.Set) {
		deferDeletions(p.plan, p.rollout.invalid != nil)
	}
	for _, it := range p.plan {
		if failure, failed := p.round.failures[it.name]; failed {
			it.problem, it.reason = failure.Err, failure.Reason
		}
	}
	awaitNewApps(p.plan)
	p.rollout.assess(p.plan)
}

func reverses(set *api.ApplicationSet) bool {
	return set.Spec.Strategy.Rolling() && set.Spec.Strategy.DeletionOrder == "Reverse"
}

// holdMassDeletion keeps a hold through a failure of the generators, in which nothing is known to be unwanted.
func (p *pass) holdMassDeletion() {
	if len(p.Generated.Failures) > 0 {
		return
	}
	approved := approvals{}
	for _, it := range p.plan.with(model.SetDelete) {
		if by, ok := p.approved[it.live.Object.UID]; ok && p.readOnly == nil {
			approved.add(it, by)
		}
	}
	// Another process may have made the last hold.
	before := cmp.Or(p.Set.Status.Condition(api.DeletionHeld).Reason, p.status.Condition(api.DeletionHeld).Reason)
	p.held = guard(p.Set, p.plan, before, p.Generated.VanishedCluster != "", approved)
	if p.approved = approved; p.readOnly != nil {
		p.approved = nil
	}
}

func (p *pass) endRound() Result {
	if errors.Is(p.round.err, ErrOutdated) {
		p.round.err = nil // The newer version has asked for the next round.
	}
	p.status, p.HeldDeletion = p.newStatus(), p.held.code
	p.Published = peers.SetState{
		Generation: p.Set.Generation, Began: p.generation.currentBegan, ReadAt: p.generation.readAt,
		Pending: p.pending(), Failing: len(p.faults()) > 0,
	}
	if p.planned {
		p.Apps = make([]string, len(p.plan))
		for i, it := range p.plan {
			p.Apps[i] = it.name
		}
	}
	result, delay := Result{Report: p.report()}, roundEvery
	if p.failedRounds++; p.round.err == nil && !p.plan.failed() {
		p.failedRounds = 0
	} else {
		delay = roundBackoff.After(p.failedRounds)
	}
	result.RequeueAt, p.round = p.generation.requeueAt(p.now, delay), round{}
	return result
}

// pending says what keeps the apps from being as the set wants them. A change that the set's policy
// rules out is not waited for, nor is an app that is created again after its deletion.
func (p *pass) pending() string {
	if faults := p.generationFaults(); len(faults) > 0 {
		return summary(faults[0].String(), len(faults))
	}
	if !p.planned {
		return "its generators have not run yet"
	}
	// A write counts once the next round finds its result.
	pending := p.plan.with(model.SetSkip, model.SetCreate, model.SetUpdate)
	if len(pending) == 0 || p.DryRun {
		return ""
	}
	if at := slices.IndexFunc(pending, func(it *item) bool { return it.problem != nil }); at >= 0 {
		return summary(fault{app: pending[at].name, err: pending[at].problem}.String(), 1)
	}
	return "it has yet to " + string(pending[0].change) + " app " + pending[0].name
}
