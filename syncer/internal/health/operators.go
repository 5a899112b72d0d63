package health

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/api"
	"headway/syncer/model"
)

// operators holds the rules for custom kinds, by group and kind.
// Degraded fails a sync, so each keeps it for what the operator itself calls a failure.
var operators = map[string]map[string]rule{
	"cert-manager.io": {"Certificate": certificate, "Issuer": decidedBy("Ready"), "ClusterIssuer": decidedBy("Ready")},
	"external-secrets.io": {
		"ExternalSecret": decidedBy("Ready"), "PushSecret": decidedBy("Ready"), "ClusterExternalSecret": clusterExternalSecret,
		"SecretStore": decidedBy("Ready"), "ClusterSecretStore": decidedBy("Ready"),
	},
	"bitnami.com": {"SealedSecret": decidedBy("Synced")},
	"argoproj.io": {
		"Rollout": rollout, "AnalysisRun": byPhase(analysisPhases), "Experiment": byPhase(analysisPhases),
		"Workflow": byPhase(workflowPhases), "CronWorkflow": cronWorkflow, "ApplicationSet": applicationSet,
	},
	"gateway.networking.k8s.io": {
		"GatewayClass": gatewayClass, "Gateway": gateway, "BackendTLSPolicy": attachedTo("ancestors", "ancestorRef"),
		"HTTPRoute": gatewayRoute, "GRPCRoute": gatewayRoute, "TLSRoute": gatewayRoute, "TCPRoute": gatewayRoute, "UDPRoute": gatewayRoute,
	},
	"monitoring.coreos.com": {"Prometheus": prometheus, "PrometheusAgent": prometheus, "Alertmanager": prometheus, "ThanosRuler": prometheus},
	"keda.sh":               {"ScaledObject": scaledObject, "ScaledJob": scaledObject},
	"postgresql.cnpg.io":    {"Cluster": postgresCluster},
	"kafka.strimzi.io": {
		"Kafka": strimzi, "KafkaBridge": strimzi, "KafkaConnect": strimzi, "KafkaConnector": strimzi,
		"KafkaMirrorMaker2": strimzi, "KafkaTopic": strimzi, "KafkaUser": strimzi,
	},
	"kyverno.io":           {"Policy": kyvernoPolicy, "ClusterPolicy": kyvernoPolicy},
	"route.openshift.io":   {"Route": openShiftRoute},
	"operators.coreos.com": {"Subscription": subscription},
}

func operatorRule(kind schema.GroupKind) rule {
	if isCrossplane(kind) {
		return crossplane
	}
	return operators[kind.Group][kind.Kind]
}

// decidedBy is for an operator whose condition is False only after it has tried and failed.
func decidedBy(name string) rule {
	return func(obj fields) model.Health {
		c := obj.condition(name)
		if c.isFalse() {
			return c.as(api.Degraded)
		}
		return readiness(c)
	}
}

func certificate(obj fields) model.Health {
	switch ready, issuing := obj.condition("Ready"), obj.condition("Issuing"); {
	case issuing.isFalse() && issuing.reason == "Failed":
		return issuing.as(api.Degraded)
	case ready.isTrue():
		return healthy("valid until %s", cmp.Or(obj.text("status", "notAfter"), "its renewal"))
	case issuing.isTrue():
		return issuing.as(api.Progressing)
	case ready.reason == "Expired":
		return ready.as(api.Degraded)
	case ready.present():
		return ready.as(api.Progressing)
	}
	return noStatus
}

func clusterExternalSecret(obj fields) model.Health {
	failed, provisioned := obj.list("status", "failedNamespaces"), obj.texts("status", "provisionedNamespaces")
	if len(failed) > 0 {
		return degraded("failed in %d of %d namespaces; in %s: %s",
			len(failed), len(failed)+len(provisioned), failed[0].text("namespace"), failed[0].text("reason"))
	}
	return decidedBy("Ready")(obj)
}

