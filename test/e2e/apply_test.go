package e2e

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

// inBothApplyModes runs a test with the default apply, and with server-side apply.
func inBothApplyModes(t *testing.T, test func(t *testing.T, mode harness.AppOption)) {
	t.Helper()
	for _, option := range []string{"ServerSideApply=false", "ServerSideApply=true"} {
		t.Run(option, func(t *testing.T) {
			t.Parallel()
			test(t, harness.SyncOptions(option))
		})
	}
}

// printedField prints a field of a live object, such as "spec.replicas".
func printedField(app *harness.App, ref, path string) string {
	value, _, _ := unstructured.NestedFieldNoCopy(app.Get(ref).Object, strings.Split(path, ".")...)
	return fmt.Sprint(value)
}

func wantField(t *testing.T, app *harness.App, ref, path, want string) {
	t.Helper()
	if got := printedField(app, ref, path); got != want {
		t.Errorf("%s of %s is %s, want %s", path, ref, got, want)
	}
}

// comparedAgain returns the app after a comparison that trusts no cached verdict.
func comparedAgain(app *harness.App) *api.Application {
	app.Update(harness.Annotate(api.AnnotationRefresh, "hard"))
	return app.WaitFor("be compared again", func(app *api.Application) bool { return app.Annotations[api.AnnotationRefresh] == "" })
}

func wantSyncedAgain(t *testing.T, app *harness.App) *api.Application {
	t.Helper()
	compared := comparedAgain(app)
	if compared.Status.Sync.Status != api.Synced {
		t.Errorf("the app is %s, want Synced", compared.Status.Sync.Status)
	}
	return compared
}

// gizmoCRD has a version for each set of properties of spec, and stores the last.
func gizmoCRD(properties ...string) string {
	var versions []string
	for i, spec := range properties {
		versions = append(versions, fmt.Sprintf(`{name: v%d, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {%s}}}}}}`, i+1, i == len(properties)-1, spec))
	}
	return `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gizmos.__APP__.example.com}
spec: {group: __APP__.example.com, scope: Namespaced, names: {kind: Gizmo, plural: gizmos}, versions: [` + strings.Join(versions, ", ") + "]}\n"
}

func gizmo(version, spec string) string {
	return "apiVersion: __APP__.example.com/" + version + "\nkind: Gizmo\nmetadata: {name: g}\nspec: {" + spec + "}\n"
}

func gizmoRef(app *harness.App) string { return "Gizmo." + app.Name + ".example.com/g" }

func TestAnUnknownFieldIsLeftOutAndNamed(t *testing.T) {
	t.Parallel()
	web := func(context string) harness.Files {
		return oneFile(strings.Replace(idleWeb("", "")["web.yaml"], "env: []", "securityContext: {"+context+"}", 1))
	}
	app := harness.Shared(t).NewApp(web("enabled: true, runAsUser: 1"))
	app.MustSync()
	app.WaitCondition(api.ManifestWarning, "Deployment", "containers[0].securityContext.enabled")
	app.Commit(web("enabled: {nested: true}, runAsUser: 2"))
	app.MustSync()
	if web, _ := liveWeb(app); *web.Spec.Template.Spec.Containers[0].SecurityContext.RunAsUser != 2 || len(wantSyncedAgain(t, app).Status.Conditions) != 1 {
		t.Errorf("the container is %+v, want the new user and still a warning", web.Spec.Template.Spec.Containers[0])
	}
	app.Commit(web("runAsUser: 2"))
	app.WaitFor("lose its warning", func(app *api.Application) bool { return harness.Settled(app) && len(app.Status.Conditions) == 0 })
}

