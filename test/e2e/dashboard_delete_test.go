package e2e

import (
	"testing"

	"headway/test/e2e/harness"
)

const heldByBackup = `{"metadata":{"finalizers":["backup.example.com/snapshot"]}}`

func TestBrowserFreesABlockedDeletion(t *testing.T) {
	browserTest(t)
	h := harness.Shared(t)
	app := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("held", "1"), "b.yaml": harness.ConfigMap("free", "1")})
	app.Patch("ConfigMap/held", heldByBackup)
	tab := adminTab(t, h, "/apps/"+app.Name)

	tab.Click("#app-menu summary")
	tab.Click("#delete")
	tab.See("#dialog", "2 to delete", "held", "free")
	tab.Until("keep the focus off the red button", `document.activeElement.id !== "submit"`)
	tab.Type("[name=confirm]", "another")
	tab.Click("#submit")
	tab.Until("refuse the wrong name", `document.querySelector("#dialog form:invalid")`)
	tab.Type("[name=confirm]", app.Name)
	submitDialog(tab)

	tab.See("#stuck", "ConfigMap held", "backup.example.com/snapshot")
	tab.Click(`#remedies a[href$="mode=finalizers"]`)
	tab.See("#dialog .step", "held", "Removes the finalizer backup.example.com/snapshot")
	tab.Type("[name=confirm]", app.Name)
	submitDialog(tab)
	tab.See("h1", app.Name+" is gone")
	app.WaitGone("ConfigMap/held")

	tab.Click("a", "Its history")
	tab.Click("tr a", "Force delete")
	tab.See(".facts", "admin")
	tab.See(".step", "held", "backup.example.com/snapshot")
}

func TestBrowserDeletesObjectsAndKeepsTheRest(t *testing.T) {
	browserTest(t)
	h := harness.Shared(t)
	app := h.SyncedApp(harness.Files{
		"a.yaml": harness.Documents(harness.ConfigMap("plain", "1"), harness.ConfigMap("held", "1"), harness.ConfigMap("kept", "1")),
	}, harness.Cascade)
	app.Patch("ConfigMap/held", heldByBackup)
	tab := adminTab(t, h, "/apps/"+app.Name)
	for name, button := range map[string]string{"plain": "#delete-object", "held": "#force-delete-object"} {
		tab.Go("/apps/" + app.Name) // A deletion that took a while has led to its timeline.
		tab.Click(`.card[title$="/` + name + `"]`)
		tab.See("#drawer-title", name)
		tab.Click("#removals summary")
		tab.Click(button)
		tab.Type("[name=confirm]", name)
		submitDialog(tab)
		app.WaitGone("ConfigMap/" + name)
	}

	tab.Go("/apps/" + app.Name + "/delete")
	tab.Type("[name=confirm]", app.Name)
	tab.Click("[name=mode][value=keep]")
	submitDialog(tab)
	app.WaitAppGone()
	if app.Value("kept") != "1" {
		t.Error("a resource that was to be kept is gone")
	}
}

func TestBrowserConfirmsAPrune(t *testing.T) {
	browserTest(t)
	h := harness.Shared(t)
	app := h.SyncedApp(harness.Files{
		"a.yaml": harness.ConfigMap("a", "1"), "precious.yaml": harness.ConfigMap("precious", "1", harness.ObjectOptions("Prune=confirm")),
	}, harness.AutoSync)
	tab := adminTab(t, h, "/apps/"+app.Name)
	app.Remove("precious.yaml")
	tab.Click(`#remedies a[href$="/confirm"]`)
	tab.See("#dialog", "precious")
	submitDialog(tab)
	app.WaitGone("ConfigMap/precious")
}
