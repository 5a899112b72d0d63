package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/api"
	"headway/test/e2e/harness"
)

// liveField prints a field of a live object.
func liveField(app *harness.App, ref string, path ...string) string {
	value, _, _ := unstructured.NestedFieldNoCopy(app.Get(ref).Object, path...)
	return fmt.Sprint(value)
}

func TestBundledActions(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	// The version is that of Applications, so that the group's preferred one stays.
	defineOperatorKind(h, "argoproj.io", "v1alpha1", "Rollout")
	const rollout = "Rollout.argoproj.io/canary"
	app := h.NewApp(harness.Files{
		"web.yaml": harness.Documents(harness.Deployment("web", "shop:1"), harness.Deployment("api", "shop:1")), "nightly.yaml": nightly,
		"rollout.yaml": "apiVersion: argoproj.io/v1alpha1\nkind: Rollout\nmetadata: {name: canary}\nspec: {strategy: {canary: {steps: [{pause: {}}]}}}",
	})
	app.StartSync()
	app.WaitExists(rollout)
	app.Patch(rollout, `status: {observedGeneration: "1", phase: Healthy, currentPodHash: new, stableRS: old, currentStepIndex: 0}`, "status")
	app.Patch(rollout, "spec: {paused: true}")
	app.Patch(rollout, `status: {observedGeneration: "2"}`, "status")
	app.WaitOperation("end", func(op *api.OperationState) bool { return op.Phase == api.Succeeded })
	app.WaitHealth(api.Healthy)
	run := commandLine{t, h, app.Name}

	run.want(0, `headway app actions list $APP`, "promote-full", "create-job", "replicas")
	run.want(0, `headway app actions list $APP --kind Deployment --resource-name web -o json`, `"Action": "resume",`+"\n    "+`"Disabled": true`)
	run.want(0, `headway app actions run $APP promote-full --kind Rollout`, "Ran promote-full on Rollout")
	run.want(0, `headway app actions run $APP resume --kind Rollout`)
	if promoted, paused := liveField(app, rollout, "status", "promoteFull"), liveField(app, rollout, "spec", "paused"); promoted != "true" || paused != "false" {
		t.Errorf("status.promoteFull is %s, and spec.paused is %s", promoted, paused)
	}

	fails := func(script string, words ...string) { run.want(0, "! "+script, words...) }
	fails(`headway app actions run $APP restart --kind Deployment`, "2 objects match", "--all")
	fails(`headway app actions run $APP restart --kind Deployment --all --resource-name ""`, "no live object")
	fails(`headway app actions run $APP resume --kind Deployment --all`, "is disabled")
	fails(`headway app actions run $APP scale --kind Deployment --all`, "parameter replicas")
	fails(`headway app actions run $APP scale --kind Deployment --all --param replicas=many`, "invalid number: many")
	run.want(0, `headway app actions run $APP scale --kind Deployment --all --param replicas=0`)
	if web, other := liveField(app, "Deployment/web", "spec", "replicas"), liveField(app, "Deployment/api", "spec", "replicas"); web != "0" || other != "0" {
		t.Errorf("the Deployments have %s and %s replicas", web, other)
	}

	// The bundled script names the Job after the minute.
	run.want(0, `for i in 1 2 3; do headway app actions run $APP create-job --kind CronJob || exit 1; done`)
	if jobs := app.List("Job"); len(jobs) != 3 {
		t.Errorf("three runs made %d Jobs", len(jobs))
	}
}

const customActions = `
discovery.lua: |
  return {copy = {displayName = "Make a copy", params = {{name = "name"}}}, freeze = {disabled = true}}
definitions:
- name: copy
  action.lua: |
    local copy = {apiVersion = "v1", kind = "ConfigMap", metadata = {name = actionParams.name, namespace = actionParams.namespace}, data = {value = obj.data.value}}
    obj.data.copiedTo = actionParams.name
    return {{operation = "patch", resource = obj}, {operation = "create", resource = copy}}
- name: freeze
  action.lua: obj.immutable = true; return obj
- name: escalate
  action.lua: |
    return {{operation = "create", resource = {apiVersion = "rbac.authorization.k8s.io/v1", kind = "ClusterRole", metadata = {name = obj.metadata.namespace, namespace = obj.metadata.namespace}}}}
- name: greedy
  action.lua: return {string.rep("x", 1e11)}
`

