package e2e

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/harness"
	"headway/test/sandbox/kubelet"
)

// One kill catches several apps, each at another point of its operation.
func TestOperationsGoOnAfterAKill(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{})
	files := oneFile(
		harness.Job("first", "db:1", harness.Hook(api.PreSync), harness.Wave(-1), hookPolicy("HookSucceeded")),
		harness.Job("migrate", "db:hang", harness.Hook(api.PreSync)),
		harness.ConfigMap("a", "1"), harness.Job("post", "db:1", harness.Hook(api.PostSync)),
	)
	running, finished, lost, stopped := h.NewApp(files, harness.AutoSync), h.NewApp(files, harness.AutoSync), h.NewApp(files, harness.AutoSync), h.NewApp(files, harness.AutoSync)
	replaced := h.NewApp(oneFile(harness.Job("migrate", "db:hang", harness.ObjectOptions("Force=true,Replace=true")), harness.ConfigMap("a", "1", harness.Wave(1))), harness.AutoSync)
	deleted := h.SyncedApp(oneFile(harness.Job("migrate", "db:hang", harness.Hook(api.PreDelete)), harness.ConfigMap("a", "1")), harness.Cascade)
	waitForFinalizer(deleted, api.FinalizerPreDelete)
	deleted.DeleteApp()
	for _, app := range []*harness.App{running, finished, lost, stopped, replaced, deleted} {
		app.WaitRunning("migrate")
	}

	h.Kill()
	// Its finalizer keeps the result of a hook that ends and is cleaned up meanwhile.
	finished.Finish("migrate", kubelet.Succeed)
	h.Eventually("the Job to complete", func() bool {
		at, _, _ := unstructured.NestedString(finished.Get("Job/migrate").Object, "status", "completionTime")
		return at != ""
	})
	finished.Delete("Job/migrate")
	lost.Patch("Job/migrate", "metadata: {finalizers: null}")
	lost.Delete("Job/migrate")
	stopped.Update(func(app *api.Application) { app.Status.OperationState.Phase = api.Terminating })
	h.Start()
	for _, app := range []*harness.App{running, replaced, deleted} {
		app.Finish("migrate", kubelet.Succeed)
	}

	for _, app := range []*harness.App{running, finished} {
		op := app.WaitSyncOf(app.Repo.Head())
		wantEnd(t, op, api.Succeeded, "3 hooks run")
		wantNames(t, "hooks", app.Runs(), "first", "migrate", "post")
		wantLive(t, app, false, "Job/first")
		if record := app.Ended(op); len(app.History()) != 1 || len(record.Attempts) != 1 || record.Steps()[0].State != model.StepSucceeded {
			t.Errorf("the timeline does not go on: %+v", record)
		}
	}
	wantEnd(t, lost.WaitSyncOf(lost.Repo.Head()), api.Failed, "Job migrate", "outcome unknown")
	wantNames(t, "hooks of the app that lost one", lost.Runs(), "first", "migrate")
	wantEnd(t, stopped.WaitSyncOf(stopped.Repo.Head()), api.Failed, "terminated")
	stopped.WaitGone("Job/migrate")
	replaced.WaitSynced()
	deleted.WaitAppGone()
	for _, app := range []*harness.App{replaced, deleted} {
		wantNames(t, "Jobs", app.Runs(), "migrate")
	}
}
