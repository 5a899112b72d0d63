package ownership

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
)

// The names of Leases, and their annotations. Releases read each other's.
const (
	// A replica renews a Lease of its own. Whoever finds that unchanged for too long deletes it, and only that frees its clusters.
	replicaPrefix     = leaseName + "-replica-"
	annotationAddress = "headway/address"
	// A cluster's Lease is never renewed. Its holder is the name and UID of a replica's.
	clusterPrefix      = leaseName + "-cluster-"
	annotationServer   = "headway/server"
	annotationIdentity = "headway/cluster-uid"
	// annotationReplicas repeats the holder of the main Lease while that is a replica.
	annotationReplicas = "headway/replicas"
)

func clusterLeaseName(server string) string {
	return fmt.Sprintf("%s%.8x", clusterPrefix, sha256.Sum256([]byte(server)))
}

func holderOf(lease *coordinationv1.Lease) string {
	if lease == nil {
		return ""
	}
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}

// Replica is one process, for as long as its Lease lasts.
type Replica struct {
	// Number is what a cluster's shard names.
	Number int
	// Session is never that of another.
	Session           types.UID
	Identity, Address string
}

func replicaOf(lease *coordinationv1.Lease) (Replica, bool) {
	text, ok := strings.CutPrefix(lease.Name, replicaPrefix)
	number, err := strconv.Atoi(text)
	return Replica{number, lease.UID, holderOf(lease), lease.Annotations[annotationAddress]}, ok && err == nil && number >= 0
}

func (r Replica) leaseName() string { return replicaPrefix + strconv.Itoa(r.Number) }

// signature is the holder of its clusters' Leases.
func (r Replica) signature() string { return r.leaseName() + "/" + string(r.Session) }

// roster is Headway's Leases, as they were last seen. It is safe for concurrent use.
type roster struct {
	client    *control.Client
	namespace string

	mu     sync.Mutex
	leases map[string]seenLease
	// gone keeps a late reply from bringing back what the watch has seen deleted.
	gone map[types.UID]time.Time
	// replicas is replaced, never changed.
	replicas []Replica
}

type seenLease struct {
	*coordinationv1.Lease
	// since is when this version was first seen, by this process's clock.
	since time.Time
}

func newRoster(client *control.Client, namespace string) *roster {
	return &roster{client: client, namespace: namespace, leases: map[string]seenLease{}, gone: map[types.UID]time.Time{}}
}

func (r *roster) key(name string) kube.Key {
	return kube.Key{Resource: control.Leases, Namespace: r.namespace, Name: name}
}

// see reports whether more than a renewal is new.
func (r *roster) see(obj *unstructured.Unstructured) bool {
	lease, err := control.Decode[coordinationv1.Lease](obj)
	if err != nil || !strings.HasPrefix(lease.Name, leaseName) {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	before, known := r.leases[lease.Name]
	_, gone := r.gone[lease.UID]
	if gone || known && (before.ResourceVersion == lease.ResourceVersion || !control.Newer(lease.ResourceVersion, before.ResourceVersion) && time.Since(before.since) < leaseDuration) {
		return false
	}
	lease.ManagedFields, r.leases[lease.Name] = nil, seenLease{lease, time.Now()}
	news := !known || before.UID != lease.UID || holderOf(before.Lease) != holderOf(lease) || !maps.Equal(before.Annotations, lease.Annotations)
	if news && strings.HasPrefix(lease.Name, replicaPrefix) {
		r.listReplicas()
	}
	return news
}

func (r *roster) forget(name string, uid types.UID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.gone, func(_ types.UID, at time.Time) bool { return time.Since(at) > time.Minute })
	if r.gone[uid] = time.Now(); r.leases[name].Lease != nil && r.leases[name].UID == uid {
		delete(r.leases, name)
		r.listReplicas()
	}
}

// replace takes a list. What it lacks may have been made since, and is then seen again at its next change.
func (r *roster) replace(all []*unstructured.Unstructured) {
	listed := map[types.UID]bool{}
	for _, obj := range all {
		r.see(obj)
		listed[obj.GetUID()] = true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.leases, func(_ string, lease seenLease) bool { return !listed[lease.UID] })
	r.listReplicas()
}

func (r *roster) listReplicas() {
	r.replicas = nil
	for _, lease := range r.leases {
		if replica, ok := replicaOf(lease.Lease); ok {
			r.replicas = append(r.replicas, replica)
		}
	}
	slices.SortFunc(r.replicas, func(a, b Replica) int { return a.Number - b.Number })
}

// all returns the replicas, by number.
func (r *roster) all() []Replica {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.replicas
}

// lease may return nil.
func (r *roster) lease(name string) *coordinationv1.Lease {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.leases[name].Lease
}

func (r *roster) where(match func(seenLease) bool) (found []*coordinationv1.Lease) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, lease := range r.leases {
		if match(lease) {
			found = append(found, lease.Lease)
		}
	}
	return found
}

// holder returns the replica that holds a cluster's Lease, or the main one.
func (r *roster) holder(name string) (Replica, bool) {
	holder := holderOf(r.lease(name))
	for _, replica := range r.all() {
		if holder == replica.signature() || name == leaseName && holder == replica.Identity {
			return replica, true
		}
	}
	return Replica{}, false
}

// remove deletes a Lease, unless it has changed since it was seen.
func (r *roster) remove(ctx context.Context, gate control.Gate, lease *coordinationv1.Lease) error {
	return r.client.DeleteIf(ctx, gate, r.key(lease.Name), metav1.Preconditions{UID: &lease.UID, ResourceVersion: &lease.ResourceVersion})
}

// expel removes the replicas that have stopped renewing. Each has stopped writing by its own clock well before.
func (r *roster) expel(ctx context.Context, gate control.Gate) (err error) {
	for _, lease := range r.where(func(l seenLease) bool {
		return strings.HasPrefix(l.Name, replicaPrefix) && time.Since(l.since) >= leaseDuration
	}) {
		err = errors.Join(err, r.remove(ctx, gate, lease))
	}
	return err
}

var errReplicasRun = heldError{"replicas run in this namespace, and this process has no --database-url"}

// noneRuns is for a process that is no replica, and must not write beside any.
func (r *roster) noneRuns(ctx context.Context, gate control.Gate) error {
	all, err := r.client.List(ctx, control.Leases, r.namespace)
	if err != nil {
		return err
	}
	if r.replace(all); len(r.all()) == 0 {
		return nil
	}
	return cmp.Or(r.expel(ctx, gate), error(errReplicasRun))
}

// ledByReplicas says why the main Lease does not let replicas write.
func ledByReplicas(main *coordinationv1.Lease) error {
	switch holder := holderOf(main); {
	case main != nil && main.Annotations[annotationReplicas] != "" && (holder == "" || holder == main.Annotations[annotationReplicas]):
		return nil
	case holder == "":
		return errors.New("no replica has taken the Lease yet")
	default:
		return heldError{holder + " holds the Lease, and is no replica"}
	}
}
