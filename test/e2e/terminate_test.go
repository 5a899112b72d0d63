package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/harness"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/kubelet"
	"headway/test/sandbox/sandboxtest"
)

func TestTerminateEndsEveryKindOfWait(t *testing.T) {
	t.Parallel()
	late, alert := harness.ConfigMap("late", "1", harness.Wave(1)), harness.Job("alert", "tool:1", harness.Hook(api.SyncFail))
	tests := map[string]struct {
		files harness.Files
		waits string
		// killed is a hook that the termination deletes.
		killed string
	}{
		"health":   {oneFile(harness.Deployment("web", "web:missing"), late, alert), "Deployment web > Pod web-", ""},
		"hook":     {oneFile(harness.Job("migrate", "db:hang", harness.Hook(api.PreSync)), late, alert), "hook Job migrate", "Job/migrate"},
		"retry":    {oneFile(harness.Job("migrate", "db:fail", harness.Hook(api.PreSync)), late), "Waiting for retry 1", ""},
		"SyncFail": {oneFile(harness.Job("migrate", "db:fail", harness.Hook(api.PreSync)), late, harness.Job("page", "tool:hang", harness.Hook(api.SyncFail))), "SyncFail hook Job page", "Job/page"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			app := harness.Shared(t).NewApp(test.files, harness.SelfHeal, withRetry(5, "3m"))
			app.WaitMessage(test.waits)
			op := app.Terminate()
			wantEnd(t, op, api.Failed, "terminated by admin")
			if test.killed != "" {
				app.WaitGone(test.killed)
			}
			app.WaitCondition(api.SyncError, "terminated")
			if after := app.Refresh(); after.Operation != nil || after.Status.OperationState.Phase != api.Failed || len(app.History()) != 1 || !app.Ended(op).Terminated {
				t.Errorf("auto-sync started again: %+v", after.Status.OperationState)
			}
			wantLive(t, app, false, "ConfigMap/late", "Job/alert")
		})
	}
}

func TestPhaseTerminatingEndsAnOperation(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).NewApp(oneFile(harness.Job("migrate", "db:hang", harness.Hook(api.PreSync))))
	wait := app.StartSync()
	app.WaitRunning("migrate")
	app.Update(func(app *api.Application) { app.Status.OperationState.Phase = api.Terminating })
	wantEnd(t, wait(), api.Failed, "Operation terminated")
	app.WaitGone("Job/migrate")
}

// remoteCluster registers the test's own cluster again, behind a proxy, and returns the option that deploys to it.
func remoteCluster(t *testing.T, h *harness.Headway) (proxy *faultproxy.Proxy, secret string, destination harness.AppOption) {
	t.Helper()
	name := sandboxtest.UniqueName(t)
	proxy, config := sandboxtest.Proxy(t, h.Cluster.Config)
	secret = harness.ClusterSecret(name, config)
	h.Kube.Apply(secret)
	t.Cleanup(func() {
		proxy.Heal()
		_ = h.Kube.Resource("Secret").Delete(context.WithoutCancel(t.Context()), "cluster-"+name, metav1.DeleteOptions{}) // The test may have removed it.
	})
	return proxy, secret, func(app *api.Application) { app.Spec.Destination.Server, app.Spec.Destination.Name = "", name }
}

func TestTerminateWorksWhileTheClusterHangs(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	proxy, _, remote := remoteCluster(t, h)
	app := h.NewApp(oneFile(harness.Job("migrate", "db:hang", harness.Hook(api.PreSync)), harness.ConfigMap("a", "1")), remote)
	app.WaitStatus(api.OutOfSync)
	app.StartSync()
	app.WaitMessage("hook Job migrate")
	hang := proxy.Hang(faultproxy.All)
	wantEnd(t, app.Terminate(), api.Failed, "terminated")

	// The next one hangs before it has a plan.
	app.StartSync()
	app.WaitRecord("show it", (*model.Operation).Running)
	app.Terminate()
	hang.End()
	wantLive(t, app, false, "ConfigMap/a")
}

func TestTerminateWorksWhileGitHangs(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	proxy := faultproxy.Start(t, h.Git.URL, nil)
	proxy.Hang(faultproxy.All)
	app := h.NewApp(oneFile(harness.ConfigMap("a", "1")), func(app *api.Application) { app.Spec.Source.RepoURL = proxy.Via(app.Spec.Source.RepoURL) })
	app.StartSync()
	app.WaitMessage("Rendering the manifests")
	wantEnd(t, app.Terminate(), api.Failed, "terminated")
}

func TestAWindowHoldsTheNextWaveButNeitherTerminateNorDelete(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*testing.T, *harness.App){
		"terminate": func(t *testing.T, app *harness.App) { wantEnd(t, app.Terminate(), api.Failed, "terminated") },
		"delete": func(t *testing.T, app *harness.App) {
			app.DeleteApp()
			app.WaitAppGone()
			wantLive(t, app, false, "Job/first")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h, project := harness.Shared(t), sandboxtest.UniqueName(t)
			manifest := fmt.Sprintf("apiVersion: argoproj.io/v1alpha1\nkind: AppProject\nmetadata: {name: %s}\nspec:\n  sourceRepos: ['*']\n  destinations: [{server: '*', namespace: '*'}]\n", project)
			h.Kube.Apply(manifest)
			app := h.NewApp(oneFile(harness.Job("first", "tool:hang"), harness.ConfigMap("second", "1", harness.Wave(1))),
				harness.AutoSync, harness.Cascade, func(app *api.Application) { app.Spec.Project = project })
			app.WaitRunning("first")
			h.Kube.Apply(manifest + "  syncWindows: [" +
				fmt.Sprintf("{kind: deny, schedule: '%d * * * *', duration: 30m, applications: ['*'], description: freeze}]", time.Now().UTC().Minute()))
			h.Eventually("the window to be known", func() bool { return strings.Contains(h.Admin().Get("/api/v1/projects/"+project), "freeze") })
			app.Finish("first", kubelet.Succeed)
			app.WaitMessage("window", "freeze", "At 2")
			end(t, app)
			wantNames(t, "created", app.Writes(0).Creations().Names(), "first")
		})
	}
}
