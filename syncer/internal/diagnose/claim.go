package diagnose

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/model"
)

// AwaitsFirstPod reports whether a claim gets no volume until a pod uses it, so that waiting for it could never end.
func AwaitsFirstPod(ctx context.Context, w World, claim model.Ref) bool {
	if !claim.Is("", "PersistentVolumeClaim") {
		return false
	}
	s := newSearch(w)
	obj := s.find(ctx, claim)
	return obj != nil && s.awaitsFirstPod(ctx, obj)
}

func (s *search) awaitsFirstPod(ctx context.Context, obj *unstructured.Unstructured) bool {
	claim := as[corev1.PersistentVolumeClaim](obj)
	if claim.Status.Phase != corev1.ClaimPending || claim.Spec.VolumeName != "" ||
		claim.Annotations["volume.kubernetes.io/selected-node"] != "" || classOf(claim).Name == "" {
		return false
	}
	class, err := s.world.Get(ctx, classOf(claim))
	if err != nil { // Rights that are limited to namespaces do not reach a StorageClass.
		return len(s.events(ctx, obj).of("WaitForFirstConsumer")) > 0
	}
	return class != nil && text(class, "volumeBindingMode") == string(storagev1.VolumeBindingWaitForFirstConsumer)
}

func classOf(claim *corev1.PersistentVolumeClaim) model.Ref {
	name := cmp.Or(claim.Annotations[corev1.BetaStorageClassAnnotation], *cmp.Or(claim.Spec.StorageClassName, new("")))
	return model.Ref{Group: storagev1.GroupName, Kind: "StorageClass", Name: name}
}

func (s *search) claim(ctx context.Context, obj *unstructured.Unstructured) *model.Cause {
	if s.awaitsFirstPod(ctx, obj) {
		return cause(codeFirstPod, "waits for its first pod: its StorageClass makes the volume only then")
	}
	history := s.events(ctx, obj)
	return prove(s.whyUnbound(ctx, as[corev1.PersistentVolumeClaim](obj), history), history.evidence()...)
}

func (s *search) whyUnbound(ctx context.Context, claim *corev1.PersistentVolumeClaim, history events) *model.Cause {
	class, volume := classOf(claim), claim.Spec.VolumeName
	switch {
	case claim.Status.Phase == corev1.ClaimLost:
		return advise(blocker(codeUnboundClaim, "has lost its volume %s", volume), "Restore the PersistentVolume, or recreate the claim.")
	case volume != "":
		return advise(blocker(codeUnboundClaim, "is not bound: PersistentVolume %s is missing, taken or does not fit", volume),
			"Check the volume's claimRef, class, size and access modes.")
	case class.Name == "":
		return advise(blocker(codeUnboundClaim, "is not bound: it has no StorageClass, and no PersistentVolume fits"),
			"Set storageClassName in git, mark a class as the default, or create a volume that fits.")
	case s.absent(ctx, class):
		return advise(blocker(codeUnboundClaim, "is not bound: StorageClass %s does not exist", class.Name), "Create the class, or mend storageClassName in git.")
	}
	if failures := history.of("ProvisioningFailed"); len(failures) > 0 {
		return advise(blocker(codeUnboundClaim, "is not bound: %s", failures.message()), "Check the parameters of StorageClass %s, and the log of its provisioner.", class.Name)
	}
	provisioner := cmp.Or(claim.Annotations["volume.kubernetes.io/storage-provisioner"], "of StorageClass "+class.Name)
	return advise(cause(codeUnboundClaim, "is not bound: the provisioner %s has not made a volume", provisioner), "Check that the provisioner is installed and runs.")
}
