package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/yaml"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/harness"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

const argoManager = "argocd-controller"

// argoWorkload is what Headway knows a running Argo CD by.
func argoWorkload(component string, replicas int) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata:
  name: argocd-%[1]s
  labels: {app.kubernetes.io/name: argocd-%[1]s}
spec:
  replicas: %[2]d
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec: {containers: [{name: main, image: "argocd:3"}]}
`, component, replicas)
}

func webWithEnv(names ...string) string {
	web := harness.Deployment("web", "shop:1") + "        env:\n"
	for _, name := range names {
		web += fmt.Sprintf("        - {name: %s, value: x}\n", name)
	}
	return web
}

// applyAsArgo writes a Deployment as Argo CD's controller does: marked, under its manager, by one of its two kinds of apply.
func applyAsArgo(t *testing.T, app *harness.App, manifest string, serverSide bool) {
	t.Helper()
	obj := &unstructured.Unstructured{}
	scope.Check(t, yaml.Unmarshal([]byte(manifest), obj))
	obj.SetNamespace(app.Namespace)
	annotations := map[string]string{api.AnnotationTrackingID: fmt.Sprintf("%s:apps/Deployment:%s/%s", app.Name, app.Namespace, obj.GetName())}
	obj.SetAnnotations(annotations)
	deployments := app.Resource("Deployment")
	if serverSide {
		_, err := deployments.Apply(t.Context(), obj.GetName(), obj, metav1.ApplyOptions{FieldManager: argoManager, Force: true})
		scope.Check(t, err)
		return
	}
	annotations[corev1.LastAppliedConfigAnnotation] = string(mustJSON(t, obj))
	obj.SetAnnotations(annotations)
	live := app.Find("Deployment/" + obj.GetName())
	if live == nil {
		_, err := deployments.Create(t.Context(), obj, metav1.CreateOptions{FieldManager: argoManager})
		scope.Check(t, err)
		return
	}
	schema, err := strategicpatch.NewPatchMetaFromStruct(appsv1.Deployment{})
	scope.Check(t, err)
	last := []byte(live.GetAnnotations()[corev1.LastAppliedConfigAnnotation])
	patch, err := strategicpatch.CreateThreeWayMergePatch(last, mustJSON(t, obj), mustJSON(t, live), schema, true)
	scope.Check(t, err)
	_, err = deployments.Patch(t.Context(), obj.GetName(), types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: argoManager})
	scope.Check(t, err)
}

func mustJSON(t *testing.T, obj *unstructured.Unstructured) []byte {
	t.Helper()
	text, err := json.Marshal(obj)
	scope.Check(t, err)
	return text
}

func envOfWeb(app *harness.App) (names []string) {
	var web appsv1.Deployment
	app.Read("Deployment/web", &web)
	for _, variable := range web.Spec.Template.Spec.Containers[0].Env {
		names = append(names, variable.Name)
	}
	slices.Sort(names)
	return names
}

// observerClient signs in with the password that a Headway keeps in its data directory while it may not write.
func observerClient(t *testing.T, h *harness.Headway) *harness.Client {
	t.Helper()
	password, err := os.ReadFile(filepath.Join(h.DataDir, "initial-admin-password"))
	scope.Check(t, err)
	return h.SignIn("admin", string(password))
}

// awaitShown waits until what Headway answers at a path holds all the words.
func awaitShown(h *harness.Headway, client *harness.Client, path string, words ...string) {
	h.Eventually(fmt.Sprintf("%s to show %q", path, words), func() bool {
		return harness.HoldsAll(client.Do(http.MethodGet, path, nil).Body, words...)
	})
}

func appRoute(app *harness.App, rest string) string { return "/api/v1/applications/" + app.Name + rest }

// awaitVerdict waits for Headway's own verdict, which an observer does not write to the Application.
func awaitVerdict(h *harness.Headway, client *harness.Client, app *harness.App, want api.SyncCode) {
	h.Eventually("Headway's verdict to be "+string(want), func() bool {
		var shown api.Application
		reply := client.Do(http.MethodGet, appRoute(app, ""), nil)
		return json.Unmarshal([]byte(reply.Body), &shown) == nil && shown.Status.Sync.Status == want
	})
}

func TestAnAppGoesFromArgoCDToHeadwayAndBack(t *testing.T) {
	t.Parallel()
	for name, serverSide := range map[string]bool{"client-side apply": false, "server-side apply": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := harness.Start(t, harness.Options{Setup: argoWorkload("application-controller", 1)})
			client := observerClient(t, h)
			files := harness.Files{"web.yaml": webWithEnv("A", "B"), "hook.yaml": harness.Job("migrate", "db:1", harness.Hook(api.PreSync))}
			app := h.NewApp(files, harness.SelfHeal, harness.SyncOptions(fmt.Sprintf("ServerSideApply=%t", serverSide)))
			applyAsArgo(t, app, webWithEnv("A", "B"), serverSide)
			awaitVerdict(h, client, app, api.Synced)
			before := app.Get("Deployment/web")

			if reply := client.Do(http.MethodPost, appRoute(app, "/sync"), "{}"); reply.Code != http.StatusForbidden || !strings.Contains(reply.Body, "argocd-application-controller") {
				t.Errorf("a sync beside Argo CD got %d %s; want a refusal that names its controller", reply.Code, reply.Body)
			}
			var preview model.Preview
			client.JSON(http.MethodGet, appRoute(app, "/preview/adopt"), nil, &preview)
			if writes := h.Writes(0); len(writes) > 0 || !harness.HoldsAll(strings.Join(preview.Warnings, " "), "starts no sync") {
				t.Fatalf("before adoption the preview says %q, and Headway wrote:\n%s", preview.Warnings, writes)
			}

			client.JSON(http.MethodPost, appRoute(app, "/adopt"), "{}", nil)
			app.WaitSynced()
			if writes := app.Writes(0).Real(); len(writes) > 0 || app.Get("Deployment/web").GetGeneration() != before.GetGeneration() {
				t.Fatalf("adoption touched the app's objects:\n%s", writes)
			}

			app.CommitAndWait(harness.Files{"web.yaml": webWithEnv("A", "C")})
			if got := envOfWeb(app); !slices.Equal(got, []string{"A", "C"}) {
				t.Fatalf("under Headway the variables are %v; want B gone, as it is from git", got)
			}
			app.WaitSynced()

			client.JSON(http.MethodPost, appRoute(app, "/release"), "{}", nil)
			if annotations := app.Application().Annotations; annotations[api.AnnotationSkipReconcile] != "" || annotations[api.AnnotationManaged] != "" {
				t.Errorf("the released app still has %v", annotations)
			}
			mark := app.Mark()
			app.Commit(harness.Files{"web.yaml": webWithEnv("A")})
			awaitVerdict(h, client, app, api.OutOfSync)
			applyAsArgo(t, app, webWithEnv("A"), serverSide)
			if got := envOfWeb(app); !slices.Equal(got, []string{"A"}) {
				t.Errorf("back under Argo CD the variables are %v; want C, which Headway set, gone", got)
			}
			// Handing the fields back starts a comparison, whose dry run may still be on its way.
			if writes := app.Writes(mark).Real(); len(writes) > 0 {
				t.Errorf("Headway wrote to a released app:\n%s", writes)
			}
		})
	}
}

func TestAnObserverExplainsArgoCDsStuckSyncAndWritesNothing(t *testing.T) {
	t.Parallel()
	cluster, user := sandboxtest.Shared(t), "viewer-"+sandboxtest.UniqueName(t)
	h := harness.Start(t, harness.Options{Flags: []string{"--observe"}, Credentials: cluster.User(user), Setup: fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[1]s}
rules:
- {apiGroups: [apps, batch, argoproj.io], resources: ["*"], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [pods, pods/log, events, configmaps, services, namespaces], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s}
subjects: [{kind: User, name: %[1]s}]
`, user)})
	mark, client := cluster.Mark(), observerClient(t, h)
	web := harness.Deployment("web", "shop:1.4-missing")
	app := h.NewApp(harness.Files{"web.yaml": web}, harness.SelfHeal, harness.Cascade)
	applyAsArgo(t, app, web, false)
	started := metav1.Now()
	app.Update(func(obj *api.Application) {
		obj.Operation = &api.Operation{Sync: &api.SyncOperation{}, InitiatedBy: api.Initiator{Username: "ops"}}
		obj.Status.Sync.Status, obj.Status.Health.Status = api.OutOfSync, api.Progressing
		obj.Status.OperationState = &api.OperationState{Operation: *obj.Operation, Phase: api.Running, StartedAt: started, Message: "waiting for healthy state"}
	})
	awaitShown(h, client, appRoute(app, "/state"), "Argo CD's sync is waiting", "shop:1.4-missing", `"Pod"`)
	awaitShown(h, client, "/api/v1/operations?app="+app.Name, `"observed":true`, `"Running"`, `"ops"`)
	awaitShown(h, client, appRoute(app, "/resource-tree"), "ReplicaSet", "Pod")
	awaitShown(h, client, "/apps", app.Name)

	app.Update(func(obj *api.Application) {
		obj.Operation, obj.Status.OperationState.Phase, obj.Status.OperationState.FinishedAt = nil, api.Failed, &started
	})
	awaitShown(h, client, "/api/v1/operations?app="+app.Name, `"observed":true`, `"Failed"`)

	app.Patch("Deployment/web", `{"metadata":{"finalizers":["example.com/hold"]}}`)
	defer app.Patch("Deployment/web", `{"metadata":{"finalizers":null}}`)
	app.DeleteApp()
	app.Delete("Deployment/web")
	awaitShown(h, client, appRoute(app, "/state"), "The deletion is blocked", "example.com/hold")

	if reply := client.Do(http.MethodDelete, appRoute(app, "?force=true"), "{}"); reply.Code != http.StatusForbidden || !strings.Contains(reply.Body, "--observe") {
		t.Errorf("a force delete got %d %s; want a refusal that names the flag", reply.Code, reply.Body)
	}
	writes, err := cluster.Writes(mark)
	if scope.Check(t, err); len(writes.By(user)) > 0 {
		t.Errorf("the observer tried to write:\n%s", writes.By(user))
	}
}

