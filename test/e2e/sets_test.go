package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/gitserver"
)

// directorySet makes an auto-synced app of each directory under apps/.
const directorySet = `
generators: [{git: {repoURL: __REPO__, revision: main, directories: [{path: "apps/*"}]}}]
template:
  metadata: {name: "__APP__-{{path.basename}}", labels: {directory: "{{path.basename}}"}}
  spec:
    project: default
    source: {repoURL: __REPO__, targetRevision: main, path: "{{path}}"}
    destination: {name: in-cluster, namespace: __APP__}
    syncPolicy: {automated: {prune: true}}
`

func appDirectories(value string, names ...string) harness.Files {
	files := harness.Files{"README.md": "apps"}
	for _, name := range names {
		files["apps/"+name+"/config.yaml"] = harness.ConfigMap(name, value)
	}
	return files
}

func removal(paths ...string) gitserver.Change { return gitserver.Change{Remove: paths} }

// revivalSet is named and synced as in a report of apps that never came back.
func revivalSet(h *harness.Headway) (*harness.Set, *harness.App) {
	set := h.NewSet(harness.Files{"resources/one/a.yaml": harness.ConfigMap("a", "1")}, `
generators: [{git: {repoURL: __REPO__, revision: HEAD, directories: [{path: "resources/*"}]}}]
template:
  metadata: {name: "__APP__--{{path.basename}}-test"}
  spec:
    project: default
    source: {repoURL: __REPO__, targetRevision: HEAD, path: "{{path}}"}
    destination: {name: in-cluster, namespace: __APP__}
    syncPolicy: {automated: {prune: true, selfHeal: true, allowEmpty: true}}
`)
	app := set.App("-one-test")
	app.WaitFor("be synced", harness.Settled)
	return set, app
}

func deleteAndAwaitReturn(t *testing.T, app *harness.App) {
	t.Helper()
	old, oldObject := app.Application().UID, app.UID("ConfigMap/a")
	app.DeleteApp()
	app.WaitFor("come back", func(now *api.Application) bool { return now.UID != old && harness.Settled(now) })
	if app.UID("ConfigMap/a") == oldObject {
		t.Fatal("the app came back, but its deletion had left its object")
	}
}

func TestDeletedAppOfASetComesBackEveryTime(t *testing.T) {
	t.Parallel()
	set, app := revivalSet(harness.Shared(t))
	for range 100 {
		deleteAndAwaitReturn(t, app)
	}
	set.WaitCondition(api.ErrorOccurred, false)
	set.WaitCondition(api.WaitingForDeletion, false)
}

func TestAppComesBackWhenItsDeleteEventIsLost(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Proxied: true})
	set, app := revivalSet(h)
	lost := h.Proxy.DropEvents(faultproxy.Watches("applications"), func(event faultproxy.Event) bool { return event.Type == "DELETED" })
	deleteAndAwaitReturn(t, app)
	lost.End()

	// With no finalizer and no event at all, Headway has no part in the deletion and no sign of it.
	vanish := func() types.UID {
		old := app.Application().UID
		h.Kube.Patch("Application/"+app.Name, `{"metadata":{"finalizers":null}}`)
		app.DeleteApp()
		return old
	}
	lost = h.Proxy.DropEvents(faultproxy.Watches("applications"), nil)
	old := vanish()
	app.WaitFor("come back by the relist", func(now *api.Application) bool { return now.UID != old && harness.Settled(now) })

	// Only the reply to its creation has told of this one, so no relist misses it.
	old = vanish()
	app.WaitFor("come back once more", func(now *api.Application) bool { return now.UID != old && harness.Settled(now) })

	// An update of an app that is gone creates it.
	old = vanish()
	h.Kube.Patch(set.Ref(), `{"spec":{"template":{"metadata":{"labels":{"new":"label"}}}}}`)
	app.WaitFor("come back with the label", func(now *api.Application) bool { return now.UID != old && now.Labels["new"] == "label" })
	set.WaitCondition(api.ErrorOccurred, false)
	if lost.Hits() == 0 {
		t.Error("no event was dropped")
	}
}

