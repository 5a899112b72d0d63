package diagnose

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

var pvcKind = schema.GroupKind{Kind: "PersistentVolumeClaim"}

// podTemplates says where each workload keeps the spec of its pods. One that runs no pod now still needs its volumes.
var podTemplates = []struct {
	kind schema.GroupKind
	path []string
}{
	{schema.GroupKind{Group: "apps", Kind: "Deployment"}, []string{"spec", "template"}},
	{schema.GroupKind{Group: "apps", Kind: "StatefulSet"}, []string{"spec", "template"}},
	{schema.GroupKind{Group: "apps", Kind: "DaemonSet"}, []string{"spec", "template"}},
	{schema.GroupKind{Group: "batch", Kind: "CronJob"}, []string{"spec", "jobTemplate", "spec", "template"}},
}

// UserOf returns an object that needs this PVC, PersistentVolume or Namespace, or the zero Ref if none does.
// Pods that have ended count only if withEnded is set. Unlike a diagnosis, it fails when a read does.
func UserOf(ctx context.Context, w Cluster, ref model.Ref, withEnded bool) (model.Ref, error) {
	switch {
	case ref.Is("", "PersistentVolume"):
		return volumeUser(ctx, w, ref, withEnded)
	case ref.Is("", "Namespace"):
		pvcs, err := w.List(ctx, pvcKind, ref.Name, "")
		if err != nil {
			return model.Ref{}, err
		}
		for _, pvc := range pvcs {
			if !manifest.AnnotationsOf(pvc).IsHook() {
				return manifest.RefOf(pvc), nil
			}
		}
		return podUser(ctx, w, ref.Name, withEnded, func(*corev1.Pod) bool { return true })
	case ref.GroupKind() == pvcKind:
		return podUser(ctx, w, ref.Namespace, withEnded, func(pod *corev1.Pod) bool { return slices.Contains(pvcNames(pod), ref.Name) })
	}
	return model.Ref{}, nil
}

// volumeUser looks past a PVC that is a hook, as that may go together with its volume.
func volumeUser(ctx context.Context, w Cluster, ref model.Ref, withEnded bool) (model.Ref, error) {
	volume, err := w.Get(ctx, ref)
	if err != nil || volume == nil {
		return model.Ref{}, err
	}
	bound := model.Ref{Kind: pvcKind.Kind, Namespace: text(volume, "spec", "claimRef", "namespace"), Name: text(volume, "spec", "claimRef", "name")}
	pvc, err := w.Get(ctx, bound)
	switch {
	case err != nil || pvc == nil:
		return model.Ref{}, err
	case manifest.AnnotationsOf(pvc).IsHook():
		return UserOf(ctx, w, bound, withEnded)
	}
	return bound, nil
}

// podUser returns a workload or a pod of the namespace for whose pod spec uses is true. It prefers the workload.
func podUser(ctx context.Context, w Cluster, namespace string, withEnded bool, uses func(*corev1.Pod) bool) (model.Ref, error) {
	for _, workload := range podTemplates {
		objects, err := w.List(ctx, workload.kind, namespace, "")
		if err != nil {
			return model.Ref{}, fmt.Errorf("find what runs in %s: %w", namespace, err)
		}
		for _, obj := range objects {
			template, _, _ := unstructured.NestedMap(obj.Object, workload.path...)
			if uses(as[corev1.Pod](&unstructured.Unstructured{Object: template})) {
				return manifest.RefOf(obj), nil
			}
		}
	}
	pods, err := w.List(ctx, podKind, namespace, "")
	if err != nil {
		return model.Ref{}, fmt.Errorf("find what runs in %s: %w", namespace, err)
	}
	for _, obj := range pods {
		pod := as[corev1.Pod](obj)
		if ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed; (withEnded || !ended) && uses(pod) {
			return manifest.RefOf(obj), nil
		}
	}
	return model.Ref{}, nil
}
