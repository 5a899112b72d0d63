package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/kubelet"
	"headway/test/sandbox/sandboxtest"
)

const (
	anySource      = `sourceRepos: ["*"], `
	anyDestination = `destinations: [{server: "*", namespace: "*"}], `
	alwaysOpen     = `schedule: "* * * * *", duration: 24h, applications: ["*"]`
)

// teamProject is an AppProject of one test.
type teamProject struct {
	h    *harness.Headway
	name string
}

// newTeamProject creates a project from the inside of a YAML flow mapping.
func newTeamProject(t *testing.T, h *harness.Headway, spec string) teamProject {
	p := teamProject{h, sandboxtest.UniqueName(t)}
	p.set(spec)
	return p
}

func (p teamProject) set(spec string) {
	p.h.Kube.Apply(fmt.Sprintf("apiVersion: argoproj.io/v1alpha1\nkind: AppProject\nmetadata: {name: %s, labels: {team: %[1]s}}\nspec: {%s}", p.name, spec))
}

func (p teamProject) join(app *api.Application) { app.Spec.Project = p.name }

func oneConfigMap() harness.Files { return harness.Files{"a.yaml": harness.ConfigMap("a", "1")} }

// expectRefusal asks for a sync as anyone who can patch the app could, and expects it to fail with nothing written.
func expectRefusal(t *testing.T, app *harness.App, words ...string) {
	t.Helper()
	op := app.Sync()
	if written := app.Writes(0).Real(); op.Phase == api.Succeeded || !harness.HoldsAll(op.Message, words...) || len(written) > 0 {
		t.Errorf("want a refusal with %q and no write; wrote %v\n%s", words, written, op.Timeline())
	}
}

func TestAProjectRefusesASourceBeforeAnyFetch(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	team := newTeamProject(t, h, `sourceRepos: ["https://git.example/*"], `+anyDestination)
	app := h.NewApp(oneConfigMap(), team.join)
	app.WaitCondition(api.InvalidSpecError, "does not allow the repository", "spec.sourceRepos")
	expectRefusal(t, app, "spec.sourceRepos")
	if requests := app.Repo.Requests(); requests != (gitserver.Requests{}) {
		t.Errorf("the repository got %v requests", requests)
	}
	team.set(anySource + anyDestination)
	app.WaitStatus(api.OutOfSync)
	app.MustSync()
}

func TestAProjectRefusesARemoteBaseAndWhatAnotherHasCached(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	other := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("private", "1"), "kustomization.yaml": "resources: [a.yaml]"})
	team := newTeamProject(t, h, `sourceRepos: ["*", "!`+other.Repo.URL+`"], `+anyDestination)
	for _, app := range []*harness.App{
		h.NewApp(harness.Files{"kustomization.yaml": "resources: ['" + other.Repo.URL + "?ref=main']"}, team.join),
		h.NewApp(oneConfigMap(), team.join, func(app *api.Application) { app.Spec.Source.RepoURL = other.Repo.URL }),
	} {
		app.WaitCondition("", "denies the repository")
		expectRefusal(t, app, "denies the repository")
		if resources := app.Application().Status.Resources; len(resources) > 0 {
			t.Errorf("the app shows %+v", resources)
		}
	}
}

func TestAProjectRefusesWhatItDoesNotList(t *testing.T) {
	t.Parallel()
	const role = "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: __APP__}"
	for name, test := range map[string]struct{ spec, manifest, field string }{
		"destination": {anySource + `destinations: [{server: "*", namespace: elsewhere}]`, "", "destinations"},
		"namespace": {
			anySource + `destinations: [{server: "*", namespace: "!kube-*"}]`,
			"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: __APP__, namespace: kube-public}", "destinations",
		},
		"cluster-kind": {anySource + anyDestination, role, "clusterResourceWhitelist"},
		"cluster-kind-in-namespace": {
			anySource + anyDestination, strings.Replace(role, "__APP__", "__APP__, namespace: __APP__", 1), "clusterResourceWhitelist",
		},
		"hook": {
			anySource + anyDestination + `namespaceResourceBlacklist: [{group: batch, kind: Job}]`,
			harness.Job("migrate", "db:1", harness.Hook(api.PostSync)), "namespaceResourceBlacklist",
		},
		"signed": {anySource + anyDestination + `sourceIntegrity: {git: {policies: [{repos: [{url: "*"}], gpg: {mode: other, keys: []}}]}}`, "", "sourceIntegrity"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := harness.Shared(t)
			app := h.NewApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1"), "b.yaml": test.manifest}, newTeamProject(t, h, test.spec).join)
			expectRefusal(t, app, "spec."+test.field)
			if name != "hook" { // Hooks do not count towards an app's status.
				app.WaitCondition("", "spec."+test.field)
			}
		})
	}
}

