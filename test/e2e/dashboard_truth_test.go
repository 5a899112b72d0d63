package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/harness"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

func TestBrowserSaysWhenItCannotCompare(t *testing.T) {
	browserTest(t)
	h := harness.Start(t, harness.Options{Setup: harness.Documents(harness.Accounts(t, "g, member, proj:shop:ci", nil, "member"), openProject("shop"), openProject("gone"))})
	cluster, via := sandboxtest.Proxy(t, h.Cluster.Config)
	h.Kube.Apply(harness.ClusterSecret("far", via))
	host, files := faultproxy.Start(t, h.Git.URL, nil), harness.Files{"a.yaml": harness.ConfigMap("a", "1")}
	inShop := func(app *api.Application) {
		app.Spec.Project, app.Spec.Source.RepoURL = "shop", host.Via(app.Spec.Source.RepoURL)
	}
	broken, moved, far, proxied := h.SyncedApp(files), h.SyncedApp(files), h.SyncedApp(shopChart(harness.Files{}), onCluster("far")), h.SyncedApp(files, inShop)
	logs := tabOf(t, h, "admin", "/apps/"+far.Name+"?pane=logs&node=apps/Deployment/"+far.Name+"/web")
	logs.See(".log span")
	homeless := h.SyncedApp(files, func(app *api.Application) { app.Spec.Project = "gone" })
	tab := tabOf(t, h, "admin", "/apps/"+broken.Name+"?tab=diff")
	tab.Expect("status of 503")
	tab.See("h2", "No differences")

	broken.Commit(harness.Files{"a.yaml": "kind: [ConfigMap"})
	moved.Update(harness.Path("nowhere"))
	h.Kube.Delete("AppProject/gone")
	cluster.Cut(faultproxy.All)
	logs.See(".log", "The cluster cannot be reached")
	for app, cause := range map[*harness.App]string{broken: "a.yaml", moved: "nowhere", far: "Cluster far", homeless: "gone"} {
		tab.Go("/apps/" + app.Name + "?tab=diff")
		tab.See("#cannot-compare", cause)
		tab.Gone("h2", "No differences")
	}
	tab.Go("/apps/" + homeless.Name)
	tab.Click("#refresh")
	tab.See("#toasts .bad", "project", "gone")

	hang := host.Hang(faultproxy.All)
	proxied.Update(harness.Annotate(api.AnnotationRefresh, "hard"))
	tab.Go("/apps/" + proxied.Name + "?tab=diff")
	tab.Click("#sync")
	tab.See("#dialog", "Sync "+proxied.Name)
	tab.See("#cannot-compare")
	hang.End()

	host.Fail(faultproxy.All, http.StatusServiceUnavailable)
	proxied.Refresh()
	member := tabOf(t, h, "member", "/system")
	member.See("tr.bad", host.URL, "503")
	member.Gone("#verdict", "All working")
	member.Gone("tr", "far")
}

func TestBrowserBulkSyncFollowsEachAppAndRepeatsNothing(t *testing.T) {
	browserTest(t)
	h := harness.Shared(t)
	label := func(app *api.Application) { app.Labels = map[string]string{"batch": "each-result"} }
	good := h.SyncedApp(valueFile("1"), label, harness.AutoSync)
	good.CommitAndWait(valueFile("2"))
	good.Request("/rollback", map[string]any{"id": good.Application().Status.History[0].ID})
	bad := h.NewApp(harness.Files{"job.yaml": harness.Job("migrate", "db:fail", harness.Hook(api.PreSync)), "a.yaml": harness.ConfigMap("a", "1")}, label)
	bad.WaitStatus(api.OutOfSync)

	tab := adminTab(t, h, "/apps?q=batch%3Deach-result")
	tab.See("#app-"+good.Name, "held after a rollback")
	tab.Click("#tick-all")
	tab.Click("#bulk-sync")
	tab.See("#dialog li", good.Name, "this sync undoes that")
	tab.See("#dialog li", bad.Name, "1 hook")
	form, _ := url.ParseQuery(tab.Eval(`new URLSearchParams(new FormData(document.querySelector("#dialog form"))).toString()`))
	submitDialog(tab)
	tab.See("tr", good.Name, "Succeeded")
	tab.See("tr.bad", bad.Name, "Failed")

	before := len(good.History()) + len(bad.History())
	if got := h.Admin().Do(http.MethodPost, "/bulk/sync", form); !strings.Contains(got.Body, "another operation has begun") || len(good.History())+len(bad.History()) != before {
		t.Errorf("pressing again: %d %.2000s", got.Code, got.Body)
	}
	wantNames(t, "the hooks that ran", bad.Runs(), "migrate")
}

