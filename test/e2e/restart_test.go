package e2e

import (
	"net/http"
	"strings"
	"testing"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/harness"
)

func TestRestartKeepsHistoryAndCatchesUp(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{})
	resting := h.NewApp(harness.Files{"kept.yaml": harness.ConfigMap("kept-in-history", "1")})
	moving := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, harness.AutoSync)
	id := resting.MustSync().ID()
	resting.WaitSynced()

	h.Stop()
	mark := h.Cluster.Mark()
	commit := moving.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "2")})
	h.Start()

	moving.WaitSyncOf(commit)
	resting.Refresh()
	if writes := resting.Writes(mark); len(writes) > 0 {
		t.Errorf("an unchanged app cost applies or dry runs after the restart:\n%s", writes)
	}
	if !strings.Contains(h.Admin().Get("/history"), id) {
		t.Errorf("the history has lost the operation %s", id)
	}
	if steps := h.Record(id).Steps(); len(steps) != 1 || steps[0].Ref.Name != "kept-in-history" {
		t.Errorf("the stored steps are %+v", steps)
	}
}

func TestRestartEndsTheDeletionOfOneObjectThatALaterSyncHasHidden(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{})
	app := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("stuck", "1")})
	addFinalizer(app, "ConfigMap/stuck")
	app.Call(http.MethodDelete, "/resource?kind=ConfigMap&resourceName=stuck&namespace="+app.Namespace, nil, nil)
	deletion := app.WaitRecord("name the finalizer", func(op *model.Operation) bool { return strings.Contains(op.Message, stuckFinalizer) })
	app.Ended(app.Sync(harness.DryRun))

	h.Kill()
	h.Start()
	h.Eventually("the deletion to be closed", func() bool { return !h.Record(deletion.ID).Running() })
}

func TestTheOperationOfAnAppThatWasRemovedMeanwhileIsClosed(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{})
	app := h.NewApp(harness.Files{"hook.yaml": harness.Job("migrate", "db:hang", harness.Hook(api.PreSync))})
	app.StartSync()
	id := app.WaitRecord("record its sync", func(op *model.Operation) bool { return op.Running() }).ID
	h.Kill()
	app.DeleteApp()
	app.WaitAppGone()
	h.Start()
	h.Eventually("the history to end the operation", func() bool { return h.Record(id).Phase == api.Error })
}
