package e2e

import (
	"net/http"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox"
)

func TestPruneGoesInReverseAndSparesWhatItMust(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).SyncedApp(oneFile(
		harness.ConfigMap("low", "1", harness.Wave(-1)), harness.ConfigMap("high", "1", harness.Wave(1)),
		harness.ConfigMap("last", "1", harness.Wave(1), harness.ObjectOptions("PruneLast=true")),
		harness.ConfigMap("kept", "1", harness.ObjectOptions("Prune=false")),
	))
	// A copy bears the mark of the original, which does not make it the app's.
	mark := app.Get("ConfigMap/low").GetAnnotations()[api.AnnotationTrackingID]
	app.Apply(harness.ConfigMap("copy", "1", harness.Annotation{Key: api.AnnotationTrackingID, Value: mark}))
	app.Replace(oneFile(harness.ConfigMap("new", "1")))
	wantEnd(t, app.Sync(harness.DryRun, harness.Prune), api.Succeeded, "3 pruned")
	since := app.Mark()

	addFinalizer(app, "ConfigMap/high")
	wait := app.StartSync(harness.Prune)
	app.WaitCause("Finalizer", "ConfigMap high", stuckFinalizer)
	app.Patch("ConfigMap/high", "metadata: {finalizers: null}")
	wantEnd(t, wait(), api.Succeeded, "3 pruned, 1 kept")

	wantNames(t, "writes", app.Writes(since).Real().Names(), "high", "new", "low", "last")
	wantNames(t, "deletes with no UID", app.Writes(0).Deletes().Where(func(w sandbox.Write) bool { return w.UID == "" }).Names())
	wantLive(t, app, true, "ConfigMap/kept", "ConfigMap/copy")
	app.WaitStatus(api.OutOfSync)
}

func TestPruneWaitsForConfirmation(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).SyncedApp(oneFile(harness.ConfigMap("a", "1"), harness.ConfigMap("precious", "1", harness.ObjectOptions("Prune=confirm"))),
		harness.AutoSync, harness.Annotate(api.AnnotationDeletionApproved, "2020-01-01T00:00:00Z"))
	app.Commit(oneFile(harness.ConfigMap("a", "1")))
	app.WaitCause("Confirmation", "precious")
	wantLive(t, app, true, "ConfigMap/precious")
	app.Call(http.MethodPost, "/confirm-deletion", nil, nil)
	app.WaitSynced()
	wantLive(t, app, false, "ConfigMap/precious")
}

func TestPrunePropagationPolicies(t *testing.T) {
	t.Parallel()
	for option, want := range map[string]metav1.DeletionPropagation{
		"PruneLast=false":                   metav1.DeletePropagationForeground,
		"PrunePropagationPolicy=background": metav1.DeletePropagationBackground,
		"PrunePropagationPolicy=orphan":     metav1.DeletePropagationOrphan,
	} {
		t.Run(string(want), func(t *testing.T) {
			t.Parallel()
			app := harness.Shared(t).SyncedApp(oneFile(harness.ConfigMap("a", "1"), harness.Deployment("web", "web:1")), harness.AutoSync, harness.SyncOptions(option))
			app.Commit(oneFile(harness.ConfigMap("a", "1")))
			app.WaitSynced()
			if deletes := app.Writes(0).Deletes(); len(deletes) == 0 || deletes[0].Propagation != want {
				t.Errorf("want a delete with %s, got\n%s", want, deletes)
			}
		})
	}
}

func TestAutoSyncEmptiesAnAppOnlyIfThatIsAllowed(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).SyncedApp(oneFile(harness.ConfigMap("a", "1")), harness.AutoSync)
	app.Replace(harness.Files{"README.md": "nothing here"})
	app.WaitCondition(api.SyncError, "allowEmpty")
	wantLive(t, app, true, "ConfigMap/a")
	app.Update(func(app *api.Application) { app.Spec.SyncPolicy.Automated.AllowEmpty = true })
	app.WaitGone("ConfigMap/a")
}

func TestIgnoreExtraneousKeepsTheAppSyncedAndIsStillPruned(t *testing.T) {
	t.Parallel()
	ignored := harness.ConfigMap("old", "1", harness.Annotation{Key: api.AnnotationCompareOptions, Value: "IgnoreExtraneous"})
	app := harness.Shared(t).SyncedApp(oneFile(harness.ConfigMap("a", "1"), ignored))
	app.Commit(oneFile(harness.ConfigMap("a", "1")))
	app.WaitSynced()
	wantEnd(t, app.Sync(), api.Succeeded, "1 kept")
	wantEnd(t, app.Sync(harness.Prune), api.Succeeded, "1 pruned")
	wantLive(t, app, false, "ConfigMap/old")
}

func TestAFailedPruneStaysOnTheBooks(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{})
	app := h.SyncedApp(oneFile(harness.Service("web"), harness.ConfigMap("old", "1")))
	lift := denyConfigMap(t, app, "DELETE", "old")
	app.Commit(oneFile(harness.Service("web")))
	wantEnd(t, app.Sync(harness.Prune), api.Failed, "ConfigMap", "old", "ValidatingAdmissionPolicy", app.Name)

	app.Commit(harness.Files{"README.md": "unrelated"})
	app.WaitStatus(api.OutOfSync)
	h.Restart()
	status := app.Refresh().Status
	if status.Sync.Status != api.OutOfSync || !slices.ContainsFunc(status.Resources, func(r api.ResourceStatus) bool { return r.Name == "old" && r.RequiresPruning }) {
		t.Errorf("after a restart: %s, with %+v", status.Sync.Status, status.Resources)
	}
	lift()
	app.MustSync(harness.Prune)
	wantLive(t, app, false, "ConfigMap/old")
	app.WaitSynced()
}
