package e2e

import (
	"strings"
	"testing"

	"headway/syncer/api"
	"headway/test/e2e/browser"
	"headway/test/e2e/harness"
	"headway/test/sandbox/sandboxtest"
)

func TestBrowserCreatesEditsOverridesAndPauses(t *testing.T) {
	browserTest(t)
	h, name := harness.Shared(t), sandboxtest.UniqueName(t)
	repo := h.Git.Repo(t, name)
	repo.Commit(harness.Files{
		"Chart.yaml": "apiVersion: v2\nname: shop\nversion: 1.0.0\n", "values.yaml": "greeting: hello\n",
		"templates/a.yaml": harness.ConfigMap("a", "{{ .Values.greeting }}"),
	})
	app := h.App(name, name)
	greets := func(greeting string) {
		h.Eventually("the greeting to be "+greeting, func() bool { return app.Value("a") == greeting })
	}
	tab := adminTab(t, h, "/apps")
	tab.Expect("status of 400")

	tab.Click("#new-app")
	for field, value := range map[string]string{"name": "Not A Name", "project": "default", "repository": repo.URL, "cluster": api.LocalName, "namespace": name} {
		tab.Fill("#main [name="+field+"]:not(select)", value)
	}
	tab.Click("[name=automated]")
	tab.Click("#review")
	tab.See("#form-error .notice", "cannot be the name of an app")
	tab.Fill("[name=name]", name)
	tab.Click("#review")
	tab.See("#dialog", "Auto-sync is on", "ConfigMap "+name+"/a")
	if app.Lookup() != nil {
		t.Fatal("the preview saved the app")
	}
	tab.Click("#submit")
	tab.See("#verdict", "Synced")
	defer app.DeleteApp()
	greets("hello")

	tab.Click(".tabs a", "Settings")
	tab.Click("#add-override")
	tab.Type("#dialog [name=name]", "greeting")
	tab.Type("#dialog [name=value]", "howdy")
	tab.Click("#submit")
	tab.See("#plan ins", "howdy")
	submitDialog(tab)
	greets("howdy")

	tab.Click("#edit-manifest")
	tab.See("textarea")
	manifest := tab.Eval(`document.querySelector("textarea").value`)
	tab.Fill("textarea", strings.Replace(manifest, "destination:", "target:", 1))
	tab.Click("#review")
	tab.See("#form-error .notice", `unknown field "target"`)
	tab.Fill("textarea", strings.Replace(manifest, "howdy", "salut", 1))
	tab.Click("#review")
	tab.See("#plan ins", "salut")
	app.Update(harness.Annotate("note", "by someone else"))
	tab.Click("#submit")
	tab.See("#dialog-error", "Someone else has changed")

	h.Eventually("Headway to see the edit", func() bool { return strings.Contains(h.Admin().Get("/apps/"+name+"/edit"), "by someone else") })
	tab.Go("/apps/" + name + "/edit")
	tab.Fill("textarea", strings.Replace(tab.Eval(`document.querySelector("textarea").value`), "howdy", "salut", 1))
	tab.Click("#review")
	submitDialog(tab)
	greets("salut")

	tab.Click("#app-menu summary")
	tab.Click("#pause")
	tab.See(".facts", "(paused)")
	tab.Click("tr button", "Remove")
	submitDialog(tab)
	tab.See("#verdict", "OutOfSync")
	tab.Click(".notice button", "Resume auto-sync")
	greets("hello")
}

const nightly = `apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: "0 3 29 2 *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: main, image: "report:1"}]
`

