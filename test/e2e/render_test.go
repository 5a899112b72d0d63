package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/sandboxtest"
)

const bareChart = "apiVersion: v2\nname: web\nversion: 1.0.0\n"

func following(revision string) harness.AppOption {
	return func(app *api.Application) { app.Spec.Source.TargetRevision = revision }
}

func awaitRevision(app *harness.App, commit string) *api.Application {
	return app.WaitFor("be Synced at "+commit, func(a *api.Application) bool { return harness.Settled(a) && a.Status.Sync.Revision == commit })
}

func TestBrokenManifestIsNamedAndPrunesNothing(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	app := h.SyncedApp(harness.Files{
		"a.yaml": harness.ConfigMap("a", "1"), "b.yaml": harness.ConfigMap("b", "1"), "c.yaml": harness.ConfigMap("c", "1"), "values.yaml": "replicas: 2\n",
	}, harness.AutoSync)
	mark := app.Mark()
	app.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "2"), "b.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: b\n data: {}\n"})
	app.WaitCondition(api.ComparisonError, "b.yaml:5", "indentation")
	app.Refresh()
	if writes := app.Writes(mark).Real(); len(writes) > 0 {
		t.Errorf("a broken commit led to %v", writes)
	}
	app.Commit(harness.Files{"b.yaml": harness.ConfigMap("b", "2")})
	app.WaitFor("be Synced with no condition", func(a *api.Application) bool { return harness.Settled(a) && len(a.Status.Conditions) == 0 })
	if got := app.Value("a") + app.Value("b") + app.Value("c"); got != "221" {
		t.Errorf("the values are %s, want 221", got)
	}
}

func TestChartIsRenderedAgainWhenAKindAppears(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	when := func(capability, name string) string {
		return fmt.Sprintf("{{ if .Capabilities.APIVersions.Has %q }}\n%s\n{{ end }}", harness.NameToken+".example.com/"+capability, harness.ConfigMap(name, "1"))
	}
	app := h.SyncedApp(harness.Files{
		"Chart.yaml": bareChart, "templates/a.yaml": harness.ConfigMap("always", "1"),
		"templates/kind.yaml": when("v1/Widget", "by-kind"), "templates/version.yaml": when("v1", "by-version"),
	}, harness.AutoSync)
	wantLive(t, app, false, "ConfigMap/by-kind", "ConfigMap/by-version")
	h.SyncedApp(harness.Files{"crd.yaml": strings.ReplaceAll(widgetCRD, harness.NameToken, app.Name)})
	app.WaitExists("ConfigMap/by-kind")
	app.WaitExists("ConfigMap/by-version")
}

func TestAnnotatedTagStandsForItsCommit(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	app := h.NewApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, following("v1"), harness.AutoSync)
	app.Repo.AnnotatedTag("v1")
	h.Webhook(app.Repo.URL)
	awaitRevision(app, app.Repo.Head())

	app.Patch("ConfigMap/a", `{"data": {"value": "edited"}}`)
	app.WaitStatus(api.OutOfSync)
	next := app.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "2")})
	if got := app.Refresh(); got.Operation != nil || len(got.Status.History) != 1 || app.Value("a") != "edited" {
		t.Errorf("with the tag unmoved the value is %q, after %d syncs", app.Value("a"), len(got.Status.History))
	}
	app.Repo.AnnotatedTag("v1")
	h.Webhook(app.Repo.URL)
	awaitRevision(app, next)
	if got := app.Refresh(); got.Operation != nil || len(got.Status.History) != 2 || app.Value("a") != "2" {
		t.Errorf("with the tag moved the value is %q, after %d syncs", app.Value("a"), len(got.Status.History))
	}
}

func TestDeletedBranchDisturbsOnlyItsApp(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	onMain := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "main")}, harness.AutoSync)
	repo, name := onMain.Repo, sandboxtest.UniqueName(t)
	first := repo.Branch("rel").Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "rel")})
	h.Kube.CreateNamespace(name)
	onRel := h.Create(h.Application(name, repo.URL, following("rel"), harness.AutoSync))
	awaitRevision(onRel, first)
	stop := h.FollowApps(func(app *api.Application) {
		if app.Name == onMain.Name && (!harness.Settled(app) || len(app.Status.Conditions) > 0) {
			t.Errorf("the app on main became %+v", app.Status)
		}
	})
	defer stop()

	repo.DeleteBranch("rel")
	next := repo.Branch("rel/next").Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "next")})
	h.Webhook(repo.URL)
	onRel.WaitCondition(api.ComparisonError, `"rel" was not found`)
	if got := onRel.Value("a"); got != "rel" {
		t.Errorf("with its branch gone, the app's value is %q", got)
	}
	onRel.Update(following("rel/next"))
	if awaitRevision(onRel, next); onRel.Value("a") != "next" {
		t.Errorf("the value is %q, want next", onRel.Value("a"))
	}
}

