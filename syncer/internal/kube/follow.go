package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"headway/syncer/changes"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

const metadataListType = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"

// relistPerObject keeps the lists of a large fleet from costing the API server more than those of a small one.
const relistPerObject = 10 * time.Millisecond

// FollowSpec names objects to follow whole. Its functions are called one at a time, and may keep what they get.
type FollowSpec struct {
	Kind                     schema.GroupVersionKind
	Namespace, LabelSelector string
	// Relist, if set, is the least period of a metadata-only list that finds lost events.
	Relist time.Duration
	// OnList gets every object after each full list. A list that fails is never reported as an empty one.
	OnList func([]*unstructured.Unstructured)
	// OnDelete may get no more than the object's name, namespace and UID.
	OnChange, OnDelete func(*unstructured.Unstructured)
	// OnError, if set, is told when the objects cannot be followed, and gets nil when they can again.
	OnError func(error)
}

type follower struct {
	spec   FollowSpec
	stream *stream
	count  atomic.Int64

	known   map[types.NamespacedName]revision
	failing bool
}

type revision struct {
	UID             types.UID `json:"uid"`
	ResourceVersion string    `json:"resourceVersion"`
}

// Follow reports the objects of spec and their changes until ctx ends. It needs Run to be running.
func (c *Cluster) Follow(ctx context.Context, spec FollowSpec) error {
	f := &follower{spec: spec}
	f.stream = &stream{cluster: c, kind: spec.Kind, namespace: spec.Namespace, selector: spec.LabelSelector, sink: f}
	if spec.Relist > 0 {
		f.stream.timeout = func() time.Duration { return max(spec.Relist, time.Duration(f.count.Load())*relistPerObject) * 4 / 5 }
	}
	c.mu.Lock()
	c.follows[f] = struct{}{}
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.follows, f)
	}()
	f.stream.run(ctx)
	return nil
}

func nameOf(obj *unstructured.Unstructured) types.NamespacedName {
	return types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

func (f *follower) load(ctx context.Context, r call) (string, error) {
	var all []*unstructured.Unstructured
	known := map[types.NamespacedName]revision{}
	version, err := f.stream.cluster.listObjects(ctx, r, func(obj *unstructured.Unstructured) {
		all = append(all, obj)
		known[nameOf(obj)] = revision{obj.GetUID(), obj.GetResourceVersion()}
	})
	if err != nil {
		return "", err
	}
	f.known = known
	f.count.Store(int64(len(known)))
	f.report(nil)
	f.spec.OnList(all)
	return version, nil
}

// resume makes up for the events that the last watch has lost.
func (f *follower) resume(ctx context.Context, r call, version string) (string, error) {
	if f.spec.Relist == 0 {
		return version, nil
	}
	present, version, err := f.revisions(ctx, r)
	if err != nil {
		return "", err
	}
	for name, known := range f.known {
		if present[name].UID != known.UID {
			gone := &unstructured.Unstructured{}
			gone.SetGroupVersionKind(r.resource.GroupVersionKind)
			gone.SetNamespace(name.Namespace)
			gone.SetName(name.Name)
			gone.SetUID(known.UID)
			f.event(gone, true)
		}
	}
	for name, now := range present {
		if f.known[name] == now {
			continue
		}
		obj, err := readObject(ctx, f.stream.cluster, call{method: http.MethodGet, resource: r.resource, namespace: name.Namespace, name: name.Name})
		if err == nil {
			f.event(obj, false)
		} else if !apierrors.IsNotFound(err) {
			return "", err
		}
	}
	return version, nil
}

func (f *follower) revisions(ctx context.Context, r call) (map[types.NamespacedName]revision, string, error) {
	present := make(map[types.NamespacedName]revision, len(f.known))
	r.header = http.Header{"Accept": {metadataListType}}
	version, err := listPages(ctx, f.stream.cluster, r, func(item json.RawMessage) error {
		var partial struct {
			Metadata struct {
				revision
				Namespace string `json:"namespace"`
				Name      string `json:"name"`
			} `json:"metadata"`
		}
		err := json.Unmarshal(item, &partial)
		present[types.NamespacedName{Namespace: partial.Metadata.Namespace, Name: partial.Metadata.Name}] = partial.Metadata.revision
		return err
	})
	return present, version, err
}

func (f *follower) event(obj *unstructured.Unstructured, deleted bool) {
	name := nameOf(obj)
	if known, ok := f.known[name]; ok && older(obj.GetResourceVersion(), known.ResourceVersion) {
		return // resume has already fetched a later state.
	}
	deliver := f.spec.OnChange
	f.known[name] = revision{obj.GetUID(), obj.GetResourceVersion()}
	if deleted {
		deliver = f.spec.OnDelete
		delete(f.known, name)
	}
	f.count.Store(int64(len(f.known)))
	deliver(obj)
}

func (f *follower) unserved() {
	f.report(fmt.Errorf("%s: %w", f.spec.Kind.Kind, errNotServed))
	// The caller may have installed the CRD a moment ago.
	time.AfterFunc(300*time.Millisecond, func() { changes.Wake(f.stream.cluster.probeNow) })
}

func (f *follower) offline(err error) { f.report(err) }

// trouble skips a watch that fails alone, as the lists between its tries keep the objects current.
func (f *follower) trouble(err error) {
	if failure, ok := errors.AsType[listError](err); ok {
		f.report(failure.error)
	}
}

func (f *follower) report(err error) {
	if f.spec.OnError != nil && (err != nil || f.failing) {
		f.spec.OnError(err)
	}
	f.failing = err != nil
}
