package kubelet

import (
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Annotations on a pod. They are read again at every change, so patching one controls a live pod.
const (
	// BehaviorAnnotation sets the Behavior of the pod's containers, init containers aside.
	BehaviorAnnotation = "sandbox/behavior"
	// RunForAnnotation is how long a container runs before it succeeds or fails, such as "10s".
	// Without it, a command of the form `sleep 10` says so; otherwise it ends at once.
	RunForAnnotation = "sandbox/run-for"
	// StartAfterAnnotation is how long the pod stays in ContainerCreating.
	StartAfterAnnotation = "sandbox/start-after"
	// StopAfterAnnotation is how long the pod stays Terminating.
	StopAfterAnnotation = "sandbox/stop-after"
	// LogAnnotation holds lines that each container prints as it starts.
	LogAnnotation = "sandbox/log"
)

// Behavior is what a container does. It is the value of BehaviorAnnotation, or the end of the
// image's tag, as in "shop:missing" and "shop:1.4-crash".
type Behavior string

// The behaviors.
const (
	Succeed Behavior = "ok"      // serves, or exits 0 in a pod that is meant to end; the default
	Fail    Behavior = "fail"    // exits 1, and so crash-loops where the pod restarts it
	Crash   Behavior = "crash"   // the same as Fail
	OOM     Behavior = "oom"     // is killed for lack of memory
	Unready Behavior = "unready" // runs, and fails its readiness probe
	Missing Behavior = "missing" // its image is not found
	Hang    Behavior = "hang"    // runs until the annotation is changed
)

const forever = time.Duration(math.MaxInt64)

// script is the whole of what one container will do.
type script struct {
	behavior Behavior
	runFor   time.Duration
}

func scriptOf(pod *corev1.Pod, c *container) script {
	s := script{behavior: behaviorOfImage(c.spec.Image), runFor: sleepOf(c.spec)}
	if !c.init {
		if b, ok := pod.Annotations[BehaviorAnnotation]; ok {
			s.behavior = Behavior(b)
		}
		if _, ok := pod.Annotations[RunForAnnotation]; ok {
			s.runFor = duration(pod, RunForAnnotation)
		}
	}
	serves := c.sidecar() || !c.init && pod.Spec.RestartPolicy == corev1.RestartPolicyAlways
	if code, _ := s.exit(); code == 0 && (serves || s.behavior == Hang || s.behavior == Unready) {
		s.runFor = forever
	}
	return s
}

func (s script) exit() (code int32, reason string) {
	switch s.behavior {
	case Fail, Crash:
		return 1, "Error"
	case OOM:
		return 137, "OOMKilled"
	default:
		return 0, "Completed"
	}
}

func behaviorOfImage(image string) Behavior {
	if colon := strings.LastIndex(image, ":"); colon >= 0 {
		tag := image[colon+1:]
		last := Behavior(tag[strings.LastIndex(tag, "-")+1:])
		if slices.Contains([]Behavior{Fail, Crash, OOM, Unready, Missing, Hang}, last) {
			return last
		}
	}
	return Succeed
}

func sleepOf(c *corev1.Container) time.Duration {
	words := slices.Concat(c.Command, c.Args)
	if len(words) != 2 || words[0] != "sleep" {
		return 0
	}
	d, _ := time.ParseDuration(words[1] + "s")
	return d
}

func duration(pod *corev1.Pod, annotation string) time.Duration {
	d, _ := time.ParseDuration(pod.Annotations[annotation])
	return d
}
