package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/harness"
	"headway/test/sandbox/sandboxtest"
)

// podsWith returns the Deployment web. Container and pod are the insides of YAML flow mappings.
func podsWith(container, pod string) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, annotations: {sandbox/log: its last words}}
    spec: {containers: [{name: main, %s}], %s}
`, container, pod)
}

func claimWith(spec string) string {
	return `apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, ` + spec + "}"
}

// deadWebhook guards one verb on one resource in the app's namespace, through a Service that has no pods.
func deadWebhook(app *harness.App, verb, resource string) string {
	return fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
- name: guard.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {namespace: %[1]s, name: guard, port: 80}}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [%[2]s], resources: [%[3]s]}]
`, app.Name, verb, resource)
}

// inFirstWave makes an app whose sync has to wait for these manifests.
func inFirstWave(h *harness.Headway, manifests ...string) *harness.App {
	return h.NewApp(harness.Files{"first.yaml": harness.Documents(manifests...), "later.yaml": harness.ConfigMap("later", "1", harness.Wave(1))})
}

func TestAStuckSyncNamesItsCause(t *testing.T) {
	t.Parallel()
	const fine = "image: shop:1"
	const noPods = "apiVersion: v1\nkind: ResourceQuota\nmetadata: {name: small, annotations: {argocd.argoproj.io/sync-wave: '-1'}}\nspec: {hard: {pods: 0}}"
	const balancer = "apiVersion: v1\nkind: Service\nmetadata: {name: web}\nspec: {type: LoadBalancer, allocateLoadBalancerNodePorts: false, ports: [{port: 80}]}"
	for name, test := range map[string]struct{ manifests, words []string }{
		"image":  {[]string{podsWith("image: shop:1.4-missing", "")}, []string{"Deployment web > Pod web-", "> image shop:1.4-missing not found"}},
		"crash":  {[]string{podsWith("image: shop:crash", "")}, []string{"> container main keeps crashing with exit code 1"}},
		"memory": {[]string{podsWith("image: shop:oom, resources: {limits: {memory: 64Mi}}", "")}, []string{"ran out of memory (limit 64Mi)"}},
		"room":   {[]string{podsWith(fine+", resources: {requests: {cpu: 100}}", "")}, []string{"cannot be scheduled", "Insufficient cpu"}},
		"quota":  {[]string{noPods, podsWith(fine, "")}, []string{"Deployment web > cannot create pods: ResourceQuota small is used up"}},
		"secret": {[]string{podsWith(fine+", envFrom: [{secretRef: {name: db}}]", "")}, []string{"> Secret db does not exist"}},
		"configmap": {
			[]string{podsWith(fine+", volumeMounts: [{name: v, mountPath: /v}]", "volumes: [{name: v, configMap: {name: files}}]")},
			[]string{"> ConfigMap files does not exist"},
		},
		"account":  {[]string{podsWith(fine, "serviceAccountName: runner")}, []string{"ServiceAccount runner does not exist"}},
		"probe":    {[]string{podsWith("image: shop:unready, readinessProbe: {httpGet: {port: 80}}", "")}, []string{"fails its readiness probe", "503"}},
		"claim":    {[]string{claimWith("storageClassName: absent")}, []string{"PersistentVolumeClaim data > is not bound: StorageClass absent does not exist"}},
		"balancer": {[]string{balancer}, []string{"Service web > has no load balancer address"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			app := inFirstWave(harness.Shared(t), test.manifests...)
			app.StartSync()
			if op := app.WaitMessage(test.words...); op.Phase != api.Running || app.Exists("ConfigMap/later") {
				t.Errorf("the sync did not wait:\n%s", op.Timeline())
			}
		})
	}
}

func TestADeadWebhookIsNamed(t *testing.T) {
	t.Parallel()
	for resource, words := range map[string]string{"configmaps": "/later could not be written", "pods": "Deployment web > cannot create pods"} {
		t.Run(resource, func(t *testing.T) {
			t.Parallel()
			app := inFirstWave(harness.Shared(t), podsWith("image: shop:1", ""))
			app.Apply(harness.Documents(harness.Service("guard"), deadWebhook(app, "CREATE", resource)))
			t.Cleanup(func() { app.Delete("ValidatingWebhookConfiguration/" + app.Name) })
			awaitAdmission(t, app, resource, "guard.example.com")
			app.StartSync()
			app.WaitMessage(words, "admission webhook guard.example.com does not answer: no endpoints")
		})
	}
}

