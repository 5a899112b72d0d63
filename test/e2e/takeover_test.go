package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/harness"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/kubelet"
	"headway/test/sandbox/scope"
)

func passwordSecret(name string) string {
	return "apiVersion: v1\nkind: Secret\nmetadata: {name: " + name + "}\nstringData: {password: hunter2}\n"
}

func awaitWriter(h *harness.Headway) {
	awaitShown(h, h.Admin(), "/metrics", "headway_writer 1")
}

// showSyncedAsArgo writes the status that Argo CD has for an app that is in sync at this revision.
func showSyncedAsArgo(t *testing.T, h *harness.Headway, app *harness.App, revision string) {
	t.Helper()
	spec := app.Application().Spec
	patch, err := json.Marshal(map[string]api.ApplicationStatus{"status": {
		Sync:         api.SyncStatus{Status: api.Synced, Revision: revision, ComparedTo: api.ComparedTo{Source: spec.Source, Destination: spec.Destination}},
		Health:       api.HealthStatus{Status: api.Healthy},
		ReconciledAt: new(metav1.Now()),
	}})
	scope.Check(t, err)
	_, err = h.Kube.Resource("Application").Patch(t.Context(), app.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "argocd-application-controller"})
	scope.Check(t, err)
}

func stopArgo(h *harness.Headway) { h.Kube.Delete("Deployment/argocd-application-controller") }

func TestAStandbyThatTakesOverStaysAtTheNewestCommit(t *testing.T) {
	t.Parallel()
	first := harness.Start(t, harness.Options{})
	standby := harness.Start(t, harness.Options{Namespace: first.Namespace})
	host := faultproxy.Start(t, first.Git.URL, nil)
	files := harness.Files{"a.yaml": harness.ConfigMap("a", "1"), "hook.yaml": harness.Job("migrate", "db:1", harness.Hook(api.PreSync))}
	apps := []*harness.App{
		first.SyncedApp(files, harness.SelfHeal),
		first.SyncedApp(files, harness.SelfHeal, func(app *api.Application) { app.Spec.Source.RepoURL = host.Via(app.Spec.Source.RepoURL) }),
	}
	for _, app := range apps {
		awaitVerdict(standby, standby.Admin(), app, api.Synced)
		wantEnd(t, app.CommitAndWait(harness.Files{"a.yaml": harness.ConfigMap("a", "2"), "secret.yaml": passwordSecret("new")}), api.Succeeded)
		app.WaitSynced()
		awaitVerdict(standby, standby.Admin(), app, api.OutOfSync) // It got no webhook.
	}

	outage := host.Fail(faultproxy.All, http.StatusServiceUnavailable)
	first.Stop()
	awaitWriter(standby)
	standby.App(apps[1].Name, apps[1].Namespace).WaitCondition(api.ComparisonError)
	if status := apps[1].Application().Status.Sync.Status; status != api.SyncUnknown {
		t.Errorf("with git down the new writer says %s; want Unknown", status)
	}
	outage.End()
	for _, app := range apps {
		taken := standby.App(app.Name, app.Namespace)
		taken.WaitSynced()
		taken.Refresh()
		if writes := taken.Writes(0).Real(); len(writes) > 0 || app.Value("a") != "2" || !app.Exists("Secret/new") {
			t.Errorf("the standby went back to the commit that it knew:\n%s", writes)
		}
	}
}

func TestAStandbyWhoseWatchLagsResumesNoOperationThatHasEnded(t *testing.T) {
	t.Parallel()
	first := harness.Start(t, harness.Options{})
	standby := harness.Start(t, harness.Options{Namespace: first.Namespace, Proxied: true})
	app := first.NewApp(harness.Files{
		"a.yaml": harness.ConfigMap("a", "1"), "hook.yaml": harness.Job("migrate", "db:hang", harness.Hook(api.PreSync)),
	}, harness.AutoSync)
	app.WaitRunning("migrate")
	awaitShown(standby, standby.Admin(), app.Route(""), `"hookPhase":"Running"`)

	lag := standby.Proxy.DropEvents(faultproxy.Watches("applications"), nil)
	app.Finish("migrate", kubelet.Succeed)
	app.WaitSynced()
	last := app.CommitAndWait(harness.Files{"a.yaml": harness.ConfigMap("a", "2"), "hook.yaml": ""})
	app.WaitSynced()
	first.Stop()
	awaitWriter(standby)
	taken := standby.App(app.Name, app.Namespace)
	standby.Eventually("the standby to come to rest", func() bool {
		var shown api.Application
		taken.Call(http.MethodGet, "", nil, &shown)
		return harness.Settled(&shown) && shown.Status.Sync.Revision == app.Repo.Head()
	})
	lag.End()
	now := harness.OperationOf(taken.Refresh())
	if writes := taken.Writes(0).Real(); len(writes) > 0 || now.ID() != last.ID() {
		t.Errorf("the standby went back to the operation that it knew: %s\n%s", now.Timeline(), writes)
	}
}

func TestAStandbyThatResumesAnOperationEndsTheOneThatItLastSaw(t *testing.T) {
	t.Parallel()
	first := harness.Start(t, harness.Options{})
	standby := harness.Start(t, harness.Options{Namespace: first.Namespace, Proxied: true})
	app := first.NewApp(harness.Files{"hook.yaml": harness.Job("migrate", "db:hang", harness.Hook(api.PreSync))})
	end := app.StartSync()
	seen := standby.App(app.Name, app.Namespace).WaitRecord("show its sync", (*model.Operation).Running)

	standby.Proxy.DropEvents(faultproxy.Watches("applications"), nil)
	app.Finish("migrate", kubelet.Succeed)
	end()
	app.StartSync()
	app.WaitMessage("migrate")
	app.WaitRunning("migrate")
	first.Stop()
	standby.Eventually("its history to end the first sync", func() bool { return !standby.Record(seen.ID).Running() })
}

