// Package control reads and writes Headway's own objects in the control cluster:
// Applications, sets, projects, settings and CRDs. Every write asks a Gate first,
// and changes are patches guarded by resourceVersion, so unknown fields stay.
package control

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/rest"

	"headway/syncer/api"
	"headway/syncer/internal/kube"
	"headway/syncer/model"
)

const (
	// maxCalls keeps a fleet's status writes from crowding out its applies.
	maxCalls = 16

	// RelistEvery bounds what a lost watch event on one of Headway's own objects can cost. Past 2,000 of a kind, it grows with their number.
	RelistEvery = 20 * time.Second
)

// The resources of the control cluster that Headway touches.
var (
	Applications = api.GroupVersion.WithResource("applications")
	Sets         = api.GroupVersion.WithResource("applicationsets")
	Projects     = api.GroupVersion.WithResource("appprojects")
	Secrets      = schema.GroupVersionResource{Version: "v1", Resource: "secrets"}
	ConfigMaps   = schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}
	Events       = schema.GroupVersionResource{Version: "v1", Resource: "events"}
	Namespaces   = schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}
	Leases       = schema.GroupVersionResource{Group: "coordination.k8s.io", Version: "v1", Resource: "leases"}
	crds         = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
)

// Gate says why a write may not happen now, or returns nil.
type Gate func() error

// Client is a connection to the control cluster, with its own limit on calls in flight.
type Client struct {
	kube  *kube.Client
	slots chan struct{}
}

// New returns a Client. It makes no call.
func New(config *rest.Config) (*Client, error) {
	client, err := kube.NewClient(config)
	if err != nil {
		return nil, fmt.Errorf("connect to the control cluster: %w", err)
	}
	return &Client{kube: client, slots: make(chan struct{}, maxCalls)}, nil
}

// Busy reports that many calls are in flight, so that a write which can wait had better.
func (c *Client) Busy() bool { return len(c.slots) >= maxCalls/4 }

// limited makes a call once there is a slot for it. The gate of a write is asked only then, as the Lease may have gone meanwhile.
func (c *Client) limited(ctx context.Context, call func() (*unstructured.Unstructured, error)) (*unstructured.Unstructured, error) {
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
		return call()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Get reads an object from the API server.
func (c *Client) Get(ctx context.Context, key kube.Key) (*unstructured.Unstructured, error) {
	return c.limited(ctx, func() (*unstructured.Unstructured, error) { return c.kube.Get(ctx, key) })
}

// List returns all the objects of a resource in a namespace.
func (c *Client) List(ctx context.Context, resource schema.GroupVersionResource, namespace string) ([]*unstructured.Unstructured, error) {
	return c.ListLabeled(ctx, resource, namespace, "")
}

// ListLabeled returns those that match a label selector.
func (c *Client) ListLabeled(ctx context.Context, resource schema.GroupVersionResource, namespace, selector string) (all []*unstructured.Unstructured, err error) {
	_, err = c.limited(ctx, func() (*unstructured.Unstructured, error) {
		return nil, c.kube.List(ctx, kube.Key{Resource: resource, Namespace: namespace}, metav1.ListOptions{LabelSelector: selector}, func(obj *unstructured.Unstructured) error {
			all = append(all, obj)
			return nil
		})
	})
	return all, err
}

// Events returns those of an object, oldest first.
func (c *Client) Events(ctx context.Context, ref model.Ref) (events []model.Event, err error) {
	_, err = c.limited(ctx, func() (_ *unstructured.Unstructured, err error) {
		events, err = c.kube.Events(ctx, ref)
		return nil, err
	})
	return events, err
}

// Create posts obj, a pointer to a typed or unstructured object with its apiVersion and kind set.
func (c *Client) Create(ctx context.Context, gate Gate, resource schema.GroupVersionResource, obj metav1.Object) (*unstructured.Unstructured, error) {
	return c.limited(ctx, func() (*unstructured.Unstructured, error) {
		return c.kube.Create(ctx, resource, obj, kube.WriteOptions{Gate: gate, FieldManager: api.FieldManager})
	})
}

// Patch sends a merge patch.
func (c *Client) Patch(ctx context.Context, gate Gate, key kube.Key, patch []byte) (*unstructured.Unstructured, error) {
	return c.limited(ctx, func() (*unstructured.Unstructured, error) {
		return c.kube.Patch(ctx, key, types.MergePatchType, patch, kube.WriteOptions{Gate: gate, FieldManager: api.FieldManager})
	})
}

// JSONPatch sends a JSON patch. subresource may be empty.
func (c *Client) JSONPatch(ctx context.Context, gate Gate, key kube.Key, patch []byte, subresource string) (*unstructured.Unstructured, error) {
	return c.limited(ctx, func() (*unstructured.Unstructured, error) {
		return c.kube.Patch(ctx, key, types.JSONPatchType, patch, kube.WriteOptions{Gate: gate, FieldManager: api.FieldManager, Subresource: subresource})
	})
}

// Delete removes the object with this UID. That it is already gone is no error.
func (c *Client) Delete(ctx context.Context, gate Gate, key kube.Key, uid types.UID) error {
	return c.DeleteIf(ctx, gate, key, metav1.Preconditions{UID: &uid})
}

// DeleteIf removes an object if it is still as expected. That it is not is no error.
func (c *Client) DeleteIf(ctx context.Context, gate Gate, key kube.Key, expected metav1.Preconditions) error {
	how := metav1.DeleteOptions{Preconditions: &expected, PropagationPolicy: new(metav1.DeletePropagationBackground)}
	_, err := c.limited(ctx, func() (*unstructured.Unstructured, error) {
		return nil, c.kube.Delete(ctx, key, how, kube.WriteOptions{Gate: gate})
	})
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// Update reads an object as a T, lets change edit it, and patches the difference.
// It starts again when someone else wrote in between, and writes nothing when nothing changed.
func Update[T any](ctx context.Context, c *Client, gate Gate, key kube.Key, change func(*T) error) (live *unstructured.Unstructured, err error) {
	err = kube.RetryOnConflict(apierrors.IsConflict, func() error {
		if live, err = c.Get(ctx, key); err != nil {
			return err
		}
		before, err := Decode[T](live)
		if err != nil {
			return err
		}
		after, _ := Decode[T](live) // A second copy of what has just decoded.
		if err := change(after); err != nil {
			return err
		}
		patch, err := Difference(before, after, live.GetResourceVersion())
		if err == nil && patch != nil {
			live, err = c.Patch(ctx, gate, key, patch)
		}
		return err
	})
	return live, err
}

// Decode converts an object to its type. Fields that T lacks are skipped.
func Decode[T any](obj *unstructured.Unstructured) (*T, error) {
	typed := new(T)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, typed); err != nil {
		return nil, fmt.Errorf("read %s %s: %w", obj.GetKind(), obj.GetName(), err)
	}
	return typed, nil
}

// Difference returns the merge patch from before to after, guarded by resourceVersion, or nil when they are equal.
func Difference(before, after any, resourceVersion string) ([]byte, error) {
	from, err := json.Marshal(before)
	if err != nil {
		return nil, err
	}
	to, err := json.Marshal(after)
	if err != nil || string(from) == string(to) {
		return nil, err
	}
	patch, err := jsonpatch.CreateMergePatch(from, to)
	if err != nil || string(patch) == "{}" {
		return nil, err
	}
	return jsonpatch.MergeMergePatches(patch, fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q}}`, resourceVersion))
}

// Newer orders two resource versions. It takes any version that it cannot order to be newer.
func Newer(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err != nil || order > 0
}