func prometheus(obj fields) model.Health {
	available, wanted := obj.number("status", "availableReplicas"), wantedReplicas(obj)*obj.numberOr(1, "spec", "shards")
	switch reconciled, up := obj.condition("Reconciled"), obj.condition("Available"); {
	case obj.flag("spec", "paused"):
		return suspended("paused, with %d of %d replicas available", available, wanted)
	case reconciled.isFalse():
		return reconciled.as(api.Degraded)
	case up.isTrue():
		return healthy("%d of %d replicas available", available, wanted)
	case up.present(): // Available is also False or "Degraded" while pods start.
		return progressing("%d of %d replicas available: %s", available, wanted, up)
	}
	return noStatus
}

func scaledObject(obj fields) model.Health {
	if paused := obj.condition("Paused"); paused.isTrue() {
		return paused.as(api.Suspended)
	}
	if fallback := obj.condition("Fallback"); fallback.isTrue() {
		return fallback.as(api.Degraded)
	}
	return decidedBy("Ready")(obj)
}

func crossplane(obj fields) model.Health {
	synced, async, installed := obj.condition("Synced"), obj.condition("LastAsyncOperation"), obj.condition("Installed")
	switch ready := firstCondition(obj, "Ready", "Healthy", "RevisionHealthy", "Established"); {
	case synced.reason == "ReconcilePaused":
		return synced.as(api.Suspended)
	case synced.isFalse():
		return synced.as(api.Degraded)
	case async.isFalse():
		return async.as(api.Degraded)
	case installed.present() && !installed.isTrue():
		return installed.as(api.Progressing)
	case !ready.present() && onlyConfigures(obj):
		return model.Health{}
	default:
		return readiness(ready)
	}
}

// onlyConfigures tells the Crossplane kinds that no controller ever reports as ready.
func onlyConfigures(obj fields) bool {
	kind := obj.text("kind")
	return obj.at("spec", "forProvider") == nil && (strings.HasSuffix(kind, "Config") || strings.HasSuffix(kind, "ConfigUsage") ||
		slices.Contains([]string{"Composition", "CompositionRevision", "Lock"}, kind))
}

// postgresFailures are words from the phases in which CloudNativePG stops. It rewords its phases between releases.
var postgresFailures = []string{"unrecoverable", "cannot proceed", "cannot execute", "invalid", "unable to create"}

func postgresCluster(obj fields) model.Health {
	phase := obj.text("status", "phase")
	state := withDetail(phase, obj.text("status", "phaseReason"))
	ready, wanted := obj.number("status", "readyInstances"), obj.numberOr(1, "spec", "instances")
	switch {
	case obj.annotation("cnpg.io/hibernation") == "on":
		return suspended("hibernating")
	case obj.annotation("cnpg.io/reconciliationLoop") == "disabled":
		return suspended("reconciling is switched off")
	case phase == "":
		return noStatus
	case slices.ContainsFunc(postgresFailures, func(words string) bool { return strings.Contains(strings.ToLower(phase), words) }):
		return degraded("%s", state)
	case phase == "Waiting for user action":
		return suspended("%s", state)
	case phase == "Cluster in healthy state" && ready >= wanted:
		return healthy("%d of %d instances ready", ready, wanted)
	}
	return progressing("%s (%d of %d instances ready)", state, ready, wanted)
}

func strimzi(obj fields) model.Health {
	switch paused, notReady := obj.condition("ReconciliationPaused"), obj.condition("NotReady"); {
	case paused.isTrue():
		return paused.as(api.Suspended)
	case notReady.isTrue() && notReady.reason == "Creating":
		return notReady.as(api.Progressing)
	case notReady.isTrue():
		return notReady.as(api.Degraded)
	}
	return decidedBy("Ready")(obj)
}

func kyvernoPolicy(obj fields) model.Health {
	switch ready := obj.condition("Ready"); {
	case ready.isTrue(), !ready.present() && obj.flag("status", "ready"):
		return healthy("in force")
	case ready.present(): // Its reason is "Failed" also while the webhook is being set up.
		return ready.as(api.Progressing)
	}
	return noStatus
}
