package diagnose_test

import (
	"fmt"
	"strings"
	"testing"

	"headway/syncer/internal/diagnose"
	"headway/syncer/model"
	"headway/test/sandbox/kubelet"
	"headway/test/sandbox/sandboxtest"
)

func TestWhyAnObjectIsNotHealthy(t *testing.T) {
	const fine = "image: shop:1"
	deployment := func(container, pod string) string { return workload("Deployment", container, pod) }
	noPods := object("v1", "ResourceQuota", "name: small", "spec: {hard: {pods: 0}}")
	for name, test := range map[string]struct {
		manifests, object string
		want              expected
	}{
		"image": {deployment("image: shop:1.4-missing", ""), "Deployment/web",
			expected{code: "ImagePull", says: "Deployment web > Pod web-… > image shop:1.4-missing not found", blocker: true, evidence: "Event Failed"}},
		"image of an init container": {workload("DaemonSet", fine, "initContainers: [{name: init, image: 'init:missing'}]"), "DaemonSet/web",
			expected{code: "ImagePull", says: "DaemonSet web > Pod web-… > image init:missing not found", blocker: true}},
		"crash": {deployment("image: shop:crash", ""), "Deployment/web",
			expected{code: "CrashLoop", says: "container main keeps crashing with exit code 1", blocker: true, evidence: "last words", action: model.RemedyLogs}},
		"memory": {deployment("image: shop:oom, resources: {limits: {memory: 64Mi}}", ""), "Deployment/web",
			expected{code: "OutOfMemory", says: "container main ran out of memory (limit 64Mi)", blocker: true, evidence: "OOMKilled"}},
		"probe": {deployment("image: shop:unready, readinessProbe: {httpGet: {port: 80}}", ""), "Deployment/web",
			expected{code: "Probe", says: "container main fails its readiness probe: ", evidence: "Event Unhealthy"}},
		"no room": {deployment(fine+", resources: {requests: {cpu: 100}}", ""), "Deployment/web",
			expected{code: "Unschedulable", says: "cannot be scheduled: 0/1 nodes are available: 1 Insufficient cpu", blocker: true}},
		"scheduling gate": {deployment(fine, "schedulingGates: [{name: example.com/queue}]"), "Deployment/web",
			expected{code: "Unschedulable", says: "scheduling gate example.com/queue"}},
		"quota": {noPods + deployment(fine, ""), "Deployment/web",
			expected{code: "Quota", says: "Deployment web > cannot create pods: ResourceQuota small is used up: needs pods=1", blocker: true, evidence: "exceeded quota"}},
		"quota of a Job": {noPods + workload("Job", fine, ""), "Job/web", expected{code: "Quota", says: "Job web > cannot create pods", blocker: true}},
		"ServiceAccount": {workload("StatefulSet", fine, "serviceAccountName: runner"), "StatefulSet/web",
			expected{code: "MissingObject", says: "cannot create pods: ServiceAccount runner does not exist", blocker: true, evidence: "FailedCreate"}},
		"PriorityClass": {deployment(fine, "priorityClassName: absent"), "Deployment/web",
			expected{code: "MissingObject", says: "PriorityClass absent does not exist", blocker: true}},
		"Secret in env": {deployment(fine+", envFrom: [{secretRef: {name: db}}]", ""), "Deployment/web",
			expected{code: "MissingObject", says: "> Secret db does not exist", blocker: true}},
		"key in env": {object("v1", "ConfigMap", "name: db", "") + deployment(fine+", env: [{name: A, valueFrom: {configMapKeyRef: {name: db, key: host}}}]", ""), "Deployment/web",
			expected{code: "MissingObject", says: "> ConfigMap db has no key host", blocker: true}},
		"ConfigMap as a volume": {deployment(fine+", volumeMounts: [{name: v, mountPath: /v}]", "volumes: [{name: v, configMap: {name: files}}]"), "Deployment/web",
			expected{code: "MissingObject", says: "> ConfigMap files does not exist", blocker: true, evidence: "FailedMount"}},
		"no claim": {deployment(fine, mountsClaim), "Deployment/web",
			expected{code: "MissingObject", says: "> PersistentVolumeClaim data does not exist", blocker: true}},
		"no class": {claim("storageClassName: absent") + deployment(fine, mountsClaim), "Deployment/web",
			expected{code: "UnboundClaim", says: "Pod web-… > PersistentVolumeClaim data > is not bound: StorageClass absent does not exist", blocker: true}},
		"no volume": {claim(`storageClassName: ""`), "PersistentVolumeClaim/data", expected{code: "UnboundClaim", says: "no PersistentVolume fits", blocker: true}},
		"load balancer": {object("v1", "Service", "name: web", "spec: {type: LoadBalancer, allocateLoadBalancerNodePorts: false, ports: [{port: 80}]}"), "Service/web",
			expected{code: "NoAddress", says: "Service web > has no load balancer address"}},
		"ingress": {object("networking.k8s.io/v1", "Ingress", "name: web", "spec: {ingressClassName: absent, rules: [{host: shop.example}]}"), "Ingress/web",
			expected{code: "NoAddress", says: "IngressClass absent does not exist"}},
		"failed Job": {workload("Job", "image: db:fail", ""), "Job/web",
			expected{code: "Exited", says: "Job web > Pod web-… > container main failed with exit code 1", evidence: "last words"}},
		"long Job": {workload("Job", "image: db:hang", ""), "Job/web", expected{code: "Running", says: "container main is still running", evidence: "last words"}},
		"long init container": {deployment(fine, "initContainers: [{name: wait, image: 'init:hang'}]"), "Deployment/web",
			expected{code: "Running", says: "init container wait is still running"}},
		"paused": {strings.Replace(deployment(fine, ""), "spec:\n", "spec:\n  paused: true\n", 1), "Deployment/web", expected{code: "Suspended", says: "paused"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newFixture(t)
			s.Apply(test.manifests)
			if got := s.awaitHealth(test.object, test.want); strings.Contains(got.String(), "last words") {
				t.Errorf("the summary quotes the log: %s", got)
			}
		})
	}
}

