package diagnose

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/api"
	"headway/syncer/internal/health"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

// Health says why an object is not healthy, or why a hook has failed or not ended. It is never nil.
func Health(ctx context.Context, w Cluster, rules *health.Rules, ref model.Ref) *model.Cause {
	obj, err := w.Get(ctx, ref)
	switch {
	case err != nil:
		return under(ref, Error(err))
	case obj == nil:
		return under(ref, offer(cause(codeGone, "does not exist"), model.RemedySync, model.Ref{}, "Sync"))
	}
	return healthSearch{newSearch(w), rules}.explain(ctx, obj)
}

type healthSearch struct {
	*search
	rules *health.Rules
}

func unhealthy(verdict health.Result) bool {
	return verdict.Status.WorseThan(api.Healthy) || verdict.Unobserved
}

func (s healthSearch) explain(ctx context.Context, obj *unstructured.Unstructured) *model.Cause {
	ref, verdict := manifest.RefOf(obj), s.rules.Of(obj)
	switch {
	case obj.GetDeletionTimestamp() != nil && !slices.Contains(obj.GetFinalizers(), api.FinalizerHook):
		return s.whyItStays(ctx, obj)
	case verdict.Err != nil:
		return under(ref, advise(blocker(codeHealthScript, "%v", verdict.Err), "Fix the script in argocd-cm, or add one there in place of a bundled one."))
	case !unhealthy(verdict):
		return under(ref, cause(codeHealthy, "%s", cmp.Or(verdict.Message, "has no health to report")))
	case verdict.Status == api.Suspended:
		return under(ref, advise(cause(codeSuspended, "%s", verdict.Message), "Resume %s. Nothing times out meanwhile.", ref.Short()))
	}
	if c := s.deeper(ctx, obj); c != nil {
		return under(ref, c)
	}
	return under(ref, s.ownWords(ctx, obj, verdict))
}

// deeper returns nil when it knows no more than the object's own health message.
func (s healthSearch) deeper(ctx context.Context, obj *unstructured.Unstructured) *model.Cause {
	if !s.visit(obj) {
		return nil
	}
	switch obj.GroupVersionKind().GroupKind().String() {
	case "Pod":
		return s.pod(ctx, obj)
	case "Deployment.apps":
		return s.deployment(ctx, obj)
	case "StatefulSet.apps":
		return s.statefulSet(ctx, obj)
	case "ReplicaSet.apps", "DaemonSet.apps":
		return s.replicas(ctx, obj, s.owned(ctx, obj, podKind))
	case "Job.batch":
		return s.job(ctx, obj)
	case "CronJob.batch":
		return s.worst(ctx, []*unstructured.Unstructured{newest(s.children(ctx, obj))})
	case "PersistentVolumeClaim":
		return s.pvc(ctx, obj)
	case "Service":
		return s.serviceAddress(ctx, obj)
	case "Ingress.networking.k8s.io":
		return s.ingressAddress(ctx, obj)
	}
	// An operator's own message is better than news that one of its children is merely on its way.
	if c := s.worst(ctx, s.children(ctx, obj)); c != nil && Telling(c) {
		return c
	}
	return nil
}

// maxSuspects is how many unhealthy siblings are looked into. They mostly share one cause.
const maxSuspects = 3

// worst explains the object that has most to tell, or returns nil when all are well.
func (s healthSearch) worst(ctx context.Context, objects []*unstructured.Unstructured) *model.Cause {
	verdicts := map[*unstructured.Unstructured]health.Result{}
	suspects := slices.DeleteFunc(slices.Clone(objects), func(obj *unstructured.Unstructured) bool {
		if obj == nil || s.seen[obj.GetUID()] {
			return true
		}
		verdicts[obj] = s.rules.Of(obj)
		return !unhealthy(verdicts[obj])
	})
	rank := func(obj *unstructured.Unstructured) int {
		return slices.Index([]bool{obj.GetDeletionTimestamp() != nil, verdicts[obj].Status != api.Degraded, true}, true)
	}
	slices.SortStableFunc(suspects, func(a, b *unstructured.Unstructured) int { return rank(b) - rank(a) })
	var best *model.Cause
	for _, suspect := range suspects[:min(len(suspects), maxSuspects)] {
		c := s.explain(ctx, suspect)
		if c.Blocker {
			return c
		}
		if best == nil || (Telling(c) && !Telling(best)) {
			best = c
		}
	}
	return best
}

func (s healthSearch) ownWords(ctx context.Context, obj *unstructured.Unstructured, verdict health.Result) *model.Cause {
	ref, warnings := manifest.RefOf(obj), s.events(ctx, obj).warnings()
	c := prove(cause(codeUnhealthy, "%s", verdict.Message), warnings.evidence()...)
	switch {
	case verdict.Unobserved:
		c.Code = codeNoController
		return advise(c, "If this lasts, check that the controller for %s runs and watches this object.", ref.GroupKind())
	case verdict.Status == api.Progressing && len(warnings) == 0 && isWorkload(ref):
		c.Code = codeRunning
		return c
	}
	return advise(c, "See the status and events of %s, and the log of its controller.", ref.Short())
}

func isWorkload(ref model.Ref) bool {
	return ref.Group == "apps" || ref.Group == "batch" || ref.Is("", "Pod")
}
