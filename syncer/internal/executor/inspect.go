package executor

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"headway/syncer/internal/diagnose"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

// UserOf implements Inspector.
func (d *Destination) UserOf(ctx context.Context, ref model.Ref, withEndedPods bool) (model.Ref, error) {
	return diagnose.UserOf(ctx, d.View, ref, withEndedPods)
}

// Holders implements Inspector.
func (d *Destination) Holders(ctx context.Context, ref model.Ref) ([]diagnose.Holder, error) {
	return diagnose.Holders(ctx, d.View, ref)
}

// HoldsAddress implements Inspector.
func (d *Destination) HoldsAddress(ctx context.Context, service model.Ref, desired *manifest.Manifest) (bool, error) {
	live, err := d.View.Get(ctx, service)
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

// Definition implements Inspector.
func (d *Destination) Definition(ctx context.Context, crd model.Ref) (*LiveDefinition, error) {
	live, err := d.View.Get(ctx, crd)
	if err != nil || live == nil || live.GetDeletionTimestamp() != nil {
		return nil, err
	}
	definition, found := &LiveDefinition{}, typed[apiextensionsv1.CustomResourceDefinition](live)
	for _, version := range found.Spec.Versions {
		if version.Served {
			definition.Versions = append(definition.Versions, version.Name)
		}
	}
	for _, c := range found.Status.Conditions {
		// A CRD that is on its way has Established=False too, with the reason Installing.
		decides := c.Type == apiextensionsv1.NamesAccepted || (c.Type == apiextensionsv1.Established && c.Reason != "Installing")
		if decides && c.Status == apiextensionsv1.ConditionFalse {
			definition.Refusal = cmp.Or(definition.Refusal, c.Message, c.Reason)
		}
	}
	return definition, nil
}

// StatefulSet implements Inspector.
func (d *Destination) StatefulSet(ctx context.Context, desired *manifest.Manifest) (LiveStatefulSet, error) {
	live, err := d.View.Get(ctx, desired.Ref)
	if err != nil || live == nil {
		return LiveStatefulSet{}, err
	}
	spec := &typed[appsv1.StatefulSet](live).Spec
	retention, wanted := spec.PersistentVolumeClaimRetentionPolicy, &typed[appsv1.StatefulSet](desired.Object()).Spec
	// A manifest with no replicas may reset them to the default.
	shrinks := ptr.Deref(wanted.Replicas, 1) < ptr.Deref(spec.Replicas, 1)
	return LiveStatefulSet{
		ShedsPVCs: shrinks && wanted.PersistentVolumeClaimRetentionPolicy != nil &&
			wanted.PersistentVolumeClaimRetentionPolicy.WhenScaled == appsv1.DeletePersistentVolumeClaimRetentionPolicyType,
		SelectorChanged: !selects(desired, spec.Template.Labels),
		OwnsPVCs:        retention != nil && retention.WhenDeleted == appsv1.DeletePersistentVolumeClaimRetentionPolicyType,
	}, nil
}

// OrphanedPods implements Inspector.
func (d *Destination) OrphanedPods(ctx context.Context, desired *manifest.Manifest, all bool) ([]*kube.Entry, error) {
	pods, err := d.View.List(ctx, schema.GroupKind{Kind: "Pod"}, desired.Ref.Namespace, appsv1.StatefulSetPodNameLabel)
	name := regexp.MustCompile("^" + regexp.QuoteMeta(desired.Ref.Name) + `-\d+$`)
	var orphans []*kube.Entry
	for _, pod := range pods {
		if name.MatchString(pod.GetName()) && metav1.GetControllerOf(pod) == nil && (all || !selects(desired, pod.GetLabels())) {
			orphans = append(orphans, d.View.Describe(pod))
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

// WhyUnhealthy implements Explainer.
func (d *Destination) WhyUnhealthy(ctx context.Context, ref model.Ref) *model.Cause {
	return diagnose.Health(ctx, d.View, d.Settings().Health, ref)
}

// WhyNotDeleted implements Explainer.
func (d *Destination) WhyNotDeleted(ctx context.Context, ref model.Ref) *model.Cause {
	return diagnose.Deletion(ctx, d.View, ref)
}

// HookLog implements Explainer.
func (d *Destination) HookLog(ctx context.Context, ref model.Ref) []model.Evidence {
	return diagnose.HookLog(ctx, d.View, ref)
}

// HookIsIdle implements Explainer.
func (d *Destination) HookIsIdle(ctx context.Context, hook model.Ref) bool {
	return diagnose.Idle(ctx, d.View, d.Settings().Health, hook)
}

// AwaitsFirstPod implements Explainer.
func (d *Destination) AwaitsFirstPod(ctx context.Context, pvc model.Ref) bool {
	return diagnose.AwaitsFirstPod(ctx, d.View, pvc)
}

// LastEvent implements Explainer.
func (d *Destination) LastEvent(ctx context.Context, ref model.Ref) (last time.Time) {
	events, _ := d.View.Events(ctx, ref)
	for _, event := range events {
		if event.Last.After(last) {
			last = event.Last
		}
	}
	return last
}
