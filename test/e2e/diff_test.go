package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

// idleWeb is a Deployment with no pods. spec is more fields, each ending in a comma.
func idleWeb(spec, env string) harness.Files {
	return harness.Files{"web.yaml": `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec: {` + spec + ` replicas: 0, selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}},
  spec: {containers: [{name: web, image: "web:1", env: [` + env + `]}]}}}
`}
}

func liveWeb(app *harness.App) (web appsv1.Deployment, env string) {
	app.Read("Deployment/web", &web)
	for _, variable := range web.Spec.Template.Spec.Containers[0].Env {
		env += variable.Name + "=" + variable.Value + ";"
	}
	return web, env
}

// createWeb makes the Deployment as another tool would, with or without the record of a client-side apply.
func createWeb(t *testing.T, app *harness.App, files harness.Files, manager string, recorded bool) {
	obj := sandboxtest.Parse(t, files["web.yaml"])[0]
	if recorded {
		record, err := json.Marshal(obj)
		scope.Check(t, err)
		obj.SetAnnotations(map[string]string{corev1.LastAppliedConfigAnnotation: string(record)})
	}
	_, err := app.Resource("Deployment").Create(t.Context(), obj, metav1.CreateOptions{FieldManager: manager})
	scope.Check(t, err)
}

// predictedWeb is what the API says that a sync would make of the Deployment.
func predictedWeb(h *harness.Headway, app *harness.App) string {
	var reply struct {
		Items []struct{ PredictedLiveState string }
	}
	h.Admin().JSON(http.MethodGet, "/api/v1/applications/"+app.Name+"/managed-resources?kind=Deployment", nil, &reply)
	return fmt.Sprint(reply.Items)
}

func TestIgnoredImageSurvivesASyncOfItsContainer(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).SyncedApp(idleWeb("", ""), harness.SelfHeal, harness.SyncOptions("RespectIgnoreDifferences=true"), func(app *api.Application) {
		app.Spec.IgnoreDifferences = []api.IgnoreDifference{{
			Group: "apps", Kind: "Deployment", JQPathExpressions: []string{`.spec.template.spec.containers[] | select(.name == "web") | .image`},
		}}
	})
	app.Patch("Deployment/web", `spec: {template: {spec: {containers: [{name: web, image: "web:2"}]}}}`)
	app.CommitAndWait(idleWeb("", "{name: A, value: a}"))
	app.WaitSynced()
	if web, env := liveWeb(app); env != "A=a;" || web.Spec.Template.Spec.Containers[0].Image != "web:2" {
		t.Errorf("the container is %+v, want the new variable and the live image", web.Spec.Template.Spec.Containers[0])
	}
}

func TestEndlessExpressionFailsOnlyItsApp(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	endless := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")})
	endless.Update(func(app *api.Application) {
		app.Spec.IgnoreDifferences = []api.IgnoreDifference{{Kind: "ConfigMap", JQPathExpressions: []string{"until(false; .)"}}}
	})
	h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")})
	endless.WaitCondition(api.ComparisonError, "until(false; .)", "did not end")
}

func TestGatheredRulesAreNeverEmptied(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Setup: harness.Settings(map[string]string{"resource.compareoptions": "ignoreAggregatedRoles: true"})})
	app := h.SyncedApp(harness.Files{"roles.yaml": `apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: __APP__}
aggregationRule: {clusterRoleSelectors: [{matchLabels: {feeds: __APP__}}]}
rules: []
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: __APP__-feeder, labels: {feeds: __APP__}}
rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]
`}, harness.SelfHeal)
	var gathered, emptied atomic.Bool
	h.Follow(rbacv1.SchemeGroupVersion.WithResource("clusterroles"), "", func(role *unstructured.Unstructured) {
		if rules, _, _ := unstructured.NestedSlice(role.Object, "rules"); role.GetName() == app.Name {
			emptied.Store(emptied.Load() || (gathered.Swap(len(rules) > 0) && len(rules) == 0))
		}
	})
	h.Eventually("the rules to be gathered", gathered.Load)
	version := app.Get("ClusterRole/" + app.Name).GetResourceVersion()
	app.MustSync()
	app.MustSync()
	app.WaitSynced()
	mark := app.Mark()
	app.Refresh()
	if now := app.Get("ClusterRole/" + app.Name).GetResourceVersion(); emptied.Load() || now != version {
		t.Errorf("the role went from version %s to %s (emptied: %v), want it untouched", version, now, emptied.Load())
	}
	if writes := h.Writes(mark).To("clusterroles"); len(writes) > 0 {
		t.Errorf("at rest, it still writes:\n%s", writes)
	}
}

