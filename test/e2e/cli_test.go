package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/kubelet"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

// commandLine runs scripts against one Headway, with Argo CD's variables and $APP set.
type commandLine struct {
	t   *testing.T
	h   *harness.Headway
	app string
}

func (c commandLine) want(code int, script string, words ...string) harness.Result {
	c.t.Helper()
	got := c.h.Script(script,
		"ARGOCD_SERVER="+strings.TrimPrefix(c.h.URL, "http://"), "ARGOCD_AUTH_TOKEN="+c.h.Admin().Token, "ARGOCD_OPTS=--plaintext --grpc-web --port-forward-namespace 'argo cd'", "APP="+c.app)
	if got.Code != code || !harness.HoldsAll(got.Stdout+got.Stderr, words...) || strings.Contains(got.Stdout+got.Stderr, "\x1b") {
		c.t.Fatalf("%s\nexited with %d:\n%s%s\nwant %d, plain lines and %q", script, got.Code, got.Stdout, got.Stderr, code, words)
	}
	return got
}

func TestScriptDeploysAndLearnsWhyItFails(t *testing.T) {
	t.Parallel()
	h, name := harness.Shared(t), sandboxtest.UniqueName(t)
	repo := h.Git.Repo(t, name)
	repo.Commit(harness.Files{"web.yaml": harness.Deployment("web", "shop:1"), "kustomization.yaml": "resources: [web.yaml]"})
	got := h.Script(`
		echo "$PASSWORD" | headway login "$URL" --username admin
		headway app create "$APP" --repo "$REPO" --path . --dest-name in-cluster --dest-namespace "$APP" --sync-option CreateNamespace=true
		headway app sync "$APP"
		headway app wait "$APP" --timeout 120
		echo "deployed"
		headway app set "$APP" --kustomize-image shop:2-missing
		headway app sync "$APP"
		until case "$(headway app why "$APP")" in *"not found"*) true ;; *) false ;; esac; do
			headway app wait "$APP" --health --timeout 1 >/dev/null 2>&1 || true
		done
		headway app wait "$APP" --health --timeout 1
		echo "not reached"`,
		"URL="+h.URL, "PASSWORD="+h.Password(), "APP="+name, "REPO="+repo.URL)
	if got.Code != 20 || !harness.HoldsAll(got.Stdout, "Succeeded create   Deployment "+name+"/web", "Synced, Healthy", "deployed") ||
		!harness.HoldsAll(got.Stderr, "timed out", "Deployment "+name+"/web", "> Pod ", "shop:2-missing", "not found", "What can be done") {
		t.Errorf("the script exited with %d:\n%s%s", got.Code, got.Stdout, got.Stderr)
	}
	t.Log(got.Stdout, got.Stderr)

	cli := commandLine{t, h, name}
	cli.want(0, `headway app list`, name, "shop:2-missing")
	cli.want(0, `headway app rollback $APP; headway app wait $APP --health --timeout 120; headway app history $APP`, "rollback", "admin")
	cli.want(0, `headway app delete $APP --wait --timeout 120; headway app wait $APP --delete`, "is gone")
	if h.Kube.In(name).Exists("Deployment/web") {
		t.Error("the deletion left the Deployment")
	}
}

func TestCommandsHaveArgoCDsExitCodes(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	app := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1"), "b.yaml": harness.ConfigMap("b", "1"), "web.yaml": harness.Deployment("web", "shop:1", harness.Annotation{Key: "sandbox/log", Value: "hello"})},
		func(a *api.Application) { a.Labels = map[string]string{"test": a.Name} })
	cli, first := commandLine{t, h, app.Name}, app.Repo.Head()
	cli.want(0, `headway app diff $APP; headway app get $APP --show-operation; headway app why $APP; headway app manifests $APP; headway app logs $APP --kind Deployment --name web; headway __complete app get $APP`,
		"Health Status:", "Nothing is stuck", "kind: ConfigMap", "hello", app.Name+"\tSynced, Healthy")

	app.Repo.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "2")})
	app.Repo.Remove("b.yaml")
	cli.want(1, `headway app diff $APP --refresh`, `-  value: "1"`, `+  value: "2"`, "ConfigMap "+app.Name+"/b")
	cli.want(0, `headway app diff $APP --exit-code=false; headway app diff $APP --revision `+first+`; headway app sync $APP --dry-run`, "The dry run")
	local := t.TempDir()
	scope.Check(t, os.WriteFile(filepath.Join(local, "a.yaml"), []byte(harness.Documents(harness.ConfigMap("a", "mine"), harness.ConfigMap("b", "1"))), 0o600))
	cli.want(1, `headway app diff $APP --local `+local, "+  value: mine", "Deployment "+app.Name+"/web")
	if app.Value("a") != "1" {
		t.Error("a dry run changed something")
	}
	cli.want(1, `headway app sync -l test=$APP`, "1 resources require pruning")
	var synced api.Application
	if out := cli.want(0, `headway app sync $APP --prune -o json`).Stdout; json.Unmarshal([]byte(out), &synced) != nil || synced.Status.Sync.Status != api.Synced {
		t.Errorf("-o json printed %s", out)
	}

	app.Commit(harness.Files{"job.yaml": harness.Job("migrate", "db:fail", harness.Hook(api.PreSync))})
	cli.want(1, `headway app sync $APP`, "Failed", "Job "+app.Name+"/migrate", "Log of")
	app.Commit(harness.Files{"job.yaml": harness.Job("migrate", "db:hang", harness.Hook(api.PreSync))})
	cli.want(20, `headway app sync $APP --async; headway app wait $APP --operation --timeout 1`, "timed out")
	cli.want(20, `headway app sync $APP`, "already in progress")
	cli.want(0, `headway app terminate-op $APP; headway app wait $APP --operation; headway app history $APP`, "terminated by admin")

	cli.want(20, `headway app get none`, "permission denied")
	cli.want(20, `headway app delete ""`, "permission denied")
	cli.want(20, `ARGOCD_AUTH_TOKEN=bad headway app list`, "headway login")
	cli.want(1, `headway app delete $APP --force`, "not confirmed")
	cli.want(1, `headway app synk $APP`, "unknown command")
	cli.want(2, `headway app diff $APP --no-such-flag`, "--help")
}