func TestSetFollowsItsRepositoryAndRests(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{})
	set := h.NewSet(appDirectories("1", "a", "b"), directorySet)
	set.WaitApps("a", "b")
	set.WaitExists("ConfigMap/b")
	set.Push(gitserver.Change{Write: appDirectories("1", "c"), Remove: []string{"apps/b"}})
	set.WaitApps("a", "c")
	set.WaitGone("ConfigMap/b")

	a := set.App("a")
	a.Update(harness.Path("elsewhere"), harness.Annotate(api.AnnotationPaused, "ann"), harness.Annotate("stray", "x"))
	now := a.WaitFor("be put right", func(app *api.Application) bool { return app.Spec.Source.Path == "apps/a" && harness.Settled(app) })
	if now.Annotations[api.AnnotationPaused] != "ann" || now.Annotations["stray"] != "" {
		t.Errorf("annotations are %v; want the pause alone", now.Annotations)
	}

	h.Eventually("the status to list two healthy apps", func() bool {
		status := set.Object().Status
		return status.ResourcesCount == 2 && status.Health.Status == api.Healthy &&
			!slices.ContainsFunc(status.Resources, func(r api.ResourceStatus) bool { return r.Status != api.Synced || r.Health.Status != api.Healthy })
	})
	var listed struct{ Items []api.ApplicationSet }
	h.Admin().JSON(http.MethodGet, "/api/v1/applicationsets", nil, &listed)
	if len(listed.Items) != 1 || listed.Items[0].Status.ResourcesCount != 2 {
		t.Errorf("the API lists %+v", listed.Items)
	}
	if got := h.Metric(`argocd_appset_info{name="` + set.Name + `",namespace="` + h.Namespace + `",resource_update_status="ApplicationSetUpToDate"}`); got != 1 {
		t.Errorf("argocd_appset_info = %v", got)
	}

	// A directory that arrives with no webhook proves that the restarted set has made a pass.
	h.Stop()
	mark := h.Cluster.Mark()
	set.Repo.Commit(appDirectories("1", "d"))
	h.Start()
	set.WaitApps("a", "c", "d")
	if made := h.Writes(mark).To("applications"); len(made.Creations()) != 1 || len(made.Deletes()) != 0 {
		t.Errorf("a restart should create one app and delete none:\n%s", made)
	}

	set.Repo.Commit(appDirectories("1", "e"))
	h.Kube.Patch(set.Ref(), `{"metadata":{"annotations":{"`+api.AnnotationSetRefresh+`":"true"}}}`)
	set.WaitApps("a", "c", "d", "e")
	h.Eventually("the refresh annotation to go", func() bool { return set.Object().Annotations[api.AnnotationSetRefresh] == "" })
}

func TestSetSaysWhatADeletionWaitsFor(t *testing.T) {
	t.Parallel()
	set := harness.Shared(t).NewSet(appDirectories("1", "a"), directorySet)
	app := set.App("a")
	old := app.WaitFor("be synced", harness.Settled).UID
	set.Patch("ConfigMap/a", `{"metadata":{"finalizers":["example.com/backup"]}}`)
	app.DeleteApp()
	set.WaitCondition(api.WaitingForDeletion, true, app.Name, "ConfigMap a", "example.com/backup")
	set.Patch("ConfigMap/a", `{"metadata":{"finalizers":null}}`)
	app.WaitFor("come back", func(now *api.Application) bool { return now.UID != old && harness.Settled(now) })
	set.WaitCondition(api.WaitingForDeletion, false)
}