func TestANullThatTheSchemaLacksIsApplied(t *testing.T) {
	t.Parallel()
	inBothApplyModes(t, func(t *testing.T, mode harness.AppOption) {
		files := func(size string) harness.Files {
			return oneFile(gizmoCRD("size: {type: integer}, template: {type: object, properties: {metadata: {type: object, properties: {name: {type: string}}}}}"),
				gizmo("v1", "size: "+size+", template: {metadata: {creationTimestamp: null, name: a}}"))
		}
		app := harness.Shared(t).NewApp(files("1"), mode)
		app.MustSync()
		app.Commit(files("2"))
		app.MustSync()
		wantField(t, app, gizmoRef(app), "spec", "map[size:2 template:map[metadata:map[name:a]]]")
		if conditions := wantSyncedAgain(t, app).Status.Conditions; len(conditions) > 0 {
			t.Errorf("the conditions are %v", conditions)
		}
	})
}

func TestABindingFollowsItsRole(t *testing.T) {
	t.Parallel()
	files := func(role, subject string) harness.Files {
		const binding = `apiVersion: rbac.authorization.k8s.io/v1
kind: %s
metadata: {name: __APP__}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %s}
subjects: [{kind: %s, name: nobody, namespace: __APP__}]`
		return oneFile(fmt.Sprintf(binding, "RoleBinding", role, subject), fmt.Sprintf(binding, "ClusterRoleBinding", role, subject))
	}
	app := harness.Shared(t).SyncedApp(files("view", "ServiceAccount"))
	app.Commit(files("edit", "Misspelt"))
	wantEnd(t, app.Sync(), api.Failed, "subjects")
	app.Commit(files("edit", "ServiceAccount"))
	app.MustSync(harness.DryRun)
	if deletes := app.Writes(0).Deletes(); len(deletes) > 0 {
		t.Errorf("an invalid manifest or a dry run deleted:\n%s", deletes)
	}
	app.MustSync()
	for _, kind := range []string{"RoleBinding", "ClusterRoleBinding"} {
		var binding rbacv1.RoleBinding
		if app.Read(kind+"/"+app.Name, &binding); binding.RoleRef.Name != "edit" || len(binding.Subjects) != 1 {
			t.Errorf("the %s is %+v", kind, binding)
		}
	}
	wantSyncedAgain(t, app)
}

func TestAFieldThatGitDropsGoesWhoeverElseSetIt(t *testing.T) {
	t.Parallel()
	inBothApplyModes(t, func(t *testing.T, mode harness.AppOption) {
		app := harness.Shared(t).SyncedApp(idleWeb("", "{name: A, value: a}"), harness.AutoSync, mode)
		const setEnv = `{"spec": {"template": {"spec": {"containers": [{"name": "web", "env": [{"name": "DEBUG", "value": "1"}, {"name": "THEIRS"}]}]}}}}`
		_, err := app.Resource("Deployment").Patch(t.Context(), "web", types.StrategicMergePatchType, []byte(setEnv), metav1.PatchOptions{FieldManager: "kubectl-set"})
		scope.Check(t, err)
		// In the live order, so that no value differs and only the record has to change.
		app.Commit(idleWeb("", `{name: DEBUG, value: "1"}, {name: A, value: a}`))
		app.WaitSynced()
		app.Commit(idleWeb("", "{name: A, value: a}"))
		app.WaitSynced()
		if _, env := liveWeb(app); env != "THEIRS=;A=a;" {
			t.Errorf("the variables are %s, want DEBUG gone and the others kept", env)
		}
	})
}

func TestFieldsGoFromADeploymentThatRepeatsAPort(t *testing.T) {
	t.Parallel()
	inBothApplyModes(t, func(t *testing.T, mode harness.AppOption) {
		web := strings.Replace(idleWeb("", "")["web.yaml"], "env: []", "ports: [{name: http, containerPort: 80}, {name: metrics, containerPort: 80}]", 1)
		more := strings.NewReplacer("{name: web}", "{name: web, annotations: {team: shop}}", "spec: {containers", "spec: {nodeSelector: {disk: ssd}, containers")
		app := harness.Shared(t).SyncedApp(oneFile(more.Replace(web)), harness.AutoSync, mode)
		app.Commit(oneFile(web))
		app.WaitSynced()
		if live, _ := liveWeb(app); live.Annotations["team"] != "" || len(live.Spec.Template.Spec.NodeSelector) > 0 || len(live.Spec.Template.Spec.Containers[0].Ports) != 2 {
			t.Errorf("the annotation is %q and the pod %+v, want both ports and neither field", live.Annotations["team"], live.Spec.Template.Spec)
		}
	})
}