func TestBrowserWarnsOfWhatWillNotLast(t *testing.T) {
	browserTest(t)
	h := harness.Shared(t)
	app := h.SyncedApp(harness.Files{"web.yaml": harness.Deployment("web", "shop:1.0") + "\n  replicas: 1\n"}, harness.SelfHeal)
	tab := adminTab(t, h, "/apps/"+app.Name+"/edit")
	tab.Fill("textarea", strings.Replace(tab.Eval(`document.querySelector("textarea").value`), "spec:\n", "spec:\n  revisionHistoryLimit: 3\n", 1))
	tab.Click("#review")
	tab.See("#submit")
	app.Call(http.MethodPost, "/pause", "{}", nil)
	submitDialog(tab)
	if now := app.Application(); now.Spec.RevisionHistoryLimit == nil || now.Annotations[api.AnnotationPaused] == "" {
		t.Errorf("an edit beside Headway's own annotation left %+v", now)
	}
	app.Call(http.MethodPost, "/resume", "{}", nil)

	tab.Go("/apps/" + app.Name + "?node=apps/Deployment/" + app.Name + "/web")
	tab.Gone(".facts", "(paused)")
	tab.Click("#act-scale")
	tab.See("#dialog .notice", "undone at once")
	tab.Type(`[name="param.replicas"]`, "2")
	tab.Click("[name=pause]")
	submitDialog(tab)
	tab.See(".facts", "(paused)")
	app.WaitStatus(api.OutOfSync)
	wantWeb(t, app, "shop:1.0", 2)

	tab.Expect("status of 409")
	tab.Expect("status of 400")
	app.Patch("Deployment/web", `{"spec": {"paused": true}}`)
	tab.See("#act-resume")
	tab.Click("#act-restart")
	tab.Click("#submit")
	tab.See("#dialog-error", "is paused")
}

func TestBrowserRollsBackAsChosen(t *testing.T) {
	browserTest(t)
	h := harness.Shared(t)
	frozen := func(value string) harness.Files {
		return harness.Files{"a.yaml": harness.ConfigMap("a", value) + "\nimmutable: true\n"}
	}
	app := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, harness.AutoSync)
	app.CommitAndWait(frozen("2"))
	entry := app.Application().Status.History[0].ID
	wantEnd(t, app.Request("/rollback", map[string]any{"id": entry}), api.Failed)
	app.WaitFor("hold nothing", func(app *api.Application) bool { return app.Annotations[api.AnnotationRolledBack] == "" })

	tab := adminTab(t, h, fmt.Sprint("/apps/", app.Name, "/sync?rollback=", entry))
	tab.Click("summary", "More options")
	tab.Click("[name=force]")
	tab.See("#tally", "1 recreate")
	submitDialog(tab)
	tab.See("#strip", "Rollback succeeded")
	if app.Value("a") != "1" || app.Application().Annotations[api.AnnotationRolledBack] == "" {
		t.Errorf("the value is %q, and the annotations %v", app.Value("a"), app.Application().Annotations)
	}
}

func TestBrowserSaysThatAnOverrideLiftsTheHoldOfARollback(t *testing.T) {
	browserTest(t)
	h := harness.Shared(t)
	app := h.SyncedApp(shopChart(nil), harness.AutoSync)
	entry := app.Application().Status.History[0].ID
	app.CommitAndWait(harness.Files{"values.yaml": "replicas: 1\ntag: '2.0'\n"})
	wantEnd(t, app.Request("/rollback", map[string]any{"id": entry}), api.Succeeded)
	saveOverride(adminTab(t, h, "/apps"), app, "replicas", "2", "Auto-sync is held. If this changes the app's manifests, it lifts the hold")
	app.WaitRecord("deploy the override", func(op *model.Operation) bool {
		return op.Phase == api.Succeeded && op.Kind == model.KindSync && op.Actor == "admin"
	})
	wantWeb(t, app, "shop:2.0", 2)
}

