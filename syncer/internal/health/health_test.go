package health_test

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"headway/syncer/api"
	"headway/syncer/internal/health"
)

var builtIn *health.Rules

// object makes one of a kind written as "Kind.group", from the inside of a YAML flow mapping.
func object(t testing.TB, kind, body string) *unstructured.Unstructured {
	t.Helper()
	kind, group, _ := strings.Cut(kind, ".")
	data, err := yaml.YAMLToJSON(fmt.Appendf(nil, "{kind: %s, apiVersion: %s, %s}", kind, strings.TrimPrefix(group+"/v1", "/"), body))
	obj := &unstructured.Unstructured{}
	if err == nil {
		err = obj.UnmarshalJSON(data)
	}
	if err != nil {
		t.Fatalf("%s: %v", body, err)
	}
	return obj
}

// conditions writes a list from entries of the form "Type=Status/Reason".
func conditions(entries ...string) string {
	for i, entry := range entries {
		name, rest, _ := strings.Cut(entry, "=")
		status, reason, _ := strings.Cut(rest, "/")
		entries[i] = fmt.Sprintf("{type: %q, status: %q, reason: %q}", name, status, reason)
	}
	return "conditions: [" + strings.Join(entries, ", ") + "]"
}

func status(entries ...string) string { return "status: {" + conditions(entries...) + "}" }

type verdict struct {
	body   string
	status api.HealthCode
	says   string
}

func check(t *testing.T, table map[string][]verdict) {
	t.Helper()
	for kind, verdicts := range table {
		for _, want := range verdicts {
			got := builtIn.Of(object(t, kind, want.body))
			if got.Status != want.status || !strings.Contains(got.Message, want.says) || (got.Status != "" && got.Message == "") {
				t.Errorf("%s {%s}\n got %s: %s\nwant %s: %s", kind, want.body, got.Status, got.Message, want.status, want.says)
			}
		}
	}
}

