package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

func deployDirectory(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("..", "..", "deploy", name))
	scope.Check(t, err)
	return path
}

// installBase applies the base to a cluster that has no CRDs, and returns a Headway, not yet started, that has its account.
func installBase(t *testing.T) (h *harness.Headway, apply func(directory string)) {
	t.Helper()
	cluster := sandboxtest.Private(t, sandbox.Options{Bare: true})
	kube := sandboxtest.Connect(t, cluster.Config).CreateNamespace("argocd")
	renderer := harness.Start(t, harness.Options{Cluster: cluster, Stopped: true})
	apply = func(directory string) {
		rendered := renderer.Run("render", deployDirectory(t, directory))
		if rendered.Code != 0 {
			t.Fatalf("deploy/%s does not render: %s", directory, rendered.Stderr)
		}
		kube.Apply(rendered.Stdout)
	}
	apply("base")

	// A pod of the template must pass the strictest standard. Its claim is a volume that the controller would add.
	var server appsv1.StatefulSet
	kube.Read("StatefulSet/headway", &server)
	kube.Patch("Namespace/argocd", `{"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "headway-0"}, Spec: server.Spec.Template.Spec}
	claim := server.Spec.VolumeClaimTemplates[0].Name
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: claim, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}})
	_, err := kube.Typed.CoreV1().Pods("argocd").Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	scope.Check(t, err)

	token, err := kube.Typed.CoreV1().ServiceAccounts("argocd").CreateToken(t.Context(), pod.Spec.ServiceAccountName, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	scope.Check(t, err)
	credentials := rest.AnonymousClientConfig(cluster.Config)
	credentials.BearerToken = token.Status.Token
	h = harness.Start(t, harness.Options{Cluster: cluster, Namespace: "argocd", Credentials: credentials, Stopped: true})
	h.User = "system:serviceaccount:argocd:headway"
	return h, apply
}

func TestHeadwayRunsUnderTheAccountOfTheBase(t *testing.T) {
	t.Parallel()
	h, apply := installBase(t)

	// First it is confined as docs/install.md says, so that only its own Role serves it in its namespace.
	h.Kube.Delete("ClusterRoleBinding/headway-deployer")
	shop := h.Kube.CreateNamespace("shop")
	shop.Apply(`
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: headway}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: headway-deployer}
subjects: [{kind: ServiceAccount, name: headway, namespace: argocd}]`)
	h.Kube.Apply(harness.Documents(harness.Accounts(t, "", nil), `
apiVersion: v1
kind: Secret
metadata: {name: local, labels: {argocd.argoproj.io/secret-type: cluster}}
stringData: {name: in-cluster, server: "https://kubernetes.default.svc", namespaces: shop}`))
	h.Start()
	h.Kube.Apply(openProject("vault"))
	admin, repo := h.As("admin"), h.Git.Repo(t, "shop")
	repo.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "1")})
	admin.JSON(http.MethodPost, "/api/v1/repositories", map[string]string{"repo": repo.URL}, nil)
	admin.JSON(http.MethodPost, "/api/v1/applications", h.Application("shop", repo.URL, harness.AutoSync), nil)
	h.App("shop", "shop").WaitSynced()
	admin.JSON(http.MethodDelete, "/api/v1/applications/shop", nil, nil)
	shop.WaitGone("ConfigMap/a")
	admin.JSON(http.MethodDelete, "/api/v1/repositories/"+url.PathEscape(repo.URL), nil, nil)
	admin.Issue("/api/v1/account/admin/token").Issue("/api/v1/projects/vault/roles/ci/token").Get("/api/v1/projects/vault")
	set := h.NewSet(harness.Files{"a.yaml": harness.ConfigMap("b", "1")}, fmt.Sprintf(`
