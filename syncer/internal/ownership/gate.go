package ownership

import (
	"sync/atomic"

	"headway/syncer/api"
	"headway/syncer/internal/argocd"
	"headway/syncer/internal/kube/control"
	"headway/syncer/model"
)

// GateConfig is all that a Gate is given.
type GateConfig struct {
	// Observe forbids every write.
	Observe bool
	// Client is for the Lease alone, so that a renewal never queues behind other writes.
	Client              *control.Client
	Namespace, Identity string
	AnyAdopted          func() bool
}

// Gate has a method for each sort of write, which returns nil or the reason to refuse. It is safe for concurrent use.
type Gate struct {
	// Lease must be run by the caller.
	Lease *Lease

	config GateConfig
	argo   *argocd.Presence
	own    ownWorkloads
	// handovers counts adoptions and releases under way, which need the Lease while no app is adopted.
	handovers atomic.Int32
	lastState atomic.Pointer[State]
}

// NewGate returns a Gate that refuses until FollowWorkloads and the Lease have had their first try.
func NewGate(config GateConfig) *Gate {
	g := &Gate{config: config, argo: argocd.NewPresence(), own: ownWorkloads{byRef: map[model.Ref]ownWorkload{}}}
	g.Lease = newLease(config.Client, config.Namespace, config.Identity, g.seeksLease)
	return g
}

// ErrObserve is the refusal of a process that may write nothing at all.
var ErrObserve = model.Errorf(model.Refused, "Headway was started with --observe, so it changes nothing")

// Observing says why this process leaves all but adopted apps alone.
func (g *Gate) Observing() error {
	if g.config.Observe {
		return ErrObserve
	}
	return g.argo.RunsApps()
}

// seeksLease keeps a process that only observes from writing even a Lease.
func (g *Gate) seeksLease() error {
	if !g.config.Observe && (g.handovers.Load() > 0 || g.config.AnyAdopted()) {
		return nil
	}
	return g.Observing()
}

// HandOver has the Lease sought until done is called, although no app may be adopted.
func (g *Gate) HandOver() (done func()) {
	g.handovers.Add(1)
	g.Lease.RetryNow()
	return func() { g.handovers.Add(-1) }
}

// Leased guards the annotations that move an app between Argo CD and Headway.
func (g *Gate) Leased() error {
	if g.config.Observe {
		return ErrObserve
	}
	if err := g.Lease.Held(); err != nil {
		return model.Errorf(model.Refused, "%w", err)
	}
	return nil
}

// Own guards what belongs to no app: CRDs, projects, settings.
func (g *Gate) Own() error {
	if err := g.Observing(); err != nil {
		return err
	}
	return g.Leased()
}

// Sets guards ApplicationSets and the apps that they make.
func (g *Gate) Sets() error {
	if err := g.argo.RunsSets(); err != nil && !g.config.Observe {
		return err
	}
	return g.Own()
}

// Triggers guards the notifications that Argo CD would send too.
func (g *Gate) Triggers() error { return g.argo.SendsNotifications() }

// Unmanaged says why an app is not Headway's to run, whoever holds the Lease.
func (g *Gate) Unmanaged(app *api.Application) error {
	if argocd.Adopted(app) && !g.config.Observe {
		return nil
	}
	if err := g.Observing(); err != nil {
		return err
	}
	if app.Annotations[api.AnnotationSkipReconcile] == "true" {
		return model.Errorf(model.Refused, "the app is left alone, as it has the annotation %s", api.AnnotationSkipReconcile)
	}
	return nil
}

// App guards an Application and all that it deploys.
func (g *Gate) App(app *api.Application) error {
	if err := g.Unmanaged(app); err != nil {
		return err
	}
	return g.Leased()
}

// Spec guards an edit of an Application alone. One that is to be left alone can be edited, or its annotation could never be taken off.
func (g *Gate) Spec(app *api.Application) error {
	if argocd.Adopted(app) {
		return g.App(app)
	}
	return g.Own()
}

// Decided reports whether the gate has left its starting state, in which it refuses for want of knowledge.
func (g *Gate) Decided() bool {
	return g.argo.Tried() && (g.Observing() != nil || g.Lease.Attempted())
}

// Describe says in a clause whether this process writes.
func (g *Gate) Describe() string {
	if err := g.Own(); err != nil {
		return err.Error()
	}
	return "this process holds the Lease, and writes"
}

// State tells whether any answer of the gate has changed.
type State struct {
	Description string
	Decided     bool

	leased, sets, triggers bool
}

// Poll returns the gate's state, and what that was at the last poll.
func (g *Gate) Poll() (now, before State) {
	now = State{Description: g.Describe(), Decided: g.Decided(), leased: g.Leased() == nil, sets: g.Sets() == nil, triggers: g.Triggers() == nil}
	if last := g.lastState.Swap(&now); last != nil {
		before = *last
	}
	return now, before
}

// ArgoStopped says which of Argo CD's controllers must not be started again unasked.
func (g *Gate) ArgoStopped() argocd.Stopped {
	apps := g.Observing() == nil
	return argocd.Stopped{Apps: apps, Sets: apps && g.argo.RunsSets() == nil}
}
