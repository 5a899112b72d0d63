package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/faultproxy"
)

// scriptedHost answers callers that have its token with the present reply, or with 502 while that is empty.
func scriptedHost(t *testing.T, first string) (url string, reply *atomic.Pointer[string]) {
	t.Helper()
	reply = &atomic.Pointer[string]{}
	reply.Store(&first)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		text := *reply.Load()
		if text == "" || r.Header.Get("Authorization") != "Bearer marker-token" {
			w.WriteHeader(http.StatusBadGateway)
		}
		_, _ = io.WriteString(w, text)
	}))
	t.Cleanup(server.Close)
	return server.URL, reply
}

const numberedTemplate = `
template:
  metadata: {name: "__APP__-{{number}}"}
  spec: {project: default, source: {repoURL: __REPO__, path: apps/a}, destination: {name: in-cluster, namespace: __APP__}}
`

func TestPullRequestWebhookWakesItsSet(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	url, reply := scriptedHost(t, `[{"number": 1}]`)
	h.Kube.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: pulls-token}, stringData: {token: marker-token}}`)
	set := h.NewSet(appDirectories("1", "a"), numberedTemplate+
		`generators: [{pullRequest: {github: {owner: acme, repo: shop, api: "`+url+`", tokenRef: {secretName: pulls-token, key: token}}}}]`)
	set.WaitApps("1")
	reply.Store(new(`[{"number": 2}]`))
	sender := h.Anonymous()
	sender.Header = http.Header{"X-Github-Event": {"pull_request"}}
	sender.JSON(http.MethodPost, "/api/webhook", `{"repository": {"html_url": "https://git.invalid/acme/shop"}}`, nil)
	set.WaitApps("2")
}

func TestFailingPluginDeletesNothing(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	url, reply := scriptedHost(t, `{"output": {"parameters": [{"number": 1}]}}`)
	h.Kube.Apply(harness.Documents(
		`{apiVersion: v1, kind: Secret, metadata: {name: plugin-token}, stringData: {token: marker-token}}`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: numbers}, data: {baseUrl: "`+url+`", token: "$plugin-token:token"}}`,
	))
	set := h.NewSet(appDirectories("1", "a"), numberedTemplate+`generators: [{plugin: {configMapRef: {name: numbers}, requeueAfterSeconds: 1}}]`)
	set.WaitApps("1")
	first := set.App("1").Application().UID
	reply.Store(new(""))
	set.WaitCondition(api.ParametersGenerated, false, "plugin numbers", "502")
	reply.Store(new(`{"output": {"parameters": [{"number": 1}, {"number": 2}]}}`))
	set.WaitApps("1", "2")
	set.WaitCondition(api.ErrorOccurred, false)
	if set.App("1").Application().UID != first {
		t.Error("the app was deleted while the plugin was down")
	}
}

func TestHungGeneratorIsShownAndDelaysNoRepair(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	url, _ := scriptedHost(t, `[{"iid": 1}]`)
	proxy := faultproxy.Start(t, url, nil)
	h.Kube.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: merges-token}, stringData: {token: marker-token}}`)
	set := h.NewSet(appDirectories("1", "a"), numberedTemplate+
		`generators: [{pullRequest: {gitlab: {project: acme/hung, api: "`+proxy.Via(url)+`", tokenRef: {secretName: merges-token, key: token}}}}]`)
	set.WaitApps("1")
	app := set.App("1")
	old := app.Application().UID
	defer proxy.Hang(faultproxy.All).End()
	h.Kube.Patch(set.Ref(), `{"metadata":{"annotations":{"`+api.AnnotationSetRefresh+`":"true"}}}`)
	h.Eventually("the generator to hang", func() bool { return proxy.Open(faultproxy.All) > 0 })
	app.DeleteApp()
	app.WaitFor("come back", func(now *api.Application) bool { return now.UID != old })
	h.Eventually("the page to say what the ApplicationSet waits for", func() bool {
		return harness.HoldsAll(h.Admin().Get("/sets/"+set.Name), "Waiting for the generators", "has not answered")
	})
}
