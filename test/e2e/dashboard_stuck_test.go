package e2e

import (
	"net/http"
	"testing"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/kubelet"
)

func TestBrowserShowsASharedFaultOnceAndLeadsToTheSystemPage(t *testing.T) {
	browserTest(t)
	h := harness.Start(t, harness.Options{})
	repo := h.Git.Repo(t, "shop")
	repo.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "1")})
	host := faultproxy.Start(t, h.Git.URL, nil)
	host.Fail(faultproxy.All, http.StatusBadGateway)
	address := host.Via(repo.URL)
	for _, name := range []string{"one", "two"} {
		h.Create(h.Application(name, address))
	}
	h.NewApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")})

	tab := adminTab(t, h, "/apps")
	tab.See(".shared", "2 apps are held up by repository host", "502")
	tab.See(".counts a", "3 All")
	tab.Click(".shared a", "Show these apps")
	tab.See(".counts a", "2 All")
	tab.Expect("status of 503")
	tab.Click("#app-one button", "Try now")
	tab.See("#toasts .bad", "The comparison failed", "502")
	tab.See("nav .badge", "1")

	tab.Click("#app-one a.name")
	tab.Click("#remedies a", "Open System")
	tab.See("#verdict", "1 fault")
	tab.See("tr.bad", address, "502", "2 apps")
	tab.Until("offer a bundle that is a zip file", `(() => {
		fetch(document.querySelector("[download]").href).then((answer) => answer.text()).then((text) => (window.bundle = text));
		return window.bundle?.startsWith("PK");
	})()`)

	host.Heal()
	tab.Click("tr.bad button", "Try now")
	tab.See("#verdict", "All working")
	for _, name := range []string{"one", "two"} {
		h.App(name, name).WaitFor("be compared again", func(app *api.Application) bool { return len(app.Status.Conditions) == 0 })
	}
	tab.Gone("nav .badge")
}

func TestBrowserKeepsAttemptsApartAndCopiesTheCause(t *testing.T) {
	browserTest(t)
	h := harness.Shared(t)
	app := h.NewApp(harness.Files{
		"a.yaml":   harness.ConfigMap("a", "1"),
		"job.yaml": harness.Job("migrate", "db:fail", harness.Hook(api.PreSync), harness.Annotation{Key: "sandbox/log", Value: "no such column"}),
	}, harness.AutoSync, withRetry(1, "1s"))
	app.WaitOperation("fail", func(state *api.OperationState) bool { return state.Phase == api.Failed })
	tab := adminTab(t, h, "/apps/"+app.Name)
	tab.See("#stuck", "Job migrate", "no such column")

	// A page may not read the clipboard back, so this listens to what it is given.
	tab.Eval(`navigator.clipboard.writeText = async (text) => (window.copied = text)`)
	tab.Click("#stuck button", "Copy as text")
	tab.See("#toasts", "Copied")
	if text := tab.Eval("window.copied"); !harness.HoldsAll(text, app.Name+": Sync failed", "Cause: Job migrate", "Since: ", "no such column") {
		t.Errorf("the copied text is:\n%s", text)
	}

	tab.Click("#timeline")
	tab.See("#attempt-2 .step", "Failed", "migrate")
	tab.Gone("#attempt-1 .step")
	tab.Click("#attempt-1 > summary")
	tab.Click("#attempt-1 .step summary", "Log")
	tab.See("#attempt-1 .evidence", "no such column")
}

func TestBrowserKeepsTheLogOfAPodThatHasGone(t *testing.T) {
	browserTest(t)
	h := harness.Shared(t)
	web := func(image, log string) harness.Files {
		return harness.Files{"web.yaml": harness.Deployment("web", image, harness.Annotation{Key: "sandbox/log", Value: log})}
	}
	app := h.SyncedApp(web("shop:1.0", "first release"), harness.AutoSync)
	tab := adminTab(t, h, "/apps/"+app.Name+"?pane=logs&node=apps/Deployment/"+app.Name+"/web")
	tab.See(".log", "first release")

	app.Commit(web("shop:2.0", "second release"))
	tab.See(".drawer .notice", "is gone")
	tab.See(".log", "first release")
	tab.Click(".drawer .notice a", "Follow web-")
	tab.See(".log", "second release")
	tab.Gone(".log", "first release")

	app.Commit(web("shop:3.0-crash", "cannot open the database"))
	tab.Go("/apps?q=" + app.Name)
	tab.See("tr", "crash")
	tab.Click("a.name")
	tab.Click(`#remedies a[href*="pane=logs"]`)
	tab.Click("[name=previous]")
	tab.See(`.log[data-log*="previous=true"]`, "cannot open the database", "End of the log")
	tab.Eval(`document.querySelector(".log span").textContent = "read before"`)
	tab.Click(".log button", "Read again")
	tab.Gone(".log", "read before")
	tab.See(".log", "cannot open the database")
}

func TestBrowserTerminatesOnlyTheOperationThatItShows(t *testing.T) {
	browserTest(t)
	h := harness.Shared(t)
	app := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("held", "1")})
	app.Patch("ConfigMap/held", heldByBackup)
	tab := adminTab(t, h, "/apps/"+app.Name+"/delete?node=/ConfigMap/"+app.Name+"/held")
	tab.Expect("status of 400")
	tab.Type("[name=confirm]", "held")
	tab.Click("#submit")
	tab.See("h1", "Deletion of ConfigMap held")
	tab.See("#stuck", "backup.example.com/snapshot")
	tab.See("#remedies a", "Force")
	stale := tab.Eval(`document.querySelector("#terminate").outerHTML`)
	tab.Click("#terminate")
	tab.See("#verdict", "Terminated")
	app.Patch("ConfigMap/held", `{"metadata":{"finalizers":null}}`)

	app.Commit(harness.Files{"job.yaml": harness.Job("migrate", "db:hang", harness.Hook(api.PreSync))})
	app.Refresh()
	ended := app.StartSync()
	app.WaitRunning("migrate")
	tab.Eval("(document.querySelector('#main').insertAdjacentHTML('beforeend', `" + stale + "`), htmx.process(document.querySelector('#terminate')))")
	tab.Click("#terminate")
	tab.See("#toasts", "Another operation is running")
	app.Finish("migrate", kubelet.Succeed)
	wantEnd(t, ended(), api.Succeeded)
}