func TestWaitOutlastsARestart(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{})
	app := h.NewApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1"), "job.yaml": harness.Job("migrate", "db:hang", harness.Hook(api.PreSync))})
	token, ended := h.Admin().Token, make(chan harness.Result, 1)
	app.WaitStatus(api.OutOfSync)
	go func() {
		defer close(ended)
		ended <- h.Run("app", "sync", app.Name, "--server", h.URL, "--auth-token", token)
	}()
	app.WaitRunning("migrate")
	// The audit entry is written just before the answer that names the operation.
	h.Eventually("the sync to be answered", func() bool { return strings.Contains(h.Admin().Get("/api/v1/audit?action=sync"), app.Name) })
	h.Stop()
	h.Start()
	app.Finish("migrate", kubelet.Succeed)
	if got := <-ended; got.Code != 0 || !harness.HoldsAll(got.Stdout, "Lost the server", "succeeded") {
		t.Errorf("the command exited with %d:\n%s%s", got.Code, got.Stdout, got.Stderr)
	}
}

func TestAdoptAndReleaseFromTheCommandLine(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Setup: harness.Documents(harness.Accounts(t, "", nil), argoWorkload("application-controller", 1))})
	app := h.NewApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")})
	admin := h.As("admin")
	awaitVerdict(h, admin, app, api.OutOfSync)
	got := h.Script(`
		headway adopt $APP --dry-run
		headway app sync $APP || echo "before: $?"
		headway adopt $APP
		headway app sync $APP --timeout 120
		headway release $APP
		headway app sync $APP || echo "after: $?"`, "HEADWAY_SERVER="+h.URL, "HEADWAY_AUTH_TOKEN="+admin.Token, "APP="+app.Name)
	if got.Code != 0 || !harness.HoldsAll(got.Stdout, "before: 20", "after: 20") || app.Value("a") != "1" || app.Application().Annotations[api.AnnotationManaged] != "" {
		t.Errorf("Headway must sync the app only while it is adopted: %+v", got)
	}
}

func TestTokensAreMadeAndRevokedFromTheCommandLine(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Setup: harness.Documents(harness.Accounts(t, "", nil, "ci"), openProject("vault"))})
	got := h.Script(`
		echo "$PASSWORD" | headway --plaintext login "$HOST" --username admin
		account=$(headway account generate-token --account ci --id builds --expires-in 90d)
		role=$(headway proj role create-token vault ci --id deploys --token-only)
		headway account list
		headway account get-user-info --auth-token "$account" -o json
		headway account get-user-info --auth-token "$role" -o json
		headway account delete-token --account ci builds
		headway proj role delete-token vault ci deploys
		headway app list --auth-token "$account" || echo "account: $?"
		headway app list --auth-token "$role" || echo "role: $?"
		headway proj role delete-token vault ci 7 || echo "unknown: $?"`, "HOST="+strings.TrimPrefix(h.URL, "http://"), "PASSWORD="+harness.AccountPassword)
	if got.Code != 0 || !harness.HoldsAll(got.Stdout, "builds", `"username": "ci"`, `"username": "proj:vault:ci"`, "account: 20", "role: 20", "unknown: 20") {
		t.Errorf("the script gave %+v", got)
	}
}

func TestHoldsAreLiftedFromTheCommandLine(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	app := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1"), "b.yaml": harness.ConfigMap("b", "1", harness.ObjectOptions("Prune=confirm"))}, harness.AutoSync)
	cli := commandLine{t, h, app.Name}
	cli.want(0, `headway app pause $APP; headway app delete-resource $APP :ConfigMap:a`, "paused", "ConfigMap "+app.Name+"/a")
	app.WaitGone("ConfigMap/a")
	app.Remove("b.yaml")
	app.WaitStatus(api.OutOfSync)
	cli.want(0, `headway app why $APP; headway app resume $APP`, "paused", "resumed")
	app.WaitCause("Confirmation")
	cli.want(0, `headway app confirm-deletion $APP; headway app wait $APP --timeout 120`, "confirmed")
	if !app.Exists("ConfigMap/a") || app.Exists("ConfigMap/b") {
		t.Error("the sync did not bring a back, or did not prune b")
	}
}
