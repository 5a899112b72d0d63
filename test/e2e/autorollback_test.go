package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/harness"
	"headway/test/sandbox"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/kubelet"
	"headway/test/sandbox/receiver"
	"headway/test/sandbox/sandboxtest"
)

func rollsBackAfter(duration string) harness.AppOption {
	return harness.Annotate(api.AnnotationAutoRollback, duration)
}

// awaitHealthyRelease waits until the app's present release would be gone back to.
func awaitHealthyRelease(app *harness.App, field string) {
	head := app.Repo.Head()
	app.WaitFor("record a healthy release", func(a *api.Application) bool {
		return harness.HoldsAll(a.Annotations[api.AnnotationReleaseHealth], `"release":"`+head, field)
	})
}

func awaitRollback(app *harness.App) *model.Operation {
	return app.WaitRecord("be rolled back", func(op *model.Operation) bool { return op.Kind == model.KindRollback && !op.Running() })
}

func imageOf(app *harness.App, deployment string) string {
	var found appsv1.Deployment
	app.Read("Deployment/"+deployment, &found)
	return found.Spec.Template.Spec.Containers[0].Image
}

func TestABadReleaseIsRolledBackOnceWithNoHookAndNoPVCLost(t *testing.T) {
	t.Parallel()
	to := receiver.Start(t)
	h := harness.Start(t, harness.Options{Setup: notificationSettings(to, nil)})
	app := h.SyncedApp(harness.Files{"web.yaml": harness.Deployment("web", "shop:1"), "job.yaml": harness.Job("migrate", "db:1", harness.Hook(api.PreSync))},
		harness.SelfHeal, rollsBackAfter("2s"), subscribe("on-rolled-back", "hook", ""))
	awaitHealthyRelease(app, "healthySince")
	good := app.Repo.Head()

	app.CommitAndWait(harness.Files{
		"web.yaml": harness.Deployment("web", "shop:2-missing"), "new.yaml": harness.ConfigMap("new", "1"),
		"pvc.yaml": "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}",
	})
	op := awaitRollback(app)
	if op.Phase != api.Succeeded || !op.Automated || op.Revisions[0].ID != good || op.Reason == nil || op.Reason.Code != "ImagePull" || len(op.Reason.Evidence) == 0 {
		t.Fatalf("the rollback is %+v, for the reason %+v", op, op.Reason)
	}
	wantLive(t, app, true, "PersistentVolumeClaim/data")
	wantLive(t, app, false, "ConfigMap/new")
	wantNames(t, "the hooks that ran", app.Runs(), "migrate", "migrate")
	awaitMessage(h, to, `"on-rolled-back"`, "rolled back to "+good, "shop:2-missing", "Evidence: ")
	if page := h.Admin().Get("/history/" + op.ID); !harness.HoldsAll(page, "auto-rollback", "Why it was rolled back", "shop:2-missing") {
		t.Errorf("the history does not give the cause:\n%s", page)
	}

	app.Commit(harness.Files{"README.md": "It changes no manifest."})
	h.Restart()
	app.WaitStatus(api.OutOfSync)
	if app.WaitCondition(api.SyncHeldWarning, "rollback"); imageOf(app, "web") != "shop:1" || len(app.History()) != 3 {
		t.Fatalf("the image is %s after %d operations", imageOf(app, "web"), len(app.History()))
	}
	app.Commit(harness.Files{"web.yaml": harness.Deployment("web", "shop:3")})
	app.WaitSyncOf(app.Repo.Head())
}

func TestASyncThatWaitsOnABlockerIsRolledBackAndARestartKeepsTheClock(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{})
	files := func(image string) harness.Files {
		return harness.Files{"web.yaml": harness.Deployment("web", image), "a.yaml": harness.ConfigMap("a", image, harness.Wave(1))}
	}
	app := h.SyncedApp(files("shop:1"), harness.AutoSync, rollsBackAfter("1h"))
	awaitHealthyRelease(app, "healthySince")
	app.Commit(files("shop:2-missing"))
	before := app.WaitCondition(api.AutoRollbackWarning, "is rolled back to history entry 0 at")
	awaitShown(h, h.Admin(), appRoute(app, "/state"), before)

	h.Restart()
	awaitShown(h, h.Admin(), appRoute(app, "/state"), before)
	app.Update(rollsBackAfter("1s"))
	if op := awaitRollback(app); op.Phase != api.Succeeded || imageOf(app, "web") != "shop:1" || app.Value("a") != "shop:1" {
		t.Errorf("the rollback is %+v", op)
	}
	if stopped := app.History()[1]; !stopped.Superseded || !strings.Contains(stopped.Message, "automatic rollback") {
		t.Errorf("the sync ended as %+v", stopped)
	}
}

