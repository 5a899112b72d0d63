package diagnose

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/api"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
)

// Finalizers of Kubernetes that stand for something else that must go first.
const (
	finalizerClaim      = "kubernetes.io/pvc-protection"
	finalizerVolume     = "kubernetes.io/pv-protection"
	finalizerDefinition = "customresourcecleanup.apiextensions.k8s.io"
	finalizerJob        = "batch.kubernetes.io/job-tracking"
)

// removable returns the finalizers that a force delete may strip. Kubernetes removes the others itself
// once what they stand for is gone, and stripping them would lose data or strand objects.
func removable(obj *unstructured.Unstructured) []string {
	return slices.DeleteFunc(obj.GetFinalizers(), func(name string) bool {
		return slices.Contains([]string{
			finalizerClaim, finalizerVolume, finalizerDefinition, finalizerJob,
			metav1.FinalizerDeleteDependents, metav1.FinalizerOrphanDependents,
		}, name)
	})
}

// Deletion says why an object that was deleted is still there. It is never nil.
func Deletion(ctx context.Context, w Cluster, ref model.Ref) *model.Cause {
	obj, err := w.Get(ctx, ref)
	switch {
	case err != nil:
		return under(ref, Error(err))
	case obj == nil:
		return under(ref, cause(codeGone, "is gone"))
	}
	return newSearch(w).whyItStays(ctx, obj)
}

// whyItStays offers force for this object alone, since the wait may be a prune or a rollout of an app that is meant to live on.
func (s *search) whyItStays(ctx context.Context, obj *unstructured.Unstructured) *model.Cause {
	c, ref := s.held(ctx, obj), manifest.RefOf(obj)
	if c.Code == codeFinalizer && c.Chain[len(c.Chain)-1].Ref.GroupKind() != api.ApplicationKind.GroupKind() {
		offer(c, model.RemedyForceDelete, ref, "Force delete "+ref.Short())
	}
	return c
}

func (s *search) held(ctx context.Context, obj *unstructured.Unstructured) *model.Cause {
	ref := manifest.RefOf(obj)
	if obj.GetDeletionTimestamp() == nil {
		return under(ref, advise(cause(codeDeleting, "has not been deleted yet"), "If this lasts, check whether an admission webhook or policy denies deleting it."))
	}
	var inner *model.Cause
	if s.visit(obj) {
		inner = s.heldWithin(ctx, obj)
	}
	if names := removable(obj); len(names) > 0 && (inner == nil || !Telling(inner)) {
		return under(ref, s.finalizers(ctx, obj, names))
	}
	return under(ref, cmp.Or(inner, cause(codeDeleting, "is being deleted")))
}

// heldWithin finds the other object that Kubernetes itself waits for.
func (s *search) heldWithin(ctx context.Context, obj *unstructured.Unstructured) *model.Cause {
	ref, finalizers := manifest.RefOf(obj), obj.GetFinalizers()
	switch {
	case ref.Is("", "Namespace"):
		return s.namespace(ctx, obj)
	case ref.Is("", "Pod"):
		return s.stopping(ctx, as[corev1.Pod](obj))
	case slices.Contains(finalizers, finalizerClaim):
		return s.pvcUser(ctx, ref)
	case slices.Contains(finalizers, finalizerVolume):
		return s.volumeUser(ctx, obj)
	case slices.Contains(finalizers, finalizerDefinition):
		return s.mostHeld(ctx, s.list(ctx, definedKind(obj), "", ""))
	case slices.Contains(finalizers, metav1.FinalizerDeleteDependents):
		return cmp.Or(s.mostHeld(ctx, s.children(ctx, obj)), cause(codeDeleting, "waits for the garbage collector to delete its children"))
	}
	return nil
}

// mostHeld explains the object that has most to tell. It is nil when there is none.
func (s *search) mostHeld(ctx context.Context, objects []*unstructured.Unstructured) *model.Cause {
	slices.SortStableFunc(objects, func(a, b *unstructured.Unstructured) int { return len(removable(b)) - len(removable(a)) })
	var best *model.Cause
	for _, obj := range objects[:min(len(objects), maxSuspects)] {
		if s.seen[obj.GetUID()] {
			continue
		}
		c := s.held(ctx, obj)
		if Telling(c) {
			return c
		}
		best = cmp.Or(best, c)
	}
	return best
}

func (s *search) stopping(ctx context.Context, pod *corev1.Pod) *model.Cause {
	grace := *cmp.Or(pod.DeletionGracePeriodSeconds, new(int64))
	if grace == 0 {
		return nil
	}
	return cmp.Or(s.nodeDown(ctx, pod), cause(codeDeleting, "is stopping, with a grace period of %d s", grace))
}

