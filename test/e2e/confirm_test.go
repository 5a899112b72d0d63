package e2e

import (
	"net/http"
	"strings"
	"testing"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/harness"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/kubelet"
)

func wantConflict(t *testing.T, h *harness.Headway, method, path string, body any, words ...string) {
	t.Helper()
	if reply := h.Admin().Do(method, path, body); reply.Code < http.StatusBadRequest || !harness.HoldsAll(reply.Body, words...) {
		t.Fatalf("%s %s answered %d %.300s; want a refusal with %q", method, path, reply.Code, reply.Body, words)
	}
}

func TestWhatWasConfirmedIsWhatRuns(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	tagged := func(tag string) harness.AppOption {
		return func(app *api.Application) {
			app.Spec.Source.Helm = &api.Helm{Parameters: []api.HelmParameter{{Name: "tag", Value: tag}}}
		}
	}
	app := h.SyncedApp(harness.Files{
		"Chart.yaml":       "apiVersion: v2\nname: shop\nversion: 1.0.0",
		"templates/a.yaml": harness.ConfigMap("a", "{{ .Values.tag }}"),
	}, tagged("2.0.0"))
	retag := func(tag string) {
		app.Update(tagged(tag))
		app.Refresh()
	}
	confirmation := func() map[string]any {
		var preview model.Preview
		app.Call(http.MethodPost, "/preview/sync", map[string]any{"prune": true}, &preview)
		return map[string]any{"prune": true, "digest": preview.Digest}
	}

	retag("3.0.0")
	shown := confirmation()
	retag("9.9.9")
	wantConflict(t, h, http.MethodPost, app.Route("/sync"), shown, "the plan has changed")

	// The sync waits for another app after it has been confirmed, and meanwhile the branch and the spec move on.
	blocker := h.NewApp(oneConfigMap())
	app.Update(dependsOn(blocker.Name))
	retag("3.0.0")
	app.Call(http.MethodPost, "/sync", confirmation(), nil)
	app.WaitCause("Dependency", blocker.Name)
	app.Commit(harness.Files{"templates/b.yaml": harness.ConfigMap("b", "1")})
	retag("9.9.9")
	blocker.MustSync()
	wantEnd(t, app.WaitOperation("end", func(state *api.OperationState) bool { return state.Phase.Ended() }), api.Succeeded)
	if app.Value("a") != "3.0.0" || app.Exists("ConfigMap/b") {
		t.Errorf("the value is %q, and the later commit is deployed: %t; want only what was confirmed", app.Value("a"), app.Exists("ConfigMap/b"))
	}

	// A destination that changes cannot be pinned, so it fails the sync.
	blocker.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "2")})
	app.Call(http.MethodPost, "/sync", confirmation(), nil)
	app.WaitCause("Dependency", blocker.Name)
	app.Update(func(app *api.Application) { app.Spec.Destination.Namespace = blocker.Namespace })
	app.Refresh()
	blocker.MustSync()
	wantEnd(t, app.WaitOperation("end", func(state *api.OperationState) bool { return state.Phase.Ended() }), api.Failed, "since the sync was confirmed", "Nothing was changed")
}

func TestADeleteIsBoundToTheAppAndTheObjectsThatWereShown(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	app := h.SyncedApp(oneConfigMap(), harness.AutoSync)
	confirmation := func(query string) string {
		var preview model.Preview
		app.Call(http.MethodGet, "/preview/delete?"+query, nil, &preview)
		return "?" + query + "&digest=" + preview.Digest
	}

	shown := confirmation("cascade=true")
	app.CommitAndWait(harness.Files{"secret.yaml": passwordSecret("db")})
	wantConflict(t, h, http.MethodDelete, app.Route(shown), nil, "the plan has changed")

	shown = confirmation("kind=ConfigMap&resourceName=a&namespace=" + app.Namespace)
	app.Delete("ConfigMap/a")
	app.MustSync()
	wantConflict(t, h, http.MethodDelete, app.Route("/resource"+shown), nil, "the plan has changed")

	shown = confirmation("cascade=true")
	app.DeleteApp()
	app.WaitAppGone()
	again := h.Create(h.Application(app.Name, app.Repo.URL, harness.AutoSync))
	again.WaitSynced()
	wantConflict(t, h, http.MethodDelete, app.Route(shown), nil, "the plan has changed")
	wantLive(t, app, true, "ConfigMap/a", "Secret/db")

	app.Call(http.MethodDelete, confirmation("cascade=true"), nil, nil)
	app.WaitAppGone()
	wantLive(t, app, false, "ConfigMap/a", "Secret/db")
}

