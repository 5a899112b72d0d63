package executor

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/kube"
	"headway/syncer/model"
)

const (
	// maxCalls is how many requests one executor has in flight.
	maxCalls = 16
	// ReadTimeout bounds one read.
	ReadTimeout = 10 * time.Second
	// WriteTimeout leaves room for admission webhooks, which may take 30 s.
	WriteTimeout = time.Minute
	// WriteGrace lets a write that is in flight finish when the run is canceled, so that its outcome is known.
	WriteGrace = time.Second
)

// client limits the requests to a cluster, in number and in time.
type client struct {
	cluster Cluster
	calls   *semaphore.Weighted
}

func newClient(cluster Cluster) *client {
	return &client{cluster: cluster, calls: semaphore.NewWeighted(maxCalls)}
}

// call makes one request, once there is room for it.
func (c *client) call(ctx context.Context, timeout time.Duration, f func(context.Context) error) error {
	if c.calls.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer c.calls.Release(1)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return f(ctx)
}

// write makes a request that changes the cluster. None starts once ctx has ended.
func (c *client) write(ctx context.Context, f func(context.Context) error) error {
	return c.call(ctx, WriteTimeout, func(ctx context.Context) error {
		graceful, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
		defer cancel(nil)
		defer context.AfterFunc(ctx, func() {
			_ = Sleep(graceful, WriteGrace) // It ends early once the write has.
			cancel(context.Cause(ctx))
		})()
		return f(graceful)
	})
}

// read asks the API server. It returns nil for an object that does not exist.
func (c *client) read(ctx context.Context, ref model.Ref) (live *kube.Entry, err error) {
	err = c.call(ctx, ReadTimeout, func(ctx context.Context) error {
		live, err = c.cluster.Read(ctx, ref)
		return err
	})
	return live, err
}

// delete sends a DELETE, unless one is already taking effect.
func (c *client) delete(ctx context.Context, live *kube.Entry, policy metav1.DeletionPropagation) error {
	if live.Deleting && (policy != metav1.DeletePropagationBackground || slices.Contains(live.Finalizers, metav1.FinalizerOrphanDependents)) {
		// Asking again would put back a finalizer that the garbage collector is done with, or take children that are to stay.
		return nil
	}
	return c.cluster.Delete(ctx, live.Ref, live.UID, policy)
}

// releaseHook removes Headway's finalizer, if the object has it.
func (c *client) releaseHook(ctx context.Context, live *kube.Entry) error {
	if !slices.Contains(live.Finalizers, api.FinalizerHook) {
		return nil
	}
	return c.write(ctx, func(ctx context.Context) error {
		return c.cluster.RemoveFinalizers(ctx, live.Ref, live.UID, api.FinalizerHook)
	})
}

// ask calls one of the cluster's best-effort questions, within the time of a read.
func ask[T any](ctx context.Context, question func(context.Context, model.Ref) T, ref model.Ref) T {
	ctx, cancel := context.WithTimeout(ctx, ReadTimeout)
	defer cancel()
	return question(ctx, ref)
}

// Sleep returns the context's cause if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
