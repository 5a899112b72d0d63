package source

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/source/sourcetest"
	"headway/syncer/model"
	"headway/test/sandbox/gitserver"
)

const marker = "marker-7f3a9c"

func TestPasswordOverTLSWithACustomCA(t *testing.T) {
	t.Parallel()
	server, hub := gitserver.Start(t, gitserver.Options{Username: "ci", Password: marker, TLS: true}), startHub(t, Options{})
	repo := server.Repo(t, "shop")
	commit, spec := repo.Commit(files{"f": "1"}), Spec{URL: repo.URL}
	ca := sourcetest.ConfigMap(settings.TLSCertsName, "127.0.0.1", string(server.CA))
	secret := func(password string, more ...string) any {
		return sourcetest.Secret("repository", append([]string{"url", repo.URL, "username", "ci", "password", password}, more...)...)
	}

	newUser(t, hub, ca, secret(marker)).want(spec, "f", commit, "1")
	newUser(t, hub, secret(marker, "insecure", "true")).want(spec, "f", commit, "1")
	newUser(t, hub, ca).want(Spec{URL: strings.Replace(repo.URL, "://", "://ci:"+marker+"@", 1)}, "f", commit, "1")
	_ = newUser(t, hub, secret(marker)).wantError(spec, "f", "certificate", settings.TLSCertsName)
	_ = newUser(t, hub, ca).wantError(spec, "f", "401", "add a repository Secret")
	// What one credential fetched is not served to another, nor to another project.
	_ = newUser(t, hub, ca).wantError(Spec{URL: repo.URL, Revision: commit}, "f", "401")
	_ = newUser(t, hub, ca, secret(marker, "project", "other")).wantError(spec, "f", "401")

	u := newUser(t, hub, ca, secret("old-"+marker))
	err := u.wantError(spec, "f", "401", "check the credentials")
	if fault, ok := errors.AsType[*model.Fault](err); !ok || fault.Subject != "repository "+repo.URL {
		t.Errorf("%v is not a fault of the repository", err)
	}
	if shown := fmt.Sprint(err, hub.Status()); strings.Contains(shown, marker) {
		t.Errorf("a password shows in %s", shown)
	}
	u.access.Settings = snapshot(ca, secret(marker))
	u.want(spec, "f", commit, "1")
}

func TestTemplateCredentialsStayWithinTheirPath(t *testing.T) {
	t.Parallel()
	server := gitserver.Start(t, gitserver.Options{Username: "ci", Password: marker})
	own, other := server.Repo(t, "team/shop"), server.Repo(t, "team-two/shop")
	other.Commit(files{"f": "1"})
	u := newUser(t, startHub(t, Options{}), sourcetest.Secret("repo-creds", "url", server.URL+"/team", "username", "ci", "password", marker))
	u.want(Spec{URL: own.URL}, "f", own.Commit(files{"f": "1"}), "1")
	_ = u.wantError(Spec{URL: other.URL}, "f", "authentication is required")
	_ = u.wantError(Spec{URL: server.URL + "/team/../team-two/shop.git"}, "f", `".."`)
	_ = u.wantError(Spec{URL: server.URL + "/team/%2e%2e/team-two/shop.git"}, "f", `".."`)
}

func TestCredentialsFollowNoRedirectToAnotherPort(t *testing.T) {
	t.Parallel()
	server := gitserver.Start(t, gitserver.Options{})
	commit := server.Repo(t, "moved").Commit(files{"f": "1"})
	second := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Errorf("%s got credentials", r.URL)
		}
		server.ServeHTTP(w, r)
	}))
	defer second.Close()
	first := sourcetest.StartSite(t, marker)
	first.Redirect("/shop.git/info/refs", second.URL+"/moved.git/info/refs?service=git-upload-pack")
	u := newUser(t, startHub(t, Options{}), sourcetest.Secret("repo-creds", "url", first.URL, "username", "ci", "password", marker))
	u.want(Spec{URL: first.URL + "/shop.git"}, "f", commit, "1")
}

func TestChartOnAnotherHostGetsCredentialsOnlyWhenPassed(t *testing.T) {
	t.Parallel()
	index, open, closed := sourcetest.StartSite(t, marker), sourcetest.StartSite(t, ""), sourcetest.StartSite(t, marker)
	index.List("linked", "1.0.0", closed.Put("/c.tgz", sourcetest.Chart(t, "linked", "1.0.0")), "")
	index.List("moved", "1.0.0", "moved.tgz", "")
	index.Redirect("/moved.tgz", open.Put("/c.tgz", sourcetest.Chart(t, "moved", "1.0.0")))
	u := newUser(t, startHub(t, Options{}), sourcetest.Secret("repository", "type", "helm", "url", index.URL, "username", "ci", "password", marker))

	u.want(Spec{Protocol: Chart, URL: index.URL, Chart: "moved", Revision: "1.0.0"}, "Chart.yaml", "1.0.0", "moved")
	linked := Spec{Protocol: Chart, URL: index.URL, Chart: "linked", Revision: "1.0.0"}
	_ = u.wantError(linked, "Chart.yaml", "401")
	for _, request := range append(open.Seen(), closed.Seen()...) {
		if request.Authorization != "" {
			t.Errorf("another host got credentials for %s", request.Path)
		}
	}
	linked.PassCredentials = true
	u.want(linked, "Chart.yaml", "1.0.0", "linked")
}

