package e2e

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/harness"
	"headway/test/sandbox/scope"
)

// setDiskFull stands in for a full disk, which only root could make, by a file size limit of zero.
func setDiskFull(t *testing.T, h *harness.Headway, full bool) {
	var limit unix.Rlimit
	scope.Check(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &limit))
	if full {
		limit.Cur = 0
	}
	scope.Check(t, unix.Prlimit(h.Process().PID(), unix.RLIMIT_FSIZE, &limit, nil))
}

func TestSyncsGoOnWithAFullDisk(t *testing.T) {
	t.Parallel()
	h, archive := harness.Start(t, harness.Options{}), packedChart(t, "web", "1.0.0")
	charts := serveHost(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/index.yaml" {
			fmt.Fprint(w, "{apiVersion: v1, entries: {web: [{name: web, version: 1.0.0, urls: [web.tgz]}]}}")
			return
		}
		_, _ = w.Write(archive)
	})
	app := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, harness.SelfHeal)
	saysFull := func() bool {
		return slices.ContainsFunc(h.System().Parts, func(part model.Part) bool { return strings.Contains(part.Error, "disk is full") })
	}
	deploysAndHeals := func(value string) {
		t.Helper()
		app.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", value)})
		app.WaitSynced()
		app.Patch("ConfigMap/a", `{"data": {"value": "drift"}}`)
		h.Eventually("the drift to be healed", func() bool { return app.Value("a") == value })
		wantDeployed(t, appFromSource(t, h, api.Source{RepoURL: charts, Chart: "web", TargetRevision: "1.0.0"}), "web", "1.0.0")
		if page := h.Admin().Get("/system"); !harness.HoldsAll(page, "Data directory", "disk is full") {
			t.Errorf("the System page does not tell of the disk: %+v", h.System().Parts)
		}
	}
	setDiskFull(t, h, true)
	deploysAndHeals("2")

	h.Kill()
	scope.Check(t, os.RemoveAll(h.DataDir))
	h.Launch()
	setDiskFull(t, h, true)
	h.Eventually("Headway to be ready", func() bool {
		resp, err := h.Anonymous().Try(http.MethodGet, "/readyz", nil)
		return err == nil && resp.Code == http.StatusOK
	})
	deploysAndHeals("3")

	setDiskFull(t, h, false)
	h.Eventually("the fault to end", func() bool { return !saysFull() })
}
