package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

// hostSecret takes keys and values in turn.
func hostSecret(name string, pairs ...string) string {
	data := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		data[pair[0]] = pair[1]
	}
	text, _ := json.Marshal(data) // Strings always can be.
	return fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: %s, labels: {argocd.argoproj.io/secret-type: repository}}\nstringData: %s\n", name, text)
}

// packedChart has one ConfigMap, named after the chart, whose value is the version.
func packedChart(t *testing.T, name, version string) []byte {
	return packedFiles(t, harness.Files{
		"Chart.yaml":        fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %s\n", name, version),
		"templates/cm.yaml": harness.ConfigMap(name, "{{ .Chart.Version }}"),
	}.Under(name))
}

func packedFiles(t *testing.T, files harness.Files) []byte {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	w := tar.NewWriter(zipped)
	for name, content := range files {
		scope.Check(t, w.WriteHeader(&tar.Header{Name: name, Size: int64(len(content)), Mode: 0o644}))
		_, err := io.WriteString(w, content)
		scope.Check(t, err)
	}
	scope.Check(t, errors.Join(w.Close(), zipped.Close()))
	return packed.Bytes()
}

// appFromSource creates an auto-synced app in a namespace of its own.
func appFromSource(t *testing.T, h *harness.Headway, source api.Source) *harness.App {
	name := sandboxtest.UniqueName(t)
	h.Kube.CreateNamespace(name)
	return h.Create(h.Application(name, "", harness.AutoSync, func(app *api.Application) { app.Spec.Source = &source }))
}

// wantDeployed fails at once if the app cannot be compared.
func wantDeployed(t *testing.T, app *harness.App, configMap, want string) {
	t.Helper()
	got := app.WaitFor("be synced or fail", func(a *api.Application) bool {
		return harness.Settled(a) || slices.ContainsFunc(a.Status.Conditions, func(c api.Condition) bool { return c.Type == api.ComparisonError })
	})
	if !harness.Settled(got) || app.Value(configMap) != want {
		t.Fatalf("%s is not deployed with %q: %+v", configMap, want, got.Status.Conditions)
	}
}

func serveHost(t *testing.T, handler http.HandlerFunc) string {
	host := httptest.NewServer(handler)
	t.Cleanup(func() {
		host.CloseClientConnections()
		host.Close()
	})
	return host.URL
}

func TestChartRepositoriesThatHelmReads(t *testing.T) {
	t.Parallel()
	const index = "apiVersion: v1\nentries:\n  web:\n  - name: web\n    version: 1.0.0\n    urls: [web.tgz]\n"
	for name, row := range map[string]struct {
		index   string
		picky   bool
		warning string
	}{
		"a stale digest": {index: index + "    digest: " + strings.Repeat("a", 64) + "\n", warning: "does not have the digest"},
		"a large index":  {index: index + "    description: \"The\n      # 1 chart\"\n  other:\n" + strings.Repeat("  - {name: other, version: 1.0.0, urls: [other.tgz]}\n", 21_000)},
		"headers":        {index: index, picky: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			archive := packedChart(t, "web", "1.0.0")
			url := serveHost(t, func(w http.ResponseWriter, r *http.Request) {
				switch {
				case row.picky && strings.HasPrefix(r.UserAgent(), "Go-http-client"):
					w.WriteHeader(http.StatusForbidden)
				case r.URL.Path == "/index.yaml":
					fmt.Fprint(w, row.index)
				case row.picky && !strings.Contains(r.Header.Get("Accept"), "application/octet-stream"):
					fmt.Fprint(w, `{"name": "web.tgz"}`)
				default:
					_, _ = w.Write(archive)
				}
			})
			app := appFromSource(t, harness.Shared(t), api.Source{RepoURL: url, Chart: "web", TargetRevision: "1.0.0"})
			if wantDeployed(t, app, "web", "1.0.0"); row.warning != "" {
				app.WaitCondition(api.ManifestWarning, "web 1.0.0", row.warning)
			}
		})
	}
}