var kubernetesKinds = map[string][]verdict{
	"Deployment.apps": {
		{"metadata: {generation: 2}, spec: {paused: true}", api.Suspended, "paused"},
		{"metadata: {generation: 2}, status: {observedGeneration: 1, " + conditions("Progressing=False/ProgressDeadlineExceeded") + "}", api.Progressing, "generation 2"},
		{status("Progressing=False/ProgressDeadlineExceeded"), api.Degraded, "no progress for 600 s"},
		{"spec: {replicas: 3}, status: {updatedReplicas: 1}", api.Progressing, "1 of 3 replicas updated"},
		{"spec: {replicas: 3}, status: {replicas: 4, updatedReplicas: 3}", api.Progressing, "1 of 4 replicas are still old"},
		{"spec: {replicas: 3}, status: {replicas: 3, updatedReplicas: 3, availableReplicas: 2}", api.Progressing, "2 of 3 replicas available"},
		{"status: {replicas: 1, updatedReplicas: 1, availableReplicas: 1}", api.Healthy, "1 of 1"},
		{"spec: {replicas: 0}", api.Healthy, "0 of 0"},
	},
	"StatefulSet.apps": {
		{"spec: {replicas: 2}, status: {readyReplicas: 1}", api.Progressing, "1 of 2 replicas ready"},
		{"spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 1}}}, status: {readyReplicas: 3, updatedReplicas: 1}", api.Progressing, "1 of 2 replicas updated"},
		{"spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}}, status: {readyReplicas: 3, updatedReplicas: 1, updateRevision: b}", api.Healthy, "3 of 3"},
		{"spec: {updateStrategy: {type: OnDelete}}, status: {readyReplicas: 1, updateRevision: b}", api.Healthy, "1 of 1"},
		{"status: {readyReplicas: 1, updateRevision: b, currentRevision: a}", api.Progressing, "0 of 1 replicas updated"},
	},
	"DaemonSet.apps": {
		{"status: {desiredNumberScheduled: 2, updatedNumberScheduled: 1}", api.Progressing, "1 of 2 pods updated"},
		{"status: {desiredNumberScheduled: 2, updatedNumberScheduled: 2}", api.Progressing, "0 of 2 pods available"},
		{"spec: {updateStrategy: {type: OnDelete}}, status: {desiredNumberScheduled: 2}", api.Healthy, "0 of 2"},
	},
	"ReplicaSet.apps": {
		{status("ReplicaFailure=True/FailedCreate"), api.Degraded, "FailedCreate"},
		{"spec: {replicas: 2}", api.Progressing, "0 of 2"},
	},
	"Pod": {
		{"status: {phase: Pending, containerStatuses: [{name: web, state: {waiting: {reason: ErrImagePull}}}]}", api.Degraded, "container web: ErrImagePull"},
		{"spec: {restartPolicy: Never}, status: {phase: Pending, containerStatuses: [{name: web, state: {waiting: {reason: ErrImagePull}}}]}", api.Progressing, "ErrImagePull"},
		{"status: {phase: Pending, initContainerStatuses: [{name: init, state: {waiting: {reason: CrashLoopBackOff}}}]}", api.Progressing, "container init"},
		{"status: {phase: Failed, containerStatuses: [{name: job, state: {terminated: {exitCode: 3}}}]}", api.Degraded, "exit code 3"},
		{"status: {phase: Succeeded}", api.Healthy, "completed"},
		{"status: {phase: Running, containerStatuses: [{ready: true}], " + conditions("Ready=True") + "}", api.Healthy, "1 of 1"},
		{"status: {phase: Running, containerStatuses: [{name: web, lastState: {terminated: {exitCode: 1}}}]}", api.Degraded, "exit code 1"},
		{"spec: {restartPolicy: Never}, status: {phase: Running, " + conditions("Ready=True") + "}", api.Progressing, "running"},
		{"metadata: {annotations: {argocd.argoproj.io/ignore-restart-policy: 'true'}}, spec: {restartPolicy: Never}, status: {phase: Running, " + conditions("Ready=True") + "}", api.Healthy, ""},
		{"status: {phase: Unknown}", api.HealthUnknown, "Unknown"},
	},
	"Job.batch": {
		{status("Failed=True/BackoffLimitExceeded"), api.Degraded, "BackoffLimitExceeded"},
		{status("Suspended=True"), api.Suspended, ""},
		{status("Suspended=False"), api.Progressing, "0 of 1"},
		{"status: {succeeded: 1, " + conditions("Complete=True") + "}", api.Healthy, "1 of 1"},
		{"metadata: {deletionTimestamp: '2026-01-01T00:00:00Z', finalizers: [argocd.argoproj.io/hook-finalizer]}, " + status("Complete=True"), api.Healthy, ""},
	},
	"CronJob.batch": {
		{"status: {}", api.Healthy, "not been scheduled"},
		{"status: {lastScheduleTime: '2026-01-02T00:00:00Z', lastSuccessfulTime: '2026-01-01T00:00:05Z'}", api.Degraded, "2026-01-02"},
		{"status: {active: [{}], lastScheduleTime: '2026-01-02T00:00:00Z', lastSuccessfulTime: '2026-01-01T00:00:05Z'}", api.Healthy, "running"},
	},
	"Service": {
		{"spec: {}", api.Healthy, "ClusterIP"},
		{"spec: {type: LoadBalancer}", api.Progressing, "no load balancer address"},
	},
	"Ingress.networking.k8s.io": {{"status: {loadBalancer: {ingress: [{hostname: lb.example}]}}", api.Healthy, "lb.example"}},
	"PersistentVolumeClaim": {
		{"status: {phase: Bound}", api.Healthy, ""}, {"status: {phase: Pending}", api.Progressing, ""}, {"status: {phase: Lost}", api.Degraded, ""},
	},
	"HorizontalPodAutoscaler.autoscaling": {
		{status("AbleToScale=True", "ScalingActive=False/FailedGetResourceMetric"), api.Degraded, "FailedGetResourceMetric"},
		{status("AbleToScale=True", "ScalingActive=False/ScalingDisabled"), api.Healthy, ""},
		{`metadata: {annotations: {autoscaling.alpha.kubernetes.io/conditions: '[{"type":"AbleToScale","status":"False","reason":"FailedGetScale"}]'}}`, api.Degraded, ""},
		{"status: {}", api.Progressing, ""},
	},
	"PodDisruptionBudget.policy": {
		{status("DisruptionAllowed=False/InsufficientPods"), api.Healthy, "0 may be disrupted"},
		{status("DisruptionAllowed=False/SyncFailed"), api.Degraded, "SyncFailed"},
	},
	"APIService.apiregistration.k8s.io": {{status("Available=False/MissingEndpoints"), api.Progressing, "MissingEndpoints"}},
	"CustomResourceDefinition.apiextensions.k8s.io": {
		{status("NamesAccepted=True", "Established=False/Installing"), api.Progressing, ""},
		{status("NamesAccepted=False/KindConflict"), api.Degraded, "KindConflict"},
		{status("Established=False/InvalidCABundle"), api.Degraded, "InvalidCABundle"},
		{status("Established=True"), api.Healthy, ""},
	},
	"ConfigMap": {
		{"data: {}", "", ""},
		{"metadata: {deletionTimestamp: '2026-01-01T00:00:00Z', finalizers: [example.com/keep]}", api.Progressing, "example.com/keep"},
	},
}