func TestATakeoverFromArgoCDNeitherGoesBackNorSyncsADifference(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Setup: argoWorkload("application-controller", 1)})
	client := observerClient(t, h)
	underArgo := func(live string) *harness.App {
		app := h.NewApp(harness.Files{
			"app/web.yaml": webWithEnv("A"), "app/hook.yaml": harness.Job("migrate", "db:1", harness.Hook(api.PreSync)),
		}, harness.SelfHeal, harness.Path("app"))
		applyAsArgo(t, app, live, false)
		showSyncedAsArgo(t, h, app, app.Repo.Head())
		return app
	}

	// Argo CD deploys a commit of which Headway does not hear.
	ahead := underArgo(webWithEnv("A"))
	awaitVerdict(h, client, ahead, api.Synced)
	head := ahead.Repo.Commit(harness.Files{"app/web.yaml": webWithEnv("A", "B")})
	applyAsArgo(t, ahead, webWithEnv("A", "B"), false)
	showSyncedAsArgo(t, h, ahead, head)
	awaitVerdict(h, client, ahead, api.OutOfSync)

	// Argo CD renders these otherwise.
	accepted, committed, changed := underArgo(webWithEnv("OTHER")), underArgo(webWithEnv("OTHER")), underArgo(webWithEnv("OTHER"))
	committed.Commit(harness.Files{"elsewhere/x.yaml": harness.ConfigMap("x", "1")})
	changed.Commit(harness.Files{"app/web.yaml": webWithEnv("NEW")})

	stopArgo(h)
	ahead.WaitFor("have Headway's status", func(app *api.Application) bool { return len(app.Status.Resources) > 0 })
	ahead.WaitSynced()
	if writes := ahead.Writes(0).Real(); len(writes) > 0 {
		t.Fatalf("Headway undid what Argo CD had deployed:\n%s", writes)
	}
	changed.WaitSyncOf(changed.Repo.Head())
	wantNames(t, "the variables after a commit that Argo CD had not seen", envOfWeb(changed), "NEW")

	wantHeld := func(app *harness.App) {
		t.Helper()
		app.Refresh()
		app.WaitCondition(api.SyncHeldWarning, "Argo CD showed this app as Synced", "Deployment web")
		if writes := app.Writes(0).Real(); len(writes) > 0 {
			t.Fatalf("Headway synced a difference that nobody had seen:\n%s", writes)
		}
	}
	wantHeld(accepted)
	wantHeld(committed)
	h.Restart()
	committed.Commit(harness.Files{"elsewhere/x.yaml": harness.ConfigMap("x", "2")})
	wantHeld(accepted)
	wantHeld(committed)
	awaitShown(h, h.Admin(), appRoute(accepted, "/diff"), "OTHER")
	awaitShown(h, h.Admin(), "/api/v1/states", `"Takeover"`)

	accepted.Call(http.MethodPost, "/resume", "{}", nil)
	accepted.WaitSynced()
	wantEnd(t, committed.CommitAndWait(harness.Files{"app/web.yaml": webWithEnv("A", "C")}), api.Succeeded)
	wantNames(t, "the variables once accepted", envOfWeb(accepted), "A")

	// From here on a difference is drift.
	ahead.Patch("Deployment/web", "spec: {template: {spec: {containers: [{name: main, image: 'shop:2'}]}}}")
	h.Eventually("the drift to be healed", func() bool { return slices.Equal(envOfWeb(ahead), []string{"A", "B"}) })
}

func TestARollbackHoldsUntilTheAppsOwnManifestsChange(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{})
	release := func(value string) harness.Files { return harness.Files{"app/a.yaml": harness.ConfigMap("a", value)} }
	app := h.SyncedApp(release("good"), harness.SelfHeal, harness.Path("app"))
	app.CommitAndWait(release("bad"))
	bad := app.WaitSynced().Status.Sync.Revision
	wantEnd(t, app.Request("/rollback", map[string]int{"id": 0}), api.Succeeded)

	commits := 0
	wantHeld := func(when string) {
		t.Helper()
		commits++
		app.Commit(harness.Files{"other-team/b.yaml": harness.ConfigMap("b", fmt.Sprint(commits))})
		app.Refresh()
		now := app.WaitFor("have seen the commit", func(now *api.Application) bool { return now.Status.Sync.Revision == app.Repo.Head() })
		held := slices.ContainsFunc(now.Status.Conditions, func(c api.Condition) bool { return strings.Contains(c.Message, "held after a rollback") })
		if !held || app.Value("a") != "good" {
			t.Fatalf("%s, a commit to another directory lifted the hold: the value is %q", when, app.Value("a"))
		}
	}
	wantHeld("at first")
	h.Restart()
	wantHeld("after a restart")
	h.Stop()
	app.Update(harness.Annotate(api.AnnotationRolledBack, bad))
	h.Start()
	wantHeld("with the annotation in format 1")

	wantEnd(t, app.CommitAndWait(release("fixed")), api.Succeeded)
	if annotations := app.WaitSynced().Annotations; app.Value("a") != "fixed" || annotations[api.AnnotationRolledBack] != "" {
		t.Errorf("after the fix the value is %q, and the annotations are %v", app.Value("a"), annotations)
	}
}
