package workload

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"headway/syncer/model"
)

// Container returns the state of one of a pod's. With no name it picks the one that fails, or else the default one.
func Container(obj *unstructured.Unstructured, name string) (model.Container, error) {
	var pod corev1.Pod
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &pod); err != nil {
		return model.Container{}, err
	}
	statuses, names := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), Containers(obj)
	if at := slices.IndexFunc(statuses, fails); name == "" && at >= 0 {
		name = statuses[at].Name
	}
	if name = cmp.Or(name, cmp.Or(names...)); !slices.Contains(names, name) {
		return model.Container{}, model.Errorf(model.Invalid, "pod %s has no container %q", pod.Name, name)
	}
	// A pod that is being deleted ends a moment before it goes, which is the better thing to tell of.
	ended := pod.DeletionTimestamp == nil && (pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed)
	c := model.Container{Name: name, Waiting: "the pod is " + string(pod.Status.Phase), Over: ended}
	at := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == name })
	if at < 0 {
		return c, nil
	}
	status := statuses[at]
	c.Restarts, c.HasLog = status.RestartCount, status.State.Waiting == nil || status.LastTerminationState.Terminated != nil
	if waiting := status.State.Waiting; waiting != nil {
		c.Waiting = waiting.Reason
	}
	if ended := status.State.Terminated; ended != nil && ended.ExitCode == 0 && at < len(pod.Spec.InitContainers) && pod.Spec.InitContainers[at].RestartPolicy == nil {
		c.Over = true
	}
	return c, nil
}

func fails(s corev1.ContainerStatus) bool {
	ended, waiting := cmp.Or(s.State.Terminated, s.LastTerminationState.Terminated), s.State.Waiting
	return !s.Ready && (ended != nil && ended.ExitCode != 0 || waiting != nil && waiting.Reason != "PodInitializing" && waiting.Reason != "ContainerCreating")
}
