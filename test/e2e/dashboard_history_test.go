package e2e

import (
	"encoding/csv"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/browser"
	"headway/test/e2e/harness"
	"headway/test/sandbox/scope"
)

func openChanges(tab *browser.Tab, app *harness.App, op *harness.Operation) {
	tab.Go("/changes?operation=" + app.Ended(op).ID)
	tab.See("h2 a")
}

func wantWeb(t *testing.T, app *harness.App, image string, replicas int32) {
	t.Helper()
	var web appsv1.Deployment
	app.Read("Deployment/web", &web)
	if got := web.Spec.Template.Spec.Containers[0].Image; got != image || *web.Spec.Replicas != replicas {
		t.Errorf("the cluster has %d of %s, want %d of %s", *web.Spec.Replicas, got, replicas, image)
	}
}

func saveOverride(tab *browser.Tab, app *harness.App, name, value string, outlook string) {
	tab.Go("/apps/" + app.Name + "?tab=settings")
	tab.Click("#add-override")
	tab.See("#settable", name+"=")
	tab.Type("#dialog [name=name]", name)
	tab.Type("#dialog [name=value]", value)
	tab.Click("#submit")
	tab.See("#dialog .notice", outlook)
	submitDialog(tab)
}

func TestBrowserShowsWhatEachOverrideChangedAndWhoSavedIt(t *testing.T) {
	browserTest(t)
	h := harness.Shared(t)
	app := h.SyncedApp(shopChart(harness.Files{"late.yaml": harness.ConfigMap("late", "1", harness.Wave(1))}), harness.AutoSync)
	app.Commit(harness.Files{"values.yaml": "replicas: 1\ntag: '2.0'\n"})
	app.WaitSynced()
	tab := adminTab(t, h, "/apps/"+app.Name)
	tab.See("#images", "shop:2.0")

	saveOverride(tab, app, "replicas", "3", "deployed as soon as it is saved")
	scaled := app.WaitRecord("deploy the override", func(op *model.Operation) bool { return op.Phase == api.Succeeded && len(op.Applied.Parameters) == 1 })
	saveOverride(tab, app, "tag", "3.0-missing", "deployed as soon as it is saved")
	app.WaitCause("ImagePull")
	wantWeb(t, app, "shop:3.0-missing", 3)

	tab.Go("/apps/" + app.Name)
	tab.Click("#terminate")
	tab.See("#strip", "terminated")
	tab.See("#stuck", "shop:3.0-missing", "not found")
	tab.Click("#remedies a", "Roll back")
	tab.See("#dialog ins", "shop:2.0")
	tab.Gone("#dialog", "shop:1.0")
	tab.Click("#dialog [data-close]", "Cancel")
	tab.Click("#timeline")
	tab.See(".step", "Applied, not healthy", "web")
	tab.Click("#compare")
	tab.See("del", "shop:2.0")
	tab.See("ins", "shop:3.0-missing")
	tab.Gone("ins", "replicas")

	tab.Go("/apps/" + app.Name + "?tab=history")
	tab.See("#operation-"+scaled.ID, "admin, through auto-sync", "replicas=3")
	tab.See("tr", "Terminated", "tag=3.0-missing")
	for _, row := range []string{"1", "2", "3"} {
		tab.Click("tr:nth-child(" + row + ") [form=bulk]")
	}
	tab.Click("#bulk button", "Show what changed")
	tab.See("#changes-"+scaled.ID+" ins", "replicas: 3")

	app.Call(http.MethodPost, "/pause", "{}", nil)
	saveOverride(tab, app, "tag", "4.0", "Auto-sync is paused, so this is not deployed")
	tab.See("#verdict", "OutOfSync")
	wantWeb(t, app, "shop:3.0-missing", 3)

	for range 10 {
		app.MustSync()
	}
	tab.Go("/changes?operation=" + scaled.ID)
	tab.See("ins", "replicas: 3")
	tab.Gone("ins", "shop:")
}