func TestAVariableMayBuildOnItsOwnEarlierValue(t *testing.T) {
	t.Parallel()
	inBothApplyModes(t, func(t *testing.T, mode harness.AppOption) {
		app := harness.Shared(t).SyncedApp(idleWeb("", "{name: OPTS, value: -a}"), harness.AutoSync, mode)
		for _, step := range [][2]string{
			{`{name: OPTS, value: -a}, {name: OPTS, value: "$(OPTS) -b"}`, "OPTS=-a;OPTS=$(OPTS) -b;"},
			{`{name: OPTS, value: -c}, {name: X}, {name: OPTS, value: "$(OPTS) -b"}`, "OPTS=-c;X=;OPTS=$(OPTS) -b;"},
			{`{name: OPTS, value: -d}`, "OPTS=-d;"},
		} {
			app.Commit(idleWeb("", step[0]))
			conditions := app.WaitSynced().Status.Conditions
			if _, env := liveWeb(app); env != step[1] || len(conditions) > 0 {
				t.Fatalf("the variables are %s and the conditions %v, want %s and none", env, conditions, step[1])
			}
		}
	})
}

func TestAnObjectMovesToANewVersionOfItsKind(t *testing.T) {
	t.Parallel()
	inBothApplyModes(t, func(t *testing.T, mode harness.AppOption) {
		const size = "size: {type: integer}, old: {type: boolean}"
		app := harness.Shared(t).SyncedApp(oneFile(gizmoCRD(size), gizmo("v1", "size: 1, old: true")), mode)
		app.Patch(gizmoRef(app), "metadata: {labels: {edited: by-hand}}")
		crd := gizmoCRD(size, size+", colour: {type: string, default: red}")
		for _, spec := range []string{"size: 2, old: true", "size: 3"} {
			app.Commit(oneFile(crd, gizmo("v2", spec)))
			app.MustSync()
			wantSyncedAgain(t, app)
		}
		wantField(t, app, gizmoRef(app), "spec.size", "3")
		wantField(t, app, gizmoRef(app), "spec.old", "<nil>")
	})
}

func TestAPartialManifestChangesOnlyItsFields(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).NewApp(oneFile("apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {replicas: 1}"), harness.SyncOptions("ServerSideApply=true"))
	createWeb(t, app, idleWeb("minReadySeconds: 0, revisionHistoryLimit: 3,", "{name: A, value: a}"), "kubectl-client-side-apply", true)
	before, _ := liveWeb(app)
	app.MustSync()
	app.MustSync()
	before.Spec.Replicas = new(int32(1))
	if after, _ := liveWeb(app); !reflect.DeepEqual(after.Spec, before.Spec) {
		t.Errorf("more than replicas changed:\n%s", cmp.Diff(before.Spec, after.Spec))
	}
	wantSyncedAgain(t, app)
}

