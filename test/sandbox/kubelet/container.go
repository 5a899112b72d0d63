package kubelet

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	errImagePull     = "ErrImagePull"
	imagePullBackOff = "ImagePullBackOff"
	crashLoopBackOff = "CrashLoopBackOff"

	pullBackOff     = time.Second
	firstBackOff    = 10 * time.Second
	longestBackOff  = 5 * time.Minute
	killedExitCode  = 143
	readinessOutput = "HTTP probe failed with statuscode: 503"
)

type container struct {
	spec *corev1.Container
	init bool

	waiting corev1.ContainerStateWaiting // why it is not running; zero before the first attempt
	due     time.Time                    // the end of a back-off
	ready   bool
	runs    []*run // oldest first
}

// run is one life of a container.
type run struct {
	image, greeting string
	started, ended  time.Time
	exitCode        int32
	reason          string
}

func newContainers(pod *corev1.Pod) (containers []*container) {
	for i := range pod.Spec.InitContainers {
		containers = append(containers, &container{spec: &pod.Spec.InitContainers[i], init: true})
	}
	for i := range pod.Spec.Containers {
		containers = append(containers, &container{spec: &pod.Spec.Containers[i]})
	}
	return containers
}

func (c *container) sidecar() bool {
	return c.init && c.spec.RestartPolicy != nil && *c.spec.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

func (c *container) last() *run { return c.runs[len(c.runs)-1] }

func (c *container) running() bool { return len(c.runs) > 0 && c.last().ended.IsZero() }

// finished reports whether it has ended and will not start again.
func (c *container) finished() bool { return len(c.runs) > 0 && !c.running() && c.waiting.Reason == "" }

func (c *container) succeeded() bool { return c.finished() && c.last().exitCode == 0 }

func (c *container) initialized() bool { return c.succeeded() || c.sidecar() && c.running() }

func (c *container) event(warning bool, reason string) event {
	list := "containers"
	if c.init {
		list = "initContainers"
	}
	return event{warning: warning, reason: reason, source: "kubelet", fieldPath: fmt.Sprintf("spec.%s{%s}", list, c.spec.Name)}
}

// runContainer takes a container as far as it can go now, and returns the time until it can go further.
func (k *kubelet) runContainer(ctx context.Context, pod *corev1.Pod, p *sandboxPod, c *container) (time.Duration, error) {
	s := scriptOf(pod, c)
	for !c.finished() {
		if !c.running() {
			if pause, err := k.start(ctx, pod, p, c, s); !c.running() {
				return pause, err
			}
		}
		if left := s.runFor - time.Since(c.last().started); left > 0 {
			if c.ready = s.behavior != Unready; !c.ready {
				p.note(c.event(true, "Unhealthy"), "Readiness probe failed: %s", readinessOutput)
			}
			return min(left, time.Hour), nil
		}
		c.exit(s.exit())
		if c.last().exitCode != 0 && pod.Spec.RestartPolicy != corev1.RestartPolicyNever {
			c.backOff(pod, p)
		}
	}
	return 0, nil
}

func (k *kubelet) start(ctx context.Context, pod *corev1.Pod, p *sandboxPod, c *container, s script) (time.Duration, error) {
	if wait := time.Until(c.due); wait > 0 {
		return wait, nil
	}
	if s.behavior == Missing {
		return c.failPull(p), nil
	}
	p.note(c.event(false, "Pulled"), "Container image %q already present on machine", c.spec.Image)
	problem, err := k.unmet(ctx, pod.Namespace, envNeeds(c.spec))
	if err != nil {
		return 0, err
	}
	if problem != "" {
		c.waiting = corev1.ContainerStateWaiting{Reason: "CreateContainerConfigError", Message: problem}
		p.note(c.event(true, "Failed"), "Error: %s", problem)
		return pollPause(pod), nil
	}
	p.note(c.event(false, "Started"), "Started container %s", c.spec.Name)
	c.waiting = corev1.ContainerStateWaiting{}
	c.runs = append(c.runs, &run{image: c.spec.Image, greeting: pod.Annotations[LogAnnotation], started: time.Now()})
	return 0, nil
}

func (c *container) failPull(p *sandboxPod) time.Duration {
	image := c.spec.Image
	cause := fmt.Sprintf("rpc error: code = NotFound desc = failed to pull and unpack image %q: failed to resolve reference %q: %s: not found", image, image, image)
	if c.waiting.Reason != errImagePull && c.waiting.Reason != imagePullBackOff {
		p.note(c.event(false, "Pulling"), "Pulling image %q", image)
		p.note(c.event(true, "Failed"), "Failed to pull image %q: %s", image, cause)
		p.note(c.event(true, "Failed"), "Error: %s", errImagePull)
		c.waiting, c.due = corev1.ContainerStateWaiting{Reason: errImagePull, Message: cause}, time.Now().Add(pullBackOff)
		return pullBackOff
	}
	p.note(c.event(false, "BackOff"), "Back-off pulling image %q", image)
	p.note(c.event(true, "Failed"), "Error: %s", imagePullBackOff)
	c.waiting = corev1.ContainerStateWaiting{Reason: imagePullBackOff, Message: fmt.Sprintf("Back-off pulling image %q: %s: %s", image, errImagePull, cause)}
	return 0
}

func (c *container) exit(code int32, reason string) {
	r := c.last()
	r.ended, r.exitCode, r.reason = time.Now(), code, reason
	c.ready = false
}

// backOff restarts at once after the first failure, and ever more slowly after that.
func (c *container) backOff(pod *corev1.Pod, p *sandboxPod) {
	c.waiting.Reason = crashLoopBackOff
	if len(c.runs) == 1 {
		return
	}
	pause := min(firstBackOff<<min(len(c.runs)-2, 8), longestBackOff)
	name := fmt.Sprintf("%s_%s(%s)", pod.Name, pod.Namespace, pod.UID)
	c.due = time.Now().Add(pause)
	c.waiting.Message = fmt.Sprintf("back-off %s restarting failed container=%s pod=%s", pause, c.spec.Name, name)
	p.note(c.event(true, "BackOff"), "Back-off restarting failed container %s in pod %s", c.spec.Name, name)
}

func (c *container) kill(p *sandboxPod) {
	if c.running() {
		p.note(c.event(false, "Killing"), "Stopping container %s", c.spec.Name)
		c.exit(killedExitCode, "Error")
	}
}

func (c *container) status(notStartedReason string) corev1.ContainerStatus {
	status := corev1.ContainerStatus{
		Name: c.spec.Name, Image: c.spec.Image, Started: new(c.running()),
		Ready: c.ready && (!c.init || c.sidecar()) || c.init && c.succeeded(),
	}
	for range max(len(c.runs)-1, 0) {
		status.RestartCount++
	}
	earlier := c.runs
	switch {
	case c.waiting.Reason != "":
		status.State.Waiting = new(c.waiting)
	case len(c.runs) == 0:
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: notStartedReason}
	default:
		status.State, earlier = c.last().state(), c.runs[:len(c.runs)-1]
	}
	if len(earlier) > 0 {
		status.LastTerminationState = earlier[len(earlier)-1].state()
	}
	return status
}

func (r *run) state() corev1.ContainerState {
	if r.ended.IsZero() {
		return corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: stamp(r.started)}}
	}
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: r.exitCode, Reason: r.reason, StartedAt: stamp(r.started), FinishedAt: stamp(r.ended),
	}}
}

// stamp cuts a time to what the API server keeps, so that an unchanged status compares equal.
func stamp(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }
