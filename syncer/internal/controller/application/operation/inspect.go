package operation

import (
	"context"
	"regexp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/internal/diagnose"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

// inspector answers the questions that take more of a live object than the cache keeps.
type inspector interface {
	// userOf is diagnose.UserOf.
	userOf(ctx context.Context, ref model.Ref, withEnded bool) (model.Ref, error)
	// holdsAddress reports whether a live Service has a node port or a cluster IP that the manifest asks for.
	holdsAddress(ctx context.Context, service model.Ref, desired *manifest.Manifest) (bool, error)
	statefulSet(ctx context.Context, desired *manifest.Manifest) (liveStatefulSet, error)
	// orphanedPods returns the pods that have the names of this StatefulSet's, and no controller.
	// Those that it would adopt are left out, unless all is set.
	orphanedPods(ctx context.Context, desired *manifest.Manifest, all bool) ([]*kube.Entry, error)
}

// liveStatefulSet is what decides how a StatefulSet is recreated. It is zero for one that does not exist.
type liveStatefulSet struct {
	// selectorChanged means that the manifest's selector does not match its pods.
	selectorChanged bool
	// ownsPVCs means that its retention policy would have its PVCs deleted with it.
	ownsPVCs bool
}

func (w *realWorld) userOf(ctx context.Context, ref model.Ref, withEnded bool) (model.Ref, error) {
	return diagnose.UserOf(ctx, w.view, ref, withEnded)
}

func (w *realWorld) holdsAddress(ctx context.Context, service model.Ref, desired *manifest.Manifest) (bool, error) {
	live, err := w.view.Get(ctx, service)
	if err != nil || live == nil {
		return false, err
	}
	has, wants := &typed[corev1.Service](live).Spec, &typed[corev1.Service](desired.Object()).Spec
	if wants.ClusterIP != "" && wants.ClusterIP != corev1.ClusterIPNone && wants.ClusterIP == has.ClusterIP {
		return true, nil
	}
	return slices.ContainsFunc(nodePorts(wants), func(port int32) bool { return port != 0 && slices.Contains(nodePorts(has), port) }), nil
}

func nodePorts(spec *corev1.ServiceSpec) []int32 {
	ports := []int32{spec.HealthCheckNodePort}
	for _, port := range spec.Ports {
		ports = append(ports, port.NodePort)
	}
	return ports
}

func (w *realWorld) statefulSet(ctx context.Context, desired *manifest.Manifest) (liveStatefulSet, error) {
	live, err := w.view.Get(ctx, desired.Ref)
	if err != nil || live == nil {
		return liveStatefulSet{}, err
	}
	spec := &typed[appsv1.StatefulSet](live).Spec
	retention := spec.PersistentVolumeClaimRetentionPolicy
	return liveStatefulSet{
		selectorChanged: !selects(desired, spec.Template.Labels),
		ownsPVCs:        retention != nil && retention.WhenDeleted == appsv1.DeletePersistentVolumeClaimRetentionPolicyType,
	}, nil
}

func (w *realWorld) orphanedPods(ctx context.Context, desired *manifest.Manifest, all bool) ([]*kube.Entry, error) {
	pods, err := w.view.List(ctx, schema.GroupKind{Kind: "Pod"}, desired.Ref.Namespace, appsv1.StatefulSetPodNameLabel)
	name := regexp.MustCompile("^" + regexp.QuoteMeta(desired.Ref.Name) + `-\d+$`)
	var orphans []*kube.Entry
	for _, pod := range pods {
		if name.MatchString(pod.GetName()) && metav1.GetControllerOf(pod) == nil && (all || !selects(desired, pod.GetLabels())) {
			orphans = append(orphans, w.view.Describe(pod))
		}
	}
	return orphans, err
}

func selects(statefulSet *manifest.Manifest, podLabels map[string]string) bool {
	selector, err := metav1.LabelSelectorAsSelector(typed[appsv1.StatefulSet](statefulSet.Object()).Spec.Selector)
	return err == nil && selector.Matches(labels.Set(podLabels))
}

// typed leaves a field that does not fit its type empty. The API server refuses such a manifest before anything is deleted.
func typed[T any](obj *unstructured.Unstructured) *T {
	value := new(T)
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, value)
	return value
}