func TestADryRunChangesNoLaterDecision(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{})
	app := h.NewApp(oneFile(harness.Job("migrate", "db:fail", harness.Hook(api.PreSync)), harness.ConfigMap("a", "1")), harness.SelfHeal, withRetry(0, "1s"))
	wantEnd(t, app.WaitSyncOf(app.Repo.Head()), api.Failed)
	wantEnd(t, app.Request("/sync", map[string]bool{"dryRun": true}), api.Succeeded)
	wantEnd(t, app.Sync(harness.DryRun), api.Succeeded)
	awaitShown(h, h.Admin(), "/api/v1/states", "Sync failed")

	labelled := h.NewApp(oneConfigMap(), harness.SyncOptions("CreateNamespace=true"))
	labelled.MustSync()
	labelled.Update(func(app *api.Application) {
		app.Spec.SyncPolicy.ManagedNamespaceMetadata = &api.NamespaceMetadata{Labels: map[string]string{"team": "shop"}}
	})
	labelled.WaitStatus(api.OutOfSync)
	wantEnd(t, labelled.Request("/sync", map[string]bool{"dryRun": true}), api.Succeeded)

	h.Restart()
	if status := labelled.Refresh().Status.Sync.Status; status != api.OutOfSync {
		t.Errorf("a dry run made the app %s, although its namespace lacks the label", status)
	}
	app.Refresh()
	app.WaitFor("decide", func(app *api.Application) bool {
		return len(app.Status.Conditions) > 0 || !app.Status.OperationState.Operation.Sync.DryRun
	})
	wantNames(t, "the hooks that ran", app.Runs(), "migrate")
	app.WaitCondition(api.SyncError, "does not try this revision again")
	awaitShown(h, h.Admin(), "/api/v1/states", "Sync failed")
}

func TestTerminateSucceedsOnlyOnceItIsRecorded(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Proxied: true})
	app := h.NewApp(oneFile(harness.Deployment("web", "shop:1-unready"), harness.ConfigMap("later", "1", harness.Wave(1))))
	app.StartSync()
	app.WaitMessage("Deployment web")
	admin := h.Admin()

	fault := h.Proxy.Fail(faultproxy.Resource("applications").And(faultproxy.Verb("patch")), http.StatusInternalServerError)
	if reply := admin.Do(http.MethodDelete, app.Route("/operation"), nil); reply.Code == http.StatusOK || !strings.Contains(reply.Body, "could not be recorded") {
		t.Errorf("while the status cannot be written, a terminate got %d %s", reply.Code, reply.Body)
	}
	h.Kill()
	fault.End()
	h.Start()
	wantEnd(t, app.WaitOperation("end", func(state *api.OperationState) bool { return state.Phase.Ended() }), api.Failed, "terminated")
}

func TestTerminateStopsOnlyTheOperationThatItNames(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	app := h.NewApp(oneFile(harness.Job("migrate", "db:hang", harness.Hook(api.PreSync)), harness.ConfigMap("a", "1")))
	wait := app.StartSync()
	app.Finish("migrate", kubelet.Succeed)
	first := wait()
	app.StartSync()
	second := app.WaitOperation("wait for its hook again", func(state *api.OperationState) bool {
		return state.Phase == api.Running && strings.Contains(state.Message, "to finish")
	})

	wantConflict(t, h, http.MethodDelete, app.Route("/operation?operation="+first.ID()), nil, "another operation is running")
	if phase := app.Application().Status.OperationState.Phase; phase != api.Running {
		t.Fatalf("the later sync is %s", phase)
	}
	app.Call(http.MethodDelete, "/operation?operation="+second.ID(), nil, nil)
	wantEnd(t, &harness.Operation{OperationState: *app.Application().Status.OperationState}, api.Failed, "terminated")
}

func TestWhatHeadwayNeedsGoesOnlyWithAConfirmationThatNamesTheLoss(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{})
	user := h.SyncedApp(oneConfigMap())
	repository := func(name, url string) string {
		return "apiVersion: v1\nkind: Secret\nmetadata: {name: " + name + ", labels: {argocd.argoproj.io/secret-type: repository}}\nstringData: {url: '" + url + "'}"
	}
	own := mounting(harness.Deployment("gitops", "registry.example.com/tools/headway:1"), "data")
	app := h.NewApp(harness.Files{
		"settings.yaml": harness.Documents("apiVersion: v1\nkind: Secret\nmetadata: {name: argocd-secret}", own, claimManifest("")),
		"used.yaml":     repository("used", user.Repo.URL),
		"unused.yaml":   repository("unused", h.Git.URL+"/unused.git"),
	}, func(app *api.Application) { app.Spec.Destination.Namespace = h.Namespace })
	app.MustSync()
	app.WaitStatus(api.Synced)

	object := func(group, kind, name string) string {
		return "?group=" + group + "&kind=" + kind + "&resourceName=" + name + "&namespace=" + h.Namespace
	}
	for query, loss := range map[string]string{
		object("", "Secret", "argocd-secret"):       "Every token",
		object("", "Secret", "used"):                "credentials of a repository",
		object("apps", "Deployment", "gitops"):      "Headway itself runs on it",
		object("", "PersistentVolumeClaim", "data"): "history",
	} {
		awaitShown(h, h.Admin(), app.Route("/preview/delete"+query), loss)
		wantConflict(t, h, http.MethodDelete, app.Route("/resource"+query), nil, loss)
		wantConflict(t, h, http.MethodDelete, app.Route("/resource"+query+"&force=true"), nil, loss)
	}
	app.Call(http.MethodDelete, "/resource"+object("", "Secret", "unused"), nil, nil)
	app.WaitGone("Secret/unused")

	app.Remove("used.yaml", "unused.yaml")
	app.StartSync(harness.Prune)
	app.WaitCause("Confirmation", "Secret "+h.Namespace+"/used", "credentials of a repository")
	app.Terminate()
	wantLive(t, app, true, "Secret/argocd-secret", "Secret/used", "Deployment/gitops", "PersistentVolumeClaim/data")
	app.Call(http.MethodDelete, "/resource"+object("", "Secret", "used")+"&confirmLoss=true", nil, nil)
	app.WaitGone("Secret/used")
}
