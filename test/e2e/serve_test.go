package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/test/e2e/harness"
	"headway/test/sandbox"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

func TestFirstStartNeedsNothing(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Cluster: sandboxtest.Private(t, sandbox.Options{Bare: true})})
	for _, plural := range []string{"applications", "applicationsets", "appprojects"} {
		h.Kube.WaitExists("CustomResourceDefinition/" + plural + ".argoproj.io")
	}
	h.Kube.WaitExists("AppProject/default")
	h.Anonymous().Get("/healthz")
	app := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")})

	// This is the table that `kubectl get applications` prints.
	var table metav1.Table
	data, err := h.Kube.Typed.Discovery().RESTClient().Get().AbsPath("/apis/argoproj.io/v1alpha1/applications").
		SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io").DoRaw(t.Context())
	scope.Check(t, err)
	scope.Check(t, json.Unmarshal(data, &table))
	if cells := table.Rows[0].Cells; cells[0] != app.Name || cells[1] != "Synced" || cells[2] != "Healthy" {
		t.Errorf("kubectl would show %v", cells)
	}

	mark := h.Cluster.Mark()
	h.Stop()
	h.Start()
	if writes := h.Writes(mark).To("customresourcedefinitions"); len(writes) > 0 {
		t.Errorf("a second start touched the CRDs:\n%s", writes)
	}
	for line := range strings.Lines(h.Log()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("a log line is not JSON: %s", line)
		}
	}
}

func TestSessionTokenWorksAsBearerAndAsCookie(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	const path = "/api/v1/applications"
	client := h.Anonymous()
	if code := client.Do(http.MethodGet, path, nil).Code; code != http.StatusUnauthorized {
		t.Errorf("signed out: %d, want 401", code)
	}
	h.Admin().Get(path)
	client.Header.Set("Cookie", "argocd.token="+h.Admin().Token)
	client.Get(path)
	client.Get("/apps")
}

func TestVersionNeedsNoCluster(t *testing.T) {
	t.Parallel()
	got := harness.Start(t, harness.Options{Stopped: true}).Run("version")
	if got.Code != 0 || !strings.Contains(strings.ToLower(got.Stdout), "headway") {
		t.Errorf("headway version gave %+v", got)
	}
}