// pvcUser finds the pod that holds a PVC, which no event or condition names. A pod with no node holds none.
func (s *search) pvcUser(ctx context.Context, pvc model.Ref) *model.Cause {
	for _, obj := range s.list(ctx, podKind, pvc.Namespace, "") {
		pod, ref := as[corev1.Pod](obj), manifest.RefOf(obj)
		if pod.Spec.NodeName == "" || !slices.Contains(pvcNames(pod), pvc.Name) {
			continue
		}
		if pod.DeletionTimestamp != nil {
			return s.held(ctx, obj)
		}
		c, remove := blocker(codeClaimInUse, "is still used by %s", ref.Short()), ref.Short()
		if owner := metav1.GetControllerOf(pod); owner != nil {
			c.Summary += " of " + owner.Kind + " " + owner.Name
			remove = "the workload that runs " + remove
		}
		return advise(prove(c, note("Finalizer", pvc, finalizerClaim)), "Delete %s, and the PVC goes by itself. Force never removes this protection.", remove)
	}
	return nil
}

func (s *search) volumeUser(ctx context.Context, volume *unstructured.Unstructured) *model.Cause {
	ref := model.Ref{Kind: "PersistentVolumeClaim", Namespace: text(volume, "spec", "claimRef", "namespace"), Name: text(volume, "spec", "claimRef", "name")}
	if ref.Name == "" {
		return nil
	}
	switch pvc := s.find(ctx, ref); {
	case pvc == nil:
		return nil
	case pvc.GetDeletionTimestamp() != nil:
		return s.held(ctx, pvc)
	}
	return advise(blocker(codeClaimInUse, "is still bound to %s", ref), "Delete that PVC, and the volume goes by itself. Force never removes this protection.")
}

func (s *search) finalizers(ctx context.Context, obj *unstructured.Unstructured, names []string) *model.Cause {
	ref := manifest.RefOf(obj)
	if ref.GroupKind() == api.ApplicationKind.GroupKind() && strings.Contains(names[0], "finalizer.argocd.argoproj.io") {
		c := cause(codeFinalizer, "is deleting its own resources (finalizer %s)", names[0])
		for _, condition := range as[api.Application](obj).Status.Conditions {
			if condition.Type == api.DeletionError {
				c = cause(codeFinalizer, "cannot delete its own resources: %s", condition.Message)
			}
		}
		return advise(c, "Open the app %s to see what it waits for.", ref.Name)
	}
	c, remover := cause(codeFinalizer, "is held by the finalizer %s", names[0]), remover(obj, names[0])
	if remover != "" {
		c.Summary += ", which " + remover + " should remove"
	}
	if len(names) > 1 {
		c.Summary += ", and by " + strings.Join(names[1:], ", ")
	}
	prove(c, s.events(ctx, obj).warnings().evidence()...)
	return advise(c, "Check that %s runs, and read its log. Removing the finalizer skips its cleanup.", cmp.Or(remover, "the controller behind "+names[0]))
}

var knownRemovers = map[string]string{
	"service.kubernetes.io/load-balancer-cleanup":         "the cloud's load balancer controller",
	"service.k8s.aws/resources":                           "the AWS Load Balancer Controller",
	"ingress.k8s.aws/resources":                           "the AWS Load Balancer Controller",
	"external-provisioner.volume.kubernetes.io/finalizer": "the volume's CSI provisioner",
	"finalizer.managedresource.crossplane.io":             "its Crossplane provider",
	"finalizers.fluxcd.io":                                "Flux",
	api.FinalizerHook:                                     "the sync that ran this hook",
}

// remover says who should remove a finalizer: whoever added it, unless that only copied it from a manifest.
func remover(obj *unstructured.Unstructured, finalizer string) string {
	if known, ok := knownRemovers[finalizer]; ok {
		return known
	}
	key, err := json.Marshal(`v:"` + finalizer + `"`)
	if err != nil {
		return ""
	}
	for _, entry := range obj.GetManagedFields() {
		if entry.FieldsV1 == nil || slices.ContainsFunc(deployers, func(prefix string) bool { return strings.HasPrefix(entry.Manager, prefix) }) {
			continue
		}
		if fields, err := entry.FieldsV1.MarshalJSON(); err == nil && bytes.Contains(fields, key) {
			return `the controller "` + entry.Manager + `"`
		}
	}
	return ""
}

var deployers = []string{"headway", "argocd", "kubectl", "helm", "before-first-apply"}
