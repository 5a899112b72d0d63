package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/sandboxtest"
)

func cmdParams(data map[string]string) string {
	return strings.Replace(harness.Settings(data), "argocd-cm", "argocd-cmd-params-cm", 1)
}

func heldCode(set *harness.Set, words ...string) string {
	return regexp.MustCompile(`delete-\d+-\w+`).FindString(set.WaitCondition(api.DeletionHeld, true, words...))
}

// offeredCode also waits for the dashboard to offer the held deletion. The status is written a moment before that.
func offeredCode(h *harness.Headway, admin *harness.Client, set *harness.Set, words ...string) string {
	code := heldCode(set, words...)
	awaitShown(h, admin, "/sets/"+set.Name+"/confirm", code)
	return code
}

func confirmHeldDeletion(h *harness.Headway, set *harness.Set, words ...string) {
	code := heldCode(set, words...)
	h.Kube.Patch(set.Ref(), `{"metadata":{"annotations":{"`+api.AnnotationMassDeletion+`":"`+code+`"}}}`)
}

func expectNoAppDeleted(t *testing.T, h *harness.Headway, set *harness.Set, suffixes ...string) {
	t.Helper()
	for _, suffix := range suffixes {
		if app := set.App(suffix).Lookup(); app == nil || app.DeletionTimestamp != nil {
			t.Fatalf("app %s was deleted:\n%s", suffix, h.Writes(0).To("applications").Deletes())
		}
	}
}

func TestSetThatWouldLoseItsOnlyAppIsHeld(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	set := h.NewSet(appDirectories("1", "a"), directorySet)
	set.WaitExists("ConfigMap/a")
	set.Push(removal("apps"))
	set.WaitCondition(api.DeletionHeld, true, "1 app is")
	expectNoAppDeleted(t, h, set, "a")
	confirmHeldDeletion(h, set)
	set.WaitApps()
}

func TestOldAppsStayUntilTheRenamedOnesExist(t *testing.T) {
	t.Parallel()
	h, old := harness.Shared(t), []string{"a", "b", "c", "d", "e"}
	set := h.NewSet(appDirectories("1", old...), directorySet)
	for _, name := range old {
		set.App(name).WaitFor("be synced", harness.Settled)
	}
	renamed := strings.Replace(directorySet, "__APP__-{{", "__APP__-new-{{", 1)
	set.ApplySpec(strings.Replace(renamed, "{directory:", "{not a label key:", 1))
	set.WaitCondition(api.ErrorOccurred, true, "cannot create it")
	expectNoAppDeleted(t, h, set, old...)
	set.ApplySpec(renamed)
	set.WaitApps("new-a", "new-b", "new-c", "new-d", "new-e")
}

func TestVanishedClusterSecretDeletesNoApp(t *testing.T) {
	t.Parallel()
	secret := func(name, fleet string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: %s, labels: {argocd.argoproj.io/secret-type: cluster, fleet: %s}},
  stringData: {name: %[1]s, server: "%[3]s"}}`, name, fleet, api.LocalServer)
	}
	h := harness.Start(t, harness.Options{Setup: harness.Documents(secret("a", "edge"), secret("b", "edge"), secret("c", "edge"))})
	set := h.NewSet(appDirectories("1", "a", "b", "c"), `
generators: [{clusters: {selector: {matchLabels: {fleet: edge}}}}]
template:
  metadata: {name: "__APP__-{{name}}"}
  spec: {project: default, source: {repoURL: __REPO__, path: "apps/{{name}}"}, destination: {name: a, namespace: __APP__}}