func TestAnAppWaitsForItsProject(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	team := teamProject{h, sandboxtest.UniqueName(t)}
	app := h.NewApp(oneConfigMap(), team.join, harness.AutoSync)
	app.WaitCondition(api.InvalidSpecError, "project "+team.name+" does not exist")
	team.set(anySource + anyDestination)
	app.WaitSynced()
}

func TestASyncFindsAProjectThatWasMadeAMomentBefore(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Proxied: true})
	projects := faultproxy.Resource("appprojects")
	lag, reads := h.Proxy.Hang(projects.Except(faultproxy.Verb("get"))), projects.And(faultproxy.Verb("get"))
	before := len(h.Proxy.Seen(reads))
	wait := h.NewApp(oneConfigMap(), newTeamProject(t, h, anySource+anyDestination).join).StartSync()
	h.Eventually("the sync to ask for the project", func() bool { return len(h.Proxy.Seen(reads)) > before })
	lag.End()
	wantEnd(t, wait(), api.Succeeded)
}

func TestAWindowHoldsAutoSyncAndAdmitsAPersonOnlyIfItSaysSo(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	windows := func(more string) string {
		return anySource + anyDestination + "syncWindows: [{kind: deny, description: freeze, " + alwaysOpen + more + "}]"
	}
	team := newTeamProject(t, h, windows(""))
	app := h.NewApp(oneConfigMap(), team.join, harness.AutoSync)
	app.WaitCondition(api.SyncHeldWarning, "denies syncs in the window", "freeze")
	if reply := h.Admin().Do(http.MethodPost, "/api/v1/applications/"+app.Name+"/sync", "{}"); reply.Code != http.StatusForbidden {
		t.Errorf("a sync through the API: %+v", reply)
	}
	wait := app.StartSync()
	if app.WaitCause("SyncWindow", "freeze"); app.Exists("ConfigMap/a") {
		t.Error("the window did not hold the sync")
	}
	team.set(windows(", manualSync: true"))
	if op := wait(); op.Phase != api.Succeeded {
		t.Fatalf("with manualSync:\n%s", op.Timeline())
	}
	app.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "2")})
	if app.WaitCondition(api.SyncHeldWarning, "freeze"); app.Value("a") != "1" {
		t.Error("auto-sync passed the window")
	}
	team.set(anySource + anyDestination)
	app.WaitSynced()
}

