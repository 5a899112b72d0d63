package ownership

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"headway/syncer/changes"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/model"
)

const (
	leaseName = "headway"
	// A standby takes over once the Lease has not changed for duration. The holder
	// stops writing after term, which leaves time for its calls in flight to end.
	leaseDuration = 15 * time.Second
	leaseTerm     = 12 * time.Second
	renewEvery    = 4 * time.Second
	retryEvery    = time.Second
	callLimit     = 7 * time.Second
)

var leaseType = metav1.TypeMeta{APIVersion: "coordination.k8s.io/v1", Kind: "Lease"}

// Lease elects the one Headway of a namespace that may write, or among replicas the leader. Its methods are safe for concurrent use.
//
// Unlike client-go's elector it is asked before each write, by the clock, so a process that was paused
// cannot write on an expired term. Losing the Lease does not end the process: it keeps trying to get it back.
type Lease struct {
	client   *control.Client
	key      kube.Key
	identity string
	gate     control.Gate
	retryNow chan struct{}

	attempted atomic.Bool

	// seen is the version that another holder last wrote, and seenAt is when it was first read, by this clock.
	seen   string
	seenAt time.Time
	// acquired is the time that this process has signed with. Once it has held the Lease, that tells it
	// from any other that has the same identity.
	acquired *metav1.MicroTime
	hasHeld  bool
	// replicas is set in a process that is none of them. noReplicas means that it has just found that none runs.
	replicas   *roster
	noReplicas bool

	tenure
}

// tenure is how long a Lease that is renewed lets this process write. It is safe for concurrent use.
type tenure struct {
	mu        sync.Mutex
	renewedAt time.Time
	heldSince time.Time
	reason    error
	contact   model.Contact
}

var (
	errNotAsked     = errors.New("the Lease has not been asked for yet")
	errShuttingDown = errors.New("this process is shutting down")
)

// newLease returns a Lease that is sought while gate allows. A process with the holder's identity reclaims it at once.
func newLease(client *control.Client, namespace, identity string, gate control.Gate, isReplica bool) *Lease {
	key := kube.Key{Resource: control.Leases, Namespace: namespace, Name: leaseName}
	l := &Lease{client: client, key: key, identity: identity, gate: gate, retryNow: make(chan struct{}, 1), tenure: tenure{reason: errNotAsked}}
	if !isReplica {
		l.replicas = newRoster(client, namespace)
	}
	return l
}

// Held returns nil while this process may write, and otherwise why not.
func (l *tenure) Held() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.renewedAt) < leaseTerm {
		return nil
	}
	if l.reason == nil {
		return errors.New("the Lease was not renewed in time")
	}
	return l.reason
}

// HeldSince is when this process last began to hold the Lease. Another may have written before then.
func (l *tenure) HeldSince() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.heldSince
}

// Attempted reports whether the last try got past the gate and asked the API server, whatever the answer.
func (l *Lease) Attempted() bool { return l.attempted.Load() }

// retry makes Run try now, as the gate may have changed.
func (l *Lease) retry() { changes.Wake(l.retryNow) }