`)
	set.WaitApps("a", "b", "c")
	h.Kube.Delete("Secret/b")
	set.WaitCondition(api.DeletionHeld, true, "cluster Secret", set.Name+"-b")
	h.Kube.Apply(secret("b", "edge"))
	set.WaitCondition(api.DeletionHeld, false)
	expectNoAppDeleted(t, h, set, "b")

	// A Secret that is relabelled was not lost.
	h.Kube.Apply(secret("c", "retired"))
	set.WaitApps("a", "b")

	h.Stop()
	h.Kube.Delete("Secret/b")
	h.Start()
	confirmHeldDeletion(h, set, "cluster Secret")
	set.WaitApps("a")
}

func TestSetsFollowTheCommandParameters(t *testing.T) {
	t.Parallel()
	const prefix = "applicationsetcontroller."
	params := map[string]string{
		prefix + "policy": "create-update", prefix + "enable.progressive.syncs": "false",
		prefix + "global.preserved.labels": "team", prefix + "global.preserved.annotations": "note, other",
	}
	h := harness.Start(t, harness.Options{Setup: cmdParams(params)})
	change := func(key, value string) {
		params[prefix+key] = value
		h.Kube.Apply(cmdParams(params))
	}
	spec := directorySet + "syncPolicy: {applicationsSync: sync}\nstrategy: {type: RollingSync, rollingSync: {steps: [{maxUpdate: 0}]}}\n"
	set := h.NewSet(appDirectories("1", "a", "b"), spec)
	set.WaitExists("ConfigMap/b") // By auto-sync: the rollout would wait for a person.
	waitPage := func(words ...string) {
		h.Eventually(fmt.Sprintf("the ApplicationSet's page to say %q", words), func() bool { return harness.HoldsAll(h.Admin().Get("/sets/"+set.Name), words...) })
	}

	h.Kube.Patch("Application/"+set.Name+"-a", `{"metadata":{"labels":{"team":"x","stray":"x"},"annotations":{"note":"x"}}}`)
	now := set.App("a").WaitFor("lose the stray label", func(app *api.Application) bool { return app.Labels["stray"] == "" })
	if now.Labels["team"] != "x" || now.Annotations["note"] != "x" {
		t.Errorf("labels %v, annotations %v; want the preserved ones", now.Labels, now.Annotations)
	}

	h.Kube.Delete("ConfigMap/argocd-cmd-params-cm")
	waitSettingsProblem(h, "argocd-cmd-params-cm")
	set.Push(removal("apps/b"))
	waitPage("the policy create-update deletes nothing")

	change("dryrun", "true")
	change("enable.policy.override", "true")
	waitPage("dryrun", "To delete")
	set.Commit(appDirectories("1", "c"))
	waitPage("dryrun", "To create")
	if expectNoAppDeleted(t, h, set, "b"); set.App("c").Lookup() != nil {
		t.Error("a dry run made an app")
	}
	change("dryrun", "false")
	set.WaitApps("a", "c")
}

func TestSetInAnotherNamespace(t *testing.T) {
	t.Parallel()
	h, name := harness.Start(t, harness.Options{}), sandboxtest.UniqueName(t)
	tenant, repo := h.Kube.CreateNamespace(name), h.Git.Repo(t, name)
	repo.Commit(appDirectories("1", "a", "b"))
	spec := strings.NewReplacer(harness.NameToken, name, harness.RepoToken, repo.URL, "\n", "\n  ").Replace(directorySet)
	tenant.Apply("apiVersion: argoproj.io/v1alpha1\nkind: ApplicationSet\nmetadata: {name: shop}\nspec:" + spec)
	h.Kube.Patch("AppProject/default", "spec: {sourceNamespaces: ["+name+"]}")
	h.Kube.Apply(cmdParams(map[string]string{"applicationsetcontroller.namespaces": name}))
	h.Eventually("the ApplicationSet to say that its apps would not run", func() bool {
		return strings.Contains(fmt.Sprint(tenant.Get("ApplicationSet/shop").Object["status"]), "application.namespaces")
	})
	h.Kube.Apply(cmdParams(map[string]string{"applicationsetcontroller.namespaces": name, "application.namespaces": name}))
	tenant.WaitExists("ConfigMap/a")
	tenant.WaitExists("ConfigMap/b")
	repo.Apply(removal("apps/b"))
	h.Webhook(repo.URL)
	tenant.WaitGone("Application/" + name + "-b")
	if page := h.Admin().Get("/sets/" + name + "_shop"); !strings.Contains(page, "/"+name+"_"+name+"-a") {
		t.Errorf("the ApplicationSet's page has no link to its app:\n%s", page)
	}
	tenant.Delete("ApplicationSet/shop")
	tenant.WaitGone("Application/" + name + "-a")
}

func TestSetReadsItsRepositoryBeforeItStartsToWrite(t *testing.T) {
	t.Parallel()
	controller := strings.ReplaceAll(harness.Deployment("argocd-applicationset-controller", "argocd:3"), "app:", "app.kubernetes.io/name:")
	h := harness.Start(t, harness.Options{})
	host := faultproxy.Start(t, h.Git.URL, nil)
	spec := strings.NewReplacer("syncPolicy: {automated: {prune: true}}", "", harness.RepoToken, host.URL+"/__APP__.git").Replace(directorySet)
	set := h.NewSet(appDirectories("1", "a", "old"), spec)
	set.WaitApps("a", "old")
	h.Kube.Apply(controller)
	h.Eventually("Headway to stand back", func() bool { return strings.Contains(h.Admin().Get("/sets/"+set.Name), "ApplicationSets stay with it") })

	// The other controller follows a commit that Headway is not told of.
	set.Repo.Apply(gitserver.Change{Write: appDirectories("1", "new"), Remove: []string{"apps/old"}})
	made := set.App("a").Application()
	h.Kube.Patch("Application/"+set.Name+"-old", `{"metadata":{"finalizers":null}}`)
	set.App("old").DeleteApp()
	// With the set's own URL, the new app would make Headway ask that repository.
	h.Create(h.Application(set.Name+"-new", h.Git.Repo(t, "other").URL, harness.Path("apps/new"), func(app *api.Application) { app.OwnerReferences = made.OwnerReferences }))
	set.WaitApps("a", "new")

	mark := h.Cluster.Mark()
	outage := host.Fail(faultproxy.All, http.StatusServiceUnavailable)
	h.Kube.Delete("Deployment/argocd-applicationset-controller")
	set.WaitCondition(api.ErrorOccurred, true, "503")
	// An edit runs the generators again, while the only commit at hand is the old one.
	set.ApplySpec(strings.Replace(spec, "generators: [", "generators: [{list: {elements: [{path: apps/a, path.basename: listed}]}}, ", 1))
	h.Eventually("the app of the edit", func() bool { return slices.Contains(set.Apps(), "listed") })
	outage.End()
	set.App("new").WaitFor("get the template's label", func(app *api.Application) bool { return app.Labels["directory"] == "new" })
	if writes := h.Writes(mark).To("applications"); len(writes.Creations()) > 1 || len(writes.Deletes()) > 0 {
		t.Errorf("the ApplicationSet went back to the older commit:\n%s", writes)
	}
}

func TestSetTemplateGivesDigitsAndCannotEndHeadway(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	const spec = `
goTemplate: true
generators: [{list: {elements: [{account: 123456789012}]}}]
template:
  metadata: {name: "__APP__-{{.account}}", annotations: {note: 'NOTE'}}
  spec: {project: default, source: {repoURL: __REPO__, path: apps/a}, destination: {name: in-cluster, namespace: __APP__}}
`
	set := h.NewSet(appDirectories("1", "a"), spec)
	set.WaitApps("123456789012")
	set.ApplySpec(strings.Replace(spec, "NOTE", `{{$s := "x"}}{{range 29}}{{$s = print $s $s}}{{end}}`, 1))
	set.WaitCondition(api.ErrorOccurred, true, "memory")
	set.ApplySpec(strings.NewReplacer("goTemplate: true", "", ".account", "account", "NOTE", "{{account}}").Replace(spec))
	set.App("123456789012").WaitFor("get the digits", func(app *api.Application) bool { return app.Annotations["note"] == "123456789012" })
}