func TestAdoptionIsRefusedWhenAParentWouldUndoIt(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Setup: argoWorkload("application-controller", 1)})
	client := observerClient(t, h)
	child := h.NewApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")})
	manifest, err := yaml.Marshal(h.Application(child.Name, child.Repo.URL))
	scope.Check(t, err)
	parent := h.NewApp(harness.Files{"child.yaml": string(manifest)}, harness.SyncOptions("Replace=true"))
	awaitVerdict(h, client, parent, api.OutOfSync)
	awaitVerdict(h, client, child, api.OutOfSync)

	reply := client.Do(http.MethodPost, appRoute(child, "/adopt"), "{}")
	if reply.Code == http.StatusOK || !harness.HoldsAll(reply.Body, parent.Name, "in git", api.AnnotationManaged) {
		t.Errorf("got %d %s; want a refusal that names the parent and the edit to make", reply.Code, reply.Body)
	}
}

func TestAdoptingAGeneratedAppMakesItsSetKeepTheAnnotations(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Setup: harness.Documents(argoWorkload("application-controller", 1), argoWorkload("applicationset-controller", 1), `
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: fleet}
spec:
  generators: [{list: {elements: [{name: other}]}}]
  preservedFields: {annotations: [team]}
  template:
    metadata: {name: "{{name}}"}
    spec: {project: default, destination: {name: in-cluster}}
`)})
	client := observerClient(t, h)
	app := h.NewApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, func(obj *api.Application) {
		obj.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(h.Kube.Get("ApplicationSet/fleet"), api.ApplicationSetKind)}
	})
	awaitVerdict(h, client, app, api.OutOfSync)
	client.JSON(http.MethodPost, appRoute(app, "/adopt"), "{}", nil)
	app.MustSync()

	kept, _, _ := unstructured.NestedStringSlice(h.Kube.Get("ApplicationSet/fleet").Object, "spec", "preservedFields", "annotations")
	if !harness.HoldsAll(strings.Join(kept, " "), "team", api.AnnotationSkipReconcile, api.AnnotationManaged) {
		t.Errorf("the set preserves %v; want its own key and both of the adoption's", kept)
	}
	if apps := h.Applications(); len(apps) != 1 {
		t.Errorf("there are %d apps; want the set left to Argo CD", len(apps))
	}
}