func TestTerminateAndDeleteDoNotWaitForAWindow(t *testing.T) {
	t.Parallel()
	heldBetweenWaves := func(h *harness.Headway, t *testing.T) *harness.App {
		team := newTeamProject(t, h, anySource+anyDestination)
		files := harness.Files{"a.yaml": harness.Job("first", "db:hang"), "b.yaml": harness.ConfigMap("later", "1", harness.Wave(1))}
		app := h.NewApp(files, team.join, harness.AutoSync, harness.Cascade)
		app.WaitRunning("first")
		team.set(anySource + anyDestination + `orphanedResources: {warn: true}, syncWindows: [{kind: allow, schedule: "0 0 29 2 *", duration: 1m, applications: ["*"]}]`)
		app.Apply(harness.ConfigMap("stray", "1"))
		app.WaitCondition(api.OrphanedResourceWarning) // This shows that Headway has read the project.
		app.Finish("first", kubelet.Succeed)
		app.WaitMessage("sync window", `"0 0 29 2 *" for 1m`, "closed until", "29 Feb 00:00 UTC")
		return app
	}
	t.Run("terminate", func(t *testing.T) {
		t.Parallel()
		h := harness.Shared(t)
		app := heldBetweenWaves(h, t)
		h.Admin().JSON(http.MethodDelete, "/api/v1/applications/"+app.Name+"/operation", nil, nil)
		if app.WaitOperation("end", func(state *api.OperationState) bool { return state.Phase == api.Failed }); app.Exists("ConfigMap/later") {
			t.Error("the second wave ran")
		}
	})
	t.Run("delete", func(t *testing.T) {
		t.Parallel()
		app := heldBetweenWaves(harness.Shared(t), t)
		app.DeleteApp()
		if app.WaitAppGone(); app.Exists("Job/first") || app.Exists("ConfigMap/later") {
			t.Error("the app has left objects")
		}
	})
}

func TestOrphansAreReported(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	team := newTeamProject(t, h, anySource+anyDestination+`orphanedResources: {warn: true, ignore: [{kind: ConfigMap, name: "cache-*"}]}`)
	app := h.SyncedApp(harness.Files{"web.yaml": harness.Documents(harness.Deployment("web", "shop:1"), harness.Service("web"))}, team.join)
	app.Apply(harness.Documents(harness.ConfigMap("cache-1", "1"), harness.Service("stray")))
	app.WaitCondition(api.OrphanedResourceWarning, "Service stray")
	app.Delete("Service/stray")
	app.WaitFor("drop the warning", func(app *api.Application) bool { return len(app.Status.Conditions) == 0 })
}

func TestProjectRulesFromTheSettings(t *testing.T) {
	t.Parallel()
	base := harness.Start(t, harness.Options{
		Flags: []string{"--application-namespaces", "tenant-*"},
		Setup: harness.Settings(map[string]string{
			"globalProjects":                          "[{projectName: base, labelSelector: {matchExpressions: [{key: team, operator: Exists}]}}]",
			"application.sync.impersonation.enabled":  "true",
			"application.sync.impersonation.enforced": "false",
		}),
	})
	teamProject{base, "base"}.set(anySource + anyDestination + `namespaceResourceBlacklist: [{group: "", kind: Service}]`)

	t.Run("global", func(t *testing.T) {
		t.Parallel()
		h := base.For(t)
		team := newTeamProject(t, h, "description: allows nothing by itself")
		expectRefusal(t, h.NewApp(harness.Files{"a.yaml": harness.Service("web")}, team.join), "denies the kind Service")
		h.SyncedApp(oneConfigMap(), team.join)
	})
	t.Run("impersonation", func(t *testing.T) {
		t.Parallel()
		h := base.For(t)
		app := h.NewApp(oneConfigMap(), newTeamProject(t, h, `destinationServiceAccounts: [{server: "*", namespace: "*", defaultServiceAccount: deployer}]`).join)
		account := "system:serviceaccount:" + app.Name + ":deployer"
		expectRefusal(t, app, account, "configmaps")
		app.Apply(`apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: deployer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects: [{kind: ServiceAccount, name: deployer}]`)
		h.Eventually("a sync under the new permissions", func() bool { return app.Sync().Phase == api.Succeeded })
	})
	t.Run("namespaces", func(t *testing.T) {
		t.Parallel()
		testAppsInOtherNamespaces(t, base.For(t))
	})
}

