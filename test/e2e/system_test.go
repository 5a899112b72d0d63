package e2e

import (
	"archive/zip"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"testing"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/child"
	"headway/test/sandbox/scope"
)

func TestMetricsKeepArgoCDsNamesAndTellOfTrouble(t *testing.T) {
	t.Parallel()
	port, err := child.ReservePort()
	scope.Check(t, err)
	h := harness.Start(t, harness.Options{Flags: []string{"--metrics-listen", "127.0.0.1:" + port}})
	good := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")})
	stuck := h.NewApp(harness.Files{
		"web.yaml": harness.Deployment("web", "shop:1.4-missing"),
		"a.yaml":   harness.ConfigMap("a", "1", harness.Wave(1)),
	}, harness.AutoSync)

	awaitShown(h, h.Admin(), "/metrics",
		fmt.Sprintf(`argocd_app_info{autosync_enabled="false",dest_namespace=%[1]q,dest_server=%[2]q,health_status="Healthy",name=%[1]q,namespace=%[3]q,operation="",project="default",repo=`, good.Name, api.LocalServer, h.Namespace),
		fmt.Sprintf(`argocd_app_sync_total{dest_server=%q,dry_run="false",name=%q,namespace=%q,phase="Succeeded",project="default"} 1`, api.LocalServer, good.Name, h.Namespace),
		fmt.Sprintf(`headway_app_trouble{cause="ImagePull",name=%q`, stuck.Name),
		"argocd_app_reconcile_bucket{", "argocd_app_k8s_request_total{", "argocd_cluster_info{", "argocd_cluster_events_total{",
		"argocd_cluster_api_resource_objects{", "argocd_cluster_api_resources{", "argocd_cluster_connection_status{",
		"argocd_git_request_total{", "argocd_git_request_duration_seconds_bucket{",
		"headway_app_comparison_age_seconds{", `headway_watch_up{group="apps",kind="Deployment"`, "headway_writer 1",
		"headway_stalled_operations ", "headway_oldest_queued_work_seconds ",
	)
	if strings.Contains(h.Admin().Get("/metrics"), "headway_oldest_wait_seconds 0\n") {
		t.Error("the oldest wait has no age, although a sync waits")
	}
	if reply := h.Anonymous().Do(http.MethodGet, "/metrics", nil); reply.Code != http.StatusUnauthorized {
		t.Errorf("signed out, the main port answers %d; want 401", reply.Code)
	}
	open := h.For(t)
	open.URL = "http://127.0.0.1:" + port
	if !strings.Contains(open.Anonymous().Get("/metrics"), "argocd_app_info") {
		t.Error("the metrics port does not serve the apps' series")
	}

	zipped := h.Admin().Get("/api/v1/system/bundle")
	bundle, err := zip.NewReader(strings.NewReader(zipped), int64(len(zipped)))
	scope.Check(t, err)
	for name, want := range map[string]string{"apps.json": "shop:1.4-missing", "system.json": "syncing", "goroutines.txt": "application.(*loop).run", "heap.pprof": "\x1f\x8b"} {
		if text, err := fs.ReadFile(bundle, name); !strings.Contains(string(text), want) {
			t.Errorf("%s in the bundle lacks %q (%v)", name, want, err)
		}
	}
}
