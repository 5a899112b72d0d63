package health_test

import (
	"testing"

	"headway/syncer/api"
)

var customKinds = map[string][]verdict{
	"Widget.example.com": {
		{"spec: {}", "", ""},
		{status("Colour=True"), "", ""},
		{status("Ready=True"), api.Healthy, "Ready is True"},
		{status("Ready=False/Provisioning"), api.Progressing, "Provisioning"},
		{status("Ready=False/InstallFailed"), api.Degraded, "InstallFailed"},
		{status("Ready=True", "Stalled=True"), api.Degraded, "Stalled"},
		{status("Ready=True", "Reconciling=True"), api.Progressing, "Reconciling"},
		{"spec: {suspend: true}, " + status("Ready=True"), api.Suspended, ""},
		{"metadata: {generation: 3}, status: {conditions: [{type: Ready, status: 'True', observedGeneration: 2}]}", api.Progressing, "generation 3"},
	},
	"DeploymentConfig.apps.openshift.io":      {{"spec: {replicas: 0}, " + status("Available=False"), api.Healthy, "0 replicas"}},
	"HelmRepository.source.toolkit.fluxcd.io": {{"spec: {}", api.Progressing, "not reported"}, {"spec: {type: oci}", "", ""}},
	"Certificate.cert-manager.io": {
		{"spec: {}", api.Progressing, "not reported"},
		{status("Ready=False/DoesNotExist", "Issuing=True/DoesNotExist"), api.Progressing, "Issuing"},
		{status("Ready=False/DoesNotExist", "Issuing=False/Failed"), api.Degraded, "Failed"},
		{"status: {notAfter: '2027-01-01T00:00:00Z', " + conditions("Ready=True", "Issuing=True/Renewing") + "}", api.Healthy, "2027-01-01"},
	},
	"ClusterIssuer.cert-manager.io":      {{status("Ready=False/ErrGetKeyPair"), api.Degraded, "ErrGetKeyPair"}},
	"ExternalSecret.external-secrets.io": {{status("Ready=False/SecretSyncedError"), api.Degraded, ""}, {status("Ready=True/SecretSynced"), api.Healthy, ""}},
	"ClusterExternalSecret.external-secrets.io": {
		{"status: {failedNamespaces: [{namespace: a, reason: exists}], provisionedNamespaces: [b, c]}", api.Degraded, "1 of 3 namespaces; in a: exists"},
	},
	"SealedSecret.bitnami.com": {{status("Synced=False"), api.Degraded, ""}, {status("Synced=True"), api.Healthy, ""}},
	"Rollout.argoproj.io": {
		{"metadata: {generation: 4}, status: {observedGeneration: '3', phase: Healthy}", api.Progressing, "generation 4"},
		{"metadata: {annotations: {rollout.argoproj.io/workload-generation: '2'}}, spec: {workloadRef: {}}, status: {phase: Healthy, workloadObservedGeneration: '1'}", api.Progressing, "its workload"},
		{"status: {phase: Paused, message: CanaryPauseStep}", api.Suspended, "CanaryPauseStep"},
		{"status: {phase: Degraded, message: RolloutAborted}", api.Degraded, "RolloutAborted"},
		{"spec: {replicas: 2}, status: {phase: Healthy, availableReplicas: 2}", api.Healthy, "2 of 2"},
	},
	"AnalysisRun.argoproj.io": {{"status: {phase: Successful}", api.Healthy, ""}, {"status: {phase: Inconclusive}", api.HealthUnknown, ""}},
	"Workflow.argoproj.io": {
		{"spec: {}", api.Progressing, ""}, {"status: {phase: Running, progress: 1/3}", api.Progressing, "1/3"},
		{"status: {phase: Error}", api.Degraded, ""}, {"status: {phase: Odd}", api.HealthUnknown, "Odd"},
	},
	"CronWorkflow.argoproj.io": {{"spec: {}", api.Healthy, ""}, {status("SpecError=True"), api.Degraded, ""}},
	"ApplicationSet.argoproj.io": {
		{status("ErrorOccurred=True"), api.Degraded, ""},
		{status("ResourcesUpToDate=True", "RolloutProgressing=True"), api.Progressing, ""},
		{status("ErrorOccurred=False", "ResourcesUpToDate=True"), api.Healthy, ""},
	},
	"GatewayClass.gateway.networking.k8s.io": {{status("Accepted=Unknown/Pending"), api.Progressing, ""}, {status("Accepted=False/Unsupported"), api.Degraded, ""}},
	"Gateway.gateway.networking.k8s.io": {
		{status("Accepted=True", "Programmed=False/AddressNotAssigned"), api.Progressing, "AddressNotAssigned"},
		{status("Accepted=True", "Programmed=False/Provisioning"), api.Progressing, ""},
		{status("Accepted=False/ListenersNotValid"), api.Degraded, ""},
		{"status: {listeners: [{name: https, " + conditions("ResolvedRefs=False/InvalidCertificateRef") + "}], " + conditions("Programmed=True") + "}", api.Degraded, "listener https"},
		{status("Accepted=True", "Programmed=True"), api.Healthy, ""},
	},
	"HTTPRoute.gateway.networking.k8s.io": {
		{"status: {parents: []}", api.Progressing, "no gateway"},
		{"status: {parents: [{parentRef: {name: edge}, " + conditions("Accepted=True", "ResolvedRefs=False/BackendNotFound") + "}]}", api.Degraded, "edge: "},
		{`metadata: {generation: 2}, status: {parents: [{conditions: [{type: Accepted, status: "False", observedGeneration: 1}]}, ` +
			`{conditions: [{type: Accepted, status: "True", observedGeneration: 2}]}]}`, api.Healthy, "gateways: 1"},
	},
	"Prometheus.monitoring.coreos.com": {
		{"spec: {replicas: 2, shards: 2}, status: {availableReplicas: 3, " + conditions("Available=Degraded/SomePodsNotReady") + "}", api.Progressing, "3 of 4"},
		{status("Available=True", "Reconciled=False"), api.Degraded, "Reconciled"},
		{status("Available=True", "Reconciled=True"), api.Healthy, ""},
	},
	"ScaledObject.keda.sh": {
		{status("Ready=True", "Paused=True"), api.Suspended, ""}, {status("Ready=True", "Fallback=True"), api.Degraded, ""},
		{status("Ready=True", "Active=False"), api.Healthy, ""}, {status("Ready=Unknown"), api.Progressing, ""},
	},
	"Bucket.s3.aws.upbound.io": {
		{"spec: {forProvider: {}}", api.Progressing, ""},
		{status("Synced=True", "Ready=False/Creating"), api.Progressing, "Creating"},
		{status("Synced=False/ReconcileError", "Ready=True"), api.Degraded, "ReconcileError"},
		{status("Synced=False/ReconcilePaused"), api.Suspended, ""},
		{status("Synced=True", "Ready=True"), api.Healthy, ""},
	},
	"Provider.pkg.crossplane.io":    {{status("Installed=False/UnpackingPackage"), api.Progressing, ""}, {status("Installed=True", "Healthy=True"), api.Healthy, ""}},
	"ProviderConfig.aws.upbound.io": {{"status: {users: 3}", "", ""}},
	"Cluster.postgresql.cnpg.io": {
		{"spec: {instances: 3}, status: {phase: Creating a new replica, readyInstances: 2}", api.Progressing, "2 of 3"},
		{"spec: {instances: 3}, status: {phase: Cluster in healthy state, readyInstances: 3}", api.Healthy, "3 of 3"},
		{"status: {phase: Cluster is unrecoverable and needs manual intervention}", api.Degraded, "unrecoverable"},
		{"metadata: {annotations: {cnpg.io/hibernation: 'on'}}", api.Suspended, ""},
	},
	"Kafka.kafka.strimzi.io": {
		{status("NotReady=True/Creating"), api.Progressing, ""}, {status("NotReady=True/TimeoutException"), api.Degraded, "TimeoutException"},
		{status("Warning=True", "Ready=True"), api.Healthy, ""}, {status("ReconciliationPaused=True"), api.Suspended, ""},
	},
	"ClusterPolicy.kyverno.io": {{status("Ready=False/Failed"), api.Progressing, ""}, {"status: {ready: true}", api.Healthy, ""}},
	"Route.route.openshift.io": {
		{"status: {ingress: [{routerName: default, " + conditions("Admitted=False/HostAlreadyClaimed") + "}]}", api.Degraded, "HostAlreadyClaimed"},
		{"status: {ingress: [{" + conditions("Admitted=True") + "}]}", api.Healthy, ""},
	},
	"Subscription.operators.coreos.com": {
		{status("ResolutionFailed=True"), api.Degraded, ""},
		{"status: {state: UpgradePending, currentCSV: v2, " + conditions("InstallPlanPending=True/RequiresApproval") + "}", api.Progressing, "approval"},
		{"status: {state: UpgradePending, installedCSV: v1, currentCSV: v2, " + conditions("InstallPlanPending=True/RequiresApproval") + "}", api.Healthy, "v1 is installed"},
		{"status: {state: AtLatestKnown, installedCSV: v2}", api.Healthy, "v2"},
	},
}

func TestCustomKinds(t *testing.T) { check(t, customKinds) }