generators: [{list: {elements: [{name: one}]}}]
template:
  metadata: {name: "__APP__-{{name}}"}
  spec: {project: default, source: {repoURL: %q, path: .}, destination: {name: in-cluster, namespace: shop}}`, repo.URL))
	set.WaitApps("one")
	set.WaitCondition("ResourcesUpToDate", true)
	if log := h.Log(); strings.Contains(log, "forbidden") {
		t.Errorf("the confined account lacks a permission")
	}

	// With the whole base, it deploys anywhere, roles with permissions that it lacks included.
	apply("base")
	h.Kube.Patch("Secret/local", `{"data":{"namespaces":null}}`)
	h.Restart()
	app := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1"), "role.yaml": `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: __APP__}
rules: [{nonResourceURLs: [/metrics], verbs: [get]}]`}, harness.SyncOptions("CreateNamespace=true"))

	// The observer's overlay sees drift, on permissions that cannot write.
	h.Stop()
	apply("observe")
	app.Patch("ConfigMap/a", `{"data": {"value": "drifted"}}`)
	mark := h.Cluster.Mark()
	h.Flags = []string{"--observe"}
	h.Start()
	awaitVerdict(h, h.As("admin"), app, api.OutOfSync)
	if writes := h.Writes(mark); len(writes) > 0 {
		t.Errorf("the observer tried to write:\n%s", writes)
	}
}

func TestBackupOfARunningHeadwayIsRestored(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Setup: harness.Accounts(t, "", nil)})
	app := h.NewApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")})
	first, admin := app.MustSync().ID(), h.As("admin")
	app.MustSync() // The Application's status now knows only this one.
	awaitShown(h, admin, "/api/v1/operations/"+first, `"phase":"Succeeded"`)
	backup := filepath.Join(t.TempDir(), "backup.db")
	if got := h.Script(`headway backup - > "$FILE"; headway backup "$FILE"`, "HEADWAY_DATA_DIR="+h.DataDir, "FILE="+backup); got.Code != 1 || !strings.Contains(got.Stderr, "exists") {
		t.Fatalf("a backup, and then another over it, gave %+v", got)
	}

	h.Stop()
	scope.Check(t, os.RemoveAll(h.DataDir))
	h.Start()
	wantAnswer(t, admin, http.MethodGet, "/api/v1/operations/"+first, nil, http.StatusForbidden)
	if got := h.Run("restore", backup, "--data-dir", h.DataDir); got.Code != 0 {
		t.Fatalf("restore gave %+v", got)
	}
	if got := h.Run("serve", "--kubeconfig", h.Kubeconfig, "--listen", "127.0.0.1:0", "--data-dir", h.DataDir); got.Code != 1 || !strings.Contains(got.Stderr, "another Headway") {
		t.Errorf("a second Headway on the same directory gave %+v", got)
	}
	h.Restart()
	wantAnswer(t, admin, http.MethodGet, "/api/v1/operations/"+first, nil, http.StatusOK, `"kind":"ConfigMap"`)
}

func TestTLSUnderASubPath(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	cluster := sandboxtest.Shared(t)
	issue := func(name string) {
		pair, err := cluster.Certificate(name)
		scope.Check(t, err)
		for file, data := range map[string][]byte{"tls.crt": pair.Cert, "tls.key": pair.Key, "ca.crt": cluster.Config.CAData} {
			scope.Check(t, os.WriteFile(filepath.Join(dir, file), data, 0o600))
		}
	}
	issue("first")
	h := harness.Start(t, harness.Options{Stopped: true, Setup: harness.Accounts(t, "", nil), Env: []string{
		"HEADWAY_TLS_CERT=" + filepath.Join(dir, "tls.crt"), "HEADWAY_TLS_KEY=" + filepath.Join(dir, "tls.key"), "HEADWAY_BASE_PATH=/tools/cd/",
	}})
	h.Launch()
	origin, roots := strings.Replace(h.URL, "http", "https", 1), x509.NewCertPool()
	roots.AppendCertsFromPEM(cluster.Config.CAData)
	jar, err := cookiejar.New(nil)
	scope.Check(t, err)
	browser := &http.Client{Jar: jar, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true, DisableKeepAlives: true}}
	type page struct {
		code                    int
		path, body, certificate string
	}
	read := func(resp *http.Response, err error) page {
		if err != nil {
			return page{body: err.Error()}
		}
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body) // A cut page fails the checks on it.
		return page{resp.StatusCode, resp.Request.URL.Path, string(body), resp.TLS.PeerCertificates[0].Subject.CommonName}
	}
	get := func(path string) page { return read(browser.Get(origin + path)) } //nolint:bodyclose // read closes it.
	h.Eventually("Headway to be ready", func() bool { return get("/readyz").code == http.StatusOK })
	app := h.NewApp(harness.Files{"web.yaml": harness.Deployment("web", "shop:1")})
	app.WaitStatus(api.OutOfSync)

	if got := get("/"); got.path != "/tools/cd/login" || get("/apps").code != http.StatusNotFound {
		t.Errorf("signed out, / leads to %s, or a page answers outside the base path", got.path)
	}
	form := url.Values{"username": {"admin"}, "password": {harness.AccountPassword}, "return": {"/apps/" + app.Name}}
	got := read(browser.PostForm(origin+"/tools/cd/login", form)) //nolint:bodyclose // read closes it.
	if got.code != http.StatusOK || got.path != "/tools/cd/apps/"+app.Name {
		t.Fatalf("signing in led to %s (%d)", got.path, got.code)
	}
	links := regexp.MustCompile(`(?:href|src|action|hx-get|hx-post|connect)="(/[^"#]*)`).FindAllStringSubmatch(got.body+get("/tools/cd/apps").body+get("/tools/cd/system").body, -1)
	for _, link := range links {
		if !strings.HasPrefix(link[1], "/tools/cd/") || strings.Contains(link[1], "/static/") && get(link[1]).code != http.StatusOK {
			t.Errorf("the link %s does not work under the base path", link[1])
		}
	}
	if outside, _ := url.Parse(origin + "/other"); len(links) < 10 || len(jar.Cookies(outside)) > 0 {
		t.Errorf("only %d links were found, or the cookie goes to other paths", len(links))
	}

	script := h.Script(`
		headway login "$URL" --username admin --password "$PASSWORD" || echo "refused with $?"
		headway login "$URL" --username admin --password "$PASSWORD" --server-crt "$CA"
		headway app sync "$APP" --timeout 120
		headway logout
		headway app list`, "URL="+origin+"/tools/cd", "PASSWORD="+harness.AccountPassword, "CA="+filepath.Join(dir, "ca.crt"), "APP="+app.Name)
	if script.Code != 20 || !harness.HoldsAll(script.Stdout, "refused with 20", "succeeded", "Signed out") || !harness.HoldsAll(script.Stderr, "--server-crt", "headway login") {
		t.Errorf("the command line gave %+v", script)
	}

	issue("renewed")
	h.Eventually("the renewed certificate", func() bool { return get("/healthz").certificate == "renewed" })
}

func TestProbesAnswerWhileTheClusterHangs(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Proxied: true, Stopped: true})
	hang := h.Proxy.Hang(faultproxy.All)
	h.Launch()
	status := func(path string) int {
		resp, _ := h.Anonymous().Try(http.MethodGet, path, nil) // It may not listen yet.
		return resp.Code
	}
	h.Eventually("/healthz, and the log to say why it is not ready", func() bool { return status("/healthz") == http.StatusOK && strings.Contains(h.Log(), "not ready") })
	if ready, api := status("/readyz"), status("/api/v1/applications"); ready != http.StatusServiceUnavailable || api != http.StatusServiceUnavailable {
		t.Errorf("/readyz answers %d and the API %d, want 503", ready, api)
	}
	h.Stop()
	hang.End()
}
