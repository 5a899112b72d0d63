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
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"headway/syncer/api"
)

const (
	// Manager is the field manager of every write.
	Manager     = "headway"
	callTimeout = 30 * time.Second
	// maxCalls keeps a fleet's status writes from crowding out its applies.
	maxCalls   = 16
	maxRetries = 10

	// RelistEvery bounds what a lost watch event on one of Headway's own objects can cost.
	RelistEvery = 20 * time.Second
)

// The resources of the control cluster that Headway touches.
var (
	Applications = api.GroupVersion.WithResource("applications")
	Sets         = api.GroupVersion.WithResource("applicationsets")
	Projects     = api.GroupVersion.WithResource("appprojects")
	Secrets      = schema.GroupVersionResource{Version: "v1", Resource: "secrets"}
	ConfigMaps   = schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}
	Namespaces   = schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}
	Leases       = schema.GroupVersionResource{Group: "coordination.k8s.io", Version: "v1", Resource: "leases"}
	crds         = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
)

// Gate says why a write may not happen now, or returns nil.
type Gate func() error

// Key locates an object.
type Key struct {
	Resource        schema.GroupVersionResource
	Namespace, Name string
}

// Client is a connection to the control cluster, with its own limit on calls in flight.
type Client struct {
	dynamic dynamic.Interface
	slots   chan struct{}
}

// New returns a Client. It makes no call.
func New(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("connect to the control cluster: %w", err)
	}
	return &Client{dynamic: client, slots: make(chan struct{}, maxCalls)}, nil
}

// Crowded reports that many calls are in flight, so that a write which can wait had better.
func (c *Client) Crowded() bool { return len(c.slots) >= maxCalls/4 }

type request func(context.Context, dynamic.ResourceInterface) (*unstructured.Unstructured, error)

// call asks the gate only once it has a slot, as the Lease may have gone meanwhile.
func (c *Client) call(ctx context.Context, gate Gate, key Key, send request) (*unstructured.Unstructured, error) {
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if err := gate(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return send(ctx, c.dynamic.Resource(key.Resource).Namespace(key.Namespace))
}

// Get reads an object from the API server.
func (c *Client) Get(ctx context.Context, key Key) (*unstructured.Unstructured, error) {
	return c.call(ctx, func() error { return nil }, key, func(ctx context.Context, r dynamic.ResourceInterface) (*unstructured.Unstructured, error) {
		return r.Get(ctx, key.Name, metav1.GetOptions{})
	})
}

// Create posts obj, a pointer to a typed or unstructured object with its apiVersion and kind set.
func (c *Client) Create(ctx context.Context, gate Gate, resource schema.GroupVersionResource, obj metav1.Object) (*unstructured.Unstructured, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err != nil {
		return nil, err
	}
	key := Key{Resource: resource, Namespace: obj.GetNamespace()}
	return c.call(ctx, gate, key, func(ctx context.Context, r dynamic.ResourceInterface) (*unstructured.Unstructured, error) {
		return r.Create(ctx, &unstructured.Unstructured{Object: content}, metav1.CreateOptions{FieldManager: Manager})
	})
}

// Patch sends a merge patch.
func (c *Client) Patch(ctx context.Context, gate Gate, key Key, patch []byte, subresource ...string) (*unstructured.Unstructured, error) {
	return c.call(ctx, gate, key, func(ctx context.Context, r dynamic.ResourceInterface) (*unstructured.Unstructured, error) {
		return r.Patch(ctx, key.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: Manager}, subresource...)
	})
}

// Edit sends a JSON patch.
func (c *Client) Edit(ctx context.Context, gate Gate, key Key, patch []byte, subresource ...string) (*unstructured.Unstructured, error) {
	return c.call(ctx, gate, key, func(ctx context.Context, r dynamic.ResourceInterface) (*unstructured.Unstructured, error) {
		return r.Patch(ctx, key.Name, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: Manager}, subresource...)
	})
}

// Delete removes the object with this UID. That it is already gone is no error.
func (c *Client) Delete(ctx context.Context, gate Gate, key Key, uid types.UID) error {
	_, err := c.call(ctx, gate, key, func(ctx context.Context, r dynamic.ResourceInterface) (*unstructured.Unstructured, error) {
		return nil, r.Delete(ctx, key.Name, metav1.DeleteOptions{
			Preconditions:     &metav1.Preconditions{UID: &uid},
			PropagationPolicy: new(metav1.DeletePropagationBackground),
		})
	})
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// Update reads an object as a T, lets change edit it, and patches the difference.
// It starts again when someone else wrote in between, and writes nothing when nothing changed.
func Update[T any](ctx context.Context, c *Client, gate Gate, key Key, change func(*T) error) (*unstructured.Unstructured, error) {
	for try := 0; ; try++ {
		live, err := c.Get(ctx, key)
		if err != nil {
			return nil, err
		}
		before, err := Decode[T](live)
		if err != nil {
			return nil, err
		}
		after, _ := Decode[T](live) // A second copy of what has just decoded.
		if err := change(after); err != nil {
			return nil, err
		}
		patch, err := Difference(before, after, live.GetResourceVersion())
		if err != nil || patch == nil {
			return live, err
		}
		live, err = c.Patch(ctx, gate, key, patch)
		if !apierrors.IsConflict(err) || try == maxRetries {
			return live, err
		}
	}
}

// Decode converts an object to its type. Fields that T lacks are passed over.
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
