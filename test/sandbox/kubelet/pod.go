package kubelet

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// sandboxPod is the node's own memory of a pod, from which its status is made.
type sandboxPod struct {
	uid types.UID

	mu         sync.Mutex
	seen       time.Time
	stopping   time.Time
	mounted    bool
	containers []*container // init containers first
	noted      map[event]bool
	unsent     []event
}

type event struct {
	warning                            bool
	reason, message, source, fieldPath string
}

// note queues an event, unless the same one was queued before.
func (p *sandboxPod) note(e event, format string, args ...any) {
	e.message = fmt.Sprintf(format, args...)
	if !p.noted[e] {
		p.noted[e] = true
		p.unsent = append(p.unsent, e)
	}
}

func (k *kubelet) remember(pod *corev1.Pod) *sandboxPod {
	k.mu.Lock()
	defer k.mu.Unlock()
	key := pod.Namespace + "/" + pod.Name
	if p := k.pods[key]; p == nil || p.uid != pod.UID {
		k.pods[key] = &sandboxPod{uid: pod.UID, seen: time.Now(), noted: map[event]bool{}, containers: newContainers(pod)}
	}
	return k.pods[key]
}

func (k *kubelet) forget(key string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.pods, key)
}

func (k *kubelet) syncPod(ctx context.Context, pod *corev1.Pod) (pause time.Duration, err error) {
	p := k.remember(pod)
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case pod.Spec.NodeName == "":
		return k.schedule(ctx, pod, p)
	case pod.Spec.NodeName != NodeName:
		return 0, nil
	case pod.DeletionTimestamp != nil:
		return k.stop(ctx, pod, p)
	case ended(pod):
		return 0, nil
	}
	if pause, err = k.run(ctx, pod, p); err != nil {
		return 0, err
	}
	return pause, k.report(ctx, pod, p, p.status(pod))
}

func ended(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// run takes the pod as far as it can go now, and returns the time until it can go further.
func (k *kubelet) run(ctx context.Context, pod *corev1.Pod, p *sandboxPod) (pause time.Duration, err error) {
	if wait := duration(pod, StartAfterAnnotation) - time.Since(p.seen); wait > 0 {
		return wait, nil
	}
	if err := k.mount(ctx, pod, p); err != nil || !p.mounted {
		return pollPause(pod), err
	}
	specs := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	for i, c := range p.containers {
		c.spec = &specs[i]
		wait, err := k.runContainer(ctx, pod, p, c)
		if err != nil {
			return 0, err
		}
		if pause == 0 || wait > 0 && wait < pause {
			pause = wait
		}
		if c.init && !c.initialized() {
			break
		}
	}
	return pause, nil
}

func (k *kubelet) mount(ctx context.Context, pod *corev1.Pod, p *sandboxPod) error {
	if p.mounted {
		return nil
	}
	for _, volume := range pod.Spec.Volumes {
		problem, err := k.unmet(ctx, pod.Namespace, volumeNeeds(volume))
		if err != nil {
			return err
		}
		if problem != "" {
			p.note(event{warning: true, reason: "FailedMount", source: "kubelet"}, "MountVolume.SetUp failed for volume %q : %s", volume.Name, problem)
			return nil
		}
	}
	p.mounted = true
	return nil
}

// stop ends a deleted pod's containers, reports that, and then removes the pod.
func (k *kubelet) stop(ctx context.Context, pod *corev1.Pod, p *sandboxPod) (time.Duration, error) {
	if p.stopping.IsZero() {
		p.stopping = time.Now()
	}
	if !ended(pod) {
		if wait := duration(pod, StopAfterAnnotation) - time.Since(p.stopping); wait > 0 {
			return wait, nil
		}
		for _, c := range p.containers {
			c.kill(p)
		}
		status := p.status(pod)
		status.Phase = corev1.PodFailed
		return 0, k.report(ctx, pod, p, status)
	}
	// The API server sets the grace period to zero and then removes the pod, and may be killed in between.
	if *pod.DeletionGracePeriodSeconds == 0 && len(pod.Finalizers) > 0 {
		return 0, nil
	}
	return 0, k.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)), Preconditions: &metav1.Preconditions{UID: &pod.UID},
	})
}

// report sends the events first, so that whoever sees the status finds them.
func (k *kubelet) report(ctx context.Context, pod *corev1.Pod, p *sandboxPod, status *corev1.PodStatus) error {
	for _, e := range p.unsent {
		// As for the real kubelet, a lost event holds nothing up. A terminating namespace refuses them all.
		_, _ = k.client.CoreV1().Events(pod.Namespace).Create(ctx, e.about(pod), metav1.CreateOptions{})
	}
	p.unsent = nil
	if equality.Semantic.DeepEqual(status, &pod.Status) {
		return nil
	}
	updated := pod.DeepCopy()
	updated.Status = *status
	_, err := k.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, updated, metav1.UpdateOptions{FieldManager: "kubelet"})
	return err
}

func (e event) about(pod *corev1.Pod) *corev1.Event {
	now, kind := metav1.Now(), corev1.EventTypeNormal
	if e.warning {
		kind = corev1.EventTypeWarning
	}
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", pod.Name, now.UnixNano())},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, FieldPath: e.fieldPath,
		},
		Type: kind, Reason: e.reason, Message: e.message, Count: 1, FirstTimestamp: now, LastTimestamp: now,
		Source: corev1.EventSource{Component: e.source}, ReportingController: e.source,
	}
}
