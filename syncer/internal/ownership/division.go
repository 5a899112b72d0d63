package ownership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"headway/syncer/api"
	"headway/syncer/changes"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/model"
)

const (
	// joinWait lets replicas that start together find each other before the first takes everything.
	joinWait = time.Second
	// expelWait lets the others renew, once an API server that was down for all of them is back.
	expelWait = 3 * time.Second
	// handOverWait lets calls in flight end, before another replica may write.
	handOverWait = 500 * time.Millisecond
	roundGap     = 50 * time.Millisecond
)

// Destination is one address of a cluster that is configured.
type Destination struct {
	Server string
	Shard  *int64
	Apps   int
}

// Workload is what replicas divide. Its methods are safe for concurrent use.
type Workload interface {
	// Destinations fails until the settings and the apps have been read.
	Destinations() ([]Destination, error)
	// Identify returns the UID of a cluster's IdentityObject, or "" if that cannot be read. It asks only when that is due.
	Identify(ctx context.Context, server string) types.UID
	// Learn is told what another replica has found that to be.
	Learn(server string, uid types.UID)
	// Idle reports whether no operation runs on a cluster.
	Idle(server string) bool
	// Place starts and stops apps, after a change of the Share or of who else runs what. Stopped waits for those of a cluster to have stopped.
	Place()
	Stopped(ctx context.Context, server string) error
}

// Division gives each cluster to one replica. Its methods are safe for concurrent use.
type Division struct {
	roster *roster
	member *membership
	main   *Lease
	wake   chan struct{}
	share  atomic.Pointer[Share]
	// unled is why the main Lease lets no replica write.
	unled atomic.Pointer[error]

	mu sync.Mutex
	// running has the clusters whose apps this replica runs in the session, and changing those whose Lease it is at work on.
	session  types.UID
	running  map[string]time.Time
	changing map[string]bool
	// identifiedAt is when a cluster's identity was last looked at.
	identifiedAt map[string]time.Time
	fault        model.Contact
}

func newDivision(config GateConfig, main *Lease) *Division {
	d := &Division{
		roster: newRoster(config.Replica.Client, config.Namespace), main: main, wake: make(chan struct{}, 1),
		running: map[string]time.Time{}, changing: map[string]bool{}, identifiedAt: map[string]time.Time{},
	}
	d.member = &membership{
		client: config.Client, roster: d.roster, identity: config.Identity, address: config.Replica.Address, gate: main.gate,
		retryNow: make(chan struct{}, 1), tenure: tenure{reason: errNotAsked},
	}
	d.share.Store(&Share{})
	d.unled.Store(&errNotAsked)
	return d
}

// held says why this replica may write nothing at all.
func (d *Division) held() error { return cmp.Or(d.member.Held(), *d.unled.Load()) }

// Self returns false while this process has not joined.
func (d *Division) Self() (Replica, bool) {
	if self := d.member.self.Load(); self != nil {
		return *self, true
	}
	return Replica{}, false
}

// Replicas returns all that have a Lease, by number. The caller must not change the slice.
func (d *Division) Replicas() []Replica { return d.roster.all() }

// Holder returns the replica whose turn it is to run a cluster's apps, or for "" the leader.
func (d *Division) Holder(server string) (Replica, bool) {
	if server == "" {
		return d.roster.holder(leaseName)
	}
	return d.roster.holder(clusterLeaseName(server))
}

// Follow watches the Leases until ctx ends.
func (d *Division) Follow(ctx context.Context, home *kube.Cluster) error {
	return home.Follow(ctx, kube.FollowSpec{
		Kind: coordinationv1.SchemeGroupVersion.WithKind("Lease"), Namespace: d.roster.namespace, Relist: control.RelistEvery,
		OnList: func(all []*unstructured.Unstructured) {
			d.roster.replace(all)
			changes.Wake(d.wake)
		},
		OnChange: func(obj *unstructured.Unstructured) {
			if d.roster.see(obj) {
				changes.Wake(d.wake)
			}
		},
		OnDelete: func(obj *unstructured.Unstructured) {
			d.roster.forget(obj.GetName(), obj.GetUID())
			changes.Wake(d.member.retryNow)
			changes.Wake(d.wake)
		},
	})
}

// Review has the division looked at again now.
func (d *Division) Review() { changes.Wake(d.wake) }

// Run takes and gives up clusters until ctx ends. observing reports that this process seeks no Lease.
func (d *Division) Run(ctx context.Context, work Workload, observing func() bool) error {
	var steps sync.WaitGroup
	defer steps.Wait()
	for holders := map[string]int{}; ; {
		r := &round{Division: d, work: work, steps: &steps, holders: map[string]int{}}
		if r.run(ctx, observing()) || !maps.Equal(holders, r.holders) {
			work.Place()
		}
		holders = r.holders
		select {
		case <-ctx.Done():
			return nil
		case <-d.wake:
			time.Sleep(roundGap)
		case <-time.After(retryEvery):
		}
	}
}