func TestAWorkloadThatGetsAnAutoscalerNeverShrinks(t *testing.T) {
	t.Parallel()
	inBothApplyModes(t, func(t *testing.T, mode harness.AppOption) {
		workloads := func(replicas string) (all []string) {
			for _, name := range []string{"hpa", "scaler", "by-hand", "plain"} {
				all = append(all, strings.Replace(harness.Deployment(name, "shop:1"), "\nspec:\n", "\nspec:\n"+replicas, 1))
			}
			return append(all, gizmoCRD("scaleTargetRef: {type: object, x-kubernetes-preserve-unknown-fields: true}"))
		}
		const autoscaler = `apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: %[1]s, annotations: {argocd.argoproj.io/sync-wave: "1"}}
spec: {minReplicas: 2, maxReplicas: 4, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: %[1]s}}`
		app := harness.Shared(t).SyncedApp(oneFile(workloads("  replicas: 2\n")...), mode)
		app.Apply(fmt.Sprintf(autoscaler, "by-hand"))
		app.Commit(oneFile(append(workloads(""), fmt.Sprintf(autoscaler, "hpa"), gizmo("v1", "scaleTargetRef: {name: scaler}"))...))
		app.StartSync() // It may wait for the autoscaler's metrics.
		app.WaitExists("HorizontalPodAutoscaler/hpa")
		for name, want := range map[string]int32{"hpa": 2, "scaler": 2, "by-hand": 2, "plain": 1} {
			// An autoscaler would soon put the number back, so the Deployment's own events tell whether it shrank.
			var live appsv1.Deployment
			if app.Read("Deployment/"+name, &live); *live.Spec.Replicas != want || (want == 2 && shrank(t, app, name)) {
				t.Errorf("%s has %d replicas, or has shrunk; want %d all along", name, *live.Spec.Replicas, want)
			}
		}
	})
}

func shrank(t *testing.T, app *harness.App, name string) bool {
	events, err := app.Typed.CoreV1().Events(app.Namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + name})
	scope.Check(t, err)
	return strings.Contains(events.String(), "Scaled down")
}

func TestAnIgnoredFieldThatIsAbsentStaysAbsent(t *testing.T) {
	t.Parallel()
	inBothApplyModes(t, func(t *testing.T, mode harness.AppOption) {
		h := harness.Shared(t)
		// The child is in a namespace that Headway reads no Applications from.
		child := func(path string) harness.Files {
			return oneFile(`apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: child}
spec: {project: default, source: {repoURL: "` + h.Git.URL + `", path: ` + path + `}, destination: {name: none}, syncPolicy: {automated: {prune: true}}}`)
		}
		app := h.NewApp(child("a"), mode, harness.SyncOptions("RespectIgnoreDifferences=true"), func(app *api.Application) {
			app.Spec.IgnoreDifferences = []api.IgnoreDifference{{Group: "argoproj.io", Kind: "Application", JSONPointers: []string{"/spec/syncPolicy/automated"}}}
		})
		const ref = "Application.argoproj.io/child"
		app.StartSync()
		app.WaitExists(ref)
		app.WaitStatus(api.Synced)
		wantField(t, app, ref, "spec.syncPolicy", "map[automated:map[prune:true]]")
		app.Patch(ref, "spec: {syncPolicy: null}")
		app.Commit(child("b"))
		app.StartSync()
		h.Eventually("the new path", func() bool { return printedField(app, ref, "spec.source.path") == "b" })
		wantField(t, app, ref, "spec.syncPolicy", "<nil>")
		wantSyncedAgain(t, app)
	})
}

