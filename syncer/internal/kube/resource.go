package kube

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/version"
)

// Key locates an object of a resource that is known without discovery, or with no Name a list of them.
type Key struct {
	Resource        schema.GroupVersionResource
	Namespace, Name string
}

func (k Key) call(method string) call {
	kind := schema.GroupVersionKind{Group: k.Resource.Group, Version: k.Resource.Version}
	return call{method: method, namespace: k.Namespace, name: k.Name, resource: resource{GroupVersionKind: kind, plural: k.Resource.Resource, namespaced: true}}
}

// WriteOptions go with each write of a Client.
type WriteOptions struct {
	// Gate says why the write may not happen now. It is asked just before the request is sent. Without one, nothing is written.
	Gate         func() error
	FieldManager string
	Subresource  string
}

func (o WriteOptions) call(r call, contentType string, body []byte) call {
	r.gate, r.sub, r.body, r.header = o.Gate, o.Subresource, body, http.Header{"Content-Type": {contentType}}
	if o.FieldManager != "" {
		r.query = url.Values{"fieldManager": {o.FieldManager}}
	}
	return r
}

// Get reads one object.
func (c *Client) Get(ctx context.Context, key Key) (*unstructured.Unstructured, error) {
	return c.callObject(ctx, key, key.call(http.MethodGet))
}

// callObject refuses a key with no name, for which the API server would list or delete all the objects.
func (c *Client) callObject(ctx context.Context, key Key, r call) (*unstructured.Unstructured, error) {
	if key.Name == "" {
		return nil, apierrors.NewNotFound(key.Resource.GroupResource(), "")
	}
	return readObject(ctx, c, r)
}

// Version returns the API server's. It fails if the server refuses the client's credentials.
func (c *Client) Version(ctx context.Context) (string, error) {
	var info version.Info
	err := c.do(ctx, call{method: http.MethodGet, path: "version"}, func(body io.Reader) error { return json.NewDecoder(body).Decode(&info) })
	return info.GitVersion, err
}

// List passes each object that the selectors match to each, page by page. It stops at the first error.
// The API server leaves out the apiVersion and kind of built-in kinds.
func (c *Client) List(ctx context.Context, key Key, options metav1.ListOptions, each func(*unstructured.Unstructured) error) error {
	r := key.call(http.MethodGet)
	r.query = url.Values{"labelSelector": {options.LabelSelector}, "fieldSelector": {options.FieldSelector}}
	_, err := listPages(ctx, c, r, func(item json.RawMessage) error {
		obj := &unstructured.Unstructured{}
		if err := kjson.Unmarshal(item, &obj.Object); err != nil {
			return err
		}
		return each(obj)
	})
	return err
}

// Create posts obj, which has its apiVersion and kind set.
func (c *Client) Create(ctx context.Context, resource schema.GroupVersionResource, obj metav1.Object, options WriteOptions) (*unstructured.Unstructured, error) {
	body, err := json.Marshal(obj)
	if err != nil {
		return nil, err
	}
	return readObject(ctx, c, options.call(Key{Resource: resource, Namespace: obj.GetNamespace()}.call(http.MethodPost), jsonType, body))
}

// Patch changes one object.
func (c *Client) Patch(ctx context.Context, key Key, kind types.PatchType, patch []byte, options WriteOptions) (*unstructured.Unstructured, error) {
	return readObject(ctx, c, options.call(key.call(http.MethodPatch), string(kind), patch))
}

// Delete asks for the deletion of one object.
func (c *Client) Delete(ctx context.Context, key Key, how metav1.DeleteOptions, options WriteOptions) error {
	_, err := c.callObject(ctx, key, options.call(key.call(http.MethodDelete), jsonType, encode(how)))
	return err
}

// do sends a call within the time that the API server gets for one.
func (c *Client) do(ctx context.Context, r call, read func(io.Reader) error) error {
	return resend(ctx, defaultTiming, isTurnedAway, func() error {
		if r.gate != nil {
			if err := r.gate(); err != nil {
				return err
			}
		}
		ctx, cancel := context.WithTimeout(ctx, defaultTiming.call)
		defer cancel()
		resp, err := c.send(ctx, r)
		if err != nil {
			return c.describe(err)
		}
		defer resp.Body.Close()
		return read(resp.Body)
	})
}