func TestGitHubApp(t *testing.T) {
	t.Parallel()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	var issued atomic.Int64
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		proof := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		_, err := jwt.Parse(proof, func(*jwt.Token) (any, error) { return &key.PublicKey, nil }, jwt.WithIssuer("12"), jwt.WithExpirationRequired())
		switch route := r.Method + " " + r.URL.Path; {
		case err != nil:
			w.WriteHeader(http.StatusUnauthorized)
		case route == "GET /api/v3/repos/team/shop/installation":
			fmt.Fprint(w, `{"id": 34}`)
		case route == "POST /api/v3/app/installations/34/access_tokens":
			issued.Add(1)
			fmt.Fprintf(w, `{"token": %q, "expires_at": %q}`, marker, time.Now().Add(time.Hour).Format(time.RFC3339))
		default:
			http.NotFound(w, r)
		}
	}))
	defer api.Close()
	repo, hub := gitserver.Start(t, gitserver.Options{Username: "x-access-token", Password: marker}).Repo(t, "team/shop"), startHub(t, Options{})
	commit := repo.Commit(files{"f": "1"})
	as := func(id, installation string) *user {
		return newUser(t, hub, sourcetest.Secret("repository", "url", repo.URL, "githubAppID", id, "githubAppInstallationID", installation,
			"githubAppEnterpriseBaseUrl", api.URL+"/api/v3",
			"githubAppPrivateKey", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))))
	}
	as("12", "34").want(Spec{URL: repo.URL}, "f", commit, "1")
	if issued.Load() != 1 {
		t.Errorf("a list and a fetch took %d tokens", issued.Load())
	}
	as("12", "").want(Spec{URL: repo.URL}, "f", commit, "1")
	_ = as("13", "34").wantError(Spec{URL: repo.URL}, "f", "GitHub App 13", "401")
}

func TestClientCertificateAndBearerToken(t *testing.T) {
	t.Parallel()
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
	cert, errCert := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, errKey := x509.MarshalPKCS8PrivateKey(private)
	if err := errors.Join(errCert, errKey); err != nil {
		t.Fatal(err)
	}
	git := gitserver.Start(t, gitserver.Options{})
	commit := git.Repo(t, "shop").Commit(files{"f": "1"})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !public.Equal(r.TLS.PeerCertificates[0].PublicKey) || r.Header.Get("Authorization") != "Bearer "+marker {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		git.ServeHTTP(w, r)
	}))
	server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	spec := Spec{URL: server.URL + "/shop.git"}
	newUser(t, startHub(t, Options{}), sourcetest.Secret("repository", "url", spec.URL, "insecure", "true", "bearerToken", marker,
		"tlsClientCertData", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})),
		"tlsClientCertKey", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	)).want(spec, "f", commit, "1")
}

func TestProxy(t *testing.T) {
	t.Parallel()
	// A git server answers a request for an absolute URL as a proxy would, so the name in it is never looked up.
	proxy := gitserver.Start(t, gitserver.Options{})
	commit, spec := proxy.Repo(t, "shop").Commit(files{"f": "1"}), Spec{URL: "http://git.invalid/shop.git"}
	newUser(t, startHub(t, Options{}), sourcetest.Secret("repository", "url", spec.URL, "proxy", proxy.URL)).want(spec, "f", commit, "1")
}

func TestURLsThatAreRefused(t *testing.T) {
	t.Parallel()
	repo := newGit(t)
	repo.Commit(files{"f": "1"})
	u := newUser(t, startHub(t, Options{}), sourcetest.Secret("repository", "url", repo.URL, "gcpServiceAccountKey", "{}"))
	_ = u.wantError(Spec{URL: repo.URL}, "f", "the key is not the JSON file that Google gives")
	for _, url := range []string{"file://" + repo.Dir, "file://localhost" + repo.Dir, repo.Dir, "ext::sh", "http://", "http://ci:" + marker + "@[bad"} {
		if err := u.wantError(Spec{URL: url}, "f", "scheme"); strings.Contains(fmt.Sprint(err), marker) {
			t.Errorf("a password shows in %v", err)
		}
	}
}