func TestBrowserCountsWhatADeletionOrANewAppTouches(t *testing.T) {
	browserTest(t)
	h := harness.Shared(t)
	live := harness.Documents(harness.ConfigMap("a", "1"), harness.ConfigMap("kept", "1", harness.ObjectOptions("Delete=false")))
	app := h.SyncedApp(harness.Files{"a.yaml": live, "b.yaml": harness.ConfigMap("b", "1")})
	app.Remove("b.yaml")
	tab := adminTab(t, h, "/apps?q="+app.Name)
	tab.See("tr", "Out of sync only for 1 object to prune")

	other := h.Git.Repo(t, app.Name+"-other")
	other.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "mine")})
	tab.Go("/new")
	for field, value := range map[string]string{"name": app.Name + "-other", "repository": other.URL, "namespace": app.Namespace} {
		tab.Fill("#main [name="+field+"]", value)
	}
	tab.Click("#review")
	tab.See("#dialog .notice", "belongs to the app "+app.Name, app.Namespace+"/a")
	tab.See("#plan ins", "mine")

	app.Commit(harness.Files{"never.yaml": harness.ConfigMap("never", "1")})
	app.WaitStatus(api.OutOfSync)
	tab.Go("/apps/" + app.Name + "/delete")
	tab.See("#dialog", "2 to delete, 1 kept")
	tab.Type("[name=confirm]", app.Name)
	submitDialog(tab)
	app.WaitAppGone()
	if app.Exists("ConfigMap/a") || app.Exists("ConfigMap/b") || !app.Exists("ConfigMap/kept") {
		t.Error("the deletion was not what the dialog said")
	}
}

const twoContainers = `apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  replicas: 2
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}, annotations: {sandbox/log: starting}}
    spec:
      containers: [{name: main, image: "shop:1"}, {name: side, image: %[2]q}]
      initContainers: [{name: setup, image: %[3]q}]
`

func TestBrowserShowsTheLogOfTheContainerThatFails(t *testing.T) {
	browserTest(t)
	h := harness.Shared(t)
	app := h.NewApp(harness.Files{
		"a.yaml": fmt.Sprintf(twoContainers, "second", "proxy:1-crash", "setup:1"), "b.yaml": fmt.Sprintf(twoContainers, "init", "proxy:1", "setup:1-crash"),
	}, harness.AutoSync)
	tab := adminTab(t, h, "/apps/"+app.Name)
	logs := "/apps/" + app.Name + "?pane=logs&node=apps/Deployment/" + app.Name + "/"
	for name, failing := range map[string]string{"second": "side", "init": "setup"} {
		h.Eventually("the pods of "+name+" to crash", func() bool {
			return strings.Count(strings.Join(crashing(t, app), " "), failing) == 2
		})
		tab.Go(logs + name)
		tab.Until("choose "+failing, `document.querySelector("[name=container]")?.value === "`+failing+`"`)
		tab.See(".log", "starting")
	}
	tab.See(".log", "has restarted")

	tab.Go(logs + "second&pod=all")
	for _, pod := range app.List("Pod") {
		if strings.HasPrefix(pod.GetName(), "second-") {
			tab.See(".log", pod.GetName(), "starting")
			app.Delete("Pod/" + pod.GetName())
			tab.See(".log", pod.GetName()+" — The pod is gone.")
		}
	}
}

// crashing names each container that has ended badly, once for each of its pods.
func crashing(t *testing.T, app *harness.App) (names []string) {
	t.Helper()
	for _, obj := range app.List("Pod") {
		var pod corev1.Pod
		scope.Check(t, runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &pod))
		for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if status.LastTerminationState.Terminated != nil {
				names = append(names, status.Name)
			}
		}
	}
	return names
}
