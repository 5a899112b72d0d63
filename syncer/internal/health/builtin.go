package health

import (
	"cmp"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/api"
	"headway/syncer/model"
)

// builtIn holds the rules for Kubernetes' own kinds. Each holds a wave. Argo CD has scripts for CronJob,
// PodDisruptionBudget and CustomResourceDefinition; these rules give the same status, with more of the cause.
var builtIn = map[schema.GroupKind]rule{
	{Group: "apps", Kind: "Deployment"}:                               deployment,
	{Group: "apps", Kind: "StatefulSet"}:                              observed(statefulSet),
	{Group: "apps", Kind: "DaemonSet"}:                                observed(daemonSet),
	{Group: "apps", Kind: "ReplicaSet"}:                               observed(replicaSet),
	{Group: "batch", Kind: "Job"}:                                     job,
	{Group: "batch", Kind: "CronJob"}:                                 cronJob,
	{Kind: "Pod"}:                                                     pod,
	{Kind: "Service"}:                                                 service,
	{Kind: "PersistentVolumeClaim"}:                                   persistentVolumeClaim,
	{Group: "networking.k8s.io", Kind: "Ingress"}:                     loadBalancer,
	{Group: "policy", Kind: "PodDisruptionBudget"}:                    disruptionBudget,
	{Group: "apiregistration.k8s.io", Kind: "APIService"}:             apiService,
	{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}: definition,
}

func service(obj fields) verdict {
	if kind := cmp.Or(obj.text("spec", "type"), "ClusterIP"); kind != "LoadBalancer" {
		return healthy("of type %s", kind)
	}
	return loadBalancer(obj)
}

func loadBalancer(obj fields) verdict {
	if len(obj.list("status", "loadBalancer", "ingress")) == 0 {
		return progressing("has no load balancer address yet")
	}
	return healthy("has the address %s", cmp.Or(address(obj), "of its load balancer"))
}

func address(obj fields) string {
	for _, entry := range obj.list("status", "loadBalancer", "ingress") {
		if address := cmp.Or(entry.text("hostname"), entry.text("ip")); address != "" {
			return address
		}
	}
	return ""
}

func persistentVolumeClaim(obj fields) verdict {
	switch phase := obj.text("status", "phase"); phase {
	case "Bound":
		return healthy("bound to volume %s", obj.text("spec", "volumeName"))
	case "Pending":
		return progressing("waits for a volume of %s", obj.text("spec", "resources", "requests", "storage"))
	case "Lost":
		return degraded("has lost its volume %s", obj.text("spec", "volumeName"))
	default:
		return unknownPhase(phase)
	}
}

func disruptionBudget(obj fields) verdict {
	status := obj.at("status")
	conditions := status.list("conditions")
	if len(conditions) == 0 {
		return noStatus
	}
	for _, entry := range conditions {
		if c := entry.asCondition(); c.isFalse() && c.reason != "InsufficientPods" {
			return c.as(api.Degraded)
		}
	}
	return healthy("%d of %d pods healthy, %d may be disrupted",
		status.number("currentHealthy"), status.number("expectedPods"), status.number("disruptionsAllowed"))
}

func apiService(obj fields) verdict {
	switch available := obj.condition("Available"); {
	case available.isTrue():
		return available.as(api.Healthy)
	case available.present():
		return available.as(api.Progressing)
	}
	return noStatus
}

func definition(obj fields) verdict {
	names, structure, established := obj.condition("NamesAccepted"), obj.condition("NonStructuralSchema"), obj.condition("Established")
	switch terminating := obj.condition("Terminating"); {
	case terminating.isTrue():
		return terminating.as(api.Progressing)
	case names.isFalse():
		return names.as(api.Degraded)
	case structure.isTrue():
		return structure.as(api.Degraded)
	case established.isTrue():
		return healthy("established")
	case established.reason == "InvalidCABundle":
		return established.as(api.Degraded)
	case established.present() && established.reason != "Installing":
		return established.as(api.Progressing)
	}
	return progressing("is being installed")
}

var workflowKind = schema.GroupKind{Group: "argoproj.io", Kind: "Workflow"}

// workflow is the one rule for an operator's kind that Argo CD has in Go, and not as a script.
func workflow(obj fields) verdict {
	phase := obj.text("status", "phase")
	state := withDetail(phase, cmp.Or(obj.text("status", "message"), obj.text("status", "progress")))
	switch phase {
	case "":
		return noStatus
	case "Pending", "Running":
		return progressing("%s", state)
	case "Succeeded":
		return healthy("%s", state)
	case "Failed", "Error":
		return degraded("%s", state)
	}
	return unknownPhase(phase)
}

// application repeats what a child app says of itself.
func application(obj fields) verdict {
	health := obj.at("status", "health")
	status := api.HealthCode(health.text("status"))
	if !valid(status) {
		return verdict{}
	}
	return verdict{Health: model.Health{Status: status, Message: cmp.Or(health.text("message"), "the app is "+string(status))}}
}

func valid(status api.HealthCode) bool { return status == api.Healthy || status.WorseThan(api.Healthy) }