func TestCheck(t *testing.T) {
	t.Parallel()
	git := gitserver.Start(t, gitserver.Options{Username: "ci", Password: marker}).Repo(t, "shop")
	site, registry, hub := sourcetest.StartSite(t, marker), sourcetest.StartRegistry(t, marker), startHub(t, Options{})
	site.Publish("web", "1.0.0", nil)
	registry.Push("shop", "1", "application/x-tar", nil)
	registry.Push("team/shop", "1", "application/x-tar", nil)
	group := settings.Repository{URL: "oci://" + registry.Host + "/team", Type: "oci", InsecureOCIForceHTTP: true}
	group.Username, group.Password = "ci", marker
	if alone, used := hub.Check(t.Context(), snapshot(), group), hub.Check(t.Context(), snapshot(), group, "shop/"); alone == nil || used != nil {
		t.Errorf("a URL that is no artifact gives %v, and with one below it in use %v", alone, used)
	}
	for _, repo := range []settings.Repository{
		{URL: git.URL, Type: "git"},
		{URL: site.URL, Type: "helm"},
		{URL: registry.Host + "/charts", Type: "helm", EnableOCI: true, InsecureOCIForceHTTP: true},
		{URL: "oci://" + registry.Host + "/shop", Type: "oci", InsecureOCIForceHTTP: true},
	} {
		repo.Username, repo.Password = "ci", marker
		if err := hub.Check(t.Context(), snapshot(), repo); err != nil {
			t.Error(err)
		}
		repo.Password = "wrong"
		if err := hub.Check(t.Context(), snapshot(), repo); err == nil || !strings.Contains(err.Error(), "check the credentials") {
			t.Errorf("%s with a wrong password: %v", repo.URL, err)
		}
	}
}

func TestSubmoduleBorrowsCredentialsOnItsParentsOriginOnly(t *testing.T) {
	t.Parallel()
	signIn := gitserver.Options{Username: "ci", Password: marker}
	git, elsewhere, open := gitserver.Start(t, signIn), gitserver.Start(t, signIn), gitserver.Start(t, gitserver.Options{})
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !strings.HasPrefix(r.URL.Path, "/public"):
			git.ServeHTTP(w, r)
		case r.Header.Get("Authorization") == "":
			open.ServeHTTP(w, r)
		default:
			w.WriteHeader(http.StatusForbidden) // As for a token that is good for one repository.
		}
	}))
	defer host.Close()
	far, ssh := elsewhere.Repo(t, "far"), sourcetest.StartSSH(t)
	type modules = map[string]gitserver.Submodule
	inner := git.Repo(t, "other/inner").Commit(files{"f": "inner"})
	lib := git.Repo(t, "team/lib").Apply(gitserver.Change{Write: files{"f": "lib"}, Submodules: modules{"inner": {URL: "../../other/inner.git", Commit: inner}}})
	shop := git.Repo(t, "team/shop")
	commit := shop.Apply(gitserver.Change{Submodules: modules{
		"lib":    {URL: "../lib.git", Commit: lib},
		"public": {URL: host.URL + "/public.git", Commit: open.Repo(t, "public").Commit(files{"f": "public"})},
		"named":  {URL: strings.Replace(host.URL, "://", "://ada@", 1) + "/other/inner.git", Commit: inner},
		"far":    {URL: far.URL, Commit: far.Commit(files{"f": "far"})},
	}})

	hub, spec := startHub(t, Options{}), Spec{URL: host.URL + "/team/shop.git"}
	secret := sourcetest.Secret("repository", "url", spec.URL, "username", "ci", "password", marker)
	u := newUser(t, hub, secret)
	for _, dir := range []string{"lib", "lib/inner", "public"} {
		u.want(spec, dir+"/f", commit, path.Base(dir))
	}
	u.want(spec, "named/f", commit, "inner")
	_ = u.wantError(spec, "far/f", "authentication is required")
	// An app that names the submodule's repository itself gets nothing from the loan.
	_ = u.wantError(Spec{URL: host.URL + "/team/lib.git", Revision: lib}, "f", "authentication is required")
	_ = newUser(t, hub, secret, sourcetest.Secret("repository", "url", host.URL+"/team/lib.git", "password", "its own")).wantError(spec, "lib/f", "check the credentials")
	newUser(t, hub).want(Spec{URL: strings.Replace(spec.URL, "://", "://ci:"+marker+"@", 1)}, "public/f", commit, "public")

	spec.URL = ssh.URL + shop.Dir
	newUser(t, hub, sourcetest.Secret("repository", "url", spec.URL, "sshPrivateKey", ssh.PrivateKey, "insecure", "true")).want(spec, "lib/inner/f", commit, "inner")
}
