package diagnose

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/internal/health"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

// CannotStart reports whether a cause keeps a pod from being made, or from starting.
func CannotStart(c *model.Cause) bool {
	return c != nil && c.Blocker && slices.Contains([]string{
		codeImagePull, codeCannotStart, codeUnschedulable, codeMissingObject, codeUnboundClaim, codeQuota, codeDenied, codeWebhookDown, codeRejected,
	}, c.Code)
}

// Suspended reports whether a cause is an object that does nothing until someone resumes it.
func Suspended(c *model.Cause) bool { return c != nil && c.Code == codeSuspended }

// Idle reports whether a hook cannot start or is suspended, and has no pod at work, so that nothing is lost by replacing it.
// A Job may run some pods while others find no node.
func Idle(ctx context.Context, w Cluster, rules *health.Rules, hook model.Ref) bool {
	if cause := Health(ctx, w, rules, hook); !CannotStart(cause) && !Suspended(cause) {
		return false
	}
	obj, err := w.Get(ctx, hook)
	if err != nil || obj == nil {
		return false
	}
	family, err := newSearch(w).family(ctx, obj)
	return err == nil && len(family) < maxFamily && !slices.ContainsFunc(family, func(member *unstructured.Unstructured) bool {
		return manifest.RefOf(member).Is("", "Pod") && text(member, "status", "phase") == string(corev1.PodRunning)
	})
}

// maxHookLogs is how many containers of a hook have their log kept.
const maxHookLogs = 3

// HookLog returns the last log lines of a Pod, or of a Job's newest pod, to keep after the hook is gone.
func HookLog(ctx context.Context, w Cluster, hook model.Ref) []model.Evidence {
	if !hook.Is("", "Pod") && !hook.Is("batch", "Job") {
		return nil
	}
	s := newSearch(w)
	obj := s.find(ctx, hook)
	if obj != nil && hook.Kind == "Job" {
		obj = newest(s.owned(ctx, obj, podKind))
	}
	if obj == nil {
		return nil
	}
	var evidence []model.Evidence
	for _, container := range statuses(as[corev1.Pod](obj)) {
		if container.State.Waiting == nil || container.RestartCount > 0 {
			evidence = append(evidence, s.log(ctx, manifest.RefOf(obj), container.Name, container.State.Waiting != nil)...)
		}
	}
	return evidence[max(0, len(evidence)-maxHookLogs):]
}