// status describes the Lease for the System page.
func (l *tenure) status(identity string) model.Part {
	part := model.Part{Name: "Lease", Detail: "held, as " + identity}
	if err := l.Held(); err != nil {
		part.Detail = err.Error()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	part.Contact = l.contact
	return part
}

func (l *Lease) run(ctx context.Context, tried func()) {
	defer l.release(context.WithoutCancel(ctx))
	for {
		pause := l.try(ctx)
		tried()
		select {
		case <-ctx.Done():
			return
		case <-l.retryNow:
		case <-time.After(pause):
		}
	}
}

type heldError struct{ why string }

func (e heldError) Error() string { return "this is a standby: " + e.why }

func (l *Lease) try(ctx context.Context) (pause time.Duration) {
	began := time.Now()
	refusal := l.gate()
	defer l.attempted.Store(refusal == nil)
	if refusal == nil {
		refusal = l.claim(ctx)
		if _, standby := errors.AsType[heldError](refusal); refusal != nil && !standby {
			l.fail(fmt.Errorf("the Lease cannot be renewed: %w", refusal))
			return retryEvery
		}
	}
	l.hasHeld = l.hasHeld || refusal == nil
	return l.note(began, refusal)
}

// note takes the answer to a renewal that began at a time, and returns how long to pause.
func (l *tenure) note(began time.Time, refusal error) (pause time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reason, l.contact = refusal, model.Contact{LastSuccess: began}
	if refusal != nil {
		l.renewedAt = time.Time{}
		return retryEvery
	}
	if time.Since(l.renewedAt) >= leaseTerm {
		l.heldSince = time.Now()
	}
	l.renewedAt = began
	return renewEvery
}

func (l *tenure) fail(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reason = err
	l.contact.Fail(err, time.Now().Add(retryEvery))
}

func (l *Lease) claim(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	l.noReplicas = false
	_, err := control.Update(ctx, l.client, l.gate, l.key, l.take)
	if errors.Is(err, errReplicasRun) {
		return l.claimFromReplicas(ctx)
	}
	if !apierrors.IsNotFound(err) {
		return err
	}
	fresh := &coordinationv1.Lease{
		TypeMeta:   leaseType,
		ObjectMeta: metav1.ObjectMeta{Namespace: l.key.Namespace, Name: leaseName},
	}
	l.sign(fresh)
	if _, err = l.client.Create(ctx, l.gate, control.Leases, fresh); !apierrors.IsNotFound(err) {
		return err
	}
	// The Lease is the first thing that Headway writes, so it is here that a new cluster lacks the namespace.
	namespace := &corev1.Namespace{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"},
		ObjectMeta: metav1.ObjectMeta{Name: l.key.Namespace},
	}
	if _, err = l.client.Create(ctx, l.gate, control.Namespaces, namespace); err == nil {
		_, err = l.client.Create(ctx, l.gate, control.Leases, fresh)
	}
	return err
}

// claimFromReplicas looks for replicas again once it has the Lease. A replica reads the Lease after it has joined, so one of the two sees the other.
func (l *Lease) claimFromReplicas(ctx context.Context) error {
	if err := l.replicas.noneRuns(ctx, l.gate); err != nil {
		return err
	}
	l.noReplicas = true
	if _, err := control.Update(ctx, l.client, l.gate, l.key, l.take); err != nil {
		return err
	}
	if err := l.replicas.noneRuns(ctx, l.gate); err != nil {
		return err
	}
	_, err := control.Update(ctx, l.client, l.gate, l.key, func(lease *coordinationv1.Lease) error {
		if l.signed(lease) {
			delete(lease.Annotations, annotationReplicas)
		}
		return nil
	})
	return err
}

// take judges expiry by how long the Lease has stood unchanged, so the holder's clock does not matter.
func (l *Lease) take(lease *coordinationv1.Lease) error {
	if lease.ResourceVersion != l.seen {
		l.seen, l.seenAt = lease.ResourceVersion, time.Now()
	}
	if l.replicas != nil && !l.noReplicas && lease.Annotations[annotationReplicas] != "" {
		return errReplicasRun
	}
	if holder := ptr.Deref(lease.Spec.HolderIdentity, ""); holder != "" && !l.signed(lease) && (holder != l.identity || l.hasHeld) {
		if time.Since(l.seenAt) < leaseDuration {
			return heldError{holder + " holds the Lease"}
		}
	}
	l.sign(lease)
	return nil
}

func (l *Lease) signed(lease *coordinationv1.Lease) bool {
	return ptr.Deref(lease.Spec.HolderIdentity, "") == l.identity && l.acquired != nil && l.acquired.Equal(lease.Spec.AcquireTime)
}

func (l *Lease) sign(lease *coordinationv1.Lease) {
	now := metav1.NewMicroTime(time.Now().Truncate(time.Microsecond)) // As it reads back.
	if !l.signed(lease) {
		l.acquired, lease.Spec.HolderIdentity, lease.Spec.AcquireTime = &now, &l.identity, &now
	}
	if l.replicas == nil {
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, annotationReplicas, l.identity)
	}
	lease.Spec.RenewTime, lease.Spec.LeaseDurationSeconds = &now, new(int32(leaseDuration/time.Second))
}

// release spares a standby the wait. If it fails, the Lease runs out by itself.
func (l *Lease) release(ctx context.Context) {
	if l.Held() != nil {
		return
	}
	l.note(time.Now(), errShuttingDown)
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_, _ = control.Update(ctx, l.client, l.gate, l.key, func(lease *coordinationv1.Lease) error {
		if l.signed(lease) {
			lease.Spec.HolderIdentity = nil
		}
		return nil
	})
}