// awaitAdmission waits until the API server has begun to refuse new objects of a resource.
func awaitAdmission(t *testing.T, app *harness.App, resource, refusal string) {
	t.Helper()
	probe := sandboxtest.Parse(t, harness.ConfigMap("probe", "1"))[0]
	if resource == "pods" {
		probe = sandboxtest.Parse(t, "apiVersion: v1\nkind: Pod\nmetadata: {name: probe}\nspec: {containers: [{name: main, image: shop}]}")[0]
	}
	sandboxtest.Eventually(t, "admission to take effect", func() bool {
		_, err := app.Resource(probe.GetKind()).Create(t.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err != nil && strings.Contains(err.Error(), refusal)
	})
}

func TestAPruneNamesTheFinalizerThatHoldsIt(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).SyncedApp(harness.Files{"old.yaml": harness.ConfigMap("old", "1"), "later.yaml": harness.ConfigMap("later", "1", harness.Wave(1))})
	app.Patch("ConfigMap/old", `{"metadata": {"finalizers": ["example.com/backup"]}}`)
	app.Remove("old.yaml")
	app.WaitStatus(api.OutOfSync)
	wait := app.StartSync(harness.Prune)
	app.WaitMessage("ConfigMap old > is held by the finalizer example.com/backup")
	app.WaitRecord("offer to force that object, and not the app", func(op *model.Operation) bool {
		return op.Wait != nil && offers(op.Wait.Cause, model.RemedyForceDelete) &&
			!slices.ContainsFunc(op.Wait.Cause.Remedies, func(r model.Remedy) bool { return r.Action == model.RemedyForceDelete && r.Ref.Name != "old" })
	})
	app.Patch("ConfigMap/old", `{"metadata": {"finalizers": null}}`)
	if op := wait(); op.Phase != api.Succeeded {
		t.Errorf("once freed:\n%s", op.Timeline())
	}
}

func TestEvidenceOutlivesThePod(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	app := inFirstWave(h, podsWith("image: shop:crash", ""))
	wait := app.StartSync()
	app.WaitCause("CrashLoop")
	h.Admin().JSON(http.MethodDelete, "/api/v1/applications/"+app.Name+"/operation", nil, nil)
	op := wait()
	if status := fmt.Sprint(h.Kube.Get("Application/" + app.Name).Object); strings.Contains(status, "its last words") {
		t.Errorf("the Application's status holds log lines: %s", status)
	}
	app.Delete("Deployment/web")
	h.Eventually("the pod to go", func() bool { return len(app.List("Pod")) == 0 })
	if kept := h.Admin().Get("/api/v1/operations/" + op.ID()); !harness.HoldsAll(kept, "its last words", "exit code 1") {
		t.Errorf("the history has lost the evidence: %s", kept)
	}
}

func TestABlockedDeletionNamesItsCause(t *testing.T) {
	t.Parallel()
	t.Run("claim", func(t *testing.T) {
		t.Parallel()
		app := harness.Shared(t).SyncedApp(harness.Files{"claim.yaml": claimWith("")}, harness.Cascade)
		app.Apply("apiVersion: v1\nkind: Pod\nmetadata: {name: debug}\nspec: {containers: [{name: main, image: shop}], volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}")
		sandboxtest.Eventually(t, "the pod to get a node", func() bool { return app.Get("Pod/debug").Object["spec"].(map[string]any)["nodeName"] != nil })
		app.DeleteApp()
		app.WaitMessage("PersistentVolumeClaim data > is still used by Pod debug")
		app.Delete("Pod/debug")
		app.WaitAppGone()
	})
	t.Run("namespace", func(t *testing.T) {
		t.Parallel()
		app := harness.Shared(t).SyncedApp(harness.Files{"namespace.yaml": "apiVersion: v1\nkind: Namespace\nmetadata: {name: __APP__}"}, harness.Cascade)
		app.Apply("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: stray, finalizers: [example.com/backup]}")
		app.DeleteApp()
		app.WaitMessage("Namespace " + app.Name + " > ConfigMap stray > is held by the finalizer example.com/backup")
		app.Patch("ConfigMap/stray", `{"metadata": {"finalizers": null}}`)
		app.WaitAppGone()
	})
	t.Run("webhook", func(t *testing.T) {
		t.Parallel()
		app := harness.Shared(t).SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, harness.Cascade)
		app.Apply(harness.Documents(harness.Service("guard"), deadWebhook(app, "CREATE, DELETE", "configmaps")))
		awaitAdmission(t, app, "configmaps", "guard.example.com")
		app.DeleteApp()
		app.WaitMessage("ConfigMap a", "admission webhook guard.example.com does not answer")
		app.Delete("ValidatingWebhookConfiguration/" + app.Name)
		app.WaitAppGone()
	})
}
