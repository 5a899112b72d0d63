package kube

import (
	"context"
	"crypto/sha256"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/model"
)

// fillWithin bounds the wait for a namespace's pods, which no verdict depends on.
const fillWithin = 3 * time.Second

// isNumerous are the owned kinds that a cluster has too many of to keep whole where no app works.
var isNumerous = []schema.GroupKind{podKind, replicaSetKind, jobKind}

// stub is all that is kept of an object that concerns no app.
type stub struct {
	uid     types.UID
	version string
	created int64
}

func (s stub) entry(ref model.Ref, version string) *Entry {
	sum := sha256.Sum256([]byte(s.version))
	return &Entry{Ref: ref, Version: version, UID: s.uid, ResourceVersion: s.version, Created: time.Unix(s.created, 0), Hash: [hashSize]byte(sum[:])}
}

// concerns reports whether an object is declared by an app, or may be in the tree of one.
func (x index) concerns(ref model.Ref, obj *unstructured.Unstructured) bool {
	owners := obj.GetOwnerReferences()
	if len(x.wanted[ref]) > 0 || len(owners) == 0 {
		return len(x.wanted[ref]) > 0
	}
	return !slices.Contains(isNumerous, ref.GroupKind()) || x.inUse[ref.Namespace] > 0 ||
		metadataText(obj, "annotations", api.AnnotationTrackingID) != "" ||
		slices.ContainsFunc(owners, func(owner metav1.OwnerReference) bool { return x.byUID[owner.UID] != nil })
}

// fillStubs reads the named objects that were listed before any app had named them.
func (v *View) fillStubs(ctx context.Context, refs []model.Ref) error {
	c := v.cluster
	var thin []model.Ref
	c.mu.RLock()
	for _, ref := range refs {
		if w := c.watches[c.scopeOf(ref)]; w != nil && w.unreadable == nil && w.current(keyOf(ref)) == nil && w.lookup(ref) != nil {
			thin = append(thin, ref)
		}
	}
	c.mu.RUnlock()
	var group errgroup.Group
	group.SetLimit(perNamespace)
	for _, ref := range thin {
		group.Go(func() error {
			_, _ = v.Get(ctx, ref) // The comparison reads it again, and reports a failure with the object.
			return ctx.Err()
		})
	}
	return group.Wait()
}

// fillNamespaces lists the owned objects that were seen before any app worked in their namespace.
func (v *View) fillNamespaces(ctx context.Context, refs []model.Ref) {
	c := v.cluster
	thin := map[scope]*kindWatch{}
	c.mu.RLock()
	for _, ref := range refs {
		for _, kind := range isNumerous {
			if w := c.watches[c.scopeOf(model.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: ref.Namespace})]; w != nil && w.thin[ref.Namespace] {
				thin[scope{kind, ref.Namespace}] = w
			}
		}
	}
	c.mu.RUnlock()
	for s, w := range thin {
		if v.fill(ctx, s) == nil {
			c.mu.Lock()
			delete(w.thin, s.namespace)
			c.mu.Unlock()
		}
	}
}

func (v *View) fill(ctx context.Context, s scope) error {
	ctx, cancel := context.WithTimeout(ctx, fillWithin)
	defer cancel()
	found, err := v.cluster.find(s.kind.WithVersion(""))
	if err == nil {
		_, err = v.cluster.listObjects(ctx, call{resource: found, namespace: s.namespace}, func(obj *unstructured.Unstructured) { v.cluster.saw(v.Describe(obj)) })
	}
	return err
}
