package e2e

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/kubelet"
	"headway/test/sandbox/scope"
)

func TestAStandbyTakesOverAndResumesTheOperation(t *testing.T) {
	t.Parallel()
	first := harness.Start(t, harness.Options{})
	standby := harness.Start(t, harness.Options{Namespace: first.Namespace})
	app := first.NewApp(harness.Files{
		"hook.yaml": harness.Job("migrate", "db:hang", harness.Hook(api.PreSync)),
		"a.yaml":    harness.ConfigMap("a", "1"),
	}, harness.AutoSync)
	app.WaitRunning("migrate")
	hook, started := app.UID("Job/migrate"), app.WaitMessage("migrate")

	if reply := standby.Admin().Do(http.MethodPost, appRoute(app, "/pause"), "{}"); reply.Code != http.StatusForbidden || !strings.Contains(reply.Body, "standby") {
		t.Errorf("a request to the standby got %d %s; want a refusal that says why", reply.Code, reply.Body)
	}
	if writes := standby.Writes(0).Real(); len(writes) > 0 {
		t.Errorf("the standby wrote:\n%s", writes)
	}

	first.Kill()
	app.Finish("migrate", kubelet.Succeed)
	resumed := standby.App(app.Name, app.Namespace)
	ended := resumed.WaitOperation("end", func(state *api.OperationState) bool { return state.Phase.Ended() })
	if ended.Phase != api.Succeeded || ended.ID() != started.ID() || app.UID("Job/migrate") != hook || app.Value("a") != "1" {
		t.Errorf("want the same operation to succeed, with its hook run once:\n%s", ended.Timeline())
	}
}

func TestWithoutTheLeaseHeadwayStopsWritingAndKeepsServing(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Proxied: true})
	app := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, harness.AutoSync)

	fault := h.Proxy.Fail(faultproxy.Resource("leases"), http.StatusInternalServerError)
	awaitShown(h, h.Admin(), "/metrics", "headway_writer 0", `headway_part_up{part="Lease"} 0`)
	mark := app.Mark()
	app.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "2")})
	awaitVerdict(h, h.Admin(), app, api.OutOfSync)
	awaitShown(h, h.Admin(), "/api/v1/states", "Auto-sync does not run in this process now: the Lease", "Not syncing")
	h.Anonymous().Get("/healthz")
	if writes := h.Writes(mark).Real(); len(writes) > 0 {
		t.Errorf("Headway wrote without the Lease:\n%s", writes)
	}

	fault.End()
	app.WaitSynced()
	if app.Value("a") != "2" {
		t.Errorf("the value is %q after the Lease came back; want 2", app.Value("a"))
	}
}

func TestAProcessOnACopyOfTheDataDirectoryIsAStandby(t *testing.T) {
	t.Parallel()
	first := harness.Start(t, harness.Options{})
	second := harness.Start(t, harness.Options{Namespace: first.Namespace, Stopped: true})
	first.Stop()
	scope.Check(t, os.CopyFS(second.DataDir, os.DirFS(first.DataDir)))
	first.Start()
	second.Start()
	if readOnly, writes := second.System().ReadOnly, second.Writes(0).Real(); !strings.Contains(readOnly, "standby") || len(writes) > 0 {
		t.Errorf("the second process says %q, and wrote:\n%s", readOnly, writes)
	}

	// On the directory itself, a restart need not wait for the Lease.
	first.Restart()
	if readOnly := first.System().ReadOnly; readOnly != "" {
		t.Errorf("after a restart the first process says %q", readOnly)
	}
}
