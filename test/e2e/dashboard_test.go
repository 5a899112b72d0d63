package e2e

import (
	"os"
	"testing"

	"headway/syncer/api"
	"headway/test/e2e/browser"
	"headway/test/e2e/harness"
	"headway/test/sandbox/kubelet"
)

// needs skips a test for want of a program, unless CI allows no skip.
func needs(t *testing.T, missing error) {
	t.Helper()
	if missing == nil {
		return
	}
	if os.Getenv(browser.RequireEnv) != "" || os.Getenv("CI") != "" {
		t.Fatal(missing)
	}
	t.Skip(missing)
}

func browserTest(t *testing.T) {
	t.Helper()
	t.Parallel()
	_, err := browser.Find()
	needs(t, err)
}

func adminTab(t *testing.T, h *harness.Headway, path string) *browser.Tab {
	t.Helper()
	tab := browser.Open(t, h.URL, h.Admin().Token)
	tab.Go(path)
	return tab
}

// tabOf is adminTab for one of harness.Accounts.
func tabOf(t *testing.T, h *harness.Headway, account, path string) *browser.Tab {
	t.Helper()
	tab := browser.Open(t, h.URL, h.As(account).Token)
	tab.Go(path)
	return tab
}

func submitDialog(tab *browser.Tab) {
	tab.Click("#submit")
	tab.Gone("#dialog")
}

func TestBrowserFollowsACommitToHealthy(t *testing.T) {
	browserTest(t)
	h := harness.Shared(t)
	app := h.SyncedApp(harness.Files{"web.yaml": harness.Deployment("web", "shop:1.0")})
	tab := browser.Open(t, h.URL, "")
	tab.Go("/apps/" + app.Name)
	tab.Type("[name=username]", "admin")
	tab.Type("[name=password]", h.Password())
	tab.Click("button", "Sign in")
	tab.See("#verdict", "Healthy", "Synced")
	tab.WaitLive()
	tab.Eval("window.notReloaded = true")

	app.Commit(harness.Files{
		"web.yaml":     harness.Deployment("web", "shop:2.0"),
		"migrate.yaml": harness.Job("migrate", "db:hang", harness.Hook(api.PreSync)),
	})
	tab.See("#verdict", "OutOfSync")
	tab.Click(".tabs a", "Diff")
	tab.See("del", "shop:1.0")
	tab.See("ins", "shop:2.0")
	tab.Click(".tabs a", "Resources")
	tab.Click("#sync")
	tab.See("#tally", "1 update, 1 hook")
	submitDialog(tab)
	tab.See("#strip", "0 of 2 steps")

	second := adminTab(t, h, "/apps/"+app.Name)
	second.Click("#timeline")
	second.See(".step", "Pending", "Deployment")
	app.WaitRunning("migrate")
	second.Click(".step summary", "Log")
	second.See(".log span")
	second.WaitLive()

	app.Finish("migrate", kubelet.Succeed)
	second.See(".step", "Done", "Deployment")
	second.See("#verdict", "Succeeded")
	second.See("#toasts", "Sync succeeded")
	tab.See("#strip", "Sync succeeded", "by admin")
	tab.See("#verdict", "Healthy", "Synced")
	tab.See(".card", "Pod", "Healthy")
	tab.Gone(".card", "Progressing")
	tab.Until("have stayed loaded", "window.notReloaded")

	tab.Go("/history?app=" + app.Name)
	tab.See("tr", app.Name, "Succeeded", "admin")
	tab.Go("/audit?app=" + app.Name)
	tab.See("tr", "admin", "sync", "Succeeded")
}

func TestBrowserSyncsWhatThePreviewShowed(t *testing.T) {
	browserTest(t)
	h := harness.Shared(t)
	app := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1"), "b.yaml": harness.ConfigMap("b", "1"), "old.yaml": harness.ConfigMap("old", "1")})
	app.Replace(harness.Files{"a.yaml": harness.ConfigMap("a", "2"), "b.yaml": harness.ConfigMap("b", "2")})
	app.WaitStatus(api.OutOfSync)
	tab := adminTab(t, h, "/apps/"+app.Name)

	tab.Click("#sync")
	tab.Click("summary", "Choose resources")
	tab.Click(`[name=only][value$="/a"]`)
	tab.See("#tally", "1 update")
	submitDialog(tab)
	h.Eventually("the chosen object to be synced", func() bool { return app.Value("a") == "2" })
	if app.Value("b") != "1" {
		t.Error("an object that was not chosen was synced")
	}

	// The page may not have heard of that sync yet, so its button says nothing of whether it has ended.
	app.WaitFor("end the sync", func(app *api.Application) bool { return app.Operation == nil })
	tab.Go("/apps/" + app.Name)
	tab.Click("a#sync")
	tab.Click("[name=prune]")
	tab.See("#tally", "1 update, 1 prune")
	app.Commit(harness.Files{"b.yaml": harness.ConfigMap("b", "unseen")})
	app.WaitStatus(api.OutOfSync)
	tab.Click("#submit")
	tab.See("#dialog-error", "changed")
	tab.See("#dialog ins", "unseen")
	if app.Value("b") != "1" {
		t.Error("a plan that nobody saw was run")
	}
	submitDialog(tab)
	app.WaitSynced()
	app.WaitGone("ConfigMap/old")

	tab.Go("/apps/" + app.Name)
	tab.Click("a#sync")
	tab.Click("summary", "More options")
	tab.Click("[name=dry-run]")
	tab.Click("#submit", "dry run")
	tab.See("h1", "Dry run of "+app.Name)
}