func TestAppsShareTheMetadataOfANamespace(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	labels := func(labels map[string]string) harness.AppOption {
		return func(app *api.Application) {
			app.Spec.SyncPolicy.ManagedNamespaceMetadata = &api.NamespaceMetadata{Labels: labels}
		}
	}
	create := harness.SyncOptions("CreateNamespace=true")
	first := h.SyncedApp(oneFile(harness.ConfigMap("a", "1")), create, labels(map[string]string{"first": "1", "both": "1", "clash": "first"}))
	second := h.SyncedApp(oneFile(harness.ConfigMap("b", "1")), create, labels(map[string]string{"second": "1", "both": "1", "clash": "second"}),
		func(app *api.Application) { app.Spec.Destination.Namespace = first.Namespace })
	wantLabels := func(want string) {
		t.Helper()
		live := first.Get("Namespace/" + first.Name).GetLabels()
		if delete(live, "kubernetes.io/metadata.name"); fmt.Sprint(live) != want {
			t.Fatalf("the labels are %v, want %s", live, want)
		}
	}
	wantLabels("map[both:1 clash:second first:1 second:1]")
	first.WaitCondition(api.SharedResourceWarning, second.Name, "clash")
	second.WaitCondition(api.SharedResourceWarning, first.Name, "clash")

	second.Update(labels(map[string]string{"other": "1"}))
	second.MustSync()
	wantLabels("map[both:1 clash:first first:1 other:1]")
	first.WaitFor("lose its warning", func(app *api.Application) bool { return len(app.Status.Conditions) == 0 })

	// A sync through the API clears the last operation, which says what is to be taken off.
	second.Update(func(app *api.Application) { app.Spec.SyncPolicy.ManagedNamespaceMetadata = nil })
	second.Request("/sync", map[string]any{"dryRun": true})
	second.Request("/sync", map[string]any{})
	wantLabels("map[both:1 clash:first first:1]")
}

func TestANamespaceThatLeavesGitForCreateNamespaceIsKept(t *testing.T) {
	t.Parallel()
	files := harness.Files{"a.yaml": harness.ConfigMap("a", "1"), "namespace.yaml": "apiVersion: v1\nkind: Namespace\nmetadata: {name: __APP__}"}
	h := harness.Shared(t)
	left := h.SyncedApp(files, harness.SelfHeal, harness.Cascade, harness.SyncOptions("CreateNamespace=true"))
	uid := left.UID("Namespace/" + left.Name)
	left.Remove("namespace.yaml")
	left.WaitSynced()
	left.DeleteApp()
	left.WaitAppGone()
	if namespace := left.Get("Namespace/" + left.Name); namespace.GetUID() != uid || namespace.GetDeletionTimestamp() != nil {
		t.Error("the Namespace was deleted")
	}

	declared := h.SyncedApp(files, harness.Cascade, harness.SyncOptions("CreateNamespace=true"))
	declared.DeleteApp()
	h.Eventually("a Namespace that git still declared to go with its app", func() bool {
		namespace := declared.Find("Namespace/" + declared.Name)
		return namespace == nil || namespace.GetDeletionTimestamp() != nil
	})
}

func TestATrackedObjectOfAKindThatNothingNamesIsPruned(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	crd := gizmoCRD("size: {type: integer}")
	app := h.NewApp(oneFile(harness.ConfigMap("a", "1"), crd))
	app.MustSync()
	saved := app.Application()
	app.DeleteApp()
	app.WaitAppGone()
	for name, id := range map[string]string{"g": app.Name, "others": "another-app"} {
		metadata := fmt.Sprintf(`{name: %s, annotations: {%s: "%s:%s.example.com/Gizmo:%[4]s/%[1]s"}}`, name, api.AnnotationTrackingID, id, app.Name)
		app.Apply(strings.NewReplacer("{name: g}", metadata, harness.NameToken, app.Name).Replace(gizmo("v1", "size: 1")))
	}

	restored := h.Create(h.Application(saved.Name, saved.Spec.Source.RepoURL))
	status := restored.WaitFor("be compared", func(app *api.Application) bool { return len(app.Status.Resources) > 0 }).Status
	if status.Sync.Status != api.OutOfSync || !slices.ContainsFunc(status.Resources, func(r api.ResourceStatus) bool { return r.Name == "g" && r.RequiresPruning }) {
		t.Fatalf("the app is %s with %+v, want the Gizmo listed for pruning", status.Sync.Status, status.Resources)
	}
	restored.MustSync(harness.Prune)
	if app.Exists(gizmoRef(app)) || !app.Exists(strings.TrimSuffix(gizmoRef(app), "g")+"others") {
		t.Error("want the app's Gizmo pruned, and the other app's kept")
	}
}