func testAppsInOtherNamespaces(t *testing.T, h *harness.Headway) {
	team := newTeamProject(t, h, "description: for tenants")
	repo := h.Git.Repo(t, team.name)
	repo.Commit(oneConfigMap())
	create := func(namespace string) *sandboxtest.Kube {
		kube := h.Kube.CreateNamespace(namespace)
		kube.Apply(fmt.Sprintf(`apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: shop}
spec: {project: %s, source: {repoURL: %q, path: .}, destination: {name: in-cluster, namespace: %s}, syncPolicy: {automated: {}}}`, team.name, repo.URL, namespace))
		t.Cleanup(func() { kube.Delete("Application/shop") })
		return kube
	}
	outsider, tenant := create("other-"+team.name), create("tenant-"+team.name)
	h.Eventually("the project to refuse the namespace", func() bool {
		return strings.Contains(fmt.Sprint(tenant.Get("Application/shop").Object["status"]), "spec.sourceNamespaces")
	})
	team.set(`sourceNamespaces: ["*"]`)
	mark := tenant.WaitExists("ConfigMap/a").GetAnnotations()[api.AnnotationTrackingID]
	if !strings.HasPrefix(mark, tenant.Namespace+"_shop:") {
		t.Errorf("the tracking id is %s", mark)
	}
	if outsider.Exists("ConfigMap/a") || outsider.Get("Application/shop").Object["status"] != nil {
		t.Error("an app of a namespace that is not enabled was touched")
	}
}

func TestSyncsGoOnByThemselvesWhenAWindowEnds(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	team := newTeamProject(t, h, anySource+anyDestination+"syncWindows: [{kind: deny, description: freeze, "+alwaysOpen+"}]")
	automatic, manual := h.NewApp(oneConfigMap(), team.join, harness.AutoSync), h.NewApp(oneConfigMap(), team.join)
	automatic.WaitCondition(api.SyncHeldWarning, "freeze")
	manual.StartSync()
	manual.WaitCause("SyncWindow", "freeze")

	// Both are held before the clock starts, so that only the project's watch has to be on time.
	end := time.Now().UTC().Add(8 * time.Second).Truncate(time.Second)
	start := end.Add(-time.Hour).Truncate(time.Minute)
	team.set(fmt.Sprintf(`%s%s syncWindows: [{kind: deny, description: thaw, schedule: "%d %d * * *", duration: %s, applications: ["*"]}]`,
		anySource, anyDestination, start.Minute(), start.Hour(), end.Sub(start)))
	h.Eventually("the window's end to be known", func() bool { return strings.Contains(h.Admin().Get("/api/v1/projects/"+team.name), "thaw") })
	if time.Now().After(end) {
		t.Fatal("the window had ended before Headway knew of it")
	}
	for _, app := range []*harness.App{automatic, manual} {
		if made := app.WaitExists("ConfigMap/a").GetCreationTimestamp(); made.Time.Before(end) {
			t.Errorf("%s was synced at %s, before the window ended at %s", app.Name, made, end)
		}
	}
}

func TestAProjectThatIsNarrowedStopsARunningSync(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	team := newTeamProject(t, h, anySource+anyDestination)
	app := h.NewApp(harness.Files{"a.yaml": harness.Job("first", "db:hang"), "b.yaml": harness.ConfigMap("later", "1", harness.Wave(1))}, team.join)
	wait := app.StartSync()
	app.WaitRunning("first")
	team.set(anySource + anyDestination + `namespaceResourceBlacklist: [{group: "", kind: ConfigMap}]`)
	app.WaitCondition(api.InvalidSpecError, "denies the kind ConfigMap")
	app.Finish("first", kubelet.Succeed)
	if op := wait(); op.Phase == api.Succeeded || !strings.Contains(op.Message, "denies the kind ConfigMap") || app.Exists("ConfigMap/later") {
		t.Errorf("the second wave was not refused:\n%s", op.Timeline())
	}
}

func TestAnAppDeletesNothingThatItsProjectForbids(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	team := newTeamProject(t, h, anySource+anyDestination)
	app := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1"), "b.yaml": harness.Service("web")}, team.join, harness.Cascade)
	team.set(anySource + anyDestination + `namespaceResourceBlacklist: [{group: "", kind: ConfigMap}]`)
	app.WaitCondition(api.InvalidSpecError, "denies the kind ConfigMap")
	app.DeleteApp()
	if app.WaitAppGone(); !app.Exists("ConfigMap/a") || app.Exists("Service/web") {
		t.Error("want the ConfigMap kept, and the Service gone")
	}
}
