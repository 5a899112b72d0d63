package e2e

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/harness"
)

// waitSettingsProblem waits until the System page has all these words for the settings, or with none, no problem.
func waitSettingsProblem(h *harness.Headway, words ...string) {
	h.Eventually(fmt.Sprintf("the System page to say %q of the settings", words), func() bool {
		return slices.ContainsFunc(h.System().Parts, func(part model.Part) bool {
			return part.Name == "Settings" && (part.Error == "") == (len(words) == 0) && harness.HoldsAll(part.Error, words...)
		})
	})
}

// restartElsewhere starts the process again with an empty data directory, as a failover to another node does.
func restartElsewhere(t *testing.T, h *harness.Headway) {
	t.Helper()
	h.Stop()
	if err := os.RemoveAll(h.DataDir); err != nil {
		t.Fatal(err)
	}
	h.Start()
}

func TestIgnoredFieldOutlastsLostAndBrokenSettings(t *testing.T) {
	t.Parallel()
	const key = "resource.customizations.ignoreDifferences.ConfigMap"
	rule := func(text string) string { return harness.Settings(map[string]string{key: text}) }
	h := harness.Start(t, harness.Options{Setup: rule("jsonPointers: [/data/value]")})
	app := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "git")}, harness.SelfHeal)
	app.Patch("ConfigMap/a", `{"data":{"value":"live"}}`)
	expectKept := func(when string, problem ...string) {
		t.Helper()
		if now := app.Refresh(); now.Status.Sync.Status != api.Synced || app.Value("a") != "live" {
			t.Fatalf("%s, the app is %s and the ignored field is %q", when, now.Status.Sync.Status, app.Value("a"))
		}
		waitSettingsProblem(h, problem...)
	}

	h.Kube.Apply(rule("jsonPointer: [/data/value]"))
	waitSettingsProblem(h, key)
	expectKept("with a typo", "jsonPointer", "last good")
	restartElsewhere(t, h)
	expectKept("after a restart with a typo", "jsonPointer", "last good")

	h.Kube.Delete("ConfigMap/argocd-cm")
	waitSettingsProblem(h, "argocd-cm", "missing")
	expectKept("without argocd-cm", "last good")
	restartElsewhere(t, h)
	expectKept("after a restart without argocd-cm", "argocd-cm", "missing")

	h.Kube.Apply(harness.Settings(nil))
	waitSettingsProblem(h)
	h.Eventually("the defaults to apply", func() bool { return app.Value("a") == "git" })
}

func TestBrokenRuleAtAFirstStartHoldsOnlyItsKind(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Setup: harness.Settings(map[string]string{"resource.customizations.ignoreDifferences.Service": "jsonPointer: [/spec]"})})
	held := h.NewApp(harness.Files{"a.yaml": harness.Service("a")}, harness.SelfHeal)
	held.WaitCondition(api.ComparisonError, "ignoreDifferences.Service", "jsonPointer")
	h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")})
}

func TestDeletedDefaultProjectStaysDeleted(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{})
	h.Kube.Patch("AppProject/default", `spec: {syncWindows: [{kind: deny, schedule: "* * * * *", duration: 1h, applications: ["*"]}]}`)
	app := h.NewApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, harness.AutoSync)
	app.WaitStatus(api.OutOfSync)
	h.Kube.Delete("AppProject/default")
	app.WaitCondition(api.InvalidSpecError, "project default does not exist")
	restartElsewhere(t, h)
	app.Refresh()
	app.WaitCondition(api.InvalidSpecError, "project default does not exist")
	if h.Kube.Exists("AppProject/default") || app.Exists("ConfigMap/a") {
		t.Error("the project came back, or its app was synced")
	}
}

func TestNoDefaultProjectIsMadeWhereAppsHaveRunWithout(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Stopped: true})
	app := h.NewApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, harness.AutoSync, func(app *api.Application) { app.Status.Sync.Status = api.OutOfSync })
	h.Start()
	app.WaitCondition(api.InvalidSpecError, "project default does not exist")
	h.Admin()
	restartElsewhere(t, h)
	h.Admin()
	if app.Refresh(); h.Kube.Exists("AppProject/default") || app.Exists("ConfigMap/a") {
		t.Error("the project was made, or its app was synced")
	}
}

func TestVanishedSecretsLiftNoLimitAndLoseNoPassword(t *testing.T) {
	t.Parallel()
	local := func(more string) string {
		return `{apiVersion: v1, kind: Secret, metadata: {name: local, labels: {argocd.argoproj.io/secret-type: cluster}},
  stringData: {name: in-cluster, server: "` + api.LocalServer + `"` + more + `}}`
	}
	h := harness.Start(t, harness.Options{Setup: local(", namespaces: elsewhere")})
	app := h.NewApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, harness.SelfHeal)
	app.Refresh()
	h.Admin()
	secret := h.Kube.Get("Secret/argocd-secret")
	h.Kube.Delete("Secret/argocd-secret")
	h.Kube.Delete("Secret/local")
	waitSettingsProblem(h, "argocd-secret is missing", "limited the local cluster")
	if app.Refresh(); app.Exists("ConfigMap/a") || h.Kube.Exists("Secret/argocd-secret") {
		t.Fatal("the app was deployed outside the cluster's namespaces, or argocd-secret was made again")
	}
	secret.Object["metadata"] = map[string]any{"name": secret.GetName(), "namespace": h.Namespace}
	h.Kube.ApplyObject(secret)
	h.Kube.Apply(local(""))
	waitSettingsProblem(h)
	app.WaitExists("ConfigMap/a")
}