func TestOnlyTheNewestPodsAreBlamed(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.Apply(workload("Deployment", "image: shop:missing", ""))
	s.awaitHealth("Deployment/web", expected{code: "ImagePull", blocker: true})
	s.Apply(workload("Deployment", "image: shop:2", "initContainers: [{name: wait, image: 'init:hang'}]"))
	s.awaitHealth("Deployment/web", expected{code: "Running", says: "init container wait"})
}

func TestAStatefulSetThatWaitsForItsOldBrokenPod(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.Apply(workload("StatefulSet", "image: db:missing", ""))
	s.awaitHealth("StatefulSet/web", expected{code: "ImagePull", blocker: true})
	s.Apply(workload("StatefulSet", "image: db:2", ""))
	s.awaitHealth("StatefulSet/web", expected{code: "OldPod", says: "Pod web-0 > has the old spec…db:missing", blocker: true, action: model.RemedyDeleteResource})
	s.Delete("Pod/web-0")
	s.awaitHealth("StatefulSet/web", expected{code: "Healthy"})
}

func TestClaimsByTheirClass(t *testing.T) {
	t.Parallel()
	for mode, test := range map[string]struct {
		provisioner string
		want        expected
	}{
		"WaitForFirstConsumer": {kubelet.Provisioner, expected{code: "AwaitsFirstPod", says: "waits for its first pod"}},
		"Immediate":            {"example.com/absent", expected{code: "UnboundClaim", says: "the provisioner example.com/absent has not made a volume"}},
	} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			s := newFixture(t)
			s.Apply(object("storage.k8s.io/v1", "StorageClass", "name: "+s.Namespace, "provisioner: "+test.provisioner+"\nvolumeBindingMode: "+mode) +
				claim("storageClassName: "+s.Namespace))
			s.awaitHealth("PersistentVolumeClaim/data", test.want)
			if got := diagnose.AwaitsFirstPod(t.Context(), s.view, s.ref("PersistentVolumeClaim/data")); got != (mode != "Immediate") {
				t.Errorf("AwaitsFirstPod = %t", got)
			}
		})
	}
}

func TestAHookThatSucceededLeavesItsLog(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.Apply(workload("Job", "image: db:1", ""))
	s.awaitHealth("Job/web", expected{code: "Healthy"})
	if got := diagnose.HookLog(t.Context(), s.view, s.ref("Job/web")); len(got) != 1 || !got[0].Log || !strings.Contains(got[0].Text, "last words") {
		t.Errorf("got %+v", got)
	}
}

func TestTheChainLeadsThroughACustomResourceAndSurvivesARingOfOwners(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	group := sandboxtest.UniqueName(t) + ".example.com"
	s.Apply(widgetDefinition(group))
	ownedBy := func(name string) string {
		return fmt.Sprintf(`{"metadata": {"ownerReferences": [{"apiVersion": "%s/v1", "kind": "Widget", "name": %q, "uid": %q}]}}`, group, name, s.UID("Widget."+group+"/"+name))
	}
	const notReady = `status: {conditions: [{type: Ready, status: "False", message: waiting for pods}]}`
	s.Apply(object(group+"/v1", "Widget", "name: one", notReady) + object(group+"/v1", "Widget", "name: two", notReady))
	one, two := "Widget."+group+"/one", "Widget."+group+"/two"
	s.awaitHealth(one, expected{code: "Unhealthy", says: "Widget one > waiting for pods"})

	s.Apply(workload("Deployment", "image: shop:missing", ""))
	s.Patch(one, ownedBy("two"))
	s.Patch(two, ownedBy("one"))
	s.Patch("Deployment/web", ownedBy("two"))
	if err := s.view.Watch(t.Context(), []model.Ref{s.ref(one), s.ref("Deployment/web")}); err != nil {
		t.Fatal(err)
	}
	s.awaitHealth(one, expected{code: "ImagePull", says: "Widget one > Widget two > Deployment web > Pod web-… not found", blocker: true})
}

func TestAJobThatPassesItsDeadline(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.Apply(strings.Replace(workload("Job", "image: db:hang", ""), "spec:\n", "spec:\n  activeDeadlineSeconds: 1\n", 1))
	s.awaitHealth("Job/web", expected{code: "Exited", says: "Job web > ran longer than its activeDeadlineSeconds"})
}

func TestAHookIsIdleOnlyWithNoPodAtWork(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.Apply(workload("Job", "image: 'job:missing'", ""))
	job := s.Get("Job/web")
	idle := func() bool { return diagnose.Idle(t.Context(), s.view, nil, s.ref("Job/web")) }
	if err := s.view.Watch(t.Context(), []model.Ref{s.ref("Job/web")}); err != nil {
		t.Fatal(err)
	}
	sandboxtest.Eventually(t, "the Job to be idle", idle)
	s.Apply(object("v1", "Pod", fmt.Sprintf("name: busy, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: web, uid: %s}]", job.GetUID()),
		"spec: {restartPolicy: Never, containers: [{name: main, image: 'job:hang'}]}"))
	sandboxtest.Eventually(t, "its second pod to count", func() bool { return !idle() })
	s.awaitHealth("Job/web", expected{code: "ImagePull", blocker: true})
}
