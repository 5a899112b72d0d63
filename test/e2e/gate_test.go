package e2e

import (
	"net/http"
	"testing"

	"headway/test/e2e/harness"
)

func TestNothingIsWrittenBesideARunningArgoCD(t *testing.T) {
	t.Parallel()
	const controller = `
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: argocd-application-controller
  labels: {app.kubernetes.io/name: argocd-application-controller}
spec:
  replicas: 1
  selector: {matchLabels: {app: controller}}
  template:
    metadata: {labels: {app: controller}}
    spec: {containers: [{name: main, image: argocd}]}
`
	h := harness.Start(t, harness.Options{Setup: controller})
	app := h.NewApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, harness.SelfHeal)
	h.Eventually("Headway to show the app as Argo CD's", func() bool {
		return harness.HoldsAll(h.Admin().Do(http.MethodGet, "/api/v1/applications/"+app.Name+"/state", nil).Body, "OutOfSync", "Argo CD")
	})
	if refusal := h.Admin().Do(http.MethodPost, "/api/v1/applications/"+app.Name+"/sync", "{}"); refusal.Code < http.StatusBadRequest || !harness.HoldsAll(refusal.Body, "Argo CD") {
		t.Errorf("a sync was answered with %d %s", refusal.Code, refusal.Body)
	}
	if writes := append(app.Writes(0), h.Writes(0).To("applications")...).Real(); len(writes) > 0 {
		t.Errorf("Headway wrote beside Argo CD:\n%s", writes)
	}

	h.Kube.Patch("StatefulSet/argocd-application-controller", "spec: {replicas: 0}")
	app.WaitSynced()
}