// round is one look at all the Leases.
type round struct {
	*Division
	work  Workload
	steps *sync.WaitGroup
	self  Replica
	// holders has the number of each address's replica.
	holders map[string]int
}

// run reports whether the Share has changed.
func (r *round) run(ctx context.Context, observing bool) bool {
	main := r.roster.lease(leaseName)
	r.unled.Store(new(ledByReplicas(main)))
	r.self, _ = r.Self()
	destinations, unknown := r.work.Destinations()
	places := r.places(destinations)
	if r.member.Held() == nil && time.Since(r.member.HeldSince()) > expelWait {
		r.step(ctx, replicaPrefix, func(ctx context.Context) error { return r.roster.expel(ctx, r.member.Held) })
	}
	r.mu.Lock()
	if r.session != r.self.Session {
		r.session, r.running = r.self.Session, map[string]time.Time{}
	}
	// Someone may have deleted a Lease by hand.
	maps.DeleteFunc(r.running, func(server string, _ time.Time) bool {
		return holderOf(r.roster.lease(clusterLeaseName(server))) != r.self.signature()
	})
	r.mu.Unlock()
	if unknown == nil && r.held() == nil && slices.Contains(r.Replicas(), r.self) && time.Since(r.member.HeldSince()) > joinWait {
		r.divide(ctx, places)
	}

	leads := unknown == nil && holderOf(main) == r.main.identity && !r.main.HeldSince().IsZero()
	next := &Share{All: observing && r.self.Session == "", Leads: leads, session: r.self.Session, since: map[string]time.Time{}}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, to := range destinations {
		next.since[to.Server] = r.running[to.Server]
	}
	return !next.equal(r.share.Load()) && r.share.Swap(next) != nil
}

func (r *round) places(destinations []Destination) []placement {
	places := make([]placement, len(destinations))
	for i, to := range destinations {
		name := clusterLeaseName(to.Server)
		places[i] = placement{Destination: to, identity: to.Server, holder: nobody}
		if holder, held := r.roster.holder(name); held {
			places[i].holder = holder.Number
		}
		if lease := r.roster.lease(name); lease != nil && lease.Annotations[annotationIdentity] != "" {
			if places[i].identity = lease.Annotations[annotationIdentity]; places[i].holder != r.self.Number {
				r.work.Learn(to.Server, types.UID(places[i].identity))
			}
		}
		r.holders[to.Server] = places[i].holder
	}
	return places
}

func (r *round) divide(ctx context.Context, places []placement) {
	var numbers []int
	for _, replica := range r.Replicas() {
		numbers = append(numbers, replica.Number)
	}
	assigned, configured := assign(numbers, places), map[string]bool{}
	// A cluster's apps start here once no other replica has any of its addresses, and leave once none of them has an operation.
	elsewhere, busy := map[string]bool{}, map[string]bool{}
	for _, p := range places {
		mine := p.holder == r.self.Number
		elsewhere[p.identity] = elsewhere[p.identity] || !mine && p.holder != nobody
		busy[p.identity] = busy[p.identity] || mine && assigned[p.Server] != p.holder && !r.work.Idle(p.Server)
		configured[clusterLeaseName(p.Server)] = true
	}
	for _, p := range places {
		switch mine, due := p.holder == r.self.Number, assigned[p.Server] == r.self.Number; {
		case mine && !due && !busy[p.identity]:
			r.step(ctx, p.Server, func(ctx context.Context) error { return r.release(ctx, p.Server) })
		case mine:
			r.hold(ctx, p.Server, due && !elsewhere[p.identity])
		case due && p.holder == nobody:
			r.step(ctx, p.Server, func(ctx context.Context) error { return r.take(ctx, p.Server) })
		}
	}
	for _, lease := range r.roster.where(func(l seenLease) bool { return strings.HasPrefix(l.Name, clusterPrefix) && !configured[l.Name] }) {
		if holder, held := r.roster.holder(lease.Name); !held || holder == r.self {
			r.step(ctx, lease.Name, func(ctx context.Context) error { return r.roster.remove(ctx, r.held, lease) })
		}
	}
}

// step runs beside the rounds, unless one for the same subject does.
func (r *round) step(ctx context.Context, subject string, work func(context.Context) error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.changing[subject] {
		return
	}
	r.changing[subject] = true
	r.steps.Go(func() {
		bounded, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		err := work(bounded)
		r.mu.Lock()
		defer r.mu.Unlock()
		if delete(r.changing, subject); err != nil {
			r.fault.Fail(fmt.Errorf("the Lease of a cluster or a replica cannot be changed: %w", err), time.Now().Add(retryEvery))
		} else if time.Since(r.fault.NextTry) > renewEvery {
			r.fault = model.Contact{}
		}
	})
}

