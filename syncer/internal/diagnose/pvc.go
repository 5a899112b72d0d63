package diagnose

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/model"
)

// AwaitsFirstPod reports whether a PVC gets no volume until a pod uses it, so that waiting for it could never end.
func AwaitsFirstPod(ctx context.Context, w Cluster, pvc model.Ref) bool {
	if !pvc.Is("", "PersistentVolumeClaim") {
		return false
	}
	s := newSearch(w)
	obj := s.find(ctx, pvc)
	return obj != nil && s.awaitsFirstPod(ctx, obj)
}

func (s *search) awaitsFirstPod(ctx context.Context, obj *unstructured.Unstructured) bool {
	pvc := as[corev1.PersistentVolumeClaim](obj)
	if pvc.Status.Phase != corev1.ClaimPending || pvc.Spec.VolumeName != "" ||
		pvc.Annotations["volume.kubernetes.io/selected-node"] != "" || classOf(pvc).Name == "" {
		return false
	}
	class, err := s.cluster.Get(ctx, classOf(pvc))
	if err != nil { // Permissions that are limited to namespaces do not reach a StorageClass.
		return len(s.events(ctx, obj).of("WaitForFirstConsumer")) > 0
	}
	return class != nil && text(class, "volumeBindingMode") == string(storagev1.VolumeBindingWaitForFirstConsumer)
}

func classOf(pvc *corev1.PersistentVolumeClaim) model.Ref {
	name := cmp.Or(pvc.Annotations[corev1.BetaStorageClassAnnotation], *cmp.Or(pvc.Spec.StorageClassName, new("")))
	return model.Ref{Group: storagev1.GroupName, Kind: "StorageClass", Name: name}
}

func (s *search) pvc(ctx context.Context, obj *unstructured.Unstructured) *model.Cause {
	if s.awaitsFirstPod(ctx, obj) {
		return cause(codeFirstPod, "waits for its first pod: its StorageClass makes the volume only then")
	}
	history := s.events(ctx, obj)
	return prove(s.whyUnbound(ctx, as[corev1.PersistentVolumeClaim](obj), history), history.evidence()...)
}

func (s *search) whyUnbound(ctx context.Context, pvc *corev1.PersistentVolumeClaim, history events) *model.Cause {
	class, volume := classOf(pvc), pvc.Spec.VolumeName
	switch {
	case pvc.Status.Phase == corev1.ClaimLost:
		return advise(blocker(codeUnboundClaim, "has lost its volume %s", volume), "Restore the PersistentVolume, or recreate the PVC.")
	case volume != "":
		return advise(blocker(codeUnboundClaim, "is not bound: PersistentVolume %s is missing, taken or does not fit", volume),
			"Check the volume's claimRef, class, size and access modes.")
	case class.Name == "":
		return advise(blocker(codeUnboundClaim, "is not bound: it has no StorageClass, and no PersistentVolume fits"),
			"Set storageClassName in git, mark a class as the default, or create a volume that fits.")
	case s.absent(ctx, class):
		return advise(blocker(codeUnboundClaim, "is not bound: StorageClass %s does not exist", class.Name), "Create the class, or fix storageClassName in git.")
	}
	if failures := history.of("ProvisioningFailed"); len(failures) > 0 {
		return advise(blocker(codeUnboundClaim, "is not bound: %s", failures.message()), "Check the parameters of StorageClass %s, and the log of its provisioner.", class.Name)
	}
	provisioner := cmp.Or(pvc.Annotations["volume.kubernetes.io/storage-provisioner"], "of StorageClass "+class.Name)
	return advise(cause(codeUnboundClaim, "is not bound: the provisioner %s has not made a volume", provisioner), "Check that the provisioner is installed and runs.")
}