func TestBrowserPutsEachChangeUnderTheOperationThatMadeIt(t *testing.T) {
	browserTest(t)
	h := harness.Shared(t)
	app := h.NewApp(harness.Files{"a.yaml": harness.ConfigMap("a", "a1"), "b.yaml": harness.ConfigMap("b", "b1")})
	first := app.MustSync()
	app.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "a2"), "b.yaml": harness.ConfigMap("b", "b2"), "c.yaml": harness.ConfigMap("c", "c1")})
	app.WaitStatus(api.OutOfSync)
	partial, rest := app.MustSync(only("ConfigMap", "a")), app.MustSync()
	entry := app.Application().Status.History[0].ID
	back := app.Request("/rollback", map[string]any{"id": entry})
	if app.Value("c") != "c1" {
		t.Fatal("a rollback without prune has pruned")
	}
	pruning := app.Request("/rollback", map[string]any{"id": entry, "prune": true})
	app.WaitGone("ConfigMap/c")

	tab := adminTab(t, h, "/history/"+first.ID())
	tab.Click("#compare")
	tab.See(".diff", "create", "a1")
	openChanges(tab, app, partial)
	tab.See("ins", "a2")
	tab.See(".facts", "Left out", "/b", "/c")
	tab.Gone("ins", "b2")
	openChanges(tab, app, rest)
	tab.See("ins", "b2")
	tab.Gone("ins", "a2")
	openChanges(tab, app, back)
	tab.See("ins", "b1")
	tab.Gone(".diff", "c1")
	openChanges(tab, app, pruning)
	tab.See(".diff", "prune", "c1")
	tab.Gone(".diff", "b1")

	tab.Go("/apps/" + app.Name + "/delete?mode=keep")
	tab.Type("[name=confirm]", app.Name)
	submitDialog(tab)
	app.WaitAppGone()
	tab.Go("/history?q=" + strings.ToUpper(app.Name[2:]))
	tab.Click("tr a.name", app.Name)
	tab.See(".chip", app.Name)
	tab.Click("tr a", "Deletion")
	tab.See(".facts", "admin", "resources were kept")
	tab.See(".step", "ConfigMap", "/b")
	if app.Value("b") != "b1" {
		t.Error("what was to be kept is gone")
	}
}

func TestBrowserKeepsTheLogOfATerminatedHookAndTheAuditTrailTellsResults(t *testing.T) {
	browserTest(t)
	h := harness.Start(t, harness.Options{Setup: harness.Policy("g, reader, role:readonly")})
	hook := func(image string) harness.Files {
		return harness.Files{"job.yaml": harness.Job("migrate", image, harness.Hook(api.PreSync), harness.Annotation{Key: "sandbox/log", Value: "waiting for a lock"})}
	}
	app := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")})
	app.Commit(hook("db:hang"))
	app.Refresh()
	app.StartSync()
	pod := app.WaitRunning("migrate")
	tab := adminTab(t, h, "/history/"+app.Terminate().ID())
	app.WaitGone("Pod/" + pod)
	tab.See(".step", "Stopped while running", "migrate")
	tab.Click(".step summary", "Log")
	tab.See(".step .evidence", "waiting for a lock")

	app.Commit(hook("db:fail"))
	app.Refresh()
	failed := app.Ended(app.Request("/sync", "{}"))
	app.Ended(app.Sync(harness.DryRun))
	tab.Go("/apps")
	tab.See("#app-"+app.Name+" .bad, #app-"+app.Name+".bad", "failed")
	tab.Gone("tr", "Dry run succeeded")
	tab.Go("/audit?action=SYN&result=failed")
	tab.Click("tr a", "Failed")
	tab.Until("open the operation", `location.pathname === "/history/`+failed.ID+`"`)

	h.Kube.Apply(harness.Settings(map[string]string{"accounts.reader": "login, apiKey"}))
	awaitShown(h, h.Admin(), "/settings/accounts", "reader")
	reader := h.Admin().Issue("/api/v1/account/reader/token")
	reader.Do(http.MethodPost, "/new", url.Values{"name": {"new"}, "project": {"default"}, "repository": {app.Repo.URL}})
	reader.Do(http.MethodGet, "/apps/"+app.Name+"/edit", nil)
	reader.Do(http.MethodPost, "/bulk/review", url.Values{"app": {app.Name}})
	reader.Do(http.MethodPost, "/api/v1/applications/=1+1/sync", "{}")
	for range 12 {
		h.Anonymous().Do(http.MethodPost, "/api/v1/session", map[string]string{"username": "reader", "password": "wrong"})
	}
	tab.Go("/audit?actor=READ&result=refused&from=" + time.Now().UTC().AddDate(0, 0, -1).Format(time.DateOnly))
	tab.See("tr", "Refused", "too many")
	rows, err := csv.NewReader(strings.NewReader(h.Admin().Get(tab.Eval(`document.querySelector("#export").getAttribute("href")`)))).ReadAll()
	scope.Check(t, err)
	var refused []string
	for _, row := range rows[1:] {
		if row[3] != "sign-in" {
			refused = append(refused, row[3]+" "+row[4])
		}
	}
	wantNames(t, "the refusals", refused, "sync '=1+1", "sync "+app.Name, "update "+app.Name, "create new")
	tab.Go("/audit?to=2020-01-01")
	tab.See("h2", "No entries")

	tab.Go("/deploys")
	tab.See("#chart-count b", "3")
	tab.See("#chart-failures", "33%", "1 failure")
	tab.See("#chart-recovery", "1 app not yet")
	tab.See("#by-app tr", app.Name, "3 deploys")
	tab.Click("#causes a", failed.Cause.Code)
	tab.See("#operation-" + failed.ID)
	tab.Gone("tr", "Succeeded")
}

