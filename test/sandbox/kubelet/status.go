package kubelet

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func (p *sandboxPod) status(pod *corev1.Pod) *corev1.PodStatus {
	status := pod.Status.DeepCopy()
	status.StartTime = new(stamp(p.seen))
	status.Phase = p.phase()
	status.InitContainerStatuses, status.ContainerStatuses = nil, nil

	notStarted := "ContainerCreating"
	if len(pod.Spec.InitContainers) > 0 {
		notStarted = "PodInitializing"
	}
	var incomplete, unready []string
	for _, c := range p.containers {
		if c.init {
			status.InitContainerStatuses = append(status.InitContainerStatuses, c.status(notStarted))
		} else {
			status.ContainerStatuses = append(status.ContainerStatuses, c.status(notStarted))
		}
		if c.init && !c.initialized() {
			incomplete = append(incomplete, c.spec.Name)
		} else if !c.init && !c.ready {
			unready = append(unready, c.spec.Name)
		}
	}

	var reason, message string
	if len(incomplete) > 0 {
		reason, message = "ContainersNotInitialized", fmt.Sprintf("containers with incomplete status: %s", incomplete)
	}
	setCondition(status, corev1.PodInitialized, reason, message)
	reason, message = whyNotReady(status.Phase, unready)
	setCondition(status, corev1.PodReady, reason, message)
	setCondition(status, corev1.ContainersReady, reason, message)
	setCondition(status, corev1.PodScheduled, "", "")
	return status
}

func whyNotReady(phase corev1.PodPhase, unready []string) (reason, message string) {
	switch {
	case phase == corev1.PodSucceeded:
		return "PodCompleted", ""
	case phase == corev1.PodFailed:
		return "PodFailed", ""
	case len(unready) > 0:
		return "ContainersNotReady", fmt.Sprintf("containers with unready status: %s", unready)
	}
	return "", ""
}

func (p *sandboxPod) phase() corev1.PodPhase {
	phase := corev1.PodSucceeded
	for _, c := range p.containers {
		switch {
		case c.init && c.finished() && !c.succeeded():
			return corev1.PodFailed
		case c.init:
		case len(c.runs) == 0:
			return corev1.PodPending
		case !c.finished():
			phase = corev1.PodRunning
		case !c.succeeded() && phase == corev1.PodSucceeded:
			phase = corev1.PodFailed
		}
	}
	return phase
}

// setCondition makes a condition true, or false if there is a reason.
func setCondition(status *corev1.PodStatus, kind corev1.PodConditionType, reason, message string) {
	next := corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, Reason: reason, Message: message, LastTransitionTime: stamp(time.Now())}
	if reason != "" {
		next.Status = corev1.ConditionFalse
	}
	i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	if i < 0 {
		status.Conditions = append(status.Conditions, next)
		return
	}
	if status.Conditions[i].Status == next.Status {
		next.LastTransitionTime = status.Conditions[i].LastTransitionTime
	}
	status.Conditions[i] = next
}
