package applicationset

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/changes"
	"headway/syncer/internal/controller/applicationset/generators"
	"headway/syncer/internal/controller/applicationset/reconcile"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/ownership/peers"
	"headway/syncer/model"
)

// Set is one ApplicationSet in this process. Its methods are safe for concurrent use.
type Set struct {
	ID string

	controller *Controller
	key        kube.Key
	wake       chan struct{}
	published  atomic.Pointer[published]

	// The rest is what has happened since the last round.
	mu               sync.Mutex
	object           *api.ApplicationSet
	reach            peers.Reach
	requests         reconcile.Requests
	sourcesChangedAt time.Time
	generated        *reconcile.Generated
	// runsHere is false while another replica leads. wantedAt is when RefreshAfter was last called.
	runsHere bool
	wantedAt time.Time
}

// published is the outcome of one round.
type published struct {
	state    reconcile.State
	snapshot *model.Set
}

func newSet(c *Controller, id string, set *api.ApplicationSet) *Set {
	s := &Set{
		ID: id, controller: c, key: kube.Key{Resource: control.Sets, Namespace: set.Namespace, Name: set.Name},
		wake: make(chan struct{}, 1), object: set, reach: generators.PeerReach(set),
	}
	s.published.Store(&published{state: reconcile.NewState(set, c.config.Gate.Lease.HeldSince()), snapshot: &model.Set{ID: id, Object: set}})
	return s
}

// request makes a change under the lock, and starts a round.
func (s *Set) request(change func(*reconcile.Requests)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.requests)
	changes.Wake(s.wake)
}

// see takes a newer version of the set.
func (s *Set) see(set *api.ApplicationSet) {
	s.request(func(r *reconcile.Requests) {
		if set.Generation != s.object.Generation {
			s.reach = generators.PeerReach(set)
		}
		_, askedBefore := s.object.Annotations[api.AnnotationSetRefresh]
		_, asked := set.Annotations[api.AnnotationSetRefresh]
		s.object, r.Refresh = set, r.Refresh || (asked && !askedBefore)
	})
}

func (s *Set) sourceChanged() {
	if s.controller.Leads() {
		s.request(func(r *reconcile.Requests) { r.SourceChanged, s.sourcesChangedAt = true, time.Now() })
	}
}

// Refresh has the generators ask every repository, plugin and git host again. It does not wait.
func (s *Set) Refresh() { s.request(func(r *reconcile.Requests) { r.Refresh = true }) }

// RefreshAfter is Refresh, unless they have been asked since t.
func (s *Set) RefreshAfter(t time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.wantedAt = time.Now(); t.After(s.requests.ReadAfter) {
		s.requests.ReadAfter = t
		changes.Wake(s.wake)
	}
}

// Snapshot is the set as pages and the API show it. No decision may rest on it.
func (s *Set) Snapshot() *model.Set { return s.published.Load().snapshot }

// Peer is the set as apps see it.
func (s *Set) Peer() peers.Set {
	s.mu.Lock()
	defer s.mu.Unlock()
	return peers.Set{ID: s.ID, Object: s.object, Reach: s.reach, SourcesChangedAt: s.sourcesChangedAt, Remote: !s.controller.Leads(), SetState: s.published.Load().state.Published}
}

// ConfirmDeletion releases the mass deletion with this code. It fails with model.Conflict if other apps are held by now.
func (s *Set) ConfirmDeletion(ctx context.Context, code, actor string) error {
	config := s.controller.config
	held := func() bool { return s.published.Load().state.HeldDeletion == code }
	if code == "" || !held() {
		return model.Errorf(model.Conflict, "the apps that the ApplicationSet %s would delete are no longer those that were shown", s.ID)
	}
	reply, err := control.Update(ctx, config.Control, config.Gate.SetSpec, s.key, func(set *api.ApplicationSet) error {
		metav1.SetMetaDataAnnotation(&set.ObjectMeta, api.AnnotationMassDeletion, code)
		metav1.SetMetaDataAnnotation(&set.ObjectMeta, api.AnnotationMassDeletionBy, code+" "+actor)
		return nil
	})
	if err != nil {
		return err
	}
	s.controller.See(reply)
	s.awaitShown(ctx, func() bool { return !held() })
	return nil
}