// hold starts the apps of a cluster whose Lease this replica has, once the Lease says which cluster it is.
func (r *round) hold(ctx context.Context, server string, start bool) {
	const every = 10 * time.Second
	r.mu.Lock()
	identifiedAt := r.identifiedAt[server]
	if _, running := r.running[server]; start && !running && !r.changing[server] && !identifiedAt.IsZero() &&
		holderOf(r.roster.lease(clusterLeaseName(server))) == r.self.signature() {
		r.running[server] = time.Now()
	}
	r.mu.Unlock()
	if time.Since(identifiedAt) > every {
		r.step(ctx, server, func(ctx context.Context) error { return r.identify(ctx, server) })
	}
}

func (r *round) identify(ctx context.Context, server string) (err error) {
	uid := string(r.work.Identify(ctx, server))
	if lease := r.roster.lease(clusterLeaseName(server)); uid != "" && lease != nil && lease.Annotations[annotationIdentity] != uid {
		err = r.update(ctx, server, func(lease *coordinationv1.Lease) error {
			metav1.SetMetaDataAnnotation(&lease.ObjectMeta, annotationIdentity, uid)
			return nil
		})
	}
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.identifiedAt[server].IsZero() {
		changes.Wake(r.wake)
	}
	r.identifiedAt[server] = time.Now()
	return nil
}

func (r *round) update(ctx context.Context, server string, change func(*coordinationv1.Lease) error) error {
	obj, err := control.Update(ctx, r.roster.client, r.held, r.roster.key(clusterLeaseName(server)), change)
	if err == nil && r.roster.see(obj) {
		changes.Wake(r.wake)
	}
	return err
}

var errTaken = errors.New("another replica has it")

// take asks the API server about all that it rests on.
func (r *round) take(ctx context.Context, server string) error {
	client, signature := r.roster.client, r.self.signature()
	obj, err := client.Get(ctx, r.roster.key(leaseName))
	if err != nil {
		return err
	}
	if main, err := control.Decode[coordinationv1.Lease](obj); err != nil || ledByReplicas(main) != nil {
		return err
	}
	r.mu.Lock()
	delete(r.identifiedAt, server)
	r.mu.Unlock()
	sign := func(lease *coordinationv1.Lease) error {
		if name, session, held := strings.Cut(holderOf(lease), "/"); held && holderOf(lease) != signature {
			other, err := client.Get(ctx, r.roster.key(name))
			if err == nil && string(other.GetUID()) == session {
				return errTaken
			} else if err != nil && !apierrors.IsNotFound(err) {
				return err
			}
		}
		lease.Spec.HolderIdentity, lease.Spec.AcquireTime = &signature, new(metav1.NowMicro())
		return nil
	}
	if err = r.update(ctx, server, sign); apierrors.IsNotFound(err) {
		fresh := &coordinationv1.Lease{TypeMeta: leaseType, ObjectMeta: metav1.ObjectMeta{
			Namespace: r.roster.namespace, Name: clusterLeaseName(server), Annotations: map[string]string{annotationServer: api.Redact(server)},
		}}
		_ = sign(fresh) // It has no holder to ask about.
		if obj, err = client.Create(ctx, r.held, control.Leases, fresh); err == nil {
			r.roster.see(obj)
		}
	}
	if errors.Is(err, errTaken) || apierrors.IsAlreadyExists(err) {
		return nil
	} else if err != nil {
		return err
	}
	return r.identify(ctx, server)
}

// release stops the apps first. An operation that has begun just now is resumed by the next replica.
func (r *round) release(ctx context.Context, server string) error {
	r.mu.Lock()
	_, ran := r.running[server]
	delete(r.running, server)
	r.mu.Unlock()
	changes.Wake(r.wake)
	err := wait.PollUntilContextCancel(ctx, roundGap, true, func(context.Context) (bool, error) { return r.share.Load().since[server].IsZero(), nil })
	if err = cmp.Or(err, r.work.Stopped(ctx, server)); err != nil {
		return err
	}
	if ran {
		time.Sleep(handOverWait)
	}
	return r.update(ctx, server, func(lease *coordinationv1.Lease) error {
		if holderOf(lease) == r.self.signature() {
			lease.Spec.HolderIdentity = nil
		}
		return nil
	})
}

func (d *Division) status() model.Part {
	self, _ := d.Self()
	part := d.member.status(fmt.Sprintf("replica %d, %s", self.Number, d.member.identity))
	if err := d.held(); err != nil {
		part.Detail = err.Error()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if part.Error == "" && d.fault.Error != "" {
		part.Contact = d.fault
	}
	return part
}