func TestBrowserInspectsAndActsOnWorkloads(t *testing.T) {
	browserTest(t)
	h := harness.Shared(t)
	app := h.SyncedApp(harness.Files{
		"web.yaml":     harness.Deployment("web", "shop:1.0", harness.Annotation{Key: "sandbox/log", Value: "listening on 8080\ncache is warm"}),
		"nightly.yaml": nightly,
	})
	tab := adminTab(t, h, "/apps/"+app.Name)
	act := func(action string) {
		tab.Click("#act-" + action)
		submitDialog(tab)
	}

	tab.Click(`.card[title^="Deployment"]`)
	tab.Click(".drawer .tabs a", "Manifest")
	tab.See("#manifest", "readyReplicas")
	tab.Gone("#manifest", "managedFields")
	tab.Click(".drawer a", "Desired")
	tab.Gone("#manifest", "readyReplicas")
	tab.Click(".drawer .tabs a", "Events")
	tab.See(".drawer li", "ScalingReplicaSet")
	tab.Click(".drawer .tabs a", "Logs")
	tab.See(".log", "listening on 8080", "cache is warm")
	tab.Type("#log-filter", "CACHE")
	tab.Gone(".log", "listening")
	tab.See(".log", "cache is warm")
	if saved := h.Admin().Get(tab.Eval(`document.querySelector(".drawer [download]").getAttribute("href")`)); !strings.Contains(saved, "listening on 8080") {
		t.Errorf("the download is %q", saved)
	}

	tab.Click(".drawer .tabs a", "Summary")
	act("restart")
	tab.See(".card", "1 old ReplicaSet")
	tab.Click("#act-scale")
	tab.Type(`[name="param.replicas"]`, "10")
	submitDialog(tab)
	tab.Click(".card", "10 Pods", "All healthy")
	tab.Until("unfold the pods", `document.querySelectorAll('.card[title^="Pod"]').length === 10`)

	tab.Click(`.card[title^="CronJob"]`)
	act("create-job")
	tab.See(`.card[title^="Job"]`)
	act("suspend")
	act("resume")
	tab.See("#act-suspend")
}

func TestBrowserAddsTestsAndRemovesARepository(t *testing.T) {
	browserTest(t)
	h := harness.Start(t, harness.Options{})
	repo := h.Git.Repo(t, "private")
	repo.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "1")})
	tab := adminTab(t, h, "/apps")
	tab.See("h2", "No apps yet")

	tab.Click("nav a", "Settings")
	tab.Click("#add-repository")
	tab.Fill("[name=url]", repo.URL)
	tab.Fill("[name=username]", "deploy")
	tab.Fill("[name=password]", "marker-password")
	submitDialog(tab)
	tab.Click("tr button", "Test")
	tab.See("#toasts", "Connected to "+repo.URL)
	if strings.Contains(tab.Eval("document.documentElement.outerHTML"), "marker-password") {
		t.Error("the page holds the password")
	}
	tab.Click("tr a", "Remove")
	submitDialog(tab)
	tab.Gone("tr a", "Remove")
}

func TestBrowserObservesAdoptsAndHandsBack(t *testing.T) {
	browserTest(t)
	h := harness.Start(t, harness.Options{Setup: argoWorkload("application-controller", 1)})
	argoSays := func(sync api.SyncCode, health api.HealthCode) harness.AppOption {
		return func(app *api.Application) { app.Status.Sync.Status, app.Status.Health.Status = sync, health }
	}
	app := h.NewApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, argoSays(api.Synced, api.Healthy))
	tab := browser.Open(t, h.URL, observerClient(t, h).Token)
	tab.Go("/apps")
	tab.See(".ribbon", "Observing", "Argo CD")
	tab.Click(".counts a", "1 Differs from Argo CD")
	tab.See("tr", "OutOfSync", "Argo CD says Healthy, Synced")
	tab.Click("a.name")
	tab.Click("#sync[aria-disabled]")
	tab.See("#toasts", "Argo CD")

	tab.Click("#adopt")
	tab.See("#tally", "1 create")
	submitDialog(tab)
	tab.Click("a#sync")
	submitDialog(tab)
	tab.See("#strip", "Sync succeeded")

	tab.Click("#app-menu summary")
	tab.Click("#release")
	submitDialog(tab)
	tab.See("#adopt")
	if annotations := app.Application().Annotations; annotations[api.AnnotationManaged] != "" || app.Value("a") != "1" {
		t.Errorf("after handing back, the annotations are %v and the value is %q", annotations, app.Value("a"))
	}
}