func TestVariableDroppedAfterAdoptionGoes(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		manager           string
		recorded, syncing bool
	}{{"kubectl-client-side-apply", true, true}, {"argocd-controller", true, false}, {"argocd-controller", false, false}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			h, both := harness.Shared(t), idleWeb("", "{name: KEPT, value: a}, {name: DROPPED, value: b}")
			app := h.NewApp(both)
			createWeb(t, app, both, c.manager, c.recorded)
			app.Patch("Deployment/web", "spec: {minReadySeconds: 7}")
			if c.syncing {
				app.MustSync()
			}
			app.Commit(idleWeb("", "{name: KEPT, value: a}"))
			app.WaitStatus(api.OutOfSync)
			if predicted := predictedWeb(h, app); !strings.Contains(predicted, "KEPT") || strings.Contains(predicted, "DROPPED") {
				t.Errorf("the diff does not show the removal: %s", predicted)
			}
			app.MustSync()
			app.WaitSynced()
			if web, env := liveWeb(app); env != "KEPT=a;" || web.Spec.MinReadySeconds != 7 {
				t.Errorf("the variables are %s and minReadySeconds is %d, want KEPT=a; and 7", env, web.Spec.MinReadySeconds)
			}
		})
	}
}

func TestRepeatedVariableSyncsWithAWarning(t *testing.T) {
	t.Parallel()
	twice := idleWeb("", "{name: MODE, value: first}, {name: MODE, value: last}")
	app := harness.Shared(t).NewApp(twice)
	createWeb(t, app, twice, "kubectl-create", false)
	app.Update(harness.SelfHeal)
	app.WaitSynced()
	app.WaitCondition(api.ManifestWarning, "container web", "MODE")
	if _, env := liveWeb(app); !strings.HasSuffix(env, "MODE=last;") {
		t.Errorf("the variables are %s, want the last value to count", env)
	}
	app.Commit(idleWeb("", "{name: MODE, value: first}"))
	if conditions := app.WaitSynced().Status.Conditions; len(conditions) > 0 {
		t.Errorf("the conditions stay: %v", conditions)
	}
	if _, env := liveWeb(app); env != "MODE=first;" {
		t.Errorf("the variables are %s, want one", env)
	}
}

func TestStrategyChangesToRecreate(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	app := h.SyncedApp(idleWeb("", ""))
	uid := app.UID("Deployment/web")
	app.Commit(idleWeb("strategy: {type: Recreate},", ""))
	app.WaitStatus(api.OutOfSync)
	if predicted := predictedWeb(h, app); !strings.Contains(predicted, "Recreate") || strings.Contains(predicted, "maxSurge") {
		t.Errorf("the diff does not show the new strategy alone: %s", predicted)
	}
	app.MustSync()
	app.WaitSynced()
	if web, _ := liveWeb(app); web.UID != uid || web.Spec.Strategy != (appsv1.DeploymentStrategy{Type: "Recreate"}) {
		t.Errorf("the Deployment is %s with %v, want %s with Recreate alone", web.UID, web.Spec.Strategy, uid)
	}
}

func TestFightOverAFieldIsNamed(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, harness.SelfHeal)
	for range 3 {
		app.Patch("ConfigMap/a", "data: {value: mine}")
		sandboxtest.Eventually(t, "the heal", func() bool { return app.Value("a") == "1" })
	}
	app.WaitCondition(api.ComparisonWarning, "keeps changing /data/value", "ignoreDifferences")
}

func TestNamespaceMetadataIsKept(t *testing.T) {
	t.Parallel()
	labels := func(labels map[string]string) harness.AppOption {
		return func(app *api.Application) {
			app.Spec.SyncPolicy.ManagedNamespaceMetadata = &api.NamespaceMetadata{Labels: labels}
		}
	}
	app := harness.Shared(t).SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")},
		harness.AutoSync, harness.SyncOptions("CreateNamespace=true"), labels(map[string]string{"team": "shop", "tier": "gold"}))
	app.Update(labels(map[string]string{"team": "search"}))
	sandboxtest.Eventually(t, "the labels to follow", func() bool {
		live := app.Get("Namespace/" + app.Name).GetLabels()
		return live["team"] == "search" && live["tier"] == ""
	})
	app.WaitSynced()
}

func TestOwnerCycleIsShownOnce(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	const role = "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: %s}\n"
	app := h.SyncedApp(harness.Files{"role.yaml": fmt.Sprintf(role, harness.NameToken), "a.yaml": harness.ConfigMap("a", "1")})
	ours, theirs := app.Name, app.Name+"-other"
	app.Apply(harness.Documents(fmt.Sprintf(role, theirs), harness.ConfigMap("owned", "1")))
	for child, owner := range map[string]string{"ClusterRole/" + ours: theirs, "ClusterRole/" + theirs: ours, "ConfigMap/owned": theirs} {
		app.Patch(child, fmt.Sprintf("metadata: {ownerReferences: [{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, name: %s, uid: %s}]}",
			owner, app.UID("ClusterRole/"+owner)))
	}
	h.Eventually("the tree to show each object once", func() bool {
		var tree struct{ Nodes []struct{ Name string } }
		h.Admin().JSON(http.MethodGet, "/api/v1/applications/"+app.Name+"/resource-tree", nil, &tree)
		names := map[string]bool{}
		for _, node := range tree.Nodes {
			names[node.Name] = true
		}
		return len(tree.Nodes) == 4 && names[ours] && names[theirs] && names["owned"] && names["a"]
	})
	h.Admin().Get("/apps/" + app.Name)
	if refreshed := app.Refresh(); !harness.Settled(refreshed) {
		t.Errorf("the app is %s and %s", refreshed.Status.Sync.Status, refreshed.Status.Health.Status)
	}
}