func TestTheAppThatInstalledArgoCDNeitherRevivesItNorRemovesTheSettings(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{})
	files := harness.Files{"controller.yaml": argoWorkload("application-controller", 0), "cm.yaml": harness.Settings(nil), "a.yaml": harness.ConfigMap("a", "1")}
	app := h.SyncedApp(files, harness.SelfHeal, func(obj *api.Application) { obj.Spec.Destination.Namespace = h.Namespace })

	app.Commit(harness.Files{"controller.yaml": argoWorkload("application-controller", 1)})
	app.WaitCondition(api.SyncError, "Argo CD's controller")
	wait := app.StartSync()
	app.WaitCause("RevivesArgo")
	h.Admin().JSON(http.MethodDelete, appRoute(app, "/operation"), "{}", nil)
	wait()
	if replicas, _, _ := unstructured.NestedInt64(app.Get("Deployment/argocd-application-controller").Object, "spec", "replicas"); replicas != 0 {
		t.Fatalf("Argo CD's controller has %d replicas; want it left stopped", replicas)
	}

	app.Replace(harness.Files{"a.yaml": harness.ConfigMap("a", "1")})
	app.WaitCause("Confirmation", "argocd-cm")
	if !app.Exists("ConfigMap/argocd-cm") {
		t.Fatal("the settings were pruned with no confirmation")
	}
	h.Admin().JSON(http.MethodPost, appRoute(app, "/confirm-deletion"), "{}", nil)
	app.WaitGone("ConfigMap/argocd-cm")
}

func TestAnAppIsNotHandedBackWhileItsObjectsCannotBeRead(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Proxied: true})
	app := h.SyncedApp(harness.Files{"web.yaml": harness.Service("web")},
		harness.Annotate(api.AnnotationSkipReconcile, "true"), harness.Annotate(api.AnnotationManaged, "true"))
	h.Stop()
	fault := h.Proxy.Fail(faultproxy.Resource("services"), http.StatusInternalServerError)
	h.Start()
	app.WaitCondition(api.ComparisonError, "Service")
	if reply := h.Admin().Do(http.MethodPost, app.Route("/release"), "{}"); reply.Code == http.StatusOK || !strings.Contains(reply.Body, "Service") {
		t.Fatalf("got %d %s; want a refusal that names the kind", reply.Code, reply.Body)
	}

	fault.End()
	h.Eventually("the release", func() bool { return h.Admin().Do(http.MethodPost, app.Route("/release"), "{}").Code == http.StatusOK })
	if !slices.ContainsFunc(app.Get("Service/web").GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == argoManager }) {
		t.Errorf("the Service's managers are %v; want %s", app.Get("Service/web").GetManagedFields(), argoManager)
	}
}
