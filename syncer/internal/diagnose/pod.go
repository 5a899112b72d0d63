package diagnose

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

// podSearch looks into one pod.
type podSearch struct {
	*search
	ref     model.Ref
	pod     *corev1.Pod
	history events
}

func (s *search) pod(ctx context.Context, obj *unstructured.Unstructured) *model.Cause {
	p := podSearch{s, manifest.RefOf(obj), as[corev1.Pod](obj), s.events(ctx, obj)}
	switch status := p.pod.Status; {
	case status.Phase == corev1.PodFailed && status.Reason != "":
		c := cause(codeEvicted, "was stopped (%s): %s", status.Reason, status.Message)
		return advise(prove(c, p.history.warnings().evidence()...), "Check the pod's requests and limits against what node %s has.", p.pod.Spec.NodeName)
	case p.pod.Spec.NodeName == "":
		return p.unscheduled(ctx)
	}
	for _, container := range statuses(p.pod) {
		if c := p.container(ctx, container); c != nil {
			return c
		}
	}
	if c := cmp.Or(p.setup(ctx), s.nodeDown(ctx, p.pod)); c != nil {
		return c
	}
	return p.underway(ctx)
}

// statuses returns the containers in the order that they start.
func statuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

func (p podSearch) unscheduled(ctx context.Context) *model.Cause {
	if gates := p.pod.Spec.SchedulingGates; len(gates) > 0 {
		return advise(cause(codeUnschedulable, "is held by the scheduling gate %s", gates[0].Name), "Check the controller that should remove the gate.")
	}
	if c := p.pvcs(ctx); c != nil {
		return c
	}
	i := slices.IndexFunc(p.pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse
	})
	if i < 0 {
		return cause(codeRunning, "waits for the scheduler %s", p.pod.Spec.SchedulerName)
	}
	message := p.pod.Status.Conditions[i].Message
	short, _, _ := strings.Cut(message, " preemption:")
	short, _, _ = strings.Cut(short, " no new claims to deallocate")
	c := prove(blocker(codeUnschedulable, "cannot be scheduled: %s", strings.TrimRight(short, ".,")), note("Condition PodScheduled", p.ref, message))
	if scaling := p.history.of("TriggeredScaleUp", "Nominated"); len(scaling) > 0 {
		c.Blocker = false
		return advise(prove(c, scaling.evidence()...), "Wait: an autoscaler is adding a node.")
	}
	if strings.Contains(message, "Insufficient") {
		return advise(c, "Lower the pod's resource requests in git, or add nodes.")
	}
	return advise(c, "Change the pod's nodeSelector, affinity or tolerations in git, or add a node that fits.")
}

func (p podSearch) pvcs(ctx context.Context) *model.Cause {
	for _, name := range pvcNames(p.pod) {
		ref := model.Ref{Kind: "PersistentVolumeClaim", Namespace: p.ref.Namespace, Name: name}
		pvc, err := p.cluster.Get(ctx, ref)
		switch {
		case err != nil:
		case pvc == nil:
			return prove(missing(ref.Kind, name), p.history.warnings().evidence()...)
		case text(pvc, "status", "phase") == string(corev1.ClaimPending):
			// A PVC that waits for this very pod is not why the pod has no node.
			if c := p.pvc(ctx, pvc); c.Code != codeFirstPod {
				return under(ref, c)
			}
		}
	}
	return nil
}

func pvcNames(pod *corev1.Pod) []string {
	var names []string
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			names = append(names, volume.PersistentVolumeClaim.ClaimName)
		} else if volume.Ephemeral != nil {
			names = append(names, pod.Name+"-"+volume.Name)
		}
	}
	return names
}

// setup reports what keeps the kubelet from starting any container. Only events tell.
func (p podSearch) setup(ctx context.Context) *model.Cause {
	if slices.ContainsFunc(statuses(p.pod), func(c corev1.ContainerStatus) bool { return c.State.Waiting == nil }) {
		return nil
	}
	if failures := p.history.of("FailedMount", "FailedAttachVolume", "FailedMapVolume"); len(failures) > 0 {
		for _, failure := range failures {
			if c := missingReference(failure.Message); c != nil && p.madeSince(ctx, p.ref.Namespace, failure.Message) == nil {
				return prove(c, events{failure}.evidence()...)
			}
		}
		if c := p.madeSince(ctx, p.ref.Namespace, failures.message()); c != nil {
			return c
		}
		c := prove(cause(codeMount, "cannot mount a volume: %s", failures.message()), failures.evidence()...)
		return advise(c, "Check the volume's driver, and that no pod on another node still uses the volume.")
	}
	if failures := p.history.of("FailedCreatePodSandBox", "NetworkNotReady"); len(failures) > 0 {
		c := prove(cause(codeCannotStart, "node %s cannot set up the pod's network or sandbox", p.pod.Spec.NodeName), failures.evidence()...)
		return advise(c, "Check the network plugin and container runtime of that node.")
	}
	return nil
}

func (s *search) nodeDown(ctx context.Context, pod *corev1.Pod) *model.Cause {
	ref := model.Ref{Kind: "Node", Name: pod.Spec.NodeName}
	node := s.find(ctx, ref)
	if node == nil {
		return nil
	}
	for _, condition := range as[corev1.Node](node).Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status != corev1.ConditionTrue {
			c := prove(cause(codeNode, "its node %s is not ready", ref.Name), note("Condition Ready", ref, condition.Message))
			return advise(c, "Bring the node back, or delete the Node object if the machine is gone.")
		}
	}
	return nil
}

// underway names the container that a pod with no fault is busy with.
func (p podSearch) underway(ctx context.Context) *model.Cause {
	ends := p.pod.Spec.RestartPolicy != corev1.RestartPolicyAlways
	for i, container := range statuses(p.pod) {
		initial := i < len(p.pod.Status.InitContainerStatuses)
		var c *model.Cause
		switch {
		case container.State.Waiting != nil && len(p.history.of("Pulling")) > len(p.history.of("Pulled")):
			return cause(codeRunning, "is pulling the image %s", container.Image)
		case container.State.Running == nil, container.Ready && (initial || !ends):
			continue
		case initial:
			c = cause(codeRunning, "init container %s is still running", container.Name)
		case ends:
			c = cause(codeRunning, "container %s is still running", container.Name)
		default:
			c = cause(codeRunning, "container %s is not ready yet", container.Name)
		}
		return p.withLog(ctx, c, container.Name, false)
	}
	for _, gate := range p.pod.Spec.ReadinessGates {
		if !slices.ContainsFunc(p.pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == gate.ConditionType && c.Status == corev1.ConditionTrue
		}) {
			return advise(cause(codeProbe, "waits for the readiness gate %s", gate.ConditionType), "Check the controller that sets that condition.")
		}
	}
	return nil
}

func (p podSearch) withLog(ctx context.Context, c *model.Cause, container string, previous bool) *model.Cause {
	return offer(prove(c, p.log(ctx, p.ref, container, previous)...), model.RemedyLogs, p.ref, "Show the log")
}
