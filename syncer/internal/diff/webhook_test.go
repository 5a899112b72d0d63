package diff

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"

	admission "k8s.io/api/admission/v1"

	. "headway/syncer/internal/kube/kubetest"
	"headway/test/sandbox"
)

// startStampingWebhook gives each ConfigMap that is written in the namespace a label with a new value.
func startStampingWebhook(r *rig, cluster *sandbox.Cluster) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		var review admission.AdmissionReview
		if err := json.NewDecoder(req.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		review.Response = &admission.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, PatchType: new(admission.PatchTypeJSONPatch),
			Patch: fmt.Appendf(nil, `[{"op": "add", "path": "/metadata/labels", "value": {"stamp": %q}}]`, review.Request.UID),
		}
		_ = json.NewEncoder(w).Encode(review)
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{Must(Must(cluster.Certificate("webhook"))(r.T).TLS())(r.T)}}
	server.StartTLS()
	r.Cleanup(server.Close)
	r.Apply(fmt.Sprintf(`---
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: %[1]s}, webhooks: [{name: stamp.test.example,
  sideEffects: None, admissionReviewVersions: [v1], failurePolicy: Ignore, clientConfig: {url: %[2]q, caBundle: %[3]s},
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [configmaps]}]}]}`,
		r.Namespace, server.URL, base64.StdEncoding.EncodeToString(cluster.Config.CAData)))
}
