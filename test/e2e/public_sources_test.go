package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/util/cert"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/scope"
)

// publicHost is kept for documentation, and leads nowhere. Here a proxy on loopback answers for it.
const publicHost = "203.0.113.7"

// servePublicly returns the variables that lead to a handler at publicHost, and the handler's address on loopback.
func servePublicly(t *testing.T, handler http.Handler) (env []string, private string) {
	t.Helper()
	certificate, key, err := cert.GenerateSelfSignedCertKey(publicHost, nil, []string{"localhost"})
	scope.Check(t, err)
	pair, err := tls.X509KeyPair(certificate, key)
	scope.Check(t, err)
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	t.Cleanup(server.Close)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		to, err := net.Dial("tcp", server.Listener.Addr().String())
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		from, _, _ := http.NewResponseController(w).Hijack() // HTTP/1 allows it.
		fmt.Fprint(from, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(to, from); _ = to.Close() }()
		_, _ = io.Copy(from, to)
		_ = from.Close()
	}))
	t.Cleanup(proxy.Close)
	roots := filepath.Join(t.TempDir(), "roots.pem")
	scope.Check(t, os.WriteFile(roots, certificate, 0o600))
	return []string{"HTTPS_PROXY=" + proxy.URL, "SSL_CERT_FILE=" + roots}, strings.Replace(server.URL, "127.0.0.1", "localhost", 1)
}

func TestARenderReachesWhatItsProjectDoesNotListOnlyIfThatIsPublic(t *testing.T) {
	t.Parallel()
	git := gitserver.Start(t, gitserver.Options{})
	for _, name := range []string{"open", "denied", "secret"} {
		git.Repo(t, name).Commit(harness.Files{"base/kustomization.yaml": "resources: [a.yaml]", "base/a.yaml": harness.ConfigMap("a", name)})
	}
	var forbidden atomic.Int64
	env, private := servePublicly(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "", r.Host != publicHost, strings.HasPrefix(r.URL.Path, "/denied"):
			forbidden.Add(1)
			git.ServeHTTP(w, r)
		case strings.HasPrefix(r.URL.Path, "/secret"):
			w.WriteHeader(http.StatusUnauthorized)
		default:
			git.ServeHTTP(w, r)
		}
	}))
	const public = "https://" + publicHost
	h := harness.Start(t, harness.Options{Env: env})
	project := func(name, annotations string) string {
		return fmt.Sprintf(`{apiVersion: argoproj.io/v1alpha1, kind: AppProject, metadata: {name: %s, annotations: {%s}},
  spec: {sourceRepos: ["%s/**"], destinations: [{server: "*", namespace: "*"}]}}`, name, annotations, h.Git.URL)
	}
	h.Kube.Apply(harness.Documents(project("narrow", ""), project("strict", `headway/only-listed-sources: "true"`),
		strings.Replace(project("denying", ""), h.Git.URL+"/**", "!"+public+"/denied*", 1), fmt.Sprintf(`
apiVersion: v1
kind: Secret
metadata: {name: others, labels: {argocd.argoproj.io/secret-type: repo-creds}}
stringData: {url: %q, username: deploy, password: of-another-team}`, public+"/secret.git")))
	in := func(project string) harness.AppOption {
		return func(app *api.Application) { app.Spec.Project = project }
	}
	base := func(url string) harness.Files {
		return harness.Files{"kustomization.yaml": "resources: ['" + url + "//base']"}
	}

	if app := h.SyncedApp(base(public+"/open.git"), in("narrow")); app.Value("a") != "open" {
		t.Errorf("the public base gave %q", app.Value("a"))
	}
	for _, app := range []*harness.App{
		h.NewApp(base(public+"/secret.git"), in("narrow")),
		h.NewApp(base(private+"/open.git"), in("narrow")),
		h.NewApp(base(public+"/open.git"), in("strict")),
		h.NewApp(base(public+"/denied.git"), in("denying")),
		h.Create(h.Application("own-source", public+"/open.git", harness.Path("base"), in("narrow"))),
	} {
		if condition := app.WaitCondition(api.InvalidSpecError); !strings.Contains(fmt.Sprint(condition), "sourceRepos") {
			t.Errorf("%s says %v", app.Name, condition)
		}
	}
	if n := forbidden.Load(); n > 0 {
		t.Errorf("%d requests had credentials, or went where they must not", n)
	}
}