func TestArtifactsThatArgoCDReads(t *testing.T) {
	t.Parallel()
	const chartType, tarType, fluxType = "application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/vnd.oci.image.layer.v1.tar+gzip", "application/vnd.cncf.flux.content.v1.tar+gzip"
	content := map[string][]byte{}
	put := func(dir string, data []byte) string {
		digest := fmt.Sprintf("sha256:%x", sha256.Sum256(data))
		content[path.Join("/v2", dir, digest)] = data
		return digest
	}
	push := func(name, configType string, layers map[string][]byte) {
		var described []string
		for mediaType, data := range layers {
			described = append(described, fmt.Sprintf(`{"mediaType": %q, "digest": %q, "size": %d}`, mediaType, put(name+"/blobs", data), len(data)))
		}
		manifest := fmt.Appendf(nil, `{"schemaVersion": 2, "config": {"mediaType": %q}, "layers": [%s]}`, configType, strings.Join(described, ","))
		put(name+"/manifests", manifest)
		content["/v2/"+name+"/manifests/1.0.0"] = manifest
	}
	chart, plain := packedChart(t, "web", "1.0.0"), packedFiles(t, harness.Files{"web.yaml": harness.ConfigMap("web", "1.0.0")})
	push("charts/web", "application/vnd.cncf.helm.config.v1+json", map[string][]byte{chartType: chart})
	push("extra/web", "application/vnd.cncf.helm.config.v1+json", map[string][]byte{chartType: chart, tarType: plain})
	push("flux", "application/vnd.cncf.flux.config.v1+json", map[string][]byte{fluxType: plain})
	host := strings.TrimPrefix(serveHost(t, func(w http.ResponseWriter, r *http.Request) {
		data, ok := content[r.URL.Path]
		if !ok {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
		w.Header().Set("Content-Length", fmt.Sprint(len(data)))
		w.Header().Set("Docker-Content-Digest", fmt.Sprintf("sha256:%x", sha256.Sum256(data)))
		_, _ = w.Write(data)
	}), "http://")
	h := harness.Start(t, harness.Options{
		Setup: hostSecret("registry", "url", "oci://"+host, "type", "oci", "insecureOCIForceHttp", "true"),
		Env:   []string{"HEADWAY_OCI_LAYER_MEDIA_TYPES=" + chartType + "," + tarType + ", " + fluxType},
	})
	for name, source := range map[string]api.Source{
		"the URL is the artifact": {RepoURL: "oci://" + host + "/charts/web", Chart: "web"},
		"an extra layer":          {RepoURL: host + "/extra", Chart: "web"},
		"another type of layer":   {RepoURL: "oci://" + host + "/flux", Path: "."},
	} {
		t.Run(name, func(t *testing.T) {
			source.TargetRevision = "1.0.0"
			wantDeployed(t, appFromSource(t, h.For(t), source), "web", "1.0.0")
		})
	}
}

func TestRateLimitIsWaitedOutAndNamed(t *testing.T) {
	t.Parallel()
	for _, code := range []int{http.StatusTooManyRequests, http.StatusForbidden} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			t.Parallel()
			var calls atomic.Int64
			url := serveHost(t, func(w http.ResponseWriter, _ *http.Request) {
				calls.Add(1)
				w.Header().Set("Retry-After", "300")
				w.WriteHeader(code)
			}) + "/" + sandboxtest.UniqueName(t) + ".git"
			h := harness.Shared(t)
			app := appFromSource(t, h, api.Source{RepoURL: url, Path: "."})
			message := app.WaitCondition(api.ComparisonError, fmt.Sprint(code))
			h.Webhook(url)
			if app.Refresh(); calls.Load() != 1 || !harness.HoldsAll(message, "rate limit", "waits until") {
				t.Errorf("the host was asked %d times, and the app says: %s", calls.Load(), message)
			}
		})
	}
}

type countedResponse struct {
	http.ResponseWriter
	bytes *atomic.Int64
}

func (w countedResponse) Write(p []byte) (int, error) {
	w.bytes.Add(int64(len(p)))
	return w.ResponseWriter.Write(p)
}