func TestBrowserTerminatesComparesAndRollsBack(t *testing.T) {
	browserTest(t)
	h := harness.Shared(t)
	app := h.SyncedApp(harness.Files{
		"web.yaml": harness.Deployment("web", "shop:1.0"), "after.yaml": harness.ConfigMap("after", "1", harness.Wave(1)),
	}, harness.AutoSync)
	tab := adminTab(t, h, "/apps?q="+app.Name)
	app.Commit(harness.Files{"web.yaml": harness.Deployment("web", "shop:2.0-missing")})
	tab.See("tr", app.Name, "shop:2.0-missing")
	tab.Click("a.name")
	tab.See("#stuck", "Deployment web", "shop:2.0-missing")
	tab.Click("#terminate")
	tab.See("#strip", "terminated")

	tab.Click(".tabs a", "History")
	tab.See("tr", "Terminated")
	tab.Click("tr:first-child [form=bulk]")
	tab.Click("tr:nth-child(2) [form=bulk]")
	tab.Click("#bulk button", "Show what changed")
	tab.See("del", "shop:1.0")
	tab.See("ins", "shop:2.0-missing")

	tab.Go("/apps/" + app.Name + "?tab=history")
	tab.Click("#deployments a", "Roll back")
	tab.See("#dialog", "uto-sync", "shop:1.0")
	submitDialog(tab)
	tab.See("#strip", "Rollback succeeded")
	tab.See("#verdict", "Healthy", "OutOfSync")
	tab.Click("button", "Resume auto-sync")
	tab.Gone("button", "Resume auto-sync")

	// A blocked sync is stopped and rolled back in two clicks from the list.
	app.Commit(harness.Files{"web.yaml": harness.Deployment("web", "shop:3.0-missing")})
	tab.Go("/apps?q=" + app.Name)
	tab.See("tr", "shop:3.0-missing")
	tab.Click("tr a.button", "Roll back")
	tab.Click("#submit", "Terminate and roll back")
	tab.See("tr", "Healthy", "held after a rollback")
	tab.Click("a.name")
	tab.Click("#timeline")
	tab.Click("#compare")
	tab.See("del", "shop:3.0-missing")
	tab.See("ins", "shop:1.0")
}

func TestBrowserRecreatesARejectedObjectFromTheList(t *testing.T) {
	browserTest(t)
	h := harness.Shared(t)
	frozen := func(value string) harness.Files {
		return harness.Files{"a.yaml": harness.ConfigMap("a", value) + "\nimmutable: true\n"}
	}
	app := h.SyncedApp(frozen("1"), harness.AutoSync)
	app.CommitAndWait(frozen("2"))
	tab := adminTab(t, h, "/apps?q="+app.Name)
	tab.See("tr", "immutable")
	tab.Click("tr a.button", "Recreate")
	tab.See("#tally", "1 recreate")
	tab.See("#dialog .diff summary", "recreate")
	tab.Gone("#dialog", "was rejected")
	submitDialog(tab)
	tab.See("tr", "Synced", "Sync succeeded")
	if got := app.Value("a"); got != "2" {
		t.Errorf("the value is %q, want 2", got)
	}
}

func TestBrowserSyncsAndRefreshesInBulk(t *testing.T) {
	browserTest(t)
	h := harness.Shared(t)
	var apps []*harness.App
	for range 2 {
		apps = append(apps, h.NewApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, func(app *api.Application) {
			app.Labels = map[string]string{"batch": "browser-bulk"}
		}))
		apps[len(apps)-1].WaitStatus(api.OutOfSync)
	}
	tab := adminTab(t, h, "/apps?q=batch%3Dbrowser-bulk")
	tab.Click("#tick-all")
	tab.See("#bulk", "2 selected")
	tab.Click("#bulk-sync")
	tab.See("#dialog", "Sync 2 apps")
	submitDialog(tab)
	for _, app := range apps {
		tab.See("tr", app.Name, "Succeeded", "admin")
		app.Repo.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "2")}) // with no webhook
	}
	tab.Go("/apps?q=batch%3Dbrowser-bulk")
	tab.Click("#tick-all")
	tab.Click("#bulk-refresh")
	tab.See("#toasts", "Compared 2 apps")
	tab.See(".counts a", "2 Out of sync")

	apps[0].Repo.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "1")})
	tab.Go("/apps/" + apps[0].Name)
	tab.Click("#refresh")
	tab.See("#verdict", "Synced")
}