func TestCustomActions(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Setup: harness.Settings(map[string]string{
		"resource.customizations.actions.ConfigMap": customActions,
		"resource.customizations":                   `{Service: {actions: "discovery.lua: error('typo', 0)"}}`,
	})})
	team := teamProject{h, "team"}
	team.set(anySource + `destinations: [{server: "*", namespace: "*"}, {server: "*", namespace: "!kube-*"}]`)
	app := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1"), "web.yaml": harness.Service("web")}, team.join)
	want := func(got harness.Response, status int, words ...string) {
		t.Helper()
		if got.Code != status || !harness.HoldsAll(got.Body, words...) {
			t.Errorf("got %d %s\nwant %d %q", got.Code, got.Body, status, words)
		}
	}
	get := func(route, kind, name string) harness.Response {
		return h.Admin().Do(http.MethodGet, app.Route(route+"?kind="+kind+"&resourceName="+name+"&namespace="+app.Name), nil)
	}
	run := func(action string, params ...api.Info) harness.Response {
		return h.Admin().Do(http.MethodPost, app.Route("/resource/actions/v2"), map[string]any{
			"kind": "ConfigMap", "namespace": app.Name, "resourceName": "a", "action": action, "resourceActionParameters": params,
		})
	}
	named := func(name string) api.Info { return api.Info{Name: "name", Value: name} }

	want(get("/resource/actions", "ConfigMap", "a"), 200, `{"actions":[{"name":"copy","params":[{"name":"name"}],"displayName":"Make a copy"},{"name":"freeze","disabled":true}]}`)
	want(get("/resource/actions", "Service", "web"), 400, "discovery.lua for Service", "typo")
	want(get("/resource", "Service", "web"), 200)

	want(run("freeze"), 400, "is disabled")
	want(run("greedy"), 400, "more memory than the limit")
	want(run("escalate"), 403, "clusterResourceWhitelist")
	want(run("copy", named("b"), api.Info{Name: "namespace", Value: "kube-public"}), 403, "kube-public")
	want(run("copy", named("Not a name")), 400, "nothing was changed")
	want(run("copy", named("a")), 400, "exists already")
	if got := liveField(app, "ConfigMap/a", "data"); got != "map[value:1]" {
		t.Errorf("after refused actions the data is %s", got)
	}

	want(run("copy", named("private-name")), 200)
	if got := liveField(app, "ConfigMap/a", "data", "copiedTo"); got != "private-name" || app.Value("private-name") != "1" {
		t.Errorf("copiedTo is %s, and the copy has %q", got, app.Value("private-name"))
	}
	h.Eventually("the audit trail to have the action", func() bool {
		return harness.HoldsAll(h.Admin().Get("/api/v1/audit"), "copy ConfigMap", "/a with name")
	})
	if audit := h.Admin().Get("/api/v1/audit"); harness.HoldsAll(audit, "private-name") {
		t.Errorf("the audit trail has a parameter's value: %s", audit)
	}
}

func TestBrowserRunsACustomAction(t *testing.T) {
	browserTest(t)
	h := harness.Start(t, harness.Options{Setup: harness.Settings(map[string]string{"resource.customizations.actions.ConfigMap": customActions})})
	app := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1"), "web.yaml": harness.Deployment("web", "shop:1")})
	tab := adminTab(t, h, "/apps/"+app.Name)
	tab.Click(`.card[title^="ConfigMap"]`)
	tab.See("#act-freeze[aria-disabled]")
	tab.Click("#act-copy", "Make a copy")
	tab.Type(`[name="param.name"]`, "b")
	submitDialog(tab)
	app.WaitExists("ConfigMap/b")
}
