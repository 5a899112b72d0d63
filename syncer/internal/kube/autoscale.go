package kube

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/internal/kube/fields"
	"headway/syncer/model"
)

var (
	autoscalerKinds = []schema.GroupKind{{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}, {Group: "keda.sh", Kind: "ScaledObject"}}
	replicasPath    = fields.Path{"spec", "replicas"}
)

// ScaleTarget returns the object that obj scales, if it is an autoscaler of any kind.
// It has no group, as autoscalers may leave that out.
func ScaleTarget(obj *unstructured.Unstructured) (model.Ref, bool) {
	target := fields.Map(obj.Object, "spec", "scaleTargetRef")
	kind, _ := target["kind"].(string)
	name, _ := target["name"].(string)
	return model.Ref{Kind: cmp.Or(kind, deploymentKind.Kind), Namespace: obj.GetNamespace(), Name: name}, name != ""
}

// keepReplicas puts the live number of replicas in the manifest, if the write would reset
// that number although an autoscaler is to set it. A write that replaces the object always resets it.
func (w *write) keepReplicas(ctx context.Context, replacing bool) {
	if w.live == nil || fields.Map(w.live.Object, "spec")["replicas"] == nil {
		return
	}
	desired := w.desired()
	replicas, ok := undeclaredReplicas(w.live, desired)
	if !ok || (replicas == 1 && w.ref.Group == "apps") {
		return
	}
	past := w.options.historyOf(w.live)
	_, isNull := fields.Get(desired, replicasPath)
	wasDeclared := fields.Map(past.record, "spec")["replicas"] != nil || replicasPath.Touches(past.droppedByManagers(desired, true))
	if (replacing || isNull || wasDeclared) && (w.options.Autoscaled || scaledByController(w.live) || w.mayHaveAutoscaler(ctx)) {
		setReplicas(desired, replicas)
		w.body = encode(desired)
	}
}

// undeclaredReplicas returns the live number of replicas, if desired has none.
func undeclaredReplicas(live *unstructured.Unstructured, desired map[string]any) (int64, bool) {
	replicas, ok := fields.Map(live.Object, "spec")["replicas"].(int64)
	return replicas, ok && fields.Map(desired, "spec")["replicas"] == nil
}

func setReplicas(desired map[string]any, replicas int64) {
	_ = unstructured.SetNestedField(desired, replicas, "spec", "replicas") // A wrongly typed spec is for the API server to refuse.
}

// scaledByController reports whether something other than a person has last set the number through the scale subresource.
func scaledByController(live *unstructured.Unstructured) bool {
	return slices.ContainsFunc(fields.Owners(live.Object), func(o fields.Owner) bool {
		return o.Subresource == "scale" && (o.Manager == "kube-controller-manager" || strings.Contains(o.Manager, "keda") || strings.Contains(o.Manager, "autoscaler"))
	})
}

// mayHaveAutoscaler looks for one that the app does not declare. Where it cannot tell, the object must not shrink.
func (w *write) mayHaveAutoscaler(ctx context.Context) bool {
	for _, kind := range autoscalerKinds {
		if _, served := w.view.Namespaced(kind); !served {
			continue
		}
		scalers, err := w.view.List(ctx, kind, w.ref.Namespace, "")
		if err != nil || w.view.awaitedByOthers(kind, w.ref.Namespace) || slices.ContainsFunc(scalers, func(scaler *unstructured.Unstructured) bool {
			target, _ := ScaleTarget(scaler)
			return target.Kind == w.ref.Kind && target.Name == w.ref.Name
		}) {
			return true
		}
	}
	return false
}

// awaitedByOthers reports whether another app declares an object of this kind and namespace that does not exist yet.
func (v *View) awaitedByOthers(kind schema.GroupKind, namespace string) bool {
	c := v.cluster
	c.mu.RLock()
	defer c.mu.RUnlock()
	w := c.watches[c.scopeOf(model.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: namespace})]
	if w == nil {
		return false
	}
	for other := range w.views {
		for ref := range other.refs {
			if other.app != v.app && ref.GroupKind() == kind && ref.Namespace == namespace && ref.Name != "" && w.lookup(ref) == nil {
				return true
			}
		}
	}
	return false
}
