package kube

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	perNamespace = 16
	perKind      = 48
	perCluster   = 64
	// A call that takes longer than this is waiting, not working, and gives its place in the cluster's limit back.
	clusterLease = 500 * time.Millisecond
)

// lanes limits the calls in flight. A call that hangs holds a place only in its own kind and namespace,
// and no namespace can fill a kind. Reads have their own lanes, so they pass a webhook that holds writes.
type lanes struct {
	cluster chan struct{}
	mu      sync.Mutex
	open    map[laneKey]*lane
}

type laneKey struct {
	kind      schema.GroupKind
	namespace string
	whole     bool
	write     bool
}

type lane struct {
	places chan struct{}
	users  int
}

func newLanes() *lanes {
	return &lanes{cluster: make(chan struct{}, perCluster), open: map[laneKey]*lane{}}
}

// enter waits for a place. It takes the narrowest first, so that a queue holds nothing that others need.
func (l *lanes) enter(ctx context.Context, kind schema.GroupKind, namespace string, write bool) (leave func(), err error) {
	leaveNamespace, err := l.take(ctx, laneKey{kind: kind, namespace: namespace, write: write}, perNamespace)
	if err != nil {
		return nil, err
	}
	leaveKind, err := l.take(ctx, laneKey{kind: kind, whole: true, write: write}, perKind)
	if err != nil {
		leaveNamespace()
		return nil, err
	}
	select {
	case l.cluster <- struct{}{}:
	case <-ctx.Done():
		leaveKind()
		leaveNamespace()
		return nil, ctx.Err()
	}
	lease := time.AfterFunc(clusterLease, func() { <-l.cluster })
	return func() {
		if lease.Stop() {
			<-l.cluster
		}
		leaveKind()
		leaveNamespace()
	}, nil
}

func (l *lanes) take(ctx context.Context, key laneKey, size int) (leave func(), err error) {
	l.mu.Lock()
	found := l.open[key]
	if found == nil {
		found = &lane{places: make(chan struct{}, size)}
		l.open[key] = found
	}
	found.users++
	l.mu.Unlock()
	forget := func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if found.users--; found.users == 0 {
			delete(l.open, key)
		}
	}
	select {
	case found.places <- struct{}{}:
		return func() { <-found.places; forget() }, nil
	case <-ctx.Done():
		forget()
		return nil, ctx.Err()
	}
}
