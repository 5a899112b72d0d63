package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/child"
	"headway/test/sandbox/idp"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

func TestAPIHasArgoCDsShapes(t *testing.T) {
	t.Parallel()
	h, name := harness.Shared(t), sandboxtest.UniqueName(t)
	admin, repo, path := h.Admin(), h.Git.Repo(t, name), "/api/v1/applications/"+name
	want := func(method, path string, body any, code int, words ...string) {
		t.Helper()
		wantAnswer(t, admin, method, path, body, code, words...)
	}
	first := repo.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "1"), "web.yaml": harness.Deployment("web", "shop:1", harness.Annotation{Key: "sandbox/log", Value: "hello\nworld"})})
	declared := h.Application(name, repo.URL, harness.SyncOptions("CreateNamespace=true"), func(a *api.Application) {
		a.Labels, a.Operation = map[string]string{"test": name}, &api.Operation{Sync: &api.SyncOperation{}}
	})

	want(http.MethodGet, path, nil, 403, `{"error":"permission denied","code":7,"message":"permission denied"}`)
	want(http.MethodGet, path+"?project=default", nil, 404, `"code":5`)
	want(http.MethodPost, "/api/v1/applications", h.Application(name, repo.URL, harness.Path("none")), 400, "none")
	want(http.MethodPost, "/api/v1/applications", h.Application("Bad_Name", repo.URL), 400, "cannot be the name")
	want(http.MethodPost, "/api/v1/applications", declared, 200, `"kind":"Application"`)
	want(http.MethodPost, "/api/v1/applications", declared, 200)
	declared.Spec.Info = []api.Info{{Name: "owner", Value: "shop"}}
	want(http.MethodPost, "/api/v1/applications", declared, 400, "upsert")
	want(http.MethodPost, "/api/v1/applications?upsert=true", declared, 200, `"owner"`)
	want(http.MethodPatch, path, map[string]string{"patch": `[{"op": "replace", "path": "/spec/info/0/value", "value": "bank"}]`}, 200, `"bank"`)
	want(http.MethodPatch, path, map[string]string{"patch": `[{"op": "remove", "path": "/none"}]`}, 400, "patch")
	want(http.MethodPut, path+"/spec", declared.Spec, 200, `"value":"shop"`)
	want(http.MethodGet, path+"?refresh=normal", nil, 200, `"status":"OutOfSync"`, first)
	want(http.MethodGet, "/api/v1/applications?projects=default&selector=test%3D"+name, nil, 200, `"items":[{`, name)
	want(http.MethodGet, "/api/v1/applications?projects=other&name="+name, nil, 200, `"items":[]`)
	want(http.MethodDelete, path+"/operation", nil, 400, `"code":9`)
	app := h.App(name, name)
	if app.Application().Status.OperationState != nil {
		t.Error("the operation in a new app was run")
	}

	want(http.MethodPost, path+"/sync", `{"revisions": ["main"], "sourcePositions": ["2"]}`, 400, "position 2")
	want(http.MethodPost, path+"/sync", `{"appNamespace": "elsewhere"}`, 403)
	want(http.MethodPost, path+"/preview/sync", nil, 200, `"action":"create"`, `"digest"`)
	want(http.MethodPost, path+"/sync", `{"name": "`+name+`", "appNamespace": "`+h.Namespace+`", "revision": "main", "infos": [{"name": "reason", "value": "release"}]}`, 200, `"release"`, `"username":"admin"`)
	app.WaitFor("be settled", harness.Settled)
	web := "?group=apps&version=v1&kind=Deployment&namespace=" + name + "&resourceName=web"
	want(http.MethodGet, path+"/resource-tree", nil, 200, `"parentRefs":[{"group":"apps","version":"v1","kind":"ReplicaSet"`, `"health":{"status":"Healthy"`, `"images":["shop:1"]`)
	want(http.MethodGet, path+"/resource"+web, nil, 200, `{"manifest":"{`)
	want(http.MethodGet, path+"/resource/actions"+web, nil, 200, `{"name":"restart"`)
	want(http.MethodGet, path+"/events?resourceName=web", nil, 200, `"involvedObject"`, "ScalingReplicaSet")
	want(http.MethodGet, path+"/logs"+web, nil, 200, `{"result":{"content":"hello",`, `"podName":"web-`, `"last":true`)
	if body := admin.Get(path + "/pods/" + app.List("Pod")[0].GetName() + "/logs?filter=!HELLO"); strings.Contains(body, "hello") || !strings.Contains(body, "world") {
		t.Errorf("the filtered log is %s", body)
	}

	second := repo.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "2")})
	want(http.MethodGet, path+"/diff?refresh=hard", nil, 200, `"path":"/data/value"`)
	want(http.MethodGet, path+"/manifests?revision="+first, nil, 200, `\"value\":\"1\"`, `"revision":"`+first)
	var managed struct {
		Items []struct {
			Modified                                                        bool
			TargetState, LiveState, NormalizedLiveState, PredictedLiveState string
		}
	}
	admin.JSON(http.MethodGet, path+"/managed-resources?kind=ConfigMap", nil, &managed)
	if len(managed.Items) != 1 || !managed.Items[0].Modified {
		t.Fatalf("the managed resources are %+v", managed)
	}
	item := managed.Items[0]
	for i, state := range []string{item.LiveState, item.NormalizedLiveState, item.TargetState, item.PredictedLiveState} {
		var object struct{ Data struct{ Value string } }
		if json.Unmarshal([]byte(state), &object) != nil || object.Data.Value != "1122"[i:i+1] {
			t.Errorf("state %d is %s", i, state)
		}
	}
	want(http.MethodPost, path+"/sync", `{"digest": "of another plan"}`, 400, "changed")
	want(http.MethodPost, path+"/sync", nil, 200)
	app.WaitSyncOf(second)
	want(http.MethodPost, path+"/rollback", `{}`, 400, "id")
	want(http.MethodPost, path+"/rollback", `{"id": "0"}`, 200)
	h.Eventually("the rollback", func() bool { return app.Value("a") == "1" })
	want(http.MethodPost, path+"/resource/actions/v2", map[string]any{
		"group": "apps", "kind": "Deployment", "namespace": name, "resourceName": "web", "action": "scale", "resourceActionParameters": []api.Info{{Name: "replicas", Value: "2"}},
	}, 200)

	// None of these may be taken for a plain deletion of the app.
	for _, query := range []string{"?cascade=no", "?cascade=false;x", "?cascade=true&cascade=false", "?cascade=false&force=true", "?removeFinalizers=true", "?propagationPolicy=orphan", "/resource", "/resource?kind=ConfigMap"} {
		want(http.MethodDelete, path+query, nil, 400)
	}
	stream := admin.Stream("/api/v1/stream/applications?name=" + name)
	browser := h.Admin()
	browser.Header.Set("Accept", "text/event-stream")
	events := browser.Stream("/api/v1/stream/applications/" + name + "/state")
	want(http.MethodDelete, path+"?cascade=false", nil, 200, "{}")
	h.Eventually("the events to end", events.Ended)
	if text := events.Text(); !regexp.MustCompile(`^(data: \{"result":\{"app":.*\}\}\n\n|:\n\n)+$`).MatchString(text) || !strings.HasSuffix(text, `"gone":true}}`+"\n\n") {
		t.Errorf("the server-sent events are %q", text)
	}
	h.Eventually("the stream to tell of it", func() bool { return harness.HoldsAll(stream.Text(), `{"result":{"type":"ADDED"`, `"type":"DELETED"`) })
	if !app.Exists("Deployment/web") {
		t.Error("cascade=false deleted the Deployment")
	}
}

