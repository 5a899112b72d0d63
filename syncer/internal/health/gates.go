package health

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// holdsWaves reports whether Argo CD has a rule for a custom kind. Repositories order their waves by that:
// a wave that waited for any other kind could wait for something that only a later wave brings.
func holdsWaves(kind schema.GroupKind) bool {
	kinds := gatingKinds[kind.Group]
	return kinds == "*" || slices.Contains(strings.Fields(kinds), kind.Kind) || isCrossplane(kind) ||
		strings.HasSuffix(kind.Group, ".cnrm.cloud.google.com") || strings.HasSuffix(kind.Group, ".services.k8s.aws")
}

// neverReports tells the objects among those kinds that get no status, so that a wave must not wait for one.
func neverReports(kind schema.GroupKind, obj fields) bool {
	switch kind.String() {
	case "HelmRepository.source.toolkit.fluxcd.io":
		return obj.text("spec", "type") == "oci"
	case "ExecHook.astra.netapp.io", "Schedule.astra.netapp.io":
		return true
	}
	return false
}

func isCrossplane(kind schema.GroupKind) bool {
	return strings.HasSuffix(kind.Group, ".crossplane.io") || strings.HasSuffix(kind.Group, ".upbound.io")
}

// gatingKinds lists kinds by group, as of Argo CD 3.6.
var gatingKinds = map[string]string{
	"acid.zalan.do":                  "postgresql",
	"addons.cluster.x-k8s.io":        "ClusterResourceSet",
	"apps.3scale.net":                "APIManager",
	"apps.kruise.io":                 "AdvancedCronJob BroadcastJob CloneSet DaemonSet StatefulSet",
	"apps.openshift.io":              "DeploymentConfig",
	"argoproj.io":                    "AnalysisRun ApplicationSet CronWorkflow EventBus Experiment Rollout Workflow",
	"astra.netapp.io":                "AppVault Application Backup ExecHook ExecHooksRun ResourceBackup ResticVolumeBackup Schedule Snapshot",
	"beat.k8s.elastic.co":            "Beat",
	"bitnami.com":                    "SealedSecret",
	"camel.apache.org":               "Integration",
	"capabilities.3scale.net":        "ActiveDoc Application ApplicationAuth Backend CustomPolicyDefinition DeveloperAccount DeveloperUser OpenAPI Product ProxyConfigPromote Tenant",
	"cassandra.rook.io":              "Cluster",
	"cdi.kubevirt.io":                "DataVolume",
	"ceph.rook.io":                   "CephCluster CephObjectStore",
	"cert-manager.io":                "Certificate ClusterIssuer Issuer",
	"certmanager.k8s.io":             "Certificate Issuer",
	"clickhouse-keeper.altinity.com": "ClickHouseKeeperInstallation",
	"clickhouse.altinity.com":        "ClickHouseInstallation",
	"cluster.x-k8s.io":               "Cluster Machine MachineDeployment MachineHealthCheck MachinePool",
	"controlplane.cluster.x-k8s.io":  "AWSManagedControlPlane",
	"coralogix.com":                  "Alert RecordingRuleGroupSet",
	"core.gardener.cloud":            "Shoot",
	"core.humio.com":                 "HumioAction HumioAlert HumioCluster HumioIngestToken HumioParser HumioRepository HumioView",
	"core.spinkube.dev":              "SpinApp",
	"datadoghq.com":                  "DatadogMetric",
	"db.atlasgo.io":                  "AtlasMigration AtlasSchema",
	"elasticsearch.k8s.elastic.co":   "Elasticsearch",
	"external-secrets.io":            "ClusterExternalSecret ClusterSecretStore ExternalSecret PushSecret SecretStore",
	"flagger.app":                    "Canary",
	"flink.apache.org":               "FlinkDeployment",
	"game.kruise.io":                 "GameServer GameServerSet",
	"gateway.networking.k8s.io":      "BackendTLSPolicy GRPCRoute Gateway GatewayClass HTTPRoute",
	"gateway.solo.io":                "Gateway MatchableHttpGateway RouteOption RouteTable VirtualHostOption VirtualService",
	"gloo.solo.io":                   "Proxy Settings Upstream UpstreamGroup",
	"grafana-org-operator.kubitus-project.gitlab.io": "*",
	"grafana.integreatly.org":                        "Grafana GrafanaDashboard GrafanaDatasource GrafanaFolder",
	"helm.toolkit.fluxcd.io":                         "HelmRelease",
	"iammanager.keikoproj.io":                        "Iamrole",
	"image.toolkit.fluxcd.io":                        "ImagePolicy ImageRepository ImageUpdateAutomation",
	"install.istio.io":                               "IstioOperator",
	"jaegertracing.io":                               "Jaeger",
	"k8s.keycloak.org":                               "Keycloak",
	"k8s.mariadb.com":                                "Backup Database Grant MariaDB SqlJob User",
	"kafka.banzaicloud.io":                           "KafkaCluster",
	"kafka.strimzi.io":                               "Kafka KafkaBridge KafkaConnect KafkaConnector KafkaTopic KafkaUser",
	"karpenter.k8s.aws":                              "EC2NodeClass",
	"karpenter.sh":                                   "NodeClaim NodePool",
	"keda.sh":                                        "ScaledJob ScaledObject",
	"kiali.io":                                       "Kiali",
	"kubernetes-client.io":                           "ExternalSecret",
	"kubevirt.io":                                    "VirtualMachine VirtualMachineInstance",
	"kustomize.toolkit.fluxcd.io":                    "Kustomization",
	"kyverno.io":                                     "Policy",
	"lifecycle.keptn.sh":                             "KeptnAppVersion KeptnEvaluation KeptnTask KeptnWorkloadInstance KeptnWorkloadVersion",
	"logstash.k8s.elastic.co":                        "Logstash",
	"mariadb.mmontes.io":                             "MariaDB",
	"metrics.keptn.sh":                               "Analysis KeptnMetric",
	"microgateway.airlock.com":                       "*",
	"minio.min.io":                                   "Tenant",
	"monitoring.coreos.com":                          "Prometheus",
	"networking.gke.io":                              "ManagedCertificate",
	"nmstate.io":                                     "NodeNetworkConfigurationPolicy",
	"notification.toolkit.fluxcd.io":                 "Receiver",
	"numaflow.numaproj.io":                           "InterStepBufferService MonoVertex Pipeline Vertex",
	"numaplane.numaproj.io":                          "ISBServiceRollout MonoVertexRollout NumaflowControllerRollout PipelineRollout",
	"objectbucket.io":                                "ObjectBucketClaim",
	"ocs.openshift.io":                               "StorageCluster",
	"onepassword.com":                                "OnePasswordItem",
	"openfaas.com":                                   "Function",
	"opentelemetry.io":                               "OpenTelemetryCollector",
	"operator.knative.dev":                           "KnativeEventing KnativeServing",
	"operator.openshift.io":                          "IngressController",
	"operator.victoriametrics.com":                   "*",
	"operators.coreos.com":                           "Subscription",
	"platform.confluent.io":                          "Connect Connector ControlCenter Kafka KsqlDB SchemaRegistry Zookeeper",
	"policy.open-cluster-management.io":              "CertificatePolicy ConfigurationPolicy OperatorPolicy Policy",
	"postgresql.cnpg.io":                             "Cluster",
	"proclaim.dogmatiq.io":                           "DNSSDServiceInstance",
	"projectcontour.io":                              "ExtensionService HTTPProxy",
	"promoter.argoproj.io":                           "ArgoCDCommitStatus ChangeTransferPolicy ClusterScmProvider CommitStatus GitCommitStatus GitRepository PromotionStrategy PullRequest ScmProvider TimedCommitStatus WebRequestCommitStatus",
	"psmdb.percona.com":                              "PerconaServerMongoDB",
	"pulumi.com":                                     "Stack",
	"pxc.percona.com":                                "PerconaXtraDBCluster",
	"rabbitmq.com":                                   "Binding Exchange Permission Policy Queue RabbitmqCluster Shovel User Vhost",
	"rollouts.kruise.io":                             "Rollout",
	"route.openshift.io":                             "Route",
	"services.cloud.sap.com":                         "ServiceBinding ServiceInstance",
	"serving.knative.dev":                            "Service",
	"serving.kserve.io":                              "InferenceService",
	"snapshot.storage.k8s.io":                        "VolumeSnapshot VolumeSnapshotContent",
	"solr.apache.org":                                "SolrCloud",
	"source.toolkit.fluxcd.io":                       "Bucket GitRepository HelmChart HelmRepository OCIRepository",
	"sparkoperator.k8s.io":                           "SparkApplication",
	"spot.io":                                        "SpotDeployment",
	"tower.ansible.com":                              "AnsibleJob",
	"trident.netapp.io":                              "TridentBackendConfig TridentOrchestrator",
	"work.karmada.io":                                "ClusterResourceBinding ResourceBinding",
	"zookeeper.pravega.io":                           "ZookeeperCluster",
}