func TestFailedGeneratorDeletesNothingAndOneBadAppStopsNoOther(t *testing.T) {
	t.Parallel()
	config := func(project string) string { return "project: " + project }
	set := harness.Shared(t).NewSet(harness.Files{"a/set.yml": config("default"), "b/set.yml": config("default"), "c/set.yml": config("default")}, `
generators: [{git: {repoURL: __REPO__, revision: main, files: [{path: "*/set.yml"}]}}]
template:
  metadata: {name: "__APP__-{{path}}"}
  spec: {project: "{{project}}", source: {repoURL: __REPO__, path: "{{path}}"}, destination: {name: in-cluster}}
`)
	set.WaitApps("a", "b", "c")
	set.Push(gitserver.Change{Remove: []string{"c"}, Write: harness.Files{"a/set.yml": "project: [", "d/set.yml": config("default")}})
	set.WaitCondition(api.ErrorOccurred, true, "a/set.yml")
	set.WaitApps("a", "b", "c", "d")

	set.Commit(harness.Files{"a/set.yml": config("nobody")})
	set.WaitCondition(api.ErrorOccurred, true, set.Name+"-a", "project nobody does not exist")
	set.WaitApps("a", "b", "d")
	if project := set.App("a").Application().Spec.Project; project != "default" {
		t.Errorf("the skipped app moved to project %s", project)
	}
	set.Commit(harness.Files{"a/set.yml": config("default")})
	set.WaitCondition(api.ErrorOccurred, false)
}

func TestGeneratedAppStaysWithinItsProject(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	files := appDirectories("1", "a")
	files["set.yml"] = `patch: "spec: {project: default}"`
	set := h.NewSet(files, `
generators: [{git: {repoURL: __REPO__, revision: main, files: [{path: set.yml}]}}]
templatePatch: "{{patch}}"
template:
  metadata: {name: __APP__-a}
  spec: {project: __APP__, source: {repoURL: __REPO__, path: apps/a}, destination: {name: in-cluster, namespace: __APP__}, syncPolicy: {automated: {}}}
`)
	set.WaitCondition(api.ErrorOccurred, true, "does not exist")
	h.Kube.Apply(`{apiVersion: argoproj.io/v1alpha1, kind: AppProject, metadata: {name: ` + set.Name + `}, spec: {sourceRepos: ["*"], destinations: [{name: "*", namespace: other}]}}`)
	set.App("a").WaitCondition(api.InvalidSpecError, set.Name)
	if set.Exists("ConfigMap/a") {
		t.Error("the app was deployed outside its project")
	}
}

func TestFailedListOfSecretsIsNotAnEmptyOne(t *testing.T) {
	t.Parallel()
	secret := func(name string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: %s, labels: {argocd.argoproj.io/secret-type: cluster, fleet: edge}},
  stringData: {name: %[1]s, server: "%s", config: "{}"}}`, name, api.LocalServer)
	}
	h := harness.Start(t, harness.Options{Proxied: true, Setup: harness.Documents(secret("x"), secret("y1"))})
	set := h.NewSet(appDirectories("1", "a"), `
generators: [{clusters: {selector: {matchLabels: {fleet: edge}}}}]
template:
  metadata: {name: "__APP__-{{name}}"}
  spec: {project: default, source: {repoURL: __REPO__, path: apps/a}, destination: {name: "{{name}}", namespace: __APP__}}