func TestAnAppThatGoesWithNoFinalizerGetsAnEntry(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")})
	app.DeleteApp()
	op := app.WaitRecord("record its deletion", func(op *model.Operation) bool { return op.Kind == model.KindDelete })
	if steps := op.Steps(); len(steps) != 1 || steps[0].Action != model.ActionKeep || app.Value("a") != "1" {
		t.Errorf("the steps are %+v", steps)
	}
}

func TestThePersonBehindAnEditOrAConfirmationOutlastsARestart(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{})
	app := h.SyncedApp(shopChart(nil), harness.AutoSync)
	app.Call(http.MethodPost, "/pause", "{}", nil)
	edited := app.Application()
	parameters("replicas", "2")(edited)
	var reply api.Application
	if app.Call(http.MethodPut, "", edited, &reply); reply.Annotations[api.AnnotationEditedBy] != "" {
		t.Errorf("the API shows Headway's own note: %v", reply.Annotations)
	}

	set := h.NewSet(appDirectories("1", "a"), directorySet)
	set.App("a").WaitFor("sync", harness.Settled)
	const hold = "example.com/hold"
	set.Patch("ConfigMap/a", "metadata: {finalizers: ["+hold+"]}")
	set.Push(removal("apps"))
	if reply := h.Admin().Do(http.MethodPost, "/sets/"+set.Name+"/confirm", url.Values{"code": {offeredCode(h, h.Admin(), set)}, "confirm": {set.Name}}); reply.Code != http.StatusSeeOther {
		t.Fatalf("the confirmation is answered %d: %s", reply.Code, reply.Body)
	}

	h.Stop()
	scope.Check(t, os.RemoveAll(h.DataDir))
	h.Start()
	set.Patch("ConfigMap/a", "metadata: {finalizers: null}")
	set.App("a").WaitRecord("be deleted in the name of who confirmed it", func(op *model.Operation) bool { return op.Kind == model.KindDelete && op.Actor == "admin" })
	app.Call(http.MethodPost, "/resume", "{}", nil)
	app.WaitRecord("deploy the edit in the name of who saved it", func(op *model.Operation) bool {
		return op.Phase == api.Succeeded && op.Automated && op.Actor == "admin"
	})
	if next := app.Ended(app.CommitAndWait(harness.Files{"values.yaml": "replicas: 1\ntag: '2.0'\n"})); next.Actor != "" {
		t.Errorf("a later commit is put down to %q", next.Actor)
	}
}

func TestBrowserSaysWhenADiffWasTooLargeToKeep(t *testing.T) {
	browserTest(t)
	h := harness.Shared(t)
	files := func(letter string) harness.Files {
		return harness.Files{"large.yaml": harness.ConfigMap("large", strings.Repeat(letter, 300<<10)), "small.yaml": harness.ConfigMap("small", letter)}
	}
	app := h.SyncedApp(files("a"), harness.SyncOptions("ServerSideApply=true"))
	app.Commit(files("b"))
	app.WaitStatus(api.OutOfSync)
	op := app.Ended(app.MustSync())
	tab := adminTab(t, h, "/changes?operation="+op.ID)
	tab.See("#changes-"+op.ID, "large", "too large to keep")
	tab.See("ins", "value: b")
	if !strings.HasPrefix(app.Value("large"), "bbb") {
		t.Error("the large ConfigMap was not changed")
	}
}
