package e2e

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"headway/syncer/model"
	"headway/test/e2e/harness"
	"headway/test/sandbox/scope"
)

func TestBrowserFollowsASetAndConfirmsItsMassDeletion(t *testing.T) {
	browserTest(t)
	h := harness.Shared(t)
	set := h.NewSet(appDirectories("1", "a"), directorySet)
	tab := adminTab(t, h, "/sets")
	tab.Click("a", set.Name)
	tab.See("#generator-0", "Succeeded", "apps/*")
	tab.Click("summary", "parameters")
	set.Commit(appDirectories("1", "b", "c", "d", "e"))
	tab.See("tr", set.Name+"-e", "Healthy", "Synced")
	tab.See("pre", "path.basename: a")

	tab.Click("a", set.Name+"-e")
	tab.Click(`.facts a[href^="/sets/"]`)
	tab.See("#generator-0", "5 results")
	set.Push(removal("apps"))
	tab.See("#stuck", "A mass deletion waits for a person")
	tab.Click("#confirm-deletion")
	tab.See("#dialog li", set.Name+"-e")
	tab.Type("[name=confirm]", set.Name)
	submitDialog(tab)
	tab.See("p", "The ApplicationSet has no apps.")
	tab.See("#verdict", "Up to date")
	set.App("e").WaitRecord("be deleted in the name of who confirmed it", func(op *model.Operation) bool { return op.Kind == model.KindDelete && op.Actor == "admin" })

	set.Repo.Commit(appDirectories("1", "f"))
	tab.Click("#refresh")
	tab.See("tr", set.Name+"-f", "Healthy")
}

func TestBrowserWarnsThatASetOrAParentWillUndoAChange(t *testing.T) {
	browserTest(t)
	h := harness.Shared(t)
	set := h.NewSet(appDirectories("1", "a"), directorySet)
	set.App("a").WaitSynced()
	child := h.NewApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")})
	manifest, err := yaml.Marshal(h.Application(child.Name, child.Repo.URL))
	scope.Check(t, err)
	parent := h.SyncedApp(harness.Files{"child.yaml": string(manifest)})

	tab := adminTab(t, h, "/apps/"+child.Name)
	tab.See(".facts", "Declared by", parent.Name)
	for app, maker := range map[string]string{set.Name + "-a": "The ApplicationSet " + set.Name, child.Name: "The app " + parent.Name} {
		tab.Go("/apps/" + app + "/edit")
		tab.See(".notice", maker, "will undo an edit")
		tab.Fill("textarea", strings.Replace(tab.Eval(`document.querySelector("textarea").value`), "spec:\n", "spec:\n  revisionHistoryLimit: 3\n", 1))
		tab.Click("#review")
		tab.See("#dialog .notice", maker, "will undo an edit")
		tab.Go("/apps/" + app + "/delete")
		tab.See("#dialog .notice", maker)
	}
}

func TestBrowserFollowsADependencyAndSyncsAnyway(t *testing.T) {
	browserTest(t)
	h := harness.Shared(t)
	db := h.NewApp(harness.Files{"db.yaml": harness.Deployment("db", "db:1-missing")}, harness.AutoSync)
	web := h.NewApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, harness.AutoSync, dependsOn(db.Name))
	tab := adminTab(t, h, "/apps/"+web.Name)
	tab.See("#stuck", "Waiting for app "+db.Name, "db:1-missing")
	tab.Click("#stuck .chain a", "Deployment db")
	tab.See("h1", db.Name)
	tab.See("#drawer-title", "db")

	tab.Go("/apps/" + web.Name)
	tab.Click("#remedies a", "Sync anyway")
	tab.See("#dialog", "1 create")
	tab.Click("#submit")
	web.WaitSynced()
}