func TestAutomaticRollbackSaysWhyItDoesNotAct(t *testing.T) {
	t.Parallel()
	web := func(image string) harness.Files { return harness.Files{"web.yaml": harness.Deployment("web", image)} }
	proven := func(t *testing.T, h *harness.Headway, options ...harness.AppOption) *harness.App {
		app := h.For(t).SyncedApp(web("shop:1"), append(options, rollsBackAfter("1s"))...)
		awaitHealthyRelease(app, "proven")
		return app
	}
	crash := func(app *harness.App) {
		app.Patch("Deployment/web", fmt.Sprintf("{spec: {template: {metadata: {annotations: {%s: %s}}}}}", kubelet.BehaviorAnnotation, kubelet.Crash))
	}
	refuses := func(t *testing.T, app *harness.App, why string) {
		t.Helper()
		app.WaitCondition(api.AutoRollbackWarning, "is not rolled back", why)
		for _, op := range app.History() {
			if op.Kind == model.KindRollback {
				t.Errorf("it was rolled back: %+v", op)
			}
		}
	}
	h := harness.Shared(t)

	t.Run("no healthy release", func(t *testing.T) {
		t.Parallel()
		app := h.For(t).NewApp(web("shop:missing"), harness.AutoSync, rollsBackAfter("1s"))
		refuses(t, app, "no earlier release")
		app.Update(rollsBackAfter("soon"))
		refuses(t, app, "must be a duration")
	})
	t.Run("an older fault", func(t *testing.T) {
		t.Parallel()
		app := proven(t, h, harness.AutoSync)
		crash(app)
		refuses(t, app, "had been Healthy")
		app.CommitAndWait(web("shop:2"))
		refuses(t, app, "began before this release")
	})
	t.Run("a sync window", func(t *testing.T) {
		t.Parallel()
		h := h.For(t)
		project := openProject("windowed") + "\n  syncWindows: [{kind: deny, schedule: '* * * * *', duration: 1h, applications: ['*'], manualSync: true}]"
		h.Kube.Apply(project)
		app := proven(t, h, func(a *api.Application) { a.Spec.Project = "windowed" })
		app.Commit(web("shop:2-missing"))
		app.MustSync()
		refuses(t, app, "sync window")
		h.Kube.Apply(openProject("windowed"))
		awaitRollback(app)
	})
	t.Run("a hook", func(t *testing.T) {
		t.Parallel()
		app := proven(t, h, harness.AutoSync)
		app.Commit(harness.Files{"web.yaml": harness.Deployment("web", "shop:2-missing"), "job.yaml": harness.Job("migrate", "db:hang", harness.Hook(api.Sync))})
		refuses(t, app, "the hook Job migrate")
		app.Finish("migrate", kubelet.Succeed)
		awaitRollback(app)
	})
	t.Run("a dead node", func(t *testing.T) {
		t.Parallel()
		app := proven(t, h, harness.AutoSync)
		app.Apply("{apiVersion: v1, kind: Node, metadata: {name: " + app.Name + "}}")
		t.Cleanup(func() { app.Delete("Node/" + app.Name) })
		app.Patch("Node/"+app.Name, "{status: {conditions: [{type: Ready, status: 'False', message: gone}]}}", "status")
		pinned := strings.Replace(harness.Deployment("web", "shop:2"), "      containers:", "      nodeName: "+app.Name+"\n      containers:", 1)
		app.Commit(harness.Files{"web.yaml": strings.Replace(pinned, "spec:\n", "spec:\n  progressDeadlineSeconds: 1\n", 1)})
		app.WaitHealth(api.Degraded)
		refuses(t, app, "outside the release (NodeDown)")
	})
	t.Run("a PVC that a scale-down would delete", func(t *testing.T) {
		t.Parallel()
		set := func(replicas int, image string) harness.Files {
			return harness.Files{"db.yaml": fmt.Sprintf(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {
  replicas: %d, podManagementPolicy: Parallel, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}, selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: %q}]}}}}`, replicas, image)}
		}
		app := h.For(t).SyncedApp(set(1, "db:1"), harness.AutoSync, rollsBackAfter("1s"))
		awaitHealthyRelease(app, "proven")
		app.Commit(set(2, "db:2-missing"))
		if op := awaitRollback(app); op.Phase != api.Failed || !harness.HoldsAll(op.Message, "PVCs", "Nothing was changed") {
			t.Errorf("the rollback is %+v", op)
		}
		if app.WaitCondition(api.AutoRollbackWarning, "tried already"); len(app.History()) != 3 {
			t.Errorf("there were %d operations", len(app.History()))
		}
	})
	t.Run("an unreachable cluster", func(t *testing.T) {
		t.Parallel()
		h := harness.Start(t, harness.Options{})
		proxy, config := sandboxtest.Proxy(t, h.Cluster.User(h.User+"-edge", sandbox.Admins))
		h.Kube.Apply(harness.ClusterSecret("edge", config))
		app := proven(t, h, harness.AutoSync, func(a *api.Application) { a.Spec.Destination.Server, a.Spec.Destination.Name = "", "edge" })
		app.Update(rollsBackAfter("1h"))
		app.Commit(web("shop:2-missing"))
		app.WaitCondition(api.AutoRollbackWarning, "Unless the app recovers")
		proxy.Cut(faultproxy.All)
		app.WaitCondition(api.AutoRollbackWarning, "cannot be compared")
		app.Update(rollsBackAfter("1s"))
		h.Admin().Do(http.MethodGet, appRoute(app, "?refresh=normal"), nil)
		refuses(t, app, "cannot be compared")
		proxy.Heal()
		awaitRollback(app)
	})
}