func TestChartAndValuesAlwaysComeFromOneCommit(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	name := sandboxtest.UniqueName(t)
	repo, proxy := h.Git.Repo(t, name), faultproxy.Start(t, h.Git.URL, nil)
	proxy.Delay(faultproxy.All, 100*time.Millisecond)
	url := proxy.Via(repo.URL)
	var commits []string
	push := func() {
		n := strconv.Itoa(len(commits))
		commits = append(commits, repo.Commit(harness.Files{
			"chart/Chart.yaml": bareChart, "values.yaml": "commit: '" + n + "'",
			"chart/templates/a.yaml": `{{ if ne .Values.commit "` + n + `" }}{{ fail "values of another commit" }}{{ end }}` + "\n" + harness.ConfigMap("a", n),
		}))
		h.Webhook(url)
	}
	push()
	h.Kube.CreateNamespace(name)
	app := h.Create(h.Application(name, url, harness.AutoSync, func(app *api.Application) {
		app.Spec.Source, app.Spec.RevisionHistoryLimit, app.Spec.Sources = nil, new(int64(50)), []api.Source{
			{RepoURL: url, TargetRevision: "main", Path: "chart", Helm: &api.Helm{ValueFiles: []string{"$values/values.yaml"}}},
			{RepoURL: url, TargetRevision: "main", Ref: "values"},
		}
	}))
	app.WaitSynced()
	stop := h.FollowApps(func(seen *api.Application) {
		if seen.Name == name && len(seen.Status.Conditions) > 0 {
			t.Errorf("the app had %+v", seen.Status.Conditions)
		}
	})
	defer stop()
	for range 20 {
		push()
	}
	ended := app.WaitFor("be Synced at the last commit", func(a *api.Application) bool {
		return harness.Settled(a) && slices.Equal(a.Status.Sync.Revisions, []string{commits[20], commits[20]})
	})
	last := -1
	for _, entry := range ended.Status.History {
		at := slices.Index(commits, entry.Revisions[0])
		if entry.Revisions[0] != entry.Revisions[1] || at <= last {
			t.Errorf("after commit %d came a sync of %v, which is commit %d", last, entry.Revisions, at)
		}
		last = at
	}
	if got := app.Value("a"); got != "20" {
		t.Errorf("the value is %s, want 20", got)
	}
}

func TestOnlyASignedWebhookStartsASync(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Setup: "apiVersion: v1\nkind: Secret\nmetadata: {name: argocd-secret}\nstringData: {webhook.github.secret: shared}\n"})
	app := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, harness.AutoSync)
	commit, before := app.Repo.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "2")}), app.Repo.Requests()
	send := func(secret, body string) int {
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte(body))
		client := h.Anonymous()
		client.Header.Set("X-GitHub-Event", "push")
		client.Header.Set("X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil)))
		return client.Do(http.MethodPost, "/api/webhook", body).Code
	}
	push := fmt.Sprintf(`{"ref": "refs/heads/main", "repository": {"html_url": %q}}`, strings.TrimSuffix(app.Repo.URL, ".git"))
	if forged, cut := send("guess", push), send("shared", push[:30]); forged != http.StatusUnauthorized || cut != http.StatusBadRequest || app.Repo.Requests() != before {
		t.Errorf("a forged webhook got %d and a cut one %d, and the repository was asked %+v", forged, cut, app.Repo.Requests())
	}
	if code := send("shared", push); code != http.StatusOK {
		t.Fatalf("a signed webhook got %d", code)
	}
	if awaitRevision(app, commit); app.Value("a") != "2" {
		t.Errorf("the value is %q, want 2", app.Value("a"))
	}
}

func TestRenderCommand(t *testing.T) {
	t.Parallel()
	h, dir := harness.Shared(t), t.TempDir()
	for name, text := range (harness.Files{
		"chart/Chart.yaml": bareChart, "chart/templates/a.yaml": harness.ConfigMap("a", "{{ .Release.Name }} {{ .Capabilities.KubeVersion }}"),
		"app.yaml":      "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {name: shop}\nspec: {source: {repoURL: 'https://git.invalid/shop', path: chart}}\n",
		"broken/a.yaml": "apiVersion: v1\n kind: ConfigMap\nmetadata: {}\n",
	}) {
		if err := os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if got := h.Run("render", "--app", filepath.Join(dir, "app.yaml"), "--kube-version", "1.31.2", dir); got.Code != 0 || !strings.Contains(got.Stdout, "value: shop v1.31.2") {
		t.Errorf("an app gave %+v", got)
	}
	if got := h.Run("render", filepath.Join(dir, "broken")); got.Code != 1 || got.Stdout != "" || !strings.Contains(got.Stderr, "a.yaml:2:") {
		t.Errorf("a broken directory gave %+v", got)
	}
}
