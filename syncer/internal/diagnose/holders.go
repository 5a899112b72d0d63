package diagnose

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

// Holder is an object with finalizers that a force delete may remove. Volume protection is never among them.
type Holder struct {
	Ref        model.Ref
	UID        types.UID
	Finalizers []string
}

// Holders returns what would keep an object from going: itself, its descendants, the instances of a CRD
// that is being deleted, and the contents of a Namespace once Kubernetes has named their kinds.
func Holders(ctx context.Context, w Cluster, ref model.Ref) ([]Holder, error) {
	root, err := w.Get(ctx, ref)
	if err != nil || root == nil {
		return nil, err
	}
	family, err := newSearch(w).family(ctx, root)
	var holders []Holder
	for _, obj := range family {
		if names := removable(obj); len(names) > 0 {
			holders = append(holders, Holder{Ref: manifest.RefOf(obj), UID: obj.GetUID(), Finalizers: names})
		}
	}
	if err != nil {
		return holders, fmt.Errorf("find what holds %s: %w", ref, err)
	}
	return holders, nil
}

// maxFamily bounds one search. A force delete asks again, and then finds the rest.
const maxFamily = 500

// family returns root and all that goes with it, or as much as it found before a read failed.
func (s *search) family(ctx context.Context, root *unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	var family []*unstructured.Unstructured
	for queue := []*unstructured.Unstructured{root}; len(queue) > 0 && len(family) < maxFamily; queue = queue[1:] {
		obj := queue[0]
		if s.seen[obj.GetUID()] {
			continue
		}
		s.seen[obj.GetUID()], family = true, append(family, obj)
		within, err := s.within(ctx, obj)
		if err != nil {
			return family, err
		}
		queue = append(queue, within...)
	}
	return family, nil
}

// within returns what goes together with obj.
func (s *search) within(ctx context.Context, obj *unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	var kinds []schema.GroupKind
	namespace := ""
	if manifest.RefOf(obj).Is("", "Namespace") {
		kinds, namespace = s.remainingKinds(ctx, obj), obj.GetName()
	} else if slices.Contains(obj.GetFinalizers(), finalizerDefinition) {
		kinds = append(kinds, definedKind(obj))
	}
	var found []*unstructured.Unstructured
	for _, kind := range kinds {
		objects, err := s.cluster.List(ctx, kind, namespace, "")
		if err != nil {
			return nil, err
		}
		found = append(found, objects...)
	}
	for _, ref := range s.cluster.ChildRefs(obj.GetUID()) {
		child, err := s.cluster.Get(ctx, ref)
		if err != nil {
			return nil, err
		}
		if child != nil && s.goesWithOwners(child) {
			found = append(found, child)
		}
	}
	return found, nil
}

// goesWithOwners is false for a child that another owner keeps alive.
func (s *search) goesWithOwners(child *unstructured.Unstructured) bool {
	owners := child.GetOwnerReferences()
	for _, owner := range owners {
		if !s.seen[owner.UID] {
			return child.GetDeletionTimestamp() != nil
		}
	}
	return len(owners) > 0
}