func TestKubernetesKinds(t *testing.T) { check(t, kubernetesKinds) }

func TestOnlyKindsWithARuleInArgoCDHoldAWave(t *testing.T) {
	for _, test := range []struct {
		kind, body          string
		gates, blind, aside bool
	}{
		{kind: "Deployment.apps", body: "spec: {}", gates: true},
		{kind: "Widget.example.com", body: status("Ready=False")},
		{kind: "Alertmanager.monitoring.coreos.com", body: status("Available=False")},
		{kind: "Application.argoproj.io", body: "status: {health: {status: Degraded}}", aside: true},
		{kind: "Issuer.cert-manager.io", body: status("Ready=True"), gates: true, blind: true},
		{kind: "HelmRelease.helm.toolkit.fluxcd.io", body: "metadata: {generation: 1}, status: {observedGeneration: 1, " + conditions("Ready=True") + "}", gates: true},
		{kind: "HelmRelease.helm.toolkit.fluxcd.io", body: "spec: {}", gates: true, blind: true},
		{kind: "Tenant.minio.min.io", body: "status: {currentState: Initialized}", gates: true, blind: true},
		{kind: "Stack.pulumi.com", body: status("Ready=False"), gates: true, blind: true},
		{kind: "Job.batch", body: "metadata: {annotations: {argocd.argoproj.io/ignore-healthcheck: 'true'}}", gates: true, aside: true},
	} {
		if got := builtIn.Of(object(t, test.kind, test.body)); got.Gates != test.gates || got.Blind != test.blind || got.Aside != test.aside {
			t.Errorf("%+v: got %+v", test, got)
		}
	}
}

func TestStatusOfAnEarlierGenerationIsMarked(t *testing.T) {
	for observed, want := range map[int]bool{1: true, 2: false} {
		got := builtIn.Of(object(t, "Issuer.cert-manager.io", fmt.Sprintf(
			"metadata: {generation: 2}, status: {conditions: [{type: Ready, status: 'True', observedGeneration: %d}]}", observed)))
		if got.Status != api.Healthy || got.Unobserved != want {
			t.Errorf("with generation %d observed: got %+v", observed, got)
		}
	}
}

func TestAutoscalerWithoutMetricsIsProgressingForAWhile(t *testing.T) {
	const never = 100 * 24 * time.Hour
	for _, test := range []struct {
		age, lacking time.Duration
		reason       string
		want         api.HealthCode
	}{
		{time.Minute, time.Minute, "FailedGetResourceMetric", api.Progressing},
		{time.Minute, never, "FailedGetExternalMetric", api.Progressing},
		{never, time.Minute, "FailedGetPodsMetric", api.Progressing},
		{never, 6 * time.Minute, "FailedGetResourceMetric", api.Degraded},
		{never, -time.Hour, "FailedGetResourceMetric", api.Degraded},
		{time.Minute, time.Minute, "InvalidSelector", api.Degraded},
	} {
		ago := func(d time.Duration) string { return time.Now().Add(-d).UTC().Format(time.RFC3339) }
		got := builtIn.Of(object(t, "HorizontalPodAutoscaler.autoscaling", fmt.Sprintf(
			"metadata: {creationTimestamp: %q}, status: {conditions: [{type: ScalingActive, status: 'False', reason: %s, lastTransitionTime: %q}]}",
			ago(test.age), test.reason, ago(test.lacking))))
		if got.Status != test.want || got.Expires.After(time.Now()) != (test.want == api.Progressing) || !strings.Contains(got.Message, test.reason) {
			t.Errorf("%+v: got %+v", test, got)
		}
	}
}