`)
	set.WaitApps("x", "y1")
	h.Kube.Apply(secret("z"))
	set.WaitApps("x", "y1", "z")
	identities := func() (all []string) {
		for _, app := range h.Applications() {
			all = append(all, fmt.Sprint(app.UID, app.DeletionTimestamp, app.Spec.Destination, app.Finalizers))
		}
		return all
	}
	before := identities()

	fault := h.Proxy.Fail(faultproxy.Resource("secrets").And(faultproxy.Verb("list", "watch")), http.StatusInternalServerError)
	h.Kill()
	h.Launch()
	set.WaitCondition(api.ErrorOccurred, true, "Secrets cannot be listed")
	fault.End()
	set.WaitCondition(api.ErrorOccurred, false)
	if after := identities(); !slices.Equal(before, after) {
		t.Errorf("the apps were\n%v\nand are now\n%v", before, after)
	}
}

func TestFirstSetKeepsAContestedApp(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	first := h.NewSet(appDirectories("first", "a"), directorySet)
	app := first.App("a")
	before := app.WaitFor("be synced", harness.Settled)
	object := first.UID("ConfigMap/a")
	stop := h.FollowApps(func(now *api.Application) {
		if now.Name == app.Name && (now.Spec.Source.Path != "apps/a" || now.DeletionTimestamp != nil) {
			t.Errorf("the app has path %s and deletion time %v", now.Spec.Source.Path, now.DeletionTimestamp)
		}
	})
	defer stop()

	second := h.NewSet(appDirectories("second", "b"), strings.NewReplacer(
		`{git: {repoURL: __REPO__, revision: main, directories: [{path: "apps/*"}]}}`, "{list: {elements: [{id: "+app.Name+", path: apps/b}, {id: __APP__-b, path: apps/b}]}}",
		`{name: "__APP__-{{path.basename}}", labels: {directory: "{{path.basename}}"}}`, `{name: "{{id}}"}`,
	).Replace(directorySet))
	second.WaitCondition(api.ErrorOccurred, true, app.Name, "belongs to ApplicationSet "+first.Name)
	second.WaitExists("ConfigMap/b")
	h.Kube.Delete(second.Ref())
	second.WaitApps()
	second.WaitGone("ConfigMap/b")
	if app.Application().UID != before.UID || first.UID("ConfigMap/a") != object || app.Value("a") != "first" {
		t.Error("deleting the second set touched the first one's app")
	}
}

func TestMassDeletionWaitsForAPerson(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{})
	old, renamed := []string{"a", "b", "c", "d", "e"}, []string{"f", "g", "h", "i", "j", "k"}
	set := h.NewSet(appDirectories("1", old...), directorySet)
	set.WaitApps(old...)
	set.Push(gitserver.Change{Clear: true, Write: appDirectories("1", renamed...)})
	code := heldCode(set, "5 apps", set.Name+"-a", "kubectl")
	set.WaitApps(slices.Concat(old, renamed)...)

	// The old apps are no longer most of the set, and the hold still outlasts a restart.
	h.Restart()
	set.Commit(appDirectories("1", "l"))
	set.WaitApps(slices.Concat(old, renamed, []string{"l"})...)
	admin, path := h.Admin(), "/sets/"+set.Name
	awaitShown(h, admin, path, "A mass deletion waits for a person", "Delete 5 apps")
	for _, form := range []url.Values{{"confirm": {set.Name}, "code": {"delete-5-00000000"}}, {"confirm": {"other"}, "code": {code}}} {
		if reply := admin.Do(http.MethodPost, path+"/confirm", form); reply.Code != http.StatusBadRequest {
			t.Errorf("%v is answered %d", form, reply.Code)
		}
	}
	if deletes := h.Writes(0).To("applications").Deletes(); len(deletes) > 0 {
		t.Fatalf("apps were deleted with no confirmation:\n%s", deletes)
	}
	if reply := admin.Do(http.MethodPost, path+"/confirm", url.Values{"confirm": {set.Name}, "code": {code}}); reply.Code != http.StatusSeeOther {
		t.Fatalf("the confirmation is answered %d: %s", reply.Code, reply.Body)
	}
	set.WaitApps(append(renamed, "l")...)
	set.WaitCondition(api.DeletionHeld, false)

	// That confirmation covers no later deletion, and the annotation turns the guard off.
	set.Push(removal("apps"))
	set.WaitCondition(api.DeletionHeld, true, "7 apps")
	h.Kube.Patch(set.Ref(), `{"metadata":{"annotations":{"`+api.AnnotationMassDeletion+`":"allow"}}}`)
	set.WaitApps()
}

func TestCreateOnlySetReleasesItsApps(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	const policy = "syncPolicy: {applicationsSync: create-only}\n"
	set := h.NewSet(appDirectories("1", "a", "b"), directorySet+policy)
	set.WaitApps("a", "b")
	set.ApplySpec(strings.Replace(directorySet, "directory:", "changed:", 1) + policy)
	set.Push(gitserver.Change{Write: appDirectories("1", "c"), Remove: []string{"apps/b"}})
	set.WaitApps("a", "b", "c")
	h.Kube.Patch(set.Ref(), `{"metadata":{"finalizers":["`+api.FinalizerResources+`"]}}`)
	h.Kube.Delete(set.Ref())
	h.Kube.WaitGone(set.Ref())
	for _, suffix := range []string{"a", "b"} {
		if app := set.App(suffix).Application(); len(app.OwnerReferences) > 0 || app.DeletionTimestamp != nil || app.Labels["directory"] != suffix {
			t.Errorf("app %s was not left as it was made: %+v", suffix, app.ObjectMeta)
		}
	}

	// A new set takes over what has no owner.
	set.ApplySpec(directorySet)
	set.WaitApps("a", "c")
	set.App("b").DeleteApp()
}

func TestSetStaysWithArgoCDsController(t *testing.T) {
	t.Parallel()
	controller := strings.ReplaceAll(harness.Deployment("argocd-applicationset-controller", "argocd:3"), "app:", "app.kubernetes.io/name:")
	h := harness.Start(t, harness.Options{Setup: controller})
	set := h.NewSet(appDirectories("1", "a"), directorySet)
	h.Eventually("the page to show what Headway would do", func() bool {
		return harness.HoldsAll(h.Admin().Do(http.MethodGet, "/sets/"+set.Name, nil).Body, "ApplicationSets stay with it", "To create", set.Name+"-a")
	})
	if writes := h.Writes(0).To("applicationsets"); len(writes) > 0 || len(set.Apps()) > 0 {
		t.Errorf("Headway wrote beside Argo CD: apps %v\n%s", set.Apps(), writes)
	}
	h.Kube.Delete("Deployment/argocd-applicationset-controller")
	set.WaitApps("a")
}

func TestSetsAreShownAndConfirmedByRole(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Setup: harness.Documents(harness.Settings(map[string]string{"users.anonymous.enabled": "true"}), `
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-rbac-cm}
data:
  policy.default: role:visitor
  policy.csv: |
    p, role:visitor, applicationsets, get, default/*, allow
    p, role:visitor, applicationsets, update, default/*, allow
`)})
	hidden := h.NewSet(appDirectories("1"), strings.Replace(directorySet, "project: default", "project: other", 1))
	set := h.NewSet(appDirectories("1", "a", "b", "c", "d", "e"), directorySet)
	set.WaitApps("a", "b", "c", "d", "e")
	set.Push(removal("apps"))
	code := offeredCode(h, h.Admin(), set, "5 apps")
	hidden.WaitCondition(api.ErrorOccurred, false)

	visitor := h.Anonymous()
	for _, path := range []string{"/sets", "/api/v1/applicationsets"} {
		if list := visitor.Get(path); !strings.Contains(list, set.Name) || strings.Contains(list, hidden.Name) {
			t.Errorf("%s should list %s alone:\n%s", path, set.Name, list)
		}
		for _, name := range []string{hidden.Name, "absent"} {
			if reply := visitor.Do(http.MethodGet, path+"/"+name, nil); reply.Code != http.StatusForbidden {
				t.Errorf("%s/%s is answered %d", path, name, reply.Code)
			}
		}
	}
	reply := visitor.Do(http.MethodPost, "/sets/"+set.Name+"/confirm", url.Values{"confirm": {set.Name}, "code": {code}})
	if reply.Code != http.StatusForbidden || set.Object().Annotations[api.AnnotationMassDeletion] != "" {
		t.Errorf("someone who may not delete the apps is answered %d", reply.Code)
	}
}
