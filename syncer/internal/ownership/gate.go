package ownership

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"headway/syncer/api"
	"headway/syncer/changes"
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
	// ServerOf returns the address of an app's cluster, or "" if its destination is not valid.
	ServerOf func(*api.Application) string
	// Replica is nil for a process that runs every app itself.
	Replica *ReplicaConfig
}

// ReplicaConfig is what one of several processes needs.
type ReplicaConfig struct {
	// Client is for the clusters' Leases.
	Client *control.Client
	// Address is where the other replicas reach this one.
	Address string
}

// Gate has a method for each sort of write, which returns nil or the reason to refuse. It is safe for concurrent use.
type Gate struct {
	// Lease is the writer's, or among replicas the leader's.
	Lease *Lease
	// Division is nil unless this is a replica. The caller must run it.
	Division *Division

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
	g.Lease = newLease(config.Client, config.Namespace, config.Identity, g.seeksLease, config.Replica != nil)
	if config.Replica != nil {
		g.Division = newDivision(config, g.Lease)
	}
	return g
}

// Run seeks and renews this process's Leases until ctx ends, and then gives them up. It calls tried after each try.
func (g *Gate) Run(ctx context.Context, tried func()) {
	var member sync.WaitGroup
	defer member.Wait()
	if g.Division != nil {
		member.Go(func() { g.Division.member.run(ctx, tried) })
	}
	g.Lease.run(ctx, tried)
}

// RetryNow has the Leases sought now, as the reason not to may have gone.
func (g *Gate) RetryNow() {
	if g.Lease.retry(); g.Division != nil {
		changes.Wake(g.Division.member.retryNow)
	}
}

// SeeksNoLease reports that this process is known only to observe.
func (g *Gate) SeeksNoLease() bool { return g.argo.Tried() && g.seeksLease() != nil }

var everything = &Share{All: true}

// Share is which apps this process runs. It may write to them only while Shard lets it.
func (g *Gate) Share() *Share {
	if g.Division == nil {
		return everything
	}
	return g.Division.share.Load()
}

// Shard guards what belongs to the apps of one cluster. It also returns since when this process has been their writer.
func (g *Gate) Shard(server string) (since time.Time, err error) {
	if since, err = g.LeasedSince(), g.Leased(); g.Division == nil || g.Share().All {
		return since, err
	}
	self, _ := g.Division.Self()
	switch share := g.Share(); {
	case err != nil:
		err = elsewhereError{err}
	case server == "" && g.Lease.Held() == nil:
		return later(since, g.Lease.HeldSince()), nil
	case share.session == self.Session && !share.since[server].IsZero():
		return later(since, share.since[server]), nil
	default:
		err = model.Errorf(model.Refused, "%w", model.ErrElsewhere)
	}
	return since, err
}

// elsewhereError is a refusal after which another replica may be running the app.
type elsewhereError struct{ error }

func (e elsewhereError) Unwrap() []error { return []error{e.error, model.ErrElsewhere} }

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

// ShardOf is Shard for an app's cluster.
func (g *Gate) ShardOf(app *api.Application) (since time.Time, err error) {
	if g.Division == nil {
		return g.Shard("")
	}
	return g.Shard(g.config.ServerOf(app))
}

// LeasedSince is when Leased last began to allow writes.
func (g *Gate) LeasedSince() time.Time {
	if g.Division == nil {
		return g.Lease.HeldSince()
	}
	return g.Division.member.HeldSince()
}

// Status describes the Lease for the System page.
func (g *Gate) Status() model.Part {
	if g.Division == nil {
		return g.Lease.status(g.config.Identity)
	}
	return g.Division.status()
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
	err := g.Observing()
	if err != nil && !g.config.Observe && (g.handovers.Load() > 0 || g.config.AnyAdopted()) {
		return nil
	}
	return err
}

// HandOver has the Lease sought until done is called, although no app may be adopted.
func (g *Gate) HandOver() (done func()) {
	g.handovers.Add(1)
	g.RetryNow()
	return func() { g.handovers.Add(-1) }
}

// Leased allows the writer, and every replica. It guards the annotations that move an app between Argo CD and Headway.
func (g *Gate) Leased() error {
	if g.config.Observe {
		return ErrObserve
	}
	held := g.Lease.Held
	if g.Division != nil {
		held = g.Division.held
	}
	if err := held(); err != nil {
		return model.Errorf(model.Refused, "%w", err)
	}
	return nil
}

// Own guards people's changes to what belongs to no app: projects and settings.
func (g *Gate) Own() error {
	if err := g.Observing(); err != nil {
		return err
	}
	return g.Leased()
}

// Lead guards what Headway writes of its own accord and only once: CRDs, the first password, the last good settings.
func (g *Gate) Lead() error { return g.leading(g.Own()) }

func (g *Gate) leading(err error) error {
	if held := g.Lease.Held(); err == nil && held != nil {
		return model.Errorf(model.Refused, "%w", held)
	}
	return err
}

// Sets guards the work of ApplicationSets.
func (g *Gate) Sets() error { return g.leading(g.SetSpec()) }

// SetSpec guards people's changes to ApplicationSets.
func (g *Gate) SetSpec() error {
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
	_, err := g.ShardOf(app)
	return err
}

// Spec guards an edit of an Application alone. One that is to be left alone can be edited, or its annotation could never be taken off.
func (g *Gate) Spec(app *api.Application) error {
	if argocd.Adopted(app) {
		return g.Leased()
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
	if g.Division != nil {
		return "this replica writes to its share of the clusters"
	}
	return "this process holds the Lease, and writes"
}

// State tells whether any answer of the gate has changed.
type State struct {
	Description string
	Decided     bool

	leased, leads, sets, triggers bool
}

// Poll returns the gate's state, and what that was at the last poll.
func (g *Gate) Poll() (now, before State) {
	now = State{Description: g.Describe(), Decided: g.Decided(), leased: g.Leased() == nil, leads: g.Lease.Held() == nil, sets: g.Sets() == nil, triggers: g.Triggers() == nil}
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
