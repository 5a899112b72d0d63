package kubelet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

const selectedNodeAnnotation = "volume.kubernetes.io/selected-node"

func (k *kubelet) schedule(ctx context.Context, pod *corev1.Pod, p *sandboxPod) (time.Duration, error) {
	if pod.Spec.SchedulerName != corev1.DefaultSchedulerName || len(pod.Spec.SchedulingGates) > 0 || pod.DeletionTimestamp != nil {
		return 0, nil
	}
	obstacle := nodeObstacle(pod)
	if obstacle == "" {
		var provisioning bool
		var err error
		if obstacle, provisioning, err = k.claimObstacle(ctx, pod); err != nil || provisioning {
			return pollPause(pod), err
		}
	}
	pods := k.client.CoreV1().Pods(pod.Namespace)
	if obstacle == "" {
		binding := &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
			Target:     corev1.ObjectReference{Kind: "Node", Name: NodeName},
		}
		p.note(event{reason: "Scheduled", source: pod.Spec.SchedulerName},
			"Successfully assigned %s/%s to %s", pod.Namespace, pod.Name, NodeName)
		return 0, pods.Bind(ctx, binding, metav1.CreateOptions{})
	}
	message := fmt.Sprintf("0/1 nodes are available: %s. preemption: 0/1 nodes are available: 1 Preemption is not helpful for scheduling.", obstacle)
	p.note(event{warning: true, reason: "FailedScheduling", source: pod.Spec.SchedulerName}, "%s", message)
	status := pod.Status.DeepCopy()
	setCondition(status, corev1.PodScheduled, corev1.PodReasonUnschedulable, message)
	return pollPause(pod), k.report(ctx, pod, p, status)
}

func nodeObstacle(pod *corev1.Pod) string {
	if !labels.SelectorFromSet(pod.Spec.NodeSelector).Matches(labels.Set(nodeLabels)) {
		return "1 node(s) didn't match Pod's node affinity/selector"
	}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, name := range slices.Sorted(maps.Keys(c.Resources.Requests)) {
			if request := c.Resources.Requests[name]; request.Cmp(nodeCapacity[name]) > 0 {
				return "1 Insufficient " + string(name)
			}
		}
	}
	return ""
}

// claimObstacle says which claim keeps the pod off the node. For a PVC that waits for its first
// consumer it starts the provisioning instead.
func (k *kubelet) claimObstacle(ctx context.Context, pod *corev1.Pod) (obstacle string, provisioning bool, err error) {
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		name := volume.PersistentVolumeClaim.ClaimName
		obj, exists, _ := k.claims.GetByKey(pod.Namespace + "/" + name)
		if !exists {
			return fmt.Sprintf("persistentvolumeclaim %q not found", name), false, nil
		}
		claim := obj.(*corev1.PersistentVolumeClaim)
		if claim.DeletionTimestamp != nil {
			return fmt.Sprintf("persistentvolumeclaim %q is being deleted", name), false, nil
		}
		if claim.Status.Phase == corev1.ClaimBound {
			continue
		}
		class, err := k.classOf(ctx, claim)
		switch {
		case err != nil:
			return "", false, err
		case class != nil && class.Provisioner == Provisioner:
			// Immediate claims are bound in moments, so no passing obstacle is reported for them.
			return "", true, k.selectNode(ctx, claim, class)
		case waitsForConsumer(class):
			return "1 node(s) didn't find available persistent volumes to bind", false, nil
		default:
			return "pod has unbound immediate PersistentVolumeClaims", false, nil
		}
	}
	return "", false, nil
}

// classOf returns nil for a PVC with no class, or with one that does not exist.
func (k *kubelet) classOf(ctx context.Context, claim *corev1.PersistentVolumeClaim) (*storagev1.StorageClass, error) {
	if claim.Spec.StorageClassName == nil || *claim.Spec.StorageClassName == "" {
		return nil, nil
	}
	class, err := k.client.StorageV1().StorageClasses().Get(ctx, *claim.Spec.StorageClassName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return class, err
}

func waitsForConsumer(class *storagev1.StorageClass) bool {
	return class != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
}

func (k *kubelet) selectNode(ctx context.Context, claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) error {
	if !waitsForConsumer(class) || claim.Annotations[selectedNodeAnnotation] != "" {
		return nil
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, selectedNodeAnnotation, NodeName)
	_, err := k.client.CoreV1().PersistentVolumeClaims(claim.Namespace).Patch(ctx, claim.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
