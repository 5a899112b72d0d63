package ownership

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/internal/kube/control"
)

// membership is this replica's own Lease. Its methods are safe for concurrent use.
type membership struct {
	// client is for this Lease and the main one alone.
	client            *control.Client
	roster            *roster
	identity, address string
	gate              control.Gate
	retryNow          chan struct{}
	// self is nil while this process has no Lease.
	self      atomic.Pointer[Replica]
	hasJoined bool

	tenure
}

var errExpelled = errors.New("this replica was taken for dead, and joins again")

// run seeks and renews the Lease until ctx ends, and then deletes it, which frees all of its clusters at once.
func (m *membership) run(ctx context.Context, tried func()) {
	defer m.leave(context.WithoutCancel(ctx), errShuttingDown)
	for {
		pause := m.try(ctx)
		tried()
		select {
		case <-ctx.Done():
			return
		case <-m.retryNow:
		case <-time.After(pause):
		}
	}
}

func (m *membership) try(ctx context.Context) (pause time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	began, err := time.Now(), m.gate()
	if err != nil {
		m.leave(ctx, err)
		return retryEvery
	}
	if self := m.self.Load(); self != nil {
		err = m.renew(ctx, self)
	} else {
		err = m.join(ctx)
	}
	switch {
	case errors.Is(err, errExpelled):
		m.note(began, err)
		m.self.Store(nil)
		return 0
	case err != nil:
		m.fail(fmt.Errorf("the Lease cannot be renewed: %w", err))
		return retryEvery
	}
	return m.note(began, nil)
}

// renew proves that nobody has taken this replica's clusters, however long it has been away.
func (m *membership) renew(ctx context.Context, self *Replica) error {
	_, err := control.Update(ctx, m.client, m.gate, m.roster.key(self.leaseName()), func(lease *coordinationv1.Lease) error {
		if lease.UID != self.Session {
			return errExpelled
		}
		lease.Spec.RenewTime = new(metav1.NowMicro())
		return nil
	})
	if apierrors.IsNotFound(err) {
		return errExpelled
	}
	return err
}

// join takes the lowest number that is free. It first removes the Lease that an earlier process on this data directory has left.
func (m *membership) join(ctx context.Context) error {
	all, err := m.client.List(ctx, control.Leases, m.roster.namespace)
	if err != nil {
		return err
	}
	taken := map[string]bool{}
	for _, obj := range all {
		lease, err := control.Decode[coordinationv1.Lease](obj)
		if err == nil && strings.HasPrefix(lease.Name, replicaPrefix) && holderOf(lease) == m.identity && !m.hasJoined {
			err = m.roster.remove(ctx, m.gate, lease)
		} else {
			taken[obj.GetName()] = true
		}
		if err != nil {
			return err
		}
	}
	for self := (Replica{Identity: m.identity, Address: m.address}); ; self.Number++ {
		if taken[self.leaseName()] {
			continue
		}
		now := metav1.NowMicro()
		made, err := m.client.Create(ctx, m.gate, control.Leases, &coordinationv1.Lease{
			TypeMeta:   leaseType,
			ObjectMeta: metav1.ObjectMeta{Namespace: m.roster.namespace, Name: self.leaseName(), Annotations: map[string]string{annotationAddress: m.address}},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: &m.identity, AcquireTime: &now, RenewTime: &now, LeaseDurationSeconds: new(int32(leaseDuration / time.Second))},
		})
		if apierrors.IsAlreadyExists(err) {
			continue
		} else if err != nil {
			return err
		}
		self.Session, m.hasJoined = made.GetUID(), true
		m.roster.see(made)
		m.self.Store(&self)
		return nil
	}
}

// leave ignores a failure, after which the Lease runs out by itself.
func (m *membership) leave(ctx context.Context, why error) {
	m.note(time.Now(), why)
	if self := m.self.Swap(nil); self != nil {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		_ = m.client.Delete(ctx, func() error { return nil }, m.roster.key(self.leaseName()), self.Session)
	}
}
