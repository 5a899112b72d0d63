package plan

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/model"
)

const (
	groupAdmission = "admissionregistration.k8s.io"
	groupArgo      = "argoproj.io"
	groupRBAC      = "rbac.authorization.k8s.io"
)

// applyOrder is the order of kinds within a wave. All others come after these.
var applyOrder = []string{
	"Namespace", "NetworkPolicy", "ResourceQuota", "LimitRange", "PodSecurityPolicy", "PodDisruptionBudget",
	"ServiceAccount", "Secret", "ConfigMap", "StorageClass", "PersistentVolume", "PersistentVolumeClaim",
	"CustomResourceDefinition", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding",
	// A bare Pod is refused while its class is missing.
	"PriorityClass", "RuntimeClass",
	"Service", "DaemonSet", "Pod", "ReplicationController", "ReplicaSet", "Deployment", "HorizontalPodAutoscaler",
	"StatefulSet", "Job", "CronJob", "IngressClass", "Ingress", "APIService",
}

func applyRank(ref model.Ref) int {
	if IsNamespace(ref) {
		return 0
	}
	if rank := slices.Index(applyOrder, ref.Kind); rank >= 0 {
		return rank
	}
	return len(applyOrder)
}

// Removals come first in a wave, in these tiers: a thing goes before whatever it needs in order to go.
const (
	// tierCustom needs its operator, and the operator's webhooks.
	tierCustom = iota - 6
	// tierExtension is webhooks and aggregated APIs, which block requests once their pods are gone.
	tierExtension
	// tierWorkload needs its ServiceAccounts, settings and PVCs in order to shut down.
	tierWorkload
	tierRest
	// tierContainer is volumes and Namespaces, which stay while anything is left in them.
	tierContainer
	// tierProject is what permits all of the above.
	tierProject
)

// These are added to a rank, to move a step behind the writes of its wave and keep the order among those that move.
const (
	rankPostponed   = 100
	rankAfterWrites = 200
)

func removalTier(ref model.Ref) int {
	switch {
	case ref.Is(groupArgo, "AppProject"):
		return tierProject
	case isCustom(ref) && !IsNamespace(ref):
		return tierCustom
	case isExtension(ref):
		return tierExtension
	case isWorkload(ref):
		return tierWorkload
	case IsNamespace(ref), ref.Is("", "PersistentVolume"), ref.Is("storage.k8s.io", "StorageClass"):
		return tierContainer
	default:
		return tierRest
	}
}

// IsNamespace reports whether the object is a Namespace, or OpenShift's Project, which is created and deleted with the Namespace of its name.
func IsNamespace(ref model.Ref) bool {
	return ref.Is("", "Namespace") || ref.Is("project.openshift.io", "Project")
}

// IsCRD reports whether the object is a CustomResourceDefinition.
func IsCRD(ref model.Ref) bool { return ref.Is("apiextensions.k8s.io", "CustomResourceDefinition") }

// Recreatable is false for a CRD or a Namespace, whose deletion takes all that is in it.
func Recreatable(ref model.Ref) bool { return !IsCRD(ref) && !IsNamespace(ref) }

// IsPVC reports whether the object is a PersistentVolumeClaim.
func IsPVC(ref model.Ref) bool { return ref.Is("", "PersistentVolumeClaim") }

// HoldsData reports whether the object is a volume or a Namespace, which no hook policy deletes while it is in use.
func HoldsData(ref model.Ref) bool {
	return IsPVC(ref) || ref.Is("", "PersistentVolume") || IsNamespace(ref)
}

// mayTakeData reports whether deleting the object could delete a PVC, or the password to what is in one.
// An operator's object, or an Application, can own any.
func mayTakeData(ref model.Ref) bool {
	return HoldsData(ref) || IsStatefulSet(ref) || ref.Is("", "Secret") || isCustom(ref)
}

// IsStatefulSet reports whether the object is a StatefulSet.
func IsStatefulSet(ref model.Ref) bool { return ref.Is("apps", "StatefulSet") }

// IsService reports whether the object is a Service.
func IsService(ref model.Ref) bool { return ref.Is("", "Service") }

// runsOnce reports whether the object does its work when it is created, and never again.
func runsOnce(ref model.Ref) bool {
	switch ref.Kind {
	case "Pod", "Workflow", "SparkApplication", "Experiment":
		return true
	case "CronJob", "AdvancedCronJob", "ScaledJob":
		return false
	}
	return strings.HasSuffix(ref.Kind, "Job") || strings.HasSuffix(ref.Kind, "Run")
}

// IsApplication reports whether the object is an app.
func IsApplication(ref model.Ref) bool { return ref.Is(groupArgo, "Application") }

// isCustom reports whether the kind is not built in. Kubernetes' own groups have no dot, or one word before .k8s.io.
func isCustom(ref model.Ref) bool {
	switch name, builtIn := strings.CutSuffix(ref.Group, ".k8s.io"); {
	case ref.Group == groupRBAC, ref.Group == "flowcontrol.apiserver.k8s.io":
		return false
	case builtIn:
		return strings.Contains(name, ".")
	default:
		return strings.Contains(ref.Group, ".")
	}
}

func isExtension(ref model.Ref) bool {
	return ref.Group == groupAdmission || ref.Is("apiregistration.k8s.io", "APIService")
}

func isWorkload(ref model.Ref) bool {
	return (ref.Group == "apps" && ref.Kind != "ControllerRevision") || ref.Group == "batch" ||
		ref.Is("", "Pod") || ref.Is("", "ReplicationController")
}

// definedKind returns the kind that a CRD brings.
func definedKind(o Object) (schema.GroupKind, bool) {
	if o.Desired == nil || !IsCRD(o.Ref) {
		return schema.GroupKind{}, false
	}
	crd := o.Desired.Object().Object
	group, _, _ := unstructured.NestedString(crd, "spec", "group")
	kind, _, _ := unstructured.NestedString(crd, "spec", "names", "kind")
	return schema.GroupKind{Group: group, Kind: kind}, true
}

// crdGroup returns the group of a CRD, which its name ends in.
func crdGroup(ref model.Ref) string {
	_, group, _ := strings.Cut(ref.Name, ".")
	return group
}
