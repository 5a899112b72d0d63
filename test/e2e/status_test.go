package e2e

import (
	"fmt"
	"slices"
	"testing"

	"headway/syncer/api"
	"headway/test/e2e/harness"
)

func TestManualSyncFromOutOfSyncToHealthy(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	app := h.NewApp(harness.Files{"web.yaml": harness.Documents(harness.Deployment("web", "shop:1.0"), harness.Service("web"))})
	if got := app.WaitStatus(api.OutOfSync).Status.Health.Status; got != api.Missing || len(app.Writes(0).Real()) > 0 {
		t.Errorf("before any sync: health %s, writes\n%s", got, app.Writes(0).Real())
	}

	op := app.MustSync()
	status, commit := app.WaitSynced().Status, app.Repo.Head()
	if op.SyncResult.Revision != commit || len(op.SyncResult.Resources) != 2 || op.FinishedAt == nil {
		t.Errorf("the operation is incomplete: %+v", op)
	}
	if len(status.History) != 1 || status.History[0].Revision != commit || status.History[0].InitiatedBy.Username != "test" {
		t.Errorf("history is %+v", status.History)
	}
	if status.ReconciledAt == nil || status.Sync.ComparedTo.Source.RepoURL != app.Repo.URL || !slices.Equal(status.Summary.Images, []string{"shop:1.0"}) {
		t.Errorf("status is %+v", status)
	}
	var resources []string
	for _, r := range status.Resources {
		resources = append(resources, fmt.Sprint(r.Kind, " ", r.Name, " ", r.Status, " ", r.Health.Status))
	}
	slices.Sort(resources)
	if want := []string{"Deployment web Synced Healthy", "Service web Synced Healthy"}; !slices.Equal(resources, want) {
		t.Errorf("resources are %q, want %q", resources, want)
	}
	want := fmt.Sprintf("%s:apps/Deployment:%s/web", app.Name, app.Namespace)
	if got := app.Get("Deployment/web").GetAnnotations()[api.AnnotationTrackingID]; got != want {
		t.Errorf("the tracking annotation is %q, want %q", got, want)
	}
}

func TestHealthFollowsThePods(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).SyncedApp(harness.Files{"web.yaml": harness.Deployment("web", "shop:1.0")})
	pod := "Pod/" + app.List("Pod")[0].GetName()
	app.Patch(pod, "metadata: {annotations: {sandbox/behavior: unready}}")
	if got := app.WaitHealth(api.Progressing).Status.Sync.Status; got != api.Synced {
		t.Errorf("an unready pod made the app %s", got)
	}
	app.Patch(pod, "metadata: {annotations: {sandbox/behavior: ok}}")
	app.WaitHealth(api.Healthy)
}

func TestAutoSyncDeploysCommitsAndLeavesDrift(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, harness.AutoSync)
	op := app.CommitAndWait(harness.Files{"a.yaml": harness.ConfigMap("a", "2")})
	if op.Phase != api.Succeeded || !op.Operation.InitiatedBy.Automated || app.Value("a") != "2" {
		t.Fatalf("the value is %q after %s", app.Value("a"), op.Timeline())
	}
	app.WaitSynced()

	app.Patch("ConfigMap/a", "data: {value: by hand}")
	app.WaitStatus(api.OutOfSync)
	if got := app.Refresh(); got.Operation != nil || app.Value("a") != "by hand" {
		t.Errorf("drift was undone without selfHeal: value %q, operation %+v", app.Value("a"), got.Operation)
	}
}

func TestSelfHealUndoesAnEditAndADeletion(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	app := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, harness.SelfHeal)
	app.Patch("ConfigMap/a", "data: {value: by hand}")
	h.Eventually("the edit to be undone", func() bool { return app.Value("a") == "1" })
	app.Delete("ConfigMap/a")
	h.Eventually("the ConfigMap to come back", func() bool { return app.Value("a") == "1" })
	app.WaitSynced()
}

func TestCreateNamespace(t *testing.T) {
	t.Parallel()
	app := harness.Shared(t).SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, harness.SyncOptions("CreateNamespace=true"))
	if created := app.Writes(0).To("namespaces").Creations(); len(created) != 1 || app.Value("a") != "1" {
		t.Errorf("writes were:\n%s", app.Writes(0))
	}
}
