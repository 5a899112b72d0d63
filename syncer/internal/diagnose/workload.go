package diagnose

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

var (
	podKind        = schema.GroupKind{Kind: "Pod"}
	replicaSetKind = schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}
)

// workload is what the kinds that make pods have in common.
type workload struct {
	Spec struct {
		Selector *metav1.LabelSelector `json:"selector"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

// owned lists a workload's children of one kind, by its selector: one request, however many there are.
func (s *search) owned(ctx context.Context, owner *unstructured.Unstructured, kind schema.GroupKind) []*unstructured.Unstructured {
	selector, err := metav1.LabelSelectorAsSelector(as[workload](owner).Spec.Selector)
	if err != nil {
		return nil
	}
	return slices.DeleteFunc(s.list(ctx, kind, owner.GetNamespace(), selector.String()), func(child *unstructured.Unstructured) bool {
		return !metav1.IsControlledBy(child, owner)
	})
}

func newest(objects []*unstructured.Unstructured) *unstructured.Unstructured {
	if len(objects) == 0 {
		return nil
	}
	return slices.MaxFunc(objects, func(a, b *unstructured.Unstructured) int {
		return a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time)
	})
}

// deployment blames only the newest ReplicaSet, since the pods of older ones may be what the change fixes.
// The ReplicaSet itself is left out of the chain: nobody wrote it.
func (s healthSearch) deployment(ctx context.Context, obj *unstructured.Unstructured) *model.Cause {
	if s.rules.Of(obj).Unobserved {
		return nil
	}
	sets := s.owned(ctx, obj, replicaSetKind)
	if len(sets) == 0 {
		return s.cannotCreate(ctx, obj)
	}
	slices.SortStableFunc(sets, func(a, b *unstructured.Unstructured) int { return cmp.Compare(revision(b), revision(a)) })
	if c := s.replicas(ctx, sets[0], s.owned(ctx, sets[0], podKind)); c != nil {
		return c
	}
	for _, old := range sets[1:min(len(sets), 1+maxSuspects)] {
		leaving := slices.DeleteFunc(s.owned(ctx, old, podKind), func(pod *unstructured.Unstructured) bool { return pod.GetDeletionTimestamp() == nil })
		if c := s.worst(ctx, leaving); c != nil {
			return c
		}
	}
	return nil
}

func revision(set *unstructured.Unstructured) int {
	number, _ := strconv.Atoi(set.GetAnnotations()["deployment.kubernetes.io/revision"])
	return number
}

// replicas explains the pods that a workload has, or else those that it could not make.
func (s healthSearch) replicas(ctx context.Context, owner *unstructured.Unstructured, pods []*unstructured.Unstructured) *model.Cause {
	alive := slices.DeleteFunc(slices.Clone(pods), func(pod *unstructured.Unstructured) bool {
		return text(pod, "status", "phase") == string(corev1.PodFailed)
	})
	c := s.worst(ctx, alive)
	if c != nil && Telling(c) {
		return c
	}
	if c = cmp.Or(s.cannotCreate(ctx, owner), c); c != nil || len(alive) > 0 {
		return c
	}
	return s.worst(ctx, []*unstructured.Unstructured{newest(pods)})
}

// cannotCreate reports that the API server refuses what a controller tries to create.
func (s *search) cannotCreate(ctx context.Context, owner *unstructured.Unstructured) *model.Cause {
	attempts := s.events(ctx, owner).of("FailedCreate", "ReplicaSetCreateError", "SuccessfulCreate")
	failures := attempts.warnings()
	message := ""
	if owner.GetKind() == replicaSetKind.Kind {
		for _, condition := range as[workload](owner).Status.Conditions {
			if condition.Type == string(appsv1.ReplicaSetReplicaFailure) && condition.Status == metav1.ConditionTrue {
				message = condition.Message
			}
		}
	} else if len(failures) > 0 && !failures[0].Last.Before(attempts[0].Last) {
		message = failures.message()
	}
	if message == "" {
		return nil
	}
	if c := s.madeSince(ctx, owner.GetNamespace(), message); c != nil {
		return c
	}
	c := refusal(message)
	if c == nil {
		c = advise(blocker(codeRejected, "%s", message), "Fix the pod template in git.")
	}
	c.Summary = "cannot create pods: " + c.Summary
	if len(failures) == 0 {
		return prove(c, note("Condition ReplicaFailure", manifest.RefOf(owner), message))
	}
	return prove(c, failures[:1].evidence()...)
}

// statefulSet knows that an ordered update waits for every pod to be ready, even a broken one that it would replace.
func (s healthSearch) statefulSet(ctx context.Context, obj *unstructured.Unstructured) *model.Cause {
	if s.rules.Of(obj).Unobserved {
		return nil
	}
	pods := s.owned(ctx, obj, podKind)
	c := s.replicas(ctx, obj, pods)
	if c == nil || !c.Blocker || len(c.Chain) == 0 {
		return c
	}
	blamed := c.Chain[0].Ref
	outdated := slices.ContainsFunc(pods, func(pod *unstructured.Unstructured) bool {
		return pod.GetName() == blamed.Name && pod.GetDeletionTimestamp() == nil &&
			pod.GetLabels()[appsv1.StatefulSetRevisionLabel] != text(obj, "status", "updateRevision")
	})
	if !outdated {
		return c
	}
	old := blocker(codeOldPod, "has the old spec and is not replaced while it is not ready: %s", c.Summary)
	return under(blamed, offer(prove(old, c.Evidence...), model.RemedyDeleteResource, blamed, "Delete "+blamed.Short()))
}

// job explains the attempt that runs, if something holds it, and else the last one that failed.
func (s healthSearch) job(ctx context.Context, obj *unstructured.Unstructured) *model.Cause {
	var active, failed []*unstructured.Unstructured
	for _, pod := range s.owned(ctx, obj, podKind) {
		switch corev1.PodPhase(text(pod, "status", "phase")) {
		case corev1.PodFailed:
			failed = append(failed, pod)
		case corev1.PodPending, corev1.PodRunning:
			active = append(active, pod)
		default:
		}
	}
	for _, condition := range as[workload](obj).Status.Conditions {
		if condition.Reason == batchv1.JobReasonDeadlineExceeded {
			c := cause(codeExited, "ran longer than its activeDeadlineSeconds")
			return advise(prove(c, HookLog(ctx, s.cluster, manifest.RefOf(obj))...), "Find why it is slow, or raise spec.activeDeadlineSeconds.")
		}
	}
	running := s.worst(ctx, active)
	if running != nil && Telling(running) {
		return running
	}
	if len(active) == 0 {
		if c := s.cannotCreate(ctx, obj); c != nil {
			return c
		}
	}
	return cmp.Or(s.worst(ctx, []*unstructured.Unstructured{newest(failed)}), running)
}