func TestTreeDetails(t *testing.T) {
	for _, test := range []struct {
		kind, body string
		want       health.Result
	}{
		{"Deployment.apps", "spec: {replicas: 3, template: {spec: {containers: [{image: a}, {image: a}], initContainers: [{image: b}]}}}, status: {readyReplicas: 2}",
			health.Result{Fact: "2/3 ready", Images: []string{"a", "b"}}},
		{"ReplicaSet.apps", "metadata: {ownerReferences: [{name: web}]}, spec: {replicas: 0}", health.Result{Fact: "0/0 ready", Retired: true}},
		{"Pod", "status: {phase: Running, containerStatuses: [{restartCount: 4, state: {waiting: {reason: CrashLoopBackOff}}}]}",
			health.Result{Fact: "CrashLoopBackOff, 4 restarts"}},
		{"Ingress.networking.k8s.io", `metadata: {annotations: {link.argocd.argoproj.io/docs: "https://docs.example"}}, spec: {tls: [{hosts: ["*.shop.example"]}],
			rules: [{host: www.shop.example, http: {paths: [{path: /api}]}}, {host: plain.example, http: {paths: [{path: "/*"}]}}]}`,
			health.Result{URLs: []string{"http://plain.example/", "https://docs.example", "https://www.shop.example/api"}}},
	} {
		got := builtIn.Of(object(t, test.kind, strings.ReplaceAll(test.body, "\t", " ")))
		if got := (health.Result{Fact: got.Fact, Images: got.Images, URLs: got.URLs, Retired: got.Retired}); !reflect.DeepEqual(got, test.want) {
			t.Errorf("%s: got %+v, want %+v", test.kind, got, test.want)
		}
	}
}

func samples(t testing.TB) []*unstructured.Unstructured {
	var all []*unstructured.Unstructured
	for _, table := range []map[string][]verdict{kubernetesKinds, customKinds} {
		for _, kind := range sortedKeys(table) {
			for _, v := range table[kind] {
				all = append(all, object(t, kind, v.body))
			}
		}
	}
	return all
}

// unsound says what is wrong with the verdict on any object at all, or nothing.
func unsound(obj *unstructured.Unstructured) string {
	before := obj.DeepCopy()
	switch got := builtIn.Of(obj); {
	case got.Status != "" && got.Message == "":
		return fmt.Sprintf("%v is %s with no reason", obj, got.Status)
	case got.Status == "" && got.Gates:
		return fmt.Sprintf("%v has no health, yet holds a wave", obj)
	case !reflect.DeepEqual(obj, before), !reflect.DeepEqual(builtIn.Of(obj), got):
		return fmt.Sprintf("judging %v changed it, or gives another verdict the second time", before)
	}
	return ""
}

// A custom resource with no schema can hold anything in any place.
func TestEveryVerdictHasAReasonWhateverTheShape(t *testing.T) {
	all := samples(t)
	rapid.Check(t, func(t *rapid.T) {
		obj := rapid.SampledFrom(all).Draw(t, "object").DeepCopy()
		obj.Object["spec"], obj.Object["status"] = damage(t, obj.Object["spec"]), damage(t, obj.Object["status"])
		if fault := unsound(obj); fault != "" {
			t.Fatal(fault)
		}
	})
}

func FuzzEveryVerdictHasAReason(f *testing.F) {
	for _, obj := range samples(f) {
		data, _ := obj.MarshalJSON()
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if obj := (&unstructured.Unstructured{}); kjson.Unmarshal(data, &obj.Object) == nil && unsound(obj) != "" {
			t.Error(unsound(obj))
		}
	})
}

func damage(t *rapid.T, value any) any {
	if rapid.IntRange(0, 5).Draw(t, "damage") == 0 {
		return rapid.SampledFrom([]any{nil, "text", int64(-1), 1.5, true, []any{nil, "x"}, map[string]any{}}).Draw(t, "value")
	}
	switch value := value.(type) {
	case map[string]any:
		for _, key := range sortedKeys(value) {
			value[key] = damage(t, value[key])
		}
	case []any:
		for i := range value {
			value[i] = damage(t, value[i])
		}
	}
	return value
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