func TestCommandLineSignsOnAtTheProvider(t *testing.T) {
	t.Parallel()
	provider, home := idp.Start(t), t.TempDir()
	provider.SetUser(idp.Claims{"sub": "u1", "email": "ada@example.com", "groups": []string{"operators"}}, nil)
	h := harness.Start(t, harness.Options{Setup: harness.Documents(
		harness.Settings(map[string]string{"oidc.config": strings.Replace(provider.Config(), "$oidc.secret", "$sso:secret", 1)}),
		harness.Policy("g, operators, role:admin"),
		"apiVersion: v1\nkind: Secret\nmetadata: {name: sso, labels: {app.kubernetes.io/part-of: argocd}}\nstringData: {secret: "+idp.ClientSecret+"}",
	)})
	trust, output := filepath.Join(home, "ca.pem"), filepath.Join(home, "output")
	scope.Check(t, os.WriteFile(trust, []byte(provider.CA), 0o600))
	login := exec.Command(harness.Binary(t), "login", h.URL, "--sso", "--sso-port", "0")
	login.Env = []string{"HOME=" + home, "SSL_CERT_FILE=" + trust}
	process, err := child.Start(login, output)
	scope.Check(t, err)
	defer process.Kill()

	var address string
	h.Eventually("the address to open", func() bool {
		address = regexp.MustCompile(`https://\S+/authorize\S+`).FindString(process.Tail(20))
		return address != "" || process.Ended()
	})
	resp, err := provider.Client.Get(address)
	if err != nil || resp.Body.Close() != nil || process.Wait() != nil {
		t.Fatalf("the sign-on failed (%v):\n%s", err, process.Tail(20))
	}
	got := h.Script(`
		headway account get-user-info
		headway account generate-token 2>&1 || true
		headway account update-password --account admin --new-password "battery staple"
		headway login --username admin --password "battery staple"`, "XDG_CONFIG_HOME="+filepath.Join(home, ".config"))
	if got.Code != 0 || !harness.HoldsAll(got.Stdout, "ada@example.com", "operators", "--account", "as admin") {
		t.Errorf("after the sign-on: %+v", got)
	}
}