func TestRefsOfPullRequestsAreNotDownloaded(t *testing.T) {
	t.Parallel()
	h, name := harness.Shared(t), sandboxtest.UniqueName(t)
	repo := h.Git.Repo(t, name)
	commit := repo.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "1")})
	var refs strings.Builder
	for i := range 20_000 {
		fmt.Fprintf(&refs, "%s refs/pull/%d/head\n", commit, i)
	}
	scope.Check(t, os.WriteFile(filepath.Join(repo.Dir, "packed-refs"), []byte(refs.String()), 0o600))
	var sent atomic.Int64
	url := serveHost(t, func(w http.ResponseWriter, r *http.Request) { h.Git.ServeHTTP(countedResponse{w, &sent}, r) })
	app := appFromSource(t, h, api.Source{RepoURL: url + "/" + name + ".git", Path: ".", TargetRevision: "main"})
	wantDeployed(t, app, "a", "1")
	if app.Refresh(); sent.Load() > 10_000 {
		t.Errorf("a sync and a refresh downloaded %d bytes", sent.Load())
	}
}

func TestPrivateSubmoduleAndRemoteBaseGetTheirParentsCredentials(t *testing.T) {
	t.Parallel()
	h, git := harness.Shared(t), gitserver.Start(t, gitserver.Options{Username: "ci", Password: "token"})
	shop, lib := git.Repo(t, "shop"), git.Repo(t, "lib")
	pinned := lib.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "1"), "kustomization.yaml": "resources: [a.yaml]"})
	shop.Apply(gitserver.Change{
		Write:      harness.Files{"overlay/kustomization.yaml": "resources: ['" + lib.URL + "?ref=main']"},
		Submodules: map[string]gitserver.Submodule{"lib": {URL: "../lib.git", Commit: pinned}},
	})
	secret := sandboxtest.UniqueName(t)
	h.Kube.Apply(hostSecret(secret, "url", shop.URL, "username", "ci", "password", "token"))
	defer h.Kube.Delete("Secret/" + secret)
	for _, dir := range []string{"lib", "overlay"} {
		app := appFromSource(t, h, api.Source{RepoURL: shop.URL, Path: dir})
		if app.WaitSynced(); app.Value("a") != "1" {
			t.Errorf("the value from %s is %q", dir, app.Value("a"))
		}
	}
}

func TestMistypedHashHoldsUpNoOtherApp(t *testing.T) {
	t.Parallel()
	// The search then lasts as long as the test does.
	h := harness.Start(t, harness.Options{Flags: []string{"--repo-timeout", "1h"}})
	repo := h.Git.Repo(t, "shop")
	repo.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "1")})
	var searching atomic.Bool
	url := serveHost(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); bytes.Contains(body, []byte("want ")) && !bytes.Contains(body, []byte("deepen ")) {
			searching.Store(true)
			<-r.Context().Done()
			return
		}
		h.Git.ServeHTTP(w, r)
	}) + "/shop.git"
	app := appFromSource(t, h, api.Source{RepoURL: url, Path: "."})
	app.WaitSynced()
	appFromSource(t, h, api.Source{RepoURL: url, Path: ".", TargetRevision: "abcdef0"})
	h.Eventually("the history to be asked for", searching.Load)
	commit := repo.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "2")})
	h.Webhook(url)
	if app.WaitSyncOf(commit); app.Value("a") != "2" {
		t.Errorf("the value is %q", app.Value("a"))
	}
}

func TestChangesToALargeFileDoNotFillTheDataDirectory(t *testing.T) {
	t.Parallel()
	large := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	h := harness.Start(t, harness.Options{})
	app := h.SyncedApp(harness.Files{"app/a.yaml": harness.ConfigMap("a", "1")}, harness.Path("app"))
	for i := range 8 {
		app.Commit(harness.Files{"large": fmt.Sprint(string(large), i)})
		app.WaitSynced()
	}
	size := 0
	scope.Check(t, filepath.Walk(filepath.Join(h.DataDir, "cache", "git"), func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			size += int(info.Size())
		}
		return err
	}))
	if t.Logf("the cache takes %d bytes", size); size > len(large)*5/4 {
		t.Errorf("that is far more than the file's %d", len(large))
	}
}
