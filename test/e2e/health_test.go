package e2e

import (
	"fmt"
	"testing"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/sandboxtest"
)

// defineKind installs a kind with no schema, and returns the manifest of an object of it, named one.
func defineKind(h *harness.Headway, group, kind, plural string) string {
	h.Kube.Apply(fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[3]s.%[1]s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: %[2]s, plural: %[3]s}
  versions: [{name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`,
		group, kind, plural))
	h.Kube.List(kind + "." + group) // This waits until it is served.
	return fmt.Sprintf("apiVersion: %s/v1\nkind: %s\nmetadata: {name: one}\nspec: {size: 3}", group, kind)
}

func TestHealthScripts(t *testing.T) {
	t.Parallel()
	group := sandboxtest.UniqueName(t) + ".example.com"
	withScripts := func(gadget string) string {
		return harness.Settings(map[string]string{
			"resource.customizations.health." + group + "_Widget": `
				local done = obj.status and obj.status.done or 0
				if done < obj.spec.size then return {status = "Progressing", message = done .. " of " .. obj.spec.size .. " parts made"} end
				return {status = "Healthy"}`,
			"resource.customizations": fmt.Sprintf("%s/Gad*: {health.lua: %q}", group, gadget),
		})
	}
	h := harness.Start(t, harness.Options{Setup: withScripts("while true do end")})
	endless, widget := inFirstWave(h, defineKind(h, group, "Gadget", "gadgets")), inFirstWave(h, defineKind(h, group, "Widget", "widgets"))

	endless.StartSync()
	endless.WaitCause("HealthScript", "Gadget one")
	endless.WaitCondition(api.ComparisonError, "health script", "did not end")
	endless.WaitHealth(api.HealthUnknown)

	wait := widget.StartSync()
	if widget.WaitMessage("Widget one > 0 of 3 parts made"); widget.Exists("ConfigMap/later") {
		t.Error("the script did not hold the wave")
	}
	widget.Patch("Widget."+group+"/one", `{"status": {"done": 3}}`, "status")
	wait()
	widget.WaitSynced()

	h.Kube.Apply(withScripts(`return {status = "Healthy"}`))
	endless.WaitHealth(api.Healthy)
}

func TestStandardConditionsShowButHoldNoWave(t *testing.T) {
	t.Parallel()
	h, group := harness.Shared(t), sandboxtest.UniqueName(t)+".example.com"
	manifest := defineKind(h, group, "Widget", "widgets")
	app := h.SyncedApp(harness.Files{"a.yaml": manifest, "b.yaml": harness.ConfigMap("later", "1", harness.Wave(1))})
	app.Patch("Widget."+group+"/one", `{"status": {"conditions": [{"type": "Ready", "status": "False", "reason": "BuildFailed", "message": "out of glue"}]}}`, "status")
	if got := app.WaitHealth(api.Degraded).Status.Health.Message; !harness.HoldsAll(got, "out of glue") {
		t.Errorf("the app's health says %q", got)
	}
	app.Commit(harness.Files{"b.yaml": harness.ConfigMap("later", "2", harness.Wave(1))})
	if app.MustSync(); app.Value("later") != "2" {
		t.Error("the second wave did not run")
	}
}