func TestAnotherSpellingOfAKnownTypeIsNoDrift(t *testing.T) {
	t.Parallel()
	group := sandboxtest.UniqueName(t)
	h := harness.Start(t, harness.Options{Setup: harness.Settings(map[string]string{
		"resource.customizations.knownTypeFields." + group + ".example.com_Widget": `[{field: spec.pools.size, type: core/v1/ResourceList},
  {field: spec.every, type: meta/v1/Duration}, {field: spec.pod, type: core/v1/PodSpec}]`,
	})})
	manifests := harness.Documents(widgetCRD, widget("")+"spec: {pools: [{size: {cpu: 0.1}}], every: 1h, pod: {hostPID: false, containers: [{name: a}], mine: 1}}")
	app := h.SyncedApp(oneFile(strings.ReplaceAll(manifests, harness.NameToken, group)))
	ref := "Widget." + group + ".example.com/w"
	app.Patch(ref, "spec: {pools: [{size: {cpu: 100m}}], every: 1h0m0s, pod: {hostPID: null, containers: [{name: a, resources: {}}]}}")
	wantSyncedAgain(t, app)
	app.Patch(ref, "spec: {pod: {mine: 2}}")
	app.WaitStatus(api.OutOfSync)
	app.Patch(ref, "spec: {pod: {mine: 1}}")
	app.WaitStatus(api.Synced)
	app.Patch(ref, "spec: {pools: [{size: {cpu: 200m}}]}")
	app.WaitStatus(api.OutOfSync)
}

func TestAnUpgradeRewritesNothingAndADroppedFieldStillGoes(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	crd := gizmoCRD(`size: {type: integer}, items: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name],
  items: {type: object, required: [name], properties: {name: {type: string}}}}`)
	files := func(spec, env, size string) harness.Files {
		web := strings.Replace(idleWeb(spec, env)["web.yaml"], "spec: {containers", "spec: {nodeSelector: null, containers", 1)
		return oneFile(web, gizmo("v1", size+"items: [{name: git}]"))
	}
	before := files("strategy: {}, minReadySeconds: 5,", "{name: A, value: a}, {name: B, value: b}", "size: 1, ")
	app := h.NewApp(before)
	app.Apply(strings.ReplaceAll(crd, harness.NameToken, app.Name))
	// This is how the first release wrote objects.
	for _, text := range before {
		for _, obj := range sandboxtest.Parse(t, strings.NewReplacer(harness.NameToken, app.Name, "nodeSelector: null, ", "").Replace(text)) {
			kind := obj.GroupVersionKind()
			obj.SetAnnotations(map[string]string{api.AnnotationTrackingID: fmt.Sprintf("%s:%s/%s:%[1]s/%[4]s", app.Name, kind.Group, kind.Kind, obj.GetName())})
			_, err := app.Resource(kind.GroupKind().String()).Apply(t.Context(), obj.GetName(), obj, metav1.ApplyOptions{FieldManager: "headway", Force: true})
			scope.Check(t, err)
		}
	}
	app.Patch("Deployment/web", "spec: {template: {spec: {nodeSelector: {by: hand}}}}")
	app.Patch(gizmoRef(app), "spec: {items: [{name: git}, {name: operator}]}")
	wantSyncedAgain(t, app)
	app.Update(harness.SelfHeal)
	if app.Refresh(); len(app.Writes(0).Real()) > 0 {
		t.Errorf("the upgrade alone wrote:\n%s", app.Writes(0).Real())
	}

	app.CommitAndWait(files("strategy: {},", "{name: A, value: a}", ""))
	if web, env := liveWeb(app); env != "A=a;" || web.Spec.MinReadySeconds != 0 || len(web.Spec.Template.Spec.NodeSelector) != 1 {
		t.Errorf("the spec is %+v, want B and minReadySeconds gone, and the nodeSelector kept", web.Spec)
	}
	wantField(t, app, gizmoRef(app), "spec.size", "<nil>")
}
