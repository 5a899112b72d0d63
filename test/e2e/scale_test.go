package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"headway/test/e2e/harness"
	"headway/test/sandbox/scope"
)

func TestARestartRendersOnlyWhatHasChangedAndNoSecretValueReachesTheDisk(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{})
	// The value is in the Application alone, as git's own objects are on the disk anyway.
	same := h.SyncedApp(shopChart(harness.Files{"secret.yaml": plainSecret("db", "", "{{ .Values.password }}")}), harness.SelfHeal, parameters("password", secretMarker))
	changed := h.SyncedApp(valueFile("1"), harness.AutoSync)
	h.Stop()
	changed.Commit(valueFile("2"))
	same.Delete("Secret/db")
	h.Start()
	changed.WaitSynced()
	same.WaitExists("Secret/db")
	if renders := h.System().Renders.Renders; renders != 1 {
		t.Errorf("the restart took %d renders, want 1", renders)
	}
	saved, err := filepath.Glob(filepath.Join(h.DataDir, "cache", "renders", "*"))
	if scope.Check(t, err); len(saved) != 2 {
		t.Fatalf("%d renders are saved, want 2", len(saved))
	}
	for _, name := range saved {
		data, err := os.ReadFile(name)
		if scope.Check(t, err); bytes.Contains(data, []byte(secretMarker)) || bytes.Contains(data, []byte("apiVersion")) {
			t.Errorf("%s can be read", name)
		}
		scope.Check(t, os.WriteFile(name, data[:len(data)/2], 0o600))
	}
	h.Restart()
	h.Eventually("the renders that were damaged to be made again", func() bool { return h.System().Renders.Renders == 2 })
}

func TestAChartIsRenderedAgainOnlyForAnAPIThatItHasAskedAbout(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{})
	group := h.Namespace + ".example.com"
	chart := func(expression string) *harness.App {
		return h.SyncedApp(harness.Files{
			"Chart.yaml": "apiVersion: v2\nname: asks\nversion: 1.0.0\n", "templates/a.yaml": harness.ConfigMap("a", strings.ReplaceAll(expression, " API ", " `"+group+"/v1` ")),
		}, harness.AutoSync)
	}
	asks := []*harness.App{
		chart("{{ .Capabilities.APIVersions.Has API }}"), chart("{{ has API .Capabilities.APIVersions }}"), chart("{{ toJson .Capabilities | contains API }}"),
		chart("{{ print .Capabilities | contains API }}"),
	}
	kind := fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.%s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: Thing, plural: things}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]`, group)
	h.Kube.Apply(kind)
	for _, app := range asks {
		h.Eventually(app.Name+" to see the API", func() bool { return app.Value("a") == "true" })
	}
	for _, app := range asks[1:] { // They are rendered again at any other test's CRD.
		app.DeleteApp()
		app.WaitAppGone()
	}
	h.Eventually("the apps to be gone", func() bool { return len(h.System().Clusters[0].Apps) == 1 })

	renders := h.System().Renders.Renders
	h.Kube.Apply(strings.ReplaceAll(kind, group, "other."+group))
	h.Eventually("the other API to be known", func() bool { return strings.Contains(h.Admin().Get("/api/v1/clusters"), "other."+group) })
	asks[0].Refresh()
	if more := h.System().Renders.Renders - renders; more > 0 {
		t.Errorf("%d renders for an API that the chart has not asked about", more)
	}
}
